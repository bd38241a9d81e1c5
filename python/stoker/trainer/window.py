"""What a policy sees, for many servers at once. src/control/window.c computes the same for one."""

import numpy as np
from numpy.typing import NDArray

from . import levers
from .levers import KIB, MIB, Array
from .recording import Readings

MEASURES = (
    *("read_rate", "write_rate", "fetch_rate", "drain_rate", "read_size"),
    *("backing_wait", "room_wait", "drive_wait"),
    *("sequential_share", "miss_share", "dirty_share", "free_share", "saving"),
)
RHYTHMS = ("saves_seen", "since_save", "until_save", "read_progress", "save_share")
FEATURES = (*MEASURES, *levers.NAMES, *RHYTHMS)
TICK_FEATURE_COUNT = len(FEATURES) - len(RHYTHMS)

RECENT_TICKS, SLICES = 4, 12
TOKENS = RECENT_TICKS + SLICES
PERIOD_TICKS_MAX = 240
QUIET_TICKS_BETWEEN_SAVES = 2
SECONDS_MIN = 1e-3


def _share(part: Array, whole: Array) -> Array:
    return np.minimum(part / np.maximum(whole, 1), 1)


def measure(readings: Readings) -> Array:
    """The MEASURES, along a new last axis."""
    readings = Readings(np.fmax(readings.flows, 0), np.fmax(readings.stocks, 0), readings.levels)
    seconds = np.maximum(readings["seconds"], SECONDS_MIN)
    rates = ("read_bytes", "written_bytes", "fetched_bytes", "drained_bytes")
    waits = ("backing_wait_s", "room_wait_s", "drive_wait_s")
    writing = readings["written_bytes"] >= 4 * MIB * seconds
    columns = [
        *(np.log1p(readings[name] / (MIB * seconds)) for name in rates),
        np.log1p(readings["read_bytes"] / (64 * KIB * np.maximum(readings["reads"], 1))),
        *(np.log1p(readings[name] / seconds) for name in waits),
        _share(readings["sequential_reads"], readings["reads"]),
        _share(readings["miss_bytes"], readings["hit_bytes"] + readings["miss_bytes"]),
        _share(readings["dirty_bytes"], readings["capacity_bytes"]),
        _share(readings["free_bytes"], readings["capacity_bytes"]),
        writing | (readings["room_wait_s"] >= seconds / 2),
    ]
    return np.stack(columns, axis=-1)


class Window:
    def __init__(self, count: int, token_count: int) -> None:
        self.token_count = token_count
        # Running totals, so that the mean of any slice takes one subtraction.
        self._totals = np.zeros((PERIOD_TICKS_MAX + 1, count, TICK_FEATURE_COUNT))
        self._newest = 0
        self._counters = np.zeros((6, count), np.int64)
        self._saves_seen, self._since_onset, self._period, self._save_ends_in = self._counters[:4]
        self._training_ticks, self._previous_training_ticks = self._counters[4:]
        self._sizes = np.zeros((5, count))
        self._save_bytes, self._previous_save_bytes, self._capacity_bytes = self._sizes[:3]
        self._read_bytes, self._previous_read_bytes = self._sizes[3:]

    def reset(self, mask: NDArray[np.bool_]) -> None:
        self._totals[:, mask] = self._counters[:, mask] = self._sizes[:, mask] = 0

    def push(self, readings: Readings) -> None:
        """One tick of each server."""
        measures = measure(readings)
        total = self._totals[self._newest] + np.hstack([measures, readings.levels])
        self._newest = (self._newest + 1) % len(self._totals)
        self._totals[self._newest] = total
        self._capacity_bytes[:] = readings["capacity_bytes"]
        self._follow_saves(measures[:, MEASURES.index("saving")] > 0, readings)

    def _follow_saves(self, saving: NDArray[np.bool_], readings: Readings) -> None:
        self._since_onset += self._saves_seen > 0
        forgotten = self._since_onset >= PERIOD_TICKS_MAX
        self._saves_seen[forgotten] = self._since_onset[forgotten] = self._period[forgotten] = 0
        self._read_bytes += readings["read_bytes"]
        is_training = ~saving & (readings["read_bytes"] > 0)
        self._training_ticks += is_training & (self._training_ticks < PERIOD_TICKS_MAX)

        onset = saving & (self._save_ends_in == 0)
        self._previous_save_bytes[onset] = (self._save_bytes * (self._saves_seen > 0))[onset]
        self._period[onset] = self._since_onset[onset]
        self._previous_read_bytes[onset] = self._read_bytes[onset]
        self._previous_training_ticks[onset] = self._training_ticks[onset]
        for count in self._save_bytes, self._read_bytes, self._training_ticks, self._since_onset:
            count[onset] = 0
        self._saves_seen[:] = np.minimum(self._saves_seen + onset, 2)
        self._save_ends_in -= self._save_ends_in > 0
        self._save_ends_in[saving] = QUIET_TICKS_BETWEEN_SAVES
        self._save_bytes += readings["written_bytes"] * saving

    def _means(self, edges: NDArray[np.int64]) -> Array:
        """Of each server's ticks between one age and the next."""
        length, count, _ = self._totals.shape
        rows = (self._newest - edges) % length * count + np.arange(count)[:, None]
        totals = self._totals.reshape(length * count, -1).take(rows, axis=0)
        means: Array = (totals[:, :-1] - totals[:, 1:]) / np.diff(edges)[..., None]
        return means

    def tokens(self) -> NDArray[np.float32]:
        """By server, token and feature. The newest token comes first."""
        tokens = np.zeros((len(self._period), self.token_count, len(FEATURES)), np.float32)
        ticks, rhythms = tokens[..., :TICK_FEATURE_COUNT], tokens[..., TICK_FEATURE_COUNT:]
        recent = min(self.token_count, RECENT_TICKS)
        ticks[:, :recent] = self._means(np.arange(recent + 1)[None])
        if self.token_count == 1:
            return tokens
        period = np.maximum(np.maximum(self._period, self._since_onset + 1), SLICES)
        ticks[:, recent:] = self._means(np.arange(SLICES + 1) * period[:, None] // SLICES)
        rhythms[:] = self._rhythms()[:, None]
        return tokens

    def _rhythms(self) -> Array:
        has_saved = self._saves_seen > 0
        ticks_left = np.maximum(self._previous_training_ticks - self._training_ticks, 0)
        expected = self._previous_save_bytes * (self._save_ends_in > 0)
        columns = [
            self._saves_seen,
            np.log1p(self._training_ticks),
            has_saved * np.log1p(ticks_left),
            has_saved * _share(self._read_bytes, self._previous_read_bytes),
            has_saved * _share(np.maximum(self._save_bytes, expected), self._capacity_bytes),
        ]
        return np.stack(columns, axis=-1)
