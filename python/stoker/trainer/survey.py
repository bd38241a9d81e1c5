"""What can be read off a run's telemetry directly: its saves, and the job that made them."""

from dataclasses import dataclass

import numpy as np

from .levers import MIB, Array
from .recording import Readings

SAVE_RATE_MIN = 4 * MIB  # as in src/control/reading.h
SAVE_GAP_S_MAX = 0.75
CALM_TICKS, CALM_SHARE = 4, 0.6  # of the loader's longest waits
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


def _writers_waiting(run: Readings) -> Array:
    """How many waited in each tick, on average. The readers' usual wait is taken off."""
    waits, read = run["drive_wait_s"] + run["room_wait_s"], run["read_bytes"]
    reads = (read > 0) & (run["written_bytes"] < read / 100)
    usual = float(np.median(waits[reads] / read[reads])) if reads.any() else 0
    return np.maximum(waits - usual * read, 0) / run["seconds"]


def _spans(run: Readings, waiting: Array) -> list[tuple[int, int]]:
    """The first and last tick of each spell in which writers send or wait."""
    seconds, written = run["seconds"], run["written_bytes"]
    ends_s = np.cumsum(seconds)
    least = min(SAVE_RATE_MIN, float((written / seconds).max(initial=0)) / 8)
    writes = (written > least * seconds) | (run["room_wait_s"] >= seconds / 2)
    commits = np.diff(run["dirty_bytes"], prepend=np.inf) > 0
    holds = waiting >= np.where(run["reads"] < 0.02, 0.5, 1.5)
    spans: list[tuple[int, int]] = []
    for tick in np.flatnonzero(writes | holds | commits).tolist():
        first, last = spans[-1] if spans else (0, -2)
        is_near = bool(spans) and ends_s[tick - 1] - ends_s[last] <= SAVE_GAP_S_MAX
        goes_on = commits[tick] or (tick == last + 1 and not commits[last])
        if is_near and (writes[tick] or goes_on):
            spans[-1] = first, tick
        elif writes[tick]:
            spans.append((tick, tick))
    return spans


def find_writers(run: Readings) -> float:
    waiting = _writers_waiting(run)
    peaks = [waiting[first : last + 1].max() for first, last in _spans(run, waiting)]
    return max(float(np.median(peaks)), 1) if peaks else 1


def find_saves(run: Readings, writers: float) -> Saves:
    """The waits tell how much of its first and last tick a save took."""
    seconds, dirty, waiting = run["seconds"], run["dirty_bytes"], _writers_waiting(run)
    ends_s = np.cumsum(seconds)
    found = []
    for first, last in _spans(run, waiting):
        if first == 0 or (last == len(run) - 1 and dirty[last] <= dirty[last - 1]):
            continue
        before = min(waiting[first] / writers, 1) * seconds[first]
        crowd = writers if last == first + 1 else max(waiting[last - 1], 1)
        after = min(waiting[last] / crowd, 1) * seconds[last]
        length_s = before + ends_s[last] - ends_s[first] - (seconds[last] - after) * (last > first)
        size = run["written_bytes"][first - 1 : last + 1].sum()
        found.append((first, last, ends_s[first] - before, length_s, size))
    table = np.array(found, float).reshape(-1, 5)
    return Saves(*table[table[:, 4] > SMALL_WRITE_SHARE * table[:, 4].max(initial=0)].T)


@dataclass(frozen=True)
class Job:
    sample_bytes: float
    in_order: bool
    save_bytes: float
    period_bytes: float  # read between two saves
    period_s: float  # of training
    writers: float

    def resembles(self, other: "Job") -> bool:
        sizes = np.array([self.sample_bytes, self.save_bytes, self.period_bytes])
        others = np.array([other.sample_bytes, other.save_bytes, other.period_bytes])
        return self.in_order == other.in_order and bool(np.allclose(sizes, others, rtol=0.15))


def _calm_rate(run: Readings, saves: Saves) -> float:
    """What the loader reads while it has time to spare is what training asks for."""
    between = np.ones(len(run), bool)
    for first, last in zip(saves.first_ticks, saves.last_ticks, strict=True):
        between[int(first) : int(last) + 2] = False

    def smoothed(values: Array) -> Array:
        return np.convolve(values, np.ones(CALM_TICKS) / CALM_TICKS, "valid")

    waiting = smoothed((run["backing_wait_s"] + run["drive_wait_s"]) / run["seconds"])
    reads = smoothed(between.astype(float)) > 0.99
    calm = reads & (waiting <= CALM_SHARE * waiting[reads].max(initial=0))
    rates = smoothed(run["read_bytes"] / run["seconds"])[calm]
    return float(np.median(rates)) if len(rates) >= CALM_TICKS else 0


def find_job(run: Readings, saves: Saves, writers: float) -> Job:
    """The run has reads between two saves."""
    read = np.cumsum(run["read_bytes"])[saves.last_ticks.astype(int)]
    gaps_s = np.diff(saves.began_s) - saves.seconds[:-1]
    period_bytes = float(np.median(np.diff(read)))
    period_s = min(np.quantile(gaps_s, 0.1), ratio(period_bytes, _calm_rate(run, saves), np.inf))
    return Job(
        sample_bytes=ratio(run["read_bytes"], run["reads"]),
        in_order=ratio(run["sequential_reads"], run["reads"]) > 0.5,
        save_bytes=float(np.median(saves.sizes)),
        period_bytes=period_bytes,
        period_s=max(float(period_s), float(run["seconds"].min())),
        writers=writers,
    )
