"""The Python package with a real model: beside fio, the Run:ai streamer and s3torchconnector."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from . import machine
from .machine import SCRIPTS, TOOLS, BenchError
from .peers import MinIO
from .runs import GIB, MIB, Runner
from .stores import BUCKET, Results, Stoker, Store
from .table import Figure, Ratios, Table, Target, quotient
from .tiers import in_turn

LOCAL, HTTP, FIO, PEER, PEER_THREADED = "Stoker", "over HTTP", "fio", "Peer", "Peer, threads"
VS_FIO, VS_HTTP, VS_PEER = "vs fio", "vs HTTP", "vs peer"
LOAD, ROWS, SAVE, RESTORE = "cold model load", "1/8 of the rows", "DCP save", "cold DCP load"
SPEED, COST = "MiB/s", "CPU s/GiB"
PYTHON, MODEL = TOOLS / "python/bin/python", TOOLS / "gpt2"

ROUNDS = 3
CONNECTOR_THREADS = 4
WORLD_SIZE = 8
FIO_SHAPES = ("1M", 32), ("4M", 16)  # block size and depth; the faster counts


def against_peer(figure: Figure) -> float | None:
    ratios = [quotient(figure, LOCAL, peer) for peer in (PEER, PEER_THREADED)]
    return min(filter(None, ratios), default=None) if figure.unit == SPEED else None


def against_http(figure: Figure) -> float | None:
    return quotient(figure, LOCAL, HTTP) if figure.name == LOAD else None


def new_table() -> Table:
    legend = (
        "The peer reads from MinIO: the Run:ai streamer for a model, s3torchconnector for DCP.\n"
        "CPU is that of client and server together."
    )
    against_fio = partial(quotient, above=LOCAL, below=FIO)
    ratios: Ratios = {VS_FIO: against_fio, VS_HTTP: against_http, VS_PEER: against_peer}
    return Table([LOCAL, HTTP, FIO, PEER, PEER_THREADED], ratios, legend)


def install(model: Path) -> None:
    tools = ["python", "gpt2"] if model == MODEL.resolve() else ["python"]
    for script, *names in ("install-packages", "bench"), ("install-tools", *tools):
        if subprocess.run([SCRIPTS / script, *names], stdout=sys.stderr).returncode:
            raise BenchError("could not install PyTorch, a model or fio, which only --torch needs")
    if not model_bytes(model):
        raise BenchError(f"there are no safetensors files in {model}")


def model_bytes(model: Path) -> int:
    return sum(file.stat().st_size for file in model.glob("*.safetensors"))


@dataclass
class Client:
    """A process of pytorch_client.py, for one store."""

    store: Store
    process: subprocess.Popen[str]

    def call(self, name: str, **arguments: Any) -> Results:
        assert self.store.process and self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            line = json.dumps([name, self.store.process.pid, arguments])
            print(line, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise BenchError(f"{name} failed on {self.store.name}")
        results: Results = json.loads(answer)
        return results


@contextlib.contextmanager
def client_of(runner: Runner, kind: type[Store], model: Path) -> Iterator[Client]:
    with runner.serving(kind) as store:
        environment = store.client.environment | {
            "AWS_ENDPOINT_URL": store.client.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": "0",
            "RUNAI_STREAMER_LOG_LEVEL": "WARNING",
            "PYTHONPATH": os.pathsep.join(
                str(SCRIPTS.parent / one) for one in ("python", "scripts")
            ),
            "STOKER_LIBRARY": str(runner.programs.stoker.with_name("libstoker.so")),
        }
        command = [str(PYTHON), "-m", "benchmark.pytorch_client", str(model), BUCKET]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as one:
            try:
                yield Client(store, one)
            finally:
                one.kill()


@dataclass
class Rounds:
    runner: Runner
    ours: Client
    peer: Client
    size: int
    table: Table

    def fio(self, *flags: str) -> Results:
        file = str(self.runner.folder / "fio").replace(":", r"\:")
        size = -(-self.size // (4 * MIB)) * 4 * MIB
        common = "--name=drive", f"--filename={file}", f"--size={size}", "--output-format=json"
        # Huge pages, as Stoker has: with small ones, some drives give a third of their speed.
        env = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        printed = machine.run("fio", *common, "--direct=1", "--ioengine=libaio", *flags, env=env)
        results: Results = json.loads(printed[printed.index("{") :])["jobs"][0]
        return results

    def write_drive(self) -> None:
        (self.runner.folder / "fio").unlink(missing_ok=True)
        os.sync()
        job = self.fio("--rw=write", "--bs=4M", "--iodepth=16", "--end_fsync=1")
        self.table.cell(SAVE, SPEED, FIO).samples.append(job["write"]["bw_bytes"] / MIB)

    def read_drive(self) -> None:
        speeds = []
        for block, depth in FIO_SHAPES:
            job = self.fio("--rw=read", f"--bs={block}", f"--iodepth={depth}")
            speeds.append(job["read"]["bw_bytes"] / MIB)
        self.table.cell(LOAD, SPEED, FIO).samples.append(max(speeds))

    def measure(self, name: str, column: str, call: str, **arguments: Any) -> None:
        client = self.ours if column in (LOCAL, HTTP) else self.peer
        if name == SAVE:
            os.sync()
        else:
            if client is self.ours:  # MinIO keeps no data in a cache of its own
                client.store.stop()
                client.store.start()
            self.runner.make_cold(client.store)
        machine.touch_free_memory(2 * self.size)
        results = client.call(call, **arguments)
        cost = (results["client_s"] + results["server_s"]) / (results["bytes"] / GIB)
        speed = results["bytes"] / MIB / results["seconds"]
        self.table.cell(name, SPEED, column).samples.append(speed)
        self.table.cell(name, COST, column, lower_is_better=True).samples.append(cost)

    def prepare(self) -> None:
        """Each client makes each call once, so that it has imported all that it needs."""
        for client, threads in (self.ours, 0), (self.peer, CONNECTOR_THREADS):
            client.call("upload")
            for call in "save", "restore":
                client.call(call, step=0, connector_threads=threads)
        self.ours.call("load", local=True)
        self.peer.call("stream")

    def run(self, number: int) -> None:
        print(f"torch: round {number} of {ROUNDS}", file=sys.stderr, flush=True)
        self.write_drive()
        loads: list[Callable[[], None]] = [
            partial(self.measure, LOAD, LOCAL, "load", local=True),
            partial(self.measure, LOAD, HTTP, "load", local=False),
            self.read_drive,
            partial(self.measure, LOAD, PEER, "stream"),
        ]
        for load in in_turn(loads, number):
            load()
        savers = (LOCAL, 0), (PEER, 1), (PEER_THREADED, CONNECTOR_THREADS)
        for name, call, clients in (SAVE, "save", savers), (RESTORE, "restore", savers[:2]):
            for column, threads in in_turn(clients, number):
                step = 100 * number + threads
                self.measure(name, column, call, step=step, connector_threads=threads)

    def count_rows(self) -> None:
        for column in LOCAL, HTTP:
            load = partial(
                self.ours.call, "load_rows", local=column == LOCAL, world_size=WORLD_SIZE
            )
            worst = max(load(rank=rank)["read_by_asked"] for rank in range(WORLD_SIZE))
            self.table.cell(ROWS, "read / asked", column, True).samples.append(worst)
        self.table.aim(ROWS, "read / asked", Target(LOCAL, 1.2, at_most=True))


def run(runner: Runner, table: Table, _scale: float) -> None:
    model = Path(os.environ.get("BENCH_MODEL") or MODEL).expanduser().resolve()
    install(model)
    with client_of(runner, Stoker, model) as ours, client_of(runner, MinIO, model) as peer:
        rounds = Rounds(runner, ours, peer, model_bytes(model), table)
        rounds.prepare()
        for number in range(1, ROUNDS + 1):
            rounds.run(number)
        rounds.count_rows()
    table.aim(LOAD, SPEED, Target(VS_FIO, 0.85), Target(VS_PEER, 3))
    table.aim(LOAD, COST, Target(VS_HTTP, 0.333, at_most=True))
    for name in SAVE, RESTORE:
        table.aim(name, SPEED, Target(VS_PEER, 3))
