"""An overwrite that is killed leaves the old state whole, and never a mix."""

import itertools
import os

import pytest

from harness import require
from harness.checkpoints import SHARDS, Checkpoints, inside, state
from harness.clients import run_client, write_folder

MARKER_FIRST = [".metadata", *SHARDS]


@pytest.fixture
def server(shared_server):
    return shared_server()


def test_the_old_state_is_kept_until_the_new_one_is_complete(server):
    bucket = Checkpoints(server, "2")
    older = bucket.save("run/older", 0)
    bucket.save("run/last", 1)
    for version in (2, 3):
        bucket.write("run/last", state(version), SHARDS[:2])
        assert bucket.load("run/last") is None
        copy, _ = bucket.listed("run")
        assert bucket.load(copy) == 1
    assert bucket.latest("run/last") == copy
    assert bucket.described()[copy]["copy_of"] == f"s3://{bucket.name}/run/last"
    bucket.await_holding(older | bucket.save("run/last", 4))

    for key in bucket.sizes():
        bucket.delete(key)
    assert bucket.call("DELETE", "").status == 204


def test_a_pin_stays_with_the_state_that_was_pinned(server):
    bucket = Checkpoints(server, "1")
    bucket.save("run/last", 1)
    server.run("checkpoint", "pin", f"s3://{bucket.name}/run/last")
    bucket.save("run/last", 2)
    bucket.await_pass()
    pins = {bucket.load(folder): one["pinned"] for folder, one in bucket.described().items()}
    assert pins == {1: True, 2: False}


def test_a_refused_write_and_a_new_tag_overwrite_nothing(server):
    bucket = Checkpoints(server)
    objects = bucket.save("run/1", 1) | bucket.save("run/2", 2)
    assert bucket.status_of("PUT", "run/1/__0_0.distcp", {"if-none-match": "*"}, b"x") == 412
    for name in (".metadata", SHARDS[0]):
        tags = {"TagSet": [{"Key": "a", "Value": "b"}]}
        bucket.boto("put_object_tagging", f"run/1/{name}", Tagging=tags)
    assert bucket.listed() == ["run/2", "run/1"]
    bucket.assert_holds(objects)


def test_copies_that_are_killed_one_after_another_never_make_a_mix(server):
    bucket = Checkpoints(server)
    cuts = [MARKER_FIRST[:1], MARKER_FIRST[:2], [SHARDS[2], ".metadata"], MARKER_FIRST[:3]]
    folders = {}
    for number, (first, second) in enumerate(itertools.product(cuts, [[], *cuts[:2], cuts[3]])):
        folder = f"run{number}/last"
        bucket.save(folder, 1)
        bucket.write(folder, state(2), first)
        assert bucket.load(folder) is None
        bucket.write(folder, state(3), second)
        folders[folder] = first, second
    bucket.await_pass()
    for folder, cut in folders.items():
        assert (bucket.load(folder), bucket.load(bucket.latest(folder))) == (None, 1), cut
        bucket.write(folder, state(4), MARKER_FIRST)
        assert bucket.load(folder) == 4, cut
    bucket.await_holding({k: v for f in folders for k, v in inside(f, state(4)).items()})


def test_a_killed_save_with_more_ranks_does_not_count_under_the_old_marker(server):
    bucket = Checkpoints(server)
    bucket.save("run/last", 1)
    bucket.put("run/last/__3_0.distcp", b"of a new rank, which is the first to finish")
    bucket.write("run/last", state(2), SHARDS)
    bucket.await_pass()
    assert (bucket.load("run/last"), bucket.load(bucket.latest())) == (None, 1)
    bucket.write("run/last", state(2), [".metadata"])
    bucket.await_listed("run/last")


def test_a_clone_of_a_mix_is_no_checkpoint(server):
    bucket = Checkpoints(server)
    bucket.save("run/last", 1)
    bucket.write("run/last", state(2), MARKER_FIRST[:2])
    server.run("clone", f"s3://{bucket.name}/run/", f"s3://{bucket.name}/fork/")
    bucket.await_pass()
    assert (bucket.load("fork/last"), bucket.load(bucket.latest("fork"))) == (None, 1)


def test_a_stale_file_is_refused_in_words(server):
    bucket = Checkpoints(server)
    bucket.save("run/last", 1)
    bucket.write("run/last", state(2), MARKER_FIRST[:2])
    answer = bucket.call("GET", f"run/last/{SHARDS[1]}")
    assert (answer.status, answer.code) == (409, "CheckpointIncomplete")
    assert bucket.status_of("HEAD", "run/last/.metadata") == 200


def test_a_jobs_own_marker_vouches_for_files_that_it_left_alone(server):
    bucket = Checkpoints(server, "all", "checkpoint-marker=DONE")
    bucket.write("run/last", {"config": b"same", "weights": b"1", "DONE": b""})
    bucket.await_listed("run/last")
    bucket.write("run/last", {"weights": b"2", "DONE": b""})
    bucket.await_holding(inside("run/last", {"config": b"same", "weights": b"2", "DONE": b""}))


def test_ranks_that_resume_in_another_order_complete_the_folder(server):
    bucket = Checkpoints(server)

    def save(version, *ranks):
        for rank in ranks:
            bucket.write("run/last", state(version), [SHARDS[rank]])
            bucket.commit("run/last", f"__{rank}.metadata", str(version).encode())

    save(1, 0, 1, 2)
    bucket.await_listed("run/last")
    save(2, 1)
    bucket.await_pass()
    assert [key for key in bucket.sizes() if "last/" in key and "metadata" in key] == [
        "run/last/__1.metadata"
    ]
    assert bucket.get(f"{bucket.latest()}/__1.metadata") == b"1"
    save(3, 2, 0, 1)
    bucket.await_listed("run/last")
    assert [bucket.get(f"run/last/{name}") for name in SHARDS] == [state(3)[n] for n in SHARDS]


def orbax_state(version):
    same = dict.fromkeys(["_METADATA", "commit_success.txt"], b"the same in every save")
    differing = ["_CHECKPOINT_METADATA", f"d/{version}", "manifest.ocdbt"]
    return same | dict.fromkeys(differing, str(version).encode())


@pytest.mark.parametrize("state_of", [state, orbax_state])
def test_rclone_copies_over_a_checkpoint(server, tmp_path, state_of):
    rclone = require("rclone")
    bucket = Checkpoints(server, "all", "checkpoint-quiet=1s")
    target = f":s3,provider=Other,env_auth,endpoint='{server.endpoint}':{bucket.name}/run/last"
    for version in (1, 2):
        folder = tmp_path / str(version)
        write_folder(folder, state_of(version))
        for path in folder.rglob("*"):
            os.utime(path, (version, version))
        run_client(rclone, "sync", folder, target, env=os.environ | server.client_environment())
        bucket.await_listed("run/last")
        bucket.await_holding(inside("run/last", state_of(version)))
