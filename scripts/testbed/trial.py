"""One run of one case under one controller, on a store of its own."""

import contextlib
import json
import random
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from benchmark import machine

from cluster.garage import Garage

from .backing import BUCKET
from .bed import Bed
from .cases import CASES, FITTING_SHARE, WARM_UP_PERIODS, Case
from .knobs import Knobs, random_knobs
from .session import Process, Result, Session

SERVING = "small", "--bucket=serving", "--prefix=p", "--keep", "--payload=crc32"
SERVING_OBJECTS = "--size=16KiB", "--count=700", "--concurrency=8"
SERVING_RATE = 18
SERVING_LEAD_S = 3  # alone, so that the server knows its usual latency

making_origin = threading.Lock()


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


def set_knobs(session: Session, knobs: Knobs) -> None:
    session.ask("controller", "knob", *(f"{name}={value}" for name, value in knobs.items()))


def train(session: Session, flags: list[str]) -> Process:
    return session.start("bench", "train", f"--bucket={BUCKET}", "--payload=crc32", *flags)


def fill(session: Session, case: Case, garage: Garage) -> None:
    """Reads what fits on the drives. On a copy, that restores what the server knew of their use."""
    session.ask("bucket", "set", BUCKET, *garage.nodes[0].settings(BUCKET), "revalidate=never")
    for job in case.jobs:
        session.finish(train(session, job.first_epoch(FITTING_SHARE / len(case.jobs))))
    session.ask("flush", f"s3://{BUCKET}")


def make_origin(origin: Path, case: Case, program: Path, bed: Bed, garage: Garage) -> None:
    with making_origin, contextlib.ExitStack() as cleanup:
        if origin.exists():
            return
        session = Session(cleanup, program, bed, None)
        session.ask("bench", "small", f"--bucket={BUCKET}", "--count=1", "--keep")
        fill(session, case, garage)
        session.copy_store(origin)


def serve(session: Session, case: Case) -> Process:
    key = session.ask("key", "create", "serving", "--class=serving", "--allow=serving:rw")
    duration = f"--duration={SERVING_LEAD_S + case.jobs[0].periods * case.jobs[0].period_s}s"
    flags = "--phases=get", "--concurrency=8", f"--rate={SERVING_RATE}", duration
    client = session.start("bench", *SERVING, *flags, key=(key["access_key"], key["secret_key"]))
    time.sleep(SERVING_LEAD_S)
    return client


def wander(session: Session, seed: str, client: Process) -> None:
    chance = random.Random(seed)
    while client.poll() is None:
        set_knobs(session, random_knobs(chance))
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


def fetched_share(recording: Path) -> float:
    ticks = [json.loads(line) for line in recording.read_text().splitlines()[1:]]
    return float(sum(t["fetched_bytes"] for t in ticks) / sum(t["read_bytes"] for t in ticks))


def run(
    trial: Trial, program: Path, bed: Bed, garage: Garage, origins: Path, recording: Path
) -> Result:
    case, origin = CASES[trial.case], origins / trial.case
    make_origin(origin, case, program, bed, garage)
    with contextlib.ExitStack() as cleanup:
        session = Session(cleanup, program, bed, origin)
        fill(session, case, garage)
        if case.serves:
            session.ask("bench", *SERVING, *SERVING_OBJECTS, "--phases=put")
        cleanup.enter_context(bed.slowed_to(case.speeds))
        if trial.knobs:
            set_knobs(session, trial.knobs)
        session.ask("controller", "set", trial.controller)
        recording.unlink(missing_ok=True)
        recorder = session.start("controller", "record", str(recording))
        serving = serve(session, case) if case.serves else None
        cpu_s = machine.cpu_seconds(session.server.pid)
        clients = [train(session, job.training()) for job in case.jobs]
        if trial.wanders:
            wander(session, trial.name, clients[0])
        result = summarise([session.finish(client) for client in clients])
        result["cpu_s"] = machine.cpu_seconds(session.server.pid) - cpu_s
        result["dirty_bytes"] = session.ask("bucket", "show", BUCKET)["tier"]["dirty_bytes"]
        if serving:
            result["serving_p99_ms"] = session.finish(serving)["get"]["latency_ms"]["p99"]
        recorder.terminate()
        session.finish(recorder)
    return result | {"fetched_share": fetched_share(recording)}
