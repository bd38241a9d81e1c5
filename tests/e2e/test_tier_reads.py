"""Reads of what the drives lack, hold an old copy of, or hold damaged."""

import random

import pytest

from harness import wait_until
from harness.clients import assert_same
from harness.faults import KIB, MIB, Bucket, flip_byte, succeeded, unique_body

pytestmark = pytest.mark.takes_turns("backing")

PIECE_MAX = 8 * MIB


def test_ranges_of_a_huge_file_fetch_little(folder_backing, start_tiered):
    tiered = start_tiered(folder_backing)
    marks = {0: unique_body(KIB), (5 << 30) - 100: unique_body(KIB), 1 << 40: unique_body(KIB)}
    with (folder_backing.path / "huge").open("wb") as file:
        for offset, mark in marks.items():
            file.seek(offset)
            file.write(mark)
    for offset, mark in marks.items():
        assert tiered.get_range("huge", offset, KIB) == mark
    assert succeeded(tiered.call("GET", "huge", {"range": "bytes=-1024"})).body == marks[1 << 40]
    assert tiered.counter("fetched_bytes") <= 4 * MIB


def test_ranges_of_a_large_object_take_little_from_garage(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    body = unique_body(20 * MIB) * 3
    garage_backing.put("large", body)
    for offset in (41 * MIB + 5, 7 * MIB - 10, len(body) - KIB) * 2:
        assert tiered.get_range("large", offset, KIB) == body[offset : offset + KIB]
    assert garage_backing.proxy.received < 5 * MIB


def test_ranges_in_any_order_fetch_each_byte_once(tiered, backing):
    body, chance = unique_body(19 * MIB + 123), random.Random(1)
    backing.put("key", body)
    for _ in range(12):
        start, size = chance.randrange(len(body)), chance.choice([1, 70 * KIB, 2 * MIB + 1])
        assert_same(tiered.get_range("key", start, size), body[start : start + size])
    assert tiered.status_of("GET", "key", {"range": f"bytes={len(body)}-"}) == 416
    assert_same(tiered.get("key"), body)
    assert tiered.counter("fetched_bytes") == len(body)

    wait_until(lambda: tiered.report["cached_bytes"] == len(body), "the pieces to be kept")
    tiered.server.restart()
    assert_same(tiered.get("key"), body)
    assert tiered.counter("fetched_bytes") == 0


def test_the_first_bytes_do_not_wait_for_the_last(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    body = unique_body(20 * MIB)
    garage_backing.put("key", body)
    first = garage_backing.hold("GET", "key", answer=True, after=PIECE_MAX + MIB, times=1)
    with tiered.server.raw().connect() as connection:
        with first, garage_backing.hold("GET", "key"):
            connection.send(tiered.sign("GET", "key"))
            assert connection.response_head().status == 200
            start = connection.read(KIB)
        assert_same(start + connection.read(len(body) - KIB), body)


def test_a_fetch_that_breaks_off_goes_on(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    body = unique_body(3 * MIB)
    garage_backing.put("key", body)
    with garage_backing.hold("GET", "key", answer=True, after=300 * KIB, times=1) as gate:
        reading = tiered.begin("GET", "key")
        gate.wait()
        gate.cut()
        assert_same(succeeded(reading.result()).body, body)


def test_a_copy_is_trusted_until_revalidate_has_passed(backing, start_tiered):
    old = {"small": unique_body(KIB), "large": unique_body(10 * MIB), "gone": b"soon"}
    new = {key: unique_body(len(old[key])) for key in ("small", "large")}
    for key, body in old.items():
        backing.put(key, body)
    tiered = start_tiered(backing, "revalidate=1h")
    tiered.put("ours", b"drained")
    tiered.prefetch()
    tiered.flush()

    new["ours"] = b"another"
    for key, body in new.items():
        backing.put(key, body)
    backing.delete("gone")
    for setting in ("1h", "never"):
        tiered.set(f"revalidate={setting}")
        assert_same({key: tiered.get(key) for key in old}, old)
        assert tiered.get("ours") == b"drained"

    tiered.set("revalidate=200ms")
    wait_until(lambda: tiered.get("small") == new["small"], "the copy to be revalidated")
    tiered.set("revalidate=0")
    assert tiered.status_of("GET", "gone") == 404
    tiered.assert_holds(new)
    assert tiered.fetched_by(tiered.assert_holds, new) == 0


@pytest.mark.parametrize("origin", ["drained", "fetched"])
def test_a_flipped_byte_in_a_copy_heals(tiered, backing, origin):
    objects = {"small": unique_body(200 * KIB), "large": unique_body(9 * MIB)}
    for key, body in objects.items():
        (tiered if origin == "drained" else backing).put(key, body)
    tiered.flush()
    tiered.prefetch()
    tiered.server.stop()
    for body in objects.values():
        flip_byte(tiered.server, body, 150 * KIB)
    tiered.server.start()

    tiered.assert_holds(objects)
    assert tiered.counter("healed_copies") == len(objects)
    tiered.assert_holds(objects)
    assert tiered.fetched_by(tiered.assert_holds, objects) == 0
    assert tiered.server.run_json("status")["damaged"] == []


@pytest.mark.soak
def test_damage_that_cannot_heal_does_not_block_the_rest(folder_backing, start_tiered):
    tiered = start_tiered(folder_backing, flags=("--scrub-rate", "off"))
    local = Bucket(tiered.server)
    lost = local.put_new("lost", [100] * 65)  # more than one round heals
    copies = tiered.put_new("copy", [100])
    tiered.flush()
    for body in (lost | copies).values():
        flip_byte(tiered.server, body, 90)
    tiered.server.run("controller", "knob", "scrub_bytes_per_second=16MiB")

    wait_until(lambda: tiered.counter("healed_copies") == 1, "the copy to be dropped", 60)
    tiered.assert_holds(copies)
    for key in lost:
        local.delete(key)


def test_a_damaged_dirty_object_is_never_drained(tiered, backing):
    backing.put("victim", b"the old version")
    with backing.outage():
        body = unique_body(9 * MIB)
        tiered.put("victim", body)
        others = tiered.put_new("other", [KIB, 2 * MIB])
        tiered.server.stop()
        flip_byte(tiered.server, body, 8 * MIB)
    tiered.server.start()

    tiered.flush(status=1)
    assert [entry["key"] for entry in tiered.report["stuck"]] == ["victim"]
    assert_same(backing.objects(), others | {"victim": b"the old version"})
    tiered.put("victim", b"written again")
    tiered.assert_drains_to(others | {"victim": b"written again"})
    assert backing.leftovers() == []
