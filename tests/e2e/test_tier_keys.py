"""A key that a backing store cannot hold is refused or reported, and harms no other."""

import os
from urllib.parse import quote

import pytest

from harness.clients import assert_same, read_bucket
from harness.faults import KIB, MIB, unique_body

ODD_KEYS = ["a b+c", "100%", "%2F", "q?x=1&y", "#", "<&>\"'", "tab\there", "\\", "猫/é", "~", "..."]


def assert_refused(tiered, keys):
    """Whichever call would make the key. Nothing lies under it either."""
    tiered.put("source", b"source")
    source = f"{tiered.name}/source"
    for key in map(quote, keys):
        calls = [
            ("PUT", key, None, b"no"),
            ("POST", f"{key}?uploads"),
            ("PUT", key, {"x-amz-copy-source": source}),
            ("PUT", f"{key}?renameObject", {"x-amz-rename-source": source}),
        ]
        assert [tiered.status_of(*call) for call in calls] == [400] * len(calls), key
        assert tiered.status_of("GET", key) == 404, key
        assert tiered.status_of("DELETE", key) == 204, key


def stuck_keys(tiered):
    return {entry["key"]: entry["reason"] for entry in tiered.report["stuck"]}


def test_odd_keys_arrive_unchanged(tiered, backing):
    objects = {key: key.encode() for key in ODD_KEYS}
    for key, body in objects.items():
        tiered.put(quote(key), body)
    tiered.make_cold()
    assert backing.objects() == objects
    assert read_bucket(tiered.s3, tiered.name) == objects


def test_folder_markers_come_and_go(tiered):
    tiered.put("empty/", b"")
    tiered.put("full/", b"")
    tiered.put("full/key", b"bytes")
    tiered.make_cold()
    assert tiered.status_of("HEAD", "empty/") == 200
    assert {"empty/", "full/key"} <= tiered.sizes().keys()
    for key in ("full/", "empty/"):
        tiered.delete(key)
    tiered.assert_drains_to({"full/key": b"bytes"})


def test_keys_that_garage_would_fail_or_merge_are_refused(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    objects = {"x/y": b"the neighbour", "k" * 479: b"the longest"}
    for key, body in objects.items():
        tiered.put(key, body)
    tiered.make_cold()
    assert_refused(tiered, ["/x/y", "x/./y", "z/../x/y", "k" * 480, "é" * 240, "k" * 1024])
    assert tiered.s3.list_objects_v2(Bucket=tiered.name, Prefix="k" * 600)["KeyCount"] == 0
    tiered.assert_drains_to(objects | {"source": b"source"})
    assert tiered.report["outage"] is None


def test_double_slashes_are_plain_text_to_garage(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    objects = {key: key.encode() for key in ("a//b", "a/b", "a//", "a/", "a")}
    for key, body in objects.items():
        tiered.put(key, body)
    tiered.make_cold()
    tiered.assert_holds(objects)


def test_keys_from_before_the_attachment_stay_local_and_are_named(garage_backing, start_tiered):
    tiered = start_tiered(None)
    odd, plain = {"/x/y": b"odd", "k" * 600: b"long"}, {"x/y": b"the neighbour", "z": b"last"}
    for key, body in (odd | plain).items():
        tiered.put(key, body)
    tiered.set(*garage_backing.settings)
    tiered.flush(status=1)
    assert stuck_keys(tiered).keys() == odd.keys() and tiered.report["outage"] is None
    tiered.evict()
    tiered.assert_holds(odd | plain)
    for key in odd:
        tiered.delete(key)
    tiered.flush()
    assert garage_backing.objects() == plain


def test_a_quota_holds_back_only_what_exceeds_it(garage, garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    garage.set_quota(garage_backing.bucket, MIB)
    large, small = tiered.put_new("large", [2 * MIB]), tiered.put_new("small", [KIB] * 3)
    assert "large00000" in tiered.flush(status=1).stderr
    assert "quota" in stuck_keys(tiered)["large00000"] and tiered.report["outage"] is None
    tiered.flush("small")
    assert garage_backing.objects() == small

    tiered.evict()
    tiered.assert_holds(large | small)
    garage.set_quota(garage_backing.bucket, None)
    tiered.assert_drains_to(large | small)
    assert stuck_keys(tiered) == {}


@pytest.fixture
def on_folder(folder_backing, start_tiered):
    return start_tiered(folder_backing)


def test_a_folder_refuses_keys_that_are_no_paths(on_folder, tmp_path):
    (tmp_path / "outside").write_bytes(b"not ours")
    keys = ["../outside", "a/../../outside", "..", "./a", "a//b", "/a", "s" * 256, ".stoker/a"]
    assert_refused(on_folder, keys)
    on_folder.put("s" * 255, b"fits")
    on_folder.assert_drains_to({"source": b"source", "s" * 255: b"fits"})
    assert (tmp_path / "outside").read_bytes() == b"not ours"


@pytest.mark.parametrize("state", ["dirty", "clean", "cold"])
def test_a_folder_refuses_a_file_beside_a_folder_of_its_name(on_folder, state):
    objects = {"file": b"1", "folder/deep/key": b"2"}
    for key, body in objects.items():
        on_folder.put(key, body)
    if state != "dirty":
        on_folder.flush()
    if state == "cold":
        on_folder.evict()
    assert_refused(on_folder, ["file/key", "file/deep/key", "folder", "folder/deep"])

    for key in objects:
        on_folder.delete(key)
    swapped = {"file/key": b"3", "folder": b"4"}
    for key, body in swapped.items():
        on_folder.put(key, body)
    on_folder.assert_drains_to(swapped | {"source": b"source"})


def test_a_clash_that_came_later_is_reported_and_overwrites_nothing(on_folder):
    backing = on_folder.backing
    with backing.outage():
        objects = {"a": b"ours", "b/key": b"ours", "c": b"no clash"}
        for key, body in objects.items():
            on_folder.put(key, body)
        theirs = {"a/key": b"theirs", "b": b"theirs"}
        for key, body in theirs.items():
            backing.put(key, body)
    on_folder.flush(status=1)
    assert stuck_keys(on_folder).keys() == {"a", "b/key"}
    assert backing.objects() == theirs | {"c": b"no clash"}
    assert {key: on_folder.get(key) for key in objects} == objects


def test_links_and_special_files_lead_nowhere(on_folder, tmp_path):
    outside, folder = tmp_path / "outside", on_folder.backing.path
    outside.mkdir()
    (outside / "private").write_bytes(b"not ours")
    (folder / "to-file").symlink_to(outside / "private")
    (folder / "to-folder").symlink_to("../outside")
    os.mkfifo(folder / "pipe")

    assert on_folder.sizes() == {}
    for key in ("to-file", "to-folder/private", "pipe"):
        assert on_folder.status_of("GET", key) in (403, 404)
    on_folder.call("DELETE", "to-folder/private")
    for key in ("to-file", "to-folder/new"):
        on_folder.try_put(key, b"ours")
    body = unique_body(KIB)
    on_folder.put("plain", body)
    on_folder.flush(status=None)
    assert_same((folder / "plain").read_bytes(), body)
    assert {path.name: path.read_bytes() for path in outside.iterdir()} == {"private": b"not ours"}
