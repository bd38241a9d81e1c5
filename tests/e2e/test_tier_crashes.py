"""A node that dies in the middle of a drain or a fill picks up after itself."""

import contextlib
import signal

import pytest

from harness import wait_until
from harness.backing import FolderBacking
from harness.clients import assert_same
from harness.faults import KIB, MIB, unique_body
from harness.model import Writer
from harness.support import in_background
from harness.tiers import Tiered, multipart_body, stop_and_check
from harness.volumes import machine

TRIES_MAX = 20

# The request that is held when the node dies.
MOMENTS = {
    "in a part": ("PUT", r"large\?", {"after": MIB}),
    "before the completion": ("POST", r"large\?.*uploadId", {}),
    "after the completion": ("POST", r"large\?.*uploadId", {"answer": True}),
    "after the creation": ("POST", r"large\?uploads", {"answer": True}),
}


def change_some(tiered):
    """Leaves keys in each state. Returns what the bucket then holds."""
    for key in ("overwritten", "deleted", "theirs"):
        tiered.backing.put(key, b"old")
    objects = tiered.put_new("drained", [KIB, 2 * MIB]) | {"theirs": b"old", "overwritten": b"new"}
    tiered.flush()
    tiered.delete("deleted")
    tiered.put("overwritten", b"new")
    return objects | tiered.put_new("dirty", [0, KIB, 2 * MIB])


def die_in_an_upload(tiered, die, moment="in a part"):
    method, target, how = MOMENTS[moment]
    gate = tiered.backing.hold(method, target, **how)
    body = multipart_body()
    tiered.put("large", body)
    gate.wait()
    die()
    gate.cut()
    return body


def die_with_a_temporary_file(tiered, die):
    """Freezes the server as soon as one shows, and tries again if the drain was quicker."""
    process, backing = tiered.server.process, tiered.backing
    for _ in range(TRIES_MAX):
        body = multipart_body()
        tiered.put("large", body)
        while not backing.leftovers() and tiered.report["dirty_keys"]:
            pass
        tiered.server.freeze()
        if backing.leftovers():
            die()
            return body
        process.send_signal(signal.SIGCONT)
    pytest.fail("no drain was caught with a temporary file")


def die_in_mid_drain(tiered, die):
    if isinstance(tiered.backing, FolderBacking):
        return die_with_a_temporary_file(tiered, die)
    return die_in_an_upload(tiered, die)


def assert_recovers(tiered, objects):
    tiered.assert_drains_to(objects)
    wait_until(lambda: not tiered.backing.leftovers(), "what the drain left to be removed")
    tiered.evict()
    tiered.assert_holds(objects)


@pytest.mark.parametrize("moment", MOMENTS)
def test_sigkill_in_an_upload_to_garage(garage_backing, start_tiered, moment):
    tiered = start_tiered(garage_backing)
    objects = change_some(tiered)
    objects["large"] = die_in_an_upload(tiered, tiered.server.kill, moment)
    tiered.server.start()
    assert_recovers(tiered, objects)


def test_sigkill_in_a_write_to_a_folder(folder_backing, start_tiered):
    tiered = start_tiered(folder_backing)
    objects = change_some(tiered)
    objects["large"] = die_with_a_temporary_file(tiered, tiered.server.kill)
    tiered.server.start()
    assert_recovers(tiered, objects)


def test_what_a_killed_drain_left_goes_though_the_key_is_deleted(tiered, backing):
    die_in_mid_drain(tiered, tiered.server.kill)
    assert backing.leftovers()
    with backing.outage():
        tiered.server.start()
        tiered.delete("large")
    # A folder's temporary files go with the node's next write there.
    assert_recovers(tiered, tiered.put_new("later", [1]))


def test_sigkill_in_a_write_through(garage_backing, start_tiered):
    """The write was never acknowledged, but the node and the store must agree on it."""
    tiered = start_tiered(garage_backing, "write=through")
    tiered.put("large", b"old")
    with garage_backing.hold("PUT", r"large\?", after=MIB) as gate:
        writing = tiered.begin("PUT", "large", body=multipart_body())
        gate.wait()
        tiered.server.kill()
        gate.cut()
    assert writing.exception()
    tiered.server.start()
    assert_recovers(tiered, {"large": b"old"})


def test_sigkill_in_a_fill(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    body = unique_body(20 * MIB)
    garage_backing.put("key", body)
    tiered.get_range("key", 0, KIB)
    with garage_backing.hold("GET", "key", answer=True, after=900 * KIB) as gate:
        reading = tiered.begin("GET", "key")
        gate.wait()
        tiered.server.kill()
    assert reading.exception()
    tiered.server.start()
    assert_same(tiered.get("key"), body)


@pytest.mark.parametrize(("kind", "file_system"), [("garage", "xfs"), ("folder", "ext4")])
def test_a_power_cut_in_mid_drain(request, start_server, tmp_path, kind, file_system):
    backing = request.getfixturevalue(f"{kind}_backing")
    with machine(start_server, tmp_path, file_system) as host:
        tiered = Tiered(host.serve(), backing)
        objects = change_some(tiered)
        objects["large"] = die_in_mid_drain(tiered, host.cut_power)
        host.boot()
        assert_recovers(tiered, objects)
        stop_and_check(host.server)


@contextlib.contextmanager
def node_and_filer(start_server, folder, file_system):
    """A server and a folder on a volume of its own, which lose their power together."""
    with machine(start_server, folder, file_system, drives=2) as host:
        shared = host.volumes.pop()
        host.serve()
        host.volumes.append(shared)
        yield host, FolderBacking(shared.path / "shared")


@pytest.mark.parametrize("file_system", ["xfs", "ext4"])
def test_what_was_flushed_survives_a_power_cut_of_the_folder(start_server, tmp_path, file_system):
    with node_and_filer(start_server, tmp_path, file_system) as (host, backing):
        tiered = Tiered(host.server, backing)
        objects = {}
        # One change at a time, so that no other's sync stands in for a missing one.
        for key, size in [("new/folder/key", KIB), ("new/folder/key", 2 * MIB), ("top", 1)]:
            objects[key] = unique_body(size)
            tiered.put(key, objects[key])
            etag = tiered.etag(key)
            tiered.make_cold()
            host.cut_power()
            host.boot()
            assert_same(backing.objects(), objects)
            assert tiered.etag(key) == etag
        tiered.delete("new/folder/key")
        tiered.flush()
        host.cut_power()
        host.boot()
        tiered.assert_drains_to({"top": objects["top"]})
        stop_and_check(host.server)


@pytest.mark.parametrize("cuts", [2, pytest.param(60, marks=pytest.mark.soak)])
def test_power_cuts_among_random_changes(start_server, tmp_path, cuts):
    with node_and_filer(start_server, tmp_path, "xfs") as (host, backing):
        writer = Writer(host, seed=5)
        tiered = writer.bucket = Tiered(host.server, backing)
        for _ in range(cuts):
            goal = writer.tally["acknowledged"] + 30
            running = in_background(writer.run_until_cut)
            while writer.tally["acknowledged"] < goal and not running.done():
                tiered.flush()
                tiered.evict()
            host.cut_power()
            running.result()
            host.boot()
            writer.check()
        assert_recovers(
            tiered, {key: writer.state["object", key] for key in writer.names("object")}
        )
        stop_and_check(host.server)
