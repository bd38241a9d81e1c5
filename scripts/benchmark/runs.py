"""What the parts of the benchmark share: new servers, cold caches and progress."""

import contextlib
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import machine
from .stores import Programs, Results, Store
from .table import Cell

MIB, GIB = 1 << 20, 1 << 30
IMAGE_BYTES, TINY_BYTES = 114_660, 4096


def say(store: Store, doing: str) -> None:
    print(f"{store.name}: {doing}", file=sys.stderr, flush=True)


def record(cell: Cell, value: float, phase: Results) -> None:
    cell.samples.append(value)
    cell.client_limited |= phase["client_limited"]
    cell.retries += phase["retries"]


@dataclass
class Runner:
    programs: Programs
    folder: Path
    drop_caches: bool

    @contextlib.contextmanager
    def holding(self, kind: type[Store], tls: bool = False) -> Iterator[Store]:
        """An empty store that has not been started."""
        folder = self.folder / kind.name.lower()
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            store = kind(self.programs, folder, tls)
            stack.callback(store.kill)
            yield store

    @contextlib.contextmanager
    def serving(self, kind: type[Store], tls: bool = False) -> Iterator[Store]:
        with self.holding(kind, tls) as store:
            say(store, "starting with TLS" if tls else "starting")
            store.start()
            yield store

    def make_cold(self, store: Store) -> None:
        if self.drop_caches:
            machine.drop_caches()
        else:
            machine.evict_files(store.data)
