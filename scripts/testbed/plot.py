"""The knobs of some runs against their phases."""

import json
from pathlib import Path

from matplotlib.figure import Figure

from .cases import MIB
from .knobs import VALUES
from .session import Result


def draw(runs: dict[str, tuple[Result, Path]], picture: Path) -> None:
    """A column for each run, which is a result and its recording. Saves are shaded."""
    figure = Figure(figsize=(3.6 * len(runs) + 1, 7), layout="constrained")
    grid = figure.subplots(len(VALUES), len(runs), sharex="col", sharey="row", squeeze=False)
    for column, (label, (result, recording)) in zip(grid.T, runs.items(), strict=True):
        ticks = [json.loads(line) for line in recording.read_text().splitlines()[1:]]
        start = ticks[0]["time"]
        column[0].set_title(label)
        column[-1].set_xlabel("seconds; saves are shaded")
        for axes, (name, values) in zip(column, VALUES.items(), strict=True):
            unit = MIB if name.endswith("bytes") else 1
            times = [tick["time"] - start for tick in ticks]
            axes.step(times, [tick["knobs"][name] / unit for tick in ticks], color="#1f5fa8")
            for period in result["periods"][0]:
                began = period["checkpoint_began_ms"] / 1000 - start
                axes.axvspan(began, began + period["checkpoint_seconds"], color="#f6d9b0", lw=0)
            if values[0]:
                axes.set_yscale("log", base=2)
                axes.yaxis.set_major_formatter("{x:g}")
            axes.spines[["top", "right"]].set_visible(False)
    for axes, name in zip(grid.T[0], VALUES, strict=True):
        title = name.replace("_bytes", ", MiB").replace("_percent", ", %").replace("_", "\n")
        axes.set_ylabel(title, rotation=0, ha="right", va="center")
    figure.savefig(picture, dpi=90)
