"""The results as tables in Markdown."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from scipy import stats

from .cases import CASES, MIB
from .knobs import VALUES
from .session import Result
from .study import BEST_STATIC, HEURISTIC, labelled, sweep_label

ACCELERATORS, DOLLARS_AN_HOUR = 8, 3.0


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


def column(results: Iterable[Result], name: str) -> list[float]:
    return [result[name] for result in results if name in result]


def of_case(results: Iterable[Result], case: str) -> list[Result]:
    return [result for result in results if result["trial"]["case"] == case]


def mean(values: list[float], digits: int, unit: float = 1) -> str:
    return f"{fmean(values) / unit:.{digits}f}" if values else ""


def with_interval(values: list[float]) -> str:
    if len(values) < 2:
        return mean(values, 2)
    found = stats.bootstrap([values], fmean, vectorized=False, method="percentile", rng=1)
    low, high = found.confidence_interval
    return f"{fmean(values):.2f} ({low:.2f}-{high:.2f})"


def against(values: list[float], others: list[float]) -> str:
    if values == others or min(len(values), len(others)) < 2:
        return ""
    chance = stats.ttest_ind(values, others, equal_var=False).pvalue
    significance = "p<0.01" if chance < 0.01 else f"p={chance:.2f}"
    return f"{fmean(values) / fmean(others) - 1:+.0%}, {significance}"


def sweep_table(results: list[Result]) -> str:
    """Each figure is the mean over the cases."""
    head = ["Knob", "Value", "First save, s", "Later saves, s", "I/O overhead, %", "Fetched, %"]
    rows = []
    for name, values in VALUES.items():
        for value in values:
            runs = labelled(results, sweep_label(name, value))
            rows.append(
                [
                    f"`{name}`" if value == values[0] else "",
                    f"{value / MIB:g} MiB" if name.endswith("bytes") else str(value),
                    mean([run["periods"][0][0]["checkpoint_seconds"] for run in runs], 2),
                    mean(column(runs, "checkpoint_s"), 2),
                    mean(column(runs, "io_overhead"), 1, 0.01),
                    mean(column(runs, "fetched_share"), 0, 0.01),
                ]
            )
    return table(head, (row for row in rows if any(row[2:])))


def evaluation_row(results: list[Result], label: str) -> list[str]:
    runs = labelled(results, label)
    stalls = column(runs, "stall_s")
    hours_paid = [run["end_to_end_s"] / run["compute_s"] for run in runs]
    return [
        label,
        with_interval(column(runs, "checkpoint_s")),
        mean(column(runs, "io_overhead"), 1, 0.01),
        with_interval(stalls),
        against(stalls, column(labelled(results, BEST_STATIC), "stall_s")),
        against(stalls, column(labelled(results, HEURISTIC), "stall_s")),
        mean(column(runs, "end_to_end_s"), 1),
        mean([hours * ACCELERATORS * DOLLARS_AN_HOUR for hours in hours_paid], 2),
        mean(column(runs, "cpu_s"), 1),
        mean(column(runs, "dirty_bytes"), 0, MIB),
        mean(column(runs, "serving_p99_ms"), 1),
    ]


def evaluation_table(results: list[Result]) -> str:
    head = [
        *("", "Save, s", "I/O overhead, %", "Stall, s", "Against best static", "Against heuristic"),
        *("End to end, s", "Cost, $", "CPU, s", "Left dirty, MiB", "Serving p99, ms"),
    ]
    labels = dict.fromkeys(result["trial"]["label"] for result in results)
    rows = []
    for name, case in CASES.items():
        rows.append(
            [
                f"**{case.title}**",
                "",
                "",
                f"at least {case.least_stall_s:.2f}",
                *[""] * (len(head) - 4),
            ]
        )
        rows += [evaluation_row(of_case(results, name), label) for label in labels]
    price = f"{ACCELERATORS} accelerators at ${DOLLARS_AN_HOUR:.2f} an hour each"
    return f"{table(head, rows)}\nCost is that of an hour's compute on {price}.\n"
