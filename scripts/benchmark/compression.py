"""Real BF16 weights, compressed beside plain: their size, the time to shrink, and cold reads."""

import filecmp
import os
import random
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from . import machine
from .machine import SCRIPTS, TOOLS, BenchError
from .runs import GIB, MIB, Runner, say
from .stores import Stoker, Store
from .table import Table, Target, quotient

MODEL = TOOLS / "smollm2/model.safetensors"
PLAIN, COMPRESSED = "Plain", "Compressed"  # in lower case, the buckets
COPIES, ROUNDS, RANGES, RANGE_BYTES = 4, 3, 500, 4096

Transfer = dict[str, str | Path]  # curl's options


def new_table() -> Table:
    return Table(
        [PLAIN, COMPRESSED],
        {"vs plain": partial(quotient, above=COMPRESSED, below=PLAIN)},
        "SmolLM2-135M in BF16. Speeds count the bytes of the model. CPU is the server's alone.",
    )


def curl(store: Store, transfers: list[Transfer], streams: int = 1) -> list[float]:
    """Returns the seconds that each took."""
    common: Transfer = {
        "aws-sigv4": "aws:amz:us-east-1:s3",
        "user": f"{store.access_key}:{store.secret_key}",
        "header": "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        "output": os.devnull,
        "write-out": r"%{time_total}\n",
    }
    config = "next\n".join(
        "fail\n" + "".join(f'{name} "{value}"\n' for name, value in (common | transfer).items())
        for transfer in transfers
    )
    flags = ["--disable", "--no-progress-meter", "--fail-early", "--config", "-"]
    if streams > 1:
        flags += ["--parallel", "--parallel-immediate", "--parallel-max", str(streams)]
    printed = machine.run("curl", *flags, env=store.client.environment, stdin=config)
    return [float(line) for line in printed.split()]


def url(store: Store, column: str, copy: int) -> str:
    return f"http://{store.address}/{column.lower()}/model{copy}"


def stored_bytes(store: Store) -> int:
    return sum(path.stat().st_size for path in store.data.glob("blobs/*/*"))


class Meter:
    def __init__(self, store: Store) -> None:
        self.store, self.began, self.cpu = store, time.monotonic(), store.cpu_seconds()

    def note(self, table: Table, name: str, column: str, size: int) -> None:
        seconds, cpu = time.monotonic() - self.began, self.store.cpu_seconds() - self.cpu
        table.cell(name, "MiB/s", column).samples.append(size / MIB / seconds)
        table.cell(name, "CPU s/GiB", column, True).samples.append(cpu / (size / GIB))


def shrink(store: Store, table: Table, bucket: str, name: str, size: int) -> None:
    os.sync()
    meter = Meter(store)
    store.client.run("bucket", "set", bucket, "compress=on")
    store.client.run("shrink", f"s3://{bucket}")
    meter.note(table, name, COMPRESSED, size)


def fill(store: Store, table: Table, copies: int) -> None:
    size = copies * MODEL.stat().st_size
    for column in PLAIN, COMPRESSED:
        before = stored_bytes(store)
        replace(store.client, bucket=column.lower()).make_bucket()
        curl(store, [{"url": url(store, column, n), "upload-file": MODEL} for n in range(copies)])
        if column == COMPRESSED:
            shrink(store, table, column.lower(), "shrinking the model", size)
        share = (stored_bytes(store) - before) / size
        table.cell("on the drives", "% of the model", column, True).samples.append(100 * share)
    table.aim("on the drives", "% of the model", Target(COMPRESSED, 70, at_most=True))

    curl(store, [{"url": url(store, COMPRESSED, 0), "output": store.folder / "model"}])
    if not filecmp.cmp(store.folder / "model", MODEL, shallow=False):
        raise BenchError("the compressed model reads back differently")
    flags = "--ranks=1", f"--object-size={size}", "--payload=crc32", "--phases=save", "--keep"
    replace(store.client, bucket="noise").bench("checkpoint", *flags)
    shrink(store, table, "noise", "passing over random data", size)


def restart_cold(runner: Runner, store: Store) -> None:
    store.stop()
    runner.make_cold(store)
    store.start()
    machine.run("curl", "--version")  # its own pages are not the store's to pay for


def read_cold(runner: Runner, store: Store, table: Table, column: str, copies: int) -> None:
    size = MODEL.stat().st_size
    for name, streams in ("cold read, one GET at a time", 1), ("cold read, four at once", 4):
        restart_cold(runner, store)
        meter = Meter(store)
        curl(store, [{"url": url(store, column, copy)} for copy in range(copies)], streams)
        meter.note(table, name, column, copies * size)
    restart_cold(runner, store)
    starts = random.Random(0).sample(range(size - RANGE_BYTES), RANGES)
    ranges: list[Transfer] = [
        {"url": url(store, column, start % copies), "range": f"{start}-{start + RANGE_BYTES - 1}"}
        for start in starts
    ]
    cell = table.cell("cold 4 KiB range", "us, median", column, True)
    cell.samples.append(1e6 * median(curl(store, ranges)))


def run(runner: Runner, table: Table, scale: float) -> None:
    install = [str(SCRIPTS / "install-tools"), "python", "smollm2"]
    if not MODEL.exists() and subprocess.run(install, stdout=sys.stderr).returncode:
        raise BenchError("could not install the model, which --compression needs")
    copies = max(1, round(COPIES * scale))
    with runner.serving(Stoker) as store:
        say(store, "storing and shrinking the model")
        fill(store, table, copies)
        say(store, "reading it cold")
        for number in range(ROUNDS):
            for column in (COMPRESSED, PLAIN) if number % 2 else (PLAIN, COMPRESSED):
                read_cold(runner, store, table, column, copies)
