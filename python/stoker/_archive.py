"""torch.save's format for one tensor: a zip file of a small pickle and the tensor's bytes.

`frame` gives what goes around those bytes, and `locate` finds them, so that neither copies them.
"""

import functools
import io
import pickle
import re
import struct
import zlib
from collections import OrderedDict
from typing import Any

import torch

from ._tensors import Stored, dense_strides

HEAD_SIZE = 2048  # holds all that comes before the bytes, in our archives and in PyTorch's
RECORD_ALIGNMENT = 64
PICKLE_NAME, BYTEORDER_NAME, DATA_NAME = b"data.pkl", b"byteorder", b"data/0"

ZIP64_VERSION, IN_ZIP64 = 45, 0xFFFFFFFF
LOCAL_HEADER = struct.Struct("<4sHHHIIIIHH")
CENTRAL_HEADER = struct.Struct("<4sHHHHIIIIHHHHHII")
ENDING = struct.Struct("<4sQHHIIQQQQ 4sIQI 4sHHHHIIH")
STORED_RECORD = re.compile(rb"PK\x03\x04.{4}\0\0.{16}(..)(..)", re.DOTALL)

# These types are pickled as a class of storage. Later ones are an argument of their own.
STORAGE_CLASSES = {
    torch.float64: "DoubleStorage",
    torch.float32: "FloatStorage",
    torch.float16: "HalfStorage",
    torch.bfloat16: "BFloat16Storage",
    torch.int64: "LongStorage",
    torch.int32: "IntStorage",
    torch.int16: "ShortStorage",
    torch.int8: "CharStorage",
    torch.uint8: "ByteStorage",
    torch.bool: "BoolStorage",
    torch.complex64: "ComplexFloatStorage",
    torch.complex128: "ComplexDoubleStorage",
}
STORAGE_TYPES = {name: dtype for dtype, name in STORAGE_CLASSES.items()}


class _Storage(tuple[object, ...]):
    """Stands in the pickle for the record that has the bytes."""


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> object:
        return tuple(value) if isinstance(value, _Storage) else None

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, Stored):
            return NotImplemented
        view: tuple[object, ...] = 0, value.shape, value.strides, False, OrderedDict()
        if name := STORAGE_CLASSES.get(value.dtype):
            count = value.size // value.dtype.itemsize
            storage = _Storage(("storage", getattr(torch, name), "0", "cpu", count))
            return torch._utils._rebuild_tensor_v2, (storage, *view)
        storage = _Storage(("storage", torch.UntypedStorage, "0", "cpu", value.size))
        return torch._utils._rebuild_tensor_v3, (storage, *view, value.dtype)


def _add_record(head: bytearray, directory: bytearray, name: bytes, size: int, crc: int) -> None:
    """Sizes are always in zip64's fields, so that a tensor over 4 GiB is no special case."""
    name, offset = b"archive/" + name, len(head)
    common = 0, 0, 0, crc, IN_ZIP64, IN_ZIP64, len(name)
    sizes = struct.pack("<HHQQ", 1, 16, size, size)
    padding = -(offset + LOCAL_HEADER.size + len(name) + len(sizes) + 4) % RECORD_ALIGNMENT
    extra = sizes + struct.pack("<2sH", b"FB", padding) + bytes(padding)
    head += LOCAL_HEADER.pack(b"PK\3\4", ZIP64_VERSION, *common, len(extra)) + name + extra
    versions = ZIP64_VERSION, ZIP64_VERSION
    directory += CENTRAL_HEADER.pack(b"PK\1\2", *versions, *common, len(sizes), 0, 0, 0, 0, offset)
    directory += name + sizes


@functools.lru_cache(maxsize=1024)
def frame(dtype: torch.dtype, shape: tuple[int, ...]) -> tuple[bytes, bytes]:
    """What comes before and after a contiguous tensor's bytes.

    Their CRC is left zero, as by torch.serialization.set_crc32_options(False). torch.load does not
    check it, and the server has checksums of its own.
    """
    tensor, pickled = Stored(0, dtype, shape, dense_strides(shape)), io.BytesIO()
    _Pickler(pickled, protocol=2).dump(tensor)
    small = {PICKLE_NAME: pickled.getvalue(), BYTEORDER_NAME: b"little", b"version": b"3\n"}
    head, directory = bytearray(), bytearray()
    for name, data in small.items():
        _add_record(head, directory, name, len(data), zlib.crc32(data))
        head += data
    _add_record(head, directory, DATA_NAME, tensor.size, 0)
    start, count, size = len(head) + tensor.size, len(small) + 1, len(directory)
    directory += ENDING.pack(
        *(b"PK\6\6", 44, ZIP64_VERSION, ZIP64_VERSION, 0, 0, count, count, size, start),
        *(b"PK\6\7", 0, start + size, 1),
        *(b"PK\5\6", 0, 0, count, count, size, min(start, IN_ZIP64), 0),
    )
    return bytes(head), bytes(directory)


class _Describer(pickle.Unpickler):
    """Gives the arguments of a plain tensor's pickle. It imports nothing and builds no tensor."""

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch._utils" and name in ("_rebuild_tensor_v2", "_rebuild_tensor_v3"):
            return lambda *arguments: arguments
        if (module, name) == ("collections", "OrderedDict"):
            return lambda: None
        if (module, name) == ("torch.storage", "UntypedStorage"):
            return torch.uint8
        dtype = STORAGE_TYPES.get(name, vars(torch).get(name))
        if module == "torch" and isinstance(dtype, torch.dtype):
            return dtype
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a plain tensor")

    def persistent_load(self, identity: object) -> object:
        return identity


@functools.lru_cache(maxsize=1024)
def _describe(pickled: bytes) -> Any:
    return _Describer(io.BytesIO(pickled)).load()


def _record_starts(head: bytes) -> dict[bytes, int]:
    """PyTorch writes a record's size after it, so the next one is found by its signature."""
    starts: dict[bytes, int] = {}
    for found in STORED_RECORD.finditer(head):
        name_size, extra_size = (int.from_bytes(field, "little") for field in found.groups())
        name = head[found.end() : found.end() + name_size].partition(b"/")[2]
        starts[name] = found.end() + name_size + extra_size
        if name == DATA_NAME:
            break
    return starts


def locate(head: bytes, offset: int, size: int) -> Stored | None:
    """The tensor of the archive of `size` bytes at `offset`, or None if it takes torch.load."""
    try:
        starts = _record_starts(head)
        pickled = head[starts[PICKLE_NAME] : starts[BYTEORDER_NAME]]
        (_, unit, key, _, count), first, shape, strides, _, _, *rest = _describe(pickled)
        (dtype,) = rest or [unit]
        start = starts[DATA_NAME] + first * dtype.itemsize
        end = starts[DATA_NAME] + count * unit.itemsize
        tensor = Stored(offset + start, dtype, tuple(shape), tuple(strides))
        is_sound = (
            key == "0"
            and head.startswith(b"little", starts[BYTEORDER_NAME])
            and all(type(one) is int and one >= 0 for one in (count, first, *shape, *strides))
            and start + tensor.span <= end <= size
        )
    except Exception:  # a damaged pickle can raise anything
        return None
    return tensor if is_sound else None
