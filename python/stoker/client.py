"""Objects as bytes. Nothing here needs PyTorch."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _library as c
from ._library import Handle, encode, library
from .errors import InvalidError, NotFoundError, OutOfRangeError, TooSmallError

if TYPE_CHECKING:
    from typing_extensions import Buffer

THREADS_MAX = 256
TIMEOUT_S_MAX = 1_000_000
SERVER_VARIABLES = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CA_BUNDLE",
    "STOKER_ACCESS_KEY",
    "STOKER_SECRET_KEY",
)


@dataclass
class Report:
    """What calls did. Pass one as `report=`, and each call adds to it."""

    paths: set[str] = field(default_factory=set)  # of "local", "s3", "cufile" and "pinned"
    bytes_asked: int = 0
    bytes_local: int = 0  # read from the server's files, with the rest of their blocks
    bytes_s3: int = 0  # received or sent over HTTP
    bytes_copied: int = 0  # read locally, but by way of another buffer
    reason: str = ""  # why bytes took a slower path

    @property
    def bytes_moved(self) -> int:
        return self.bytes_local + self.bytes_s3


@contextlib.contextmanager
def reporting(report: Report | None) -> Iterator[c.Report | None]:
    one = None if report is None else c.Report()
    yield one
    if report is not None and one is not None:
        report.paths.update(name for name, bit in c.PATHS.items() if one.paths & bit)
        report.bytes_asked += one.bytes_asked
        report.bytes_local += one.bytes_local
        report.bytes_s3 += one.bytes_s3
        report.bytes_copied += one.bytes_copied
        report.reason = one.reason.decode(errors="replace") or report.reason


class Entry(NamedTuple):
    url: str  # a folder's ends in a slash
    size: int
    etag: str | None  # None for a folder
    modified: float  # in seconds since 1970


def as_folder(url: str) -> str:
    return url.strip().rstrip("/") + "/"


def host_piece(data: Buffer) -> tuple[c.Piece, object]:
    """The piece, and what must stay alive while it is used."""
    view = memoryview(data)
    owner: Any
    if view.readonly or not view.c_contiguous:
        owner = ctypes.c_char_p(data if isinstance(data, bytes) else view.tobytes())
        return c.Piece(ctypes.cast(owner, ctypes.c_void_p), view.nbytes), owner
    owner = (ctypes.c_char * view.nbytes).from_buffer(view)
    return c.Piece(ctypes.addressof(owner), view.nbytes), owner


class Object:
    """One version of an object, from `Client.open`. Threads may share it."""

    def __init__(self, url: str, handle: Handle) -> None:
        self.url = url
        self.size: int = library().stoker_size(handle)
        self.etag: str = library().stoker_etag(handle).decode()
        self._open: Handle | None = handle

    @property
    def _handle(self) -> Handle:
        if (handle := self._open) is None:
            raise InvalidError(f"{self.url} is closed")
        return handle

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Object:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check(self, offset: int, size: int) -> None:
        if not 0 <= offset <= offset + size <= self.size:
            raise OutOfRangeError(f"{self.url} has {self.size} bytes, and not {size} at {offset}")

    def read(
        self, offset: int = 0, size: int | None = None, *, report: Report | None = None
    ) -> bytearray:
        """Exactly `size` bytes, or all from `offset` on."""
        size = self.size - offset if size is None else size
        return self.read_ranges([(offset, size)], report=report)[0]

    def read_ranges(
        self, ranges: Iterable[tuple[int, int]], *, report: Report | None = None
    ) -> list[bytearray]:
        """Each (offset, size), in one batch."""
        buffers, table = [], array("Q")
        for offset, size in ranges:
            self._check(offset, size)
            buffers.append(bytearray(size))
            if size:
                table.extend((offset, size, host_piece(buffers[-1])[0].memory, c.HOST))
        self._read_table(table, report)
        return buffers

    def read_into(
        self,
        buffer: Buffer,
        offset: int = 0,
        size: int | None = None,
        *,
        report: Report | None = None,
    ) -> int:
        """As `read`, to the start of `buffer`. Returns the size. A failed transfer leaves zeros."""
        size = self.size - offset if size is None else size
        self._check(offset, size)
        view = memoryview(buffer)
        if view.readonly or not view.c_contiguous:
            raise InvalidError("the buffer must be writable and contiguous")
        if view.nbytes < size:
            raise TooSmallError(f"{size} bytes of {self.url} do not fit a buffer of {view.nbytes}")
        if size:
            address = host_piece(view)[0].memory
            try:
                self._read_table(array("Q", (offset, size, address, c.HOST)), report)
            except BaseException:
                ctypes.memset(address, 0, size)
                raise
        return size

    def _read_table(self, table: array[int], report: Report | None) -> None:
        address, words = table.buffer_info()
        if words:
            with reporting(report) as one:
                library().stoker_read_ranges(self._handle, address, words // c.RANGE_WORDS, one)

    def _alignment(self, offset: int) -> int:
        return int(library().stoker_alignment(self._handle, offset))


class Client:
    """A server and a key. What is not given is found as the AWS tools find it.

    Threads may share a client, a forked child may go on using it, and a pickled one connects anew.
    `local=False` uses S3 even on the server's host, and `verify=False` leaves the checksums of
    local reads unchecked. `timeout` is the server's longest silence, in seconds.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        region: str | None = None,
        profile: str | None = None,
        ca_bundle: str | os.PathLike[str] | None = None,
        access_key: str | None = None,
        secret_key: str | None = None,
        session_token: str | None = None,
        local: bool = True,
        local_socket: str | os.PathLike[str] | None = None,
        verify: bool = True,
        threads: int = 16,
        timeout: float = 120,
    ) -> None:
        if not 1 <= threads <= THREADS_MAX:
            raise InvalidError(f"threads must be from 1 to {THREADS_MAX}, not {threads}")
        if not 0.001 <= timeout <= TIMEOUT_S_MAX:
            raise InvalidError(f"timeout must be from 0.001 to {TIMEOUT_S_MAX} s, not {timeout}")
        texts = {
            "endpoint": endpoint,
            "region": region,
            "profile": profile,
            "ca_bundle": ca_bundle,
            "access_key": access_key,
            "secret_key": secret_key,
            "session_token": session_token,
            "local_socket": local_socket,
        }
        self.__setstate__(
            {
                **{name: encode(os.fspath(text)) for name, text in texts.items() if text},
                "flags": (0 if local else c.NO_LOCAL) | (0 if verify else c.NO_VERIFY),
                "threads": threads,
                "timeout_ms": round(timeout * 1000),
            }
        )

    def __getstate__(self) -> dict[str, object]:
        return self._options

    def __setstate__(self, options: dict[str, object]) -> None:
        handle = Handle(library().stoker_disconnect)
        library().stoker_connect(c.Options(**options), handle.pointer)
        self._options = options
        self._open: Handle | None = handle

    @property
    def _handle(self) -> Handle:
        if (handle := self._open) is None:
            raise InvalidError("the client is closed")
        return handle

    def close(self) -> None:
        self._open = None

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, url: str) -> Object:
        handle = Handle(library().stoker_close)
        library().stoker_open(self._handle, encode(url), 0, handle.pointer)
        return Object(url, handle)

    def read(self, url: str, *, report: Report | None = None) -> bytearray:
        with self.open(url) as source:
            return source.read(report=report)

    def read_objects(self, urls: Iterable[str], *, report: Report | None = None) -> list[bytes]:
        """Many whole objects in few requests: all of them, or an error."""
        names = [encode(url) for url in urls]
        items = (c.Item * len(names))(*map(c.Item, names))
        try:
            with reporting(report) as one:
                library().stoker_read_objects(self._handle, items, len(items), one)
            return [
                bytes((ctypes.c_char * item.size).from_address(item.memory)) if item.size else b""
                for item in items
            ]
        finally:
            for item in items:
                library().stoker_free(item.memory)

    def prefetch(self, urls: Iterable[str]) -> None:
        """Returns once the server has fetched these from their backing store, in this order."""
        names = [encode(url) for url in urls]
        library().stoker_prefetch(self._handle, (ctypes.c_char_p * len(names))(*names), len(names))

    def write(
        self, url: str, *data: Buffer, overwrite: bool = True, report: Report | None = None
    ) -> None:
        """Stores the buffers, one after another, as one object: all of it or nothing."""
        held = [host_piece(one) for one in data]
        self._write(url, [piece for piece, _ in held], 0 if overwrite else c.IF_ABSENT, report)

    def _write(
        self, url: str, pieces: Sequence[c.Piece], flags: int, report: Report | None
    ) -> None:
        table = (c.Piece * len(pieces))(*pieces)
        with reporting(report) as one:
            library().stoker_write(self._handle, encode(url), table, len(table), flags, one)

    def exists(self, url: str) -> bool:
        try:
            self.open(url).close()
        except NotFoundError:
            return False
        return True

    def delete(self, url: str) -> None:
        library().stoker_delete(self._handle, encode(url))

    def copy(self, from_url: str, to_url: str) -> None:
        library().stoker_copy(self._handle, encode(from_url), encode(to_url))

    def list(self, url: str, *, recursive: bool = False) -> Iterator[Entry]:
        """What begins with `url`, in byte order: up to the next slash, unless `recursive`."""
        listing, entry = Handle(library().stoker_list_close), ctypes.POINTER(c.Entry)()
        flags = c.RECURSIVE if recursive else 0
        library().stoker_list(self._handle, encode(url), flags, listing.pointer)
        while True:
            library().stoker_list_next(listing, entry)
            if not entry:
                return
            one = entry.contents
            etag = one.etag and one.etag.decode()
            yield Entry(one.url.decode(), one.size, etag, one.modified_ms / 1000)


@functools.lru_cache(maxsize=1)
def _client_for(_variables: tuple[str | None, ...]) -> Client:
    return Client()


def default_client() -> Client:
    """What `client=None` means: one client, replaced when the variables that name it change."""
    variables = tuple(map(os.environ.get, SERVER_VARIABLES))
    if _client_for(variables)._open is None:  # as after `with default_client():`
        _client_for.cache_clear()
    return _client_for(variables)
