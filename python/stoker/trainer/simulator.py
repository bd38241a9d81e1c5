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
PRIVILEGED_COUNT = 20

# The cost of dirty data, as a share of the time: for each save's worth, and more beyond the first.
DIRTY_COST, BACKLOG_COST, BACKLOG_SAVES_MAX = 0.01, 0.06, 8

# The server's own constants.
BUSY_RATE, BUSY_DRAIN_SHARE, BUSY_LINGER_S = 32 * MIB, 0.02, 0.25
HELD_BACK_S_MAX = 20
WRITE_BUFFER_BYTES = 3 * MIB
FETCH_BYTES, READAHEAD_FETCHES_MAX = 8 * MIB, 24
CLIENT_PART_BYTES_MAX = 64 * MIB

TINY = 1e-9
NOISE = np.random.default_rng(0).standard_normal(1 << 14)


@dataclass(frozen=True)
class Tick:
    readings: Readings
    stall_s: Array
    reward: Array
    privileged: Array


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
    placed: Array  # how far its blobs have their drives
    write_rate: Array  # that those drives allow
    width: Array  # how many they are
    commit_left_s: Array
    held_s: Array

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

    @property
    def cached(self) -> Array:
        return self.drained + self.fetched + self.due + self.reread + self.staged


@dataclass(frozen=True)
class Knobs:
    stripe_count: Array
    stripe_bytes: Array
    dirty_share_percent: Array
    save_room_percent: Array
    readahead_bytes: Array
    upload_concurrency: Array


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
    state.width, state.write_rate = world.drives.copy(), world.drives * world.drive_write_rate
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
            column[index] = first
            setattr(self.state, name, column)
        self.levels = self.levels.copy()
        self.levels[index] = world.levels
        self._derive()

    def step(self, wanted: ArrayLike) -> Tick:
        readings, stall_s = self.run(approach(self.levels, wanted, self.tick_s / SERVER_TICK_S))
        backlog = minimum(self._backlog(), BACKLOG_SAVES_MAX)
        cost = DIRTY_COST * backlog + BACKLOG_COST * maximum(backlog - 1, 0)
        return Tick(readings, stall_s, -(stall_s / self.tick_s + cost), self.privileged())

    def run(self, levels: Array) -> tuple[Readings, Array]:
        """One tick with these levels in force, however far they are. Also returns its stall."""
        world, state = self.world, self.state
        self.levels = levels
        knobs = Knobs(*to_values(levels).T.copy())
        flows = np.zeros((len(FLOWS), self.count))
        self._flows = dict(zip(FLOWS, flows, strict=True))
        layout = self._layout(knobs)
        stall_s = np.zeros(self.count)
        for _ in range(SLICES):
            idle_s = minimum(state.idle_s, self._slice_s)
            state.idle_s = state.idle_s - idle_s
            active_s = self._slice_s - idle_s
            self._make_room(knobs)
            saving_s = self._save(layout, active_s)
            trained_s, fetched = self._train(knobs, active_s, saving_s)
            self._drain(knobs, fetched)
            stall_s += active_s - trained_s
        self._flows["seconds"] += self.tick_s
        self._flows["reads"] += self._flows["read_bytes"] / world.sample_bytes
        self._flows["sequential_reads"] += self._flows["reads"] * world.in_order
        self._flows["serving_requests"] += world.serving_rate * self.tick_s
        stocks = state.dirty, state.cached, self._free(), world.capacity_bytes, world.serving_p99_s
        return Readings(flows.T, np.stack(stocks, axis=1), levels), stall_s

    def privileged(self) -> Array:
        """What a critic may know and a policy cannot."""
        world, state = self.world, self.state
        save_s = world.save_bytes / (world.drives * world.drive_write_rate)
        columns = (
            state.saving,
            state.saving * (1 - state.written / self._save_bytes),
            state.until_save_s / world.period_s,
            state.idle_s / world.period_s,
            state.in_hand / self._in_hand_max,
            state.due / state.epoch_left,
            state.due / self._period_bytes,
            state.epoch_left / self._period_bytes / 2,
            (state.cached - state.drained) / world.dataset_bytes,
            state.staged / self._period_bytes,
            (self._free() + state.drained) / self._save_bytes,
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
        self._part_bytes = minimum(self._save_bytes / world.writers, CLIENT_PART_BYTES_MAX)
        self._period_bytes = world.demand_rate * world.period_s
        self._in_hand_max = world.demand_rate * world.ahead_s
        self._batch_bytes = maximum(self._in_hand_max / 2, world.sample_bytes)
        self._fetch_bytes = minimum(world.sample_bytes, FETCH_BYTES)
        self._evict_rate = 1 / (1 / world.evict_rate + world.evict_s / world.sample_bytes)

    def _noise(self, index: Array) -> Array:
        return NOISE[(self.world.luck + index).astype(np.int64) % len(NOISE)]

    def _backlog(self) -> Array:
        return (self.state.dirty - self.state.sent) / self._save_bytes

    def _free(self) -> Array:
        state = self.state
        return maximum(self._room - state.cached - state.dirty - state.claimed, 0)

    def _clean_limit(self, knobs: Knobs) -> Array:
        kept = self.world.capacity_bytes * knobs.save_room_percent / 100
        return self._room - self._headroom - kept

    def _layout(self, knobs: Knobs) -> tuple[Array, Array, Array]:
        """A blob's size, and the width and rate of a save that is placed now."""
        world = self.world
        blob = minimum(np.floor(knobs.stripe_bytes / MIB) * MIB, self._part_bytes)
        reach = world.writers * maximum(WRITE_BUFFER_BYTES / blob, 1)
        width = minimum(minimum(knobs.stripe_count, world.drives), reach)
        fullest = self._save_bytes / width + world.imbalance * blob * (1 - 1 / width)
        seconds = fullest * (1 / world.drive_write_rate + world.blob_s / blob)
        return blob, width, self._save_bytes / seconds

    def _make_room(self, knobs: Knobs) -> None:
        """Evicts, and lets the save's next parts in."""
        world, state = self.world, self.state
        open_max = (
            state.written + world.writers * self._part_bytes + state.write_rate * self._slice_s
        )
        asked = state.saving * maximum(minimum(self._save_bytes, open_max) - state.claimed, 0)
        free = self._free()
        share = world.capacity_bytes * knobs.dirty_share_percent / 100
        may_push = (state.dirty <= 0) | (state.held_s > HELD_BACK_S_MAX)
        pushing = where(may_push, asked, _within(share - state.dirty - state.claimed, 0, asked))
        spares_readers = state.dirty + state.claimed + pushing >= share
        excess = state.cached - self._clean_limit(knobs)

        unwanted = maximum(maximum(excess, asked + self._headroom - free), 0)
        dropped = minimum(minimum(unwanted, state.drained), world.evict_rate * self._slice_s)
        state.drained = state.drained - dropped
        wanted = maximum(excess, pushing + self._headroom * ~spares_readers - free) - dropped
        victims = _within(wanted, 0, self._evict_rate * self._slice_s) * (state.drained <= 0)
        for name in "fetched", "due", "reread", "staged":
            copies = getattr(state, name)
            gone = minimum(copies, victims)
            setattr(state, name, copies - gone)
            victims, dropped = victims - gone, dropped + gone

        let_in = minimum(asked, free + dropped)
        state.claimed = state.claimed + let_in
        state.held_s = (state.held_s + self._slice_s * (let_in < asked)) * state.saving

    def _save(self, layout: tuple[Array, Array, Array], active_s: Array) -> Array:
        """Returns for how long the save kept the job from training."""
        world, state = self.world, self.state
        blob, width, rate = layout
        places = (state.saving > 0) & (state.written >= state.placed)
        state.placed = where(places, state.written + world.writers * blob, state.placed)
        state.width = where(places, width, state.width)
        state.write_rate = where(places, rate, state.write_rate)

        rate = minimum(state.write_rate, world.client_rate)
        written = _within(state.claimed - state.written, 0, rate * active_s)
        state.written = state.written + written
        writing_s = written / rate
        buffered = minimum(state.written + world.writers * WRITE_BUFFER_BYTES, state.claimed)
        received = _within(buffered - state.received, 0, world.client_rate * active_s)
        state.received = state.received + received
        is_whole = state.written >= self._save_bytes - 0.5
        # A save larger than the drives would be refused. Here it goes on once they are full of it.
        is_whole |= (state.saving > 0) & (state.written >= self._room - 0.5)
        commit_s = _within(active_s - writing_s, 0, state.commit_left_s) * is_whole
        state.commit_left_s = state.commit_left_s - commit_s
        ends = is_whole & (state.commit_left_s <= TINY)
        saving_s = where(ends, writing_s + commit_s, active_s * state.saving)

        shut_out = 1 - minimum(state.claimed / (world.writers * self._part_bytes), 1)
        held_s = maximum(saving_s - writing_s - commit_s, 0) + writing_s * shut_out
        at_drives_s = writing_s * (1 - shut_out) * (1 - rate / world.client_rate)
        self._flows["written_bytes"] += received
        self._flows["room_wait_s"] += held_s * world.writers
        self._flows["drive_wait_s"] += at_drives_s * world.writers + commit_s
        state.paced_s = where(
            received >= BUSY_RATE * self._slice_s,
            minimum(writing_s + BUSY_LINGER_S, self._slice_s + BUSY_LINGER_S),
            maximum(state.paced_s - self._slice_s, 0),
        )
        if ends.any():
            self._end_saves(ends)
        return saving_s

    def _end_saves(self, ends: NDArray[np.bool_]) -> None:
        world, state = self.world, self.state
        state.dirty = state.dirty + state.written * ends
        state.saves = state.saves + ends
        for name in "saving", "claimed", "received", "written", "placed":
            setattr(state, name, getattr(state, name) * ~ends)
        period_s = world.period_s * np.exp(world.jitter * self._noise(-3 * state.saves))
        state.until_save_s = state.until_save_s + period_s * ends
        # Twice the logistic of 1.7 deviations is nearly twice the normal distribution's share.
        pauses = 1 / (1 + np.exp(1.7 * self._noise(-3 * state.saves - 1))) < world.pause_chance
        pause_s = world.period_s * np.abs(self._noise(-3 * state.saves - 2))
        state.idle_s = state.idle_s + pause_s * (ends & pauses)

    def _cached_share(self, bytes_: Array) -> Array:
        """Of the next bytes that the loader reads."""
        world, state = self.world, self.state
        mean = minimum(state.due / state.epoch_left, 1)
        spread = np.sqrt(
            mean * (1 - mean) * world.sample_bytes / maximum(self._batch_bytes, bytes_)
        )
        swing = minimum(mean, 1 - mean)
        shuffled = mean + _within(
            spread * self._noise(state.loaded / self._batch_bytes), -swing, swing
        )
        # In key order the stable part is the dataset's beginning.
        return where(world.in_order > 0, minimum(state.due / bytes_, 1), shuffled)

    def _read_ahead(self, knobs: Knobs, uploads: Array, used: Array) -> tuple[Array, Array]:
        """Returns the bytes fetched, and the connections that were busy with them."""
        world, state = self.world, self.state
        window = knobs.readahead_bytes * world.in_order * (state.loaded > 0)
        fetches = minimum(np.floor(window / self._fetch_bytes), READAHEAD_FETCHES_MAX)
        crowded_s = self._fetch_bytes * (fetches + uploads) / world.link_rate
        fetch_s = maximum(crowded_s, self._fetch_bytes / world.connection_rate)
        fetch_s += world.latency_s + world.queued_bytes * uploads / world.link_rate
        most = fetches * self._fetch_bytes / fetch_s * self._slice_s
        uncached = minimum(window + used, state.epoch_left) - state.due
        room = self._free() + state.fetched
        fetched = _within(minimum(uncached - state.staged, room), 0, most)
        state.fetched = state.fetched - maximum(fetched - self._free(), 0)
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

    def _train(self, knobs: Knobs, active_s: Array, saving_s: Array) -> tuple[Array, Array]:
        """Loads and computes. Returns the seconds of training, and the bytes fetched."""
        world, state = self.world, self.state
        free_s = minimum(active_s - saving_s, state.until_save_s)
        used = world.demand_rate * free_s
        wanted = minimum(self._in_hand_max - state.in_hand + used, state.epoch_left) + TINY
        uploads = state.uploads * world.upload_weight * (state.paced_s <= 0)
        read_ahead, fetches = self._read_ahead(knobs, uploads, used)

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
        self._keep(knobs, loaded, from_due, from_staged, misses)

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
        self._flows["hit_bytes"] += from_due + from_staged
        self._flows["miss_bytes"] += misses
        self._flows["fetched_bytes"] += misses + read_ahead
        self._flows["backing_wait_s"] += samples * backing_s
        self._flows["drive_wait_s"] += samples * drive_s
        return trained_s, misses + read_ahead

    def _keep(self, knobs: Knobs, loaded: Array, due: Array, staged: Array, misses: Array) -> None:
        """Misses are stored while there is room, or drained copies to displace."""
        state = self.state
        state.due, state.reread = state.due - due, state.reread + due
        state.staged = state.staged - staged
        room = minimum(self._clean_limit(knobs) - state.cached, self._free() - self._headroom)
        stored = _within(room + state.drained, staged, staged + misses)
        displaced = _within(stored - maximum(room, 0), 0, state.drained)
        state.drained, state.fetched = state.drained - displaced, state.fetched + stored
        state.loaded, state.epoch_left = state.loaded + loaded, state.epoch_left - loaded
        ends = state.epoch_left < 1
        if ends.any():
            dataset = self.world.dataset_bytes
            samples = state.due + (state.reread + state.fetched) * ends
            state.due, state.drained = (
                minimum(samples, dataset),
                state.drained + maximum(samples - dataset, 0),
            )
            state.reread, state.fetched = state.reread * ~ends, state.fetched * ~ends
            state.epoch_left = where(ends, dataset, state.epoch_left)

    def _drain(self, knobs: Knobs, fetched: Array) -> None:
        """A part that has begun goes to its end, and a save is dirty until all of it is sent."""
        world, state = self.world, self.state
        waiting = maximum(state.dirty - state.sent - state.uploading, 0)
        begun = _within(
            knobs.upload_concurrency - state.uploads,
            0,
            np.ceil(waiting / world.upload_part_bytes - TINY),
        )
        state.uploads = state.uploads + begun
        state.uploading = state.uploading + minimum(begun * world.upload_part_bytes, waiting)

        rate = minimum(state.uploads * world.connection_rate, state.width * world.drive_read_rate)
        most = _within(world.link_rate * self._slice_s - fetched, 0, rate * self._slice_s)
        free = self._free()
        share = world.capacity_bytes * knobs.dirty_share_percent / 100
        is_tight = (free + state.cached < state.dirty) | (
            (state.dirty + state.claimed >= share) & (free < state.dirty / 4 + self._headroom)
        )
        state.paced_s = state.paced_s * ~is_tight
        paced = minimum(state.paced_s / self._slice_s, 1)
        sent = minimum(most * (1 - paced * (1 - BUSY_DRAIN_SHARE)), state.dirty - state.sent)
        state.uploading = maximum(state.uploading - sent, 0)
        state.uploads = state.uploads * (state.uploading > 0.5)
        state.sent = state.sent + sent

        oldest = (
            state.dirty - (np.ceil(state.dirty / self._save_bytes - 1e-6) - 1) * self._save_bytes
        )
        cleaned = minimum(oldest, state.dirty) * (state.sent >= oldest - 0.5)
        state.dirty, state.drained = state.dirty - cleaned, state.drained + cleaned
        state.sent = _within(state.sent - cleaned, 0, state.dirty)
        self._flows["drained_bytes"] += sent
