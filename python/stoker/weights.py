"""Loads a model's tensors, or slices of them, from safetensors files."""

from __future__ import annotations

import contextlib
import difflib
import fnmatch
import operator
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from types import EllipsisType

import torch

from ._safetensors import Described, read_header, read_index
from ._tensors import Stored, allocate, read_tensors, usable_device
from .client import Client, Object, Report, as_folder, default_client
from .errors import DamagedError, InvalidError, MissingTensorError, NotFoundError

SUFFIX, INDEX_SUFFIX = ".safetensors", ".safetensors.index.json"


@dataclass(frozen=True)
class Shard:
    """Part `rank` of `world_size` along `dim`, cut as torch.chunk and DTensor cut it."""

    rank: int
    world_size: int
    dim: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.rank < self.world_size:
            raise InvalidError(f"there is no rank {self.rank} of {self.world_size}")

    def _fits(self, shape: tuple[int, ...]) -> bool:
        return -len(shape) <= self.dim < len(shape)

    def _index(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        if not self._fits(shape):
            raise IndexError(f"it has no dimension {self.dim}")
        index, each = [slice(None)] * len(shape), -(-shape[self.dim] // self.world_size)
        index[self.dim] = slice(self.rank * each, (self.rank + 1) * each)
        return tuple(index)


Index = Shard | slice | int | EllipsisType | tuple[slice | int | EllipsisType, ...]


def _picks(index: Index, shape: tuple[int, ...]) -> list[range | int]:
    if isinstance(index, Shard):
        index = index._index(shape)
    parts = list(index) if isinstance(index, tuple) else [index]
    gap = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    del parts[gap : gap + 1]
    if len(parts) > len(shape):
        raise IndexError("there are too many indices")
    parts[gap:gap] = [slice(None)] * (len(shape) - len(parts))
    picks: list[range | int] = []
    for part, count in zip(parts, shape, strict=True):
        if isinstance(part, slice):
            picks.append(run := range(count)[part])
            if run.step < 0:
                raise IndexError("a step must be positive")
        elif isinstance(part, bool | EllipsisType):
            raise TypeError(f"{part} is neither a slice nor an int")
        elif -count <= operator.index(part) < count:
            picks.append(operator.index(part) % count)
        else:
            raise IndexError(f"{part} is out of range")
    return picks


def _sliced(name: str, whole: Stored, index: Index | None) -> Stored:
    try:
        return whole if index is None else whole.select(_picks(index, whole.shape))
    except (IndexError, TypeError, ValueError) as error:
        what = f"{index} of {name!r}, of shape {list(whole.shape)}"
        raise InvalidError(f"cannot take {what}: {error}") from None


class _Model:
    """Its files are opened when first needed, and `stack` closes them."""

    def __init__(
        self, url: str, client: Client, report: Report | None, stack: contextlib.ExitStack
    ) -> None:
        self.url, self.client, self.report, self.stack = url, client, report, stack
        self.files: dict[str, tuple[Object, dict[str, Described]]] = {}
        self.file_of: dict[str, str] = {}
        if url.endswith("/") or url.count("/") < 3:
            self.add_folder()
            return
        try:
            self.add(url)
        except NotFoundError:
            if url.endswith((SUFFIX, ".json")):
                raise
            self.add_folder()

    def add_folder(self) -> None:
        folder = as_folder(self.url)
        urls = [entry.url for entry in self.client.list(folder)]
        usual = [
            url for url in urls if url in (f"{folder}model{s}" for s in (SUFFIX, INDEX_SUFFIX))
        ]
        indexes = [url for url in urls if url.endswith(INDEX_SUFFIX)]
        chosen = usual[:1] or indexes or [url for url in urls if url.endswith(SUFFIX)]
        if not chosen:
            raise NotFoundError(f"{self.url} is neither a safetensors file nor a folder of them")
        for url in chosen:
            self.add(url)

    def add(self, url: str) -> None:
        if url.endswith(".json"):
            with self.client.open(url) as index:
                found = read_index(index, self.report)
        else:
            found = dict.fromkeys(self.file(url)[1], url)
        for name in found.keys() & self.file_of.keys():
            raise InvalidError(f"{name!r} is in both {self.file_of[name]} and {url}: name one")
        self.file_of |= found

    def file(self, url: str) -> tuple[Object, dict[str, Described]]:
        if url not in self.files:
            source = self.stack.enter_context(self.client.open(url))
            self.files[url] = source, read_header(source, self.report)
        return self.files[url]

    def locate(self, name: str) -> tuple[Object, Stored]:
        source, tensors = self.file(self.file_of[name])
        if name not in tensors:
            raise DamagedError(f"{source.url} lacks {name!r}, which the model's index puts there")
        return source, tensors[name].stored(name)

    def matching(self, pattern: str) -> Collection[str]:
        found = [pattern] if pattern in self.file_of else fnmatch.filter(self.file_of, pattern)
        if not found:
            close = difflib.get_close_matches(pattern, self.file_of, 1)
            hint = f"; the closest is {close[0]!r}" if close else ""
            raise MissingTensorError(f"{self.url} has no tensor {pattern!r}{hint}")
        return found


def _views(
    model: _Model, names: Iterable[str], slices: Mapping[str, Index] | Shard | None
) -> dict[Object, dict[str, Stored]]:
    indexes: dict[str, Index] = {}
    if isinstance(slices, Mapping):
        for pattern, one in slices.items():
            indexes |= dict.fromkeys(model.matching(pattern), one)
        indexes |= slices  # a name in full goes before any pattern
    elif not isinstance(slices, Shard | None):
        raise InvalidError("slices must be a Shard, or map names to indices")
    views: dict[Object, dict[str, Stored]] = {}
    for name in names:
        source, whole = model.locate(name)
        fits = isinstance(slices, Shard) and slices._fits(whole.shape)
        index = slices if fits and isinstance(slices, Shard) else indexes.get(name)
        views.setdefault(source, {})[name] = _sliced(name, whole, index)
    return views


def load_safetensors(
    url: str,
    device: torch.device | str | int = "cpu",
    names: Iterable[str] | None = None,
    slices: Mapping[str, Index] | Shard | None = None,
    *,
    client: Client | None = None,
    report: Report | None = None,
) -> dict[str, torch.Tensor]:
    """The tensors of a safetensors file, of a model's index.json or of its folder.

    `names` chooses tensors, and `slices` maps names to the part to read: what could stand in
    `tensor[...]`, or a Shard. Both also take patterns such as "*.q_proj.weight". A Shard alone
    applies to every tensor that has its dimension. Only what is asked for is read.
    """
    device = usable_device(device)
    with contextlib.ExitStack() as stack:
        model = _Model(url.strip(), client or default_client(), report, stack)
        chosen: Collection[str] = model.file_of
        if names is not None:
            patterns = [names] if isinstance(names, str) else names
            chosen = {name: None for pattern in patterns for name in model.matching(pattern)}
        loaded: dict[str, torch.Tensor] = {}
        for source, named in _views(model, chosen, slices).items():
            order = sorted(named, key=lambda name: named[name].offset)
            views = [named[name] for name in order]
            if device.type == "cpu":
                tensors = allocate(source, views)
            else:
                tensors = [torch.empty(one.shape, dtype=one.dtype, device=device) for one in views]
            if device.type != "meta":
                read_tensors(source, zip(views, tensors, strict=True), report)
            loaded.update(zip(order, tensors, strict=True))
    return {name: loaded[name] for name in chosen}
