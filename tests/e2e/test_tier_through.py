"""Under write=through, a change is in the backing store before it is acknowledged."""

import pytest
from s3_support import outcome

from harness.clients import assert_same
from harness.faults import KIB, MIB, PART_MIN, succeeded, unique_body

pytestmark = pytest.mark.takes_turns("backing")


@pytest.fixture
def tiered(backing, start_tiered):
    return start_tiered(backing, "write=through")


def test_each_change_is_in_the_backing_store_when_it_returns(tiered, backing):
    objects = tiered.put_new("key", [0, KIB, 9 * MIB])
    assert_same(backing.objects(), objects)

    parts = [unique_body(PART_MIN), unique_body(1)]
    tiered.put_parts("parts", parts)
    tiered.copy("key00001", "copy")
    tiered.rename("key00001", "moved")
    tiered.delete("key00000")
    small, large = objects["key00001"], objects["key00002"]
    objects = {"parts": b"".join(parts), "copy": small, "moved": small, "key00002": large}
    assert_same(backing.objects(), objects)
    assert tiered.report["dirty_keys"] == 0
    assert tiered.fetched_by(tiered.assert_holds, objects) == 0


def test_a_change_that_fails_leaves_nothing(tiered, backing):
    tiered.put("old", b"old")
    upload = tiered.begin_upload("parts")
    tiered.put_part(upload, 1, b"part")
    part = f"<Part><PartNumber>1</PartNumber><ETag>{tiered.parts(upload)[1][1]}</ETag></Part>"
    changes = [
        ("PUT", "old", None, unique_body(2 * MIB)),
        ("PUT", "new", None, b"new"),
        ("DELETE", "old"),
        ("PUT", "new", {"x-amz-copy-source": f"{tiered.name}/old"}),
        ("PUT", "new?renameObject", {"x-amz-rename-source": f"{tiered.name}/old"}),
        (
            "POST",
            upload,
            None,
            f"<CompleteMultipartUpload>{part}</CompleteMultipartUpload>".encode(),
        ),
    ]
    with backing.outage():
        assert [tiered.status_of(*change) for change in changes] == [503] * len(changes)
        assert tiered.get("old") == b"old"
    tiered.await_backing()
    tiered.assert_drains_to({"old": b"old"})

    tiered.complete(upload, [1])
    assert backing.objects() == {"old": b"old", "parts": b"part"}


def test_a_write_is_not_visible_before_the_backing_store_has_it(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing, "write=through")
    tiered.put("key", b"old")
    with garage_backing.hold("PUT", "key") as gate:
        writing = tiered.begin("PUT", "key", body=b"new")
        gate.wait()
        tiered.put("other", b"is not held up")
        assert tiered.get("key") == b"old" and not writing.done()
    succeeded(writing.result())
    assert tiered.get("key") == garage_backing.objects()["key"] == b"new"


def test_a_quota_fails_the_write(garage, garage_backing, start_tiered):
    tiered = start_tiered(garage_backing, "write=through")
    garage.set_quota(garage_backing.bucket, MIB)
    assert outcome(tiered.try_put("large", unique_body(2 * MIB))) == (502, "BadGateway")
    tiered.put("small", b"fits")
    tiered.assert_drains_to({"small": b"fits"})


def test_turning_it_on_keeps_the_order_of_a_keys_writes(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    with garage_backing.hold("PUT", "key", times=1) as gate:
        tiered.put("key", b"first, written back")
        gate.wait()
        tiered.set("write=through")
        writing = tiered.begin("PUT", "key", body=b"second")
        tiered.put("other", b"")
    succeeded(writing.result())
    tiered.assert_drains_to({"key": b"second", "other": b""})


@pytest.mark.parametrize("condition", ["if-none-match", "if-match"])
def test_one_of_two_nodes_wins_over_a_store_that_honours_conditions(
    stoker_backing, start_tiered, condition
):
    backing = stoker_backing
    slow, quick = (start_tiered(backing, "write=through", "revalidate=1h") for _ in range(2))
    headers = {condition: "*"}
    if condition == "if-match":
        slow.put("lock", b"free")
        headers = {condition: quick.etag("lock")}
    # The slow node has checked the condition by now, and found it true.
    with backing.hold("PUT", "lock", times=1) as gate:
        losing = slow.begin("PUT", "lock", headers, b"slow")
        gate.wait()
        succeeded(quick.call("PUT", "lock", headers, b"quick"))
    assert outcome(losing.result()) == (412, "PreconditionFailed")
    assert backing.objects() == {"lock": b"quick"}

    # The loser must be able to read the winner's value, and then take its turn.
    assert slow.get("lock") == b"quick"
    succeeded(slow.call("PUT", "lock", {"if-match": slow.etag("lock")}, b"slow"))
    assert backing.objects() == {"lock": b"slow"}


def test_a_condition_is_not_judged_by_a_stale_copy(tiered, backing):
    tiered.put("key", b"ours")
    stale = {"if-match": tiered.etag("key")}
    backing.put("key", b"another node's")
    assert tiered.status_of("PUT", "key", stale, b"no") == 412
    assert tiered.status_of("DELETE", "key", stale) == 412
    backing.delete("key")
    assert tiered.status_of("PUT", "key", {"if-none-match": "*"}, b"yes") == 200
    assert backing.objects() == {"key": b"yes"}


def test_one_of_two_nodes_creates_a_key_in_a_folder(folder_backing, start_tiered):
    nodes = [start_tiered(folder_backing, "write=through") for _ in range(2)]
    for key in map(str, range(10)):
        bodies = [unique_body(100 * KIB) for _ in nodes]
        writes = [
            node.begin("PUT", key, {"if-none-match": "*"}, body)
            for node, body in zip(nodes, bodies, strict=True)
        ]
        statuses = [write.result().status for write in writes]
        assert sorted(statuses) == [200, 412]
        assert [node.get(key) == bodies[statuses.index(200)] for node in nodes] == [True, True]
