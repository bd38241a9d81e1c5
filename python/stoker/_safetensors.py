"""Reads and checks the header of a safetensors file, and the index of a sharded model."""

import json
import math
from typing import Any, NamedTuple

import torch

from ._tensors import Stored, dense_strides
from .client import Object, Report
from .errors import DamagedError, UnsupportedError

LENGTH_SIZE = 8
FIRST_READ_SIZE = 64 << 10
JSON_SIZE_MAX = 100_000_000  # the format's own limit for a header
DIMENSIONS_MAX = 64

# The bits of an element, and PyTorch's name for it.
TYPES = {
    "BOOL": (8, "bool"),
    "F4": (4, "float4_e2m1fn_x2"),
    "F6_E2M3": (6, ""),
    "F6_E3M2": (6, ""),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "BF16": (16, "bfloat16"),
    "C64": (64, "complex64"),
    **{f"F{bits}": (bits, f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": (bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
}


class Described(NamedTuple):
    begin: int  # in the file
    end: int
    type: str
    shape: tuple[int, ...]

    def stored(self, name: str) -> Stored:
        dtype = getattr(torch, TYPES[self.type][1], None) if self.type in TYPES else None
        shape = self.shape
        if dtype is None or (self.type == "F4" and shape[-1] % 2):
            raise UnsupportedError(f"PyTorch cannot hold {name!r}: {self.type!r}, {list(shape)}")
        if self.type == "F4":  # PyTorch's element is a pair
            shape = (*shape[:-1], shape[-1] // 2)
        return Stored(self.begin, dtype, shape, dense_strides(shape))


def _parse_object(text: bytearray) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def _are_counts(value: object) -> bool:
    return isinstance(value, list) and all(type(one) is int and one >= 0 for one in value)


def _describe(name: str, entry: Any, data_start: int) -> Described:
    fields = entry if isinstance(entry, dict) else {}
    kind, shape, offsets = (fields.get(key, 0) for key in ("dtype", "shape", "data_offsets"))
    if not (isinstance(kind, str) and _are_counts(shape) and _are_counts(offsets)):
        raise ValueError(f"{name!r} lacks a valid dtype, shape or data_offsets")
    if len(offsets) != 2 or offsets[0] > offsets[1]:
        raise ValueError(f"the data_offsets of {name!r} are not a range")
    if len(shape) > DIMENSIONS_MAX or math.prod(count or 1 for count in shape) >> 60:
        raise ValueError(f"the shape of {name!r} is too large")
    begin, end = offsets
    if kind in TYPES and math.prod(shape) * TYPES[kind][0] != (end - begin) * 8:
        raise ValueError(f"{name!r} is {kind} of shape {shape}, but has {end - begin} bytes")
    return Described(data_start + begin, data_start + end, kind, tuple(shape))


def _read_header(source: Object, report: Report | None) -> dict[str, Described]:
    head = source.read(0, min(source.size, FIRST_READ_SIZE), report=report)
    if head.startswith(b"version https://git-lfs"):
        raise ValueError("the object is a Git LFS pointer, not the file itself")
    length = int.from_bytes(head[:LENGTH_SIZE], "little")
    end = LENGTH_SIZE + length
    if length > JSON_SIZE_MAX or end > source.size:
        raise ValueError(f"it claims {end} bytes, of an object of {source.size}")
    if end > len(head):
        head += source.read(len(head), end - len(head), report=report)
    entries = _parse_object(head[LENGTH_SIZE:end])
    entries.pop("__metadata__", None)
    described = ((name, _describe(name, entry, end)) for name, entry in entries.items())
    tensors = dict(sorted(described, key=lambda pair: pair[1]))
    for name, tensor in tensors.items():
        if tensor.begin != end:
            raise ValueError(f"{name!r} begins at byte {tensor.begin}, and not at {end}")
        end = tensor.end
    if end != source.size:
        raise ValueError(f"it describes {end} bytes, and the object has {source.size}")
    return tensors


def read_header(source: Object, report: Report | None) -> dict[str, Described]:
    """In the order of the file, which the tensors fill without gaps."""
    try:
        return _read_header(source, report)
    except ValueError as error:
        raise DamagedError(f"{source.url} has a damaged safetensors header: {error}") from None


def read_index(source: Object, report: Report | None) -> dict[str, str]:
    """The address of each tensor's file."""
    try:
        if source.size > JSON_SIZE_MAX:
            raise ValueError(f"it has more than {JSON_SIZE_MAX} bytes")
        files = _parse_object(source.read(report=report)).get("weight_map")
        if not isinstance(files, dict) or not all(isinstance(one, str) for one in files.values()):
            raise ValueError("it has no weight_map from tensors to files")
        for file in set(files.values()):
            if {"", ".."} & set(file.split("/")):
                raise ValueError(f"{file!r} is not a file in its folder")
    except ValueError as error:
        raise DamagedError(f"{source.url} is not a model's index: {error}") from None
    folder = source.url.rpartition("/")[0]
    return {name: f"{folder}/{file.removeprefix('./')}" for name, file in files.items()}
