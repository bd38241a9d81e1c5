"""`dedup=on`, `stoker shrink`, and what `stoker status` says was saved."""

import re
import shutil

import pytest
from s3_support import Upload

from harness import random_bytes, run_stoker, wait_until
from harness.faults import KIB, MIB, assert_unreadable, data_bytes, flip_byte
from harness.shrinking import (
    Shrinking,
    bytes_on_drives,
    fine_tuned,
    real_tensors,
    safetensors_file,
)
from harness.stopped import BUCKET, HEADERS, Store, has_row, kinds_of, rewrite_row
from harness.tiers import stop_and_check
from harness.volumes import SERVER_FLAGS

TABLE_META, TABLE_SHRINK = 0, 12
FILE = random_bytes(16 * MIB + 12345)


@pytest.fixture
def own(start_server):
    """A server for this test alone, which `stoker check` must pass in the end."""
    server = start_server(*SERVER_FLAGS)
    yield server
    stop_and_check(server)


@pytest.fixture
def shared(shared_server):
    return shared_server()


def test_three_uploads_with_different_parts_take_one_copy(own):
    bucket = Shrinking(own, "dedup=on")
    bucket.upload("a", FILE, 5 * MIB)
    bucket.upload("b", FILE, 7 * MIB + 1)
    bucket.put("c", FILE)
    report = bucket.shrink()
    assert bytes_on_drives(own) <= 1.01 * len(FILE)
    assert report["logical_bytes"] == 3 * len(FILE) and report["clone_saved_bytes"] == 0
    assert report["stored_bytes"] == pytest.approx(len(FILE), abs=KIB)
    assert report["dedup_saved_bytes"] == pytest.approx(2 * len(FILE), abs=KIB)
    assert own.run_json("status")["space"] == pytest.approx(bucket.space, abs=KIB)
    bucket.assert_holds(dict.fromkeys("abc", FILE))
    assert bucket.get_range("b", 7 * MIB - 5, 11) == FILE[7 * MIB - 5 :][:11]

    own.restart()
    assert bucket.shrink()["examined_bytes"] == 0
    bucket.delete("a")
    bucket.delete("c")
    assert bucket.get("b") == FILE
    bucket.delete("b")
    own.restart()
    wait_until(lambda: data_bytes(own) == 0, "all space to be freed")
    assert set(own.run_json("status")["space"].values()) == {0}


@pytest.mark.parametrize(("settings", "ratio"), [((), 1.05), (("compress=on",), 0.92)])
def test_a_fine_tuned_model_stores_its_frozen_tensors_once(start_server, settings, ratio):
    server = start_server(*SERVER_FLAGS, drives=2)
    base = real_tensors(20 * MIB)
    tuned, changed = fine_tuned(base, every=7)
    files = {"base": safetensors_file(base), "tuned": safetensors_file(tuned, note="of any length")}
    assert MIB < changed < len(files["base"]) / 3
    bucket = Shrinking(server, "dedup=on", *settings)
    bucket.upload("base", files["base"], 8 * MIB)
    bucket.put("tuned", files["tuned"])
    report = bucket.shrink()
    allowed = ratio * (len(files["base"]) + changed)
    assert report["stored_bytes"] <= allowed
    wait_until(lambda: bytes_on_drives(server) <= allowed, "the replaced files to go")
    assert bool(report["compression_saved_bytes"]) == bool(settings)
    bucket.assert_holds(files)
    stop_and_check(server)


def test_what_only_a_deleted_file_used_is_freed_in_the_background(own):
    bucket = Shrinking(own)
    second = b"inserted" + FILE[: 4 * MIB]
    bucket.put("first", FILE)
    bucket.put("second", second)
    bucket.copy("second", "copy")
    bucket.set("dedup=on")
    bucket.await_stored(len(FILE) + 2 * MIB)
    assert bucket.space["clone_saved_bytes"] == pytest.approx(len(second), abs=KIB)
    bucket.delete("first")
    wait_until(lambda: bytes_on_drives(own) < len(second) + MIB, "the unused bytes to go")
    bucket.assert_holds({"second": second, "copy": second})
    bucket.put("third", second)
    assert bucket.shrink()["stored_bytes"] < len(second) + MIB


def test_clients_see_no_difference(shared):
    bucket = Shrinking(shared, "dedup=on")
    body = FILE[: 10 * MIB]
    bucket.put("first", body)
    upload = Upload.begin(bucket.s3, bucket.name, "key", Tagging="a=b", **HEADERS)
    parts = [upload.part(3, body[: 5 * MIB]), upload.part(8, body[5 * MIB :]), upload.part(9, b"")]
    etag = upload.complete(parts)["ETag"]

    def seen():
        answers = [
            bucket.boto("head_object", "key", ChecksumMode="ENABLED"),
            bucket.boto("head_object", "key", PartNumber=2),
            bucket.boto("get_object_tagging", "key"),
            bucket.boto("get_object_attributes", "key", ObjectAttributes=["ObjectParts", "ETag"]),
        ]
        return [answer | {"ResponseMetadata": None} for answer in answers]

    before = seen()
    reading = bucket.boto("get_object", "key")["Body"]
    start = reading.read(10)
    assert bucket.shrink()["dedup_saved_bytes"] > 5 * MIB
    assert seen() == before and start + reading.read() == body == bucket.get("key")
    assert upload.complete(parts)["ETag"] == etag


def test_small_objects_are_shared_under_the_prefix_and_within_the_bucket(shared):
    bucket, other = Shrinking(shared, "dedup=on"), Shrinking(shared, "dedup=on")
    objects = {f"in/{number}": FILE[: 20 * KIB + number % 2] for number in range(40)}
    for key, body in objects.items():
        bucket.put(key, body)
    other.put("key", objects["in/0"])
    assert bucket.shrink("elsewhere/")["examined_bytes"] == 0
    assert bucket.shrink("in/")["stored_bytes"] < 42 * KIB
    assert other.shrink()["stored_bytes"] == 20 * KIB
    bucket.assert_holds(objects)


def test_a_clone_in_another_bucket_is_never_paid_for_twice(own):
    bucket, other = Shrinking(own, "dedup=on"), Shrinking(own)
    second = FILE[: 4 * MIB] + random_bytes(2 * MIB)
    bucket.put("first", FILE[: 4 * MIB])
    bucket.put("set/second", second)
    own.run("clone", f"s3://{bucket.name}/set", f"s3://{other.name}/set")
    before = bytes_on_drives(own)
    bucket.shrink()
    assert bytes_on_drives(own) < before + 64 * KIB
    assert other.get("set/second") == second
    other.delete("set/second")
    wait_until(lambda: bytes_on_drives(own) < 7.5 * MIB, "the clone's bytes to go")
    assert bucket.get("set/second") == second


def test_damaged_bytes_are_never_shared(start_server):
    server = start_server(*SERVER_FLAGS, "--scrub-rate", "off")
    bucket = Shrinking(server, "dedup=on")
    body = FILE[: 2 * MIB]
    bucket.put("first", body)
    bucket.shrink()
    flip_byte(server, body, MIB)
    bucket.put("second", body)
    assert bucket.shrink()["damaged_objects"] == 0
    assert bucket.get("second") == body
    assert_unreadable(bucket, "first", body)

    bucket.put("third", FILE[2 * MIB : 4 * MIB])
    flip_byte(server, FILE[2 * MIB : 4 * MIB], MIB)
    assert "left 1 damaged object alone" in bucket.shrink(status=1)["error"]


def test_a_backed_bucket_drains_once_and_leaves_fetched_copies_alone(own, folder_backing):
    bucket = Shrinking(own, "dedup=on", *folder_backing.settings)
    bucket.backing = folder_backing
    objects = dict.fromkeys("ab", FILE[: 2 * MIB])
    for key, body in objects.items():
        bucket.put(key, body)
    bucket.flush()
    assert bucket.shrink()["dedup_saved_bytes"] > MIB
    bucket.assert_drains_to(objects)
    assert bucket.counter("drained_bytes") == 4 * MIB
    bucket.make_cold()
    bucket.prefetch()
    assert bucket.shrink()["examined_bytes"] == 0


def test_settings_and_the_command_say_what_is_wrong(shared):
    bucket = Shrinking(shared)
    assert "neither dedup nor compress" in bucket.command("shrink", status=1).stderr
    assert "expected on or off" in bucket.set("dedup=maybe", status=2).stderr
    assert "cache bucket cannot" in bucket.set("cache=1MiB", "compress=on", status=2).stderr
    assert "no bucket" in shared.run("shrink", "s3://no-such-bucket", status=1).stderr
    assert "Example" in run_stoker("shrink", "--help").stdout
    bucket.set("Dedup= ON ")
    bucket.put("a", FILE[:KIB])
    bucket.copy("a", "b")
    words = bucket.command("shrink").stdout
    assert "stores 2 KiB in 1 KiB" in words and "copies save 1 KiB" in words
    assert re.search(r"clone saved bytes +1 KiB", shared.run("bucket", "show", bucket.name).stdout)
    metrics = shared.raw().request("GET", "/_stoker/metrics").body.decode()
    assert int(re.search(r"^stoker_clone_saved_bytes (\d+)$", metrics, re.M)[1]) >= KIB


@pytest.fixture(scope="module")
def deduplicated(tmp_path_factory):
    """Whole objects, an upload and small ones, whose bytes are shared or were gathered."""
    store = Store(tmp_path_factory.mktemp("deduplicated"))
    body = FILE[: 6 * MIB]
    store.objects = {"same": body, "mixed": body[: 3 * MIB] + random_bytes(MIB)}
    store.objects |= {"small/0": body[:5000], "small/1": body[:5000]}
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        store.server.run("bucket", "set", BUCKET, "dedup=on")
        for key, data in ({"first": body} | store.objects).items():
            s3.put_object(Bucket=BUCKET, Key=key, Body=data, **HEADERS)
        store.objects["parts"] = body[: 5 * MIB] + random_bytes(MIB, 1)
        upload = Upload.begin(s3, BUCKET, "parts", **HEADERS)
        upload.complete_with(body[: 5 * MIB], random_bytes(MIB, 1))
        store.server.run("shrink", BUCKET)
        store.objects["first"] = body
    return store.without_index_copy()


def test_a_deduplicated_store_is_exported_and_salvaged_without_its_index(deduplicated, tmp_path):
    def heads(s3):
        answers = [s3.head_object(Bucket=BUCKET, Key=key) for key in store.objects]
        return [[answer[name] for name in ("ETag", *HEADERS)] for answer in answers]

    store = deduplicated.copy(tmp_path)
    assert store.check()["findings"] == [] and store.exported() == store.objects
    with store.serving() as s3:
        before = heads(s3)
    shutil.rmtree(store.without_index_copy().index.parent)
    assert "lost" not in kinds_of(store.repair())
    assert store.served() == store.objects and store.check()["findings"] == []
    with store.serving() as s3:
        assert heads(s3) == before
        assert store.server.run_json("status")["space"]["stored_bytes"] < 10 * MIB


def test_a_salvage_finds_a_deduplicated_object_under_its_own_key_and_not_a_clones(tmp_path):
    store = Store(tmp_path)
    old, new = FILE[: 2 * MIB], FILE[: 2 * MIB] + random_bytes(MIB, 2)
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        store.server.run("bucket", "set", BUCKET, "dedup=on")
        s3.put_object(Bucket=BUCKET, Key="holder", Body=old)
        s3.put_object(Bucket=BUCKET, Key="set/whole", Body=new)
        Upload.begin(s3, BUCKET, "set/parts").complete_with(new)
        for fork in "abcz":
            store.server.run("clone", f"s3://{BUCKET}/set", f"s3://{BUCKET}/{fork}")
        assert store.server.run_json("shrink", BUCKET)["dedup_saved_bytes"] > 3 * MIB
    shutil.rmtree(store.without_index_copy().index.parent)
    store.repair()
    assert store.exported() == {"holder": old, "set/whole": new, "set/parts": new}


def test_a_backup_from_before_deduplication_still_leads_to_the_objects(tmp_path):
    store = Store(tmp_path)
    store.objects = dict.fromkeys("ab", FILE[: 2 * MIB])
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        for key, body in store.objects.items():
            s3.put_object(Bucket=BUCKET, Key=key, Body=body)
        store.server.run("backup", tmp_path / "backup")
        store.server.run("bucket", "set", BUCKET, "dedup=on")
        store.server.run("shrink", BUCKET)
    shutil.rmtree(store.without_index_copy().index.parent)
    store.repair("--index", tmp_path / "backup")
    assert store.exported() == store.objects


def test_check_finds_a_wrong_counter_and_a_wrong_row_and_repair_mends_them(deduplicated, tmp_path):
    store = deduplicated.copy(tmp_path)
    pattern = re.compile(rb"\x0d\0\0\0\0\0\x0c\0shared_bytes(\x01.{8})", re.S)
    for value in set(pattern.findall(store.index.read_bytes())):
        if has_row(store.index, TABLE_META, b"shared_bytes", value):
            rewrite_row(store.index, TABLE_META, b"shared_bytes", value, b"\1" + bytes(8))
    assert kinds_of(store.check(status=1)) == {"count"}
    assert not store.repair()["rebuilt"]

    pattern = re.compile(rb"\x0b\0\0\0\0\0\x19\0(K.{24})\x01\0\x04same", re.S)
    for key in set(pattern.findall(store.index.read_bytes())):
        if has_row(store.index, TABLE_SHRINK, key, b"\1\0\4same"):
            rewrite_row(store.index, TABLE_SHRINK, key, b"\1\0\4same", b"\1\0\4gone")
    assert kinds_of(store.check(status=1)) == {"index"}
    assert store.repair()["rebuilt"]
    with store.serving():
        assert store.server.run_json("shrink", BUCKET)["stored_bytes"] < 10 * MIB
    assert store.served() == store.objects and store.check()["findings"] == []
