"""`make testbed`: docs/controller.md has the method."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from benchmark.machine import BenchError

from cluster.garage import ClusterError

from . import plot, report, study
from .runner import Runner
from .trial import Trial

REPOSITORY = Path(__file__).resolve().parents[2]
STAGES = "sweep", "record", "search", "evaluate"
CONTROLLERS = {
    "heuristic": "heuristic",
    "ppo": "ppo",
    "sac": "sac",
    "ppo-no-history": str(REPOSITORY / "policies/ppo-no-history.safetensors"),
}
PLOTTED_CASE = "resnet50"
BEDS_MAX = 32


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make testbed ARGS=",
        description="Compares controllers on throttled drives in front of Garage. Needs root.",
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="|".join(STAGES), help="by default all")
    add("--repeat", type=int, default=5, metavar="N", help="of each run of the evaluation (5)")
    add("--beds", type=int, default=3 * len(os.sched_getaffinity(0)), help="at once (3 a core)")
    add("--policy", type=Path, action="append", default=[], metavar="FILE", help="evaluate it too")
    add("--dir", type=Path, default=REPOSITORY / "build/testbed", help="runs here are not redone")
    add("--stoker", type=Path, default=REPOSITORY / "build/stoker", metavar="PROGRAM")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"unknown stage: {', '.join(sorted(unknown))}")
    if min(arguments.repeat, arguments.beds) < 1:
        parser.error("--repeat and --beds must be at least 1")
    for path in arguments.stoker, *arguments.policy:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    labels = [*study.BASELINES, *(path.stem for path in arguments.policy)]
    if taken := {label for label in labels if labels.count(label) > 1}:
        parser.error(f"a policy's row is named after its file, and {min(taken)} is taken")
    if os.geteuid():
        parser.error("loop devices, cgroups and network namespaces need root")
    return arguments


def evaluate(runner: Runner, policies: list[Path], repeats: int) -> None:
    controllers = CONTROLLERS | {path.stem: str(path.resolve()) for path in policies}
    results = study.evaluate(runner, controllers, repeats)
    print(report.evaluation_table(results))
    runs = {}
    for label in controllers:
        result = study.labelled(report.of_case(results, PLOTTED_CASE), label)[0]
        runs[label] = result, runner.path("evaluate", Trial(**result["trial"]), "jsonl")
    plot.draw(runs, runner.folder / "knobs.png")
    print(f"The knobs of one run each: {runner.folder / 'knobs.png'}")


def main() -> int:
    arguments = parse_arguments()
    stages = arguments.stages or STAGES
    beds = min(arguments.beds, BEDS_MAX)
    runner = Runner(arguments.stoker.resolve(), arguments.dir.resolve(), beds)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the beds are taken down
    try:
        if "sweep" in stages:
            print(report.sweep_table(study.sweep(runner)))
            print(f"With a backlog:\n\n{report.sweep_table(study.sweep_backlog(runner))}")
        if "record" in stages:
            print(f"{len(study.record(runner))} recordings: {runner.folder / 'record'}\n")
        if "search" in stages:
            print(f"The best static setting: {study.search(runner)}\n")
        if "evaluate" in stages:
            evaluate(runner, arguments.policy, arguments.repeat)
    except (BenchError, ClusterError, OSError, subprocess.TimeoutExpired) as error:
        print(f"testbed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
