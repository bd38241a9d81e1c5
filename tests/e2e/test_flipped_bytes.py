"""A stored byte that changes never reaches a client, and takes nothing else with it."""

import json
import os

import pytest
from botocore.exceptions import ClientError, ResponseStreamingError

from harness import wait_until
from harness.faults import (
    BLOCK,
    KIB,
    MIB,
    Bucket,
    assert_unreadable,
    data_files,
    flip_byte,
    succeeded,
)
from harness.metrics import counter
from harness.volumes import SERVER_FLAGS

SIZES = {"small": 5 * BLOCK + 1000, "large": 9 * MIB + 1000}


def damaged_keys(server):
    return sorted(entry["key"] for entry in server.run_json("status")["damaged"])


def wait_for_scrub(server):
    def finished():
        return json.loads(server.raw().request("GET", "/_stoker/status").body)["last_scrub"]

    wait_until(finished, "a whole scrub", 60)


def offset_of(place, size):
    return {"first": 0, "middle": size // 2, "last": size - 1}[place]


@pytest.mark.parametrize(
    ("place", "io"), [("first", "uring"), ("middle", "epoll"), ("last", "uring")]
)
@pytest.mark.parametrize("kind", SIZES)
def test_a_flipped_byte_never_reaches_a_client(start_server, io, kind, place):
    server = start_server(*SERVER_FLAGS, drives=2, io=io)
    bucket = Bucket(server)
    size, offset = SIZES[kind], offset_of(place, SIZES[kind])
    others = bucket.put_new("before", [KIB, KIB, size])
    (body,) = bucket.put_new("victim", [size]).values()
    others |= bucket.put_new("after", [KIB, KIB, size])
    server.stop()
    flip_byte(server, body, offset)
    server.start()

    assert_unreadable(bucket, "victim00000", body)
    assert f"s3://{bucket.name}/victim00000" in server.log
    assert damaged_keys(server) == ["victim00000"]
    start = offset - offset % BLOCK
    end = min(start + BLOCK, size)
    for first, last in [(offset, offset), (max(start - 10, 0), offset), (offset, size - 1)]:
        assert_unreadable(bucket, "victim00000", body, (first, last))
    for first, last in [(0, start - 1), (start - 1, start - 1), (end, end), (end, size - 1)]:
        if 0 <= first <= last < size:
            response = bucket.call("GET", "victim00000", {"range": f"bytes={first}-{last}"})
            assert response.status == 206 and response.body == body[first : last + 1]

    assert_copies_are_unreadable(bucket, "victim00000", body, offset)
    assert [key for key in others if bucket.get(key) != others[key]] == []
    bucket.put("victim00000", body)
    assert bucket.get("victim00000") == body
    assert "victim00000" not in damaged_keys(server)


def assert_copies_are_unreadable(bucket, key, body, offset):
    """A copy shares its source's blocks, and their checksums. One that reads them must fail."""
    source = {"x-amz-copy-source": f"{bucket.name}/{key}"}
    bucket.copy(key, "copy")
    assert_unreadable(bucket, "copy", body)
    response = bucket.call("PUT", "digested", source | {"x-amz-checksum-algorithm": "SHA256"})
    assert response.code == "InternalError"
    assert bucket.call("HEAD", "digested").status == 404

    first, last = max(offset - 100, 0), min(offset + 100, len(body) - 1)
    upload = bucket.begin_upload("assembled")
    part = source | {"x-amz-copy-source-range": f"bytes={first}-{last}"}
    succeeded(bucket.call("PUT", f"{upload}&partNumber=1", part))
    bucket.complete(upload, [1])
    assert_unreadable(bucket, "assembled", body[first : last + 1])


@pytest.mark.parametrize("kind", SIZES)
def test_boto3_raises_on_a_flipped_byte(start_server, kind):
    server = start_server(*SERVER_FLAGS)
    bucket = Bucket(server)
    (body,) = bucket.put_new("victim", [SIZES[kind]]).values()
    server.stop()
    flip_byte(server, body, len(body) - 1)
    with pytest.raises((ClientError, ResponseStreamingError)):
        server.start().client().get_object(Bucket=bucket.name, Key="victim00000")["Body"].read()


def test_compaction_does_not_launder_a_flipped_byte(start_server):
    server = start_server(*SERVER_FLAGS)
    bucket = Bucket(server)
    objects = bucket.put_new("key", [200 * KIB] * 40)
    server.stop()
    pack = flip_byte(server, objects["key00020"], 100 * KIB)
    server.start()
    for key in [key for number, key in enumerate(objects) if number % 4]:
        bucket.delete(key)
        del objects[key]
    wait_until(lambda: not pack.exists(), "the pack to be compacted")
    assert_unreadable(bucket, "key00020", objects.pop("key00020"))
    assert [key for key in objects if bucket.get(key) != objects[key]] == []


@pytest.mark.parametrize("harm", ["truncated", "removed"])
def test_a_short_or_missing_file_is_an_error_and_not_a_missing_key(start_server, harm):
    server = start_server(*SERVER_FLAGS)
    bucket = Bucket(server)
    (body,) = bucket.put_new("victim", [2 * MIB]).values()
    server.stop()
    (path,) = data_files(server, "blobs")
    if harm == "removed":
        path.unlink()
    else:
        os.truncate(path, MIB)
    server.start()
    assert_unreadable(bucket, "victim00000", body)
    bucket.delete("victim00000")
    bucket.assert_holds({})


def test_the_scrub_finds_damage_before_any_client_does(start_server):
    server = start_server(*SERVER_FLAGS, "--scrub-rate", "off", drives=2)
    bucket = Bucket(server)
    objects = bucket.put_new("key", [KIB, SIZES["small"], 2 * MIB, 2 * MIB, KIB])
    assert bucket.get("key00001") == objects["key00001"]  # its good bytes are now in RAM as well
    victims = ["key00001", "key00003"]
    for key in victims:
        flip_byte(server, objects[key], len(objects[key]) - 1)
    server.run("controller", "knob", "scrub_bytes_per_second=16MiB")
    wait_for_scrub(server)
    assert damaged_keys(server) == victims
    assert all(f"s3://{bucket.name}/{key}" in server.log for key in victims)

    server.restart()
    assert damaged_keys(server) == victims
    assert all(key in server.run("status").stdout for key in victims)
    bucket.delete(victims[0])
    assert damaged_keys(server) == victims[1:]


@pytest.mark.soak
def test_the_scrub_resumes_after_a_restart(start_server):
    server = start_server(*SERVER_FLAGS, "--scrub-rate", "16MiB")
    bucket = Bucket(server)
    objects = bucket.put_new("key", [16 * MIB] * 8)
    flip_byte(server, objects["key00007"], 16 * MIB - 1)
    wait_until(lambda: counter(server, "scrubbed_bytes") >= 32 * MIB, "the scrub to get going")
    assert server.run_json("status")["last_scrub"] is None
    server.restart()
    wait_for_scrub(server)
    assert 0 < counter(server, "scrubbed_bytes") <= 96 * MIB
    assert damaged_keys(server) == ["key00007"]
