"""What the simulator needs to know of a machine and a job."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from .levers import DEFAULT_VALUES, MIB, Array, to_levels


@dataclass(frozen=True)
class World:
    """Every field has a row for each environment. Rates are in bytes a second."""

    # The drives.
    drives: Array
    capacity_bytes: Array
    buffer_bytes: Array  # of memory, for what is read ahead
    reserved_bytes: Array  # neither free, nor dirty, nor cached
    drive_write_rate: Array  # of one
    drive_read_rate: Array
    request_s: Array  # what any read costs
    blob_s: Array  # what a drive spends on a blob, besides its bytes
    imbalance: Array  # how many blobs the fullest drive gets above its due
    commit_s: Array  # from a save's last byte to its answer
    evict_rate: Array
    evict_delay: Array  # behind a save's first writes, in the times of a blob
    evict_blindness: Array  # how far victims go by their pack, and not by their last use

    # The link to the backing store.
    link_rate: Array
    connection_rate: Array
    latency_s: Array
    queued_bytes: Array  # of each upload, behind which a fetch waits
    upload_weight: Array  # an upload's share of the link, where a fetch has 1
    upload_part_bytes: Array

    # The job.
    demand_rate: Array
    sample_bytes: Array
    dataset_bytes: Array
    in_order: Array  # 1 if samples are read in key order, 0 if shuffled
    streams: Array
    ahead_s: Array  # how much training the loader may have in hand
    period_s: Array  # of training between saves, without stall
    save_bytes: Array
    writers: Array
    client_rate: Array  # of all writers together
    jitter: Array  # of the period, as a share
    pause_chance: Array  # of an idle spell after a save
    serving_rate: Array  # requests a second
    serving_p99_s: Array

    # How an episode begins.
    idle_s: Array
    first_period_s: Array
    cached_bytes: Array
    dirty_bytes: Array
    epoch_done: Array  # as a share
    luck: Array  # equal worlds with equal luck behave alike
    levels: Array

    def __len__(self) -> int:
        return len(self.drives)

    def but(self, **changes: ArrayLike) -> "World":
        spread = {
            name: np.broadcast_to(value, getattr(self, name).shape).astype(float)
            for name, value in changes.items()
        }
        return replace(self, **spread)

    def rows(self, index: ArrayLike) -> "World":
        return World(*(getattr(self, name)[index] for name in FIELDS))


FIELDS = tuple(field.name for field in fields(World))


def join(worlds: list[World]) -> World:
    return World(*(np.concatenate([getattr(one, name) for one in worlds]) for name in FIELDS))


def one_world(**numbers: ArrayLike) -> World:
    return World(**{name: np.array([value], float) for name, value in numbers.items()})


# Shuffled small samples on a machine like the test bed. The fit starts from it.
BED = one_world(
    drives=8,
    capacity_bytes=200 * MIB,
    buffer_bytes=4 * MIB,
    reserved_bytes=4 * MIB,
    drive_write_rate=8e6,
    drive_read_rate=16e6,
    request_s=0.001,
    blob_s=0.01,
    imbalance=0.05,
    commit_s=0.05,
    evict_rate=80e6,
    evict_delay=0.8,
    evict_blindness=0.3,
    link_rate=18e6,
    connection_rate=18e6,
    latency_s=0.005,
    queued_bytes=100e3,
    upload_weight=1,
    upload_part_bytes=5 * MIB,
    demand_rate=16e6,
    sample_bytes=114_660,
    dataset_bytes=320 * MIB,
    in_order=0,
    streams=8,
    ahead_s=0.4,
    period_s=4,
    save_bytes=40 * MIB,
    writers=8,
    client_rate=400e6,
    jitter=0,
    pause_chance=0,
    serving_rate=0,
    serving_p99_s=0,
    idle_s=0.25,
    first_period_s=4.25,
    cached_bytes=188 * MIB,
    dirty_bytes=0,
    epoch_done=0,
    luck=0,
    levels=to_levels(DEFAULT_VALUES),
)
