"""Cache buckets, as S3 clients and the administrator see them."""

import hashlib
import io
import random
import re
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from botocore.exceptions import ClientError
from s3_support import KIB, MIB, outcome

from harness import run_stoker

pytestmark = pytest.mark.takes_turns("io")

SMALL = ("--memory", "32MiB")


def value(seed, size):
    block = random.Random(seed).randbytes(min(size, 100_003))
    return (block * (size // max(len(block), 1) + 1))[:size]


def make_cache(server, *settings):
    bucket = server.new_bucket()
    server.run("bucket", "set", bucket, *settings)
    return bucket


def put(raw, bucket, key, data, **headers):
    return outcome(raw.request("PUT", f"/{bucket}/{key}", headers, data))


def get(raw, bucket, key):
    response = raw.request("GET", f"/{bucket}/{key}")
    assert response.status in (200, 404), response
    return response.body if response.status == 200 else None


def keys(s3, bucket, **arguments):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, **arguments)
    return sorted(
        entry.get("Key") or entry["Prefix"]
        for page in pages
        for entry in page.get("Contents", []) + page.get("CommonPrefixes", [])
    )


def fill(server, bucket, count, size=2 * MIB):
    raw = server.raw()
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda key: put(raw, bucket, key, value(key, size)), range(count))
        assert set(results) == {(200, None)}


def refusal(call, **arguments):
    with pytest.raises(ClientError) as caught:
        call(**arguments)
    return caught.value.response["Error"]["Code"]


@pytest.fixture
def cache(server):
    return make_cache(server, "cache=64MiB")


def test_objects_keep_their_ranges_conditions_metadata_tags_and_checksums(s3, cache):
    at = {"Bucket": cache, "Key": "k"}
    for size in (0, 1, 64 * KIB, MIB + 1):
        data = value(size, size)
        etag = s3.put_object(**at, Body=data, Metadata={"a": "b"}, Tagging="x=y")["ETag"]
        assert (etag == f'"{hashlib.md5(data).hexdigest()}"') == (size < 64 * KIB)
        got = s3.get_object(**at, ChecksumMode="ENABLED")
        assert (got["Body"].read(), got["Metadata"], got["ETag"]) == (data, {"a": "b"}, etag)
        assert got["ChecksumCRC32"]
    assert s3.get_object(**at, Range="bytes=70000-")["Body"].read() == data[70000:]
    assert refusal(s3.put_object, **at, IfNoneMatch="*") == "PreconditionFailed"
    assert refusal(s3.put_object, **at, Body=b"a", ChecksumCRC32="AAAAAA==") == "BadDigest"
    assert refusal(s3.delete_object, **at, IfMatch='"other"') == "PreconditionFailed"
    s3.put_object_tagging(**at, Tagging={"TagSet": [{"Key": "n", "Value": "1"}]})
    assert s3.get_object_tagging(**at)["TagSet"] == [{"Key": "n", "Value": "1"}]
    assert s3.get_object(**at, IfMatch=etag)["Body"].read() == data

    assert refusal(s3.delete_bucket, Bucket=cache) == "BucketNotEmpty"
    s3.delete_objects(Bucket=cache, Delete={"Objects": [{"Key": "k"}, {"Key": "none"}]})
    s3.delete_bucket(Bucket=cache)
    assert refusal(s3.get_object, **at) == "NoSuchBucket"


def test_listings_take_prefixes_delimiters_and_pages(s3, raw, cache):
    names = sorted(f"{a}/{b}/{c}" for a in "ab" for b in "xyz" for c in range(4))
    for name in [*names, "a/leaf"]:
        put(raw, cache, name, b"")
    pages = {"PaginationConfig": {"PageSize": 2}}
    assert keys(s3, cache, Prefix="b", **pages) == names[12:]
    assert keys(s3, cache, Prefix="a/", Delimiter="/", **pages) == [
        "a/leaf",
        "a/x/",
        "a/y/",
        "a/z/",
    ]


def test_uploads_copies_and_renames_cross_the_kinds_of_bucket(s3, raw, cache, bucket):
    data = value(1, 9 * MIB)
    s3.upload_fileobj(io.BytesIO(data), cache, "parts", {"Metadata": {"a": "b"}})
    assert s3.head_object(Bucket=cache, Key="parts")["ETag"].endswith('-2"')
    assert s3.get_object(Bucket=cache, Key="parts", PartNumber=2)["Body"].read() == data[8 * MIB :]
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=cache)

    rule = {"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 1}}
    s3.put_bucket_lifecycle_configuration(Bucket=cache, LifecycleConfiguration={"Rules": [rule]})
    assert s3.copy_object(Bucket=cache, Key="within", CopySource=f"{cache}/parts")["Expiration"]
    s3.copy_object(Bucket=bucket, Key="out", CopySource=f"{cache}/within")
    s3.copy_object(Bucket=cache, Key="in", CopySource=f"{bucket}/out")
    s3.rename_object(Bucket=cache, Key="renamed", RenameSource=f"{cache}/in")
    assert s3.head_object(Bucket=cache, Key="renamed")["Metadata"] == {"a": "b"}
    s3.copy({"Bucket": cache, "Key": "renamed"}, cache, "by-parts")
    assert keys(s3, cache) == ["by-parts", "parts", "renamed", "within"]
    assert get(raw, cache, "by-parts") == get(raw, bucket, "out") == data


def test_a_completion_can_be_repeated(s3, cache):
    at = {"Bucket": cache, "Key": "k"}
    at["UploadId"] = s3.create_multipart_upload(**at)["UploadId"]
    parts = [{"PartNumber": 3, "ETag": s3.upload_part(**at, PartNumber=3, Body=b"a")["ETag"]}]
    first, second = (
        s3.complete_multipart_upload(**at, MultipartUpload={"Parts": parts}) for _ in range(2)
    )
    assert first["ETag"] == second["ETag"]
    s3.put_object(Bucket=cache, Key="k")
    again = refusal(s3.complete_multipart_upload, **at, MultipartUpload={"Parts": parts})
    assert again == "NoSuchUpload"


def test_it_evicts_the_least_used_and_spares_what_a_head_confirmed(server, s3, raw):
    cache = make_cache(server, "cache=256KiB")
    for key in "abcd":
        put(raw, cache, key, bytes(64 * KIB))
    s3.head_object(Bucket=cache, Key="a")
    assert get(raw, cache, "b")
    assert get(raw, cache, "absent") is None
    for key in "ef":
        put(raw, cache, key, bytes(64 * KIB))
    assert keys(s3, cache) == ["a", "b", "e", "f"]
    assert put(raw, cache, "g", bytes(257 * KIB)) == (400, "EntityTooLarge")

    shown = server.run_json("bucket", "show", cache)
    figures = {"size_bytes": 256 * KIB, "ram_bytes": 256 * KIB, "drive_bytes": 0}
    figures |= {"hits": 2, "misses": 1, "evictions": 2}
    assert (shown["objects"], shown["bytes"]) == (4, 256 * KIB)
    assert figures.items() <= shown["cache"].items()
    assert re.search(rf"^{cache} +256 KiB +256 KiB", server.run("status").stdout, re.M)
    metrics = raw.request("GET", "/_stoker/metrics").body.decode()
    assert f'stoker_bucket_kv_evictions_total{{bucket="{cache}"}} 2\n' in metrics

    assert server.run_json("bucket", "set", cache, "cache=64k")["bytes"] == 64 * KIB


def test_settings_that_do_not_fit_are_refused(shared_server, tmp_path):
    server = shared_server()
    raw, bucket = server.raw(), server.new_bucket()

    def refused(*settings):
        return server.run("bucket", "set", bucket, *settings, status=2).stderr

    assert "ttl applies only with cache" in refused("ttl=1h")
    assert "expected a size" in refused("cache=lots")
    assert "backing store" in refused("cache=1GiB", f"backing=file://{tmp_path}")
    assert "no quota" in refused("cache=1GiB", "quota=1GiB")
    put(raw, bucket, "durable", b"a")
    assert "only an empty bucket" in refused("cache=1GiB")
    raw.request("DELETE", f"/{bucket}/durable")

    shown = server.run_json("bucket", "set", bucket, "cache= 1 gib", "ttl=2 min")
    assert shown["settings"] == {"etag": "fast", "cache": "1 GiB", "ttl": "120s"}
    put(raw, bucket, "k", b"a")
    assert server.run_json("bucket", "set", bucket, "cache=off")["settings"] == {"etag": "fast"}
    assert get(raw, bucket, "k") is None
    assert server.run_json("bucket", "set", f"{bucket}-new", "cache=1MiB")["objects"] == 0


@pytest.mark.unsanitized
def test_values_and_cached_blocks_share_the_memory_limit(start_server):
    server = start_server("--memory", "128MiB")
    raw, cache, durable = server.raw(), make_cache(server, "cache=1GiB"), server.new_bucket()
    large = value(0, 128 * MIB)
    put(raw, durable, "blocks", large[: 40 * MIB])
    for _ in range(3):
        assert get(raw, durable, "blocks")
    assert put(raw, cache, "large", large) == (200, None)
    fill(server, cache, 30)
    assert get(raw, cache, "large") == large
    assert get(raw, durable, "blocks") == large[: 40 * MIB]
    assert server.run_json("bucket", "show", cache)["cache"]["ram_bytes"] > 32 * MIB
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
    assert int(peak[1]) * KIB < 128 * MIB


def test_values_spill_and_outlive_a_clean_stop_only(start_server, io):
    server = start_server(*SMALL, drives=2, io=io)
    raw, cache = server.raw(), make_cache(server, "cache=1GiB")
    fill(server, cache, 10)
    server.stop()
    assert "10 values of cache buckets" in run_stoker("check", *server.drives).stdout
    server.start()
    assert all(get(raw, cache, key) == value(key, 2 * MIB) for key in range(10))
    put(raw, cache, 0, b"newer")
    server.kill()
    server.start()
    assert keys(server.client(), cache) == []
    assert not [file for drive in server.drives for file in drive.glob("cache.*")]


def test_the_ttl_runs_on_while_the_server_is_stopped(start_server):
    server = start_server(*SMALL)
    raw = server.raw()
    brief, lasting = (make_cache(server, "cache=1MiB", f"ttl={ttl}") for ttl in ("500ms", "1h"))
    for cache in (brief, lasting):
        put(raw, cache, "k", b"a")
    server.stop()
    time.sleep(0.5)
    server.start()
    assert (get(raw, brief, "k"), get(raw, lasting, "k")) == (None, b"a")


def test_a_flipped_byte_makes_a_miss(start_server, tmp_path):
    server = start_server(*SMALL)
    raw, cache = server.raw(), make_cache(server, "cache=1GiB")
    for key in range(3):
        put(raw, cache, key, value(key, MIB + 100) + (b"<- this one" if key == 1 else b""))
    server.stop()
    file = server.drives[0] / "cache.values"
    file.write_bytes(file.read_bytes().replace(b"<- this one", b"<- this onE"))
    server.start()
    found = [get(raw, cache, key) for key in range(3)]
    assert found == [value(0, MIB + 100), None, value(2, MIB + 100)]

    server.stop()
    exported = run_stoker("export", *server.drives, "--to", tmp_path / "out")
    assert "2 values of cache buckets" in exported.stdout
    index = server.drives[0] / "cache.index"
    index.write_bytes(index.read_bytes()[:-1])
    assert "will start empty" in run_stoker("check", *server.drives).stdout
    server.start()
    assert keys(server.client(), cache) == []


def test_full_drives_mean_eviction_and_durable_writes_come_first(start_server):
    server = start_server(*SMALL, "--disk", "128MiB")
    raw, cache, durable = server.raw(), make_cache(server, "cache=1TiB"), server.new_bucket()
    fill(server, cache, 80)
    assert server.run_json("bucket", "show", cache)["cache"]["evictions"] > 0
    assert put(raw, durable, "checkpoint", bytes(64 * MIB)) == (200, None)
    files = [file for file in server.drives[0].rglob("*") if "reserve" not in file.name]
    assert sum(file.stat().st_size for file in files if file.is_file()) <= 128 * MIB
    assert get(raw, cache, 79)
    assert all(get(raw, cache, key) in (None, value(key, 2 * MIB)) for key in range(80))


def test_renewed_leases_do_not_keep_a_durable_write_out(start_server):
    server = start_server(*SMALL, "--disk", "128MiB")
    raw, cache, durable = server.raw(), make_cache(server, "cache=1TiB"), server.new_bucket()
    fill(server, cache, 80)

    def lease_all():
        return sum(raw.request("HEAD", f"/{cache}/{key}").status == 200 for key in range(80))

    assert lease_all()
    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(put, server.raw(), durable, "checkpoint", bytes(32 * MIB))
        while not write.done():
            lease_all()
            time.sleep(0.2)
    assert write.result() == (200, None)


def test_a_damaged_value_is_a_miss_in_a_batch(start_server):
    server = start_server(*SMALL)
    raw, cache = server.raw(), make_cache(server, "cache=1GiB")
    values = {"copied": b"<- this one", "streamed": b"<- this one" + bytes(MIB), "sound": b"a"}
    for key, data in values.items():
        put(raw, cache, key, data)
    server.stop()
    file = server.drives[0] / "cache.values"
    file.write_bytes(file.read_bytes().replace(b"<- this one", b"<- this onE"))
    server.start()
    objects = "".join(f"<Object><Key>{key}</Key></Object>" for key in values)
    response = raw.request("POST", f"/{cache}?batch", body=f"<Batch>{objects}</Batch>".encode())
    assert response.status == 200, response.body
    with tarfile.open(fileobj=io.BytesIO(response.body)) as stream:
        found = [(member.name, stream.extractfile(member).read()) for member in stream]
    assert found == [("__missing__/copied", b""), ("__missing__/streamed", b""), ("sound", b"a")]


def test_values_take_the_place_of_clean_copies(start_tiered, folder_backing):
    tiered = start_tiered(folder_backing, flags=("--disk", "128MiB"))
    server, raw = tiered.server, tiered.server.raw()
    for key in range(14):
        folder_backing.put(str(key), bytes(8 * MIB))
        assert get(raw, tiered.name, key)
    cache = make_cache(server, "cache=1GiB")
    fill(server, cache, 24)
    assert all(get(raw, cache, key) == value(key, 2 * MIB) for key in range(24))
