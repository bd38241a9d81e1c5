"""Whether one tenant suffers from another: `stoker bench isolation` on Stoker and MinIO."""

from collections.abc import Callable

from .peers import MinIO
from .runs import GIB, MIB, Runner, say
from .stores import Stoker, Store
from .table import Table, Target

KINDS: list[type[Store]] = [Stoker, MinIO]
DATASET_MIB, BURST_MIB, DURATION_MS = 1024, 4096, 5000
IN_RAM_MIB = 32


def new_table(kinds: list[type[Store]]) -> Table:
    return Table([kind.name for kind in kinds], {}, "")


def stored_bytes(scale: float) -> int:
    return round((DATASET_MIB + 2 * BURST_MIB) * scale) * MIB


def scaled(option: str, mib: int, scale: float) -> str:
    return f"--{option}={max(1, round(mib * scale))}MiB"


def duration(scale: float) -> str:
    return f"--duration={max(100, round(DURATION_MS * scale))}ms"


def add(table: Table, store: Store, name: str, unit: str, value: float, *targets: Target) -> None:
    table.cell(name, unit, store.name).samples.append(value)
    if isinstance(store, Stoker):
        table.aim(name, unit, *targets)


def burst(table: Table, store: Store, scale: float, kind: str) -> None:
    sizes = scaled("dataset-size", DATASET_MIB, scale), scaled("burst-size", BURST_MIB, scale)
    results = store.client.bench("isolation", f"--burst={kind}", *sizes, duration(scale))
    idle, busy = (results[f"serving_{when}"]["latency_ms"]["p99"] for when in ("alone", "in_burst"))
    name = f"serving p99 beside a {kind}"
    add(table, store, name, "ms without it", idle)
    add(table, store, name, "ms", busy)
    allowed = Target(Stoker.name, 1, at_most=True)
    add(table, store, name, "of 2 x idle + 1 ms", busy / results["allowed_p99_ms"], allowed)
    name = f"{kind} beside serving"
    add(table, store, name, "MiB/s without it", results["burst_alone_bytes_per_second"] / MIB)
    add(table, store, name, "of that", results["burst_share"], Target(Stoker.name, 0.6))


def weights(table: Table, store: Store, scale: float, name: str, *flags: str) -> None:
    results = store.client.bench("isolation", "--mode=weights", duration(scale), *flags)
    bounds = Target(Stoker.name, 2.55), Target(Stoker.name, 3.45, at_most=True)
    add(table, store, name, "heavy / light", results["ratio"], *bounds)
    alone = results["light_alone_bytes_per_second"]
    add(table, store, name, "GiB/s, light alone", alone / GIB)
    for unit, heavy, light in (
        ("of that, both busy", "heavy", "light"),
        ("of that, heavy slow", "slow_heavy", "light_beside_slow"),
    ):
        total = results[f"{heavy}_bytes_per_second"] + results[f"{light}_bytes_per_second"]
        add(table, store, name, unit, total / max(alone, 1))


CASES: dict[str, Callable[[Table, Store, float], None]] = {
    "save": lambda table, store, scale: burst(table, store, scale, "save"),
    "load": lambda table, store, scale: burst(table, store, scale, "load"),
    "drive": lambda table, store, scale: weights(
        table, store, scale, "3:1, reads of a large set", scaled("dataset-size", BURST_MIB, scale)
    ),
    "ram": lambda table, store, scale: weights(
        table, store, scale, "3:1, reads of a small set", f"--dataset-size={IN_RAM_MIB}MiB"
    ),
}


def run(
    runner: Runner, table: Table, kinds: list[type[Store]], names: list[str], scale: float
) -> None:
    """Each case has a fresh store, so that none pays for the deletes of the one before."""
    for name in names:
        for kind in kinds:
            with runner.serving(kind) as store:
                say(store, f"isolation, {name}")
                CASES[name](table, store, scale)
