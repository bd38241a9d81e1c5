"""Finds the machine and the jobs that made some recordings.

Direct estimates come first. Least squares then moves them until the simulator, under the knobs
that were in force, reports what the server did. What the recordings do not show stays near its
first estimate.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .levers import MIB, NAMES, Array, to_values
from .recording import SERVER_TICK_S, Readings, Recording, RecordingError
from .simulator import Simulator
from .survey import Job, Saves, find_job, find_saves, find_writers, ratio
from .world import BED, World, join

PERIOD_TICKS_MAX = 100
TICK_S_MAX = 600  # the server loads no policy with a longer one: src/control/policy_file.h
EPISODE_PERIODS = 8
RUN_TICKS_MAX, FITTED_TICKS_MAX = 350, 6000
ITERATIONS = 12
DAMPINGS = 0.003, 0.03, 0.1, 0.3, 1, 3, 30

# What least squares moves, and how far each is expected to be off, as a logarithm.
OF_THE_MACHINE = {
    "drive_write_rate": 0.5,
    "drive_read_rate": 0.7,
    "request_s": 1,
    "blob_s": 1,
    "imbalance": 1,
    "commit_s": 1,
    "evict_rate": 1,
    "evict_delay": 0.5,
    "link_rate": 0.3,
    "connection_rate": 0.7,
    "latency_s": 1,
    "queued_bytes": 1,
    "upload_weight": 0.5,
}
OF_A_JOB = {
    "period_s": 0.05,
    "dataset_bytes": 0.3,
    "streams": 0.15,
    "ahead_s": 0.5,
    # These depend on the samples' size in ways that are not modelled.
    "evict_rate": 0.7,
    "evict_blindness": 0.7,
    "latency_s": 0.7,
    "upload_weight": 0.4,
}
# In those units. The simulator has steps, which wide probes see across.
PROBES, STEP_MAX = (0.5, 0.25, 0.1), 1.5

# How much each kind of difference counts. Flows are compared period by period.
FLOW_WEIGHTS = {
    "written_bytes": 0.3,
    "fetched_bytes": 1,
    "drained_bytes": 1,
    "backing_wait_s": 0.5,
    "drive_wait_s": 0.5,
}
PROGRESS_WEIGHT, CACHED_WEIGHT, SAVE_WEIGHT, PERIOD_WEIGHT = 2, 1, 3, 8
TYPICAL_ERROR = 0.15


@dataclass(frozen=True)
class Fit:
    jobs: World  # a row for each, all on the same machine
    tick_s: float
    remarks: tuple[str, ...] = ()

    @property
    def episode_ticks(self) -> int:
        return math.ceil(EPISODE_PERIODS * 1.2 * float(self.jobs.period_s.mean()) / self.tick_s)

    def describe(self) -> str:
        jobs = self.jobs
        lines = [
            f"Drives: {jobs.drives[0]:.0f}, writing {jobs.drive_write_rate[0] / 1e6:.1f} MB/s each",
            f"Link: {jobs.link_rate[0] / 1e6:.1f} MB/s",
            f"The policy's tick: {self.tick_s:g} s",
        ]
        for n in range(len(jobs)):
            order = "in key order" if jobs.in_order[n] else "shuffled"
            lines.append(
                f"Job {n + 1}: {jobs.demand_rate[n] / 1e6:.1f} MB/s of "
                f"{jobs.sample_bytes[n] / 1e3:.0f} KB samples, {order}, out of "
                f"{jobs.dataset_bytes[n] / MIB:.0f} MiB; saves {jobs.save_bytes[n] / MIB:.0f} MiB "
                f"every {jobs.period_s[n]:.2f} s"
            )
        return "\n".join([*lines, *self.remarks])


@dataclass(frozen=True)
class Run:
    """A recording of one job, from shortly before its first read."""

    recording: Recording
    readings: Readings
    saves: Saves
    job: Job

    def at_tick(self, tick_s: float) -> "Run":
        count = max(round(tick_s / self.recording.tick_s), 1)
        readings = self.readings.merged(count).part(slice(RUN_TICKS_MAX))
        return replace(self, readings=readings, saves=find_saves(readings, self.job.writers))


def survey(recording: Recording) -> Run:
    readings = recording.readings
    reading = np.flatnonzero((readings["reads"] > 0) & (readings["read_bytes"] > 0))
    if not len(reading):
        raise RecordingError(f"{recording.name}: nothing is read in it")
    if not readings["capacity_bytes"].min() > 0:
        raise RecordingError(f"{recording.name}: the drives have no capacity")
    readings = readings.part(slice(max(reading[0] - 1, 0), None))
    writers = find_writers(readings)
    saves = find_saves(readings, writers)
    if len(saves) < 2:
        raise RecordingError(f"{recording.name}: it has {len(saves)} whole saves, and 2 are needed")
    job = find_job(readings, saves, writers)
    if job.period_bytes <= 0:
        raise RecordingError(f"{recording.name}: nothing is read between its saves")
    return Run(recording, readings, saves, job)


def _all(runs: list[Run], name: str) -> Array:
    return np.concatenate([run.readings[name] for run in runs])


def _estimate_machine(runs: list[Run]) -> World:
    write_rates = []
    for run in runs:
        counts = to_values(run.readings.levels[run.saves.first_ticks.astype(int)])[:, 0]
        widths = np.minimum(counts, run.recording.drives)
        write_rates += list(run.saves.sizes / np.maximum(run.saves.seconds, 0.01) / widths)
    write_rate = float(np.quantile(write_rates, 0.75))
    crossed = (_all(runs, "fetched_bytes") + _all(runs, "drained_bytes")) / _all(runs, "seconds")
    smoothed = np.convolve(crossed, np.ones(8) / 8)
    link_rate = float(np.quantile(smoothed[smoothed > 0], 0.95)) if crossed.any() else write_rate
    capacity = float(np.median(_all(runs, "capacity_bytes")))
    slowness = float(BED.drive_write_rate[0]) / write_rate
    return BED.but(
        drives=runs[0].recording.drives,
        capacity_bytes=capacity,
        drive_write_rate=write_rate,
        drive_read_rate=2 * write_rate,
        client_rate=6 * write_rate * runs[0].recording.drives,
        request_s=BED.request_s * min(slowness, 1) ** 0.5,
        blob_s=BED.blob_s * min(slowness, 1) ** 0.5,
        evict_rate=BED.evict_rate / min(slowness, 1),
        buffer_bytes=runs[0].recording.memory_bytes / 16,
        latency_s=0.01,
        link_rate=link_rate,
        connection_rate=min(link_rate, 100e6),
        upload_part_bytes=np.clip(min(run.job.save_bytes for run in runs) / 8, 5 * MIB, 16 * MIB),
        serving_rate=ratio(_all(runs, "serving_requests"), _all(runs, "seconds")),
        serving_p99_s=np.median(_all(runs, "serving_p99_s")),
    )


def _estimate_dataset(runs: list[Run]) -> float:
    """Hits are to reads as the copies are to the dataset, until a save disturbs a shuffle."""
    cached = read = fetched = 0.0
    for run in runs:
        ticks = len(run.readings) if run.job.in_order else int(run.saves.first_ticks[0]) + 1
        span = run.readings.part(slice(ticks))
        cached += float(span["cached_bytes"] @ span["read_bytes"])
        read += float(span["read_bytes"].sum())
        fetched += float(span["fetched_bytes"].sum())
    return max(ratio(cached, max(read - fetched, 0.05 * read)), runs[0].job.sample_bytes)


def _estimate_job(machine: World, runs: list[Run]) -> World:
    def median(name: str) -> float:
        return float(np.median([getattr(run.job, name) for run in runs]))

    period_s = float(np.quantile([run.job.period_s for run in runs], 0.3))
    demand_rate = median("period_bytes") / period_s
    cached = max(float(np.median([run.readings["cached_bytes"].max() for run in runs])), MIB)
    seconds = _all(runs, "seconds")
    fetching = (_all(runs, "backing_wait_s") / seconds)[_all(runs, "miss_bytes") > 0]
    used = _all(runs, "dirty_bytes") + _all(runs, "cached_bytes") + _all(runs, "free_bytes")
    gaps_s = np.concatenate([np.diff(run.saves.began_s) for run in runs])
    return machine.but(
        sample_bytes=median("sample_bytes"),
        in_order=runs[0].job.in_order,
        save_bytes=median("save_bytes"),
        period_s=period_s,
        first_period_s=period_s,
        demand_rate=demand_rate,
        dataset_bytes=_estimate_dataset(runs),
        cached_bytes=cached,
        reserved_bytes=np.clip(1 - np.median(used) / machine.capacity_bytes, 0, 0.9)
        * machine.capacity_bytes,
        streams=max(np.quantile(fetching, 0.98), 1) if len(fetching) else BED.streams,
        writers=round(median("writers")),
        ahead_s=max(float(BED.ahead_s[0]), median("sample_bytes") / demand_rate),
        jitter=min(float(np.std(np.log(gaps_s))) / 4, 0.1),
    )


def beginning(job: World, run: Run) -> World:
    """The job as the run found it. What came later only places its first save and first miss."""
    readings = run.readings
    read = np.cumsum(readings["read_bytes"])
    before_save = read[int(run.saves.last_ticks[0])] if len(run.saves) else read[-1]
    first_share = (before_save - job.ahead_s * job.demand_rate) / run.job.period_bytes
    was_idle = readings["reads"][0] == 0
    epoch_done = 0.0
    if run.job.in_order and not was_idle:
        miss = np.argmax(readings["fetched_bytes"] > readings["read_bytes"] / 2)
        window = to_values(readings.levels[miss])[NAMES.index("readahead_bytes")]
        done = readings["cached_bytes"][: miss + 1].min() - read[miss] - window
        epoch_done = float(np.clip(done / job.dataset_bytes[0], 0, 0.95))
    return job.but(
        idle_s=1.5 * SERVER_TICK_S * was_idle,
        first_period_s=job.period_s * np.maximum(first_share, 0.01),
        cached_bytes=readings["cached_bytes"][0],
        dirty_bytes=readings["dirty_bytes"][0],
        epoch_done=epoch_done,
        jitter=0,
        levels=readings.levels[0],
    )


def replay(worlds: World, runs: list[Run], tick_s: float, ticks: int) -> Readings:
    """World n under the knobs of run n % len(runs), as [tick, world].

    The knobs follow the recording, but skip or wait so that each save begins under the same ones
    as the real save. Else an error of a tick could decide whether it gets one drive or all.
    """
    length = max(len(run.readings) for run in runs)
    levels = np.stack([run.readings.levels.take(range(length), 0, mode="clip") for run in runs])
    firsts = np.full((len(runs), 1 + max(len(run.saves) for run in runs)), length)
    for row, run in zip(firsts, runs, strict=True):
        row[: len(run.saves)] = run.saves.first_ticks
    which = np.arange(len(worlds)) % len(runs)
    simulator = Simulator(lambda _, __: worlds, len(worlds), tick_s, 0)
    state, place, told = simulator.state, np.full(len(worlds), -1), []
    for _ in range(ticks):
        begun = np.minimum(state.saves + state.saving, firsts.shape[1] - 1).astype(int)
        first = firsts[which, begun]
        is_due = (state.saving <= 0) & (state.until_save_s < tick_s) & (first < length)
        place = np.minimum(np.where(is_due, first, place + 1), np.minimum(first, length - 1))
        told.append(simulator.run(levels[which, place])[0])
    return Readings(
        np.stack([one.flows for one in told]),
        np.stack([one.stocks for one in told]),
        np.stack([one.levels for one in told]),
    )


def _save_errors(run: Run, told: Readings) -> Array:
    """In each save's length, and in the time from each to the next."""
    real, saves = run.saves, find_saves(told, run.job.writers)
    count = min(len(real), len(saves))
    lengths, periods = np.zeros(len(real)), np.zeros(len(real))
    lengths[:count] = np.log((saves.seconds[:count] + 0.01) / (real.seconds[:count] + 0.01))
    periods[1:count] = np.log(np.diff(saves.began_s[:count]) / np.diff(real.began_s[:count]))
    return np.concatenate([SAVE_WEIGHT * lengths, PERIOD_WEIGHT * periods])


def _errors(run: Run, told: Readings, tick_s: float) -> Array:
    """`told` is [tick, candidate], and the result [candidate, difference]."""
    count = max(min(round(run.job.period_s / tick_s), len(run.readings)), 1)
    real, simulated = run.readings.merged(count), told.merged(count)
    rows = []
    for name, weight in FLOW_WEIGHTS.items():
        least = 0.5 * run.job.period_s if name.endswith("_s") else 0.25 * run.job.period_bytes
        scale = max(float(real[name].mean()), least)
        rows.append(weight * (simulated[name] - real[name][:, None]) / scale)
    ahead = simulated["read_bytes"] - real["read_bytes"][:, None]
    rows.append(PROGRESS_WEIGHT * np.cumsum(ahead, axis=0) / run.job.period_bytes / 3)
    more = simulated["cached_bytes"] - real["cached_bytes"][:, None]
    rows.append(CACHED_WEIGHT * more / real["capacity_bytes"][:, None])
    saves = [_save_errors(run, told.part(np.s_[:, n])) for n in range(told.flows.shape[1])]
    return np.concatenate([np.concatenate(rows).T, np.array(saves)], axis=1) / TYPICAL_ERROR


class _Problem:
    """A point has the machine's offsets and then each job's, in units of the expected error."""

    def __init__(self, jobs: World, runs: list[Run], owners: list[int], tick_s: float) -> None:
        self.jobs, self.runs, self.owners, self.tick_s = jobs, runs, np.array(owners), tick_s
        self.size = len(OF_THE_MACHINE) + len(jobs) * len(OF_A_JOB)
        self.starts = join(
            [beginning(jobs.rows([n]), run) for n, run in zip(owners, runs, strict=True)]
        )
        self.starts = self.starts.but(luck=np.arange(len(runs)) * 997)

    def moved(self, worlds: World, owners: Array, point: Array) -> World:
        machine, jobs = np.split(point, [len(OF_THE_MACHINE)])
        offsets = [*machine, *jobs.reshape(len(self.jobs), -1)[owners].T]
        spreads = [*OF_THE_MACHINE.items(), *OF_A_JOB.items()]
        factors: dict[str, Array] = {}
        for (name, spread), offset in zip(spreads, offsets, strict=True):
            factors[name] = factors.get(name, 1) * np.exp(spread * offset)
        # The bytes of a period are known exactly.
        factors |= {"demand_rate": 1 / factors["period_s"], "first_period_s": factors["period_s"]}
        worlds = worlds.but(**{name: getattr(worlds, name) * by for name, by in factors.items()})
        return worlds.but(streams=np.maximum(worlds.streams, 1))

    def errors(self, points: list[Array]) -> list[Array]:
        """For each run, [point, difference]."""
        worlds = join([self.moved(self.starts, self.owners, point) for point in points])
        told = replay(worlds, self.runs, self.tick_s, max(len(run.readings) for run in self.runs))
        return [
            _errors(run, told.part(np.s_[: len(run.readings), n :: len(self.runs)]), self.tick_s)
            for n, run in enumerate(self.runs)
        ]

    def slopes(self, point: Array, probe: float) -> tuple[Array, Array]:
        """The differences and their Jacobian. One probe serves all jobs, which are independent."""
        shared, own = len(OF_THE_MACHINE), len(OF_A_JOB)
        probes = np.zeros((shared + own, self.size))
        probes[:shared, :shared] = np.eye(shared)
        probes[shared:, shared:] = np.tile(np.eye(own), len(self.jobs))
        found = self.errors([point, *(point + probe * probes), *(point - probe * probes)])
        blocks = []
        for owner, errors in zip(self.owners, found, strict=True):
            up, down = np.split(errors[1:], 2)
            block = np.zeros((errors.shape[1], self.size))
            columns = [*range(shared), *range(shared + owner * own, shared + (owner + 1) * own)]
            block[:, columns] = (up - down).T / (2 * probe)
            blocks.append(block)
        return np.concatenate([errors[0] for errors in found]), np.concatenate(blocks)


def _loss(errors: Array, point: Array) -> float:
    """Large differences count only in proportion, since a busy machine makes outliers."""
    return float(2 * np.sqrt(1 + errors**2).sum() + point @ point)


def _refine(problem: _Problem, iterations: int) -> World:
    """Levenberg-Marquardt, with the dampings of one step tried side by side."""
    point = np.zeros(problem.size)
    for number in range(iterations):
        errors, slopes = problem.slopes(point, PROBES[number % len(PROBES)])
        weighted = slopes.T / np.sqrt(1 + errors**2)
        curvature = weighted @ slopes + np.eye(problem.size)
        gradient = weighted @ errors + point
        steps = [
            np.linalg.solve(curvature + damping * np.diag(np.diag(curvature)), gradient)
            for damping in DAMPINGS
        ]
        tried = [point - np.clip(step, -STEP_MAX, STEP_MAX) for step in [2 * steps[1], *steps]]
        losses = list(map(_loss, np.concatenate(problem.errors(tried), axis=1), tried))
        if min(losses) < _loss(errors, point):
            point = tried[int(np.argmin(losses))]
    return problem.moved(problem.jobs, np.arange(len(problem.jobs)), point)


def _group(runs: list[Run]) -> list[list[Run]]:
    groups: list[list[Run]] = []
    for run in runs:
        if alike := [group for group in groups if group[0].job.resembles(run.job)]:
            alike[0].append(run)
        else:
            groups.append([run])
    return groups


def _sample(groups: list[list[Run]], tick_s: float, seed: int) -> list[tuple[int, Run]]:
    """Runs of each job in turn, with its number, as long as there is time to replay them."""
    chance = np.random.default_rng(seed)
    turns = [
        (turn, owner, group[n].at_tick(tick_s))
        for owner, group in enumerate(groups)
        for turn, n in enumerate(chance.permutation(len(group)))
    ]
    chosen = [(owner, run) for _, owner, run in sorted(turns, key=lambda turn: turn[:2])]
    chosen = [(owner, run) for owner, run in chosen if len(run.readings) > 1]
    return chosen[: FITTED_TICKS_MAX // max(len(run.readings) for _, run in chosen)]


def tick_for(period_s: float) -> float:
    return min(SERVER_TICK_S * math.ceil(period_s / PERIOD_TICKS_MAX / SERVER_TICK_S), TICK_S_MAX)


def fit(recordings: list[Recording], seed: int = 0, iterations: int = ITERATIONS) -> Fit:
    """Recordings that show no training are left out with a remark, unless that leaves none."""
    runs, remarks = [], []
    for recording in recordings:
        try:
            runs.append(survey(recording))
        except RecordingError as error:
            remarks.append(f"Left out {error}")
    if not runs:
        why = remarks[0].removeprefix("Left out ") if remarks else "there is no recording"
        raise RecordingError(f"{why}; record a training job over two saves or more")
    for run in runs:
        if run.recording.drives != runs[0].recording.drives:
            raise RecordingError(
                f"{run.recording.name} has {run.recording.drives} drives and "
                f"{runs[0].recording.name} has {runs[0].recording.drives}; "
                "fit one machine at a time"
            )
    groups = _group(runs)
    machine = _estimate_machine(runs)
    jobs = join([_estimate_job(machine, group) for group in groups])
    tick_s = tick_for(float(jobs.period_s.max()))
    owners, sampled = zip(*_sample(groups, tick_s, seed), strict=True)
    problem = _Problem(jobs, list(sampled), list(owners), tick_s)
    return Fit(_refine(problem, iterations), tick_s, tuple(remarks))
