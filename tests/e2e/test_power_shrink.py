"""Power cuts in the middle of deduplication and compression."""

import random

import pytest

from harness import wait_until
from harness.faults import KIB, MIB, data_bytes
from harness.metrics import counter
from harness.shrinking import Shrinking, fine_tuned, real_tensors, safetensors_file
from harness.support import in_background
from harness.tiers import stop_and_check
from harness.volumes import machine

COMMITS_PER_SHRINK = 10


@pytest.mark.parametrize(
    ("kind", "cuts"),
    [
        ("xfs", 3),
        pytest.param("xfs", 30, marks=pytest.mark.soak),
        pytest.param("ext4", 30, marks=pytest.mark.soak),
    ],
)
def test_shrinking_goes_on_after_a_power_cut(start_server, tmp_path, kind, cuts):
    choices = random.Random(cuts)
    tensors = real_tensors(7 * MIB)
    with machine(start_server, tmp_path, kind, drives=2) as host:
        server = host.serve()
        bucket = Shrinking(server, "dedup=on", "compress=on")
        objects = {}
        for cut in range(cuts):
            tensors, _ = fine_tuned(tensors, every=choices.randrange(2, 9))
            body, key = safetensors_file(tensors), f"{cut % 2}/"
            bucket.upload(key + "parts", body, 5 * MIB)
            bucket.put(key + "small", body[: 50 * KIB])
            bucket.put(key + "whole", body)
            bucket.copy(key + "whole", key + "copy")
            objects |= dict.fromkeys((key + "parts", key + "whole", key + "copy"), body)
            objects[key + "small"] = body[: 50 * KIB]

            goal = counter(server, "commits") + choices.randrange(1, COMMITS_PER_SHRINK)
            shrinking = in_background(bucket.command, "shrink", status=None)
            while counter(server, "commits") < goal and not shrinking.done():
                pass
            host.cut_power()
            shrinking.result()
            host.boot()
            bucket.assert_holds(objects)

        report = bucket.shrink()
        assert report["dedup_saved_bytes"] > len(body) and report["compression_saved_bytes"]
        bucket.assert_holds(objects)
        stop_and_check(server)
        server.start()
        for key in objects:
            bucket.delete(key)
        server.restart()
        wait_until(lambda: data_bytes(server) == 0, "all space to be freed")
        assert set(server.run_json("status")["space"].values()) == {0}
