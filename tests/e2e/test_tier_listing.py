"""A listing merges the backing store's keys with the changes that have not reached it."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

from harness.faults import succeeded

FOLDERS = ["", "a/", "a/b/", "a-b/", "a0/", "größe/", "z z/"]
PREFIXES = ["", "a", "a/", "a/k", "größe/", "none/"]


def expected(keys, prefix, delimiter, after=""):
    """Objects and common prefixes together."""
    names = set()
    for key in keys:
        if key.startswith(prefix) and key.encode() > after.encode():
            rest = key[len(prefix) :]
            names.add(prefix + "".join(rest.partition(delimiter)[:2]) if delimiter else key)
    return sorted(names, key=str.encode)


def listed(tiered, call, limit, **arguments):
    pages = tiered.s3.get_paginator(call).paginate(
        Bucket=tiered.name, PaginationConfig={"PageSize": limit}, **arguments
    )
    names = []
    for page in pages:
        found = [entry["Key"] for entry in page.get("Contents", [])]
        found += [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
        assert len(found) <= limit
        names += sorted(found, key=str.encode)
    return names


def assert_lists(tiered, objects):
    for prefix in PREFIXES:
        for delimiter, limit in (("", 7), ("/", 2), ("k", 1000)):
            found = listed(tiered, "list_objects_v2", limit, Prefix=prefix, Delimiter=delimiter)
            assert found == expected(objects, prefix, delimiter), (prefix, delimiter)
    assert listed(tiered, "list_objects", 3, Delimiter="/") == expected(objects, "", "/")
    # Garage itself lists nothing after a key that sorts before the prefix.
    for after in ("0", "a/k2", "a0"):
        found = listed(tiered, "list_objects_v2", 5, Prefix="a/", StartAfter=after)
        assert found == expected(objects, "a/", "", after), after
    assert tiered.sizes() == {key: len(body) for key, body in objects.items()}


@contextlib.contextmanager
def drain_held(backing):
    """A folder's drain cannot be held: there, listings race with it."""
    if not hasattr(backing, "proxy"):
        yield
        return
    with backing.hold("(PUT|DELETE|POST)", ""):
        yield


def test_pages_and_delimiters_merge_every_state_of_a_key(tiered, backing):
    chance = random.Random(5)
    keys = [f"{folder}k{number}" for folder in FOLDERS for number in range(5)]
    objects = dict.fromkeys(chance.sample(keys, 24), b"theirs")
    for key, body in objects.items():
        backing.put(key, body)
    for key in chance.sample(keys, 6):
        objects[key] = b"drained"
        tiered.boto("put_object", key, Body=objects[key])
    tiered.flush()

    with drain_held(backing):
        for key in chance.sample(keys, 12):
            objects[key] = b"not drained"
            tiered.boto("put_object", key, Body=objects[key])
        # A folder whose keys are all deleted must not show as a common prefix.
        for key in [*chance.sample(keys, 6), *(key for key in keys if key.startswith("a/b/"))]:
            objects.pop(key, None)
            tiered.boto("delete_object", key)
        assert_lists(tiered, objects)
    tiered.make_cold()
    assert backing.objects() == objects
    assert_lists(tiered, objects)


def test_a_listing_goes_on_past_a_page_of_tombstones(stoker_backing, start_tiered):
    backing, tiered = stoker_backing, start_tiered(stoker_backing)
    keys = [f"old/{number:04}" for number in range(1100)]
    raw = backing.store.raw()
    with ThreadPoolExecutor(32) as pool:
        targets = [f"/{backing.bucket}/{key}" for key in [*keys, "survivor"]]
        list(pool.map(lambda target: succeeded(raw.request("PUT", target)), targets))
    assert list(tiered.sizes()) == [*keys, "survivor"]

    with drain_held(backing):
        for batch in (keys[:1000], keys[1000:]):
            batch = {"Objects": [{"Key": key} for key in batch]}
            tiered.s3.delete_objects(Bucket=tiered.name, Delete=batch)
        for delimiter in ("", "/"):
            assert listed(tiered, "list_objects_v2", 10, Delimiter=delimiter) == ["survivor"]
    tiered.assert_drains_to({"survivor": b""})


def test_a_listing_keeps_the_etag_of_a_write_and_drops_what_others_delete(backing, start_tiered):
    tiered = start_tiered(backing, "revalidate=0")
    tiered.put_new("key", [2 << 20, 10, 10])
    tiered.flush()
    backing.delete("key00001")
    backing.put("key00002", b"replaced by another")
    page = succeeded(tiered.call("GET", "")).xml
    assert page.findtext("Contents/ETag") == tiered.etag("key00000")
    assert tiered.sizes() == {"key00000": 2 << 20, "key00002": 19}
