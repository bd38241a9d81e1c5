"""Which folders are checkpoints, which is the latest, and what retention takes."""

import json
import re

import pytest

from harness import random_bytes, run_stoker, wait_until
from harness.checkpoints import SHARDS, Checkpoints, inside, state
from harness.stopped import zero_pages_with
from harness.tiers import stop_and_check
from harness.volumes import SERVER_FLAGS

NEVER_QUIET = "checkpoint-quiet=1h"


@pytest.fixture
def server(shared_server):
    return shared_server()


def test_a_renamed_marker_counts_at_once_and_the_last_completed_is_the_latest(server):
    bucket = Checkpoints(server, "all", NEVER_QUIET)
    for folder in ("run/step-9", "other/step-1", "run/step-10", "run/step-2", "run2/step-1"):
        bucket.save(folder, 1)
    bucket.write("run/torn", state(1), SHARDS)
    bucket.write("run/copied", state(1))
    bucket.put(".metadata", b"at the root")
    assert bucket.listed("run") == ["run/step-2", "run/step-10", "run/step-9"]
    assert bucket.listed("run/step-1") == []
    assert bucket.latest() == "run2/step-1"

    address = f"s3://{bucket.name}/run"
    assert server.run("checkpoint", "latest", f" {address}/").stdout == f"{address}/step-2\n"
    assert server.run_json("checkpoint", "latest", address)["files"] == 4
    table = server.run("checkpoint", "list", address).stdout
    assert re.findall(r"step-\d+", table) == ["step-2", "step-10", "step-9"]
    assert (
        "no complete checkpoint"
        in server.run("checkpoint", "latest", f"{address}3", status=1).stderr
    )


def test_a_marker_that_is_put_first_waits_for_the_shards_that_it_names(server):
    bucket = Checkpoints(server)
    bucket.write("run/1", state(1), [".metadata", *SHARDS[:2]])
    bucket.await_pass()
    assert bucket.listed() == []
    bucket.write("run/1", state(1), SHARDS[2:])
    bucket.await_listed("run/1")


def test_a_body_on_its_way_and_an_open_upload_are_a_save_under_way(server):
    bucket = Checkpoints(server, "all", "checkpoint-marker=DONE")
    request = bucket.sign("PUT", "run/1/weights", {"expect": "100-continue"}, b"x" * 100)
    with server.raw().connect() as connection:
        connection.send(request.head())
        assert connection.response_head().status == 100
        upload = bucket.begin_upload("run/2/weights")
        for step in (1, 2, 3):
            bucket.put(f"run/{step}/DONE", b"")
        bucket.await_listed("run/3")
        connection.send(b"x" * 100)
        assert connection.response().status == 200
    bucket.await_listed("run/1", "run/3")
    bucket.put_part(upload, 1, b"late")
    bucket.complete(upload, [1])
    bucket.await_listed("run/2", "run/1", "run/3")


def test_an_abandoned_upload_blocks_nothing_for_ever(server):
    bucket = Checkpoints(server, "1", "checkpoint-quiet=5ms")
    bucket.begin_upload("run/1/abandoned")
    bucket.write("run/1", state(1))
    bucket.await_listed("run/1")
    bucket.await_holding(bucket.save("run/2", 2))


def test_each_ranks_marker_must_be_there(server):
    bucket = Checkpoints(server)
    bucket.write("run/1", state(1), SHARDS)
    for rank in (0, 1):
        bucket.commit("run/1", f"__{rank}.metadata", b"of a rank")
    bucket.await_pass()
    assert bucket.listed() == []
    bucket.commit("run/1", "__2.metadata", b"of a rank")
    bucket.await_listed("run/1")


def test_a_folder_that_is_copied_counts_once_it_has_all_that_its_source_has(server):
    bucket = Checkpoints(server, "all", "checkpoint-marker=DONE")
    bucket.write("a/1", {"x": b"1", "y": b"2", "DONE": b""})
    bucket.await_listed("a/1")
    for name in ("x", "DONE"):
        bucket.copy(f"a/1/{name}", f"b/1/{name}")
    bucket.write("c/1", {"DONE": b""})
    bucket.await_listed("c/1", "a/1")
    bucket.copy("a/1/y", "b/1/y")
    bucket.await_listed("b/1", "c/1", "a/1")

    bucket.set(NEVER_QUIET)
    server.run("clone", f"s3://{bucket.name}/a/1/", f"s3://{bucket.name}/d/1/")
    assert bucket.latest() == "d/1"


def test_a_marker_that_is_copied_from_a_staging_folder_counts_at_once(server):
    bucket = Checkpoints(server, "all", NEVER_QUIET)
    bucket.write("staging", state(1), [".metadata"])
    bucket.write("run/1", state(1), SHARDS)
    for folder in ("run/1", "run/empty"):
        bucket.copy("staging/.metadata", f"{folder}/.metadata")
    assert bucket.listed() == ["run/1"]


def test_a_run_that_is_cloned_keeps_its_order(server):
    bucket = Checkpoints(server, "all", NEVER_QUIET)
    for step in (8, 9, 10):
        bucket.save(f"run/step-{step}", step)
    server.run("clone", f"s3://{bucket.name}/run/", f"s3://{bucket.name}/fork/")
    assert bucket.listed("fork") == ["fork/step-10", "fork/step-9", "fork/step-8"]


def test_retention_takes_the_old_checkpoints_of_each_run_and_nothing_else(server):
    bucket = Checkpoints(server, "all")
    others = {"run/step-1.log": b"a", "run/config": b"b", "run/step-0/__0_0.distcp": b"torn"}
    others |= {".metadata": b"root", "run/step-1/tries/2/__0_0.distcp": b"torn, inside"}
    for key, body in others.items():
        bucket.put(key, body)
    others |= bucket.save("run/step-1/tries/1", 1)
    bucket.save("run/step-1", 1)
    early = {"run/step-2/data/0": b"DCP writes no such folder"}
    late = {"run/step-2/notes.txt": b"late", "run/step-2/eval/loss": b"late"}
    for key, body in (early | {"run/step-2/config": b"a member"}).items():
        bucket.put(key, body)
    bucket.put("run/step-2/01/__3_0.distcp", b"as s3torchconnector spreads them")
    bucket.save("run/step-2", 2)
    for key, body in late.items():
        bucket.put(key, body)
    others |= early | late
    others |= bucket.save("other/step-1", 1)
    kept = bucket.save("run/step-10", 10) | bucket.save("run/step-3", 3)
    bucket.set("keep-checkpoints=2")
    bucket.await_holding(others | kept)


def test_the_parts_of_one_save_do_not_displace_each_other(server):
    bucket = Checkpoints(server, "all")
    kept = {}
    for folder in ("step-1/model", "step-1/Optimizer", "step-1/ema_model", "step-1/lr_scheduler"):
        kept |= bucket.save(folder, 1)
    for folder in ("step-1/Optimizer", "run/model-9", "run/schema", "run/best"):
        kept |= {key: body for key, body in bucket.save(folder, 2).items() if "step" in key}
    kept |= bucket.save("run/model-10", 3)
    bucket.set("keep-checkpoints=1")
    bucket.await_pass()
    bucket.await_holding(kept)


@pytest.mark.parametrize("write", [None, "back", "through"])
def test_a_lifecycle_rule_spares_all_in_a_pinned_folder(start_server, folder_backing, write):
    server = start_server(*SERVER_FLAGS)
    settings = [f"write={write}"] if write else []
    bucket = Checkpoints(server, "all", *settings, backing=write and folder_backing)
    kept = bucket.save("run/1/inner", 0) | bucket.save("run/1", 1) | {"run/1/notes": b"extra"}
    bucket.put("run/1/notes", b"extra")
    bucket.save("run/10", 10)
    bucket.command("flush")
    server.run("checkpoint", "pin", f"s3://{bucket.name}/run/1")
    rule = {"Status": "Enabled", "Filter": {}, "Expiration": {"Date": "2020-01-01T00:00:00Z"}}
    bucket.s3.put_bucket_lifecycle_configuration(
        Bucket=bucket.name, LifecycleConfiguration={"Rules": [rule]}
    )
    server.restart()
    wait_until(lambda: "expired 4 objects" in server.log, "the rule")
    bucket.assert_holds(kept)
    assert bucket.described()["run/1"]["pinned"]


def test_notes_that_were_added_before_the_setting_stay(server):
    bucket = Checkpoints(server, "off")
    bucket.put("run/1/config", b"a member")
    bucket.save("run/1", 1)
    Checkpoints(server).await_pass()
    bucket.put("run/1/notes.txt", b"late")
    kept = bucket.save("run/2", 2) | {"run/1/notes.txt": b"late"}
    bucket.set("keep-checkpoints=1")
    bucket.await_holding(kept)


def test_the_grace_covers_reads_before_the_setting_or_a_start_and_no_more(start_server):
    server = start_server(*SERVER_FLAGS)
    bucket = Checkpoints(server, "all", "checkpoint-grace=1h")
    kept = bucket.save("run/before", 0)
    server.stop()
    server.start()
    bucket.set("keep-checkpoints=off")
    kept |= bucket.save("run/read", 1)
    bucket.get(f"run/read/{SHARDS[0]}")
    bucket.save("run/unread", 2)
    kept |= bucket.save("run/z", 3)
    bucket.set("keep-checkpoints=1")
    bucket.await_holding(kept)


def test_retention_and_overwrites_go_on_beside_shrinking(server):
    bucket = Checkpoints(server, "1", "dedup=on", "compress=on")
    weights = random_bytes(300_000, 1)
    for folder in ("run/1", "run/last"):
        bucket.put(f"{folder}/weights", weights)
        objects = bucket.save(folder, 1) | {f"{folder}/weights": weights}
        server.run("shrink", f"s3://{bucket.name}")
    bucket.await_holding(objects)
    bucket.put("run/last/weights", weights)
    server.run("shrink", f"s3://{bucket.name}")
    assert bucket.load("run/last") is None
    assert bucket.get(f"{bucket.latest()}/weights") == weights
    bucket.await_holding(objects | bucket.save("run/last", 2))


def test_a_pin_a_read_and_an_upload_each_hold_a_checkpoint_back(server):
    bucket = Checkpoints(server, "all", NEVER_QUIET)
    for step in range(1, 5):
        bucket.save(f"run/{step}", step)
    server.run("checkpoint", "pin", f"s3://{bucket.name}/run/1/")
    upload = bucket.begin_upload("run/2/__0_0.distcp")
    bucket.set("keep-checkpoints=1")
    bucket.await_listed("run/4", "run/2", "run/1")
    assert bucket.described()["run/1"]["pinned"]
    bucket.delete(upload)
    server.run("checkpoint", "unpin", f"s3://{bucket.name}/run/1")
    bucket.await_listed("run/4")
    assert (
        "no complete" in server.run("checkpoint", "pin", f"s3://{bucket.name}/run", status=1).stderr
    )

    bucket.set("checkpoint-grace=2s")
    bucket.save("unread/1", 1)
    bucket.save("unread/2", 2)
    bucket.get("run/4/.metadata")
    bucket.save("run/5", 5)

    def is_unread_gone():
        bucket.get("run/4/__1_0.distcp")
        return bucket.listed("unread") == ["unread/2"]

    wait_until(is_unread_gone, "retention")
    bucket.await_listed("run/5", "unread/2")


def test_a_deleted_file_tears_a_checkpoint_unless_it_came_late(server):
    bucket = Checkpoints(server, "2")
    objects = bucket.save("run/1", 1) | bucket.save("run/2", 2)
    for body in (b"first", b"second"):
        bucket.put("run/1/eval.json", body)
    bucket.delete("run/1/eval.json")
    bucket.delete("run/1/never-there")
    bucket.delete("run/2/__1_0.distcp")
    del objects["run/2/__1_0.distcp"]
    objects |= bucket.save("run/3", 3)
    bucket.await_pass()
    assert bucket.listed() == ["run/3", "run/1"]
    bucket.assert_holds(objects)


def test_the_setting_finds_what_is_there_and_forgets_it_when_turned_off(server):
    bucket = Checkpoints(server, "off")
    for step in (9, 10, 11):
        bucket.save(f"run/{step}", step)
    bucket.delete("run/11/__2_0.distcp")
    bucket.write("jax/1", dict.fromkeys(["_CHECKPOINT_METADATA", "commit_success.txt"], b""))
    bucket.write("jax/1/state", dict.fromkeys(["_METADATA", "commit_success.txt"], b""))
    done = server.run("checkpoint", "list", f"s3://{bucket.name}", status=1)
    assert "keep-checkpoints=all" in done.stderr
    bucket.set("Keep_Checkpoints= ALL ")
    assert bucket.listed() == ["jax/1", "run/10", "run/9"]
    bucket.set("keep-checkpoints=off")
    bucket.delete("run/10/.metadata")
    bucket.set("keep-checkpoints=5")
    assert bucket.listed("run") == ["run/9"]


@pytest.mark.parametrize(
    "settings",
    ["keep-checkpoints=0", "keep-checkpoints=-1", "checkpoint-marker=a/b", "cache=1MiB"],
)
def test_a_setting_that_cannot_work_is_refused(server, settings):
    bucket = Checkpoints(server, "3")
    assert "cannot" in bucket.set(settings, status=2).stderr
    assert server.run_json("bucket", "show", bucket.name)["settings"]["keep-checkpoints"] == "3"


def test_a_key_sees_and_pins_only_what_it_is_granted(server):
    bucket = Checkpoints(server)
    bucket.save("mine/1", 1)
    key = server.run_json("key", "create", bucket.name, "--allow", f"{bucket.name}/mine/:r")
    client = server.raw(key["access_key"], key["secret_key"])

    def status_of(method, prefix):
        body = json.dumps({"prefix": prefix}).encode()
        return client.request(method, f"/_stoker/checkpoints/{bucket.name}", body=body).status

    assert [status_of("POST", prefix) for prefix in ("mine", "", "mine2")] == [200, 403, 403]
    assert status_of("PATCH", "mine/1") == 403
    server.run("key", "delete", bucket.name)


def test_a_repair_keeps_order_and_pins_or_else_stops_the_pruning(start_server):
    server = start_server(*SERVER_FLAGS)
    bucket = Checkpoints(server, "3")
    for step in (3, 1, 2):
        bucket.save(f"run/{step}", step)
    server.run("checkpoint", "pin", f"s3://{bucket.name}/run/3")
    bucket.write("run/2", state(4), [".metadata", SHARDS[0]])
    before = bucket.described()
    server.run("key", "create", "in-another-table")
    server.run("backup", server.folder / "backup")
    server.stop()
    run_stoker("check", *server.drives)
    zero_pages_with(server.drives[0] / "index/data.mdb", b"in-another-table")
    run_stoker("check", "--repair", *server.drives, status=None)
    server.start()
    assert bucket.described() == before
    assert bucket.load("run/2") is None

    server.stop()
    zero_pages_with(server.drives[0] / "index/data.mdb", b"run/3/__1_0.distcp")
    flags = ("--repair", "--index", server.folder / "backup")
    assert "keep-checkpoints=all" in run_stoker("check", *flags, *server.drives, status=None).stdout
    server.start()
    assert server.run_json("bucket", "show", bucket.name)["settings"]["keep-checkpoints"] == "all"
    assert inside("run/1", state(1)).keys() <= bucket.sizes().keys()
    stop_and_check(server)
