"""`stoker clone` forks a folder without moving data."""

import json

import pytest

from harness import wait_until
from harness.faults import KIB, MIB, data_bytes, data_files, succeeded
from harness.metrics import counter
from harness.tiers import Tiered, stop_and_check

pytestmark = pytest.mark.takes_turns("backing")

MANY = 2300  # more than two slices


@pytest.fixture
def server(shared_server):
    return shared_server()


def url(bucket, prefix=""):
    return f"s3://{bucket.name}/{prefix}"


def clone(source, prefix, target, to_prefix, *flags, **options):
    arguments = url(source, prefix), url(target, to_prefix), *flags
    return source.server.run_json("clone", *arguments, **options)


def moved(objects, old, new):
    return {new + key.removeprefix(old): body for key, body in objects.items()}


def post(bucket, **body):
    path = f"/_stoker/clone/{bucket.name}"
    return bucket.server.raw().request("POST", path, body=json.dumps(body).encode())


def fill_by_doubling(bucket, folder, count):
    """At least `count` keys, most of them clones."""
    bucket.put_new(f"{folder}0/", [10] * -(-count // 256))
    for step in range(8):
        for half in "ab":
            clone(bucket, f"{folder}{step}", bucket, f"{folder}{step + 1}/{half}")
    return f"{folder}8/"


def test_the_sides_share_their_data_and_change_alone(start_server):
    server = start_server()
    source, target = Tiered(server), Tiered(server)
    objects = source.put_new("set/", [0, 1, 5 * KIB, 200 * KIB, 3 * MIB])
    source.put("set-2/neighbour", b"not in the folder")
    written = counter(server, "drive_written_bytes")

    summary = clone(source, "set", target, "fork")
    size = sum(map(len, objects.values()))
    assert summary == {"objects": 5, "bytes": size, "present_objects": 0, "ok": True}
    assert counter(server, "drive_written_bytes") == written
    forked = moved(objects, "set/", "fork/")
    target.assert_holds(forked)

    target.put("fork/00002", b"changed")
    for key in source.sizes():
        source.delete(key)
    server.restart()
    target.assert_holds(forked | {"fork/00002": b"changed"})
    for key in forked:
        target.delete(key)
    wait_until(lambda: not data_files(server, "blobs"), "the files to go")
    server.restart()
    wait_until(lambda: data_bytes(server) == 0, "the packs to go")
    stop_and_check(server)


def test_a_clone_has_all_that_its_source_has(server):
    bucket = Tiered(server)
    options = {"Metadata": {"run": "7"}, "ContentType": "text/x", "Tagging": "a=b"}
    bucket.boto("put_object", "from/é <&>.txt", Body=b"text", **options)
    bucket.put_parts("from/parts", [bytes(5 * MIB), b"tail"])
    clone(bucket, "from/*", bucket, "to/")
    for name in ("é <&>.txt", "parts"):
        heads = [
            bucket.boto("head_object", f"{folder}/{name}", ChecksumMode="ENABLED")
            | {"ResponseMetadata": None}
            for folder in ("from", "to")
        ]
        assert heads[0] == heads[1]
    assert bucket.boto("get_object", "to/parts", PartNumber=2)["Body"].read() == b"tail"
    tags = bucket.boto("get_object_tagging", "to/é <&>.txt")["TagSet"]
    assert tags == [{"Key": "a", "Value": "b"}]


def test_whole_buckets_and_single_objects(server):
    source, target = Tiered(server), Tiered(server)
    objects = source.put_new("a/", [3, 4]) | {"top": b"top"}
    source.put("top", b"top")
    clone(source, "", target, "")
    clone(source, "a/00000", target, "one")
    clone(source, "a/00001", target, "into/")
    target.assert_holds(objects | {"one": objects["a/00000"], "into/00001": objects["a/00001"]})


def test_nothing_is_replaced_unasked(server):
    bucket = Tiered(server)
    objects = bucket.put_new("from/", [1, 2, 3])
    others = {"to/00002": b"mine", "to/extra": b"also mine"}
    for key, body in others.items():
        bucket.put(key, body)
    refusal = clone(bucket, "from", bucket, "to", status=1)
    assert url(bucket, "to/00002") in refusal["error"] and "--overwrite" in refusal["error"]
    bucket.assert_holds(objects | others)
    assert clone(bucket, "from", bucket, "to", "--overwrite")["objects"] == 3
    bucket.assert_holds(objects | others | moved(objects, "from/", "to/"))


def test_a_clone_that_is_cut_short_has_no_marker_and_can_be_run_again(server):
    source, target = Tiered(server), Tiered(server)
    folder = fill_by_doubling(source, "step", MANY)
    source.put(f"{folder}.metadata", b"m")
    count = sum(key.startswith(folder) for key in source.sizes())
    target.set(f"quota={1500 * 10}")

    stopped = clone(source, folder, target, "run/", status=1)
    assert "quota" in stopped["error"]
    assert 0 < stopped["objects"] == len(target.sizes()) <= 1500
    assert "run/.metadata" not in target.sizes()

    target.set("quota=")
    rest = clone(source, folder, target, "run/")
    assert (rest["present_objects"], rest["objects"]) == (
        stopped["objects"],
        count - stopped["objects"],
    )
    assert len(target.sizes()) == count and target.get("run/.metadata") == b"m"
    assert clone(source, folder, target, "run/")["objects"] == 0


@pytest.mark.parametrize(
    ("prefix", "to_prefix", "status", "cause"),
    [
        ("a", "a/b", 2, "lie in the other"),
        ("a/", "", 2, "lie in the other"),
        ("a", "a/", 2, "lie in the other"),
        ("missing", "b", 1, "nothing to clone"),
        ("a/0", "b", 1, "nothing to clone"),
        ("a", "b" * 1020, 1, "1,024 bytes"),
    ],
)
def test_a_bad_request_names_its_cause(server, prefix, to_prefix, status, cause):
    bucket = Tiered(server)
    objects = bucket.put_new("a/", [1])
    assert cause in clone(bucket, prefix, bucket, to_prefix, status=status)["error"]
    bucket.assert_holds(objects)


def test_the_call_checks_buckets_and_cursors(server):
    bucket = Tiered(server)
    response = post(bucket, to_bucket="nowhere")
    assert response.status == 404 and b"nowhere" in response.body
    for cursor in ("4", "x", "1%", "1" + "k" * 1025):
        body = {"prefix": "a", "to_bucket": bucket.name, "to_prefix": "b", "cursor": cursor}
        assert post(bucket, **body).status == 400
    succeeded(post(bucket, prefix="a", to_bucket=bucket.name, to_prefix="b", cursor="1%ff"))


@pytest.mark.parametrize("write", ["back", "through"])
def test_what_only_the_backing_store_has_is_cloned_too(backing, start_tiered, write):
    bucket = start_tiered(backing, f"write={write}")
    objects = bucket.put_new("from/", [KIB] * 70 + [2 * MIB])
    bucket.make_cold()
    objects |= bucket.put_new("from/warm", [5])
    assert clone(bucket, "from", bucket, "to")["objects"] == len(objects)
    bucket.assert_drains_to(objects | moved(objects, "from/", "to/"))
    bucket.make_cold()
    assert clone(bucket, "from", bucket, "to")["present_objects"] == len(objects)

    bucket.set("write=off")
    assert "read-only" in clone(bucket, "from", bucket, "other", status=1)["error"]


def test_a_cache_bucket_gets_and_gives_copies(server):
    local, cache = Tiered(server), Tiered(server)
    cache.set("cache=16MiB")
    objects = local.put_new("a/", [1, 100 * KIB])
    clone(local, "a", cache, "b")
    clone(cache, "b", local, "c")
    local.assert_holds(objects | moved(objects, "a/", "c/"))
