"""`stoker check --repair` builds a new index from what is left."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BINARY, Server, error_of, require, wait_until
from harness.stopped import (
    BUCKET,
    HEADERS,
    MIB,
    PAGE,
    Store,
    flip,
    keys_of,
    kinds_of,
    overwrite,
    text_of,
    zero_pages_with,
)


def back_up(store):
    backup = store.folder / "backup.mdb"
    store.server.run("backup", backup)
    return backup


def install_copy(store, backup):
    (store.without_index_copy().drives[1] / "index-copy").mkdir()
    shutil.copy(backup, store.drives[1] / "index-copy" / "data.mdb")


def test_without_an_index_the_data_gives_back_objects_etags_and_headers(store):
    def heads(s3):
        answers = [s3.head_object(Bucket=BUCKET, Key=k) for k in ("small/007", "large/a", "parts")]
        return [[answer[name] for name in ("ETag", *HEADERS)] for answer in answers]

    with store.serving() as s3:
        before = heads(s3)
    shutil.rmtree(store.without_index_copy().index.parent)
    highest_id = max(int(path.name, 16) for path in store.data_files())
    assert "index" in kinds_of(store.check(status=1))
    report = store.repair()
    assert report["rebuilt"] and "may have reappeared" in text_of(report)
    assert "access keys come back only" in text_of(report)

    old_files = set(store.data_files())
    with store.serving() as s3:
        assert heads(s3) == before
        store.put("new", MIB)
        store.delete("parts")
    assert min(int(p.name, 16) for p in set(store.data_files()) - old_files) > highest_id + 2**32
    assert store.served() == store.objects
    assert store.check()["findings"] == []


def test_parts_that_were_never_completed_stay_off_the_real_key(store):
    with store.serving():
        joined = store.upload("large/a", {1: 3000, 3: 4000}, chosen=[])
    store.without_index_copy().index.unlink()
    report = store.repair()
    assert "large/a" in keys_of(report, "uncertain") and "with gaps" in text_of(report)
    served = store.served()
    (found,) = served.keys() - store.objects.keys()
    assert found.startswith("lost+found/") and found.endswith("/large/a")
    assert served == store.objects | {found: joined}


def test_what_a_conditional_write_replaced_is_kept_in_case_it_was_refused(store):
    with store.serving() as s3:
        store.put("lock", 100, IfNoneMatch="*")
        s3.put_object(Bucket=BUCKET, Key="counter", Body=b"1")
        etag = s3.head_object(Bucket=BUCKET, Key="counter")["ETag"]
        s3.put_object(Bucket=BUCKET, Key="counter", Body=b"2", IfMatch=etag)
    store.without_index_copy().index.unlink()
    assert keys_of(store.repair(), "uncertain") - {None} == {"counter"}
    found = {key.split("/")[0]: body for key, body in store.exported().items() if "counter" in key}
    assert found == {"counter": b"2", "lost+found": b"1"}


@pytest.mark.parametrize("winner", ["put", "upload"])
def test_the_winner_of_a_race_is_kept_when_the_refused_write_ended_later(store, winner):
    with store.serving():
        raw = store.server.raw()
        headers = {"if-none-match": "*", "expect": "100-continue"}
        loser = raw.sign("PUT", f"/{BUCKET}/raced", headers, b"refused")
        with raw.connect() as connection:
            connection.send(loser.head())
            assert connection.response().status == 100
            if winner == "put":
                store.put("raced", 100, IfNoneMatch="*")
            else:
                store.upload("raced", {1: 100}, chosen=[1])
            time.sleep(0.01)  # descriptors tell the time in milliseconds
            connection.send(loser.body)
            assert connection.response().status == 412
    store.without_index_copy().index.unlink()
    assert "raced" in keys_of(store.repair(), "uncertain")
    assert store.objects["raced"] in store.exported().values()


@pytest.mark.parametrize("key", ["small/040", "large/a"])
def test_a_write_whose_descriptor_is_damaged_is_reported_as_lost(store, key):
    path, offset = store.find(key)
    flip(path, path.read_bytes().index(b"STKB", offset + len(store.objects.pop(key))) + 30)
    store.index.unlink()
    (lost,) = [finding for finding in store.repair()["findings"] if finding["kind"] == "lost"]
    assert path.name in lost["text"]
    assert store.exported() == store.objects


def test_a_drive_that_an_earlier_repair_left_out_is_not_emptied_as_strays(store):
    store.index.unlink()
    forgotten = store.drives.pop()
    moves = re.findall(r"moved (.*), which .* to (.*)", text_of(store.repair(status=None)))
    store.drives.append(forgotten)
    files = store.data_files()
    assert f"made without {forgotten}" in store.repair(status=1)["error"]
    assert store.data_files() == files

    for place, stray in moves:
        (store.drives[0] / stray).rename(place)
    shutil.rmtree(store.index.parent)
    store.repair()
    assert store.exported() == store.objects


def test_no_index_is_built_while_a_folder_of_data_cannot_be_listed(store):
    missing, *_, unlistable = sorted(
        folder for folder in store.drives[1].glob("blobs/*") if not any(folder.iterdir())
    )
    missing.rmdir()
    unlistable.rmdir()
    unlistable.touch()
    store.index.unlink()
    assert "Not a directory" in store.repair(status=1)["error"]
    assert not store.index.exists()


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.8])
def test_a_truncated_index_is_rebuilt_and_kept_aside(store, share):
    os.truncate(store.index, int(store.index.stat().st_size * share))
    old = store.index.read_bytes()
    assert store.repair()["rebuilt"]
    assert (store.drives[0] / "index.old-1" / "data.mdb").read_bytes() == old
    assert store.exported() == store.objects


@pytest.mark.parametrize("harm", ["zeros", "flips"])
@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.soak) for n in range(2, 200))]
)
def test_every_object_survives_damage_at_seeded_places_of_the_index(store, harm, seed):
    chance = random.Random(seed)
    size = store.index.stat().st_size
    for _ in range(chance.randint(2, 8) if harm == "zeros" else chance.randint(5, 80)):
        at = chance.randrange(size)
        if harm == "zeros":
            overwrite(store.index, at - at % 512, bytes(min(chance.choice([512, PAGE]), size - at)))
        else:
            flip(store.index, chance.choice([at, at - at % PAGE + at % 160]), 1 << at % 8)
    sound = store.check(status=None)["ok"]
    assert store.repair()["rebuilt"] != sound
    assert (store.served() if sound else store.exported()) == store.objects


def test_what_a_damaged_index_still_knows_is_kept(store):
    with store.serving() as s3:
        s3.copy_object(Bucket=BUCKET, Key="z/copy", CopySource=f"{BUCKET}/parts")
        store.objects["z/copy"] = store.objects["parts"]
        store.put("z/deleted", 100)
        store.delete("z/deleted")
        store.upload("z/open", {1: 1000}, chosen=[])
        key = store.server.run_json("key", "create", "reader", "--allow", f"{BUCKET}:r")
    zero_pages_with(store.without_index_copy().index, b"small/030")
    assert "small/030" in keys_of(store.check(status=1), "damaged")
    store.repair()
    assert store.exported() == store.objects
    with store.serving() as s3:
        assert [u["Key"] for u in s3.list_multipart_uploads(Bucket=BUCKET)["Uploads"]] == ["z/open"]
        reader = store.server.client(key["access_key"], key["secret_key"])
        assert reader.head_object(Bucket=BUCKET, Key="z/copy")
        assert store.server.run_json("key", "create", "another")["access_key"]


@pytest.mark.parametrize("source", ["copy", "backup", "put back by hand"])
def test_a_stale_copy_is_brought_up_to_date_from_the_data(store, source):
    file = store.find("large/a")[0]  # a running server removes files during the search
    with store.serving() as s3:
        s3.copy_object(Bucket=BUCKET, Key="copy", CopySource=f"{BUCKET}/small/010")
        store.objects["copy"] = store.objects["small/010"]
        store.put("tagged", 10, Tagging="a=b")
        key = store.server.run_json("key", "create", "reader", "--allow", f"{BUCKET}:r")
        backup = back_up(store)
        store.put("later", 2000)
        store.put("small/020", 300, seed=1)
        store.upload("large/b", {1: 2000}, chosen=[1])
        store.delete("large/a")
        wait_until(lambda: not file.exists())
    store.without_index_copy().index.unlink()
    if source == "copy":
        install_copy(store, backup)
    elif source == "put back by hand":
        shutil.copy(backup, store.index)
    report = store.repair(*(["--index", backup] if source == "backup" else []))
    assert keys_of(report, "lost") == {"large/a"}
    assert "the access key reader" in text_of(report)
    assert store.exported() == store.objects
    with store.serving():
        reader = store.server.client(key["access_key"], key["secret_key"])
        assert reader.get_object_tagging(Bucket=BUCKET, Key="tagged")["TagSet"]
        assert error_of(reader.put_object, Bucket=BUCKET, Key="x")[0] == 403


def test_places_that_were_compacted_away_are_found_again(tmp_path):
    store = Store(tmp_path, drives=1)
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        store.put("moved", 3000, Tagging="a=b")
        backup = back_up(store)
    pack = store.find("moved")[0]
    with store.serving():
        wait_until(lambda: not pack.exists(), "compaction")
    store.index.unlink()
    store.repair("--index", backup)
    assert store.served() == store.objects


def test_a_whole_copy_in_a_pack_that_was_about_to_be_removed_is_kept(tmp_path):
    store, trace = Store(tmp_path, drives=1), tmp_path / "trace"
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        store.put("moved", 3000)
    pack = store.find("moved")[0]
    strace = [require("strace"), "-Df", "-o", trace, "-e", "trace=unlinkat"]
    strace += ["-e", "inject=unlinkat:error=EIO"]
    server = Server(tmp_path, drives=store.drives, io="epoll", wrapper=strace).start()
    try:
        wait_until(lambda: pack.name in trace.read_text(), "compaction")
    finally:
        server.kill()
    aside = pack.rename(tmp_path / "aside")
    path, offset = store.find("moved")
    flip(path, offset)
    aside.rename(pack)
    assert store.repair("--drop-damaged")["rebuilt"]
    assert store.served() == store.objects


def test_the_index_is_built_on_a_survivor_when_its_drive_has_died(store):
    with store.serving():
        backup = back_up(store)
    install_copy(store, backup)
    shutil.rmtree(store.drives.pop(0))
    assert "--retire-drive 0" in store.repair(status=1)["error"]
    assert not (store.drives[0] / "index").exists()
    report = store.repair("--retire-drive", 0, "--drop-damaged")
    assert "lay on a retired drive" in text_of(report)
    dropped = keys_of(report, "dropped")
    assert 0 < len(dropped) < len(store.objects)
    assert store.served() == {k: v for k, v in store.objects.items() if k not in dropped}
    assert "warning" not in store.server.log


@pytest.mark.parametrize(
    ("call", "number"), [("fdatasync", 1), *(("renameat", number) for number in range(1, 5))]
)
def test_a_repair_that_is_killed_can_be_run_again(store, call, number):
    with store.serving() as s3:  # only the old index knows of this key
        s3.copy_object(Bucket=BUCKET, Key="z/copy", CopySource=f"{BUCKET}/large/a")
        store.objects["z/copy"] = store.objects["large/a"]
    zero_pages_with(store.without_index_copy().index, b"small/030")
    (store.drives[0] / "packs" / "stray").touch()
    calls = f"/^{call}2?$"
    strace = [require("strace"), "-o", os.devnull, "-e", f"trace={calls}"]
    strace += ["-e", f"inject={calls}:signal=KILL:when={number}"]
    killed = subprocess.run(
        [*strace, BINARY, "check", "--repair", *store.drives], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    store.repair()
    assert store.exported() == store.objects
    assert sorted(path.name for path in store.drives[0].glob("index*")) == ["index", "index.old-1"]


@pytest.mark.soak
def test_a_rebuild_that_takes_many_commits_loses_nothing(tmp_path):
    store = Store(tmp_path)
    store.objects = {f"{n * 7919 % 10007}/{n}": b"%d" % n for n in range(10000)}
    with store.serving() as s3, ThreadPoolExecutor(16) as pool:
        s3.create_bucket(Bucket=BUCKET)

        def put(key):
            return store.server.raw().request("PUT", f"/{BUCKET}/{key}", body=store.objects[key])

        assert all(answer.status == 200 for answer in pool.map(put, store.objects))
    assert store.check()["findings"] == []
    zero_pages_with(store.without_index_copy().index, b"5000/")
    assert store.repair()["objects"] == len(store.objects)
    store.index.unlink()
    store.repair()
    assert store.exported() == store.objects
