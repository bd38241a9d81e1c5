"""What is measured, and in which order."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import machine
from .stores import Programs, Results, Stoker, Store
from .table import Cell, Figure, Table, quotient

MIB, GIB = 1 << 20, 1 << 30
LLAMA_BYTES = 8 * (2_007_565_312 + 12_045_637_632)
IMAGE_BYTES, TINY_BYTES = 114_660, 4096
GROWTH_COUNTS = (100_000, 1_000_000)
GROWTH_TIMED_COUNT = 20_000


@dataclass(frozen=True)
class Row:
    """Objects that are written, and read back after a restart."""

    workload: str
    write_name: str
    read_name: str
    write_flags: tuple[str, ...]
    read_flags: tuple[str, ...]
    size_bytes: int
    tls: bool = False


def checkpoint_row(kind: str, scale: float, payload: str = "crc32", tls: bool = False) -> Row:
    fraction = scale / 100
    flags = (f"--scale={fraction:.9f}", f"--payload={payload}")
    size = round(LLAMA_BYTES * fraction)
    return Row("checkpoint", f"save, {kind}", f"cold restore, {kind}", flags, (), size, tls)


def aligned_row(scale: float) -> Row:
    size = max(1, round(256 * scale)) * MIB
    write = (f"--object-size={size}", "--payload=crc32", "--streams=1")
    read = ("--aligned", "--range-size=32MiB", "--streams=1")
    return Row("checkpoint", "save", "cold restore", write, read, 8 * size)


def small_row(size: int, keys: str, scale: float) -> Row:
    tiny = size == TINY_BYTES
    count = max(1, round((8000 if tiny else 4000) * scale))
    name = f"{round(size / 1024)} KiB %s" + (", random keys" if keys == "random" else "")
    write = (f"--size={size}", f"--count={count}", f"--keys={keys}", "--payload=crc32")
    duration = [f"--duration={max(0.1, min(3, 3 * scale)):.3f}s"] if tiny else []
    read_name = name % "GET" if tiny else "cold " + name % "GET"
    return Row(
        "small", name % "PUT", read_name, write, ("--concurrency=32", *duration), size * count
    )


def all_rows(scale: float) -> dict[str, Row]:
    return {
        "aligned": aligned_row(scale),
        "unaligned": checkpoint_row("unaligned", scale),
        "signed": checkpoint_row("signed", scale, payload="signed"),
        "tls": checkpoint_row("TLS", scale, tls=True),
        "112k": small_row(IMAGE_BYTES, "sequential", scale),
        "112k-random": small_row(IMAGE_BYTES, "random", scale),
        "4k": small_row(TINY_BYTES, "sequential", scale),
        "4k-random": small_row(TINY_BYTES, "random", scale),
    }


def say(store: Store, doing: str) -> None:
    print(f"{store.name}: {doing}", file=sys.stderr, flush=True)


def record(cell: Cell, value: float, phase: Results) -> None:
    cell.samples.append(value)
    cell.client_limited |= phase["client_limited"]
    cell.retries += phase["retries"]


def advantage(peer: str, figure: Figure) -> float | None:
    if figure.lower_is_better:
        return quotient(figure, peer, Stoker.name)
    return quotient(figure, Stoker.name, peer)


def comparison_table(kinds: list[type[Store]]) -> Table:
    peers = [kind.name for kind in kinds if kind is not Stoker and Stoker in kinds]
    return Table(
        [kind.name for kind in kinds],
        {f"vs {peer}": partial(advantage, peer) for peer in peers},
        "A ratio above 1 is in Stoker's favour. CPU is the server's alone.",
    )


def growth_counts(scale: float) -> list[int]:
    unit = max(10, round(GROWTH_COUNTS[0] * scale))
    return [unit * count // GROWTH_COUNTS[0] for count in GROWTH_COUNTS]


def growth_table(scale: float) -> Table:
    few, many = (f"{count:,}" for count in growth_counts(scale))
    return Table(
        [few, many],
        {"ratio": partial(quotient, above=many, below=few)},
        "The columns are the number of objects stored.",
    )


@dataclass
class Runner:
    programs: Programs
    folder: Path
    drop_caches: bool
    table: Table

    @contextlib.contextmanager
    def serving(self, kind: type[Store], tls: bool = False) -> Iterator[Store]:
        store = kind(self.programs, self.folder / kind.name.lower(), tls)
        try:
            say(store, "starting with TLS" if tls else "starting")
            store.start()
            yield store
        finally:
            store.kill()
            shutil.rmtree(store.folder)

    def make_cold(self, store: Store) -> None:
        if self.drop_caches:
            machine.drop_caches()
        else:
            machine.evict_files(store.data)

    def measure(self, store: Store, row: Row, prefix: str, writing: bool) -> None:
        name, flags = (
            (row.write_name, row.write_flags) if writing else (row.read_name, row.read_flags)
        )
        phase = {"checkpoint": ("load", "save"), "small": ("get", "put")}[row.workload][writing]
        say(store, name)
        cpu_before = store.cpu_seconds()
        flags = (*flags, f"--phases={phase}", f"--prefix={prefix}", "--keep")
        results = store.client.bench(row.workload, *flags)[phase]
        cpu = store.cpu_seconds() - cpu_before
        if row.workload == "checkpoint":
            speed = "MiB/s", results["bytes_per_second"] / MIB
            cost = "CPU s/GiB", cpu / (results["bytes"] / GIB)
        else:
            speed = "per second", results["requests_per_second"]
            cost = "CPU us each", cpu * 1e6 / results["requests"]
        record(self.table.cell(name, speed[0], store.name), speed[1], results)
        self.table.cell(name, cost[0], store.name, lower_is_better=True).samples.append(cost[1])

    def write_then_read(self, store: Store, rows: dict[str, Row]) -> None:
        """Each row has objects of its own, so one restart leaves all of them cold."""
        for prefix, row in rows.items():
            os.sync()  # what an earlier row left unwritten is not this one's to pay for
            self.measure(store, row, prefix, writing=True)
        say(store, "restarting")
        store.stop()
        self.make_cold(store)
        store.start()
        for prefix, row in rows.items():
            self.make_cold(store)
            self.measure(store, row, prefix, writing=False)
            if prefix == "4k" and isinstance(store, Stoker):
                flags = (*row.read_flags[1:], "--concurrency=4", "--batch=1000")
                batched = replace(row, read_name="4 KiB GET, 1,000 a batch", read_flags=flags)
                self.measure(store, batched, prefix, writing=False)

    def compare(self, kinds: list[type[Store]], rows: dict[str, Row]) -> None:
        for kind in kinds:
            for tls in (False, True) if kind.has_tls else (False,):
                if chosen := {name: row for name, row in rows.items() if row.tls == tls}:
                    with self.serving(kind, tls) as store:
                        self.write_then_read(store, chosen)

    def grow(self, keys: str, scale: float) -> None:
        """Fill one store, and time the last PUTs before each mark and the listings at it."""
        timed = max(1, round(GROWTH_TIMED_COUNT * scale))
        flags = ("--prefix=growth", "--folders=100", f"--keys={keys}", "--payload=crc32", "--keep")
        with self.serving(Stoker) as store:
            stored = 0
            for count in growth_counts(scale):
                say(store, f"filling to {count:,} objects with {keys} keys")
                append = ["--append"] if stored else []
                store.client.bench(
                    "small", *flags, *append, "--phases=put", f"--count={count - timed - stored}"
                )
                results = store.client.bench(
                    "small", *flags, "--append", "--phases=put,list", f"--count={timed}"
                )
                stored, column, put = count, f"{count:,}", results["put"]
                cell = self.table.cell(f"4 KiB PUT, {keys} keys", "per second", column)
                record(cell, put["requests_per_second"], put)
                for phase, name in (
                    ("list_page", "listing page"),
                    ("list_folders", "delimiter listing"),
                ):
                    cell = self.table.cell(
                        f"{name}, {keys} keys", "ms", column, lower_is_better=True
                    )
                    record(cell, results[phase]["latency_ms"]["p50"], results[phase])
