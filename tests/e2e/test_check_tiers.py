"""Check, repair and export of a bucket with a backing store, which is a folder here."""

import contextlib
import json
import os
import random
import re
import shutil
import struct

import pytest

from harness import error_of, wait_until
from harness.backing import FolderBacking
from harness.stopped import (
    BUCKET,
    MIB,
    PAGE,
    Store,
    contents,
    crc32c,
    flip,
    keys_of,
    kinds_of,
    manifest,
    overwrite,
    rewrite_row,
    text_of,
)
from harness.support import random_bytes

TABLE_TIER = 11
OBJECTS, PENDING, STUBS = 0, 2, 3  # a bucket's spaces
BUCKET_ID = 1
DIRTY = {"dirty/small", "dirty/large", "dirty/parts", "replaced"}
CLEAN = {"clean/small", "clean/large", "fetched", "pinned"}


class TieredStore(Store):
    """`objects` is what the bucket holds, on the drives or not."""

    def __init__(self, folder):
        super().__init__(folder)
        self.backing = FolderBacking(self.folder / "backing")

    def create(self, *settings):
        self.s3.create_bucket(Bucket=BUCKET)
        self.server.run("bucket", "set", BUCKET, *self.backing.settings, *settings)

    def command(self, name, prefix="", *flags, **options):
        return self.server.run(name, f"s3://{BUCKET}/{prefix}", *flags, **options)

    def put_behind(self, key, size, seed=0):
        self.objects[key] = random_bytes(size, f"{key}/behind/{seed}")
        self.backing.put(key, self.objects[key])

    def get(self, key, **options):
        return self.s3.get_object(Bucket=BUCKET, Key=key, **options)["Body"].read()

    def report(self):
        return json.loads(self.server.raw().request("GET", f"/_stoker/buckets/{BUCKET}").body)[
            "tier"
        ]

    def back_up(self):
        self.server.run("backup", self.folder / "backup.mdb")
        return self.folder / "backup.mdb"

    def damage(self, key, offset):
        """Everywhere, as compaction may have left the object twice."""
        for path in self.data_files():
            if (start := contents(path).find(self.objects[key][:64])) >= 0:
                flip(path, start + offset)

    def lose_index(self):
        shutil.rmtree(self.without_index_copy().index.parent)

    @contextlib.contextmanager
    def serving_in_outage(self):
        with self.backing.outage(), self.serving() as s3:
            yield s3

    def fill(self):
        """With keys in every state."""
        with self.serving():
            self.create()
            for key, size in (("fetched", 3000), ("pinned", 4000), ("partial", 4 * MIB)):
                self.put_behind(key, size)
            for key in ("clean/small", "replaced", "deleted"):
                self.put(key, 2000)
            self.put("clean/large", MIB + 5)
            self.command("flush")
            self.command("prefetch", "pinned", "--pin")
            self.get("fetched")
            self.get("partial", Range="bytes=0-99")
            wait_until(lambda: self.report()["cached_bytes"] > 2 * MIB + 13000, "the copies")
        with self.serving_in_outage():
            self.put("dirty/small", 1000, Tagging="a=b")
            self.put("dirty/large", MIB + 9)
            self.upload("dirty/parts", {1: 3000}, chosen=[1])
            self.put("replaced", 2500, seed=1)
            self.delete("deleted")
        return self.without_index_copy()

    def assert_drains(self):
        """The bucket and then its backing store hold `objects`, and nothing else."""
        with self.serving():
            self.command("flush")
            assert {key: self.get(key) for key in self.objects} == self.objects
        assert self.backing.objects() == self.objects
        assert self.check()["findings"] == []

    def tiers(self, status=0):
        self.exported(status=status)
        return {entry["key"]: entry["tier"] for entry in manifest(self.folder / "exported")}


@pytest.fixture
def empty(tmp_path):
    return TieredStore(tmp_path)


@pytest.fixture
def store(empty):
    return empty.fill()


def tier_rows(store, prefix, key_size, value_size):
    """The keys and values of rows of one kind, in the index file's pages old and new."""
    data = store.index.read_bytes()
    head = struct.pack("<IHH", value_size + 4, 0, key_size) + prefix
    rows = set()
    for match in re.finditer(re.escape(head), data):
        row = data[match.start() + 8 :][: key_size + value_size + 4]
        if struct.pack(">I", crc32c(row[:-4], TABLE_TIER)) == row[-4:]:
            rows.add((row[:key_size], row[key_size:-4]))
    return rows


def change_rows(store, rows, change):
    assert rows
    for key, value in rows:
        rewrite_row(store.index, TABLE_TIER, key, value, change(value))


def break_rows(store, start):
    """Makes the rows that start so fail their checksums, and leaves their neighbours readable."""
    places = [match.end() for match in re.finditer(re.escape(start), store.index.read_bytes())]
    assert places
    for at in places:
        flip(store.index, at + 4)


def break_row(store, space, key):
    break_rows(store, struct.pack(">Q", BUCKET_ID + space) + key.encode() + b"\x01")


def test_keys_in_every_state_pass_and_are_exported_if_they_are_whole(store):
    before = store.digest()
    assert store.check()["findings"] == store.repair()["findings"] == []
    assert store.exported() == {key: store.objects[key] for key in DIRTY | CLEAN}
    assert store.tiers() == (
        dict.fromkeys(DIRTY, "dirty") | dict.fromkeys(CLEAN, "clean") | {"partial": "remote"}
    )
    report = store.run("export", "--to", store.folder / "again")
    assert keys_of(report, "note") == {"deleted", None} and store.backing.url in text_of(report)
    assert store.digest() == before
    store.assert_drains()


def test_wrong_counts_are_corrected_and_a_wrong_queue_is_made_anew(store):
    backlogs = tier_rows(store, b"B", 9, 42)
    change_rows(store, backlogs, lambda value: value[:10] + bytes(32))
    report = store.check(status=1)
    assert kinds_of(report) == {"count"} and report["faults"] == 4
    assert not store.repair()["rebuilt"]

    entries = {row for row in tier_rows(store, b"Q", 17, 10) if row[1].endswith(b"deleted")}
    change_rows(store, entries, lambda value: value[:-7] + b"another")
    assert keys_of(store.check(status=1), "index") == {"deleted"}
    assert store.repair()["rebuilt"]
    places = {key[-8:] for key, _ in tier_rows(store, b"Q", 17, 10)}
    assert places == {key[-8:] for key, _ in entries}
    with store.serving_in_outage():
        report = store.report()
    assert (report["dirty_keys"], report["pinned_bytes"]) == (len(DIRTY) + 1, 4000)
    store.assert_drains()


def test_damaged_copies_are_dropped_and_damaged_dirty_data_is_never_drained(store):
    for key in ("clean/large", "pinned", "partial", "replaced"):
        store.damage(key, 100)
    report = store.check(status=1)
    assert keys_of(report, "cached") == {"clean/large", "pinned", "partial"}
    assert keys_of(report, "damaged") == {"replaced"}
    assert store.tiers(status=1)["clean/large"] == "remote"

    report = store.repair(status=1)
    assert "nothing is lost" in text_of(report) and keys_of(report, "note") == {"pinned", None}
    assert keys_of(report, "damaged") == {"replaced"} and not keys_of(report, "cached")
    older = store.backing.objects()["replaced"]
    with store.serving():
        store.command("flush", status=1)
        assert error_of(store.get, "replaced")[0] == 500
    assert store.backing.objects()["replaced"] == older
    assert keys_of(store.repair("--drop-damaged"), "dropped") == {"replaced"}
    store.objects["replaced"] = older
    store.assert_drains()


def test_a_retired_drive_costs_only_the_dirty_objects_on_it(store):
    shutil.rmtree(store.drives.pop())
    damaged = keys_of(store.check(status=1), "damaged")
    assert damaged <= DIRTY and not store.repair(status=1)["rebuilt"]
    report = store.repair("--retire-drive", 1, "--drop-damaged")
    assert keys_of(report, "dropped") == damaged
    for key in damaged:
        del store.objects[key]
    store.objects = {
        k: v for k, v in store.backing.objects().items() if k != "deleted"
    } | store.objects
    store.assert_drains()


def test_each_of_a_keys_rows_can_be_done_without(store):
    for key in ("dirty/small", "dirty/parts", "clean/small", "fetched"):
        break_row(store, OBJECTS, key)
    break_row(store, PENDING, "dirty/large")
    break_row(store, STUBS, "partial")
    store.repair()
    assert {key for key, tier in store.tiers().items() if tier == "dirty"} == DIRTY
    store.assert_drains()


def test_a_dirty_key_without_its_record_and_data_does_not_show_the_older_object(store):
    store.damage("replaced", 2500 + 30)  # in its descriptor
    break_row(store, OBJECTS, "replaced")
    older = store.backing.objects()["replaced"]
    assert "replaced" in keys_of(store.repair(status=1), "damaged")
    with store.serving():
        store.command("flush", status=1)
        assert error_of(store.get, "replaced")[0] == 500
    assert store.backing.objects()["replaced"] == older


def test_without_the_backlog_changes_are_kept_and_copies_dropped(store):
    break_rows(store, b"B" + struct.pack(">QB", BUCKET_ID, 1))
    with store.backing.outage():
        store.repair()
    assert store.tiers() == dict.fromkeys(DIRTY, "dirty")
    store.assert_drains()


def test_a_bucket_without_its_settings_keeps_its_dirty_objects_and_names_its_deletes(store):
    break_rows(store, BUCKET.encode() + b"\x01" + struct.pack(">Q", BUCKET_ID))
    assert keys_of(store.repair(), "lost") == {"deleted"}
    assert store.exported() == {key: store.objects[key] for key in DIRTY}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 100))]
)
def test_every_change_survives_damage_at_seeded_places_of_the_index(store, seed):
    with store.serving_in_outage():
        backup = store.back_up()
    chance, size = random.Random(seed), store.without_index_copy().index.stat().st_size
    for _ in range(chance.randint(4, 16)):
        overwrite(store.index, chance.randrange(size // PAGE) * PAGE, bytes(PAGE))
    store.repair("--index", backup)
    store.assert_drains()


def test_changes_in_a_stale_copy_never_replace_what_came_after_them(store):
    with store.serving_in_outage():
        for key in ("rewritten", "drained"):
            store.put(key, 500)
        store.delete("clean/small")
        backup = store.back_up()
    with store.serving():
        store.command("flush")
        store.put("dirty/large", MIB + 1, seed=1)
        store.put("deleted", MIB + 2, seed=1)
        store.command("flush")
        store.put_behind("replaced", 700)
    files = [store.find(key)[0] for key in ("dirty/large", "deleted")]
    with store.serving():
        store.command("evict")
        wait_until(lambda: not any(map(os.path.exists, files)), "the eviction")
    with store.serving_in_outage():
        for key in ("new", "rewritten", "clean/small", "fetched"):
            store.put(key, 600, seed=2)
    store.lose_index()

    with store.backing.outage():
        assert "--offline" in store.repair("--index", backup, status=1)["error"]
    assert not store.index.exists()
    report = store.repair("--index", backup)
    assert {"deleted", "dirty/large", "replaced"} <= keys_of(report, "note")
    assert store.tiers() == dict.fromkeys(("new", "rewritten", "clean/small", "fetched"), "dirty")
    store.assert_drains()


@pytest.mark.parametrize("flags", [[], ["--offline"]])
def test_changes_in_a_copy_that_were_not_drained_are_queued(store, flags):
    with store.serving_in_outage():
        backup = store.back_up()
    store.lose_index()
    with store.backing.outage() if flags else contextlib.nullcontext():
        report = store.repair("--index", backup, *flags)
    assert (keys_of(report, "uncertain") >= DIRTY | {"deleted"}) == bool(flags)
    with store.serving_in_outage() as s3:
        assert s3.get_object_tagging(Bucket=BUCKET, Key="dirty/small")["TagSet"]
    store.assert_drains()


def test_a_write_through_that_failed_does_not_replace_the_backing_stores_object(empty):
    with empty.serving():
        empty.create("write=through")
        backup = empty.back_up()
        empty.put("lock", 100)
        with empty.backing.outage():
            assert (
                empty.server.raw().request("PUT", f"/{BUCKET}/lock", body=b"refused").status == 503
            )
    empty.lose_index()
    assert "lock" in keys_of(empty.repair("--index", backup), "uncertain")
    ((key, body),) = empty.exported().items()
    assert key.startswith("lost+found/") and body == b"refused"
    empty.objects[key] = body
    empty.assert_drains()


def test_without_any_index_fetched_bytes_make_no_object_and_give_their_space_back(store):
    piece = store.find("partial")[0]
    store.lose_index()
    assert "has had a backing store" in text_of(store.repair())
    exported = store.exported()
    assert exported.keys() - {"deleted"} == DIRTY | {"clean/small", "clean/large"}
    assert all(exported[key] == store.objects[key] for key in DIRTY)
    assert piece.exists()
    with store.serving():
        wait_until(lambda: not piece.exists(), "the piece to be removed")


def test_a_copy_of_a_fetched_object_is_dirty_data_like_any_other(empty):
    with empty.serving():
        empty.create("revalidate=never")
        empty.put_behind("model", 3 * MIB)
        empty.s3.copy_object(Bucket=BUCKET, Key="first", CopySource=f"{BUCKET}/model")
        empty.command("flush")
        with empty.backing.outage():
            empty.s3.copy_object(Bucket=BUCKET, Key="second", CopySource=f"{BUCKET}/model")
            backup = empty.back_up()
            empty.server.close()
    empty.objects["first"] = empty.objects["second"] = empty.objects["model"]
    assert empty.check()["findings"] == []
    empty.lose_index()
    empty.repair("--index", backup)
    assert empty.tiers() == {"second": "dirty"}
    empty.assert_drains()
