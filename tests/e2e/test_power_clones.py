"""Power cuts in the middle of `stoker clone`."""

import random

import pytest

from harness import wait_until
from harness.faults import KIB, MIB, Bucket, data_bytes
from harness.metrics import counter
from harness.support import in_background
from harness.tiers import stop_and_check
from harness.volumes import machine

DOUBLINGS = 10


def clone(bucket, source, target, **options):
    addresses = (f"s3://{bucket.name}/{folder}" for folder in (source, target))
    return bucket.server.run("clone", *addresses, **options)


def keys_in(bucket, folder):
    return {key.removeprefix(folder) for key in bucket.sizes() if key.startswith(folder)}


@pytest.mark.parametrize(
    ("kind", "cuts"), [("xfs", 2), pytest.param("ext4", 30, marks=pytest.mark.soak)]
)
def test_a_clone_goes_on_after_a_power_cut(start_server, tmp_path, kind, cuts):
    choices = random.Random(0)
    with machine(start_server, tmp_path, kind, drives=2) as host:
        server = host.serve()
        bucket = Bucket(server)
        objects = bucket.put_new("set/", [KIB, 2 * MIB, 0])
        for step in range(DOUBLINGS):
            clone(bucket, "set", f"copy{step}")
            clone(bucket, f"copy{step}", f"set/{step}")
        bucket.put("set/.metadata", b"marker")
        wanted = keys_in(bucket, "set/")

        for cut in range(cuts):
            goal = counter(server, "commits") + choices.randrange(1, 4)
            cloning = in_background(clone, bucket, "set", f"fork{cut}", status=None)
            while counter(server, "commits") < goal and not cloning.done():
                pass
            host.cut_power()
            cloning.result()
            host.boot()
            found = keys_in(bucket, f"fork{cut}/")
            assert found == wanted or (found < wanted and ".metadata" not in found)
            clone(bucket, "set", f"fork{cut}")
            assert keys_in(bucket, f"fork{cut}/") == wanted

        assert bucket.get("fork0/9/3/00001") == objects["set/00001"]
        stop_and_check(server)
        server.start()
        s3, keys = server.client(), [{"Key": key} for key in bucket.sizes()]
        for start in range(0, len(keys), 1000):
            batch = {"Objects": keys[start : start + 1000], "Quiet": True}
            s3.delete_objects(Bucket=bucket.name, Delete=batch)
        server.restart()
        wait_until(lambda: data_bytes(server) == 0, "all space to be freed")
