"""How well the fitted simulator predicts runs that it was not fitted to, given only their knobs."""

import numpy as np

from .fit import Fit, Run, beginning, replay, survey
from .levers import Array
from .recording import Readings, Recording, RecordingError
from .survey import find_saves, ratio
from .world import join

MEASURES = "Save time", "Period", "Stall", "Hit rate", "Drain rate"
LUCKS = 8  # the prediction is the mean of so many replays
LENGTH_FACTOR = 2  # so that a slower simulation makes all the saves


def measure(readings: Readings, run: Run, period_s: float) -> Array:
    """MEASURES, over as many saves as the run has. `period_s` is free of stall."""
    saves = find_saves(readings, run.job.writers)
    if len(saves) < 2:
        return np.full(len(MEASURES), np.nan)
    count = min(len(run.saves), len(saves))
    span = readings.part(slice(int(saves.last_ticks[count - 1]) + 1))
    period = float(np.diff(saves.began_s[:count]).mean())
    return np.array(
        [
            saves.seconds[:count].mean(),
            period,
            period - period_s,
            ratio(span["hit_bytes"], span["hit_bytes"] + span["miss_bytes"]),
            ratio(span["drained_bytes"], span["seconds"]),
        ]
    )


def _nearest_job(fit: Fit, run: Run) -> int:
    jobs = fit.jobs
    theirs = jobs.sample_bytes, jobs.save_bytes, jobs.demand_rate * jobs.period_s
    ours = run.job.sample_bytes, run.job.save_bytes, run.job.period_bytes
    distances = np.abs(np.log(np.array(theirs).T / ours)).sum(axis=1)
    return int(np.argmin(distances + np.abs(jobs.in_order - run.job.in_order)))


def _measure_real(fit: Fit, run: Run) -> Array:
    return measure(run.readings, run, fit.jobs.period_s[_nearest_job(fit, run)])


def predict(fit: Fit, runs: list[Run]) -> Array:
    """[run, measure]"""
    starts = join([beginning(fit.jobs.rows([_nearest_job(fit, run)]), run) for run in runs])
    worlds = join([starts.but(luck=1999 * n) for n in range(LUCKS)])
    told = replay(worlds, runs, fit.tick_s, LENGTH_FACTOR * max(len(run.readings) for run in runs))
    found = [
        measure(told.part(np.s_[:, n]), runs[n % len(runs)], worlds.period_s[n])
        for n in range(len(worlds))
    ]
    means: Array = np.array(found).reshape(LUCKS, len(runs), -1).mean(axis=0)
    return means


def _relative(predicted: Array, real: Array) -> Array:
    """A prediction that could not be measured is infinitely wrong."""
    errors = np.abs(predicted - real) / np.maximum(np.abs(real), 1e-9)
    return np.where(np.isnan(errors), np.inf, errors)


def errors(fit: Fit, fitted: list[Recording], held_out: list[Recording]) -> tuple[Array, Array]:
    """Relative errors as [run, measure]: the simulator's, and that of the job's mean so far."""
    runs = [survey(recording).at_tick(fit.tick_s) for recording in held_out]
    if not runs:
        raise RecordingError("there is no held-out recording")
    for run in runs:
        if len(run.saves) < 2:
            raise RecordingError(f"{run.recording.name}: its period is unlike the fitted jobs'")
    known: dict[int, list[Array]] = {}
    for recording in fitted:
        try:
            run = survey(recording).at_tick(fit.tick_s)
        except RecordingError:
            continue  # the fit has left it out too
        known.setdefault(_nearest_job(fit, run), []).append(_measure_real(fit, run))
    everything = [one for some in known.values() for one in some]
    means = [np.mean(known.get(_nearest_job(fit, run), everything), axis=0) for run in runs]
    real = np.array([_measure_real(fit, run) for run in runs])
    return _relative(predict(fit, runs), real), _relative(np.array(means), real)


def report(fit: Fit, fitted: list[Recording], held_out: list[Recording]) -> str:
    lines = [
        "| Relative error | Simulator, median | worst | Mean of the job's runs, median | worst |",
        "| --- | --- | --- | --- | --- |",
    ]
    simulated, trivial = errors(fit, fitted, held_out)
    for name, ours, theirs in zip(MEASURES, simulated.T, trivial.T, strict=True):
        cells = np.median(ours), ours.max(), np.median(theirs), theirs.max()
        lines.append(f"| {name} | {' | '.join(f'{cell:.1%}' for cell in cells)} |")
    note = "Stall is a period less the fitted time of its training."
    return "\n".join([*lines, "", f"Held-out runs: {len(held_out)}. {note}", ""])
