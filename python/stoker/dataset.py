"""Reads a folder of samples in shuffled epochs."""

from __future__ import annotations

import hashlib
import itertools
import warnings
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.utils.data import IterableDataset, get_worker_info

from .client import Client, Entry, as_folder, default_client
from .errors import Error, InvalidError, NotFoundError

BATCH_COUNT_MAX, BATCH_SIZE_MAX = 256, 16 << 20
BATCHES_AHEAD = 2  # of the one in use
UNKNOWN_SIZE = 512 << 10  # of a sample that was named and not listed
LEAD_BATCHES_MAX = 256  # announced and not yet read


class Sample(NamedTuple):
    url: str
    data: bytes


class _Batch(NamedTuple):
    urls: list[str]
    size: int


class ShuffledDataset(IterableDataset):
    """Every object under a folder, or in a list of addresses or entries, once in each epoch.

    Each rank and each DataLoader worker gets its share of one order, which depends only on `seed`
    and the epoch. `rank` and `world_size` default to torch.distributed's. As with a
    DistributedSampler, the shares are made equal by repeating samples, or with `drop_last` by
    leaving some out. `pad=False` does neither. Each rank keeps the server's fetches from a backing
    store up to `prefetch_bytes` ahead of its reads.
    """

    def __init__(
        self,
        source: str | Iterable[str | Entry],
        transform: Callable[[Sample], Any] | None = None,
        *,
        seed: int = 0,
        shuffle: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
        pad: bool = True,
        prefetch_bytes: int = 1 << 30,
        client: Client | None = None,
    ) -> None:
        joined = torch.distributed.is_available() and torch.distributed.is_initialized()
        if rank is None:
            rank = torch.distributed.get_rank() if joined else 0
        if world_size is None:
            world_size = torch.distributed.get_world_size() if joined else 1
        if not 0 <= rank < world_size:
            raise InvalidError(f"there is no rank {rank} of {world_size}")
        self.rank, self.world_size, self.drop_last, self.pad = rank, world_size, drop_last, pad
        self.transform, self.seed, self.shuffle = transform, seed, shuffle
        self.prefetch_bytes, self.client = prefetch_bytes, client
        # Shared, so that set_epoch reaches persistent workers.
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu").share_memory_()
        # Not a list of str, whose reference counts would have each forked worker copy it.
        self._urls, self._ends, self._sizes = bytearray(), array("Q", [0]), array("Q")
        for entry in self._listed(source) if isinstance(source, str) else source:
            url, size = (entry, UNKNOWN_SIZE) if isinstance(entry, str) else entry[:2]
            self._urls += url.encode()
            self._ends.append(len(self._urls))
            self._sizes.append(size)
        if isinstance(source, str) and not self._sizes:
            raise NotFoundError(f"there are no objects under {as_folder(source)}")

    def _listed(self, url: str) -> Iterator[Entry]:
        entries = (self.client or default_client()).list(as_folder(url), recursive=True)
        return (entry for entry in entries if not entry.url.endswith("/"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, as with a DistributedSampler."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        """This rank's share."""
        each, rest = divmod(len(self._sizes), self.world_size)
        return each + ((0 if self.pad else self.rank) < rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        if self.shuffle:
            digest = hashlib.sha256(f"{self.seed} {int(self._epoch)}".encode()).digest()
            generator = torch.Generator().manual_seed(int.from_bytes(digest[:7], "little"))
            order = torch.randperm(len(self._sizes), generator=generator, device="cpu")
        else:
            order = torch.arange(len(self._sizes), device="cpu")
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        turns = torch.arange(len(self), device="cpu")[worker::workers]
        share = order[(turns * self.world_size + self.rank) % len(order)]
        client, batches = self.client or default_client(), self._batches(share)
        if self.prefetch_bytes > 0:
            batches = _announced(client, batches, self.prefetch_bytes // workers)
        samples = _read(client, batches)
        return map(self.transform, samples) if self.transform else samples

    def _batches(self, share: torch.Tensor) -> Iterator[_Batch]:
        urls, size = [], 0
        for start in range(0, len(share), BATCH_COUNT_MAX):
            for number in share[start : start + BATCH_COUNT_MAX].tolist():
                urls.append(self._urls[self._ends[number] : self._ends[number + 1]].decode())
                size += self._sizes[number]
                if len(urls) == BATCH_COUNT_MAX or size >= BATCH_SIZE_MAX:
                    yield _Batch(urls, size)
                    urls, size = [], 0
        if urls:
            yield _Batch(urls, size)


def _announced(client: Client, batches: Iterator[_Batch], lead_size: int) -> Iterator[_Batch]:
    """The same batches, each named to the server well before its turn."""
    ahead: deque[tuple[_Batch, Future[None]]] = deque()
    pool, size, ended = ThreadPoolExecutor(1, "stoker-prefetch"), 0, False

    def announce(urls: list[str]) -> None:
        nonlocal ended
        try:
            if not ended:
                client.prefetch(urls)
        except NotFoundError:
            pass  # the read says so, in its turn
        except Error as error:
            if not ended:
                ended = True
                warnings.warn(f"this epoch goes on without prefetching: {error}", stacklevel=1)

    try:
        # The first are read at once.
        yield from itertools.islice(batches, BATCHES_AHEAD)
        while True:
            while size <= lead_size and len(ahead) < LEAD_BATCHES_MAX:
                if not (batch := next(batches, None)):
                    break
                ahead.append((batch, pool.submit(announce, batch.urls)))
                size += batch.size
            if not ahead:
                return
            batch, announcement = ahead.popleft()
            announcement.cancel()  # if the reader has caught up
            size -= batch.size
            yield batch
    finally:
        ended = True
        pool.shutdown(wait=False, cancel_futures=True)


def _read(client: Client, batches: Iterator[_Batch]) -> Iterator[Sample]:
    pool = ThreadPoolExecutor(BATCHES_AHEAD, "stoker-read")
    reads = ((batch.urls, pool.submit(client.read_objects, batch.urls)) for batch in batches)
    try:
        ahead = deque(itertools.islice(reads, BATCHES_AHEAD))
        while ahead:
            urls, read = ahead.popleft()
            ahead.extend(itertools.islice(reads, 1))
            yield from map(Sample, urls, read.result())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
