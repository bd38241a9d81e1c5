"""Buckets, their listings and their lifecycle rules."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from urllib.parse import quote, unquote_plus

import pytest
from s3_support import Upload, keys_of, outcome

from harness import error_of

pytestmark = pytest.mark.takes_turns("io")

LISTINGS = {
    "list_objects": "Contents",
    "list_objects_v2": "Contents",
    "list_object_versions": "Versions",
}


def fill(raw, bucket, keys):
    with ThreadPoolExecutor(16) as pool:
        responses = pool.map(lambda key: raw.request("PUT", f"/{bucket}/{quote(key)}"), keys)
        assert {response.status for response in responses} == {200}


def walk(s3, bucket, call, **arguments):
    """The keys and the common prefixes of all pages."""
    pages = list(s3.get_paginator(call).paginate(Bucket=bucket, **arguments))
    keys = [entry["Key"] for page in pages for entry in page.get(LISTINGS[call], [])]
    return keys, [entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", [])]


def test_a_bucket_is_created_once_and_deleted_only_when_empty(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key")
    s3.create_bucket(Bucket=bucket)
    elsewhere = {"CreateBucketConfiguration": {"LocationConstraint": "eu-west-1"}}
    assert error_of(s3.create_bucket, Bucket=bucket, **elsewhere) == (
        409,
        "BucketAlreadyOwnedByYou",
    )
    assert error_of(s3.delete_bucket, Bucket=bucket) == (409, "BucketNotEmpty")
    s3.delete_object(Bucket=bucket, Key="key")
    Upload.begin(s3, bucket, "open").part(1, b"x")
    s3.delete_bucket(Bucket=bucket)
    for call in (s3.delete_bucket, s3.list_objects_v2, s3.get_bucket_location):
        assert error_of(call, Bucket=bucket) == (404, "NoSuchBucket")
    s3.create_bucket(Bucket=bucket, **elsewhere)
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=bucket)


def test_a_bad_name_cannot_be_created_and_is_not_found(raw):
    for name in ("ab", "Upper", "under_score", "10.0.0.1", "x" * 64):
        assert outcome(raw.request("PUT", f"/{name}")) == (400, "InvalidBucketName")
        assert raw.request("HEAD", f"/{name}").status == 404


def test_buckets_are_listed_by_prefix_and_in_pages(s3, bucket):
    names = [f"{bucket}-{number}" for number in range(4)]
    for name in reversed(names):
        s3.create_bucket(Bucket=name)
    pages = s3.get_paginator("list_buckets").paginate(Prefix=f"{bucket}-", MaxBuckets=2)
    assert [[entry["Name"] for entry in page["Buckets"]] for page in pages] == [
        names[:2],
        names[2:],
    ]


def test_a_bucket_is_unversioned_and_private(s3, bucket):
    s3.put_object(Bucket=bucket, Key="key")
    assert "Status" not in s3.get_bucket_versioning(Bucket=bucket)
    s3.put_object_acl(Bucket=bucket, Key="key", ACL="private")
    for acl in (s3.get_bucket_acl(Bucket=bucket), s3.get_object_acl(Bucket=bucket, Key="key")):
        grantee = acl["Owner"] | {"Type": "CanonicalUser"}
        assert acl["Grants"] == [{"Grantee": grantee, "Permission": "FULL_CONTROL"}]
    assert error_of(s3.get_object_acl, Bucket=bucket, Key="missing") == (404, "NoSuchKey")
    assert error_of(s3.put_bucket_acl, Bucket=bucket, ACL="public-read")[0] == 501
    assert error_of(s3.put_bucket_acl, Bucket=bucket, ACL="privat") == (400, "InvalidArgument")

    [version] = s3.list_object_versions(Bucket=bucket)["Versions"]
    assert (version["VersionId"], version["IsLatest"]) == ("null", True)
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": "key", "VersionId": "null"}]})
    assert keys_of(s3, bucket) == []


@pytest.mark.parametrize("call", LISTINGS)
def test_pages_of_any_size_give_each_entry_once_in_byte_order(s3, raw, bucket, call):
    keys = [
        "A",
        "a",
        "a b",
        "a+/x",
        "a-b/c",
        "a.b",
        "a/",
        "a/b",
        "a/b/c",
        "a/c",
        "a0",
        "aé",
        "aＡ",
        "a\U0001f525",
    ]
    fill(raw, bucket, keys)
    flat = [key for key in keys if "/" not in key]
    for size in (1, 3, 1000):
        assert walk(s3, bucket, call, MaxKeys=size) == (keys, [])
        assert walk(s3, bucket, call, MaxKeys=size, Delimiter="/") == (flat, ["a+/", "a-b/", "a/"])
        below = walk(s3, bucket, call, MaxKeys=size, Delimiter="/", Prefix="a/")
        assert below == (["a/", "a/b", "a/c"], ["a/b/"])


def test_a_listing_goes_on_past_deleted_keys(s3, raw, bucket):
    keys = [f"shard-{number:03}" for number in range(120)]
    live = [keys[40], keys[41], keys[119]]
    fill(raw, bucket, keys)
    s3.delete_objects(
        Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys if key not in live]}
    )
    for call in LISTINGS:
        assert walk(s3, bucket, call, MaxKeys=1) == (live, [])


def test_a_listing_describes_itself_and_its_objects(s3, bucket):
    etag = s3.put_object(Bucket=bucket, Key="b", Body=b"data")["ETag"]
    s3.put_object(Bucket=bucket, Key="c/d")
    page = s3.list_objects_v2(Bucket=bucket, Delimiter="/", StartAfter="a", MaxKeys=5000)
    assert (page["KeyCount"], page["MaxKeys"], page["StartAfter"], page["IsTruncated"]) == (
        2,
        1000,
        "a",
        False,
    )
    [entry] = page["Contents"]
    assert (entry["ETag"], entry["Size"], entry["ChecksumAlgorithm"]) == (etag, 4, ["CRC32"])
    assert "Owner" not in entry
    assert "Owner" in s3.list_objects_v2(Bucket=bucket, FetchOwner=True)["Contents"][0]
    empty = s3.list_objects_v2(Bucket=bucket, MaxKeys=0)
    assert (empty["KeyCount"], empty["IsTruncated"]) == (0, False)
    assert s3.list_objects(Bucket=bucket, Prefix="é \n")["Prefix"] == "é \n"


def test_odd_arguments_of_a_listing_are_answered_or_refused(s3, raw, bucket):
    fill(raw, bucket, ["a", "b", "b" * 1024, "c"])
    assert keys_of(s3, bucket, StartAfter="b\0") == ["b" * 1024, "c"]
    assert keys_of(s3, bucket, StartAfter="b" * 1500) == ["c"]
    assert keys_of(s3, bucket, Prefix="c", StartAfter="a") == ["c"]
    assert keys_of(s3, bucket, Prefix="a\0") == keys_of(s3, bucket, Prefix="b" * 1025) == []
    assert len(keys_of(s3, bucket, Delimiter="\0")) == 4
    for query in (
        "max-keys=-1",
        "max-keys=x",
        "encoding-type=b64",
        "continuation-token=%3C",
        "prefix=%ff",
    ):
        assert outcome(raw.request("GET", f"/{bucket}?list-type=2&{query}")) == (
            400,
            "InvalidArgument",
        )


def test_encoding_type_covers_every_field_that_holds_a_key(raw, bucket):
    fill(raw, bucket, ["p+ 5%", "p+ a+&b", "p+ é"])
    arguments = {"prefix": "p+ ", "delimiter": "+&", "start-after": "p+ +"}
    query = "".join(f"&{name}={quote(value, safe='')}" for name, value in arguments.items())
    for encoding, decode in (("&encoding-type=url", unquote_plus), ("", str)):
        page = raw.request("GET", f"/{bucket}?list-type=2{query}{encoding}").xml
        assert page.findtext("EncodingType") == ("url" if encoding else None)
        paths = ("Prefix", "Delimiter", "StartAfter", "Contents/Key", "CommonPrefixes/Prefix")
        texts = [decode(element.text) for path in paths for element in page.findall(path)]
        assert texts == [*arguments.values(), "p+ 5%", "p+ é", "p+ a+&"]


def test_a_page_that_would_be_huge_is_cut_and_continued(s3, raw, bucket):
    keys = [f"{number:03}".ljust(1024, "&") for number in range(700)]
    fill(raw, bucket, keys)
    page = s3.list_objects_v2(Bucket=bucket)
    assert page["IsTruncated"] and 0 < page["KeyCount"] < len(keys)
    assert keys_of(s3, bucket) == keys


def test_open_uploads_are_listed_by_key_and_age(s3, bucket):
    uploads = [Upload.begin(s3, bucket, key).name for key in ("b", "a/1", "b", "a/2", "b", "c")]
    expected = sorted(
        ((name["Key"], name["UploadId"]) for name in uploads), key=lambda pair: pair[0]
    )

    def listed(**arguments):
        pages = list(
            s3.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, **arguments)
        )
        pairs = [
            (entry["Key"], entry["UploadId"]) for page in pages for entry in page.get("Uploads", [])
        ]
        return pairs, [
            entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", [])
        ]

    for size in (1, 1000):
        assert listed(MaxUploads=size) == (expected, [])
        assert listed(MaxUploads=size, Prefix="a/") == (expected[:2], [])
        assert listed(MaxUploads=size, Delimiter="/") == (expected[2:], ["a/"])
    assert listed(KeyMarker="b") == (expected[5:], [])


def test_lifecycle_rules_are_kept_until_replaced_or_deleted(s3, bucket):
    def put(rules):
        s3.put_bucket_lifecycle_configuration(
            Bucket=bucket, LifecycleConfiguration={"Rules": rules}
        )

    get, absent = s3.get_bucket_lifecycle_configuration, (404, "NoSuchLifecycleConfiguration")
    assert error_of(get, Bucket=bucket) == absent
    tagged = {
        "And": {"Prefix": "a/", "Tags": [{"Key": "k", "Value": "v"}], "ObjectSizeLessThan": 9}
    }
    rules = [
        {"ID": "a", "Status": "Enabled", "Filter": tagged, "Expiration": {"Days": 3}},
        {
            "ID": "b",
            "Status": "Disabled",
            "Prefix": "",
            "Expiration": {"Date": datetime(2090, 1, 1, tzinfo=timezone.utc)},
        },
        {
            "ID": "c",
            "Status": "Enabled",
            "Filter": {"Prefix": "c"},
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
        },
    ]
    put(rules)
    assert error_of(put, [rules[0], rules[0]]) == (400, "InvalidArgument")
    assert (
        error_of(put, [rules[0] | {"Transitions": [{"Days": 1, "StorageClass": "GLACIER"}]}])[0]
        == 501
    )
    assert get(Bucket=bucket)["Rules"] == rules
    s3.delete_bucket_lifecycle(Bucket=bucket)
    assert error_of(get, Bucket=bucket) == absent


def test_an_object_names_the_rule_that_will_expire_it_first(s3, bucket):
    date = datetime(2090, 1, 1, tzinfo=timezone.utc)
    tag = {"Tag": {"Key": "k", "Value": "v"}}
    rules = [
        {"ID": "late", "Filter": {"Prefix": "a/"}, "Expiration": {"Date": date}},
        {"ID": 'soon "é"', "Filter": tag, "Expiration": {"Days": 2}},
        {"ID": "off", "Filter": {}, "Expiration": {"Days": 1}, "Status": "Disabled"},
    ]
    configuration = {"Rules": [{"Status": "Enabled"} | rule for rule in rules]}
    s3.put_bucket_lifecycle_configuration(Bucket=bucket, LifecycleConfiguration=configuration)
    assert "Expiration" not in s3.put_object(Bucket=bucket, Key="kept")
    late = 'expiry-date="Sun, 01 Jan 2090 00:00:00 GMT", rule-id="late"'
    assert s3.put_object(Bucket=bucket, Key="a/plain")["Expiration"] == late

    def check(key, answer):
        name = {"Bucket": bucket, "Key": key}
        head = s3.head_object(**name)
        day = head["LastModified"] + timedelta(days=3)
        soon = f'expiry-date="{day:%a, %d %b %Y} 00:00:00 GMT", rule-id="soon%20%22%C3%A9%22"'
        assert [each["Expiration"] for each in (answer, head, s3.get_object(**name))] == [soon] * 3

    check("a/put", s3.put_object(Bucket=bucket, Key="a/put", Tagging="k=v"))
    check("copy", s3.copy_object(Bucket=bucket, Key="copy", CopySource=f"{bucket}/a/put"))
    check("parts", Upload.begin(s3, bucket, "parts", Tagging="k=v").complete_with(b"data"))
