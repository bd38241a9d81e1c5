"""Loads a torch.distributed.checkpoint of any stock writer, straight into the tensors' memory."""

from __future__ import annotations

import contextlib
import io
import math
import pickle
import uuid
from typing import Any

import torch
from torch.distributed.checkpoint import filesystem, storage
from torch.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem
from torch.futures import Future

from ._archive import HEAD_SIZE, locate
from ._tensors import Stored, allocate, copy, is_plain, read_tensors
from .checkpoint_writer import Located, marker_name
from .client import Client, Object
from .errors import DamagedError, Error, InvalidError


def _picks(item: ReadItem, shape: tuple[int, ...], source: Object) -> list[range]:
    picks = [range(at, at + n) for at, n in zip(item.storage_offsets, item.lengths, strict=True)]
    if len(picks) != len(shape) or any(
        not 0 <= pick.start <= pick.stop <= count for pick, count in zip(picks, shape, strict=True)
    ):
        name = item.storage_index.fqn
        raise DamagedError(f"{name!r} in {source.url} has shape {list(shape)}, unlike its metadata")
    return picks


def _target(planner: LoadPlanner, item: ReadItem) -> torch.Tensor:
    target = planner.resolve_tensor(item).detach()
    if tuple(target.shape) != tuple(item.lengths):
        shapes = f"has shape {list(target.shape)}, and not {list(item.lengths)}"
        raise InvalidError(f"the tensor for {item.dest_index.fqn!r} {shapes}")
    return target


def _memory_of(tensor: torch.Tensor) -> object:
    """The same for tied weights."""
    if not is_plain(tensor):
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _wipe(tensor: torch.Tensor) -> None:
    if tensor.itemsize == 1 and is_plain(tensor):
        tensor.view(torch.uint8).zero_()  # PyTorch cannot fill the narrowest floats
    elif tensor.itemsize > 1 and (tensor.is_floating_point() or tensor.is_complex()):
        tensor.fill_(math.nan)
    else:
        tensor.zero_()


class _Load:
    """One rank's items. All that can be checked is checked before any tensor is touched."""

    def __init__(self, reader: StorageReader) -> None:
        self.places, self.report = reader._places, reader.report
        self.views: dict[Object, list[tuple[ReadItem, Stored]]] = {}
        self.tensors: list[tuple[ReadItem, torch.Tensor]] = []  # already in host memory
        self.values: list[tuple[ReadItem, io.BytesIO]] = []

    def survey(self, source: Object, items: list[ReadItem]) -> None:
        places = [self.places[item.storage_index] for item in items]
        if (end := max(place.offset + place.length for place in places)) > source.size:
            raise DamagedError(
                f"{source.url} has {source.size} bytes, and its metadata needs {end}"
            )
        is_tensor = [item.type != LoadItemType.BYTE_IO for item in items]
        ranges = [
            (place.offset, min(place.length, HEAD_SIZE) if tensor else place.length)
            for place, tensor in zip(places, is_tensor, strict=True)
        ]
        heads = source.read_ranges(ranges, report=self.report)
        for item, place, tensor, head in zip(items, places, is_tensor, heads, strict=True):
            if not tensor:
                self.values.append((item, self.decode(item, head)))
            elif whole := locate(bytes(head), place.offset, place.length):
                view = whole.select(_picks(item, whole.shape, source))
                self.views.setdefault(source, []).append((item, view))
            else:
                self.tensors.append((item, self.load_as_stock(source, item)))

    def decode(self, item: ReadItem, data: bytearray) -> io.BytesIO:
        stream = io.BytesIO(data)
        if names := getattr(self.places[item.storage_index], "transform_descriptors", None):
            transforms = filesystem._StorageReaderTransforms()
            return io.BytesIO(transforms.transform_load_stream(item, names, stream).read(-1))
        return stream

    def load_as_stock(self, source: Object, item: ReadItem) -> torch.Tensor:
        place = self.places[item.storage_index]
        data = source.read(place.offset, place.length, report=self.report)
        try:
            tensor = torch.load(self.decode(item, data), map_location="cpu", weights_only=True)
            shape = tuple(tensor.shape)
        except Exception as error:
            name = item.storage_index.fqn
            raise DamagedError(f"{name!r} in {source.url} is not a tensor: {error}") from error
        for dimension, pick in enumerate(_picks(item, shape, source)):
            if len(pick) < shape[dimension]:
                tensor = tensor.narrow(dimension, pick.start, len(pick))
        return tensor

    def stage(self) -> None:
        while self.views:
            source, pairs = self.views.popitem()
            items, views = zip(*sorted(pairs, key=lambda pair: pair[1].offset), strict=True)
            staged = allocate(source, views)
            read_tensors(source, zip(views, staged, strict=True), self.report)
            self.tensors += zip(items, staged, strict=True)

    def read_in_place(self, planner: LoadPlanner) -> None:
        batches = {
            source: [(view, _target(planner, item)) for item, view in pairs]
            for source, pairs in self.views.items()
        }
        targets = [target for pairs in batches.values() for _, target in pairs]
        # Two reads into one memory would race. The last wins, as with the stock reader.
        last = {_memory_of(target): target for target in targets}
        try:
            for source, pairs in batches.items():
                distinct = (pair for pair in pairs if last[_memory_of(pair[1])] is pair[1])
                read_tensors(source, distinct, self.report)
        except BaseException as error:
            for target in targets + [_target(planner, item) for item, _ in self.tensors]:
                _wipe(target)
            if isinstance(error, Error | KeyboardInterrupt):
                cause = str(error) or "interrupted"
                error.args = (f"{cause}; this rank's tensors now hold only NaN or zero",)
            raise
        for target in targets:
            torch.autograd.graph.increment_version(target)

    def deliver(self, planner: LoadPlanner) -> None:
        while self.tensors:
            item, tensor = self.tensors.pop()
            copy(target := _target(planner, item), tensor)
            planner.commit_tensor(item, target)
        for item, value in self.values:
            planner.load_bytes(item, value)


class StorageReader(Located, storage.StorageReader):
    """For dcp.load. `report` adds up what this rank read.

    A missing or short shard and a damaged header are found before any tensor is touched. If a
    transfer then fails, all of the rank's tensors are filled with NaN or zero. With `staged=True`
    they stay as they were, because the rank's whole share is first read into host memory.
    """

    def __init__(
        self, url: str | None = None, *, staged: bool = False, client: Client | None = None
    ) -> None:
        super().__init__(url, client)
        self.staged = staged
        self._places: dict[Any, Any] = {}

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        url = self._folder + marker_name(kwargs.get("rank"))
        data = self._client.read(url, report=self.report)
        try:
            metadata = pickle.loads(data)  # the format is a pickle, and the stock reader does this
            if not isinstance(metadata, Metadata) or metadata.storage_data is None:
                raise TypeError("it lists no shards")
        except Exception as error:
            raise DamagedError(f"{url} is not a checkpoint's metadata: {error}") from error
        metadata.storage_meta = getattr(metadata, "storage_meta", None) or StorageMeta()
        metadata.storage_meta.load_id = str(uuid.uuid4())
        return metadata

    def set_up_storage_reader(
        self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        self._places = metadata.storage_data

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        files: dict[str, list[ReadItem]] = {}
        for item in plan.items:
            files.setdefault(self._places[item.storage_index].relative_path, []).append(item)
        load = _Load(self)
        with contextlib.ExitStack() as stack:
            for name, items in files.items():
                load.survey(stack.enter_context(self._client.open(self._folder + name)), items)
            # A planner that commits tensors may hand out one buffer for them all, in turn.
            if self.staged or type(planner).commit_tensor is not DefaultLoadPlanner.commit_tensor:
                load.stage()
            else:
                load.read_in_place(planner)
        load.deliver(planner)
        done: Future[None] = Future()
        done.set_result(None)
        return done
