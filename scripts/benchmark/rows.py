"""The workloads of the comparison. Each row gets a new server, and gives one or more lines."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import machine
from .machine import SCRIPTS, TOOLS
from .peers import install_tool, wheel_version
from .runs import IMAGE_BYTES, TINY_BYTES, Runner
from .stores import BUCKET, Client, Results, Stoker, Store

LLAMA_BYTES = 8 * (2_007_565_312 + 12_045_637_632)
CHECKPOINT_BYTES = LLAMA_BYTES // 50
ALIGNED, UNALIGNED = ("--aligned", "--range-size=32MiB"), ("--range-size=128MiB",)
FIRST_COUNT, TIMED_COUNT_MAX, TIMED_S = 1000, 100_000, 4
S3DLIO = TOOLS / "s3dlio"

SAVES, RESTORES = "Checkpoint saves", "Cold restores"
IN_RAM = "Saves to RAM, not durable"
OTHERS, SMALL = "Another client, and ten times the size", "Small objects, random keys"
SECTIONS = SAVES, IN_RAM, RESTORES, OTHERS, SMALL


@dataclass(frozen=True)
class Turn:
    """One store's turn at one row."""

    runner: Runner
    store: Store
    client: Client
    size_bytes: int  # of the row, scaled
    scale: float

    def phase(self, workload: str, phase: str, *flags: str) -> Results:
        results: Results = self.client.bench(workload, f"--phases={phase}", "--keep", *flags)[phase]
        return results

    def make_cold(self) -> None:
        self.store.restart()
        self.runner.make_cold(self.store)


# For each line in order: the call to measure, or why the store has none. The rest is not timed.
Steps = Iterator[Callable[[], Results] | str]


@dataclass(frozen=True)
class Line:
    section: str
    name: str


@dataclass(frozen=True)
class Row:
    lines: tuple[Line, ...]
    steps: Callable[[Turn], Steps]
    size_bytes: int = CHECKPOINT_BYTES
    tls: bool = False
    in_ram: bool = False
    long: bool = False  # by default only for Stoker, the pipe and MinIO
    budget_s: float = 0  # those three have further turns while their timed writes fit in this
    install: Callable[[], dict[str, str]] = dict  # the client, and returns its version


def checkpoint(payload: str, restores: tuple[tuple[str, ...], ...], turn: Turn) -> Steps:
    phase = partial(turn.phase, "checkpoint")
    shape = f"--scale={turn.size_bytes / LLAMA_BYTES:.9f}"
    yield partial(phase, "save", "--prefix=checkpoint", shape, f"--payload={payload}")
    for flags in restores:
        turn.make_cold()
        yield partial(phase, "load", "--prefix=checkpoint", *flags)


def save_row(
    name: str, payload: str, restores: dict[str, tuple[str, ...]], tls: bool = False
) -> Row:
    lines = Line(SAVES, name), *(Line(RESTORES, restore) for restore in restores)
    return Row(lines, partial(checkpoint, payload, tuple(restores.values())), tls=tls, budget_s=13)


def ram_row(name: str, payload: str, tls: bool = False) -> Row:
    steps = partial(checkpoint, payload, ())
    return Row((Line(IN_RAM, name),), steps, tls=tls, in_ram=True, budget_s=7)


def install_s3dlio() -> dict[str, str]:
    install_tool("s3dlio", unless=S3DLIO / "installed")
    return {"s3dlio": wheel_version(S3DLIO, "s3dlio")}


def s3dlio(turn: Turn) -> Steps:
    def call(verb: str) -> Results:
        client = turn.client
        settings = {"AWS_ENDPOINT_URL": client.endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
        output = machine.run(
            *(S3DLIO / "bin/python", SCRIPTS / "benchmark/s3dlio_client.py"),
            *(verb, BUCKET, str(turn.size_bytes)),
            env=client.environment | settings,
            timeout_s=client.timeout_s,
        )
        results: Results = json.loads(output.splitlines()[-1])
        return results

    yield partial(call, "save")
    turn.make_cold()
    yield partial(call, "load")


def timed_puts(turn: Turn, size: int) -> Callable[[], Results]:
    """As many as take a few seconds, going by some untimed ones under the prefix `first`."""
    put = partial(turn.phase, "small", "put", f"--size={size}", "--keys=random", "--payload=crc32")
    first = put("--prefix=first", f"--count={max(1, round(FIRST_COUNT * turn.scale))}")
    count = min(first["requests_per_second"] * TIMED_S * turn.scale, turn.size_bytes / size)
    return partial(put, "--prefix=timed", f"--count={max(1, round(count))}")


def images(turn: Turn) -> Steps:
    yield timed_puts(turn, IMAGE_BYTES)
    turn.make_cold()
    yield partial(turn.phase, "small", "get", "--prefix=timed", "--concurrency=32")


def tiny(turn: Turn) -> Steps:
    yield timed_puts(turn, TINY_BYTES)
    get = partial(turn.phase, "small", "get", "--prefix=first")
    get()
    duration = f"--duration={max(0.05, TIMED_S * turn.scale):.3f}s"
    yield partial(get, duration, "--concurrency=32")
    if isinstance(turn.store, Stoker):
        yield partial(get, duration, "--concurrency=4", "--batch=1000")
    else:
        yield "no such call"


def lines(section: str, *names: str) -> tuple[Line, ...]:
    return tuple(Line(section, name) for name in names)


ROWS = {
    "plain": save_row("Save", "crc32", {"Restore": ALIGNED, "Restore, unaligned": UNALIGNED}),
    "signed": save_row("Save, signed", "signed", {}),
    "md5": save_row("Save, MD5", "md5", {}),
    "tls": save_row("Save, TLS", "crc32", {"Restore, TLS": UNALIGNED}, tls=True),
    "ram-plain": ram_row("Save to RAM", "crc32"),
    "ram-signed": ram_row("Save to RAM, signed", "signed"),
    "ram-md5": ram_row("Save to RAM, MD5", "md5"),
    "ram-tls": ram_row("Save to RAM, TLS", "crc32", tls=True),
    "s3dlio": Row(
        lines(OTHERS, "Save with s3dlio", "Restore with s3dlio"), s3dlio, install=install_s3dlio
    ),
    "112k": Row(lines(SMALL, "112 KiB PUT", "112 KiB GET, cold"), images),
    "4k": Row(
        lines(SMALL, "4 KiB PUT", "4 KiB GET, warm", "4 KiB GET, 1,000 a request"),
        tiny,
        TIMED_COUNT_MAX * TINY_BYTES,
    ),
    "ten-times": Row(
        lines(OTHERS, "Save, ten times", "Restore, ten times"),
        partial(checkpoint, "crc32", (UNALIGNED,)),
        10 * CHECKPOINT_BYTES,
        long=True,
    ),
}
