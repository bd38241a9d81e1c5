"""How many emulated ResNet-50 accelerators each store keeps above the pass mark."""

from . import machine
from .peers import MinIO, SeaweedFS
from .runs import Runner, record, say
from .stores import Stoker
from .table import Figure, Table, Target

PEERS = (MinIO, SeaweedFS)
DATASET_SHARE, DURATION_MS = 0.03, 5000
CACHEABLE_BYTES = 5 << 30  # the dataset, which any of the stores may take into RAM
OVER_BEST = "over the best peer"


def over_best_peer(figure: Figure) -> float | None:
    """Of the count alone. A peer that feeds none is taken to feed one."""
    if figure.unit != "accelerators":
        return None
    return figure.cells[Stoker.name].value / max(1, *(figure.cells[k.name].value for k in PEERS))


def new_table() -> Table:
    legend = "MLPerf Storage's shape, not an MLPerf result."
    return Table([kind.name for kind in (Stoker, *PEERS)], {OVER_BEST: over_best_peer}, legend)


def run(runner: Runner, table: Table, scale: float) -> None:
    name = "ResNet-50 at 90%"
    common = "--workload=resnet50", "--prefix=train", "--keep", "--payload=crc32"
    for kind in (Stoker, *PEERS):
        with runner.serving(kind) as store:
            say(store, "writing the dataset")
            store.client.bench(
                "train", *common, f"--scale={DATASET_SHARE * scale:.9f}", "--phases=write"
            )
            store.stop()
            runner.make_cold(store)
            store.start()
            machine.touch_free_memory(round(CACHEABLE_BYTES * scale))
            say(store, "searching for the most accelerators")
            duration = f"--duration={max(1, round(DURATION_MS * scale))}ms"
            before = store.cpu_seconds()
            found = store.client.bench("train", *common, duration, "--phases=train", "--find-max")
            cpu = store.cpu_seconds() - before
            read = sum(trial["bytes"] for trial in found["trials"])
            record(table.cell(name, "accelerators", store.name), found["max_accelerators"], found)
            table.cell(name, "% busy in the best run", store.name).samples.append(
                100 * found["accelerator_utilisation"]
            )
            table.cell(name, "CPU s/GiB", store.name).samples.append(cpu / read * (1 << 30))
    table.aim(name, "accelerators", Target(OVER_BEST, 4))
