"""client/include/stoker.h for ctypes, which releases the GIL for the length of every call."""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import POINTER, c_char, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from . import errors

NO_LOCAL, NO_VERIFY, IF_ABSENT, COMPRESS_ON_BUS, RECURSIVE = 1, 2, 4, 8, 16
HOST = 0
ALIGNMENT = 4096
PATHS = {"local": 1, "s3": 2, "cufile": 4, "pinned": 8}
LABEL_SIZE = 252
ERRORS = {
    2: errors.InvalidError,
    3: errors.NotFoundError,
    4: errors.DeniedError,
    5: errors.ChangedError,
    6: errors.ExistsError,
    7: errors.OutOfRangeError,
    8: errors.TooSmallError,
    9: errors.DamagedError,
    10: errors.UnavailableError,
    11: errors.NoSpaceError,
    12: errors.NoMemoryError,
    13: errors.DeviceError,
    14: errors.UnsupportedError,
}


class Growing(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)


class Options(Growing):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("endpoint", c_char_p),
        ("region", c_char_p),
        ("profile", c_char_p),
        ("ca_bundle", c_char_p),
        ("access_key", c_char_p),
        ("secret_key", c_char_p),
        ("session_token", c_char_p),
        ("local_socket", c_char_p),
        ("threads", c_uint32),
        ("timeout_ms", c_uint32),
    )


class Report(Growing):
    _fields_ = (
        ("struct_size", c_uint32),
        ("paths", c_uint32),
        ("bytes_asked", c_uint64),
        ("bytes_local", c_uint64),
        ("bytes_s3", c_uint64),
        ("bytes_copied", c_uint64),
        ("reason", c_char * 256),
    )


class Tensor(Growing):
    _fields_ = (
        ("struct_size", c_uint32),
        ("place", c_uint32),
        ("memory", c_void_p),
        ("size", c_uint64),
        ("type", c_uint32),
        ("label", c_char * LABEL_SIZE),
    )


class Item(ctypes.Structure):
    _fields_ = (
        ("url", c_char_p),
        ("memory", c_void_p),
        ("capacity", c_uint64),
        ("size", c_uint64),
        ("code", c_int32),
        ("reserved", c_uint32),
    )


class Piece(ctypes.Structure):
    _fields_ = (("memory", c_void_p), ("size", c_uint64), ("place", c_uint32), ("type", c_uint32))


class Entry(ctypes.Structure):
    _fields_ = (
        ("url", c_char_p),
        ("etag", c_char_p),
        ("size", c_uint64),
        ("modified_ms", c_uint64),
    )


# A stoker_range is four 64-bit words on a little-endian machine: offset, size, memory and place.
# A column of a large tensor has many thousands, so they are built in an array.
RANGE_WORDS = 4

OUT, REPORT = POINTER(c_void_p), POINTER(Report)
FALLIBLE: dict[str, tuple[Any, ...]] = {
    "connect": (POINTER(Options), OUT),
    "open": (c_void_p, c_char_p, c_uint32, OUT),
    "read_ranges": (c_void_p, c_void_p, c_size_t, REPORT),
    "read_objects": (c_void_p, POINTER(Item), c_size_t, REPORT),
    "prefetch": (c_void_p, POINTER(c_char_p), c_size_t),
    "write": (c_void_p, c_char_p, POINTER(Piece), c_size_t, c_uint32, REPORT),
    "delete": (c_void_p, c_char_p),
    "copy": (c_void_p, c_char_p, c_char_p),
    "put_tensor": (c_void_p, c_char_p, POINTER(Tensor), c_uint32, REPORT),
    "get_tensor": (c_void_p, c_char_p, POINTER(Tensor), c_uint32, REPORT),
    "list": (c_void_p, c_char_p, c_uint32, OUT),
    "list_next": (c_void_p, POINTER(POINTER(Entry))),
    "latest_checkpoint": (c_void_p, c_char_p, OUT),
}
INFALLIBLE: dict[str, tuple[Any, ...]] = {  # the result comes first
    "error": (c_char_p,),
    "version": (c_char_p,),
    "free": (None, c_void_p),
    "disconnect": (None, c_void_p),
    "close": (None, c_void_p),
    "size": (c_uint64, c_void_p),
    "etag": (c_char_p, c_void_p),
    "alignment": (c_uint32, c_void_p, c_uint64),
    "list_close": (None, c_void_p),
}


def _raise_on_failure(code: Any, _function: Any, _arguments: Any) -> Any:
    if code:
        raise ERRORS.get(code, errors.Error)(library().stoker_error().decode(errors="replace"))
    return code


@functools.cache
def library() -> ctypes.CDLL:
    path = os.environ.get("STOKER_LIBRARY") or str(Path(__file__).with_name("libstoker.so"))
    try:
        loaded = ctypes.CDLL(path)
    except OSError as error:
        advice = "install the package with pip, or name the library in STOKER_LIBRARY"
        raise errors.Error(f"cannot load libstoker ({error}): {advice}") from None
    for name, arguments in FALLIBLE.items():
        function = getattr(loaded, f"stoker_{name}")
        function.restype, function.argtypes = c_int, arguments
        function.errcheck = _raise_on_failure
    for name, (result, *rest) in INFALLIBLE.items():
        function = getattr(loaded, f"stoker_{name}")
        function.restype, function.argtypes = result, rest
    return loaded


class Handle:
    """A pointer that is released with its last reference, so never under another thread's call."""

    def __init__(self, release: Callable[[c_void_p], object]) -> None:
        self._as_parameter_ = self.pointer = c_void_p()
        self._release = release

    def __del__(self) -> None:
        if self.pointer:
            self._release(self.pointer)


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}")
    if "\0" in text:
        raise errors.InvalidError("an address or setting contains a zero byte")
    return text.encode()
