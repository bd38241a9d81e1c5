"""`stoker export` writes plain files for any key, and nothing else."""

import resource
import shutil
from datetime import datetime

import pytest

from harness import run_stoker
from harness.stopped import BUCKET, MIB, Store, flip, keys_of, manifest, quote, zero_pages_with

NATURAL = ["a/b", "a/c/d", "plain.txt", "sp ace/ünï.json", "_partial", "-rf", "d/" * 500 + "e"]
AWKWARD = [
    *("a", "a/c", "..", ".", "../../escape", "x/../y", "/lead", "two//slashes", "trail/"),
    *("s" * 256, "é" * 200, "line\nbreak", "bell\a", "_renamed/1-.", "_renamed"),
]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_any_key_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    store = Store(tmp_path / "store", drives=1)
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        for key in NATURAL + AWKWARD:
            put = store.server.raw().request("PUT", f"/{BUCKET}/{quote(key)}", body=key.encode())
            assert put.status == 200, key
    outer = tmp_path / "outer"
    target = outer / "new" / "folder"
    assert store.run("export", "--to", target)["objects"] == len(NATURAL + AWKWARD)

    entries = {entry["key"]: entry for entry in manifest(target)}
    assert {key for key, entry in entries.items() if entry["renamed"]} == set(AWKWARD)
    assert all(entries[key]["path"] == f"{BUCKET}/{key}" for key in NATURAL)
    assert all((target / entry["path"]).read_bytes() == k.encode() for k, entry in entries.items())
    paths = ["_manifest.jsonl", *(entry["path"] for entry in entries.values())]
    assert files_in(outer) == {f"new/folder/{path}" for path in paths}


def test_bytes_times_and_metadata_are_kept_and_the_drives_are_not_written(store):
    before = store.digest()
    assert store.exported() == store.objects
    assert store.digest() == before
    target = store.folder / "exported"
    entry = next(entry for entry in manifest(target) if entry["key"] == "large/a")
    with store.serving() as s3:
        listed = s3.list_objects_v2(Bucket=BUCKET, Prefix="large/a")["Contents"][0]
    assert f'"{entry["etag"]}"' == listed["ETag"]
    assert {"text/csv", "test"} <= set(entry["headers"].values())
    modified = datetime.fromisoformat(entry["modified"].replace("Z", "+00:00")).timestamp()
    assert (target / entry["path"]).stat().st_mtime == pytest.approx(modified, abs=0.001)
    assert int(modified) == int(listed["LastModified"].timestamp())


def test_a_damaged_object_leaves_no_file_and_the_rest_are_exported(store):
    path, offset = store.find("parts")
    flip(path, offset + MIB + 9)
    target = store.folder / "out"
    assert keys_of(store.run("export", "--to", target, status=1), "damaged") == {"parts"}
    entries = {entry["key"]: entry["path"] for entry in manifest(target)}
    assert entries.pop("parts") is None and len(entries) == len(store.objects) - 1
    assert files_in(target) == {"_manifest.jsonl", *entries.values()}


@pytest.mark.parametrize("harm", ["a drive", "the index's drive", "a page of the index"])
def test_what_can_still_be_read_is_exported(store, harm):
    flags = []
    if harm == "a drive":
        store.drives.pop()
    elif harm == "the index's drive":
        flags = ["--index", shutil.copy(store.index, store.folder)]
        store.drives.pop(0)
    else:
        zero_pages_with(store.index, b"small/030")
    exported = store.exported(*flags, status=1)
    assert exported and exported.items() < store.objects.items()


def test_a_folder_that_holds_anything_is_refused(store):
    target, elsewhere = store.folder / "out", store.folder / "elsewhere"
    target.mkdir()
    elsewhere.mkdir()
    (target / BUCKET).symlink_to(elsewhere)
    assert "new or empty" in store.run("export", "--to", target, status=1)["error"]
    assert not list(elsewhere.iterdir())


def test_a_target_that_takes_no_more_leaves_no_partial_file(store):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    target = store.folder / "out"
    done = run_stoker("export", *store.drives, "--to", target, status=1, preexec_fn=limit)
    assert "File too large" in done.stderr
    assert files_in(target) == {"_manifest.jsonl", f"{BUCKET}/empty"}
