"""A bucket's quota."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from s3_support import KIB, MIB, outcome

pytestmark = pytest.mark.takes_turns("io")

OVER = (403, "QuotaExceeded")
DONE = (200, None)


def put(raw, bucket, key, size, **headers):
    return outcome(raw.request("PUT", f"/{bucket}/{key}", headers, bytes(size)))


def test_it_counts_logical_bytes_and_lets_a_full_bucket_shrink(server, raw, bucket):
    shown = server.run_json("bucket", "set", bucket, "quota= 100 kib")
    assert shown["settings"]["quota"] == "100 KiB"
    assert put(raw, bucket, "a", 60 * KIB) == DONE
    assert put(raw, bucket, "b", 40 * KIB + 1) == OVER
    assert put(raw, bucket, "b", 0, **{"x-amz-copy-source": f"{bucket}/a"}) == OVER
    assert put(raw, bucket, "a", 100 * KIB) == DONE
    assert put(raw, bucket, "b?renameObject", 0, **{"x-amz-rename-source": f"{bucket}/a"}) == DONE

    server.run("bucket", "set", bucket, "quota=1KiB")
    assert put(raw, bucket, "b", 50 * KIB) == DONE
    assert put(raw, bucket, "c", 1) == OVER
    server.run("bucket", "set", bucket, "quota=")
    assert put(raw, bucket, "c", MIB) == DONE


def test_racing_writers_fill_it_exactly(server, raw, bucket):
    server.run("bucket", "set", bucket, "quota=40KiB")
    with ThreadPoolExecutor(32) as pool:
        results = list(pool.map(lambda key: put(raw, bucket, key, 4 * KIB), range(32)))
    assert (results.count(DONE), results.count(OVER)) == (10, 22)


def test_open_uploads_count(server, s3, raw, bucket):
    server.run("bucket", "set", bucket, "quota=1MiB")
    first, second = (
        s3.create_multipart_upload(Bucket=bucket, Key=key)["UploadId"] for key in ("a", "b")
    )
    for _ in range(2):
        part = s3.upload_part(
            Bucket=bucket, Key="a", UploadId=first, PartNumber=1, Body=bytes(600 * KIB)
        )
    assert put(raw, bucket, f"b?uploadId={second}&partNumber=1", 600 * KIB) == OVER

    assert put(raw, bucket, "c", 600 * KIB) == DONE
    parts = {"Parts": [{"PartNumber": 1, "ETag": part["ETag"]}]}
    completion = {"Bucket": bucket, "Key": "a", "UploadId": first, "MultipartUpload": parts}
    with pytest.raises(s3.exceptions.ClientError, match="QuotaExceeded"):
        s3.complete_multipart_upload(**completion)
    s3.delete_object(Bucket=bucket, Key="c")
    s3.complete_multipart_upload(**completion)


def test_a_backed_bucket_leaves_the_quota_to_its_store(server, bucket, tmp_path):
    refusal = server.run("bucket", "set", bucket, "quota=1GiB", f"backing={tmp_path}", status=2)
    assert "set it in the backing store" in refusal.stderr
