"""libstoker through ctypes, call for call, and the local door's messages without it.

The library is the optimised one whichever server runs, as Python cannot load one built with ASan.
tests/unit/client runs it under the sanitizers.
"""

import ctypes as c
import enum
import functools
import hmac
import json
import mmap
import os
import socket
import struct
from pathlib import Path
from types import SimpleNamespace

from .environment import REPOSITORY

LIBRARY = Path(os.environ.get("STOKER_LIBRARY", REPOSITORY / "build/libstoker.so"))
Code = enum.IntEnum(
    "Code",
    "FAILED INVALID NOT_FOUND DENIED CHANGED EXISTS OUT_OF_RANGE TOO_SMALL DAMAGED UNAVAILABLE"
    " NO_SPACE NO_MEMORY DEVICE UNSUPPORTED",
)
NO_LOCAL, NO_VERIFY, IF_ABSENT, RECURSIVE = 1, 2, 4, 16
LOCAL, S3 = 1, 2
U32, U64, TEXT, POINTER = c.c_uint32, c.c_uint64, c.c_char_p, c.c_void_p


def structure(*groups):
    fields = [(name, kind) for names, kind in groups for name in names.split()]
    return type("Structure", (c.Structure,), {"_fields_": fields})


Options = structure(
    ("struct_size flags", U32),
    ("endpoint region profile ca_bundle access_key secret_key session_token local_socket", TEXT),
    ("threads timeout_ms", U32),
)
Report = structure(
    ("struct_size paths", U32), ("asked local s3 copied", U64), ("reason", c.c_char * 256)
)
Item = structure(("url", TEXT), ("memory", POINTER), ("capacity size", U64), ("code reserved", U32))
Piece = structure(("memory", TEXT), ("size", U64), ("place type", U32))
Tensor = structure(
    ("struct_size place", U32),
    ("memory", POINTER),
    ("size", U64),
    ("type", U32),
    ("label", c.c_char * 252),
)
Entry = structure(("url etag", TEXT), ("size modified_ms", U64))


class LibraryError(Exception):
    def __init__(self, code, words):
        super().__init__(f"{Code(code).name}: {words}")


@functools.cache
def library():
    loaded = c.CDLL(str(LIBRARY))
    loaded.stoker_error.restype = loaded.stoker_etag.restype = TEXT
    loaded.stoker_size.restype = U64
    return loaded


def call(name, *arguments):
    arguments = [each.encode() if isinstance(each, str) else each for each in arguments]
    if code := getattr(library(), f"stoker_{name}")(*arguments):
        raise LibraryError(code, library().stoker_error().decode())


class Handle(POINTER):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Object(Handle):
    def close(self):
        library().stoker_close(self)
        self.value = None

    def read(self, offset=0, size=None):
        """Into memory that lines up. Afterwards, `report` says how it went."""
        size = library().stoker_size(self) - offset if size is None else size
        skew = library().stoker_alignment(self, U64(offset))
        memory = mmap.mmap(-1, skew + size + 1, mmap.MAP_PRIVATE)
        start = c.byref(c.c_char.from_buffer(memory, skew))
        self.report = Report(c.sizeof(Report))
        call("read", self, U64(offset), U64(size), start, 0, c.byref(self.report))
        return memory[skew : skew + size]


class Client(Handle):
    def __init__(self, store=None, **options):
        """`store` has an endpoint and keys. Without one, the library looks for itself."""
        names = ("endpoint", "access_key", "secret_key") if store else ()
        options = {name: getattr(store, name) for name in names} | options
        fields = {k: v if isinstance(v, int) else str(v).encode() for k, v in options.items()}
        call("connect", c.byref(Options(c.sizeof(Options), **fields)), c.byref(self))

    def close(self):
        library().stoker_disconnect(self)

    def open(self, url, flags=0):
        call("open", self, url, flags, c.byref(opened := Object()))
        return opened

    def get(self, url, flags=0):
        with self.open(url, flags) as opened:
            body, self.report = opened.read(), opened.report
            return body

    def put(self, url, *bodies, flags=0):
        pieces = (Piece * len(bodies))(*(Piece(body, len(body)) for body in bodies))
        call("write", self, url, pieces, U64(len(bodies)), flags, None)

    def get_many(self, urls):
        """For each, its bytes or its code."""
        items = (Item * len(urls))(*(Item(url.encode()) for url in urls))
        library().stoker_read_objects(self, items, U64(len(urls)), None)
        found = [item.code or c.string_at(item.memory, item.size) for item in items]
        for item in items:
            library().stoker_free(POINTER(item.memory))
        return found

    def list(self, url, flags=0):
        listing, entry, urls = POINTER(), c.POINTER(Entry)(), []
        call("list", self, url, flags, c.byref(listing))
        while call("list_next", listing, c.byref(entry)) or entry:
            urls.append(entry[0].url.decode())
        library().stoker_list_close(listing)
        return urls

    def prefetch(self, urls):
        call("prefetch", self, (TEXT * len(urls))(*map(str.encode, urls)), U64(len(urls)))

    def latest_checkpoint(self, url):
        call("latest_checkpoint", self, url, c.byref(found := TEXT()))
        latest = found.value.decode()
        library().stoker_free(found)
        return latest


HELLO, PROVE, OPEN, READ, DAMAGE, DONE, CLOSE = range(1, 8)
OK, ELSEWHERE, NOT_FOUND, NO_LEASE, REFUSED = range(5)


class Door(socket.socket):
    """A connection to a server's local door, as docs/library.md describes it."""

    def __init__(self, server):
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.settimeout(60)
        self.facts = json.loads(server.raw().request("GET", "/_stoker/local").body)
        self.connect(self.facts["socket"].replace("@", "\0"))

    def tell(self, kind, lease=0, offset=0, size=0, url="s3:///", access_key="", token=b""):
        bucket, key = url.removeprefix("s3://").encode().split(b"/", 1)
        strings = zip((bucket, key, access_key.encode(), token), (1, 2, 1, 1), strict=True)
        tail = b"".join(len(text).to_bytes(width, "big") + text for text, width in strings)
        self.send(struct.pack(">BBQQQ", 1, kind, lease, offset, size) + tail)

    def answer(self):
        """None once the server has closed the connection."""
        rest, files, *_ = socket.recv_fds(self, 8192, 4)
        if not rest:
            return None
        result, lease, size = struct.unpack_from(">xBQQ", rest)
        rest, strings = rest[28:], []
        for width in (2, 1, 1, 1):
            end = width + int.from_bytes(rest[:width], "big")
            strings, rest = [*strings, rest[width:end]], rest[end:]
        named = dict(zip(("checksums", "etag", "token", "text"), strings, strict=True))
        return SimpleNamespace(result=result, lease=lease, size=size, files=files, **named)

    def ask(self, *arguments, **keywords):
        self.tell(*arguments, **keywords)
        return self.answer()

    def prove(self, access_key, secret_key):
        """Leaves the proof that it sent in `proof`, and the one that it expects in `reply`."""
        nonce = bytes(32)
        signed = bytes.fromhex(self.facts["server"]) + self.ask(HELLO, token=nonce).token + nonce
        self.proof, self.reply = (
            hmac.digest(secret_key.encode(), b"stoker local 1\0" + side + signed, "sha256")
            for side in (b"C", b"S")
        )
        return self.ask(PROVE, access_key=access_key, token=self.proof)
