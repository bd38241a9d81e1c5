"""Multipart uploads, their checksums, and reading an object by its parts."""

import pytest
from s3_support import DIGESTS, PART_MIN, Upload, checksum, keys_of, md5_etag, outcome, race, read

from harness import error_of, random_bytes

pytestmark = pytest.mark.takes_turns("io")

FIRST, LAST = random_bytes(PART_MIN), random_bytes(1234)
NO_UPLOAD = (404, "NoSuchUpload")


def completion(raw, upload, parts, headers=None):
    listed = "".join(
        "<Part><PartNumber>{PartNumber}</PartNumber><ETag>{ETag}</ETag></Part>".format(**part)
        for part in parts
    )
    body = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>"
    return raw.sign("POST", upload.target(), headers, body.encode())


def test_an_upload_brings_its_metadata_and_can_be_completed_again(s3, bucket):
    upload = Upload.begin(s3, bucket, "key", Metadata={"m": "1"}, ContentType="a/b", Tagging="t=1")
    parts = [upload.part(3, FIRST), upload.part(10_000, LAST)]
    upload.part(5, b"left out")
    assert keys_of(s3, bucket) == []
    etag = md5_etag(b"".join(bytes.fromhex(part["ETag"][1:33]) for part in parts))[:-1] + '-2"'
    for _ in range(2):
        assert upload.complete(parts, MpuObjectSize=len(FIRST + LAST))["ETag"] == etag
    assert error_of(s3.abort_multipart_upload, **upload.name) == NO_UPLOAD
    got = s3.get_object(Bucket=bucket, Key="key")
    assert (got["Metadata"], got["ContentType"], got["TagCount"]) == ({"m": "1"}, "a/b", 1)
    assert got["Body"].read() == FIRST + LAST


def test_the_only_part_may_be_empty(s3, bucket):
    Upload.begin(s3, bucket, "key").complete_with(b"")
    assert read(s3, bucket, "key") == read(s3, bucket, "key", PartNumber=1) == b""


def test_an_upload_may_have_a_key_that_xml_cannot_hold(s3, bucket):
    Upload.begin(s3, bucket, "a\x01b").complete_with(b"data")
    assert read(s3, bucket, "a\x01b") == b"data"


def test_many_parts_complete_in_one_plain_answer(s3, raw, bucket):
    s3.put_object(Bucket=bucket, Key="source", Body=FIRST)
    upload, source = Upload.begin(s3, bucket, "key"), {"x-amz-copy-source": f"{bucket}/source"}
    parts = []
    for number in range(1, 101):
        copied = raw.request("PUT", upload.target(f"&partNumber={number}"), source)
        parts.append({"PartNumber": number, "ETag": copied.xml.findtext("ETag")})
    assert raw.send(completion(raw, upload, parts)).xml.findtext("ETag").endswith('-100"')
    assert s3.head_object(Bucket=bucket, Key="key")["ContentLength"] == 100 * PART_MIN


def test_a_resent_part_replaces_the_earlier_one(s3, bucket):
    upload = Upload.begin(s3, bucket, "key")
    earlier = upload.part(7, b"earlier")
    for number in (9, 2):
        upload.part(number, b"x")
    later = upload.part(7, b"the later")
    pages = s3.get_paginator("list_parts").paginate(**upload.name, MaxParts=2)
    listed = [[(part["PartNumber"], part["Size"]) for part in page["Parts"]] for page in pages]
    assert listed == [[(2, 1), (7, 9)], [(9, 1)]]
    assert error_of(upload.complete, [earlier]) == (400, "InvalidPart")
    upload.complete([later])
    assert read(s3, bucket, "key") == b"the later"


def test_a_part_sent_twice_may_be_listed_by_either_answer(s3, bucket):
    s3.put_object(Bucket=bucket, Key="source", Body=FIRST)
    upload, other = (Upload.begin(s3, bucket, "key") for _ in range(2))

    def copy(first):
        source = {"CopySource": f"{bucket}/source", "CopySourceRange": f"bytes={first}-{first + 9}"}
        return s3.upload_part_copy(**upload.name, PartNumber=2, **source)["CopyPartResult"]["ETag"]

    assert copy(0) != copy(1) == copy(1)
    assert other.part(1, LAST) != upload.part(1, LAST) == upload.part(1, LAST)


def test_a_refused_completion_leaves_the_upload_open(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key", Body=b"old")
    upload = Upload.begin(s3, bucket, "key", ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT")
    one, two = upload.part(1, b"small"), upload.part(2, b"last")
    wrong = checksum("CRC32", b"other")
    for parts, arguments, expected in [
        ([], {}, (400, "MalformedXML")),
        ([two, one], {}, (400, "InvalidPartOrder")),
        ([one, two], {}, (400, "EntityTooSmall")),
        ([two | {"PartNumber": 3}], {}, (400, "InvalidPart")),
        ([two | {"ChecksumCRC32": wrong}], {}, (400, "InvalidPart")),
        ([two], {"ChecksumCRC32": wrong}, (400, "BadDigest")),
        ([two], {"ChecksumCRC32C": wrong}, (400, "InvalidRequest")),
        ([two], {"ChecksumType": "COMPOSITE"}, (400, "BadDigest")),
        ([two], {"MpuObjectSize": 5}, (400, "InvalidRequest")),
        ([two], {"IfNoneMatch": "*"}, (412, "PreconditionFailed")),
        ([two], {"IfMatch": md5_etag(b"other")}, (412, "PreconditionFailed")),
    ]:
        assert error_of(upload.complete, parts, **arguments) == expected, (parts, arguments)
    assert read(s3, bucket, "key") == b"old"
    upload.complete([two], IfMatch=md5_etag(b"old"), ChecksumCRC32=checksum("CRC32", b"last"))
    assert read(s3, bucket, "key") == b"last"


def test_an_aborted_or_unknown_upload_takes_nothing(s3, raw, bucket):
    upload = Upload.begin(s3, bucket, "key")
    part = upload.part(1, b"x")
    for number in ("0", "10001", "x", ""):
        assert raw.request("PUT", upload.target(f"&partNumber={number}")).code == "InvalidArgument"
    abort = s3.abort_multipart_upload
    assert error_of(abort, **upload.name, IfMatchInitiatedTime="2001-01-01")[0] == 412
    abort(**upload.name)
    for gone in (upload, Upload(s3, upload.name | {"UploadId": "nonsense"})):
        assert error_of(gone.part, 1, b"x") == NO_UPLOAD
        assert error_of(gone.complete, [part]) == NO_UPLOAD
        assert error_of(s3.list_parts, **gone.name) == NO_UPLOAD
    assert keys_of(s3, bucket) == []


def test_a_late_part_cannot_change_the_finished_object(s3, raw, bucket):
    upload = Upload.begin(s3, bucket, "key")
    part = upload.part(1, LAST)
    late = raw.sign("PUT", upload.target("&partNumber=1"), {"expect": "100-continue"}, b"late")
    with raw.connect() as connection:
        connection.send(late.head())
        assert connection.response().status == 100
        upload.complete([part])
        connection.send(late.body)
        assert outcome(connection.response()) == NO_UPLOAD
    assert read(s3, bucket, "key") == LAST


def test_one_of_many_create_only_completions_wins(s3, raw, bucket):
    uploads = [Upload.begin(s3, bucket, "key") for _ in range(6)]
    requests = [
        completion(raw, upload, [upload.part(1, b"writer %d" % number)], {"if-none-match": "*"})
        for number, upload in enumerate(uploads)
    ]
    statuses = [response.status for response in race(raw, requests)]
    assert sorted(statuses) == [200] + [412] * 5
    assert read(s3, bucket, "key") == b"writer %d" % statuses.index(200)


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [
        ("CRC32", "COMPOSITE"),
        ("CRC32C", "FULL_OBJECT"),
        ("CRC64NVME", "FULL_OBJECT"),
        ("SHA256", "COMPOSITE"),
    ],
)
def test_the_parts_checksums_make_the_objects(s3, raw, bucket, algorithm, kind):
    field, name = f"Checksum{algorithm}", {"Bucket": bucket, "Key": "key"}
    expected = checksum(algorithm, FIRST + LAST)
    if kind == "COMPOSITE":
        expected = checksum(algorithm, DIGESTS[algorithm](FIRST) + DIGESTS[algorithm](LAST)) + "-2"
    upload = Upload.begin(s3, bucket, "key", ChecksumAlgorithm=algorithm, ChecksumType=kind)
    assert error_of(upload.part, 1, b"", ChecksumSHA1=checksum("SHA1", b"")) == (
        400,
        "InvalidRequest",
    )
    # A part that comes without a checksum is given one.
    unclaimed = raw.request("PUT", upload.target("&partNumber=2"), body=LAST).headers["etag"]
    parts = [
        upload.part(1, FIRST, **{field: checksum(algorithm, FIRST)}),
        {"PartNumber": 2, "ETag": unclaimed},
    ]
    for answer in (
        upload.complete(parts, **{field: expected}),
        s3.head_object(**name, ChecksumMode="ENABLED"),
    ):
        assert (answer[field], answer["ChecksumType"]) == (expected, kind)
    assert s3.head_object(**name, PartNumber=2, ChecksumMode="ENABLED")[field] == checksum(
        algorithm, LAST
    )

    wanted = ["ETag", "Checksum", "ObjectParts", "ObjectSize", "StorageClass"]
    attributes = s3.get_object_attributes(**name, ObjectAttributes=wanted, PartNumberMarker=1)
    assert attributes["ETag"] == answer["ETag"].strip('"')
    assert (attributes["ObjectSize"], attributes["Checksum"][field]) == (
        len(FIRST + LAST),
        expected,
    )
    assert attributes["ObjectParts"]["TotalPartsCount"] == 2
    assert attributes["ObjectParts"]["Parts"] == [
        {"PartNumber": 2, "Size": len(LAST), field: checksum(algorithm, LAST)}
    ]


def test_an_impossible_kind_of_checksum_is_refused_at_the_start(s3, bucket):
    for arguments in (
        {"ChecksumAlgorithm": "SHA256", "ChecksumType": "FULL_OBJECT"},
        {"ChecksumAlgorithm": "CRC64NVME", "ChecksumType": "COMPOSITE"},
        {"ChecksumType": "FULL_OBJECT"},
    ):
        assert error_of(Upload.begin, s3, bucket, "key", **arguments) == (400, "InvalidRequest")


def test_a_checksum_that_was_not_declared_is_still_verified(s3, bucket):
    upload = Upload.begin(s3, bucket, "key")
    parts = [upload.part(1, LAST, ChecksumCRC64NVME=checksum("CRC64NVME", LAST))]
    assert (
        error_of(upload.complete, parts, ChecksumCRC64NVME=checksum("CRC64NVME", b""))[1]
        == "BadDigest"
    )
    upload.complete(parts, ChecksumCRC64NVME=checksum("CRC64NVME", LAST))
    assert read(s3, bucket, "key", ChecksumMode="ENABLED") == LAST


def test_an_object_is_read_by_part_number(s3, bucket):
    name, size = {"Bucket": bucket, "Key": "key"}, len(FIRST + LAST)
    upload = Upload.begin(s3, bucket, "key")
    upload.complete([upload.part(4, FIRST), upload.part(8, LAST)])
    got = s3.get_object(**name, PartNumber=2)
    assert (got["PartsCount"], got["ContentRange"]) == (2, f"bytes {PART_MIN}-{size - 1}/{size}")
    assert got["Body"].read() == LAST
    assert error_of(s3.get_object, **name, PartNumber=3) == (400, "InvalidPart")
    assert error_of(s3.get_object, **name, PartNumber=1, Range="bytes=0-1") == (
        400,
        "InvalidRequest",
    )
    s3.put_object(**name, Body=b"whole")
    assert read(s3, bucket, "key", PartNumber=1) == b"whole"
    assert error_of(s3.get_object, **name, PartNumber=2) == (400, "InvalidPart")


def test_parts_are_copied_from_ranges_and_outlive_their_source(s3, bucket):
    data = FIRST + LAST
    s3.put_object(Bucket=bucket, Key="source", Body=data)
    upload = Upload.begin(s3, bucket, "key", ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT")

    def copy(number, **arguments):
        done = s3.upload_part_copy(
            **upload.name, PartNumber=number, CopySource=f"{bucket}/source", **arguments
        )
        return {"PartNumber": number, "ETag": done["CopyPartResult"]["ETag"]}

    assert error_of(copy, 1, CopySourceRange=f"bytes=0-{len(data)}") == (400, "InvalidRange")
    for malformed in ("0-2", "bytes=0-", "bytes=-2", "bytes=2-1", "bytes=0-2,4-5"):
        assert error_of(copy, 1, CopySourceRange=malformed) == (400, "InvalidArgument")
    assert error_of(copy, 1, CopySourceIfMatch=md5_etag(b""))[0] == 412
    parts = [copy(1, CopySourceRange=f"bytes=7-{PART_MIN + 8}"), copy(2), upload.part(3, b"end")]
    s3.delete_object(Bucket=bucket, Key="source")
    expected = data[7 : PART_MIN + 9] + data + b"end"
    assert upload.complete(parts)["ChecksumCRC32"] == checksum("CRC32", expected)
    assert read(s3, bucket, "key") == expected
