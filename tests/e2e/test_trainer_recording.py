"""The trainer's view of the server's contract, and its reader of recordings."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

from stoker.trainer import levers, recording
from stoker.trainer.recording import FLOWS, STOCKS, RecordingError

SOURCES = Path(__file__).parents[2] / "src"
HEADER = '{"stoker_recording":1,"tick_ms":250,"drives":8,"memory_bytes":1024}\n'


def rows_of(header, macro):
    text = re.sub(r"/\*.*?\*/", "", (SOURCES / header).read_text(), flags=re.S)
    body = re.search(rf"#define {macro}\(X\)(.*?[^\\])\n", text, re.S)[1]
    return [row.split(", ") for row in re.findall(r"X\((.*)\)", body)]


def size(text):
    return eval(text, {"KIB": 1 << 10, "MIB": 1 << 20})


def tick(**changes):
    knobs = dict(zip(levers.NAMES, levers.DEFAULT_VALUES, strict=True))
    numbers = dict.fromkeys(FLOWS + STOCKS, 3) | {"seconds": 0.25}
    return json.dumps({"time": 1.5, **numbers, "knobs": knobs, "guard": None} | changes) + "\n"


def read(tmp_path, content):
    path = tmp_path / "run.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return recording.read([path])


def test_the_levers_are_the_servers():
    rows = rows_of("control/choice.h", "LEVERS")
    assert [(name.lower(), size(a), size(b)) for name, a, b in rows] == list(levers.LEVERS)
    defaults = {row[0].lower(): row[3] for row in rows_of("telemetry/knobs.h", "KNOBS")}
    assert tuple(size(defaults[name]) for name in levers.NAMES) == levers.DEFAULT_VALUES
    assert f"LEVEL_STEP_MAX {levers.LEVEL_STEP_MAX}F" in (SOURCES / "control/choice.h").read_text()


def test_the_flows_and_stocks_are_the_servers():
    for macro, names in ("FLOWS", FLOWS), ("STOCKS", STOCKS):
        assert tuple(row[1].strip('"') for row in rows_of("control/reading.h", macro)) == names


def test_levels_and_values_convert_both_ways():
    assert levers.to_values(np.zeros(6)).tolist() == [8, 8 << 20, 21, 25, 2965821, 6]
    least, most = ([lever[end] for lever in levers.LEVERS] for end in (1, 2))
    assert levers.to_values([[np.nan] * 6, [-9] * 6, [9] * 6]).tolist() == [least, least, most]
    values = levers.to_values(np.random.default_rng(1).uniform(-1, 1, (500, 6)))
    assert (levers.to_values(levers.to_levels(values)) == values).all()
    moved = levers.approach(np.array([0, 0, 0.8, 0]), [1, -0.2, 5, np.nan])
    assert moved.tolist() == [0.5, -0.2, 1, -0.5]


TWO_TICKS = HEADER + tick(reads=5) + tick(reads=7)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TWO_TICKS, id="plain"),
        pytest.param(gzip.compress(TWO_TICKS.encode()), id="gzip"),
        pytest.param("\ufeff" + TWO_TICKS.replace("\n", "\r\n\r\n"), id="from Windows"),
        pytest.param(TWO_TICKS.rstrip(), id="no last newline"),
        pytest.param(TWO_TICKS + tick()[:50], id="cut off"),
        pytest.param(TWO_TICKS + tick(seconds=0), id="an empty tick"),
    ],
)
def test_a_recording_reads_the_same_however_it_was_kept(tmp_path, content):
    [found] = read(tmp_path, content)
    assert (found.tick_s, found.drives, found.memory_bytes) == (0.25, 8, 1024)
    assert found.readings["reads"].tolist() == [5, 7]
    assert (found.readings.levels == levers.DEFAULT_LEVELS).all()


@pytest.mark.parametrize("between", ["", "\ufeff", tick()[:50], tick()[:50] + "\n"], ids=len)
def test_a_file_may_hold_several_recordings(tmp_path, between):
    first, second = read(tmp_path, TWO_TICKS + between + HEADER + tick(reads=9))
    assert (len(first.readings), second.readings["reads"].tolist()) == (2, [9])
    assert first.name != second.name


def test_merged_ticks_add_their_flows_and_keep_their_last_stocks(tmp_path):
    [found] = read(tmp_path, HEADER + "".join(tick(reads=n, dirty_bytes=n) for n in range(5)))
    merged = found.readings.merged(2)
    assert (merged["reads"].tolist(), merged["dirty_bytes"].tolist()) == ([1, 5], [1, 3])


BAD = {
    "run.jsonl: there are no ticks": HEADER,
    "no ticks in it": "",
    ":1: the line is not a JSON object": b"\x89PNG\xff\n",
    ":1: not the first line": tick(),
    ":1: the recording has version 2": HEADER.replace(":1,", ":2,") + tick(),
    ":1: drives must be a number from 1": HEADER.replace(":8", ":0") + tick(),
    ":2: the line is not a JSON object": HEADER + tick()[:50] + "\n" + tick(),
    ":4: the line is not a JSON object": TWO_TICKS + "[" * 5000,
    ":2: the line is over": HEADER + " " * 100_000,
    ":2: reads must be a number from 0, not -1": HEADER + tick(reads=-1),
    ":2: reads must be a number from 0, not nan": HEADER + tick(reads=float("nan")),
    ":2: reads must be a number from 0, not '7'": HEADER + tick(reads="7"),
    ":4: stripe_count is missing": TWO_TICKS + tick(knobs=None),
    "run.jsonl: Compressed file ended": gzip.compress(TWO_TICKS.encode())[:-12],
}


@pytest.mark.parametrize("complaint", BAD)
def test_a_bad_recording_is_refused_with_its_place(tmp_path, complaint):
    with pytest.raises(RecordingError, match=re.escape(complaint)):
        read(tmp_path, BAD[complaint])


def test_a_path_that_is_no_file_is_named(tmp_path):
    for path, cause in (tmp_path / "gone", "No such file"), (tmp_path, "Is a directory"):
        with pytest.raises(RecordingError, match=re.escape(f"{path}: {cause}")):
            recording.read([path])
