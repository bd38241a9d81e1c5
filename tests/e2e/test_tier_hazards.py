"""Cases in which the drain, a flush or a request could wait for too little, or for ever."""

import contextlib
import signal

import pytest

from harness import wait_until
from harness.faults import KIB, MIB, flip_byte, succeeded, unique_body
from harness.support import in_background
from harness.tiers import Tiered


def test_a_delete_waits_for_a_put_that_a_reader_holds_back(garage_backing, start_tiered):
    backing, tiered = garage_backing, start_tiered(garage_backing)
    old, new = unique_body(2 * MIB), unique_body(KIB)
    backing.put("latest", old)
    tiered.put("next", new)
    tiered.flush()
    with backing.hold("GET", "latest", answer=True, after=MIB // 2) as gate:
        read = in_background(tiered.get, "latest")
        gate.wait()
        tiered.rename("next", "latest")
        for number in range(5):
            tiered.put("other", b"%d" % number)
            tiered.flush("other")
        assert backing.seen("DELETE", "next") == []
    assert read.result() == old
    tiered.assert_drains_to({"latest": new, "other": b"4"})


def test_a_flush_ends_when_more_keys_are_refused_than_can_be_named(folder_backing, start_tiered):
    tiered = start_tiered(None)
    refused = tiered.put_new("blocked/", [1] * 150)
    free = tiered.put_new("free/", [1, 18 * MIB])
    folder_backing.put("blocked", b"a file in the way")
    tiered.backing = folder_backing
    tiered.set(*folder_backing.settings)
    tiered.flush("free/")
    assert "150 keys cannot be drained" in tiered.flush("blocked/", status=1, timeout=20).stderr
    assert "cannot be drained" in tiered.flush("blocked/00149", status=1, timeout=20).stderr
    folder_backing.delete("blocked")
    tiered.assert_drains_to(refused | free)


def test_a_read_only_store_is_not_given_what_the_bucket_holds(folder_backing, start_tiered):
    tiered = start_tiered(None)
    tiered.put("key", b"local")
    folder_backing.put("key", b"shared")
    refusal = tiered.set(*folder_backing.settings, "write=off", status=2)
    assert "write=off" in refusal.stderr
    assert tiered.get("key") == b"local"
    tiered.delete("key")
    tiered.set(*folder_backing.settings, "write=off")
    assert tiered.get("key") == b"shared"


def test_many_writers_below_a_folder_do_not_lock_out_a_question_about_it(
    folder_backing, start_tiered
):
    tiered = start_tiered(folder_backing)
    folder = "/".join("d" * 40)
    parents = [folder[:size] for size in range(1, len(folder) + 1, 8)]
    with contextlib.ExitStack() as stack:
        requests = [tiered.sign("PUT", f"{folder}/{number}", body=b"x") for number in range(100)]
        requests += [tiered.sign("GET", parent) for parent in parents * 4]
        connections = [stack.enter_context(tiered.server.raw().connect()) for _ in requests]
        tiered.server.freeze()
        for connection, request in zip(connections, requests, strict=True):
            connection.send(request)
        tiered.server.process.send_signal(signal.SIGCONT)
        statuses = [connection.response_head().status for connection in connections]
    assert statuses == [200] * 100 + [404] * len(parents) * 4


def move_in_a_part(tiered, source, key):
    upload = tiered.begin_upload(key)
    headers = {"x-amz-copy-source": f"{tiered.name}/{source}"}
    succeeded(tiered.call("PUT", f"{upload}&partNumber=1", headers))
    tiered.complete(upload, [1])
    tiered.delete(source)


@pytest.mark.parametrize("move", [Tiered.rename, move_in_a_part])
def test_a_damaged_copy_that_is_moved_does_not_become_the_only_one(
    folder_backing, start_tiered, move
):
    tiered, body = start_tiered(folder_backing), unique_body(3 * MIB)
    tiered.put("old", body)
    tiered.flush()
    flip_byte(tiered.server, body, MIB)
    move(tiered, "old", "new")
    tiered.assert_drains_to({"new": body})


def break_connection():
    raise ConnectionAbortedError


def test_keys_whose_connections_always_break_hold_up_no_others(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    with garage_backing.hold("PUT", "bad/") as gate:
        gate.stand = break_connection
        bad = tiered.put_new("bad/", [KIB] * 8)
        good = tiered.put_new("good/", [KIB] * 4)
        tiered.flush("good/")
        wait_until(lambda: len(tiered.report["stuck"]) == len(bad), "the keys to be named")
    tiered.assert_drains_to(bad | good)


def test_a_silent_store_holds_up_no_listing_of_another_bucket(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    local = tiered.server.new_bucket()
    with garage_backing.proxy.hold("GET .*list-type") as gate:
        listings = [tiered.begin("GET", "?list-type=2") for _ in range(16)]
        for _ in range(4):
            gate.wait()
        succeeded(tiered.server.raw().request("GET", f"/{local}?list-type=2"))
        assert not any(listing.done() for listing in listings)
    assert {listing.result().status for listing in listings} == {200}


def test_reading_an_object_leaves_its_listed_time(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    tiered.put("key", b"data")
    tiered.make_cold()

    def listed_time():
        return succeeded(tiered.call("GET", "?list-type=2")).xml.findtext("Contents/LastModified")

    cold = listed_time()
    tiered.get("key")
    assert tiered.report["cached_bytes"] and listed_time() == cold
