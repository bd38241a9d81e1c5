"""Which trials are run: the sweep, the search for the best static setting, and the evaluation."""

import random
from collections.abc import Iterable
from statistics import fmean

from .cases import CASES, KNOWN
from .knobs import CONVENTIONAL, SIMULATED, USUAL, VALUES, Knobs, random_knobs
from .runner import Runner
from .session import Result
from .trial import Trial

WANDERING_REPEATS = 3  # the last is held out of the simulator's fit
NEIGHBOURS, FINALISTS, FINAL_REPEATS = 6, 3, 1
BEST_STATIC, HEURISTIC = "best-static", "heuristic"
BASELINES = "conventional", BEST_STATIC, HEURISTIC


def lost_share(results: Iterable[Result]) -> float:
    return fmean(result["stall_s"] / result["compute_s"] for result in results)


def labelled(results: Iterable[Result], label: str) -> list[Result]:
    return [result for result in results if result["trial"]["label"] == label]


def sweep_knobs(name: str, value: int) -> Knobs:
    """The dirty share acts only on a save that finds no room and the last one still dirty."""
    pressed = {"save_room_percent": 0, "upload_concurrency": 1}
    return USUAL | (pressed if name == "dirty_share_percent" else {}) | {name: value}


def sweep_label(name: str, value: int) -> str:
    changes = sweep_knobs(name, value).items() - USUAL.items()
    return ",".join(f"{knob}={setting}" for knob, setting in sorted(changes)) or "usual"


SWEPT = {
    sweep_label(name, value): sweep_knobs(name, value)
    for name, values in VALUES.items()
    for value in values
}


def sweep(runner: Runner) -> list[Result]:
    """One knob at a time."""
    trials = [Trial(case, label, knobs=knobs) for label, knobs in SWEPT.items() for case in KNOWN]
    return runner.run("sweep", trials)


def sweep_backlog(runner: Runner) -> list[Result]:
    """The dirty share again, on the link where the drain falls behind. The search ignores it."""
    name = "dirty_share_percent"
    trials = [
        Trial("other", sweep_label(name, value), repeat, knobs=sweep_knobs(name, value))
        for value in VALUES[name]
        for repeat in range(2)
    ]
    return runner.run("backlog", trials)


def record(runner: Runner) -> list[Result]:
    repeats = range(WANDERING_REPEATS)
    trials = [Trial(case, "wandering", n, wanders=True) for case in KNOWN for n in repeats]
    return runner.run("record", trials)


def search(runner: Runner) -> Knobs:
    """Tries each knob's best value together, the simulator's best, and settings near both.

    The sweep's best setting takes part too, and the best of all these run again.
    """
    swept, chance = sweep(runner), random.Random(1)
    combined = {
        name: min(values, key=lambda value: lost_share(labelled(swept, sweep_label(name, value))))
        for name, values in VALUES.items()
    }
    settings = {"combined": combined, "simulated": SIMULATED}
    swept_best = SWEPT[min(SWEPT, key=lambda label: lost_share(labelled(swept, label)))]
    if swept_best not in settings.values():
        settings["swept"] = swept_best
    for number in range(NEIGHBOURS):
        changes = chance.sample(sorted(random_knobs(chance).items()), 2)
        settings[f"near-{number}"] = (SIMULATED if number % 2 else combined) | dict(changes)

    def best(labels: Iterable[str], repeats: int) -> list[str]:
        trials = [
            Trial(case, label, repeat, knobs=settings[label])
            for label in labels
            for case in KNOWN
            for repeat in range(repeats)
        ]
        results = runner.run("search", trials)
        return sorted(labels, key=lambda label: lost_share(labelled(results, label)))

    return settings[best(best(settings, 1)[:FINALISTS], 1 + FINAL_REPEATS)[0]]


def evaluate(runner: Runner, controllers: dict[str, str], repeats: int) -> list[Result]:
    """`controllers` has what `--controller` takes, under each one's label."""
    static = {"conventional": CONVENTIONAL, BEST_STATIC: search(runner)}
    trials = []
    for case in CASES:
        for n in range(repeats):
            trials += [Trial(case, label, n, knobs=knobs) for label, knobs in static.items()]
            trials += [Trial(case, label, n, name) for label, name in controllers.items()]
    return runner.run("evaluate", trials)
