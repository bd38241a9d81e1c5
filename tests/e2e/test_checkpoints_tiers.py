"""The backing store never shows a marker over a checkpoint that is not whole."""

import contextlib
import itertools
import re

import pytest

from harness import wait_until
from harness.checkpoints import SHARDS, Checkpoints, inside, state
from harness.tiers import stop_and_check
from harness.volumes import SERVER_FLAGS

pytestmark = pytest.mark.takes_turns("backing")


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server()


@pytest.fixture
def start(server):
    """start(backing, keep, *settings): a bucket, which leaves the backing store in the end."""
    with contextlib.ExitStack() as stack:

        def start(backing, *settings):
            bucket = Checkpoints(server, *settings, backing=backing)
            stack.callback(bucket.set, "backing=", "--force")
            return bucket

        yield start


def changes(backing):
    """What Stoker has asked an S3 store to change, as ("PUT", key) and the like."""
    found = (re.match(r"(PUT|DELETE) /[^/]*/(run/[^?]*)", one) for one in backing.proxy.requests)
    return [match.groups() for match in found if match]


def test_a_marker_waits_for_its_shards(garage_backing, start):
    bucket = start(garage_backing)
    with garage_backing.hold("PUT", f"run/./{SHARDS[1]}") as gate:
        objects = bucket.save("run/1", 1)
        bucket.write("run/2", state(2), [".metadata", *SHARDS])
        bucket.await_listed("run/2", "run/1")
        gate.wait()
        bucket.put("run/later", b"")
        wait_until(lambda: "run/later" in garage_backing.objects(), "the drain to pass by")
        assert [one["drained"] for one in bucket.described().values()] == [False, False]
        assert not garage_backing.seen("PUT", r"run/./\.metadata(\?|$)")
    bucket.assert_drains_to(objects | inside("run/2", state(2)) | {"run/later": b""})
    assert [one["drained"] for one in bucket.described().values()] == [True, True]


def test_a_stuck_shard_holds_its_marker_back_and_a_flush_ends(folder_backing, start):
    bucket = start(folder_backing)
    with folder_backing.outage():
        objects = bucket.save("run/1", 1)
        folder_backing.put(f"run/1/{SHARDS[1]}/in-the-way", b"")
    bucket.await_backing()
    assert SHARDS[1] in bucket.flush(status=1).stderr
    reasons = {one["key"]: one["reason"] for one in bucket.report["stuck"]}
    assert reasons["run/1/.metadata"] == f"it waits for run/1/{SHARDS[1]}"
    assert "run/1/.metadata" not in folder_backing.objects()
    folder_backing.delete(f"run/1/{SHARDS[1]}/in-the-way")
    (folder_backing.path / "run/1" / SHARDS[1]).rmdir()
    bucket.assert_drains_to(objects)


def test_the_marker_of_a_killed_copy_is_never_drained(backing, start):
    bucket = start(backing)
    bucket.save("run/last", 1)
    bucket.flush()
    bucket.write("run/last", state(2), [".metadata", SHARDS[0]])
    bucket.flush(status=1)
    assert "not whole" in bucket.report["stuck"][0]["reason"]
    stored = backing.objects()
    assert "run/last/.metadata" not in stored
    assert inside(bucket.latest(), state(1)).items() <= stored.items()
    bucket.write("run/last", state(2), SHARDS[1:])
    bucket.await_holding(inside("run/last", state(2)))
    bucket.assert_drains_to(inside("run/last", state(2)))


@pytest.mark.parametrize("evicted", [False, True])
@pytest.mark.parametrize("write", ["back", "through"])
def test_an_overwrite_drains_the_copy_then_drops_the_old_marker_then_sends_shards(
    garage_backing, start, write, evicted
):
    bucket = start(garage_backing, "1", f"write={write}")
    bucket.save("run/last", 1)
    bucket.make_cold() if evicted else bucket.flush()
    garage_backing.proxy.requests.clear()
    with garage_backing.hold("PUT", r"run/last\.kept") as gate:
        if write == "through":
            gate.open()
        objects = bucket.save("run/last", 2)
    bucket.await_holding(objects)
    bucket.assert_drains_to(objects)

    order = [
        (verb, re.sub(r"last\.kept-\d+", "copy", key)) for verb, key in changes(garage_backing)
    ]

    def at(verb, folder, names):
        return [order.index((verb, f"run/{folder}/{name}")) for name in names]

    steps = [
        at("PUT", "copy", SHARDS),
        at("PUT", "copy", [".metadata"]),
        at("DELETE", "last", [".metadata"]),
        at("PUT", "last", SHARDS),
        at("PUT", "last", [".metadata"]),
        at("DELETE", "copy", SHARDS),
    ]
    assert all(max(first) < min(then) for first, then in itertools.pairwise(steps)), order


def test_the_last_drained_checkpoint_is_pruned_only_after_the_next_and_marker_first(
    garage_backing, start
):
    bucket = start(garage_backing, "1")
    bucket.save("run/1", 1)
    bucket.make_cold()
    garage_backing.proxy.requests.clear()
    with garage_backing.hold("PUT", f"run/3/{SHARDS[0]}") as gate:
        objects = bucket.save("run/3", 3)
        gate.wait()
        bucket.await_pass()
        assert bucket.listed("run") == ["run/3", "run/1"]
    bucket.await_holding(objects)
    bucket.assert_drains_to(objects)
    deleted = [key for verb, key in changes(garage_backing) if verb == "DELETE" and "/1/" in key]
    assert deleted[0] == "run/1/.metadata" and len(deleted) == 4


def test_what_another_node_wrote_is_listed_protected_and_pruned(backing, start):
    bucket = start(backing, "2")
    bucket.listed()
    for step in (1, 2, 3):
        for key, body in inside(f"run/{step}", state(step)).items():
            backing.put(key, body)
    backing.delete(f"run/3/{SHARDS[0]}")
    assert bucket.listed("run") == ["run/2", "run/1"]

    bucket.write("run/2", state(4), SHARDS[:1])
    assert bucket.load("run/2") is None
    assert bucket.load(bucket.latest("run")) == 2
    bucket.save("run/2", 4)
    bucket.save("run/5", 5)
    bucket.await_listed("run/5", "run/2")
    bucket.flush()
    backing.delete(f"run/5/{SHARDS[2]}")
    assert bucket.latest("run") == "run/2"


def test_a_run_that_is_cloned_keeps_its_order(folder_backing, start, server):
    bucket = start(folder_backing)
    for step in (9, 2, 10):
        bucket.save(f"run/{step}", step)
    server.run("clone", f"s3://{bucket.name}/run/", f"s3://{bucket.name}/fork/")
    wait_until(lambda: bucket.listed("fork") == ["fork/10", "fork/2", "fork/9"], "the order")


def test_the_first_search_of_one_bucket_holds_up_no_other(garage_backing, start, server):
    other = Checkpoints(server, "1")
    other.await_pass()
    searched = start(garage_backing, "off")
    with garage_backing.proxy.hold(f"GET /{garage_backing.bucket}.*list-type") as gate:
        searched.set("keep-checkpoints=1")
        gate.wait()
        other.save("run/1", 1)
        other.await_holding(other.save("run/2", 2))


def test_saves_and_overwrites_go_on_through_an_outage_and_a_restart(folder_backing, start_server):
    server = start_server(*SERVER_FLAGS)
    bucket = Checkpoints(server, "1", backing=folder_backing)
    bucket.save("run/last", 1)
    bucket.flush()
    assert bucket.listed() == ["run/last"]  # until the first search has ended, an outage is a 503
    with folder_backing.outage():
        bucket.save("run/last", 2)
        bucket.write("run/last", state(3), SHARDS[:1])
        server.kill()
        server.start()
        assert bucket.load(bucket.latest("run")) == 2
        objects = bucket.save("run/last", 3)
    bucket.await_backing()
    bucket.await_holding(objects)
    bucket.assert_drains_to(objects)
    stop_and_check(server)
