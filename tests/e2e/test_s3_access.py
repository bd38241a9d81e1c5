"""Signatures, grants, addressing, and the calls that are not implemented."""

import re
from datetime import datetime, timedelta, timezone

import pytest
from s3_support import Upload, follow, keys_of, new_key, outcome, read

from harness import error_of

pytestmark = pytest.mark.takes_turns("io")

DENIED = (403, "AccessDenied")
MISMATCH = (403, "SignatureDoesNotMatch")
LONG_AGO = "Mon, 01 Jan 2001 00:00:00 GMT"


@pytest.fixture
def path(raw, bucket):
    assert raw.request("PUT", f"/{bucket}/key", body=b"data").status == 200
    return f"/{bucket}/key"


def test_only_health_needs_no_signature(server, raw, bucket, path):
    assert raw.anonymous("GET", "/_stoker/health").status == 200
    for target in ("/", f"/{bucket}", path, "/_stoker/metrics", "/_stoker/health/more"):
        assert outcome(raw.anonymous("GET", target)) == DENIED
    assert outcome(server.raw(secret_key="wrong").request("GET", path)) == MISMATCH
    assert outcome(server.raw("UNKNOWN").request("GET", path)) == (403, "InvalidAccessKeyId")


def test_a_request_cannot_be_changed_after_signing(raw, path):
    def changed(headers=None, **fields):
        request = raw.sign("GET", path, {"range": "bytes=0-1"})
        request.headers |= headers or {}
        vars(request).update(fields)
        return outcome(raw.send(request))

    assert changed({"x-forwarded-host": "proxy", "x-forwarded-port": 443}) == (206, None)
    assert changed(method="DELETE") == MISMATCH
    assert changed(target=path + "2") == MISMATCH
    assert changed(target=path + "?tagging") == MISMATCH
    assert changed({"range": "bytes=0-2"}) == MISMATCH
    assert changed({"Range": "bytes=0-2"}) == MISMATCH
    assert changed({"host": "other"}) == MISMATCH
    assert changed({"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}) == MISMATCH
    assert changed({"x-amz-meta-added": "1"}) == DENIED


def test_host_region_and_escapes_are_the_clients_choice(raw, bucket, path):
    for host in ("127.0.0.1", "localhost:8443"):
        assert raw.request("GET", path, {"host": host}).body == b"data"
    assert raw.request("GET", f"/{bucket}/%6bey").body == b"data"
    assert raw.request("GET", f"/{bucket}?location").xml.text is None
    raw.region = "moon-1"
    assert raw.request("HEAD", f"/{bucket}").headers["x-amz-bucket-region"] == "moon-1"
    assert raw.request("GET", f"/{bucket}?location").xml.text == "moon-1"


def test_a_clock_may_be_a_quarter_of_an_hour_off(raw, path):
    for minutes in (-16, -14, 14, 16):
        response = raw.request(
            "GET", path, when=datetime.now(timezone.utc) + timedelta(minutes=minutes)
        )
        assert response.code == ("RequestTimeTooSkewed" if abs(minutes) > 15 else None)


def test_a_malformed_or_old_signature_is_named_as_such(raw, path):
    for pattern, replacement, expected in [
        (r"/\d{8}/", "/20200101/", (400, "AuthorizationHeaderMalformed")),
        (r"/s3/", "/sts/", (400, "AuthorizationHeaderMalformed")),
        (r", Signature=.*", "", (400, "AuthorizationHeaderMalformed")),
        (r"=host;", "=", DENIED),
        (r"=host;", "=" + "host;" * 3000, MISMATCH),
        (r".+", "AWS key:c2lnbmF0dXJl", (400, "InvalidRequest")),
    ]:
        request = raw.sign("GET", path)
        request.headers["authorization"] = re.sub(
            pattern, replacement, request.headers["authorization"]
        )
        assert outcome(raw.send(request)) == expected, pattern


def test_a_presigned_address_allows_just_what_was_signed(s3, raw, bucket):
    name = {"Bucket": bucket, "Key": "a b+é"}
    put, get = (s3.generate_presigned_url(call, name) for call in ("put_object", "get_object"))
    assert follow(raw, "PUT", put, body=b"data").status == 200
    assert outcome(follow(raw, "PUT", put, {"x-amz-copy-source": f"{bucket}/other"})) == DENIED
    wrong_hash = {"x-amz-content-sha256": "0" * 64}
    assert follow(raw, "PUT", put, wrong_hash, b"other").code == "XAmzContentSHA256Mismatch"
    assert outcome(follow(raw, "DELETE", get)) == MISMATCH
    assert outcome(follow(raw, "GET", get.replace("Expires=3600", "Expires=3601"))) == MISMATCH
    assert outcome(follow(raw, "GET", get + "&x-amz-checksum-mode=ENABLED")) == MISMATCH
    assert follow(raw, "GET", get).body == b"data"


def test_a_presigned_address_lasts_for_its_time(s3, raw, bucket, path, monkeypatch):
    def signed(age_s, lifetime_s):
        then = datetime.now(timezone.utc) - timedelta(seconds=age_s)
        for signer in ("botocore.auth", "botocore.crt.auth"):
            monkeypatch.setattr(f"{signer}.get_current_datetime", lambda **_: then)
        address = s3.generate_presigned_url(
            "get_object", {"Bucket": bucket, "Key": "key"}, lifetime_s
        )
        return outcome(follow(raw, "GET", address))

    assert signed(600_000, 604_800) == (200, None)
    assert signed(100, 90) == DENIED
    assert signed(-3600, 7200) == DENIED
    assert signed(0, 604_801) == DENIED


def test_a_host_under_the_domain_names_the_bucket(start_server):
    server = start_server("--domain", "s3.test")
    raw, host = server.raw(), {"host": "my.data.s3.test:9000"}
    assert raw.request("PUT", "/", host).status == 200
    assert raw.request("PUT", "/_stoker/health", host, b"a key").status == 200
    assert raw.request("GET", "/_stoker/health", host).body == b"a key"
    assert (
        raw.request("GET", "/?list-type=2", host).xml.findtext("Contents/Key") == "_stoker/health"
    )
    assert raw.request("GET", "/my.data/_stoker/health", {"host": "s3.test"}).body == b"a key"


def test_what_is_not_implemented_is_never_taken_for_something_else(raw, bucket, path):
    calls = [
        (method, f"{subject}?{resource}", {})
        for method in ("GET", "PUT", "POST", "DELETE")
        for subject, resources in (
            (f"/{bucket}", ("policy", "cors", "tagging", "object-lock", "inventedNextYear")),
            (path, ("retention", "restore", "encryption", "acl&tagging", "lifecycle")),
        )
        for resource in resources
    ]
    calls += [("PUT", f"/{bucket}?versioning", {}), ("PUT", f"{path}?partNumber=1", {})]
    calls += [("DELETE", f"{path}?acl", {}), ("DELETE", f"/{bucket}?uploads", {})]
    calls += [("POST", f"/{bucket}", {}), ("POST", path, {}), ("OPTIONS", path, {})]
    calls += [("PUT", f"{path}?tagging", {"if-match": "*"})]
    calls += [("DELETE", f"{path}?tagging", {"if-unmodified-since": LONG_AGO})]
    calls += [
        ("PUT", path, {name: value})
        for name, value in {
            "x-amz-server-side-encryption": "AES256",
            "x-amz-server-side-encryption-customer-algorithm": "AES256",
            "x-amz-object-lock-mode": "COMPLIANCE",
            "x-amz-acl": "public-read",
            "x-amz-grant-read": "id=someone",
            "x-amz-storage-class": "GLACIER",
            "x-amz-write-offset-bytes": "4",
            "x-amz-checksum-xxhash64": "AAAAAAAAAAA=",
            "x-amz-rename-source": "other",
            "x-amz-rename-source-if-match": "*",
            "x-amz-if-match-size": "5",
            "x-amz-if-match-last-modified-time": LONG_AGO,
            "x-amz-if-match-initiated-time": LONG_AGO,
            "content-range": "bytes 4-4/5",
        }.items()
    ]
    for call in calls:
        assert outcome(raw.request(*call)) == (501, "NotImplemented"), call
    assert raw.request("GET", path).body == b"data"
    harmless = {"x-amz-acl": "", "x-amz-storage-class": "STANDARD", "x-amz-user-agent": "any"}
    assert raw.request("PUT", f"{path}?x-id=PutObject", harmless).status == 200


def test_a_copy_without_its_source_is_not_taken_for_an_empty_put(raw, path):
    for headers in ({"x-amz-copy-source-if-match": "*"}, {"x-amz-copy-source-range": "bytes=0-1"}):
        assert outcome(raw.request("PUT", path, headers)) == (400, "InvalidArgument")
    assert raw.request("GET", path).body == b"data"


def test_an_error_is_xml_whatever_the_request_held(raw, bucket):
    missing = raw.request("GET", f"/{bucket}/%3Ca%26%01")
    assert outcome(missing) == (404, "NoSuchKey")
    assert missing.xml.findtext("RequestId") == missing.headers["x-amz-request-id"]
    assert "<x>" in raw.request("GET", f"/{bucket}?%3Cx%3E%ff%00").xml.findtext("Message")
    assert outcome(raw.request("GET", "/%ff%3C%00")) == (404, "NoSuchBucket")


def test_grants_hold_for_everything_that_names_an_object(server, s3, bucket):
    for key in ("mine/a", "shared/a", "secret/a"):
        s3.put_object(Bucket=bucket, Key=key, Body=key.encode())
    theirs = Upload.begin(s3, bucket, "secret/upload")
    tenant = server.client(*new_key(server, f"{bucket}/mine/:rw", f"{bucket}/shared/:r"))
    mine = Upload.begin(tenant, bucket, "mine/upload")
    secret, shared, own = (
        {"Bucket": bucket, "Key": f"{k}/a"} for k in ("secret", "shared", "mine")
    )
    part = {"Parts": [theirs.part(1, b"x")]}
    for call, arguments in [
        ("get_object", secret),
        ("get_object", {"Bucket": bucket, "Key": "secret/missing"}),
        ("get_object_tagging", secret),
        ("get_object_acl", secret),
        ("get_object_attributes", secret | {"ObjectAttributes": ["ETag"]}),
        ("put_object", shared),
        ("delete_object", shared),
        ("put_object_tagging", shared | {"Tagging": {"TagSet": []}}),
        ("delete_object_tagging", shared),
        ("create_multipart_upload", shared),
        ("copy_object", own | {"CopySource": secret}),
        ("copy_object", shared | {"CopySource": own}),
        ("rename_object", own | {"RenameSource": "shared/a"}),
        ("rename_object", shared | {"RenameSource": "mine/a"}),
        ("upload_part_copy", mine.name | {"PartNumber": 1, "CopySource": secret}),
        ("upload_part", theirs.name | {"PartNumber": 1}),
        ("list_parts", theirs.name),
        ("abort_multipart_upload", theirs.name),
        ("complete_multipart_upload", theirs.name | {"MultipartUpload": part}),
        *(
            (call, {"Bucket": bucket, "Prefix": prefix})
            for call in (
                "list_objects",
                "list_objects_v2",
                "list_object_versions",
                "list_multipart_uploads",
            )
            for prefix in ("", "mine", "secret/")
        ),
    ]:
        assert error_of(getattr(tenant, call), **arguments) == DENIED, call
    borrowed = theirs.name | {"Key": "mine/upload"}
    assert (
        error_of(tenant.complete_multipart_upload, **borrowed, MultipartUpload=part)[1]
        == "NoSuchUpload"
    )

    tenant.copy_object(Bucket=bucket, Key="mine/b", CopySource=shared)
    assert read(tenant, bucket, "mine/b") == b"shared/a"
    assert keys_of(tenant, bucket, Prefix="mine/", StartAfter="a") == ["mine/a", "mine/b"]
    listed = [{"Key": key} for key in ("secret/a", "mine/a", "shared/a")]
    result = tenant.delete_objects(Bucket=bucket, Delete={"Objects": listed})
    assert result["Deleted"] == [{"Key": "mine/a"}]
    assert [error["Code"] for error in result["Errors"]] == ["AccessDenied"] * 2
    assert keys_of(s3, bucket) == ["mine/b", "secret/a", "shared/a"]


def test_a_tenant_sees_its_own_buckets_and_administers_none(server, bucket):
    hidden, fresh = server.new_bucket(), f"{bucket}-new"
    tenant = server.client(*new_key(server, f"{bucket}:rw", f"{fresh}:rw", f"{bucket}-part/x:rw"))
    tenant.create_bucket(Bucket=fresh)
    assert [entry["Name"] for entry in tenant.list_buckets()["Buckets"]] == [bucket, fresh]
    for name in (hidden, "no-such-bucket"):
        assert error_of(tenant.get_bucket_location, Bucket=name) == DENIED
        assert (
            error_of(tenant.copy_object, Bucket=bucket, Key="k", CopySource=f"{name}/k") == DENIED
        )
    assert error_of(tenant.create_bucket, Bucket=f"{bucket}-part") == DENIED
    assert error_of(tenant.delete_bucket, Bucket=fresh) == DENIED
    assert error_of(tenant.delete_bucket_lifecycle, Bucket=bucket) == DENIED
    rules = {"Rules": [{"Status": "Enabled", "Filter": {}, "Expiration": {"Days": 1}}]}
    call = tenant.put_bucket_lifecycle_configuration
    assert error_of(call, Bucket=bucket, LifecycleConfiguration=rules) == DENIED


def test_a_key_for_part_of_a_bucket_is_told_that_the_bucket_exists(server, bucket):
    tenant = server.client(*new_key(server, f"{bucket}/mine/:rw"))
    assert error_of(tenant.create_bucket, Bucket=bucket) == (409, "BucketAlreadyOwnedByYou")
    assert error_of(tenant.create_bucket, Bucket=server.new_bucket()) == DENIED
