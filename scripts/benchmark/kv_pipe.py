"""The bare pipe: between the socket and a file, with no index, checksum, cache or key.

It answers only what kv_client sends. With O_DIRECT, every GET reads the drive.
"""

import contextlib
import ctypes
import mmap
import os
import socket
import sys
import threading

from .kv_client import HEAD, STAMP_BYTES, VALUE_BYTES, bulks, stamp

TCP_NOTSENT_LOWAT = 25  # some builds of Python lack the name
HUGE_PAGE_BYTES = 2 << 20
RECORD_BYTES = VALUE_BYTES + 4096  # a whole reply, padded
GET_BYTES = len(b"*2\r\n" + bulks(b"GET", stamp(0)))


def huge_buffer() -> memoryview:
    """Direct I/O pins a huge page in one step, and it reaches the drive as one segment."""
    mapping = mmap.mmap(-1, RECORD_BYTES + HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(mapping)) % HUGE_PAGE_BYTES
    return memoryview(mapping)[start : start + RECORD_BYTES]


def serve(client: socket.socket, file: int) -> None:
    record = huge_buffer()
    reply = record[: len(HEAD) + VALUE_BYTES + 2]
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 << 10)  # as Stoker does
    client.recv(4096)  # AUTH
    client.sendall(b"+OK\r\n")
    while command := client.recv(GET_BYTES, socket.MSG_WAITALL):
        offset = int(command[-STAMP_BYTES - 2 :]) * RECORD_BYTES
        if command.startswith(b"*2"):
            os.preadv(file, [record], offset)
            client.sendall(reply)
        else:
            client.recv_into(reply, 0, socket.MSG_WAITALL)
            os.pwrite(file, record, offset)
            client.sendall(b"+OK\r\n")


def main(path: str, port: str, size: str) -> None:
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT, 0o600)
    os.posix_fallocate(file, 0, int(size) // VALUE_BYTES * RECORD_BYTES)
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        while True:
            threading.Thread(target=serve, args=(listener.accept()[0], file)).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
