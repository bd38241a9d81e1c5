"""Addresses that boto3 presigns by default, with Signature Version 2."""

import base64
import hashlib
from urllib.parse import urlsplit

import pytest
from s3_support import follow, new_key, outcome

pytestmark = pytest.mark.takes_turns("io")

DENIED = (403, "AccessDenied")
MISMATCH = (403, "SignatureDoesNotMatch")
REFUSED = (400, "InvalidRequest")
INVALID = (400, "InvalidArgument")
KEY = "dir/a b+é?&%"


def presigner(client, bucket):
    def presign(call, lifetime_s=3600, **parameters):
        parameters = {"Bucket": bucket, "Key": KEY} | parameters
        address = client.generate_presigned_url(call, parameters, lifetime_s)
        assert "AWSAccessKeyId=" in address
        return address

    return presign


def stock(server, *keys):
    return server.client(*keys, signature_version=None, s3=None, region_name="us-east-1")


@pytest.fixture
def presign(server, s3, bucket):
    s3.put_object(Bucket=bucket, Key=KEY, Body=b"data")
    return presigner(stock(server), bucket)


def test_an_object_is_written_read_and_deleted(raw, presign):
    assert follow(raw, "PUT", presign("put_object"), body=b"new").status == 200
    assert follow(raw, "HEAD", presign("head_object")).headers["content-length"] == "3"
    saved_as = 'attachment; filename="a&b +.txt"'
    get = presign("get_object", ResponseContentType="a/b", ResponseContentDisposition=saved_as)
    response = follow(raw, "GET", get)
    assert (response.body, response.headers["content-disposition"]) == (b"new", saved_as)
    assert follow(raw, "DELETE", presign("delete_object")).status == 204
    assert follow(raw, "GET", get).code == "NoSuchKey"


def test_signed_headers_hold_whether_sent_or_only_in_the_query(s3, raw, bucket, presign):
    md5 = base64.b64encode(hashlib.md5(b"new").digest()).decode()
    put = presign("put_object", ContentType="a/b", ContentMD5=md5, Metadata={"z": "1", "a": "2"})
    for headers in ({}, {"content-type": "a/b", "content-md5": md5, "x-amz-meta-z": "1"}):
        assert follow(raw, "PUT", put, headers, b"bad").code == "BadDigest"
        assert follow(raw, "PUT", put, headers, b"new").status == 200
        head = s3.head_object(Bucket=bucket, Key=KEY)
        assert (head["ContentType"], head["Metadata"]) == ("a/b", {"z": "1", "a": "2"})
    assert outcome(follow(raw, "PUT", put, {"content-type": "c/d"}, b"new")) == MISMATCH
    assert outcome(follow(raw, "PUT", put.replace("meta-z=1", "meta-z=2"), body=b"new")) == MISMATCH
    folded = put.replace("&x-amz-meta-z=1", "").replace("meta-a=2", "meta-a=2%0Ax-amz-meta-z:1")
    assert outcome(follow(raw, "PUT", folded, body=b"new")) == INVALID


def test_a_multipart_upload_runs_from_start_to_end(raw, presign):
    create = presign("create_multipart_upload")
    upload, other = (
        {"UploadId": follow(raw, "POST", create).xml.findtext("UploadId")} for _ in range(2)
    )
    part = presign("upload_part", PartNumber=1, **upload)
    assert outcome(follow(raw, "PUT", part.replace("partNumber=1", "partNumber=2"))) == MISMATCH
    assert follow(raw, "PUT", part, body=b"part").status == 200
    etag = follow(raw, "GET", presign("list_parts", **upload)).xml.findtext("Part/ETag")
    parts = f"<Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part>"
    body = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode()
    follow(raw, "POST", presign("complete_multipart_upload", **upload), body=body)
    assert follow(raw, "GET", presign("get_object")).body == b"part"
    assert follow(raw, "DELETE", presign("abort_multipart_upload", **other)).status == 204


def test_an_address_lasts_for_its_time(raw, presign):
    assert follow(raw, "GET", presign("get_object", 604_800)).status == 200
    assert outcome(follow(raw, "GET", presign("get_object", 700_000))) == DENIED
    expired = follow(raw, "GET", presign("get_object", -2))
    assert outcome(expired) == DENIED and b"expired" in expired.body


def test_an_address_cannot_be_changed(raw, bucket, presign):
    get, put = presign("get_object", ResponseContentType="a"), presign("put_object")
    for address in (
        get.replace("/dir/", "/other/"),
        get.replace("type=a", "type=b"),
        get.replace("Expires=", "Expires=0"),
        get + "&partNumber=1",
        get + "&x-amz-checksum-mode=ENABLED",
    ):
        assert outcome(follow(raw, "GET", address)) == MISMATCH, address
    assert outcome(follow(raw, "DELETE", get)) == MISMATCH
    assert follow(raw, "GET", get.replace("KeyId=", "KeyId=X")).code == "InvalidAccessKeyId"
    for header in ("x-amz-copy-source", "x-amz-meta-added", "content-type"):
        assert outcome(follow(raw, "PUT", put, {header: f"{bucket}/other"})) == MISMATCH
    assert outcome(follow(raw, "GET", get, {"authorization": "AWS a:b"})) == INVALID
    both = presign("get_object", ResponseContentType="a", VersionId="null")
    folded = both.replace("versionId=null", "").replace("type=a", "type=a%26versionId=null")
    assert outcome(follow(raw, "GET", folded)) == INVALID
    assert follow(raw, "GET", get).body == b"data"


def test_what_the_signature_does_not_cover_is_refused(server, raw, bucket, presign):
    for name in ("attributes", "renameObject", "max-parts", "x-id", "X-Amz-Date", "invented"):
        response = follow(raw, "GET", f"{presign('get_object')}&{name}=1")
        assert outcome(response) == REFUSED and name.encode() in response.body
    attributes = presign("get_object_attributes", ObjectAttributes=["ETag"])
    assert outcome(follow(raw, "GET", attributes.replace("attributes&", ""))) == REFUSED
    listing = stock(server).generate_presigned_url("list_objects", {"Bucket": bucket})
    assert outcome(follow(raw, "GET", listing)) == REFUSED
    admin = presign("get_object", Bucket="_stoker", Key="metrics")
    assert outcome(follow(raw, "GET", admin)) == REFUSED


def test_a_key_has_only_its_grants(server, raw, bucket, presign):
    reader = presigner(stock(server, *new_key(server, f"{bucket}/dir/:r")), bucket)
    assert follow(raw, "GET", reader("get_object")).body == b"data"
    assert outcome(follow(raw, "GET", reader("get_object", Key="other"))) == DENIED
    assert outcome(follow(raw, "PUT", reader("put_object"))) == DENIED


def test_the_bucket_in_a_host_is_signed(start_server):
    server = start_server("--domain", "s3.test")
    raw, bucket, other = server.raw(), server.new_bucket(), server.new_bucket()
    url = urlsplit(presigner(stock(server), bucket)("put_object"))
    target = f"{url.path.removeprefix(f'/{bucket}')}?{url.query}"
    assert follow(raw, "PUT", f"http://{bucket}.s3.test{target}").status == 200
    assert outcome(follow(raw, "PUT", f"http://{other}.s3.test{target}")) == MISMATCH
