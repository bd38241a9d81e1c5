"""A fluid model of one server under one training job, for many environments at once.

Bytes flow at rates; no single request exists. Each tick is cut into slices, in which the job, the
room on the drives, the save, the reads and the drain move in turn. docs/tiers.md has the rules
that this follows.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from numpy import maximum, minimum, where
from numpy.typing import ArrayLike, NDArray

from .levers import GIB, MIB, Array, approach, to_values
from .recording import FLOWS, SERVER_TICK_S, Readings
from .world import FIELDS, World

Draw = Callable[[np.random.Generator, int], World]

SLICES = 4
LANES = 8  # a save's writers, in so many equal groups
PRIVILEGED_COUNT = 20

# The cost of dirty data, as a share of the time: for each save's worth, and more beyond the first.
DIRTY_COST, BACKLOG_COST, BACKLOG_SAVES_MAX = 0.01, 0.06, 8

# The server's own constants.
BUSY_RATE, BUSY_DRAIN_SHARE, BUSY_LINGER_S = 32 * MIB, 0.02, 0.25
HELD_BACK_S_MAX = 20
WRITE_BUFFER_BYTES, STREAM_SPAN_BYTES = 3 * MIB, 8 * MIB
FETCH_BYTES, READAHEAD_FETCHES_MAX, READAHEAD_SHARE_MAX = 8 * MIB, 16, 0.25
CLIENT_PART_BYTES_MAX = 64 * MIB

TINY = 1e-9
LANES_AFTER = np.arange(LANES)[::-1, None]
NOISE = np.random.default_rng(0).standard_normal(1 << 14)


@dataclass(frozen=True)
class Tick:
    readings: Readings
    stall_s: Array
    reward: Array


@dataclass
class State:
    """In bytes, unless the name says otherwise."""

    # The job.
    idle_s: Array
    until_save_s: Array
    saves: Array
    in_hand: Array  # loaded and not yet trained on
    loaded: Array
    epoch_left: Array

    # The save under way. It is claimed, then received, then written.
    saving: Array  # 1 or 0
    claimed: Array
    received: Array
    written: Array
    lanes: Array  # what each has written, as [lane, environment]
    placed: Array  # how far its blobs have their drives
    write_rate: Array  # that those drives allow
    lane_rate: Array
    width: Array  # how many they are
    commit_left_s: Array
    held_s: Array
    age_s: Array
    evicts_from_s: Array  # the age

    # Clean copies, in the order of their eviction.
    drained: Array  # of saves
    fetched: Array  # in this epoch
    due: Array  # yet to be read in this epoch
    reread: Array
    staged: Array  # by the readahead, and not yet read

    # The drain.
    dirty: Array
    sent: Array  # of the dirty bytes
    uploads: Array
    uploading: Array  # what those have yet to send
    paced_s: Array


@dataclass(frozen=True)
class Setting:
    """What the knobs of one tick come to."""

    blob_bytes: Array
    width: Array
    write_rate: Array
    lane_rate: Array
    evict_delay_s: Array
    dirty_bytes_max: Array
    clean_bytes_max: Array
    window_bytes: Array
    fetches: Array  # of the readahead, at once
    uploads_max: Array


def _within(value: Array, least: Array | float, most: Array | float) -> Array:
    """np.clip takes several times as long on arrays of this size."""
    return minimum(maximum(value, least), most)


def headroom(capacity: Array) -> Array:
    return minimum(minimum(maximum(capacity / 128, 6 * MIB), capacity / 8), 4 * GIB)


def _first_state(world: World) -> State:
    state = State(*np.zeros((len(fields(State)), len(world))))
    room = maximum(world.capacity_bytes - world.reserved_bytes, 0)
    state.dirty = minimum(world.dirty_bytes, room)
    cached = minimum(world.cached_bytes, room - state.dirty)
    samples = minimum(cached, world.dataset_bytes)
    done = world.epoch_done * world.dataset_bytes
    state.drained = cached - samples
    state.reread = where(world.in_order > 0, minimum(samples, done), samples * world.epoch_done)
    state.due = samples - state.reread
    state.epoch_left = world.dataset_bytes - done
    state.idle_s, state.until_save_s = world.idle_s.copy(), world.first_period_s.copy()
    state.lanes, state.width = np.zeros((LANES, len(world))), world.drives.copy()
    state.write_rate = state.lane_rate = world.drive_write_rate.copy()
    return state


class Simulator:
    """`draw` gives the worlds of new episodes. A job never ends: the caller resets it."""

    def __init__(self, draw: Draw, count: int, tick_s: float, seed: int) -> None:
        self.count, self.tick_s = count, tick_s
        self._draw, self._chance = draw, np.random.default_rng(seed)
        self._slice_s = tick_s / SLICES
        self.world = draw(self._chance, count).rows(np.arange(count))
        self.state = _first_state(self.world)
        self.levels = self.world.levels.copy()
        self._derive()

    def reset(self, mask: NDArray[np.bool_] | None = None) -> None:
        index = np.arange(self.count) if mask is None else np.flatnonzero(mask)
        if not len(index):
            return
        world = self._draw(self._chance, len(index))
        for name in FIELDS:
            getattr(self.world, name)[index] = getattr(world, name)
        for name, first in vars(_first_state(world)).items():
            column = getattr(self.state, name).copy()
            column[..., index] = first
            setattr(self.state, name, column)
        self.levels = self.levels.copy()
        self.levels[index] = world.levels
        self._derive()

    def step(self, wanted: ArrayLike) -> Tick:
        readings, stall_s = self.run(approach(self.levels, wanted, self.tick_s / SERVER_TICK_S))
        backlog = minimum(self._backlog(), BACKLOG_SAVES_MAX)
        cost = DIRTY_COST * backlog + BACKLOG_COST * maximum(backlog - 1, 0)
        return Tick(readings, stall_s, -(stall_s / self.tick_s + cost))

    def run(self, levels: Array) -> tuple[Readings, Array]:
        """One tick with these levels in force, however far they are. Also returns its stall."""
        world, state = self.world, self.state
        self.levels = levels
        setting = self._setting(levels)
        flows = np.zeros((len(FLOWS), self.count))
        self._flows = dict(zip(FLOWS, flows, strict=True))
        stall_s = np.zeros(self.count)
        for _ in range(SLICES):
            idle_s = minimum(state.idle_s, self._slice_s)
            state.idle_s = state.idle_s - idle_s
            active_s = self._slice_s - idle_s
            self._make_room(setting)
            saving_s = self._save(setting, active_s)
            trained_s, fetched = self._train(setting, active_s, saving_s)
            self._drain(setting, fetched)
            stall_s += active_s - trained_s
        self._flows["seconds"] += self.tick_s
        self._flows["reads"] += self._flows["read_bytes"] / world.sample_bytes
        self._flows["sequential_reads"] += self._flows["reads"] * world.in_order
        self._flows["serving_requests"] += world.serving_rate * self.tick_s
        cached = self._cached()
        stocks = state.dirty, cached, self._free(cached), world.capacity_bytes, world.serving_p99_s
        return Readings(flows.T, np.stack(stocks, axis=1), levels), stall_s

    def privileged(self) -> Array:
        """What a critic may know and a policy cannot."""
        world, state = self.world, self.state
        save_s = world.save_bytes / (world.drives * world.drive_write_rate)
        cached = self._cached()
        columns = (
            state.saving,
            state.saving * (1 - state.written / self._save_bytes),
            state.until_save_s / world.period_s,
            state.idle_s / world.period_s,
            state.in_hand / self._in_hand_max,
            state.due / state.epoch_left,
            state.due / self._period_bytes,
            state.epoch_left / self._period_bytes / 2,
            (cached - state.drained) / world.dataset_bytes,
            state.staged / self._period_bytes,
            (self._free(cached) + state.drained) / self._save_bytes,
            self._backlog(),
            np.log1p(state.uploads),
            world.in_order,
            4 * save_s / world.period_s,
            np.log(world.link_rate / world.demand_rate),
            world.save_bytes / world.period_s / world.link_rate,
            4 * world.save_bytes / world.capacity_bytes,
            np.log(world.sample_bytes / MIB) / 2,
            np.log(world.period_s / self.tick_s / 20),
        )
        return _within(np.stack(columns, axis=1), -3, 3)

    def _derive(self) -> None:
        world = self.world
        self._room = world.capacity_bytes - world.reserved_bytes
        self._headroom = headroom(world.capacity_bytes)
        self._save_bytes = maximum(world.save_bytes, 1)
        rounds = np.ceil(self._save_bytes / LANES / CLIENT_PART_BYTES_MAX)
        self._part_bytes = self._save_bytes / LANES / rounds
        self._blindness = minimum(world.evict_blindness, 1)
        self._crowd = world.writers / LANES
        self._period_bytes = world.demand_rate * world.period_s
        self._in_hand_max = world.demand_rate * world.ahead_s
        self._batch_bytes = maximum(self._in_hand_max / 2, world.sample_bytes)
        self._fetch_bytes = minimum(world.sample_bytes, FETCH_BYTES)

    def _noise(self, index: Array) -> Array:
        return NOISE[(self.world.luck + index).astype(np.int64) % len(NOISE)]

    def _backlog(self) -> Array:
        return (self.state.dirty - self.state.sent) / self._save_bytes

    def _cached(self) -> Array:
        state = self.state
        staged = maximum(state.staged - self.world.buffer_bytes, 0)
        return state.drained + state.fetched + state.due + state.reread + staged

    def _free(self, cached: Array) -> Array:
        return maximum(self._room - cached - self.state.dirty - self.state.claimed, 0)

    def _setting(self, levels: Array) -> Setting:
        world = self.world
        count, stripe, dirty_share, save_room, readahead, uploads = to_values(levels).T
        part = self._part_bytes / self._crowd
        blob = minimum(np.floor(stripe / MIB) * MIB, part)
        reach = maximum(np.floor(minimum(part, STREAM_SPAN_BYTES) / blob), 1)
        width = minimum(minimum(count, world.drives), world.writers * reach)
        drive_rate = 1 / (1 / world.drive_write_rate + world.blob_s / blob)
        # Blobs do not split: eight on seven drives take as long as on four.
        blobs = np.round(self._save_bytes / part) * np.ceil(part / blob - 0.01)
        fullest = self._save_bytes * np.ceil(blobs / width) / blobs
        fullest += world.imbalance * blob * (1 - 1 / width)
        kept = world.capacity_bytes * save_room / 100
        window = minimum(readahead, READAHEAD_SHARE_MAX * world.capacity_bytes) * world.in_order
        return Setting(
            blob_bytes=blob,
            width=width,
            write_rate=minimum(drive_rate * self._save_bytes / fullest, world.client_rate),
            lane_rate=drive_rate * minimum(reach, width) * self._crowd,
            evict_delay_s=world.evict_delay * blob / drive_rate,
            dirty_bytes_max=world.capacity_bytes * dirty_share / 100,
            clean_bytes_max=self._room - self._headroom - kept,
            window_bytes=window,
            fetches=minimum(np.floor(window / self._fetch_bytes), READAHEAD_FETCHES_MAX),
            uploads_max=uploads,
        )

    def _make_room(self, setting: Setting) -> None:
        """Evicts, and lets the save's next parts in.

        The evictor has one quick round as a save begins. Its next waits behind the save's writes.
        """
        state = self.state
        open_max = state.written + LANES * self._part_bytes + state.write_rate * self._slice_s
        asked = state.saving * maximum(minimum(self._save_bytes, open_max) - state.claimed, 0)
        cached = self._cached()
        free = self._free(cached)
        share_left = setting.dirty_bytes_max - state.dirty - state.claimed
        may_push = (state.dirty <= 0) | (state.held_s > HELD_BACK_S_MAX)
        pushing = where(may_push, asked, _within(share_left, 0, asked))
        excess = cached - setting.clean_bytes_max

        is_first = (state.saving > 0) & (state.age_s <= 0)
        state.evicts_from_s = where(is_first, setting.evict_delay_s, state.evicts_from_s)
        state.age_s = (state.age_s + self._slice_s) * state.saving
        working_s = _within(state.age_s - state.evicts_from_s, 0, self._slice_s)
        working_s = where(state.saving > 0, working_s, self._slice_s)
        unwanted = maximum(excess, asked + self._headroom - free)
        dropped = self._drop_saves(unwanted * (is_first | (working_s > 0)))
        wanted = maximum(excess, pushing + self._headroom * (pushing < share_left) - free)
        dropped = dropped + self._evict(maximum(wanted - dropped, 0), working_s, is_first)

        let_in = minimum(asked, free + dropped)
        state.claimed = state.claimed + let_in
        state.held_s = (state.held_s + self._slice_s * (asked > free)) * state.saving

    def _evict(self, wanted: Array, working_s: Array, is_first: NDArray[np.bool_]) -> Array:
        """Copies of samples. A save's first round finds only the newest."""
        world, state = self.world, self.state
        most = world.evict_rate * maximum(working_s, self._slice_s * is_first)
        newest = minimum(minimum(wanted, most), state.fetched)
        wanted = maximum(minimum(wanted, world.evict_rate * working_s) - newest, 0)
        stable = state.due + state.reread
        victims = minimum(wanted, stable)
        blind = victims * self._blindness * state.reread / (stable + TINY)
        due = minimum(victims - blind, state.due)
        state.fetched, state.due = state.fetched - newest, state.due - due
        state.reread = maximum(state.reread - (victims - due), 0)
        # The readahead's copies go last.
        staged = minimum(wanted - victims, maximum(state.staged - world.buffer_bytes, 0))
        state.staged = state.staged - staged
        return newest + victims + staged

    def _drop_saves(self, bytes_: Array) -> Array:
        """Their drained copies go whole."""
        whole = np.ceil(maximum(bytes_ - 1, 0) / self._save_bytes) * self._save_bytes
        dropped = minimum(whole, self.state.drained)
        self.state.drained = self.state.drained - dropped
        return dropped

    def _save(self, setting: Setting, active_s: Array) -> Array:
        """Returns for how long the save kept the job from training.

        A part waits until all of it has room, so a late one is written alone, at one stream's pace.
        """
        world, state = self.world, self.state
        places = (state.saving > 0) & (state.written >= state.placed)
        state.placed = where(
            places, state.written + world.writers * setting.blob_bytes, state.placed
        )
        state.width = where(places, setting.width, state.width)
        state.write_rate = where(places, setting.write_rate, state.write_rate)
        state.lane_rate = where(places, setting.lane_rate, state.lane_rate)

        parts = np.floor(state.claimed / self._part_bytes + 1e-6)
        let_in = np.floor((parts + LANES_AFTER) / LANES) * self._part_bytes
        left = maximum(let_in - state.lanes, 0)
        rate = minimum(state.lane_rate, state.write_rate / maximum((left > 0.5).sum(axis=0), 1))
        gains = minimum(left, rate * active_s)
        state.lanes = state.lanes + gains
        written = gains.sum(axis=0)
        state.written = state.written + written
        writing_s = gains.max(axis=0) / rate
        buffered = minimum(state.lanes + WRITE_BUFFER_BYTES * self._crowd, let_in).sum(axis=0)
        received = _within(buffered - state.received, 0, world.client_rate * active_s)
        state.received = state.received + received

        # A save larger than the drives would be refused. Here it ends once they are full of it.
        is_whole = state.written >= minimum(self._save_bytes, self._room - self._part_bytes) - 8
        is_whole &= state.saving > 0
        commit_s = _within(active_s - writing_s, 0, state.commit_left_s) * is_whole
        state.commit_left_s = state.commit_left_s - commit_s
        ends = is_whole & (state.commit_left_s <= TINY)
        saving_s = where(ends, writing_s + commit_s, active_s * state.saving)

        shut_out = ((left <= 0.5) & (let_in < self._save_bytes / LANES - 0.5)).sum(axis=0)
        self._flows["written_bytes"] += received
        self._flows["room_wait_s"] += shut_out * saving_s * self._crowd
        self._flows["drive_wait_s"] += written / rate * self._crowd + commit_s
        state.paced_s = where(
            received >= BUSY_RATE * self._slice_s,
            writing_s + BUSY_LINGER_S,
            maximum(state.paced_s - self._slice_s, 0),
        )
        if ends.any():
            self._end_saves(ends)
        return saving_s

    def _end_saves(self, ends: NDArray[np.bool_]) -> None:
        world, state = self.world, self.state
        state.dirty = state.dirty + state.written * ends
        state.saves = state.saves + ends
        for name in "saving", "claimed", "received", "written", "lanes", "placed":
            setattr(state, name, getattr(state, name) * ~ends)
        period_s = world.period_s * np.exp(world.jitter * self._noise(-3 * state.saves))
        state.until_save_s = state.until_save_s + period_s * ends
        # This logistic is close to the normal distribution, so it makes the noise uniform.
        pauses = 1 / (1 + np.exp(1.7 * self._noise(-3 * state.saves - 1))) < world.pause_chance
        pause_s = world.period_s * np.abs(self._noise(-3 * state.saves - 2))
        state.idle_s = state.idle_s + pause_s * (ends & pauses)

    def _cached_share(self, bytes_: Array) -> Array:
        """Of the next bytes that the loader reads."""
        world, state = self.world, self.state
        mean = minimum(state.due / state.epoch_left, 1)
        samples = maximum(self._batch_bytes, bytes_) / world.sample_bytes
        luck = np.sqrt(mean * (1 - mean) / samples) * self._noise(state.loaded / self._batch_bytes)
        swing = minimum(mean, 1 - mean)
        shuffled = mean + _within(luck, -swing, swing)
        # In key order the stable part is the dataset's beginning.
        return minimum(maximum(shuffled, world.in_order), state.due / bytes_)

    def _read_ahead(
        self, setting: Setting, uploads: Array, used: Array, behind: Array
    ) -> tuple[Array, Array]:
        """Returns the bytes fetched, and the connections that were busy with them."""
        world, state = self.world, self.state
        # Readers that have caught up wait for its fetches, and start none of their own.
        most_fetches = maximum(READAHEAD_FETCHES_MAX - world.streams * behind, 0)
        fetches = minimum(setting.fetches, most_fetches) * (state.loaded > 0)
        window = minimum(setting.window_bytes, 2 * (world.dataset_bytes - state.epoch_left))
        crowded_s = self._fetch_bytes * (fetches + uploads) / world.link_rate
        fetch_s = maximum(crowded_s, self._fetch_bytes / world.connection_rate)
        fetch_s += world.latency_s + world.queued_bytes * uploads / world.link_rate
        most = fetches * self._fetch_bytes / fetch_s * self._slice_s
        uncached = minimum(window + used, state.epoch_left) - state.due
        cached = self._cached()
        room = _within(setting.clean_bytes_max + self._headroom - cached, 0, self._free(cached))
        room += maximum(world.buffer_bytes - state.staged, 0) + used * (state.due <= 0)
        fetched = _within(minimum(uncached - state.staged, room), 0, most)
        state.staged = state.staged + fetched
        return fetched, fetches * fetched / (most + TINY)

    def _sample_times(self, missed: Array, uploads: Array, others: Array) -> tuple[Array, Array]:
        """A mean sample's seconds at the drives and at the backing store.

        The loader's streams and `others` share the link equally, so the time on it solves
        t = alone * (1 + others + (streams - 1) * t / (t + elsewhere)).
        """
        world = self.world
        crowding = 1 + (world.streams - 1) * (1 - missed) / world.drives
        drive_s = (1 - missed) * crowding * world.sample_bytes / world.drive_read_rate
        trip_s = missed * (world.latency_s + world.queued_bytes * uploads / world.link_rate)
        elsewhere_s = world.request_s + drive_s + trip_s
        alone_s = missed * world.sample_bytes / world.link_rate
        half = (alone_s * (others + world.streams) - elsewhere_s) / 2
        link_s = half + np.sqrt(half * half + alone_s * (1 + others) * elsewhere_s)
        link_s = maximum(link_s, missed * self._fetch_bytes / world.connection_rate)
        return drive_s, trip_s + link_s

    def _train(self, setting: Setting, active_s: Array, saving_s: Array) -> tuple[Array, Array]:
        """Loads and computes. Returns the seconds of training, and the bytes fetched."""
        world, state = self.world, self.state
        free_s = minimum(active_s - saving_s, state.until_save_s)
        used = world.demand_rate * free_s
        wanted = _within(self._in_hand_max - state.in_hand + used, 1e-3, state.epoch_left)
        uploads = minimum(state.uploads, setting.uploads_max) * world.upload_weight
        uploads *= state.paced_s <= 0
        under_way = setting.fetches * self._fetch_bytes / 2
        behind = maximum(1 - (state.staged + state.due) / (under_way + TINY), 0)
        read_ahead, fetches = self._read_ahead(setting, uploads, used, behind)

        cached = self._cached_share(wanted)
        staged = minimum(state.staged / wanted, 1 - cached)
        missed = maximum(1 - cached - staged, 0)
        drive_s, backing_s = self._sample_times(missed, uploads, uploads + fetches)
        rate = world.streams * world.sample_bytes / (world.request_s + drive_s + backing_s)
        link_left = world.link_rate * self._slice_s - read_ahead
        loaded = minimum(minimum(wanted, rate * active_s), (link_left + 1) / (missed + TINY))
        from_due = minimum(loaded * cached, state.due)
        from_staged = minimum(loaded * where(staged > 0, 1 - cached, 0), state.staged)
        misses = maximum(loaded - from_due - from_staged, 0)
        self._keep(setting, loaded, from_due, from_staged, misses)

        trained_s = minimum(free_s, (state.in_hand + loaded) / world.demand_rate)
        state.in_hand = maximum(state.in_hand + loaded - trained_s * world.demand_rate, 0)
        state.until_save_s = state.until_save_s - trained_s
        begins = (state.until_save_s <= TINY) & (state.saving <= 0)
        state.saving = state.saving + begins
        state.commit_left_s = where(begins, world.commit_s, state.commit_left_s)
        # The rest of the slice is no stall: the save's own time is counted from the next one.
        trained_s = trained_s + (active_s - saving_s - free_s) * begins

        samples = loaded / world.sample_bytes
        self._flows["read_bytes"] += loaded
        awaited = from_staged * behind
        awaiting_s = world.streams * active_s * awaited / (loaded + TINY)
        self._flows["hit_bytes"] += from_due + from_staged - awaited
        self._flows["miss_bytes"] += misses + awaited
        self._flows["fetched_bytes"] += misses + read_ahead
        self._flows["backing_wait_s"] += minimum(
            samples * backing_s + awaiting_s, world.streams * active_s
        )
        self._flows["drive_wait_s"] += samples * drive_s
        return trained_s, misses + read_ahead

    def _keep(
        self, setting: Setting, loaded: Array, due: Array, staged: Array, misses: Array
    ) -> None:
        """What was fetched is stored while there is room, and else passes through."""
        state = self.state
        state.due, state.reread = state.due - due, state.reread + due
        state.staged = state.staged - staged
        cached = self._cached()
        overflow = _within(cached + state.dirty + state.claimed - self._room, 0, state.staged)
        state.staged, cached = state.staged - overflow, cached - overflow
        free = self._free(cached)
        # Beside a drained save, a fill takes some of the headroom and so has that evicted.
        room = minimum(setting.clean_bytes_max - cached, free - self._headroom)
        room = minimum(room + state.drained, free)
        state.fetched = state.fetched + _within(room, 0, staged + misses)
        state.loaded, state.epoch_left = state.loaded + loaded, state.epoch_left - loaded
        ends = state.epoch_left < 1
        if ends.any():
            self._end_epochs(ends)

    def _end_epochs(self, ends: NDArray[np.bool_]) -> None:
        state, dataset = self.state, self.world.dataset_bytes
        state.due = minimum(state.due + (state.reread + state.fetched) * ends, dataset)
        state.reread, state.fetched = state.reread * ~ends, state.fetched * ~ends
        state.epoch_left = where(ends, dataset, state.epoch_left)

    def _drain(self, setting: Setting, fetched: Array) -> None:
        """Parts go in waves, and a save is dirty until all of it is sent."""
        world, state = self.world, self.state
        waiting = maximum(state.dirty - state.sent - state.uploading, 0)
        parts = np.ceil(waiting / world.upload_part_bytes - TINY)
        begun = _within(setting.uploads_max - state.uploads, 0, parts)
        state.uploads = state.uploads + begun
        state.uploading = state.uploading + minimum(begun * world.upload_part_bytes, waiting)

        rate = minimum(state.uploads, setting.uploads_max) * world.connection_rate
        rate = minimum(rate, state.width * world.drive_read_rate)
        most = _within(world.link_rate * self._slice_s - fetched, 0, rate * self._slice_s)
        cached = self._cached()
        free = self._free(cached)
        has_its_share = state.dirty + state.claimed >= setting.dirty_bytes_max
        is_tight = (free + cached < state.dirty) | (
            has_its_share & (free < state.dirty / 4 + self._headroom)
        )
        state.paced_s = state.paced_s * ~is_tight
        paced = minimum(state.paced_s / self._slice_s, 1)
        sent = minimum(most * (1 - paced * (1 - BUSY_DRAIN_SHARE)), state.dirty - state.sent)
        state.uploading = maximum(state.uploading - sent, 0)
        state.uploads = state.uploads * (state.uploading > 0.5)
        state.sent = state.sent + sent

        later = np.ceil(state.dirty / self._save_bytes - 1e-6) - 1
        oldest = state.dirty - later * self._save_bytes
        cleaned = minimum(oldest, state.dirty) * (state.sent >= oldest - 0.5)
        state.dirty, state.drained = state.dirty - cleaned, state.drained + cleaned
        state.sent = _within(state.sent - cleaned, 0, state.dirty)
        self._flows["drained_bytes"] += sent
