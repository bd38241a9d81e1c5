"""`stoker check` finds what is wrong, and a repair of a whole index does only what is needed."""

import os
import pty
import shutil
import struct
import subprocess

import pytest

from harness import BINARY, run_stoker
from harness.stopped import BUCKET, Store, flip, keys_of, kinds_of, rewrite_row, text_of
from harness.stored_kinds import read_index

TABLE_USAGE = 2


def test_a_sound_store_passes_and_neither_check_nor_repair_changes_it(store):
    before = store.digest()
    for report in (store.check(), store.repair()):
        assert report["ok"] and report["findings"] == []
        assert report["objects"] == len(store.objects)
        assert report["bytes"] == sum(map(len, store.objects.values()))
    assert store.digest() == before


def test_what_a_crash_leaves_behind_is_no_fault(store):
    with store.serving() as s3:
        store.upload("open", {1: 1000}, chosen=[])
        s3.copy_object(Bucket=BUCKET, Key="copy", CopySource=f"{BUCKET}/parts")
        store.delete("large/a")
        store.server.kill()
    assert store.check()["findings"] == []


def test_a_running_server_is_one_clear_line(store):
    with store.serving():
        for command in (["check"], ["check", "--repair"], ["export", "--to", store.folder / "x"]):
            done = run_stoker(*command, *store.drives, status=1)
            assert done.stderr == f"stoker: {store.drives[0]} is in use by another Stoker process\n"


def test_wrong_usage_and_folders_of_no_store_are_refused(tmp_path):
    for words in (
        ["check"],
        ["check", tmp_path, "--drop-damaged"],
        ["check", tmp_path, "--repair", "--retire-drive", "one"],
        ["export", tmp_path],
    ):
        run_stoker(*words, status=2)
    for folder in (tmp_path, tmp_path / "absent"):
        assert "there is no store" in run_stoker("check", "--repair", folder, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_progress_is_shown_only_on_a_terminal(store):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb"):
        subprocess.run([BINARY, "check", *store.drives], stdout=subprocess.PIPE, stderr=theirs)
        os.write(theirs, b"end")
        assert b"reading the index" in terminal.read(4096)
    assert run_stoker("check", *store.drives).stderr == ""


def test_damaged_objects_are_named_and_dropped_only_when_asked(store):
    for key in ("small/040", "parts"):
        path, offset = store.find(key)
        flip(path, offset + 100)
    store.find("large/a")[0].unlink()
    os.truncate(store.find("large/b")[0], 4096)
    damaged = {"small/040", "parts", "large/a", "large/b"}

    assert keys_of(store.check(status=1), "damaged") == damaged
    assert f"damaged: s3://{BUCKET}/parts: " in run_stoker("check", *store.drives, status=1).stdout
    kept = store.repair(status=1)
    assert keys_of(kept, "damaged") == damaged and not kept["rebuilt"]
    assert keys_of(store.repair("--drop-damaged"), "dropped") == damaged
    assert store.served() == {k: v for k, v in store.objects.items() if k not in damaged}
    assert store.check()["ok"]


def test_unknown_files_are_set_aside_and_never_overwritten(store):
    strays = ["packs/notes", "blobs/00/notes", "blobs/ff/ffffffffffffffff", "blobs/notes"]
    for name in strays:
        (store.drives[1] / name).write_text(name)
    report = store.check(status=1)
    assert kinds_of(report) == {"stray"} and report["faults"] == len(strays)
    assert not store.repair()["rebuilt"]
    assert {path.read_text() for path in (store.drives[1] / "strays").iterdir()} == set(strays)


def test_a_wrong_count_is_corrected_in_place(store):
    count, size = len(store.objects), sum(map(len, store.objects.values()))
    right, wrong = (struct.pack(">BQQ", 1, objects, size) for objects in (count, 3))
    rewrite_row(store.index, TABLE_USAGE, struct.pack(">Q", 1), right, wrong)
    assert kinds_of(store.check(status=1)) == {"count"}
    assert not store.repair()["rebuilt"]
    assert store.check()["findings"] == []


@pytest.mark.parametrize("harm", ["flipped", "deleted", "all and the index"])
def test_a_label_is_deduced(store, harm):
    labels = {drive / "label": (drive / "label").read_bytes() for drive in store.drives}
    if harm == "flipped":
        flip(store.drives[1] / "label", 50)
    elif harm == "deleted":
        (store.drives[0] / "label").unlink()
    else:
        (store.drives[1] / "index-copy").mkdir()
        shutil.move(store.index, store.drives[1] / "index-copy")
        for label in labels:
            label.write_bytes(b"")
    store.drives.reverse()
    assert "label" in kinds_of(store.check(status=1))
    store.repair()
    assert {label: label.read_bytes() for label in labels} == labels


def test_a_drive_or_backup_of_another_store_is_refused(store, tmp_path):
    other = Store(tmp_path / "other")
    with other.serving():
        pass
    store.index.unlink()
    assert "another store" in store.repair("--index", other.index, status=1)["error"]
    store.drives[1] = other.drives[1]
    assert "another store" in store.repair(status=1)["error"]


def test_a_missing_drive_is_retired_and_its_objects_dropped_only_when_asked(store):
    gone = store.drives.pop()
    report = store.check(status=1)
    damaged = keys_of(report, "damaged")
    assert "drive 1 is missing" in text_of(report) and 0 < len(damaged) < len(store.objects)
    assert "--retire-drive 1" in store.repair("--drop-damaged", status=1)["error"]
    assert "is here" in store.repair("--retire-drive", 0, status=1)["error"]
    assert keys_of(store.repair("--retire-drive", 1, status=1), "damaged") == damaged
    assert keys_of(store.repair("--drop-damaged"), "dropped") == damaged

    shutil.rmtree(gone)
    store.drives.append(gone)
    assert store.served() == {k: v for k, v in store.objects.items() if k not in damaged}
    assert "as drive 2" in store.server.log
    assert "warning" not in store.server.log and "error" not in store.server.log
    assert store.check()["ok"]


@pytest.mark.parametrize("where", ["index", "unlabelled index", "copy", "backup"])
def test_the_index_of_a_later_format_is_refused_and_not_taken_for_damage(store, where):
    old = read_index(store.index)["meta"][b"store"]
    later = store.folder / "backup" if where == "backup" else store.index
    if where == "copy":
        later = store.drives[1] / "index-copy/data.mdb"
        later.parent.mkdir()
    if later != store.index:
        store.index.rename(later)
    if where == "unlabelled index":
        for drive in store.drives:
            flip(drive / "label", 40)
    rewrite_row(later, 0, b"store", old, b"\2" + old[1:])
    before = store.digest()
    flags = ["--index", later] if where == "backup" else []
    commands = [["check", "--repair", *flags], ["export", "--to", store.folder / "out", *flags]]
    if where == "index":
        commands += [["check"], ["serve", "--listen", "127.0.0.1:0"]]
    for command in commands:
        refusal = run_stoker(*command, *store.drives, status=1).stderr
        assert "has format 2, which this release does not know" in refusal
    changed = {path.name for path, digest in store.digest().items() if before.get(path) != digest}
    assert changed <= {"lock.mdb"}
