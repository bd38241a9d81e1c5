"""The Redis door: a server that has one, and a client that shows the bytes of its replies."""

import socket

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .server import TIMEOUT_S

BUCKET = "kv-cache"
DOOR_FLAGS = ("--resp", "127.0.0.1:0", "--resp-bucket", BUCKET)


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Wire:
    """One connection to 127.0.0.1."""

    def __init__(self, port, *credentials):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")
        self.send = self.socket.sendall
        if credentials:
            assert self.call("AUTH", *credentials) == b"+OK\r\n"

    def reply(self):
        """The next reply as it was sent, or b"" at the end of the stream."""
        line = self.reader.readline()
        sign = line[:1]
        if sign in (b"$", b"=") and int(line[1:]) >= 0:
            return line + self.reader.read(int(line[1:]) + 2)
        if sign in (b"*", b"%", b"~"):
            count = int(line[1:]) * (2 if sign == b"%" else 1)
            return line + b"".join(self.reply() for _ in range(count))
        return line

    def call(self, *words):
        self.send(encode(*words))
        return self.reply()

    def close(self):
        self.reader.close()
        self.socket.close()


class Door:
    """The door of a harness.Server that was started with DOOR_FLAGS."""

    def __init__(self, server):
        self.server = server
        self.root = server.access_key, server.secret_key
        self.opened = []

    @property
    def port(self):
        return int(self.server.announcement["resp"].rpartition(":")[2])

    def make_bucket(self, *settings):
        self.server.run("bucket", "set", BUCKET, *(settings or ["cache=512MiB"]))
        return self

    def make_key(self, name, *flags):
        key = self.server.run_json("key", "create", name, *flags)
        return key["access_key"], key["secret_key"]

    def stranger(self):
        self.opened.append(Wire(self.port))
        return self.opened[-1]

    def wire(self, *credentials):
        self.opened.append(Wire(self.port, *(credentials or self.root)))
        return self.opened[-1]

    def client(self, **options):
        """redis-py with the root key. It never retries."""
        defaults = {
            "username": self.root[0],
            "password": self.root[1],
            "retry": Retry(NoBackoff(), 0),
            "socket_timeout": TIMEOUT_S,
        }
        self.opened.append(redis.Redis("127.0.0.1", self.port, **defaults | options))
        return self.opened[-1]

    def close(self):
        while self.opened:
            self.opened.pop().close()
