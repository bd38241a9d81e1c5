"""The controllers' test bed: its sums, its choice of trials, and one real trial."""

import json
import math
import os
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from harness import BINARY
from harness.environment import require
from testbed import study
from testbed.cases import CASES, KNOWN, PERIODS, UNSEEN, WARM_UP_PERIODS
from testbed.knobs import CONVENTIONAL, MIB, USUAL, VALUES
from testbed.runner import Runner
from testbed.trial import Trial, summarise


class StandIn:
    """Runs nothing: a trial's stall is what `stall_of` makes of its knobs."""

    def __init__(self, stall_of):
        self.stall_of, self.asked = stall_of, {}

    def run(self, stage, trials):
        assert len({one.name for one in trials}) == len(trials), "two would share a file"
        self.asked.setdefault(stage, []).extend(trials)
        return [
            {"trial": asdict(one), "stall_s": self.stall_of(USUAL | one.knobs), "compute_s": 10}
            for one in trials
        ]


def job(*periods):
    names = "compute_seconds", "io_wait_seconds", "checkpoint_seconds"
    warm_up = [(100, 100, 100)] * WARM_UP_PERIODS
    return {"periods": [dict(zip(names, one, strict=True)) for one in (*warm_up, *periods)]}


def test_a_summary_leaves_out_the_warm_up_and_takes_the_mean_of_the_jobs():
    jobs = [job((4, 1, 2), (4, 0, 1)), job((6, 3, 6))]
    assert summarise(jobs) == {
        "checkpoint_s": 3,
        "io_overhead": 2 / 13.5,
        "stall_s": 6.5,
        "end_to_end_s": 13.5,
        "compute_s": 7,
        "periods": [one["periods"] for one in jobs],
    }


def test_the_sweep_moves_one_knob_at_a_time_on_every_known_case():
    results = study.sweep(StandIn(lambda knobs: 1))
    for name, values in VALUES.items():
        rows = [study.labelled(results, study.sweep_label(name, value)) for value in values]
        first = rows[0][0]["trial"]["knobs"]
        for value, runs in zip(values, rows, strict=True):
            assert [run["trial"]["case"] for run in runs] == list(KNOWN)
            assert all(run["trial"]["knobs"] == first | {name: value} for run in runs)


def test_the_search_combines_each_knobs_best_value_and_never_sees_an_unseen_case():
    ideal = USUAL | {"stripe_bytes": MIB, "save_room_percent": 50, "upload_concurrency": 32}
    runner = StandIn(
        lambda knobs: sum(abs(math.log1p(knobs[k] / ideal[k]) - math.log(2)) for k in ideal)
    )
    assert study.search(runner) == ideal
    assert not {one.case for trials in runner.asked.values() for one in trials} & set(UNSEEN)


def test_the_search_keeps_a_swept_setting_that_no_combination_beats():
    def stall_of(knobs):
        gains = 2 * (knobs["stripe_bytes"] == MIB) + (knobs["upload_concurrency"] == 32)
        changes = len(knobs.items() - USUAL.items())
        return 5 - gains if changes <= 1 else 9

    assert study.search(StandIn(stall_of)) == USUAL | {"stripe_bytes": MIB}


def test_the_evaluation_runs_everyone_equally_often_on_every_case():
    runner = StandIn(lambda knobs: 1)
    study.evaluate(runner, {"heuristic": "heuristic", "mine": "/mine.safetensors"}, 5)
    trials = runner.asked["evaluate"]
    expected = {(case, label): 5 for case in CASES for label in (*study.BASELINES, "mine")}
    assert Counter((one.case, one.label) for one in trials) == expected
    assert {one.label: (one.controller, one.knobs) for one in trials} == {
        "conventional": ("static", CONVENTIONAL),
        "best-static": ("static", study.search(runner)),
        "heuristic": ("heuristic", {}),
        "mine": ("/mine.safetensors", {}),
    }


@pytest.mark.parametrize("changed", ["stoker", "policy"])
def test_a_kept_result_is_used_again_with_a_warning_once_it_is_outdated(tmp_path, capsys, changed):
    for name in "stoker", "policy":
        (tmp_path / name).write_text(name)
    (tmp_path / "evaluate").mkdir()
    runner = Runner(tmp_path / "stoker", tmp_path, 1)
    one = Trial("whisper", "mine", controller=str(tmp_path / "policy"))
    runner.keep("evaluate", one, {"stall_s": 7})
    assert runner.result("evaluate", replace(one, knobs=USUAL)) is None
    assert runner.run("evaluate", [one])[0]["stall_s"] == 7 and not capsys.readouterr().err
    (tmp_path / changed).write_text("new")
    assert runner.run("evaluate", [one])[0]["stall_s"] == 7
    assert "1 of 1 results are of another build" in capsys.readouterr().err


def leftovers():
    folders = "/dev/shm", "/sys/fs/cgroup", "/sys/fs/cgroup/blkio"
    return {path for folder in folders for path in Path(folder).glob("*testbed-*")}


@pytest.mark.soak
@pytest.mark.skipif(os.geteuid() != 0, reason="loop devices and cgroups need root")
def test_a_real_trial_is_throttled_and_recorded_and_leaves_no_bed(tmp_path):
    require("garage")
    before, runner = leftovers(), Runner(Path(BINARY).resolve(), tmp_path, 1)
    one = Trial("unet3d", "conventional", knobs=CONVENTIONAL)
    [result] = runner.run("evaluate", [one])
    assert leftovers() <= before

    case = CASES[one.case]
    assert len(result["periods"][0]) == PERIODS
    assert result["compute_s"] == (PERIODS - WARM_UP_PERIODS) * case.jobs[0].period_s
    one_drive_s = case.jobs[0].save_bytes / case.speeds.drive_write
    assert result["checkpoint_s"] > 0.8 * one_drive_s
    assert result["fetched_share"] > 0 and result["cpu_s"] > 0
    _, *ticks = map(json.loads, runner.path("evaluate", one, "jsonl").read_text().splitlines())
    assert all(CONVENTIONAL.items() <= tick["knobs"].items() for tick in ticks[1:])
    assert sum(tick["written_bytes"] for tick in ticks) >= PERIODS * case.jobs[0].save_bytes
