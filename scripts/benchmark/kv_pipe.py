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

GET_BYTES = len(b"*2\r\n" + bulks(b"GET", stamp(0)))


def huge_page() -> memoryview:
    """Direct I/O pins it in one step, and it reaches the drive as one segment."""
    mapping = mmap.mmap(-1, 2 * VALUE_BYTES, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(mapping)) % VALUE_BYTES
    return memoryview(mapping)[start : start + VALUE_BYTES]


def serve(client: socket.socket, file: int) -> None:
    value = huge_page()
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 256 << 10)  # as Stoker does
    client.recv(4096)  # AUTH
    client.sendall(b"+OK\r\n")
    while command := client.recv(GET_BYTES, socket.MSG_WAITALL):
        offset = int(command[-STAMP_BYTES - 2 :]) * VALUE_BYTES
        if command.startswith(b"*2"):
            os.preadv(file, [value], offset)
            client.sendmsg([HEAD, value, b"\r\n"])
        else:
            client.recv(len(HEAD), socket.MSG_WAITALL)
            client.recv_into(value, 0, socket.MSG_WAITALL)
            client.recv(2, socket.MSG_WAITALL)
            os.pwrite(file, value, offset)
            client.sendall(b"+OK\r\n")


def main(path: str, port: str, size: str) -> None:
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT, 0o600)
    os.posix_fallocate(file, 0, int(size))
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        while True:
            threading.Thread(target=serve, args=(listener.accept()[0], file)).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
