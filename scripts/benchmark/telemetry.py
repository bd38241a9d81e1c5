"""What the accounts and their history cost: 4 KiB GETs from RAM, with and without them."""

from dataclasses import replace
from pathlib import Path
from statistics import median

from .runs import Runner, say
from .stores import Stoker, Store
from .table import Table, Target

ROUNDS, ROUND_MS = 24, 500
OBJECTS = ("small", "--prefix=read", "--keep")
NAME = "4 KiB GET from RAM"


def new_table() -> Table:
    return Table([Stoker.name], {}, "Each share is the median of the rounds' own.")


def cpu_ns(store: Store) -> int:
    """Of the threads that are alive. The process's own count moves only in clock ticks."""
    assert store.process
    threads = Path(f"/proc/{store.process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads)


def read(store: Store) -> tuple[float, float]:
    """Requests a second, and the server's microseconds for each."""
    before = cpu_ns(store)
    got = store.client.bench(*OBJECTS, "--phases=get", f"--duration={ROUND_MS}ms")["get"]
    return got["requests_per_second"], (cpu_ns(store) - before) / 1000 / got["requests"]


def run(runner: Runner, table: Table, scale: float) -> None:
    flags = [*runner.programs.serve_flags, "--telemetry=off"]
    bare = replace(runner.programs, serve_flags=flags)
    other = replace(runner, programs=bare, folder=runner.folder / "without")
    with runner.serving(Stoker) as on, other.serving(Stoker) as off:
        say(on, "reading with and without telemetry, in turns")
        rounds: dict[Store, list[tuple[float, float]]] = {on: [], off: []}
        for store in rounds:
            store.client.bench(*OBJECTS, "--count=1000", "--phases=put,get")
        for number in range(max(2, round(ROUNDS * min(scale, 1)))):
            for store in (on, off) if number % 2 else (off, on):
                rounds[store].append(read(store))
    for place, unit in enumerate(("per second", "CPU us each")):
        kept, without = ([figures[place] for figures in rounds[store]] for store in (on, off))
        share = median(100 * a / b for a, b in zip(kept, without, strict=True))
        table.cell(NAME, f"{unit}, without telemetry", Stoker.name).samples.append(median(without))
        table.cell(NAME, f"{unit}, % of that with it", Stoker.name).samples.append(share)
    table.aim(NAME, "per second, % of that with it", Target(Stoker.name, 98))
