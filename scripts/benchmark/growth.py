"""Whether PUTs and listings slow down at ten times the objects."""

from functools import partial

from .runs import TINY_BYTES, Runner, record, say
from .stores import Stoker
from .table import Table, quotient

COUNTS = (100_000, 1_000_000)
TIMED_COUNT = 20_000


def counts(scale: float) -> list[int]:
    unit = max(10, round(COUNTS[0] * scale))
    return [unit * count // COUNTS[0] for count in COUNTS]


def new_table(scale: float) -> Table:
    few, many = (f"{count:,}" for count in counts(scale))
    return Table(
        [few, many],
        {"ratio": partial(quotient, above=many, below=few)},
        "The columns are the number of objects stored.",
    )


def stored_bytes(scale: float) -> int:
    return counts(scale)[-1] * TINY_BYTES


def grow(runner: Runner, table: Table, keys: str, scale: float) -> None:
    """Fill one store, and time the last PUTs before each mark and the listings at it."""
    timed = max(1, round(TIMED_COUNT * scale))
    flags = ("--prefix=growth", "--folders=100", f"--keys={keys}", "--payload=crc32", "--keep")
    with runner.serving(Stoker) as store:
        stored = 0
        for count in counts(scale):
            say(store, f"filling to {count:,} objects with {keys} keys")
            append = ["--append"] if stored else []
            store.client.bench(
                "small", *flags, *append, "--phases=put", f"--count={count - timed - stored}"
            )
            results = store.client.bench(
                "small", *flags, "--append", "--phases=put,list", f"--count={timed}"
            )
            stored, column, put = count, f"{count:,}", results["put"]
            cell = table.cell(f"4 KiB PUT, {keys} keys", "per second", column)
            record(cell, put["requests_per_second"], put)
            for phase, name in (
                ("list_page", "listing page"),
                ("list_folders", "delimiter listing"),
            ):
                cell = table.cell(f"{name}, {keys} keys", "ms", column, lower_is_better=True)
                record(cell, results[phase]["latency_ms"]["p50"], results[phase])


def run(runner: Runner, table: Table, scale: float) -> None:
    for keys in "sequential", "random":
        grow(runner, table, keys, scale)
