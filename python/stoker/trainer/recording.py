"""Reads what `stoker controller record` writes. The names are those of src/control/reading.h."""

import gzip
import json
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from .levers import NAMES, Array, to_levels

FLOWS = (
    "seconds",
    "reads",
    "read_bytes",
    "written_bytes",
    "backing_wait_s",
    "room_wait_s",
    "drive_wait_s",
    "sequential_reads",
    "hit_bytes",
    "miss_bytes",
    "fetched_bytes",
    "drained_bytes",
    "serving_requests",
)
STOCKS = "dirty_bytes", "cached_bytes", "free_bytes", "capacity_bytes", "serving_p99_s"

VERSION = 1
SERVER_TICK_S = 0.25
LINE_BYTES_MAX = 1 << 16
NUMBER_MAX = 2.0**64
GZIP_MAGIC, BOM = b"\x1f\x8b", b"\xef\xbb\xbf"
HEADER_KEY = "stoker_recording"
HEADER_START = b'{"stoker_recording"'


class RecordingError(ValueError):
    """The message names the cause, and the file and line where there is one."""


@dataclass(frozen=True)
class Readings:
    """The last axis of each array is that of FLOWS, STOCKS or the levers."""

    flows: Array
    stocks: Array
    levels: Array

    def __len__(self) -> int:
        return len(self.flows)

    def __getitem__(self, name: str) -> Array:
        if name in FLOWS:
            return self.flows[..., FLOWS.index(name)]
        return self.stocks[..., STOCKS.index(name)]

    def part(self, index: Any) -> "Readings":
        return Readings(self.flows[index], self.stocks[index], self.levels[index])

    def merged(self, count: int) -> "Readings":
        """Every `count` ticks as one. Those left over at the end are dropped."""
        whole = len(self) // count
        flows = self.flows[: whole * count].reshape(whole, count, *self.flows.shape[1:])
        lasts = slice(count - 1, None, count)
        return Readings(flows.sum(axis=1), self.stocks[lasts], self.levels[lasts])


@dataclass(frozen=True)
class Recording:
    name: str
    tick_s: float
    drives: int
    memory_bytes: int
    readings: Readings


def _number(record: Any, name: str, place: str, least: float = 0) -> float:
    if not isinstance(record, dict) or name not in record:
        raise RecordingError(f"{place}: {name} is missing")
    value = record[name]
    if type(value) not in (int, float) or not least <= value <= NUMBER_MAX:
        raise RecordingError(f"{place}: {name} must be a number from {least:g}, not {value!r:.40}")
    return float(value)


class _Gatherer:
    """The lines of one recording."""

    def __init__(self, header: dict[str, Any], place: str, name: str) -> None:
        if header[HEADER_KEY] != VERSION:
            raise RecordingError(
                f"{place}: the recording has version {header[HEADER_KEY]!r:.40}, "
                f"and this trainer reads version {VERSION}"
            )
        self.name = name
        self.tick_s = _number(header, "tick_ms", place, 1) / 1000
        self.drives = int(_number(header, "drives", place, 1))
        self.memory_bytes = int(_number(header, "memory_bytes", place))
        self.numbers = array("d")

    def add(self, tick: dict[str, Any], place: str) -> None:
        row = [_number(tick, name, place) for name in FLOWS + STOCKS]
        row += [_number(tick.get("knobs"), name, place) for name in NAMES]
        if row[0]:  # a tick of no length says nothing
            self.numbers.extend(row)

    def finish(self) -> Recording:
        rows = np.array(self.numbers).reshape(-1, len(FLOWS + STOCKS + NAMES))
        flows, stocks, values = np.split(rows, [len(FLOWS), len(FLOWS + STOCKS)], axis=1)
        readings = Readings(flows, stocks, to_levels(values))
        return Recording(self.name, self.tick_s, self.drives, self.memory_bytes, readings)


def _lines(path: str) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == GZIP_MAGIC else file
            while line := source.readline(LINE_BYTES_MAX + 1):
                yield line
    except (OSError, EOFError, zlib.error) as error:
        raise RecordingError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _records(path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """A recorder that is killed may cut its last line off, and another recording may follow."""
    broken = 0
    for number, line in enumerate(_lines(path), 1):
        if len(line) > LINE_BYTES_MAX:
            raise RecordingError(f"{path}:{number}: the line is over {LINE_BYTES_MAX} bytes")
        line = line[max(line.find(HEADER_START), 0) :].removeprefix(BOM).strip()
        if not line:
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        is_object = isinstance(record, dict)
        if broken and not (is_object and HEADER_KEY in record):
            raise RecordingError(f"{path}:{broken}: the line is not a JSON object")
        broken = 0 if is_object else number
        if is_object:
            yield number, record
        elif number == 1 or not line.startswith(b"{"):
            raise RecordingError(f"{path}:{number}: the line is not a JSON object")


def _read_file(path: str) -> list[Recording]:
    gatherers: list[_Gatherer] = []
    for number, record in _records(path):
        place = f"{path}:{number}"
        if HEADER_KEY in record:
            gatherers.append(_Gatherer(record, place, place if gatherers else path))
        elif gatherers:
            gatherers[-1].add(record, place)
        else:
            raise RecordingError(f"{place}: not the first line of `stoker controller record`")
    recordings = [gatherer.finish() for gatherer in gatherers if gatherer.numbers]
    if not recordings:
        raise RecordingError(f"{path}: there are no ticks in it")
    return recordings


def read(paths: Iterable[str | PathLike[str]]) -> list[Recording]:
    """A file may be gzipped, and may hold several recordings, one after another."""
    return [recording for path in paths for recording in _read_file(str(path))]
