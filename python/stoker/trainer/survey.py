"""What can be read off a run's telemetry directly: its saves, and the job that made them."""

from dataclasses import dataclass

import numpy as np

from .levers import MIB, Array
from .recording import Readings

SAVE_RATE_MIN = 4 * MIB  # as in src/control/reading.h
SAVE_GAP_S_MAX = 0.75
SMALL_WRITE_SHARE = 0.25  # of the largest save; such writes are logs and the like


@dataclass(frozen=True)
class Saves:
    """Those that began and ended within the run. Times count from its beginning."""

    first_ticks: Array
    last_ticks: Array
    began_s: Array
    seconds: Array
    sizes: Array

    def __len__(self) -> int:
        return len(self.sizes)


def ratio(above: Array | float, below: Array | float, otherwise: float = 0) -> float:
    total = float(np.sum(below))
    return float(np.sum(above)) / total if total > 0 else otherwise


def find_saves(run: Readings) -> Saves:
    """A save lasts while its writers send or wait. Its edges lie within ticks, by their waits."""
    seconds, written = run["seconds"], run["written_bytes"]
    waits = run["drive_wait_s"] + run["room_wait_s"]
    ends_s = np.cumsum(seconds)
    least = min(SAVE_RATE_MIN, float((written / seconds).max(initial=0)) / 8)
    writes = (written > least * seconds) | (run["room_wait_s"] >= seconds / 2)
    holds = writes | ((waits >= seconds / 2) & (run["reads"] < 0.5))
    found = []
    last = -1
    for first in np.flatnonzero(writes):
        if first <= last:
            continue
        last = tick = first
        while tick + 1 < len(run) and ends_s[tick] - ends_s[last] <= SAVE_GAP_S_MAX:
            tick += 1
            if writes[tick] or (holds[tick] and last == tick - 1):
                last = tick
        after = min(last + 1, len(run) - 1)
        busy = waits[first : after + 1] / seconds[first : after + 1]
        shares = busy / busy.max() if busy.max() > 0.01 else np.ones(len(busy))
        shares[1 : last - first] = 1
        if after > last:
            shares[-1] *= 1 - min(run["reads"][after] / max(run["reads"].max(), 1), 1) ** 2
        size = written[max(first - 1, 0) : after + 1].sum()
        began_s = ends_s[first] - shares[0] * seconds[first]
        found.append((first, last, began_s, shares @ seconds[first : after + 1], size))
    table = np.array(found, float).reshape(-1, 5)
    is_large = table[:, 4] > SMALL_WRITE_SHARE * table[:, 4].max(initial=0)
    is_whole = (table[:, 0] > 0) & (table[:, 1] < len(run) - 1)
    return Saves(*table[is_large & is_whole].T)


@dataclass(frozen=True)
class Job:
    sample_bytes: float
    in_order: bool
    save_bytes: float
    period_bytes: float  # read between two saves
    period_s: float  # of training, at most

    def resembles(self, other: "Job") -> bool:
        sizes = np.array([self.sample_bytes, self.save_bytes, self.period_bytes])
        others = np.array([other.sample_bytes, other.save_bytes, other.period_bytes])
        return self.in_order == other.in_order and bool(np.allclose(sizes, others, rtol=0.15))


def find_job(run: Readings, saves: Saves) -> Job:
    """The run has reads between two saves."""
    read = np.cumsum(run["read_bytes"])[saves.last_ticks.astype(int)]
    gaps_s = np.diff(saves.began_s) - saves.seconds[:-1]
    return Job(
        sample_bytes=ratio(run["read_bytes"], run["reads"]),
        in_order=ratio(run["sequential_reads"], run["reads"]) > 0.5,
        save_bytes=float(np.median(saves.sizes)),
        period_bytes=float(np.median(np.diff(read))),
        period_s=max(float(np.quantile(gaps_s, 0.25)), float(run["seconds"].min())),
    )
