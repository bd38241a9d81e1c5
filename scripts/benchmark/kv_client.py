"""A Redis client that costs little more than the kernel's copy: one system call moves a value."""

import mmap
import os
import random
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

from .machine import BenchError

VALUE_BYTES = 2 << 20
CONNECTIONS = 8  # as many as LMCache's native connector opens
HEAD = b"$%d\r\n" % VALUE_BYTES
STAMP_BYTES = 8
BODY = os.urandom(VALUE_BYTES - 2 * STAMP_BYTES)


def bulks(*words: bytes) -> bytes:
    return b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def stamp(number: int) -> bytes:
    """At both ends of a value, and its key."""
    return b"%08d" % number


class Connection:
    def __init__(self, port: int, user: str, password: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Aligned, as an engine's are. On AMD's cores the kernel copies at half the speed into a
        # buffer from malloc, whose place in its page is a few bytes past that of the source.
        self.value = mmap.mmap(-1, VALUE_BYTES + 2, mmap.MAP_PRIVATE)
        self.send(b"*3\r\n" + bulks(b"AUTH", user.encode(), password.encode()))
        self.expect(b"+OK\r\n")

    def send(self, *pieces: bytes) -> None:
        if self.socket.sendmsg(pieces) != sum(map(len, pieces)):
            raise BenchError("a command was cut short")

    def expect(self, reply: bytes) -> None:
        """Each of these leaves its server whole, in one packet."""
        got = self.socket.recv(len(reply))
        if got and reply.startswith(got) and got != reply:
            got += self.socket.recv(len(reply) - len(got), socket.MSG_WAITALL)
        if got != reply:
            raise BenchError(f"expected {reply!r} and got {got!r}")

    def set(self, number: int) -> None:
        key = stamp(number)
        self.send(b"*3\r\n" + bulks(b"SET", key) + HEAD + key, BODY, key + b"\r\n")
        self.expect(b"+OK\r\n")

    def get(self, number: int) -> None:
        """A miss is an error: it would pass for a fast hit."""
        key = stamp(number)
        self.send(b"*2\r\n" + bulks(b"GET", key))
        self.expect(HEAD)
        size = self.socket.recv_into(self.value, 0, socket.MSG_WAITALL)
        ends = self.value[:STAMP_BYTES] + self.value[-STAMP_BYTES - 2 :]
        if size != len(self.value) or ends != key + key + b"\r\n":
            raise BenchError(f"the value of {key!r} came back changed")

    def verify(self, number: int) -> None:
        self.get(number)
        if self.value[STAMP_BYTES : -STAMP_BYTES - 2] != BODY:
            raise BenchError(f"the value of {stamp(number)!r} came back changed")


Call = Callable[[Connection, int], None]


def each_key(count: int) -> Callable[[int], Iterable[int]]:
    return lambda place: range(place, count, CONNECTIONS)


def random_keys(count: int, duration_s: float) -> Callable[[int], Iterable[int]]:
    def keys(_: int) -> Iterator[int]:
        end = time.monotonic() + duration_s
        endless = iter(lambda: random.randrange(count), None)
        return takewhile(lambda _: time.monotonic() < end, endless)

    return keys


def run(connections: list[Connection], call: Call, keys: Callable[[int], Iterable[int]]) -> int:
    """Returns the bytes moved. Each connection has one command under way at a time."""

    def work(place: int) -> int:
        moved = 0
        for number in keys(place):
            call(connections[place], number)
            moved += VALUE_BYTES
        return moved

    with ThreadPoolExecutor(len(connections)) as pool:
        return sum(pool.map(work, range(len(connections))))
