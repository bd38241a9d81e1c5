"""With one of several drives dead, the server says so, and serves and stores on the rest."""

import pytest

from harness import StartError, wait_until
from harness.faults import KIB, MIB, Bucket, assert_unreadable, data_files, unique_body
from harness.volumes import FILE_SYSTEMS, SERVER_FLAGS, machine

pytestmark = pytest.mark.takes_turns("io")

SIZES = [10 * KIB] * 6 + [MIB] * 6


def lying_on(server, drive, objects):
    files = data_files(server, "blobs") | data_files(server, "packs")
    heads = b"".join(path.read_bytes()[:MIB] for path in files if drive in path.parents)
    found = {key for key, body in objects.items() if body[:64] in heads}
    assert {len(objects[key]) for key in found} == set(SIZES) and found != set(objects)
    return found


def assert_serves_the_rest(bucket, objects, lost):
    """What is out of reach is an error, never a missing key: a sync tool would delete its copy."""
    assert bucket.sizes().keys() == objects.keys()
    for key, body in objects.items():
        if key in lost:
            assert_unreadable(bucket, key, body)
        else:
            assert bucket.get(key) == body


def states(server):
    status = server.run_json("status")
    found = [drive["state"] for drive in status["drives"]]
    assert status["degraded"] == (set(found) != {"working"})
    return found


def take_away(drive, how):
    """Returns what brings it back."""
    aside = drive.rename(drive.with_name("aside"))
    if how == "empty":
        drive.mkdir()
    elif how == "unreadable":
        drive.symlink_to(drive)  # permissions would not stop root

    def bring_back():
        if how == "empty":
            drive.rmdir()  # fails if the mount point was formatted
        elif how == "unreadable":
            drive.unlink()
        assert not drive.exists()
        aside.rename(drive)

    return bring_back


@pytest.mark.parametrize("how", ["gone", "empty", "unreadable"])
def test_the_server_starts_without_a_drive_and_takes_it_back(start_server, how):
    server = start_server(*SERVER_FLAGS, drives=3)
    bucket = Bucket(server)
    objects = bucket.put_new("old", SIZES)
    server.stop()
    dead = server.drives[1]
    lost = lying_on(server, dead, objects)
    bring_back = take_away(dead, how)

    server.start()
    assert "degraded" in server.log and str(dead) in server.log
    assert states(server) == ["working", "missing", "working"]
    objects |= bucket.put_new("new", [*SIZES, 17 * MIB])
    assert_serves_the_rest(bucket, objects, lost)
    deleted = max(lost)
    (orphan,) = [
        path
        for path in dead.with_name("aside").glob("blobs/*/*")
        if path.read_bytes().startswith(objects[deleted])
    ]
    bucket.delete(deleted)
    del objects[deleted]
    objects[min(lost)] = unique_body(KIB)
    bucket.put(min(lost), objects[min(lost)])

    server.stop()
    bring_back()
    earlier = len(server.log)
    server.start()
    assert "degraded" not in server.log[earlier:]
    assert states(server) == ["working"] * 3
    assert server.run_json("status")["damaged"] == []
    bucket.assert_holds(objects)
    orphan = dead / orphan.relative_to(dead.with_name("aside"))
    wait_until(lambda: not orphan.exists(), "the file of what was deleted meanwhile to go")


@pytest.mark.parametrize("how", ["gone", "empty", "unreadable"])
def test_without_the_index_the_server_refuses_to_start_and_changes_nothing(start_server, how):
    server = start_server(*SERVER_FLAGS, drives=2)
    bucket = Bucket(server)
    objects = bucket.put_new("key", SIZES)
    server.stop()
    bring_back = take_away(server.drives[0], how)
    with pytest.raises(StartError, match="stoker check"):
        server.start()
    bring_back()
    server.start()
    bucket.assert_holds(objects)


@pytest.mark.parametrize("kind", FILE_SYSTEMS)
def test_the_server_carries_on_when_a_drive_dies_under_it(start_server, tmp_path, kind, io):
    with machine(start_server, tmp_path, kind, drives=2) as host:
        server = host.serve(io=io)
        bucket = Bucket(server)
        objects = bucket.put_new("old", SIZES)
        lost = lying_on(server, server.drives[1], objects)
        host.volumes[1].shut_down()

        objects |= bucket.put_new("new", [*SIZES, 17 * MIB])
        assert_serves_the_rest(bucket, objects, lost)
        assert str(server.drives[1]) in server.log
        assert states(server) == ["working", "failing"]

        server.restart()
        assert "degraded" in server.log
        assert_serves_the_rest(bucket, objects, lost)

        server.stop()
        host.boot()
        bucket.assert_holds(objects)
        assert states(server) == ["working", "working"]


@pytest.mark.parametrize("kind", FILE_SYSTEMS)
def test_nothing_is_acknowledged_once_the_index_drive_has_died(start_server, tmp_path, kind):
    with machine(start_server, tmp_path, kind, drives=2) as host:
        server = host.serve()
        bucket = Bucket(server)
        objects = bucket.put_new("old", SIZES)
        host.volumes[0].shut_down()
        for size in (KIB, KIB, MIB, MIB):
            assert bucket.try_put("new", unique_body(size)).code == "InternalError"
        assert bucket.call("DELETE", "old00000").code == "InternalError"
        server.stop()
        host.boot()
        bucket.assert_holds(objects)
