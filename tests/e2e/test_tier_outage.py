"""While a backing store does not work, a node serves what it has and denies nothing else."""

import contextlib

import pytest

from cluster.garage import Garage
from harness import require, wait_until
from harness.backing import FolderBacking, S3Backing, garage_client
from harness.clients import assert_same
from harness.faults import KIB, MIB, Bucket, unique_body
from harness.tiers import Tiered, multipart_body
from harness.volumes import machine


def assert_rides_out(tiered, outage):
    backing = tiered.backing
    objects = tiered.put_new("drained", [KIB, 2 * MIB, 1])
    tiered.flush()
    for key in ("fetched", "cold"):
        objects[key] = unique_body(2 * MIB)
        backing.put(key, objects[key])
    tiered.prefetch("fetched")
    tiered.set("revalidate=0")

    with outage:
        objects |= tiered.put_new("dirty", [KIB, 2 * MIB])
        tiered.delete("drained00002")
        del objects["drained00002"]
        needing_it = [
            ("GET", "cold"),
            ("HEAD", "cold"),
            ("GET", "missing"),
            ("HEAD", "missing"),
            ("GET", "cold?tagging"),
            ("GET", "?list-type=2"),
            ("PUT", "cold", {"if-none-match": "*"}, b"no"),
            ("PUT", "copy", {"x-amz-copy-source": f"{tiered.name}/cold"}),
        ]
        assert [tiered.status_of(*call) for call in needing_it] == [503] * len(needing_it)
        assert tiered.server.raw().request("DELETE", f"/{tiered.name}").status in (409, 503)
        tiered.evict("dirty")
        for restarted in (False, True):
            if restarted:
                tiered.server.restart()
            for key in objects.keys() - {"cold"}:
                assert_same(tiered.get(key), objects[key])
            assert tiered.status_of("GET", "drained00002") == 404
            assert tiered.status_of("GET", "missing") == 503
            report = tiered.report
            assert (report["dirty_keys"], report["dirty_bytes"]) == (3, KIB + 2 * MIB)
            assert report["outage"] and report["stuck"] == []

    tiered.await_drain()
    tiered.assert_drains_to(objects)
    assert tiered.report["outage"] is None


def test_a_store_that_is_gone(tiered, backing):
    assert_rides_out(tiered, backing.outage())


def test_a_folder_that_is_unmounted(start_server, start_tiered, tmp_path):
    with machine(start_server, tmp_path / "filer", "ext4") as filer:
        (volume,) = filer.volumes
        tiered = start_tiered(FolderBacking(volume.path / "shared"))

        @contextlib.contextmanager
        def unmounted():
            volume.unmount()
            (volume.path / "shared").mkdir(parents=True)
            yield
            (volume.path / "shared").rmdir()
            volume.path.rmdir()
            volume.remount()

        assert_rides_out(tiered, unmounted())
        tiered.server.stop()


def test_a_garage_that_has_lost_its_quorum(start_tiered, tmp_path):
    require("garage")
    with Garage(tmp_path, nodes=3, fsync=False) as garage:
        backing = S3Backing(garage, garage_client(garage), garage.nodes[0].port)

        @contextlib.contextmanager
        def no_quorum():
            for node in garage.nodes[1:]:
                node.kill()
            yield
            garage.start()

        with contextlib.closing(backing):
            assert_rides_out(start_tiered(backing), no_quorum())


def test_a_bucket_that_garage_no_longer_has_is_an_outage(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    garage_backing.s3.delete_bucket(Bucket=garage_backing.bucket)
    assert [tiered.status_of(method, "key") for method in ("HEAD", "GET")] == [503, 503]
    tiered.put("key", b"waits")
    garage_backing.s3.create_bucket(Bucket=garage_backing.bucket)
    tiered.assert_drains_to({"key": b"waits"})


def test_a_store_that_hangs_holds_up_no_other_bucket(garage_backing, folder_backing, start_tiered):
    hanging = start_tiered(garage_backing)
    local, healthy = Bucket(hanging.server), Tiered(hanging.server, folder_backing)
    folder_backing.put("cold", b"bytes")
    garage_backing.proxy.black_hole()
    objects = hanging.put_new("key", [KIB] * 40)
    with contextlib.ExitStack() as stack:
        for number in range(100):
            connection = stack.enter_context(hanging.server.raw().connect())
            connection.send(hanging.sign("GET", f"miss{number}"))
        wait_until(lambda: garage_backing.seen("(GET|HEAD)", "miss"), "the misses to be asked")

        local.assert_holds(local.put_new("key", [KIB, 2 * MIB]))
        healthy.assert_drains_to(healthy.put_new("key", [KIB, 2 * MIB]) | {"cold": b"bytes"})
        assert hanging.get("key00000") == objects["key00000"]
        assert hanging.report["outage"] is None, "the others waited for its time-out"
        garage_backing.proxy.restore()
    hanging.assert_drains_to(objects)


@pytest.mark.soak
def test_a_store_that_hangs_times_out(garage_backing, start_tiered):
    @contextlib.contextmanager
    def hanging():
        garage_backing.proxy.black_hole()
        yield
        garage_backing.proxy.restore()

    assert_rides_out(start_tiered(garage_backing), hanging())


def test_sigterm_does_not_wait_for_a_store_that_hangs(garage_backing, start_tiered, io):
    backing = garage_backing
    tiered = start_tiered(backing, flags=("--stop-timeout", "100ms"), io=io)
    through = Tiered(tiered.server, backing, "write=through")
    objects = {"small": b"bytes", "large": multipart_body()}
    with contextlib.ExitStack() as stack:
        calls = {
            backing.hold("(GET|HEAD)", "miss"): tiered.sign("GET", "miss"),
            backing.proxy.hold(r"GET .*\?.*prefix=p"): tiered.sign("GET", "?prefix=p"),
            backing.hold("PUT", "through"): through.sign("PUT", "through", body=b"no"),
            backing.hold("PUT", "small"): tiered.sign("PUT", "small", body=objects["small"]),
            backing.hold("PUT", "large"): tiered.sign("PUT", "large", body=objects["large"]),
        }
        for gate, request in calls.items():
            stack.callback(gate.cut)
            stack.enter_context(tiered.server.raw().connect()).send(request)
            gate.wait()
        backing.proxy.black_hole()
        tiered.server.process.terminate()
        # Well within the time-outs of calls on a backing store.
        tiered.server.process.wait(10)
        assert tiered.server.wait() == 0
    backing.proxy.restore()
    tiered.server.start()
    tiered.assert_drains_to(objects)
    wait_until(lambda: not backing.leftovers(), "the upload to be aborted")
