"""A power cut while checkpoints are overwritten and pruned leaves the last one whole."""

import random

import pytest

from harness import run_stoker, wait_until
from harness.checkpoints import Checkpoints
from harness.faults import data_files
from harness.support import in_background
from harness.volumes import machine


def folder_of(version):
    """Each is saved twice, so every other save is an overwrite."""
    return f"run/{version // 2}"


def save_until_the_cut(host, bucket, version, saved):
    while True:
        try:
            bucket.save(folder_of(version), version)
        except Exception:
            if host.powered:
                raise
        if not host.powered:
            return version
        saved.append(version)
        version += 1


@pytest.mark.parametrize(
    ("kind", "cuts"),
    [("xfs", 2), *(pytest.param(kind, 15, marks=pytest.mark.soak) for kind in ("xfs", "ext4"))],
)
def test_a_power_cut_leaves_the_last_checkpoint_whole(start_server, tmp_path, kind, cuts):
    chance = random.Random(kind)
    with machine(start_server, tmp_path, kind) as host:
        server = host.serve()
        bucket = Checkpoints(server, "1")
        saved, cut_short = [], -1
        for _ in range(cuts):
            goal = len(saved) + chance.randrange(3, 12)
            saving = in_background(save_until_the_cut, host, bucket, cut_short + 1, saved)
            wait_until(lambda goal=goal: len(saved) >= goal, "some saves")
            host.cut_power()
            cut_short = saving.result()
            host.power_on()
            run_stoker("check", *server.drives)
            server.start()
            wait_until(lambda: len(bucket.listed()) == 1, "retention")
            assert bucket.load(bucket.latest()) in (saved[-1], cut_short)
            assert bucket.load(folder_of(cut_short)) in (None, saved[-1], cut_short)

        for key in bucket.sizes():
            bucket.delete(key)
        assert bucket.call("DELETE", "").status == 204
        server.restart()
        wait_until(lambda: len(data_files(server, "packs")) == 1, "all but the reserve to go")
