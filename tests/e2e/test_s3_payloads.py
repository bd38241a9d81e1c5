"""Bodies: the payload modes, checksums, the ETag rule, and what a bad body leaves behind."""

import contextlib
import re
import socket

import pytest
from s3_support import DIGESTS, KIB, MIB, Upload, checksum, checksum_header, md5_etag, outcome, read

from harness import random_bytes

OLD = b"the version before"
STREAMING_MODES = [(True, False), (True, True), (False, True)]  # (signed, with a trailer)


def cut(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.fixture
def kept(raw, bucket):
    """The path of an object that the test must leave as it is, and alone in its bucket."""
    path = f"/{bucket}/key"
    assert raw.request("PUT", path, body=OLD).status == 200
    yield path
    assert raw.request("GET", path).body == OLD
    assert raw.request("GET", f"/{bucket}?list-type=2").xml.findtext("KeyCount") == "1"


@pytest.mark.parametrize(("signed", "trailed"), STREAMING_MODES)
def test_framing_is_taken_off_whatever_the_sizes_of_chunks(raw, bucket, signed, trailed):
    shapes = [(0, 1, None), (50, 1, 3), (150_001, 64 * KIB, None), (150_001, 8191, 1000)]
    for size, chunk, http_chunk in [*shapes, (3 * MIB + 1, 3 * MIB, MIB + 1)]:
        data = random_bytes(size)
        trailer = checksum_header("CRC32C", data) if trailed else None
        options = {"signed": signed, "trailer": trailer, "http_chunk": http_chunk}
        request = raw.sign_chunked("PUT", f"/{bucket}/key", cut(data, chunk), **options)
        assert outcome(raw.send(request)) == (200, None)
        stored = raw.request("GET", f"/{bucket}/key")
        assert stored.body == data
        assert "content-encoding" not in stored.headers


@pytest.mark.parametrize(("signed", "trailed"), STREAMING_MODES)
def test_a_part_may_be_framed(s3, raw, bucket, signed, trailed):
    data, upload = random_bytes(70_000), Upload.begin(s3, bucket, "key")
    trailer = checksum_header("CRC32", data) if trailed else None
    target = upload.target("&partNumber=1")
    sent = raw.send(
        raw.sign_chunked("PUT", target, cut(data, 9000), signed=signed, trailer=trailer)
    )
    upload.complete([{"PartNumber": 1, "ETag": sent.headers["etag"]}])
    assert read(s3, bucket, "key") == data


@pytest.mark.parametrize("size", [0, 100, MIB, 2 * MIB + 5])
def test_a_body_may_come_without_any_length(raw, bucket, size):
    data, path = random_bytes(size), f"/{bucket}/key"
    plain = raw.sign("PUT", path, {"content-length": None, "transfer-encoding": "chunked"}, data)
    plain.body = b"".join(
        b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*cut(data, 70_000), b""]
    )
    unsized = {"x-amz-decoded-content-length": None}
    for request in (plain, raw.sign_chunked("PUT", path, cut(data, 70_000), unsized)):
        stored = raw.send(request)
        assert (stored.headers["etag"] == md5_etag(data)) == (size <= MIB)
        assert raw.request("GET", path).body == data
        raw.request("DELETE", path)


def test_other_content_codings_are_kept(raw, bucket):
    codings = {"aws-chunked, gzip": "gzip", "gzip,aws-chunked": "gzip", "br, gzip": "br, gzip"}
    for sent, stored in codings.items():
        raw.send(raw.sign_chunked("PUT", f"/{bucket}/key", [b"x"], {"content-encoding": sent}))
        assert raw.request("HEAD", f"/{bucket}/key").headers["content-encoding"] == stored


@pytest.mark.parametrize("algorithm", DIGESTS)
def test_a_checksum_is_verified_and_kept_as_header_or_trailer(raw, bucket, algorithm):
    data, path = random_bytes(MIB + 70_001), f"/{bucket}/key"
    right, wrong = checksum_header(algorithm, data), checksum_header(algorithm, b"other")
    for sign in (
        lambda claim: raw.sign("PUT", path, claim, data),
        lambda claim: raw.sign_chunked("PUT", path, [data], signed=False, trailer=claim),
    ):
        assert outcome(raw.send(sign(wrong))) == (400, "BadDigest")
        assert raw.request("HEAD", path).status == 404
        [(name, value)] = right.items()
        assert raw.send(sign(right)).headers[name] == value
        asked = raw.request("HEAD", path, {"x-amz-checksum-mode": "ENABLED"}).headers
        assert (asked[name], asked["x-amz-checksum-type"]) == (value, "FULL_OBJECT")
        assert name not in raw.request("HEAD", path).headers
        raw.request("DELETE", path)


def test_a_wrong_or_malformed_claim_about_the_body_is_refused(raw, kept):
    crc = checksum_header("CRC32", b"new")
    for headers, payload_hash, expected in [
        ({}, "0" * 64, (400, "XAmzContentSHA256Mismatch")),
        ({}, "not a hash", (400, "InvalidArgument")),
        ({"x-amz-content-sha256": None}, None, (400, "InvalidRequest")),
        ({"content-md5": checksum("MD5", b"other")}, None, (400, "BadDigest")),
        ({"content-md5": "AAAA"}, None, (400, "InvalidDigest")),
        ({"content-md5": ""}, None, (400, "InvalidDigest")),
        ({"x-amz-checksum-crc32": "!"}, None, (400, "BadDigest")),
        (crc | checksum_header("SHA1", b"new"), None, (400, "InvalidRequest")),
        ({"x-amz-sdk-checksum-algorithm": "CRC32"}, None, (400, "InvalidRequest")),
        ({"x-amz-trailer": "x-amz-checksum-crc32"}, None, (400, "InvalidArgument")),
        ({"x-amz-decoded-content-length": 1}, None, (400, "InvalidArgument")),
    ]:
        response = raw.request("PUT", kept, headers, b"new", payload_hash=payload_hash)
        assert outcome(response) == expected, headers
    no_length = raw.request("PUT", kept, {"content-length": None})
    assert outcome(no_length) == (411, "MissingContentLength")


def test_a_framed_body_that_was_altered_is_refused(raw, kept):
    trailer = checksum_header("CRC32", b"firstsecond")
    for pattern, replacement, expected in [
        (rb"second", b"Second", (403, "SignatureDoesNotMatch")),
        (rb"(\n0;chunk-signature=)\w{8}", rb"\g<1>00000000", (403, "SignatureDoesNotMatch")),
        (rb";chunk-signature=\w+", b"", (403, "SignatureDoesNotMatch")),
        (rb"crc32:\S+", b"crc32:AAAAAA==", (403, "SignatureDoesNotMatch")),
        (rb"x-amz-trailer-signature:\w+\r\n", b"", (400, "MalformedTrailerError")),
        (rb"x-amz-checksum-crc32:\S+\r\n", b"", (400, "MalformedTrailerError")),
        (rb"checksum-crc32:", b"checksum-crc32c:", (400, "MalformedTrailerError")),
        (rb"(?s)\n0;.*", b"\n", (400, "IncompleteBody")),
        (rb"^5;", b"z;", (400, "IncompleteBody")),
        (rb"^5;", b"ffffffffffffffff;", (400, "IncompleteBody")),
        (rb"first\r\n", b"first", (400, "IncompleteBody")),
    ]:
        request = raw.sign_chunked("PUT", kept, [b"first", b"second"], trailer=trailer)
        request.body = re.sub(pattern, replacement, request.body)
        request.headers["content-length"] = len(request.body)
        assert outcome(raw.send(request)) == expected, pattern


@pytest.mark.parametrize(
    ("mode", "refusal"),
    [
        ("signed", (400, "XAmzContentSHA256Mismatch")),
        ("md5", (400, "BadDigest")),
        ("chunks", (403, "SignatureDoesNotMatch")),
    ],
)
def test_among_bodies_hashed_side_by_side_only_the_bad_ones_fail(raw, bucket, mode, refusal):
    def sign(path, data):
        if mode == "chunks":
            return raw.sign_chunked("PUT", path, cut(data, 64 * KIB))
        if mode == "md5":
            claim = {"content-md5": checksum("MD5", data)}
            return raw.sign("PUT", path, claim, data, payload_hash="UNSIGNED-PAYLOAD")
        return raw.sign("PUT", path, body=data)

    bodies = {f"/{bucket}/{n}": random_bytes(300_000 + 1001 * n) for n in range(20)}
    wires = {path: bytearray(bytes(sign(path, data))) for path, data in bodies.items()}
    *flipped, dropped = list(bodies)[3::7]
    for path in flipped:
        wires[path][-2000] ^= 1
    del wires[dropped][200_000:]

    with contextlib.ExitStack() as stack:
        connections = {path: stack.enter_context(raw.connect()) for path in bodies}
        for at in range(0, max(map(len, wires.values())), 50_001):
            for path, connection in connections.items():
                if piece := wires[path][at : at + 50_001]:
                    connection.send(piece)
        connections.pop(dropped).close()
        responses = {path: connection.response() for path, connection in connections.items()}

    for path, data in bodies.items():
        stored = raw.request("GET", path)
        if path in flipped:
            assert (outcome(responses[path]), stored.status) == (refusal, 404)
        elif path == dropped:
            assert stored.status == 404
        else:
            assert (responses[path].headers["etag"], stored.body) == (md5_etag(data), data)


def test_a_framed_body_must_have_its_declared_length(raw, kept):
    for declared in (0, 4, 6):
        request = raw.sign_chunked(
            "PUT", kept, [b"12345"], {"x-amz-decoded-content-length": declared}
        )
        assert outcome(raw.send(request)) == (400, "IncompleteBody")


@pytest.mark.parametrize("size", [1000, 3 * MIB])
def test_a_body_that_breaks_off_stores_nothing(raw, kept, size):
    data = random_bytes(size)
    for path in (kept, kept + "-new"):
        plain = raw.sign("PUT", path, body=data, payload_hash="UNSIGNED-PAYLOAD")
        for request in (plain, raw.sign_chunked("PUT", path, cut(data, 64 * KIB))):
            with raw.connect() as connection:
                connection.send(request.head() + request.body[: size * 2 // 3])
                connection.socket.shutdown(socket.SHUT_WR)
                assert outcome(connection.response()) == (400, "IncompleteBody")


def test_what_can_be_refused_is_refused_before_the_body_is_asked_for(server, raw, kept):
    stranger = server.raw(secret_key="not the secret")
    for client, target, headers, expected in [
        (stranger, kept, {}, (403, "SignatureDoesNotMatch")),
        (raw, "/no-such-bucket/key", {}, (404, "NoSuchBucket")),
        (raw, f"{kept}?partNumber=1&uploadId={1 << 40:016x}", {}, (404, "NoSuchUpload")),
        (raw, kept, {"if-none-match": "*"}, (412, "PreconditionFailed")),
        (raw, kept, {"content-length": (5 << 30) + 1}, (400, "EntityTooLarge")),
        (raw, kept, {"x-amz-meta-big": "v" * 2046}, (400, "MetadataTooLarge")),
    ]:
        request = client.sign("PUT", target, {"expect": "100-continue", **headers}, b"new")
        with raw.connect() as connection:
            connection.send(request.head())
            response = connection.response()
            assert outcome(response) == expected
            # Or else the next request would be taken for the body.
            assert response.headers["connection"] == "close"


def test_an_accepted_body_is_asked_for(raw, bucket):
    request = raw.sign("PUT", f"/{bucket}/key", {"expect": "100-continue"}, b"new")
    with raw.connect() as connection:
        connection.send(request.head())
        assert connection.response().status == 100
        connection.send(request.body)
        assert connection.response().headers["etag"] == md5_etag(b"new")


def test_an_etag_is_the_md5_or_says_that_it_is_not(raw, bucket):
    def etag(data, headers=None):
        return raw.request("PUT", f"/{bucket}/key", headers, data).headers["etag"]

    small, large = random_bytes(MIB), random_bytes(MIB + 1)
    java = {"user-agent": "aws-sdk-java/2.25.0 Linux"}
    assert etag(b"") == md5_etag(b"")
    assert etag(small) == md5_etag(small)
    assert etag(large, {"content-md5": checksum("MD5", large)}) == md5_etag(large)
    assert etag(large, java) == md5_etag(large)
    others = [etag(large), etag(large), etag(large, java | checksum_header("CRC32", large))]
    assert len(set(others)) == 3
    assert all(re.fullmatch(r'"[0-9a-f]{32}-1"', other) for other in others)


def test_a_bucket_with_etag_md5_takes_it_of_puts_parts_and_copies(server, s3, bucket):
    data, other = random_bytes(MIB + 1), server.new_bucket()
    server.run("bucket", "set", bucket, "etag=md5")
    s3.put_object(Bucket=other, Key="source", Body=data)
    source = f"{other}/source"
    assert s3.put_object(Bucket=bucket, Key="put", Body=data)["ETag"] == md5_etag(data)
    copied = s3.copy_object(Bucket=bucket, Key="copy", CopySource=source)
    assert copied["CopyObjectResult"]["ETag"] == md5_etag(data)

    upload = Upload.begin(s3, bucket, "parts")
    part = s3.upload_part_copy(
        **upload.name, PartNumber=1, CopySource=source, CopySourceRange="bytes=1-9"
    )
    assert part["CopyPartResult"]["ETag"] == md5_etag(data[1:10])
    assert upload.complete_with(data)["ETag"] == md5_etag(DIGESTS["MD5"](data))[:-1] + '-1"'
