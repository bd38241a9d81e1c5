"""Objects: keys, metadata, ranges, conditions, tags, copies, renames and deletes."""

import select
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime, parsedate_to_datetime
from urllib.parse import quote

import pytest
from s3_support import (
    KIB,
    MIB,
    PART_MIN,
    Upload,
    checksum,
    checksum_header,
    keys_of,
    new_key,
    outcome,
    race,
    read,
)

from harness import error_of, random_bytes, wait_until

FAILED = (412, "PreconditionFailed")
NO_KEY = (404, "NoSuchKey")
STALE = '"' + "0" * 32 + '"'


def test_a_key_is_any_utf8_and_is_never_normalised(raw, s3, bucket):
    keys = [
        "/x/y",
        "x//y",
        "x/y",
        "x/../y",
        ".",
        "x",
        "x/",
        "x/y/z",
        " a+b%20=&?#\\ ",
        "\x01<\r\n>",
        "é" * 512,
    ]
    for key in keys:
        assert raw.request("PUT", f"/{bucket}/{quote(key)}", body=key.encode()).status == 200
    for key in keys:
        assert raw.request("GET", f"/{bucket}/{quote(key)}").body == key.encode()
    assert keys_of(s3, bucket) == sorted(keys, key=str.encode)
    for prefix in ("x/y/", "x/..", "/x"):
        assert outcome(raw.request("GET", f"/{bucket}/{prefix}")) == NO_KEY
        assert raw.request("HEAD", f"/{bucket}/{prefix}").status == 404
    for key, code in (
        ("k" * 1025, "KeyTooLongError"),
        ("a%00b", "InvalidURI"),
        ("%c3", "InvalidURI"),
    ):
        assert outcome(raw.request("PUT", f"/{bucket}/{key}")) == (400, code)


def test_headers_are_kept_overridden_and_replaced(raw, bucket):
    path = f"/{bucket}/key"
    standard = {
        "content-type": "text/plain; charset=utf-8",
        "content-encoding": "gzip",
        "content-language": "de",
        "content-disposition": 'attachment; filename="a b"',
        "cache-control": "max-age=5",
        "expires": "Thu, 01 Jan 2032 00:00:00 GMT",
    }
    headers = standard | {"x-amz-meta-step": "a  b,c", "x-amz-meta-empty": ""}
    raw.request("PUT", path, headers, b"data")
    for method in ("GET", "HEAD"):
        got = raw.request(method, path).headers
        assert {name: got[name] for name in headers} == headers
    got = raw.request(
        "GET", path + "?" + "&".join(f"response-{name}=x%0D%0Ay:z" for name in standard)
    )
    assert {got.headers[name] for name in standard} == {"x  y:z"}

    raw.request("PUT", path, body=b"data")
    got = raw.request("HEAD", path).headers
    assert [name for name in headers if name in got] == ["content-type"]
    assert got["content-type"] == "binary/octet-stream"


def test_a_range_is_exactly_its_bytes_across_every_boundary(raw, s3, bucket):
    data, seam = random_bytes(9 * MIB + 321), PART_MIN + 7
    size = len(data)
    s3.put_object(Bucket=bucket, Key="whole", Body=data)
    Upload.begin(s3, bucket, "parts").complete_with(data[:seam], data[seam:])
    edges = [1 << power for power in range(12, 24)] + [seam]
    spans = {
        f"{first}-{last}": (first, last)
        for edge in edges
        for first, last in ((edge - 3, edge + 2), (edge, edge))
    }
    for tail in (1, 64 * KIB, MIB + 1):
        for span in (f"-{tail}", f"{size - tail}-", f"{size - tail}-{size * 2}"):
            spans[span] = (size - tail, size - 1)
    spans[f"-{size + 1}"] = (0, size - 1)
    for key in ("whole", "parts"):
        for span, (first, last) in spans.items():
            got = raw.request("GET", f"/{bucket}/{key}", {"range": f"bytes={span}"})
            assert (got.status, got.headers["content-range"]) == (
                206,
                f"bytes {first}-{last}/{size}",
            )
            assert got.body == data[first : last + 1], span


def test_a_range_past_the_end_tells_the_size(raw, bucket):
    for data, span in ((b"12345", "5-"), (b"12345", "9-20"), (b"", "0-8388607")):
        raw.request("PUT", f"/{bucket}/key", body=data)
        got = raw.request("GET", f"/{bucket}/key", {"range": f"bytes={span}"})
        assert outcome(got) == (416, "InvalidRange")
        assert got.headers["content-type"] == "application/xml"
        assert got.xml.findtext("ActualObjectSize") == str(len(data))
    for query, headers in (("", {"range": "bytes=-8"}), ("?partNumber=1", {})):
        got = raw.request("GET", f"/{bucket}/key{query}", headers)
        assert (got.status, got.body, got.headers["content-range"]) == (200, b"", None)


def test_only_a_whole_body_carries_the_checksum(raw, bucket):
    raw.request("PUT", f"/{bucket}/key", checksum_header("CRC32", b"12345"), b"12345")
    for span, expected in (("0-", checksum("CRC32", b"12345")), ("0-3", None), ("-4", None)):
        headers = {"x-amz-checksum-mode": "ENABLED", "range": f"bytes={span}"}
        assert (
            raw.request("GET", f"/{bucket}/key", headers).headers["x-amz-checksum-crc32"]
            == expected
        )


def test_reads_are_conditional(raw, bucket):
    path = f"/{bucket}/key"
    etag = raw.request("PUT", path, body=b"data").headers["etag"]
    modified = raw.request("HEAD", path).headers["last-modified"]
    earlier = format_datetime(parsedate_to_datetime(modified) - timedelta(seconds=1), usegmt=True)
    for headers, status in [
        ({"if-match": etag, "if-unmodified-since": earlier}, 200),
        ({"if-match": STALE, "range": "bytes=99-"}, 412),
        ({"if-none-match": etag}, 304),
        ({"if-none-match": STALE, "if-modified-since": modified}, 200),
        ({"if-modified-since": modified}, 304),
        ({"if-modified-since": earlier}, 200),
        ({"if-modified-since": "no date"}, 200),
        ({"if-unmodified-since": modified}, 200),
        ({"if-unmodified-since": earlier}, 412),
        ({"if-range": etag, "range": "bytes=1-"}, 206),
        ({"if-range": STALE, "range": "bytes=1-"}, 200),
    ]:
        for method in ("GET", "HEAD"):
            got = raw.request(method, path, headers)
            assert got.status == status, headers
            assert got.headers["etag"] == (None if status == 412 else etag)


def test_if_match_swaps_only_the_current_version(raw, bucket):
    path = f"/{bucket}/key"
    assert outcome(raw.request("PUT", path, {"if-match": STALE})) == NO_KEY
    etag = raw.request("PUT", path, body=b"start").headers["etag"]
    for number, strip in enumerate(("", '"')):
        condition, body = {"if-match": etag.strip(strip)}, b"step %d" % number
        etag = raw.request("PUT", path, condition, body).headers["etag"]
        refused = raw.request("PUT", path, condition, b"stale")
        assert (outcome(refused), refused.xml.findtext("Condition")) == (FAILED, "If-Match")
        assert raw.request("GET", path).body == body


def test_a_condition_is_decided_when_the_body_has_arrived(raw, bucket):
    request = raw.sign(
        "PUT", f"/{bucket}/key", {"if-none-match": "*", "expect": "100-continue"}, b"late"
    )
    with raw.connect() as connection:
        connection.send(request.head())
        assert connection.response().status == 100
        raw.request("PUT", f"/{bucket}/key", body=b"early")
        connection.send(request.body)
        assert outcome(connection.response()) == FAILED
    assert raw.request("GET", f"/{bucket}/key").body == b"early"


def test_one_of_many_create_only_puts_wins(raw, bucket):
    requests = [
        raw.sign("PUT", f"/{bucket}/key", {"if-none-match": "*"}, b"writer %d" % n)
        for n in range(8)
    ]
    statuses = [response.status for response in race(raw, requests)]
    assert sorted(statuses) == [200] + [412] * 7
    assert raw.request("GET", f"/{bucket}/key").body == requests[statuses.index(200)].body


def test_tags_change_without_touching_the_object(s3, bucket):
    name = {"Bucket": bucket, "Key": "key"}
    etag = s3.put_object(**name, Body=b"data", Tagging="z=a%26b&k", Metadata={"m": "1"})["ETag"]
    tags = [{"Key": "k", "Value": ""}, {"Key": "z", "Value": "a&b"}]
    assert s3.get_object_tagging(**name)["TagSet"] == tags
    s3.put_object_tagging(**name, Tagging={"TagSet": tags[1:]})
    assert error_of(s3.put_object_tagging, **name, Tagging={"TagSet": tags * 2}) == (
        400,
        "InvalidTag",
    )
    got = s3.get_object(**name)
    assert (got["TagCount"], got["ETag"], got["Metadata"], got["Body"].read()) == (
        1,
        etag,
        {"m": "1"},
        b"data",
    )
    s3.delete_object_tagging(**name)
    assert s3.get_object_tagging(**name)["TagSet"] == []
    assert (
        error_of(s3.put_object_tagging, Bucket=bucket, Key="no", Tagging={"TagSet": []}) == NO_KEY
    )


def test_a_copy_keeps_or_replaces_what_it_is_told_to(server, s3, bucket):
    data, other = random_bytes(2 * MIB), server.new_bucket()
    source, target = {"Bucket": bucket, "Key": "a b+?é"}, {"Bucket": other, "Key": "copy"}
    s3.put_object(**source, Body=data, Metadata={"m": "old"}, Tagging="t=old")

    def state():
        got = s3.get_object(**target, ChecksumMode="ENABLED")
        assert got["Body"].read() == data
        [tag] = s3.get_object_tagging(**target)["TagSet"]
        return got["Metadata"]["m"], tag["Value"], got.get("ChecksumCRC32") or got["ChecksumSHA1"]

    new = {"Metadata": {"m": "new"}, "Tagging": "t=new"}
    s3.copy_object(**target, **new, CopySource=source)
    s3.delete_object(**source)
    assert state() == ("old", "old", checksum("CRC32", data))
    assert error_of(s3.copy_object, **target, CopySource=target) == (400, "InvalidRequest")
    s3.copy_object(**target, **new, CopySource=target, MetadataDirective="REPLACE")
    assert state() == ("new", "old", checksum("CRC32", data))
    s3.copy_object(
        **target, **new, CopySource=target, TaggingDirective="REPLACE", ChecksumAlgorithm="SHA1"
    )
    assert state() == ("new", "new", checksum("SHA1", data))


def test_a_refused_copy_leaves_its_target(s3, bucket):
    etag = s3.put_object(Bucket=bucket, Key="source", Body=b"source")["ETag"]
    old_etag = s3.put_object(Bucket=bucket, Key="target", Body=b"old")["ETag"]
    copy = {"Bucket": bucket, "Key": "target", "CopySource": f"{bucket}/source"}
    for arguments, expected in [
        ({"CopySource": f"{bucket}/missing"}, NO_KEY),
        ({"CopySource": "no-such-bucket/source"}, (404, "NoSuchBucket")),
        ({"CopySource": bucket}, (400, "InvalidArgument")),
        ({"MetadataDirective": "MERGE"}, (400, "InvalidArgument")),
        ({"CopySourceIfMatch": STALE}, FAILED),
        ({"CopySourceIfMatch": STALE, "ChecksumAlgorithm": "SHA256"}, FAILED),
        ({"CopySourceIfNoneMatch": etag}, FAILED),
        ({"CopySourceIfUnmodifiedSince": "2001-01-01"}, FAILED),
        ({"CopySourceIfModifiedSince": "2101-01-01"}, FAILED),
        ({"IfNoneMatch": "*"}, FAILED),
        ({"IfMatch": etag}, FAILED),
    ]:
        assert error_of(s3.copy_object, **copy | arguments) == expected, arguments
    assert read(s3, bucket, "target") == b"old"
    s3.copy_object(**copy, CopySourceIfMatch=etag, IfMatch=old_etag)
    assert read(s3, bucket, "target") == b"source"


@pytest.mark.parametrize("form", ["{key}", "/{key}", "{bucket}/{key}", "/{bucket}/{key}"])
def test_a_rename_moves_the_object_or_nothing(s3, bucket, form):
    etag = s3.put_object(Bucket=bucket, Key="a/b c", Body=b"data", Metadata={"m": "1"})["ETag"]
    s3.put_object(Bucket=bucket, Key="target", Body=b"old")
    rename = {
        "Bucket": bucket,
        "Key": "target",
        "RenameSource": form.format(bucket=bucket, key="a/b%20c"),
    }
    assert error_of(s3.rename_object, **rename, DestinationIfNoneMatch="*") == FAILED
    assert error_of(s3.rename_object, **rename, SourceIfMatch=STALE) == FAILED
    s3.rename_object(**rename | {"Key": "a/b c"})
    assert (keys_of(s3, bucket), read(s3, bucket, "target")) == (["a/b c", "target"], b"old")
    s3.rename_object(**rename, SourceIfMatch=etag)
    assert error_of(s3.rename_object, **rename) == NO_KEY
    assert (keys_of(s3, bucket), read(s3, bucket, "target")) == (["target"], b"data")
    assert s3.head_object(Bucket=bucket, Key="target")["Metadata"] == {"m": "1"}


def test_a_retried_rename_succeeds_and_moves_nothing_more(server, s3, bucket):
    rename = {"Bucket": bucket, "Key": "target", "RenameSource": "source", "ClientToken": bucket}
    assert error_of(s3.rename_object, **rename) == NO_KEY
    s3.put_object(Bucket=bucket, Key="source", Body=b"first")
    s3.rename_object(**rename)
    s3.rename_object(**rename)
    tenant = server.client(*new_key(server, f"{bucket}:rw"))
    assert error_of(tenant.rename_object, **rename) == NO_KEY

    s3.put_object(Bucket=bucket, Key="source", Body=b"second")
    s3.rename_object(**rename)
    for other in ({"Key": "elsewhere"}, {"RenameSource": "target"}, {"SourceIfMatch": "*"}):
        assert error_of(s3.rename_object, **rename | other) == (400, "IdempotencyParameterMismatch")
    for token in ("x" * 65, "a b"):
        assert error_of(s3.rename_object, **rename | {"ClientToken": token})[1] == "InvalidArgument"
    assert (read(s3, bucket, "source"), read(s3, bucket, "target")) == (b"second", b"first")


def test_a_retry_that_races_its_rename_succeeds_too(raw, s3, bucket):
    s3.put_object(Bucket=bucket, Key="source", Body=b"data")
    headers = {"x-amz-rename-source": "source", "x-amz-client-token": bucket}
    renames = [raw.sign("PUT", f"/{bucket}/target?renameObject", headers) for _ in range(8)]
    assert [response.status for response in race(raw, renames)] == [200] * 8
    assert keys_of(s3, bucket) == ["target"]


def test_a_copy_that_takes_no_digest_survives_an_overwrite_of_its_source(server, raw, bucket):
    server.run("bucket", "set", bucket, "etag=md5")
    raw.request("PUT", f"/{bucket}/source", body=b"old")
    source = {"x-amz-copy-source": f"{bucket}/source"}
    for number in range(20):
        overwrite = raw.sign("PUT", f"/{bucket}/source", body=b"%d" % number)
        copies = [raw.sign("PUT", f"/{bucket}/copy{n}", source) for n in range(16)]
        assert {response.status for response in race(raw, [overwrite, *copies])} == {200}


def test_a_copy_judges_its_source_again_after_taking_a_digest(raw, s3, bucket):
    data = random_bytes(MIB)
    s3.put_object(Bucket=bucket, Key="source", Body=data)
    modified = raw.request("HEAD", f"/{bucket}/source").headers["last-modified"]
    later = parsedate_to_datetime(modified) + timedelta(seconds=1)
    wait_until(lambda: datetime.now(timezone.utc) > later)
    headers = {
        "x-amz-copy-source": f"{bucket}/source",
        "x-amz-copy-source-if-unmodified-since": modified,
        "x-amz-checksum-algorithm": "SHA256",
    }
    copies = [raw.sign("PUT", f"/{bucket}/copy{n}", headers) for n in range(32)]
    # The same bytes keep their ETag, so only the date tells the two versions apart.
    touch = {
        "x-amz-copy-source": f"{bucket}/source",
        "x-amz-metadata-directive": "REPLACE",
        "x-amz-meta-version": "newer",
    }
    responses = race(raw, [*copies, raw.sign("PUT", f"/{bucket}/source", touch)])
    assert {response.status for response in responses} <= {200, 412}
    for key in keys_of(s3, bucket, Prefix="copy"):
        assert s3.head_object(Bucket=bucket, Key=key)["Metadata"] == {}


def test_a_delete_may_be_conditional_or_name_the_null_version(s3, bucket):
    name = {"Bucket": bucket, "Key": "key"}
    etag = s3.put_object(**name, Body=b"data")["ETag"]
    modified = s3.head_object(**name, VersionId="null")["LastModified"]
    for wrong in (
        {"IfMatch": STALE},
        {"IfMatchSize": 5},
        {"IfMatchLastModifiedTime": "2001-01-01"},
    ):
        assert error_of(s3.delete_object, **name, **wrong) == FAILED
    assert error_of(s3.delete_object, **name, VersionId="3") == (400, "InvalidArgument")
    right = {"IfMatch": etag, "IfMatchSize": 4, "IfMatchLastModifiedTime": modified}
    for _ in range(2):
        s3.delete_object(**name, **right, VersionId="null")
        assert error_of(s3.get_object, **name) == NO_KEY


def test_a_batch_delete_reports_each_key(s3, bucket):
    for key in ("a", "b", " c&\r"):
        s3.put_object(Bucket=bucket, Key=key)
    listed = [
        {"Key": "a", "ETag": STALE},
        {"Key": "b", "VersionId": "3"},
        {"Key": "k" * 1025},
        {"Key": " c&\r", "VersionId": "null"},
        {"Key": "missing"},
    ]
    result = s3.delete_objects(Bucket=bucket, Delete={"Objects": listed})
    assert result["Deleted"] == listed[3:]
    codes = [error["Code"] for error in result["Errors"]]
    assert codes == ["PreconditionFailed", "InvalidArgument", "KeyTooLongError"]

    many = [{"Key": "a", "Size": 0}] + [{"Key": f"{number:01024}"} for number in range(1000)]
    assert error_of(s3.delete_objects, Bucket=bucket, Delete={"Objects": many}) == (
        400,
        "MalformedXML",
    )
    assert keys_of(s3, bucket) == ["a", "b"]
    assert "Deleted" not in s3.delete_objects(
        Bucket=bucket, Delete={"Objects": many[:-1], "Quiet": True}
    )
    assert keys_of(s3, bucket) == ["b"]


@pytest.mark.parametrize("algorithm", ["CRC32", "CRC64NVME", "Content-MD5"])
def test_a_batch_delete_is_verified_before_it_is_carried_out(raw, bucket, algorithm):
    def claim(data):
        if algorithm == "Content-MD5":
            return {algorithm: checksum("MD5", data)}
        return checksum_header(algorithm, data) | {"x-amz-sdk-checksum-algorithm": algorithm}

    body = b"<Delete><Object><Key>key</Key></Object></Delete>"
    raw.request("PUT", f"/{bucket}/key")
    assert raw.request("POST", f"/{bucket}?delete", claim(b"other"), body).code == "BadDigest"
    assert raw.request("HEAD", f"/{bucket}/key").status == 200
    assert raw.request("POST", f"/{bucket}?delete", claim(body), body).status == 200
    assert raw.request("HEAD", f"/{bucket}/key").status == 404


def test_xml_may_be_framed_but_not_huge_deep_or_with_a_doctype(raw, bucket):
    target, entry = f"/{bucket}?delete", b"<Object><Key>key</Key></Object>"
    unsized = {"x-amz-decoded-content-length": None}
    chunks = [b"<Delete>", *[entry] * 300, b"</Delete>"]
    done = raw.send(raw.sign_chunked("POST", target, chunks, unsized, http_chunk=999))
    assert len(done.xml.findall("Deleted")) == 300
    for body in (
        b"",
        b"<Delete>" + b"<a>" * 9999,
        b"<!DOCTYPE Delete []><Delete>%s</Delete>" % entry,
    ):
        assert outcome(raw.request("POST", target, body=body)) == (400, "MalformedXML")
    huge = {"content-length": 4 * MIB + 1, "expect": "100-continue"}
    assert outcome(raw.request("POST", target, huge)) == (400, "MaxMessageLengthExceeded")


def test_large_documents_take_turns_without_holding_up_other_calls(server, raw, bucket):
    body = b"<Delete><Object><Key>key</Key></Object>".ljust(4 * MIB - 9) + b"</Delete>"
    request = raw.sign("POST", f"/{bucket}?delete", {"expect": "100-continue"}, body)
    tenant = server.raw(*new_key(server, f"{bucket}:rw"))  # one key cannot take all the room
    other = tenant.sign("POST", f"/{bucket}?delete", {"expect": "100-continue"}, body)
    with raw.connect() as first, raw.connect() as second, raw.connect() as third:
        for connection, signed in ((first, request), (second, other)):
            connection.send(signed.head())
            assert connection.response().status == 100
        third.send(request.head())
        assert raw.request("GET", f"/{bucket}?list-type=2").status == 200
        small = b"<Delete><Object><Key>key</Key></Object></Delete>"
        assert raw.request("POST", f"/{bucket}?delete", body=small).status == 200
        assert not select.select([third.socket], [], [], 0.1)[0]
        first.send(body)
        assert first.response().status == 200
        assert third.response().status == 100
