"""Clients that race with a drain, a fill and each other. `make test` runs these under TSan too."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from s3_support import race

from harness import wait_until
from harness.clients import assert_same
from harness.faults import KIB, MIB, data_files, succeeded, unique_body
from harness.support import in_background
from harness.tiers import multipart_body

READERS = 16

# Where the drain of "key" is held: its size, the request, and how.
DRAIN_MOMENTS = {
    "in the body": (2 * MIB, "PUT", "key", {"after": MIB}),
    "before the answer": (KIB, "PUT", "key", {"answer": True}),
    "in a part": (None, "PUT", r"key\?", {"after": MIB}),
    "before the completion": (None, "POST", r"key\?.*uploadId", {}),
    "after the completion": (None, "POST", r"key\?.*uploadId", {"answer": True}),
}


@pytest.fixture
def backing(garage_backing):
    return garage_backing


def change(tiered, kind):
    """Overwrites or deletes "key". Returns what the bucket must then hold."""
    if kind == "delete":
        tiered.delete("key")
        return {}
    body = unique_body(MIB + 1)
    tiered.put("key", body)
    return {"key": body}


def test_an_object_that_is_deduplicated_during_its_drain_stays_whole(tiered, backing):
    body = unique_body(MIB)
    tiered.set("dedup=on")
    tiered.put("first", body)
    tiered.flush()
    with backing.hold("PUT", "key", times=1, answer=True) as gate:
        tiered.put("key", body)
        flush = in_background(tiered.flush)
        gate.wait()
        tiered.command("shrink")
    flush.result()
    tiered.assert_drains_to({"first": body, "key": body})
    assert tiered.counter("drained_bytes") == 2 * MIB
    wait_until(lambda: len(data_files(tiered.server, "blobs")) == 1, "the second copy to go")
    assert tiered.fetched_by(tiered.assert_holds, {"first": body, "key": body}) == 0


@pytest.mark.parametrize("kind", ["overwrite", "delete"])
@pytest.mark.parametrize("moment", DRAIN_MOMENTS)
def test_a_change_wins_over_the_drain_under_way(tiered, backing, moment, kind):
    size, method, target, how = DRAIN_MOMENTS[moment]
    with backing.hold(method, target, times=1, **how) as gate:
        tiered.put("key", unique_body(size) if size else multipart_body())
        flush = in_background(tiered.flush)
        gate.wait()
        objects = change(tiered, kind)
        tiered.evict()
        tiered.assert_holds(objects)
    flush.result()
    tiered.assert_drains_to(objects)
    tiered.evict()
    tiered.assert_holds(objects)
    wait_until(lambda: not backing.leftovers(), "the upload to be aborted")


@pytest.mark.parametrize("answer", [False, True])
def test_a_write_wins_over_the_delete_under_way(tiered, backing, answer):
    backing.put("key", b"old")
    with backing.hold("DELETE", "key", answer=answer, times=1) as gate:
        tiered.delete("key")
        gate.wait()
        assert tiered.status_of("GET", "key") == 404
        objects = change(tiered, "overwrite")
        tiered.assert_holds(objects)
    tiered.assert_drains_to(objects)


def test_a_completion_whose_answer_is_lost_counts_once(tiered, backing):
    body = multipart_body()
    with backing.hold("POST", r"key\?.*uploadId", answer=True, times=1) as gate:
        tiered.put("key", body)
        flush = in_background(tiered.flush)
        gate.wait()
        wait_until(lambda: not backing.leftovers(), "Garage to complete the upload")
        gate.cut()
    flush.result()
    tiered.assert_drains_to({"key": body})
    assert backing.proxy.sent < 1.1 * len(body)


@pytest.mark.parametrize("size", [600 * KIB, 12 * MIB])
@pytest.mark.parametrize("kind", ["overwrite", "delete"])
def test_a_change_wins_over_a_cold_read_and_lets_it_finish(tiered, backing, kind, size):
    old = unique_body(size)
    backing.put("key", old)
    with backing.hold("GET", "key", answer=True, after=100 * KIB) as gate:
        reading = tiered.begin("GET", "key")
        gate.wait()
        objects = change(tiered, kind)
        tiered.assert_holds(objects)
    assert_same(succeeded(reading.result()).body, old)
    tiered.assert_drains_to(objects)


@pytest.mark.parametrize("kind", ["overwrite", "delete"])
def test_a_fill_that_outlasts_a_change_and_its_eviction_is_not_kept(tiered, backing, kind):
    backing.put("key", unique_body(600 * KIB))
    with backing.hold("GET", "key", answer=True, after=100 * KIB, times=1) as gate:
        prefetch = in_background(tiered.prefetch, status=None)
        gate.wait()
        objects = change(tiered, kind)
        tiered.make_cold()
    prefetch.result()
    assert tiered.status_of("HEAD", "key") == (200 if objects else 404)
    tiered.assert_drains_to(objects)


def test_a_read_never_mixes_two_versions_of_another_node(tiered, backing):
    old, new = unique_body(20 * MIB), unique_body(20 * MIB)
    backing.put("key", old)
    assert tiered.get_range("key", 0, KIB) == old[:KIB]
    with backing.hold("GET", "key") as gate, tiered.server.raw().connect() as connection:
        connection.send(tiered.sign("GET", "key"))
        gate.wait()
        backing.put("key", new)
        gate.open()
        response = connection.response_head()
        received = bytearray()
        with contextlib.suppress(ConnectionResetError):
            size = int(response.headers["content-length"])
            while len(received) < size and (more := connection.reader.read1(MIB)):
                received += more
    assert response.status == 503 or old.startswith(received) or received == new
    assert_same(tiered.get("key"), new)


def test_a_range_beside_a_stale_piece_is_of_the_new_version(tiered, backing):
    old, new = unique_body(20 * MIB), unique_body(20 * MIB)
    backing.put("key", old)
    assert tiered.get_range("key", 0, KIB) == old[:KIB]
    backing.put("key", new)
    assert tiered.get_range("key", 15 * MIB, KIB) == new[15 * MIB : 15 * MIB + KIB]
    assert tiered.get_range("key", 0, KIB) == new[:KIB]


@pytest.mark.parametrize("size", [100 * KIB, 20 * MIB])
def test_cold_readers_share_one_fetch(tiered, backing, size):
    body = unique_body(size)
    backing.put("model", body)
    with backing.hold("GET", "model", answer=True) as gate, contextlib.ExitStack() as stack:
        connections = [stack.enter_context(tiered.server.raw().connect()) for _ in range(READERS)]
        for connection in connections:
            connection.send(tiered.sign("GET", "model"))
        gate.wait()
        gate.open()
        with ThreadPoolExecutor(READERS) as pool:
            assert all(pool.map(lambda one: one.response().body == body, connections))
    assert backing.proxy.received <= 1.05 * size + READERS * KIB


def test_a_reader_that_leaves_does_not_fail_those_that_share_its_fetch(tiered, backing):
    body = unique_body(3 * MIB)
    backing.put("model", body)
    gate = backing.hold("GET", "model", answer=True, after=10 * KIB)
    with gate, tiered.server.raw().connect() as first:
        first.send(tiered.sign("GET", "model"))
        gate.wait()
        second = tiered.begin("GET", "model")
    assert_same(succeeded(second.result()).body, body)


@pytest.mark.parametrize("write", ["back", "through"])
def test_one_of_many_conditional_writers_wins(backing, start_tiered, write):
    tiered = start_tiered(backing, f"write={write}")
    backing.put("cold", b"old")
    objects = {}
    conditions = {"new": {"if-none-match": "*"}, "cold": {"if-match": tiered.etag("cold")}}
    for key, condition in conditions.items():
        requests = [tiered.sign("PUT", key, condition, unique_body(KIB)) for _ in range(8)]
        statuses = [response.status for response in race(tiered.server.raw(), requests)]
        assert statuses.count(200) == 1 and set(statuses) <= {200, 409, 412}
        objects[key] = requests[statuses.index(200)].body
    tiered.assert_drains_to(objects)


def churn(tiered, name, steps):
    """Changes keys of its own at random, and must always read what it last wrote."""
    chance, objects = random.Random(name), {}
    for _ in range(steps):
        key, other = (f"{name}/{number}" for number in chance.sample(range(4), 2))
        action = chance.choice(["put", "put", "delete", "copy", "rename", "get", "get"])
        if action == "put":
            objects[key] = unique_body(chance.choice([0, KIB, 100 * KIB, MIB + 1]))
            tiered.put(key, objects[key])
        elif action == "delete":
            objects.pop(key, None)
            tiered.delete(key)
        elif key not in objects:
            assert tiered.status_of("GET", key) == 404
        elif action == "get":
            assert_same(tiered.get(key), objects[key])
        else:
            getattr(tiered, action)(key, other)
            objects[other] = objects[key] if action == "copy" else objects.pop(key)
        page = succeeded(tiered.call("GET", f"?prefix={name}/")).xml
        sizes = {one.findtext("Key"): int(one.findtext("Size")) for one in page.iter("Contents")}
        assert sizes == {key: len(body) for key, body in objects.items()}
    return objects


@pytest.mark.parametrize("steps", [50, pytest.param(3000, marks=pytest.mark.soak)])
@pytest.mark.parametrize(
    ("kind", "write", "io"),
    [("garage", "back", "uring"), ("folder", "back", "epoll"), ("folder", "through", "uring")],
)
def test_clients_read_their_writes_among_drains_and_evictions(
    request, start_tiered, kind, write, io, steps
):
    tiered = start_tiered(request.getfixturevalue(f"{kind}_backing"), f"write={write}", io=io)
    clients = [in_background(churn, tiered, f"client{number}", steps) for number in range(4)]
    while not all(client.done() for client in clients):
        tiered.flush()
        tiered.evict()
    tiered.assert_drains_to({key: body for one in clients for key, body in one.result().items()})
