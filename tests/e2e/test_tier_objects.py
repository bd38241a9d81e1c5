"""Objects keep their bytes and their attributes on the way to a backing store and back."""

import pytest
from s3_support import checksum, md5_etag

from harness import error_of
from harness.clients import assert_same, read_bucket, sample_files
from harness.faults import KIB, MIB, PART_MIN, succeeded, unique_body
from harness.tiers import Tiered

pytestmark = pytest.mark.takes_turns("backing")

HEADERS = {
    "ContentType": "application/x-safetensors",
    "CacheControl": "max-age=60",
    "ContentDisposition": 'attachment; filename="a b.bin"',
    "ContentLanguage": "de",
    "Metadata": {"step": "100", "note": "a; b=c, d"},
}
TAGGING = "run=7&stage=pre%20training"
TAGS = {"run": "7", "stage": "pre training"}


def tags_of(tiered, key):
    return {tag["Key"]: tag["Value"] for tag in tiered.boto("get_object_tagging", key)["TagSet"]}


def attributes(tiered, key, call="head_object"):
    found = tiered.boto(call, key)
    if "Body" in found:
        found["Body"].read()
    return {name: found.get(name) for name in ("ETag", "LastModified", "ContentLength", *HEADERS)}


def test_drained_objects_are_plain_and_read_back_cold(tiered, backing):
    files = sample_files()
    for key, body in files.items():
        tiered.boto("put_object", key, Body=body)
    parts = [unique_body(PART_MIN + 1), unique_body(PART_MIN), unique_body(7)]
    tiered.put_parts("parts", parts)
    files["parts"] = b"".join(parts)

    tiered.make_cold()
    assert_same(backing.objects(), files)
    assert backing.leftovers() == []
    assert tiered.counter("drained_bytes") == sum(map(len, files.values()))
    assert_same(read_bucket(tiered.s3, tiered.name), files)


def test_the_drain_needs_no_flush(tiered, backing):
    objects = tiered.put_new("key", [0, KIB, 2 * MIB])
    tiered.await_drain()
    assert_same(backing.objects(), objects)


@pytest.mark.parametrize("size", [KIB, 20 * MIB])
def test_garage_serves_a_drained_objects_headers_itself(garage_backing, start_tiered, size):
    tiered = start_tiered(garage_backing)
    tiered.boto("put_object", "key", Body=unique_body(size), **HEADERS)
    tiered.flush()
    stored = garage_backing.s3.head_object(Bucket=garage_backing.bucket, Key="key")
    stored["Metadata"] = {name: stored["Metadata"][name] for name in HEADERS["Metadata"]}
    assert {name: stored[name] for name in HEADERS} == HEADERS


def test_attributes_survive_eviction_and_show_on_a_second_node(tiered, backing, start_tiered):
    bodies = {"empty": b"", "small": unique_body(KIB), "large": unique_body(9 * MIB)}
    for key, body in bodies.items():
        tiered.boto("put_object", key, Body=body, Tagging=TAGGING, **HEADERS)
    upload = tiered.boto("create_multipart_upload", "parts", Tagging=TAGGING, **HEADERS)
    target = f"parts?uploadId={upload['UploadId']}"
    tiered.put_part(target, 1, unique_body(PART_MIN))
    tiered.put_part(target, 2, unique_body(1))
    tiered.complete(target, [1, 2])
    written = {key: attributes(tiered, key) for key in [*bodies, "parts"]}
    assert written["parts"]["ETag"].endswith('-2"') and written["large"]["ETag"].endswith('-1"')

    tiered.make_cold()
    for node in (tiered, start_tiered(backing)):
        for call in ("head_object", "get_object", "head_object"):
            assert {key: attributes(node, key, call) for key in written} == written
        node.evict()
        assert [tags_of(node, key) for key in written] == [TAGS] * len(written)
        head = node.boto("head_object", "large", ChecksumMode="ENABLED")
        assert head["ChecksumCRC32"] == checksum("CRC32", bodies["large"])


def test_what_lies_in_the_backing_store_appears(tiered, backing):
    assert tiered.status_of("GET", "data/late") == 404
    objects = {"data/empty": b"", "data/late": unique_body(100), "model": unique_body(3 * MIB + 1)}
    for key, body in objects.items():
        backing.put(key, body)
    tiered.assert_holds(objects)
    assert tiered.report["dirty_keys"] == 0


def test_a_foreign_object_has_garages_etag_and_headers(garage_backing, start_tiered):
    tiered = start_tiered(garage_backing)
    garage_backing.put("key", b"bytes", **HEADERS)
    for call in ("head_object", "get_object"):
        found = attributes(tiered, "key", call)
        assert found["ETag"] == md5_etag(b"bytes")
        assert {name: found[name] for name in HEADERS} == HEADERS


def test_a_prefix_of_a_bucket_is_a_backing_store_of_its_own(garage_backing, start_tiered):
    tiered = start_tiered(None)
    tiered.set(f"backing={garage_backing.url}/team", *garage_backing.settings[1:])
    others = {"teamwork": b"1", "other/a": b"2", "team/theirs": b"3"}
    for key, body in others.items():
        garage_backing.put(key, body)
    tiered.put("ours", b"4")
    tiered.flush()
    assert garage_backing.objects() == others | {"team/ours": b"4"}
    tiered.assert_holds({"ours": b"4", "theirs": b"3"})


def test_if_match_takes_the_clients_etag_or_the_listings(tiered, backing, start_tiered):
    body = unique_body(2 * MIB)
    tiered.put("key", body)
    tiered.flush()
    other = start_tiered(backing)
    listed = succeeded(other.call("GET", "")).xml.findtext("Contents/ETag")
    assert listed != tiered.etag("key")

    for node in (other, tiered):
        for etag in (listed, tiered.etag("key")) * 2:
            assert_same(succeeded(node.call("GET", "key", {"if-match": etag})).body, body)
            assert node.status_of("HEAD", "key", {"if-match": etag}) == 200
            assert node.status_of("GET", "key", {"if-none-match": etag}) == 304
        assert node.status_of("GET", "key", {"if-match": md5_etag(b"")}) == 412
    assert other.status_of("PUT", "key", {"if-match": listed}, b"new") == 200
    assert other.status_of("PUT", "key", {"if-match": listed}, b"newer") == 412


@pytest.fixture(params=["back", "through"])
def cold(request, backing, start_tiered):
    """A bucket whose `objects` are in the backing store alone."""
    tiered = start_tiered(backing, f"write={request.param}")
    tiered.objects = {"small": unique_body(KIB), "large": unique_body(6 * MIB + 1), "spare": b"1"}
    for key, body in tiered.objects.items():
        tiered.boto("put_object", key, Body=body, Tagging=TAGGING, **HEADERS)
    tiered.make_cold()
    return tiered


def test_conditions_see_keys_that_only_the_backing_store_has(cold):
    wrong = {"if-match": md5_etag(b"")}
    assert cold.status_of("PUT", "small", {"if-none-match": "*"}, b"no") == 412
    assert cold.status_of("PUT", "small", wrong, b"no") == 412
    assert cold.status_of("DELETE", "small", wrong) == 412
    assert cold.status_of("PUT", "missing", wrong, b"no") == 404
    source = {"Bucket": cold.name, "Key": "spare"}
    assert error_of(cold.boto, "copy_object", "small", CopySource=source, IfNoneMatch="*")[0] == 412

    upload = {"UploadId": cold.boto("create_multipart_upload", "small")["UploadId"]}
    etag = cold.boto("upload_part", "small", **upload, PartNumber=1, Body=b"part")["ETag"]
    upload["MultipartUpload"] = {"Parts": [{"PartNumber": 1, "ETag": etag}]}
    assert (
        error_of(cold.boto, "complete_multipart_upload", "small", **upload, IfNoneMatch="*")[0]
        == 412
    )
    assert_same(cold.backing.objects(), cold.objects)

    cold.boto("complete_multipart_upload", "small", **upload, IfMatch=cold.etag("small"))
    assert cold.status_of("PUT", "large", {"if-match": cold.etag("large")}, b"yes") == 200
    assert cold.status_of("DELETE", "spare", {"if-match": cold.etag("spare")}) == 204
    assert cold.status_of("PUT", "spare", {"if-none-match": "*"}, b"again") == 200
    cold.assert_drains_to({"small": b"part", "large": b"yes", "spare": b"again"})


def test_copies_and_renames_fetch_their_source(cold):
    small, large = cold.objects["small"], cold.objects["large"]
    etag = cold.etag("small")
    cold.copy("large", "copy")
    cold.rename("small", "moved")
    assert cold.status_of("GET", "small") == 404

    cold.make_cold()
    upload = cold.begin_upload("joined")
    source = {"x-amz-copy-source": f"{cold.name}/large"}
    succeeded(cold.call("PUT", f"{upload}&partNumber=1", source))
    cold.evict()
    source["x-amz-copy-source-range"] = f"bytes={3 * MIB - 1}-{4 * MIB}"
    succeeded(cold.call("PUT", f"{upload}&partNumber=2", source))
    cold.complete(upload, [1, 2])

    joined = large + large[3 * MIB - 1 : 4 * MIB + 1]
    cold.assert_drains_to(
        {"large": large, "copy": large, "moved": small, "joined": joined, "spare": b"1"}
    )
    cold.evict()
    assert cold.etag("moved") == etag
    for key in ("copy", "moved"):
        assert attributes(cold, key)["Metadata"] == HEADERS["Metadata"]
        assert tags_of(cold, key) == TAGS


def test_tags_and_deletes_reach_keys_that_only_the_backing_store_has(cold):
    before = attributes(cold, "large")
    cold.boto("put_object_tagging", "large", Tagging={"TagSet": [{"Key": "k", "Value": "v"}]})
    cold.boto("delete_object_tagging", "small")
    assert error_of(cold.boto, "delete_object_tagging", "missing") == (404, "NoSuchKey")
    cold.make_cold()
    assert (tags_of(cold, "large"), tags_of(cold, "small")) == ({"k": "v"}, {})
    assert attributes(cold, "large") == before
    assert_same(cold.backing.objects(), cold.objects)

    keys = [{"Key": key} for key in ("large", "missing", "small", "large")]
    done = cold.s3.delete_objects(Bucket=cold.name, Delete={"Objects": keys})
    assert done["Deleted"] == keys and "Errors" not in done
    assert cold.status_of("GET", "large") == 404
    cold.assert_drains_to({"spare": b"1"})


def test_copies_cross_between_local_and_backed_buckets(tiered, backing):
    local, body = Tiered(tiered.server), unique_body(2 * MIB)
    backing.put("theirs", body)
    succeeded(local.call("PUT", "copy", {"x-amz-copy-source": f"{tiered.name}/theirs"}))
    succeeded(tiered.call("PUT", "back", {"x-amz-copy-source": f"{local.name}/copy"}))
    tiered.assert_drains_to({"theirs": body, "back": body})
    tiered.evict()
    with backing.outage():
        local.assert_holds({"copy": body})


def test_a_read_only_bucket_refuses_every_change(backing, start_tiered):
    backing.put("key", b"bytes")
    tiered = start_tiered(backing, "write=off")
    changes = [
        ("PUT", "key", None, b"new"),
        ("DELETE", "key"),
        ("DELETE", "key?tagging"),
        ("POST", "new?uploads"),
        ("PUT", "new", {"x-amz-copy-source": f"{tiered.name}/key"}),
        ("PUT", "new?renameObject", {"x-amz-rename-source": f"{tiered.name}/key"}),
    ]
    assert [tiered.status_of(*change) for change in changes] == [403] * len(changes)
    tiered.assert_drains_to({"key": b"bytes"})
