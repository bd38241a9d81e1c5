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


def _spans(run: Readings) -> list[tuple[int, int]]:
    """The first and last tick of each spell in which writers send or wait."""
    seconds, written = run["seconds"], run["written_bytes"]
    ends_s = np.cumsum(seconds)
    least = min(SAVE_RATE_MIN, float((written / seconds).max(initial=0)) / 8)
    writes = (written > least * seconds) | (run["room_wait_s"] >= seconds / 2)
    waits = (run["drive_wait_s"] + run["room_wait_s"] >= seconds / 2) & (run["reads"] < 0.02)
    spans: list[tuple[int, int]] = []
    for tick in np.flatnonzero(writes | waits).tolist():
        first, last = spans[-1] if spans else (0, -2)
        is_near = bool(spans) and ends_s[tick - 1] - ends_s[last] <= SAVE_GAP_S_MAX
        if tick == last + 1 or (writes[tick] and is_near):
            spans[-1] = first, tick
        elif writes[tick]:
            spans.append((tick, tick))
    return spans


def find_writers(run: Readings) -> float:
    waiting = (run["drive_wait_s"] + run["room_wait_s"]) / run["seconds"]
    peaks = [waiting[first : last + 1].max() for first, last in _spans(run)]
    return max(float(np.median(peaks)), 1) if peaks else 1


def find_saves(run: Readings, writers: float) -> Saves:
    """The waits tell how much of its first and last tick a save took."""
    seconds, written, read = run["seconds"], run["written_bytes"], run["read_bytes"]
    ends_s = np.cumsum(seconds)
    spans = [(first, last) for first, last in _spans(run) if first > 0 and last < len(run) - 1]
    waits = run["drive_wait_s"] + run["room_wait_s"]
    only_reads = np.ones(len(run), bool)
    for first, last in spans:
        only_reads[first : last + 2] = False
    reading_s = read * ratio(waits[only_reads], read[only_reads])
    waiting = np.maximum(waits - reading_s, 0) / seconds
    found = []
    for first, last in spans:
        before = min(waiting[first] / max(writers, waiting[first + 1]), 1) * seconds[first]
        # The loader starts again as the save ends.
        end = last if last > first and read[last] > 0.25 * read[last + 1] > 0 else last + 1
        crowd = writers if end == first + 1 else max(waiting[end - 1], 1)
        after = min(waiting[end] / crowd, 1) * seconds[end]
        length_s = before + ends_s[end - 1] - ends_s[first] + after
        size = written[first - 1 : last + 2].sum()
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
