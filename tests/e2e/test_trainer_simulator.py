"""The trainer's simulator, and its fit to recordings that it made itself."""

from dataclasses import replace

import numpy as np
import pytest

from stoker.trainer import accuracy, levers, scenario
from stoker.trainer.fit import PERIOD_TICKS_MAX, fit, tick_for
from stoker.trainer.levers import KIB, MIB
from stoker.trainer.recording import Readings, Recording, RecordingError
from stoker.trainer.simulator import PRIVILEGED_COUNT, Simulator
from stoker.trainer.survey import find_saves
from stoker.trainer.world import BED, join

IN_ORDER = BED.but(in_order=1, sample_bytes=200e3, period_s=6, save_bytes=64 * MIB)


def levels(**knobs):
    values = dict(zip(levers.NAMES, levers.DEFAULT_VALUES, strict=True)) | knobs
    return levers.to_levels(list(values.values()))


def stacked(told):
    names = "flows", "stocks", "levels"
    return Readings(*(np.stack([getattr(one, name) for one in told]) for name in names))


def play(world, schedule, tick_s=0.25):
    """Readings as [tick, environment], and each environment's stall."""
    simulator = Simulator(lambda *_: world, len(world), tick_s, 0)
    told, stalls = zip(*map(simulator.run, schedule), strict=True)
    return stacked(told), np.sum(stalls, axis=0)


def record(world, ticks, seed, tick_s=0.25):
    """Under knobs that change every ten ticks."""
    changes = np.random.default_rng(seed).uniform(-1, 1, (ticks // 10, len(world), 6))
    told, _ = play(world, np.repeat(changes, 10, axis=0), tick_s)
    return [
        Recording(f"run{n}", tick_s, 8, 64 * MIB, told.part(np.s_[:, n])) for n in range(len(world))
    ]


@pytest.mark.parametrize("tick_s", [0.25, 3])
def test_no_byte_is_made_or_lost(tick_s):
    simulator = Simulator(scenario.randomised(scenario.EXAMPLE), 64, tick_s, 1)
    wishes = np.repeat(np.random.default_rng(2).uniform(-1, 1, (12, 64, 6)), 8, axis=0)
    steps = [(simulator.step(wanted), simulator.privileged()) for wanted in wishes]
    ticks, hidden = zip(*steps, strict=True)
    told, world, state = stacked([one.readings for one in ticks]), simulator.world, simulator.state

    assert told.flows.min() >= -1e-6 and told.stocks.min() >= -1e-6
    held = told["dirty_bytes"] + told["cached_bytes"] + told["free_bytes"]
    assert (held <= told["capacity_bytes"] + 1).all()
    assert (told["fetched_bytes"] + told["drained_bytes"] <= world.link_rate * tick_s + 9).all()
    assert np.allclose(told["hit_bytes"] + told["miss_bytes"], told["read_bytes"], atol=1)
    kept = told["drained_bytes"].sum(0) + state.dirty - state.sent + state.received
    assert np.allclose(told["written_bytes"].sum(0), kept, atol=1000)
    assert state.saves.min() >= 1
    for tick in ticks:
        assert ((tick.stall_s >= -1e-9) & (tick.stall_s <= tick_s + 1e-9)).all()
        assert (tick.reward <= -tick.stall_s / tick_s).all()
    assert np.shape(hidden) == (len(wishes), 64, PRIVILEGED_COUNT) and np.isfinite(hidden).all()


def test_a_seed_decides_everything_and_a_reset_touches_only_its_own():
    one, other = (Simulator(scenario.randomised(scenario.EXAMPLE), 4, 0.25, 5) for _ in range(2))
    for number in range(30):
        if number == 20:
            other.reset(np.array([False, True, False, False]))
        for simulator in one, other:
            simulator.step(np.ones((4, 6)))
        same = (one.privileged() == other.privileged()).all(axis=1)
        assert same.tolist() == [True, number < 20, True, True]


def test_levels_move_no_faster_than_the_servers():
    simulator = Simulator(scenario.exact(scenario.EXAMPLE), 1, 0.25, 0)
    in_force = simulator.step(-np.ones((1, 6))).readings.levels[0]
    assert np.allclose(in_force, np.maximum(levers.DEFAULT_LEVELS - levers.LEVEL_STEP_MAX, -1))


def save_s(run):
    return find_saves(run, 8).seconds.mean()


def total(name):
    return lambda run: run[name].sum()


SLOW_LINK = BED.but(link_rate=9e6, demand_rate=6e6)
# In each, the first knobs give less of the measure than the second.
DIRECTIONS = [
    (BED, save_s, {"stripe_count": 8}, {"stripe_count": 2}),
    (
        BED,
        save_s,
        {"stripe_count": 8, "save_room_percent": 30},
        {"stripe_count": 7, "save_room_percent": 30},
    ),
    (BED.but(writers=2), save_s, {"stripe_bytes": 2 * MIB}, {"stripe_bytes": 64 * MIB}),
    (
        BED.but(blob_s=0.1, cached_bytes=0, evict_delay=0),
        save_s,
        {"stripe_bytes": 8 * MIB},
        {"stripe_bytes": MIB},
    ),
    (SLOW_LINK, total("room_wait_s"), {"dirty_share_percent": 90}, {"dirty_share_percent": 5}),
    (BED.but(evict_rate=30e6), total("room_wait_s"), {"save_room_percent": 30}, {}),
    (BED, total("hit_bytes"), {"save_room_percent": 50}, {}),
    (IN_ORDER, total("miss_bytes"), {"readahead_bytes": 32 * MIB}, {"readahead_bytes": 128 * KIB}),
    (BED, total("dirty_bytes"), {"upload_concurrency": 8}, {"upload_concurrency": 1}),
    (SLOW_LINK, total("backing_wait_s"), {"upload_concurrency": 1}, {"upload_concurrency": 8}),
]


def test_each_lever_works_in_its_direction():
    world = join([row[0] for row in DIRECTIONS for _ in range(2)])
    settings = np.array([levels(**knobs) for row in DIRECTIONS for knobs in row[2:]])
    told, _ = play(world, [settings] * 110)
    for n, (_, measure, *knobs) in enumerate(DIRECTIONS):
        less, more = (measure(told.part(np.s_[:, 2 * n + side])) for side in (0, 1))
        assert less < 0.95 * more, knobs


def test_a_job_that_never_misses_stalls_only_for_its_saves():
    world = BED.but(
        dataset_bytes=50 * MIB, cached_bytes=50 * MIB, imbalance=0, blob_s=0, evict_delay=0
    )
    told, stall_s = play(world, [levels()[None]] * 85)
    each_s = world.save_bytes[0] / 8 / world.drive_write_rate[0] + world.commit_s[0]
    assert told["miss_bytes"].sum() < MIB
    assert stall_s[0] == pytest.approx(4 * each_s, rel=0.05)
    assert save_s(told.part(np.s_[:, 0])) == pytest.approx(each_s, rel=0.15)


def test_the_fit_finds_the_machine_and_the_job_and_predicts_other_runs():
    world = BED.but(drive_write_rate=12e6, link_rate=15e6, period_s=3, first_period_s=3)
    runs = record(world.rows([0] * 6).but(luck=np.arange(6)), 60, 3)
    found = fit(runs[:4], iterations=2)
    assert (len(found.jobs), found.tick_s) == (1, 0.25)
    for name in "drive_write_rate", "link_rate", "period_s", "demand_rate", "dataset_bytes":
        assert getattr(found.jobs, name) == pytest.approx(getattr(world, name), rel=0.12), name
    simulated, trivial = accuracy.errors(found, runs[:4], runs[4:])
    assert simulated.mean() < min(0.1, trivial.mean())


@pytest.mark.soak
def test_the_fit_tells_jobs_apart_and_leaves_out_what_shows_none():
    runs = record(scenario.EXAMPLE.jobs.rows([0, 1, 2] * 3), 140, 4)
    short = replace(runs[0], name="short", readings=runs[0].readings.part(slice(9)))
    found = fit([short, *runs[:6]])
    for name in "in_order", "sample_bytes", "save_bytes", "period_s":
        wanted = getattr(scenario.EXAMPLE.jobs, name)
        assert getattr(found.jobs, name) == pytest.approx(wanted, rel=0.05), name
    assert "Left out short: it has 0 whole saves" in found.describe()
    assert "| Save time |" in accuracy.report(found, [short, *runs[:6]], runs[6:])


@pytest.mark.soak
def test_half_hour_periods_get_a_longer_tick():
    world = BED.but(
        capacity_bytes=4e12,
        cached_bytes=3.9e12,
        dataset_bytes=6e12,
        save_bytes=200e9,
        drive_write_rate=1e9,
        drive_read_rate=3e9,
        client_rate=20e9,
        evict_rate=50e9,
        link_rate=1e9,
        connection_rate=100e6,
        demand_rate=1e9,
        sample_bytes=5e6,
        period_s=1800,
        first_period_s=1000,
        streams=32,
        blob_s=0.0005,
    )
    told, _ = play(world, [levels()[None]] * 1300, tick_s=4)
    found = fit([Recording("long", 4, 8, 0, told.part(np.s_[:, 0]))])
    assert 0.8 * PERIOD_TICKS_MAX < 1800 / found.tick_s < 1.05 * PERIOD_TICKS_MAX
    for name in "period_s", "save_bytes", "demand_rate", "drive_write_rate":
        assert getattr(found.jobs, name) == pytest.approx(getattr(world, name), rel=0.15), name


def test_no_period_gets_a_tick_that_the_server_would_refuse():
    assert [tick_for(seconds) for seconds in (4, 26, 1800, 24 * 3600)] == [0.25, 0.5, 18, 600]


def test_recordings_that_show_no_training_are_refused():
    [run] = record(BED, 60, 5)

    def without(*names):
        flows = run.readings.flows.copy()
        muted = replace(run, readings=replace(run.readings, flows=flows))
        for name in names:
            muted.readings[name][:] = 0
        return muted

    for recordings, complaint in (
        ([], "there is no recording"),
        ([without("reads", "read_bytes")], "run0: nothing is read"),
        ([without("written_bytes", "room_wait_s")], "run0: it has 0 whole saves"),
        ([run, replace(run, name="other", drives=2)], "other has 2 drives and run0 has 8"),
    ):
        with pytest.raises(RecordingError, match=complaint):
            fit(recordings)
