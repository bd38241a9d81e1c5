"""Draws machines and jobs around the fitted ones, so that a policy cannot learn only those."""

import numpy as np

from .fit import Fit
from .levers import DEFAULT_LEVELS, MIB, Array
from .simulator import Draw, headroom
from .world import BED, World, join

# By up to what factor each is changed, either way.
FACTORS = {
    "drive_write_rate": 2,
    "drive_read_rate": 2,
    "request_s": 2,
    "blob_s": 2,
    "imbalance": 2,
    "commit_s": 2,
    "evict_rate": 2,
    "evict_delay": 1.5,
    "evict_blindness": 2,
    "latency_s": 2,
    "queued_bytes": 2,
    "upload_weight": 1.5,
    "upload_part_bytes": 1.5,
    "demand_rate": 1.5,
    "sample_bytes": 2,
    "dataset_bytes": 1.6,
    "streams": 1.5,
    "ahead_s": 1.5,
    "period_s": 1.7,
    "save_bytes": 1.6,
    "writers": 1.4,
    "client_rate": 2,
}
LINK_FACTOR = 2
NEAR_CHANCE, NEARNESS = 0.4, 0.3  # of a world whose factors have only that power
SAVE_SHARE_MAX = 0.45  # of the drives, unless the fitted job's is larger
DRAIN_SHARE_MAX = 0.8  # of the link, likewise
JITTER_MAX, PAUSE_CHANCE, IDLE_S_MAX = 0.08, 0.03, 2

EXAMPLE = Fit(
    join(
        [
            BED,
            BED.but(sample_bytes=2e6, streams=4, period_s=5, first_period_s=5, save_bytes=48 * MIB),
            BED.but(
                sample_bytes=2e5, in_order=1, period_s=6, first_period_s=6, save_bytes=64 * MIB
            ),
        ]
    ),
    tick_s=0.25,
)


def exact(fit: Fit) -> Draw:
    """The fitted jobs in turn, as they are."""

    def draw(chance: np.random.Generator, count: int) -> World:
        jobs = fit.jobs.rows(np.arange(count) % len(fit.jobs))
        return jobs.but(luck=chance.integers(1 << 30, size=count))

    return draw


def _vary(jobs: World, chance: np.random.Generator) -> World:
    count = len(jobs)
    power = np.where(chance.random(count) < NEAR_CHANCE, NEARNESS, 1)

    def factor(most: float) -> Array:
        return np.exp(np.log(most) * power * chance.uniform(-1, 1, count))

    link = factor(LINK_FACTOR)
    world = jobs.but(
        link_rate=jobs.link_rate * link,
        connection_rate=jobs.connection_rate * link,
        **{name: getattr(jobs, name) * factor(most) for name, most in FACTORS.items()},
    )
    fitted_drain = jobs.save_bytes / jobs.period_s / jobs.link_rate
    drain_max = np.maximum(fitted_drain, DRAIN_SHARE_MAX) * world.link_rate * world.period_s
    save_max = np.maximum(jobs.save_bytes, SAVE_SHARE_MAX * jobs.capacity_bytes)
    return world.but(
        save_bytes=np.minimum(world.save_bytes, np.minimum(save_max, drain_max)),
        streams=np.maximum(np.round(world.streams), 1),
        writers=np.maximum(np.round(world.writers), 1),
    )


def randomised(fit: Fit) -> Draw:
    def draw(chance: np.random.Generator, count: int) -> World:
        def sometimes(share: float, value: Array, otherwise: Array | float) -> Array:
            return np.where(chance.random(count) < share, value, otherwise)

        world = _vary(fit.jobs.rows(chance.integers(len(fit.jobs), size=count)), chance)
        room = world.capacity_bytes - world.reserved_bytes - headroom(world.capacity_bytes)
        at_defaults = chance.random((count, 1)) < 0.5
        return world.but(
            jitter=np.maximum(world.jitter, sometimes(0.5, JITTER_MAX * chance.random(count), 0)),
            pause_chance=PAUSE_CHANCE,
            idle_s=chance.uniform(0, IDLE_S_MAX, count),
            first_period_s=world.period_s * sometimes(0.3, chance.uniform(0.2, 1, count), 1),
            cached_bytes=np.minimum(room, world.dataset_bytes)
            * sometimes(0.2, chance.random(count), 1),
            dirty_bytes=0,
            epoch_done=sometimes(0.4, chance.uniform(0, 0.95, count), 0),
            luck=chance.integers(1 << 30, size=count),
            levels=np.where(at_defaults, DEFAULT_LEVELS, chance.uniform(-1, 1, world.levels.shape)),
        )

    return draw
