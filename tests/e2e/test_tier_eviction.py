"""Under --disk, copies make way, writers wait for the drain, and an only copy always stays."""

import random

import pytest
from s3_support import outcome

from harness import wait_until
from harness.clients import assert_same
from harness.faults import KIB, MIB, PART_MIN, Bucket, data_files, unique_body
from harness.support import in_background

pytestmark = pytest.mark.takes_turns("backing", "put")

DISK = 128 * MIB
FLAGS = ("--disk", DISK)
SAMPLE = 2 * MIB


@pytest.fixture
def tiered(backing, start_tiered):
    return start_tiered(backing, flags=FLAGS)


@pytest.fixture
def on_folder(folder_backing, start_tiered):
    return start_tiered(folder_backing, flags=FLAGS)


def assert_within_the_limit(server):
    assert sum((data_files(server, "blobs") | data_files(server, "packs")).values()) <= DISK


def lay_out(backing, prefix, count, size=SAMPLE):
    objects = {f"{prefix}{number:03}": unique_body(size) for number in range(count)}
    for key, body in objects.items():
        backing.put(key, body)
    return objects


def read_all(tiered, objects):
    assert [key for key, body in objects.items() if tiered.get(key) != body] == []


def test_more_than_the_drives_hold_is_written_and_read(tiered):
    local = Bucket(tiered.server)
    only_copies = local.put_new("key", [KIB, 8 * MIB])
    writers = [in_background(tiered.put_new, f"{n}/", [4 * MIB, 300 * KIB] * 8) for n in range(4)]
    objects = {key: body for writer in writers for key, body in writer.result().items()}
    assert sum(map(len, objects.values())) > DISK
    assert_within_the_limit(tiered.server)

    tiered.assert_drains_to(objects)
    assert_within_the_limit(tiered.server)
    tiered.server.restart()
    local.assert_holds(only_copies)


def test_small_objects_make_way_too(on_folder):
    objects = on_folder.put_new("key", [700 * KIB] * 200)
    assert_within_the_limit(on_folder.server)
    on_folder.assert_drains_to(objects)


def put_plain(tiered, key):
    body = unique_body(2 * PART_MIN)
    tiered.put(key, body)
    return body


def put_in_parts(tiered, key):
    parts = [unique_body(PART_MIN), unique_body(PART_MIN)]
    tiered.put_parts(key, parts)
    return b"".join(parts)


@pytest.mark.parametrize("put", [put_plain, put_in_parts])
def test_a_writer_waits_for_a_slow_drain(garage_backing, start_tiered, put):
    tiered = start_tiered(garage_backing, flags=FLAGS)
    keys = [f"key{number}" for number in range(16)]
    with garage_backing.hold("PUT", "key"):
        writer = in_background(lambda: {key: put(tiered, key) for key in keys})
        wait_until(lambda: tiered.counter("room_waits") or writer.done(), "the writer to wait")
        assert not writer.done(), writer.exception()
        assert tiered.report["dirty_bytes"] >= 40 * MIB and tiered.counter("evicted_bytes") == 0
        assert_within_the_limit(tiered.server)
    tiered.assert_drains_to(writer.result())


def test_sigterm_ends_a_wait_for_room(folder_backing, start_tiered):
    tiered = start_tiered(folder_backing, flags=(*FLAGS, "--stop-timeout", "100ms"))
    objects = {}

    def write():
        for key in map(str, range(100)):
            objects[key] = put_plain(tiered, key)

    with folder_backing.outage():
        writer = in_background(write)
        wait_until(lambda: tiered.counter("room_waits") or writer.done(), "the drives to fill")
        tiered.server.process.terminate()
        tiered.server.process.wait(10)
        assert tiered.server.wait() == 0
        assert isinstance(writer.exception(), ConnectionError | AssertionError)
    tiered.server.start()
    tiered.assert_drains_to(objects)


@pytest.mark.soak
def test_drives_that_fill_during_an_outage_refuse_writes_and_lose_nothing(tiered, backing):
    objects = {}
    with backing.outage():
        while True:
            key, body = f"key{len(objects)}", unique_body(4 * MIB)
            with tiered.server.raw().connect() as connection:
                connection.socket.settimeout(120)
                connection.send(tiered.sign("PUT", key, body=body))
                if (response := connection.response()).status != 200:
                    break
            objects[key] = body
        assert response.status == 503
        read_all(tiered, objects)
    tiered.assert_drains_to(objects)


def test_a_local_bucket_gets_room_from_copies_and_never_from_itself(on_folder):
    copies = lay_out(on_folder.backing, "copy", 20)
    read_all(on_folder, copies)
    local, only_copies = Bucket(on_folder.server), {}
    while True:
        key, body = f"key{len(only_copies)}", unique_body(SAMPLE)
        if (response := local.try_put(key, body)).status != 200:
            break
        only_copies[key] = body
    assert outcome(response) == (507, "InsufficientStorage")
    assert on_folder.report["cached_bytes"] <= 2 * SAMPLE

    # With no room at all, reads pass through.
    read_all(on_folder, copies | lay_out(on_folder.backing, "large", 1, 20 * MIB))
    local.assert_holds(only_copies)


def test_an_object_larger_than_the_drives_is_read(on_folder):
    body = unique_body(20 * MIB) * 7
    on_folder.backing.put("huge", body)
    assert_same(on_folder.get("huge"), body)
    assert_within_the_limit(on_folder.server)
    assert on_folder.counter("fetched_bytes") <= 1.05 * len(body)


def test_an_object_larger_than_the_drives_is_refused_at_once(on_folder):
    with on_folder.server.raw().connect() as connection:
        headers = {"content-length": 2 * DISK, "expect": "100-continue"}
        connection.send(on_folder.sign("PUT", "huge", headers).head())
        assert outcome(connection.response()) == (507, "InsufficientStorage")


def test_shuffled_epochs_keep_a_stable_part_of_the_dataset(on_folder):
    samples = list(lay_out(on_folder.backing, "sample", 100).items())
    chance = random.Random(1)
    read_all(on_folder, dict(samples))
    cached = on_folder.report["cached_bytes"]
    assert DISK * 2 / 3 < cached < DISK
    for _ in range(2):
        chance.shuffle(samples)
        fetched = on_folder.fetched_by(read_all, on_folder, dict(samples))
        # LRU would hit a third of it. The headroom, which turns over, is a fifth of these drives.
        assert len(samples) * SAMPLE - fetched >= 0.6 * cached


def test_a_checkpoint_burst_leaves_the_hot_set(on_folder):
    hot = lay_out(on_folder.backing, "hot", 8)
    for _ in range(3):
        read_all(on_folder, hot)
    on_folder.put_new("checkpoint", [8 * MIB] * 16)
    on_folder.flush()
    assert on_folder.counter("evicted_bytes") > 0
    assert on_folder.fetched_by(read_all, on_folder, hot) == 0


def test_a_pin_outlasts_pressure_and_a_restart_until_it_is_evicted(on_folder):
    pinned = lay_out(on_folder.backing, "model/", 2, 10 * MIB)
    others = lay_out(on_folder.backing, "other/", 36)
    on_folder.prefetch("model/", "--pin")
    on_folder.server.restart()
    for _ in range(2):
        read_all(on_folder, others)
    on_folder.put_new("checkpoint", [8 * MIB] * 9)
    assert on_folder.report["pinned_bytes"] == 20 * MIB
    assert on_folder.fetched_by(read_all, on_folder, pinned) == 0

    on_folder.evict("model/")
    assert on_folder.report["pinned_bytes"] == 0
    assert on_folder.fetched_by(read_all, on_folder, pinned) == 20 * MIB
