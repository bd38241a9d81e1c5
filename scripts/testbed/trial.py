"""One run of one case under one controller, on a new store."""

import contextlib
import json
import os
import random
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmark import machine
from benchmark.machine import BenchError

from cluster.garage import Garage

from .backing import BUCKET
from .bed import SERVER_ADDRESS, Bed
from .cases import CASES, DISK_BYTES, MEMORY_BYTES, WARM_UP_PERIODS, Case
from .knobs import Knobs, random_knobs

ADDRESS = f"{SERVER_ADDRESS}:9000"
START_TIMEOUT_S, RUN_TIMEOUT_S = 60, 600
LOWEST_PRIORITY = 19
SERVING = "small", "--bucket=serving", "--prefix=p", "--keep", "--payload=crc32"
SERVING_OBJECTS = "--size=16KiB", "--count=700", "--concurrency=8"
SERVING_RATE = 20

Result = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    case: str
    label: str
    repeat: int = 0
    controller: str = "static"
    knobs: Knobs = field(default_factory=dict)
    wanders: bool = False  # sets other knobs every few seconds, for the simulator to learn from

    @property
    def name(self) -> str:
        return f"{self.case}.{self.label}.{self.repeat}"


def set_niceness(pid: int, niceness: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), niceness)


def words(knobs: Knobs) -> list[str]:
    return [f"{name}={value}" for name, value in knobs.items()]


class Session:
    """A server and its clients. Closing `cleanup` kills them all."""

    def __init__(self, cleanup: contextlib.ExitStack, program: Path, bed: Bed) -> None:
        self.cleanup, self.program, self.bed = cleanup, program, bed
        self.root = secrets.token_hex(10), secrets.token_hex(20)
        stores = [drive / "store" for drive in bed.drives]
        for store in stores:
            shutil.rmtree(store, ignore_errors=True)
        flags = f"--listen={ADDRESS}", f"--disk={DISK_BYTES}", f"--memory={MEMORY_BYTES}"
        more = "--controller=static", "--knob=upload_part_bytes=5MiB"
        keys = dict(zip(("STOKER_ACCESS_KEY", "STOKER_SECRET_KEY"), self.root, strict=True))
        self.log = bed.folder / "server.log"
        with self.log.open("wb") as log:
            command = bed.on_drives(program, "serve", *stores, *flags, *more)
            self.server = self.spawn(command, keys, stdout=log, stderr=log)

    def spawn(
        self, command: list[str | Path], settings: dict[str, str], **streams: Any
    ) -> "subprocess.Popen[bytes]":
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.bed.folder)} | settings
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, **streams)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def start(self, *flags: str, key: tuple[str, str] | None = None) -> "subprocess.Popen[bytes]":
        names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
        settings = dict(zip(names, key or self.root, strict=True)) | {"AWS_REGION": "us-east-1"}
        command: list[str | Path] = [self.program, *flags, f"--endpoint=http://{ADDRESS}", "--json"]
        with self.bed.as_client():
            return self.spawn(command, settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def finish(self, client: "subprocess.Popen[bytes]") -> Result:
        output, complaint = client.communicate(timeout=RUN_TIMEOUT_S)
        if client.returncode:
            raise BenchError(
                f"{complaint.decode()}The server said:\n{self.log.read_text()[-2000:]}"
            )
        result: Result = json.loads(output or "{}")
        return result

    def ask(self, *flags: str) -> Result:
        return self.finish(self.start(*flags))

    def await_server(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            try:
                self.ask("status")
                return
            except BenchError:
                if self.server.poll() is not None or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    @contextlib.contextmanager
    def yielding_cpu(self, garage: Garage) -> Iterator[None]:
        """Other beds are being measured meanwhile. What this thread starts gets its priority."""
        assert garage.nodes[0].process
        try:
            for niceness in LOWEST_PRIORITY, 0:
                os.setpriority(os.PRIO_PROCESS, 0, niceness)
                set_niceness(self.server.pid, niceness)
                set_niceness(garage.nodes[0].process.pid, niceness)
                if niceness:
                    yield
        finally:
            os.setpriority(os.PRIO_PROCESS, 0, 0)

    def fill(self, case: Case, garage: Garage) -> None:
        """Leaves the drives as the first epoch does."""
        self.ask("bench", "small", f"--bucket={BUCKET}", "--count=1", "--keep")
        self.ask("bucket", "set", BUCKET, *garage.nodes[0].settings(BUCKET), "revalidate=never")
        if case.serves:
            self.ask("bench", *SERVING, *SERVING_OBJECTS, "--phases=put")
        for client in [self.train(job.first_epoch()) for job in case.jobs]:
            self.finish(client)
        self.ask("flush", f"s3://{BUCKET}")

    def train(self, flags: list[str]) -> "subprocess.Popen[bytes]":
        return self.start("bench", "train", f"--bucket={BUCKET}", "--payload=crc32", *flags)

    def serve(self, case: Case) -> "subprocess.Popen[bytes]":
        key = self.ask("key", "create", "serving", "--class=serving", "--allow=serving:rw")
        duration = f"--duration={case.jobs[0].periods * case.jobs[0].period_s}s"
        flags = "--phases=get", "--concurrency=8", f"--rate={SERVING_RATE}", duration
        return self.start("bench", *SERVING, *flags, key=(key["access_key"], key["secret_key"]))

    def wander(self, seed: str, client: "subprocess.Popen[bytes]") -> None:
        chance = random.Random(seed)
        while client.poll() is None:
            self.ask("controller", "knob", *words(random_knobs(chance)))
            time.sleep(chance.uniform(1, 4))


def summarise(jobs: list[Result]) -> Result:
    """Sums over the periods after the warm-up, as means over the jobs."""
    judged = [job["periods"][WARM_UP_PERIODS:] for job in jobs]

    def total(name: str) -> float:
        return fmean(sum(period[name] for period in periods) for periods in judged)

    compute, waiting = total("compute_seconds"), total("io_wait_seconds")
    stall = waiting + total("checkpoint_seconds")
    return {
        "checkpoint_s": fmean(one["checkpoint_seconds"] for periods in judged for one in periods),
        "io_overhead": waiting / (compute + stall),
        "stall_s": stall,
        "end_to_end_s": compute + stall,
        "compute_s": compute,
        "periods": [job["periods"] for job in jobs],
    }


def run(trial: Trial, program: Path, bed: Bed, garage: Garage, recording: Path) -> Result:
    case = CASES[trial.case]
    with contextlib.ExitStack() as cleanup:
        session = Session(cleanup, program, bed)
        session.await_server()
        with session.yielding_cpu(garage):
            session.fill(case, garage)
        cleanup.enter_context(bed.slowed_to(case.speeds))
        if trial.knobs:
            session.ask("controller", "knob", *words(trial.knobs))
        session.ask("controller", "set", trial.controller)
        recording.unlink(missing_ok=True)
        recorder = session.start("controller", "record", str(recording))
        cpu_s = machine.cpu_seconds(session.server.pid)
        serving = session.serve(case) if case.serves else None
        clients = [session.train(job.training()) for job in case.jobs]
        if trial.wanders:
            session.wander(trial.name, clients[0])
        result = summarise([session.finish(client) for client in clients])
        result["cpu_s"] = machine.cpu_seconds(session.server.pid) - cpu_s
        result["dirty_bytes"] = session.ask("bucket", "show", BUCKET)["tier"]["dirty_bytes"]
        if serving:
            result["serving_p99_ms"] = session.finish(serving)["get"]["latency_ms"]["p99"]
        recorder.terminate()
        session.finish(recorder)
    return result
