"""Moves strided views of an object into tensors, in batches of ranges."""

from __future__ import annotations

import itertools
import math
import mmap
import weakref
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from . import _library as c
from .client import Object, Report
from .errors import DeviceError, NoMemoryError

HUGE_PAGE = 2 << 20
CACHE_LINE = 64
RANGES_MAX = 1 << 20  # in one batch
BATCH_SIZE_MAX = 1 << 30  # give or take a tensor; Ctrl-C takes effect between batches
SCRATCH_SIZE_MAX = 256 << 20  # of one batch, give or take a tensor
RUN_SPACING_MIN = 2048  # closer runs are read with their gaps, and picked out by PyTorch
TYPES = {  # as `stoker_type`
    torch.bfloat16: 1,
    torch.float16: 2,
    torch.float32: 3,
    torch.float8_e4m3fn: 4,
    torch.float8_e5m2: 5,
}


class Stored(NamedTuple):
    """A tensor in an object. `offset` counts bytes, and `strides` elements."""

    offset: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    @property
    def span(self) -> int:
        """From its first byte to its last."""
        last = sum((count - 1) * step for count, step in zip(self.shape, self.strides, strict=True))
        return int((last + 1) * self.dtype.itemsize) if all(self.shape) else 0

    def select(self, picks: Sequence[range | int]) -> Stored:
        """One pick for each dimension, all within it. An int drops its dimension."""
        offset, shape, strides = self.offset, [], []
        for pick, stride in zip(picks, self.strides, strict=True):
            first = pick if isinstance(pick, int) else pick.start
            offset += first * stride * self.dtype.itemsize
            if isinstance(pick, range):
                shape.append(len(pick))
                strides.append(stride * pick.step if len(pick) > 1 else stride)
        return Stored(offset, self.dtype, tuple(shape), tuple(strides))


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides, stride = [], 1
    for count in reversed(shape):
        strides.append(stride)
        stride *= max(count, 1)
    return tuple(reversed(strides))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are the bytes at its address, in memory that libstoker can reach."""
    return (
        type(tensor) is torch.Tensor
        and (tensor.is_cpu or (tensor.is_cuda and not torch.version.hip))
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg())
    )


def type_of(tensor: torch.Tensor) -> int:
    return TYPES.get(tensor.dtype, 0)


def place_of(tensor: torch.Tensor) -> int:
    return c.HOST if tensor.is_cpu else int(1 + tensor.device.index)


def wait_for(places: Iterable[int]) -> None:
    """libstoker knows nothing of PyTorch's streams, whose queued work may use the memory."""
    for place in set(places) - {c.HOST}:
        torch.cuda.synchronize(place - 1)


def usable_device(name: torch.device | str | int) -> torch.device:
    device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise DeviceError(f"cannot read into {device}: PyTorch finds no CUDA device")
    return device


def copy(target: torch.Tensor, source: torch.Tensor) -> None:
    if target.dtype == source.dtype and target.itemsize == 1 and is_plain(target):
        # PyTorch cannot copy the narrowest floats as what they are.
        target, source = target.view(torch.uint8), source.view(torch.uint8)
    target.copy_(source)


def allocate(source: Object, views: Sequence[Stored]) -> list[torch.Tensor]:
    """Contiguous host tensors for `views`, each placed so that a direct read needs no copy.

    They share one mapping of huge pages, where faults cost a fraction of what they do in PyTorch's
    own memory. Each has a storage of its own, and gives its pages back when it dies.
    """
    starts, end = [], 0
    for view in views:
        wanted = source._alignment(view.offset) if (size := view.size) else end
        usable = wanted % view.dtype.itemsize == 0
        starts.append(end + ((wanted - end) % c.ALIGNMENT if usable else -end % CACHE_LINE))
        end = starts[-1] + size
    try:
        # The kernel starts a mapping at a huge page if its length is a multiple of one.
        size = (end // HUGE_PAGE + 1) * HUGE_PAGE
        arena = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError as error:
        raise NoMemoryError(f"no memory for {end} bytes of {source.url}: {error}") from None
    if end >= HUGE_PAGE:
        with suppress(OSError):  # a kernel without them
            arena.madvise(mmap.MADV_HUGEPAGE)
    return [_carve(arena, start, view) for start, view in zip(starts, views, strict=True)]


def _carve(arena: mmap.mmap, start: int, view: Stored) -> torch.Tensor:
    if not (size := view.size):
        return torch.empty(view.shape, dtype=view.dtype, device="cpu")
    memory = memoryview(arena)[start : start + size]
    first = start + -start % mmap.PAGESIZE
    whole_pages = (start + size - first) // mmap.PAGESIZE * mmap.PAGESIZE
    if whole_pages > 0:
        weakref.finalize(memory, _give_back, arena, first, whole_pages).atexit = False
    return torch.frombuffer(memory, dtype=view.dtype).as_strided_(
        view.shape, dense_strides(view.shape)
    )


def _give_back(arena: mmap.mmap, start: int, size: int) -> None:
    with suppress(OSError):  # locked pages stay until the mapping goes
        arena.madvise(mmap.MADV_DONTNEED, start, size)


class Axis(NamedTuple):
    """Steps are in bytes."""

    source_step: int
    target_step: int
    length: int


def _runs(view: Stored, target: torch.Tensor) -> tuple[int, list[Axis]]:
    """The size of a run that is contiguous on both sides, and the axes along which it repeats."""
    if target.is_contiguous() and view.strides == target.stride():
        return target.nbytes, []
    size = item = view.dtype.itemsize
    steps = zip(view.strides, target.stride(), view.shape, strict=True)
    axes = sorted((Axis(a * item, b * item, n) for a, b, n in steps if n > 1), reverse=True)
    while axes and axes[-1].source_step == axes[-1].target_step == size:
        size *= axes.pop().length
    return size, axes


class _Batch:
    def __init__(self, source: Object, report: Report | None) -> None:
        self.source, self.report = source, report
        self.table = array("Q")
        self.copies: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.size = self.scratch_size = 0

    def add(self, view: Stored, target: torch.Tensor) -> None:
        if is_plain(target) and target.dtype == view.dtype:
            size, axes = _runs(view, target)
            if not axes:
                self.add_run(view.offset, size, target.data_ptr(), place_of(target))
                return
            crowded = view.span < RUN_SPACING_MIN * math.prod(axis.length for axis in axes)
            if crowded or not all(axis.source_step and axis.target_step for axis in axes):
                scratch = self.scratch((view.span // view.dtype.itemsize,), view.dtype)
                self.add_run(view.offset, view.span, scratch.data_ptr(), c.HOST)
                self.copies.append((target, scratch.as_strided(view.shape, view.strides)))
                return
            if target.is_cpu:  # a device takes one large copy faster than many small ones
                self.add_runs(view.offset, size, target.data_ptr(), axes)
                return
        scratch = self.scratch(view.shape, view.dtype)
        self.add(view, scratch)
        self.copies.append((target, scratch))

    def scratch(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        tensor = torch.empty(shape, dtype=dtype, device="cpu")
        self.scratch_size += tensor.nbytes
        return tensor

    def add_run(self, offset: int, size: int, address: int, place: int) -> None:
        if self.table and place == c.HOST:
            last_offset, last_size, last_address, last_place = self.table[-c.RANGE_WORDS :]
            if offset - last_offset == address - last_address == last_size and last_place == place:
                self.table[1 - c.RANGE_WORDS] += size
                return
        self.table.extend((offset, size, address, place))

    def add_runs(self, offset: int, size: int, address: int, axes: list[Axis]) -> None:
        *outer, (source_step, target_step, length) = sorted(axes, key=lambda axis: axis.length)
        row = array("Q", (0, size, 0, c.HOST)) * length
        for index in itertools.product(*(range(axis.length) for axis in outer)):
            at = offset + sum(i * axis.source_step for i, axis in zip(index, outer, strict=True))
            to = address + sum(i * axis.target_step for i, axis in zip(index, outer, strict=True))
            row[0 :: c.RANGE_WORDS] = array("Q", range(at, at + length * source_step, source_step))
            row[2 :: c.RANGE_WORDS] = array("Q", range(to, to + length * target_step, target_step))
            self.table += row

    def is_full(self) -> bool:
        ranges = len(self.table) // c.RANGE_WORDS
        return (
            ranges >= RANGES_MAX
            or self.size >= BATCH_SIZE_MAX
            or self.scratch_size >= SCRATCH_SIZE_MAX
        )

    def run(self) -> None:
        wait_for(self.table[3 :: c.RANGE_WORDS])
        self.source._read_table(self.table, self.report)
        for target, scratch in self.copies:
            copy(target, scratch)


def read_tensors(
    source: Object, pairs: Iterable[tuple[Stored, torch.Tensor]], report: Report | None
) -> None:
    """Fills each tensor with its view, which has its shape. After a failure they hold anything."""
    ordered = sorted((pair for pair in pairs if pair[0].size), key=lambda pair: pair[0].offset)
    batch = _Batch(source, report)
    for view, target in ordered:
        assert view.shape == target.shape
        batch.add(view, target)
        batch.size += view.size
        if batch.is_full():
            batch.run()
            batch = _Batch(source, report)
    batch.run()
