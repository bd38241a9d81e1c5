"""The cases that measure Stoker in front of Garage, and their targets."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

from .machine import BenchError
from .rig import Backing, CpuMeter, Front, Rig
from .runs import GIB, IMAGE_BYTES, MIB, record
from .stores import Client, Results
from .table import Table, Target, quotient

LOCAL, TIERED, GARAGE = "Local", "Tiered", "Garage"
VS_LOCAL, VS_GARAGE = "vs local", "vs Garage"
ONE_GET, AS_THE_BEST = "cold read, one GET", "cold read, as the best direct"
APART = "cold read, Garage set apart"

ROUNDS = 3  # of whatever is timed
SAVE_STEPS, SAVE_FRACTION = 3, 0.004
READERS, READERS_MODEL_MIB = 16, 512
SEQUENTIAL_MIB = 1024
APART_MIB, APART_DIRECT = 2048, (32, 4)  # four streams keep its one core busy
DIRECT_RANGES_MIB, DIRECT_STREAMS = (4, 32, 128), (1, 4, 16)
EPOCHS_DISK_MIB, SHARD_BYTES = 2048, 8 * MIB
BURST_DISK_MIB, HOT_SHARE, BURST_STEPS = 512, 0.4, 8
DISK_MIB_MIN = 192

Item = TypeVar("Item")


def new_table() -> Table:
    return Table(
        [LOCAL, TIERED, GARAGE],
        {
            VS_LOCAL: partial(quotient, above=TIERED, below=LOCAL),
            VS_GARAGE: partial(quotient, above=TIERED, below=GARAGE),
        },
        "Local: a local bucket. Tiered: a write-back bucket over Garage. Garage: straight to it.",
    )


def stored_bytes(scale: float) -> int:
    """The most at a time: a dataset and its cache."""
    return 3 * max(DISK_MIB_MIN, round(EPOCHS_DISK_MIB * scale)) * MIB


def say(doing: str) -> None:
    print(f"tiers: {doing}", file=sys.stderr, flush=True)


def in_turn(items: Sequence[Item], round_number: int) -> list[Item]:
    """Each round starts with another one."""
    first = round_number % len(items)
    return [*items[first:], *items[:first]]


def run_phase(client: Client, workload: str, phase: str, prefix: str, *flags: str) -> Results:
    flags = (f"--phases={phase}", f"--prefix={prefix}", "--payload=crc32", "--keep", *flags)
    results: Results = client.bench(workload, *flags)[phase]
    return results


def save_model(client: Client, size_mib: int) -> None:
    flags = ("--ranks=1", "--streams=8", f"--object-size={size_mib}MiB")
    run_phase(client, "checkpoint", "save", "model", *flags)


def load_model(client: Client, range_mib: int, streams: int) -> Results:
    flags = ("--aligned", f"--range-size={range_mib}MiB", f"--streams={streams}")
    return run_phase(client, "checkpoint", "load", "model", *flags)


def put_dataset(client: Client, size: int, count: int) -> None:
    run_phase(client, "small", "put", "dataset", f"--size={size}", f"--count={count}")


def read_epoch(client: Client, epoch: int) -> Results:
    return run_phase(client, "small", "get", "dataset", f"--epoch={epoch}", "--concurrency=16")


def check_all_sent(sent: int, size: int) -> None:
    """Otherwise a counter that has been renamed would pass for a perfect cache."""
    if sent < size:
        raise BenchError(f"Garage counted {sent:,} bytes for a cold read of {size:,}")


@dataclass
class Cases:
    rig: Rig
    scale: float
    table: Table

    def scaled(self, mib: int, least: int = 1) -> int:
        return max(least, round(mib * self.scale))

    def note(
        self, name: str, unit: str, value: float, *targets: Target, column: str = TIERED
    ) -> None:
        self.table.cell(name, unit, column).samples.append(value)
        self.table.aim(name, unit, *targets)

    def note_cpu(self, name: str, column: str, meter: CpuMeter, size: int) -> None:
        for server, seconds in meter.seconds().items():
            self.note(name, f"{server} CPU s/GiB", seconds / (size / GIB), column=column)

    def note_speed(
        self, name: str, column: str, meter: CpuMeter, results: Results, *targets: Target
    ) -> None:
        record(self.table.cell(name, "MiB/s", column), results["bytes_per_second"] / MIB, results)
        self.table.aim(name, "MiB/s", *targets)
        self.note_cpu(name, column, meter, results["bytes"])

    def save(self) -> None:
        """New servers for each save, so that none meets another's drain or clean-up."""
        for round_number in range(ROUNDS):
            for column in in_turn((LOCAL, TIERED, GARAGE), round_number):
                say(f"save {round_number + 1} of {ROUNDS}, {column}")
                with self.rig.backing() as backing, self.rig.front(backing) as front:
                    if column == LOCAL:
                        self.save_to(column, front.local, CpuMeter(None, front))
                    elif column == GARAGE:
                        self.save_to(column, backing.client, CpuMeter(backing, None))
                    else:
                        self.save_and_drain(backing, front)

    def save_to(self, column: str, client: Client, meter: CpuMeter) -> int:
        """Only finished objects drain, so it takes several steps for a save to meet the drain."""
        flags = (f"--steps={SAVE_STEPS}", f"--scale={SAVE_FRACTION * self.scale:.9f}")
        results = run_phase(client, "checkpoint", "save", "save", *flags)
        targets = Target(VS_LOCAL, 0.85), Target(VS_GARAGE, 5)
        self.note_speed("checkpoint save", column, meter, results, *targets)
        return int(results["bytes"])

    def save_and_drain(self, backing: Backing, front: Front) -> None:
        meter, written_before = CpuMeter(backing, front), backing.written_bytes()
        size = self.save_to(TIERED, front.tiered, meter)
        saved_at, drained = time.monotonic(), backing.written_bytes() - written_before
        front.flush()
        self.note("drained during the save", "MiB", drained / MIB)
        self.note("drained during the save", "%", 100 * drained / size)
        self.note("from saved to flushed", "s", time.monotonic() - saved_at)
        self.note_cpu("save and flush", TIERED, meter, size)
        run_phase(backing.client, "checkpoint", "load", "save")  # verifies every drained byte

    def readers(self) -> None:
        name, size_mib = f"{READERS} readers of a cold model", self.scaled(READERS_MODEL_MIB)
        say(name)
        with self.rig.backing() as backing, self.rig.front(backing) as front:
            save_model(backing.client, size_mib)
            self.rig.make_cold()
            sent_before, meter = backing.sent_bytes(), CpuMeter(backing, front)
            began = time.monotonic()
            with ThreadPoolExecutor(READERS) as pool:
                loads = list(pool.map(lambda _: load_model(front.tiered, 32, 1), range(READERS)))
            served = sum(load["bytes"] for load in loads)
            together = {
                "bytes": served,
                "bytes_per_second": served / (time.monotonic() - began),
                "retries": sum(load["retries"] for load in loads),
                "client_limited": any(load["client_limited"] for load in loads),
            }
            self.note_speed(name, TIERED, meter, together)
            sent, size = backing.sent_bytes() - sent_before, size_mib * MIB
            check_all_sent(sent, size)
            self.note(name, "sent / size", sent / size, Target(TIERED, 1.05, at_most=True))

    def cold(self) -> None:
        size_mib = self.scaled(SEQUENTIAL_MIB)
        with self.rig.backing() as backing:
            say("finding the best direct read")
            save_model(backing.client, size_mib)
            best = self.best_direct_read(backing)
            reads: list[Callable[[], None]] = [
                partial(self.read_directly, backing, best, [ONE_GET, AS_THE_BEST]),
                partial(self.read_cold, ONE_GET, backing, (size_mib, 1), Target(VS_GARAGE, 0.9)),
                partial(self.read_cold, AS_THE_BEST, backing, best),
            ]
            for round_number in range(ROUNDS):
                say(f"cold reads {round_number + 1} of {ROUNDS}")
                for read in in_turn(reads, round_number):
                    read()
            self.note("best direct read", "MiB a range", best[0], column=GARAGE)
            self.note("best direct read", "streams", best[1], column=GARAGE)

    def apart(self) -> None:
        """As `cold`, from a backing store that takes neither Stoker's drive nor all the cores."""
        size_mib = self.scaled(APART_MIB)
        with self.rig.backing_apart() as backing:
            say("cold reads from a Garage set apart")
            save_model(backing.client, size_mib)
            target = Target(VS_GARAGE, 0.9)
            reads: list[Callable[[], None]] = [
                partial(self.read_directly, backing, APART_DIRECT, [APART]),
                partial(self.read_cold, APART, backing, (size_mib, 1), target),
            ]
            with backing.on_a_core_of_its_own():
                for round_number in range(ROUNDS):
                    for read in in_turn(reads, round_number):
                        read()

    def best_direct_read(self, backing: Backing) -> tuple[int, int]:
        """Only chooses. The winner is timed again, since the highest of many is partly luck."""

        def speed(way: tuple[int, int]) -> float:
            self.rig.make_cold()
            return float(load_model(backing.client, *way)["bytes_per_second"])

        return max(product(DIRECT_RANGES_MIB, DIRECT_STREAMS), key=speed)

    def read_directly(self, backing: Backing, way: tuple[int, int], names: list[str]) -> None:
        self.rig.make_cold()
        meter = CpuMeter(backing, None)
        results = load_model(backing.client, *way)
        for name in names:
            self.note_speed(name, GARAGE, meter, results)

    def read_cold(
        self, name: str, backing: Backing, way: tuple[int, int], *targets: Target
    ) -> None:
        with self.rig.front(backing) as front:
            self.rig.make_cold()
            meter = CpuMeter(backing, front)
            self.note_speed(name, TIERED, meter, load_model(front.tiered, *way), *targets)

    def warm(self) -> None:
        """Both come from the drives: a restart empties the server's RAM."""
        name, size_mib = "warm read", self.scaled(SEQUENTIAL_MIB)
        say(name)
        with self.rig.backing() as backing, self.rig.front(backing) as front:
            save_model(backing.client, size_mib)
            save_model(front.local, size_mib)
            load_model(front.tiered, size_mib, 1)
            sent_before = backing.sent_bytes()
            clients = (LOCAL, front.local), (TIERED, front.tiered)
            for round_number in range(2 * ROUNDS):  # they are short
                for column, client in in_turn(clients, round_number):
                    front.server.stop()
                    front.server.start()
                    self.rig.make_cold()
                    meter, results = CpuMeter(None, front), load_model(client, 32, 4)
                    self.note_speed(name, column, meter, results, Target(VS_LOCAL, 0.95))
            self.note(name, "MiB sent", (backing.sent_bytes() - sent_before) / MIB)

    def samples(self) -> None:
        self.epochs("112 KiB samples", IMAGE_BYTES)

    def shards(self) -> None:
        self.epochs(f"{SHARD_BYTES // MIB} MiB shards", SHARD_BYTES)

    def epochs(self, kind: str, size: int) -> None:
        disk_mib = self.scaled(EPOCHS_DISK_MIB, DISK_MIB_MIN)
        count = -(-2 * disk_mib * MIB // size)
        say(f"storing {count:,} {kind}")
        # Garage only reads while this is measured, and with syncs would take minutes to fill.
        with (
            self.rig.backing(fsync=False) as backing,
            self.rig.front(backing, *cache_flags(disk_mib)) as front,
        ):
            put_dataset(backing.client, size, count)
            self.rig.make_cold()
            sent = self.epoch(f"{kind}, epoch 1", backing, front, 1)
            check_all_sent(sent, size * count)
            self.note(f"{kind}, epoch 1", "% cached", 100 * front.cached_bytes() / (size * count))
            self.epoch(f"{kind}, epoch 2", backing, front, 2, Target(TIERED, 45))

    def epoch(
        self, name: str, backing: Backing, front: Front, number: int, *targets: Target
    ) -> int:
        """Returns the bytes that the backing store sent."""
        say(name)
        sent_before, meter = backing.sent_bytes(), CpuMeter(backing, front)
        results = read_epoch(front.tiered, number)
        self.note_speed(name, TIERED, meter, results)
        sent = backing.sent_bytes() - sent_before
        self.note(name, "% hits", 100 * (1 - sent / results["bytes"]), *targets)
        return sent

    def burst(self) -> None:
        disk_mib = self.scaled(BURST_DISK_MIB, DISK_MIB_MIN)
        count = round(HOT_SHARE * disk_mib)
        with self.rig.backing() as backing:
            put_dataset(backing.client, MIB, count)
            with self.rig.front(backing, *cache_flags(disk_mib)) as front:
                sent_before = backing.sent_bytes()
                read_epoch(front.tiered, 1)
                check_all_sent(backing.sent_bytes() - sent_before, count * MIB)
                read_epoch(front.tiered, 2)
                self.epoch("hot set before the burst", backing, front, 3)
                say("checkpoint burst")
                object_bytes = 2 * disk_mib * MIB // BURST_STEPS // 8
                flags = (f"--steps={BURST_STEPS}", "--ranks=8", f"--object-size={object_bytes}")
                meter = CpuMeter(backing, front)
                results = run_phase(front.tiered, "checkpoint", "save", "burst", *flags)
                self.note_speed("burst of twice the cache", TIERED, meter, results)
                self.epoch("hot set after the burst", backing, front, 4, Target(TIERED, 95))
                front.flush()
            run_phase(backing.client, "checkpoint", "load", "burst")


def cache_flags(disk_mib: int) -> tuple[str, str]:
    """With little RAM, so that the drives are the whole cache."""
    return f"--disk={disk_mib}MiB", "--memory=256MiB"


CASES: dict[str, Callable[[Cases], None]] = {
    "save": Cases.save,
    "readers": Cases.readers,
    "cold": Cases.cold,
    "apart": Cases.apart,
    "warm": Cases.warm,
    "samples": Cases.samples,
    "shards": Cases.shards,
    "burst": Cases.burst,
}
