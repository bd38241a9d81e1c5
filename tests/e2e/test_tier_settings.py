"""Giving a bucket a backing store, changing it and taking it away strands no data."""

import contextlib

import pytest
from s3_support import outcome

from harness import Authority, wait_until
from harness.backing import FolderBacking, S3Backing
from harness.clients import assert_same
from harness.faults import KIB, MIB, unique_body
from harness.tiers import multipart_body

pytestmark = pytest.mark.takes_turns("backing")


@pytest.fixture
def second(tmp_path):
    return FolderBacking(tmp_path / "second")


def test_a_new_backing_store_gets_what_the_bucket_holds(backing, start_tiered):
    tiered = start_tiered(None)
    objects = tiered.put_new("key", [0, KIB, 2 * MIB] + [10] * 60)
    upload = tiered.begin_upload("begun-before")
    tiered.put_part(upload, 1, b"part")
    backing.put("key00001", b"older than ours")
    backing.put("theirs", b"theirs")

    tiered.backing = backing
    tiered.set(*backing.settings)
    tiered.complete(upload, [1])
    objects |= {"theirs": b"theirs", "begun-before": b"part"}
    tiered.assert_drains_to(objects)
    tiered.evict()
    tiered.assert_holds(objects)


@contextlib.contextmanager
def with_dirty_data(tiered):
    """An outage, in which changes wait. Yields the objects that are whole on the drives."""
    for key in ("cold", "deleted"):
        tiered.backing.put(key, b"theirs")
    tiered.backing.put("partly-read", unique_body(12 * MIB))
    tiered.get_range("partly-read", 0, KIB)
    whole = tiered.put_new("drained", [KIB, 2 * MIB])
    tiered.flush()
    with tiered.backing.outage():
        tiered.delete("deleted")
        yield whole | tiered.put_new("dirty", [KIB, 2 * MIB])


def test_a_store_for_which_changes_wait_is_not_left(tiered, backing, second):
    with with_dirty_data(tiered) as whole:
        for settings in (["backing="], second.settings):
            assert "flush" in tiered.set(*settings, status=1).stderr
        assert (tiered.report["backing"], tiered.report["dirty_keys"]) == (backing.url, 3)
    tiered.flush()
    assert backing.objects().keys() == whole.keys() | {"cold", "partly-read"}
    assert second.objects() == {}


def test_force_takes_dirty_data_to_the_new_store(tiered, backing, second):
    second.put("deleted", b"was never deleted here")
    with with_dirty_data(tiered) as whole:
        before = backing.objects()
        tiered.set(*second.settings, "--force")
        tiered.server.kill()
        tiered.server.start()
    tiered.backing = second
    tiered.assert_drains_to(whole | {"deleted": b"was never deleted here"})
    assert_same(backing.objects(), before)


def test_force_keeps_dirty_data_in_a_local_bucket(tiered):
    with with_dirty_data(tiered) as whole:
        tiered.set("backing=", "--force")
        tiered.assert_holds(whole)
        tiered.command("evict", status=1)
        tiered.server.restart()
        tiered.assert_holds(whole)


def test_a_drained_bucket_shows_the_new_store_alone(tiered, backing, second):
    old = tiered.put_new("key", [KIB, 2 * MIB])
    tiered.flush()
    second.put("key00000", b"of the second")
    tiered.set(*second.settings)
    tiered.backing = second
    assert tiered.status_of("GET", "key00001") == 404
    tiered.assert_drains_to({"key00000": b"of the second"})

    tiered.set("backing=")
    tiered.assert_holds({})
    assert_same(backing.objects(), old)
    assert second.objects() == {"key00000": b"of the second"}


def test_an_upload_to_the_old_store_does_not_count_for_the_new(
    garage_backing, start_tiered, second
):
    tiered = start_tiered(garage_backing)
    with garage_backing.hold("PUT", "key", answer=True) as gate:
        tiered.put("key", b"bytes")
        gate.wait()
        tiered.set(*second.settings, "--force")
    tiered.backing = second
    tiered.assert_drains_to({"key": b"bytes"})


def test_a_new_endpoint_takes_over_the_dirty_data(garage, garage_backing, start_tiered):
    """As when the Garage node that this node uses has died."""
    tiered = start_tiered(garage_backing)
    with with_dirty_data(tiered) as whole:
        tiered.set(f"endpoint={garage.nodes[0].endpoint}")
        tiered.flush()
        assert garage_backing.objects().keys() == whole.keys() | {"cold", "partly-read"}
        assert tiered.fetched_by(lambda: [tiered.get(key) for key in whole]) == 0


def test_a_bucket_is_deleted_only_once_its_backing_store_is_empty(tiered, backing):
    raw, target = tiered.server.raw(), f"/{tiered.name}"
    backing.put("theirs", b"bytes")
    assert outcome(raw.request("DELETE", target)) == (409, "BucketNotEmpty")
    tiered.put("ours", b"bytes")
    # As `aws s3 rb --force` does, with no flush between.
    for key in ("theirs", "ours"):
        tiered.delete(key)
    assert raw.request("DELETE", target).status == 204
    assert backing.objects() == {}

    assert raw.request("PUT", target).status == 200
    backing.put("later", b"bytes")
    tiered.assert_holds({})


def test_tls_to_the_backing_store_is_verified(start_server, start_tiered, certificate, tmp_path):
    store = start_server("--memory", "64MiB", tls=certificate)
    with contextlib.closing(S3Backing(store, store.client(), store.port)) as backing:
        settings = [word.replace("=http://", "=https://") for word in backing.settings]
        tiered = start_tiered(None)
        tiered.backing = backing
        (tmp_path / "stranger").mkdir()
        stranger = Authority(tmp_path / "stranger")
        for trust in ([], [f"ca-bundle={stranger.ca}"]):
            assert "certificate" in tiered.set(*settings, *trust, status=1).stderr

        tiered.set(*settings, f"ca-bundle={certificate.ca}")
        objects = {"small": b"bytes", "large": multipart_body()}
        for key, body in objects.items():
            tiered.put(key, body)
        tiered.make_cold()
        tiered.assert_drains_to(objects)

        # Another server takes the address: it must get no byte.
        store.tls = stranger.issue()
        store.restart()
        tiered.put("secret", b"not for strangers")
        wait_until(lambda: "certificate" in (tiered.report["outage"] or ""), "the outage")
        assert tiered.status_of("GET", "missing") == 503
        assert store.raw().request("GET", f"/{backing.bucket}/secret").status == 404
