"""Amazon's own clients: boto3, the AWS CLI and the Common Runtime."""

import io as streams
import json
import ssl
import urllib.request

import pytest
from boto3.s3.transfer import TransferConfig

from harness import random_bytes, require
from harness.clients import (
    CLIENT_MARKS,
    MIB,
    assert_same,
    read_bucket,
    read_folder,
    run_client,
    sample_files,
    write_folder,
)

pytestmark = [*CLIENT_MARKS, pytest.mark.takes_turns("io", "scheme")]

# The "crt" transfer client can lose the endpoint and turn to Amazon.
TRANSFER = TransferConfig(preferred_transfer_client="classic")


def test_boto3_transfers_files_of_every_size(s3, bucket):
    for name, data in sample_files().items():
        s3.upload_fileobj(streams.BytesIO(data), bucket, name, Config=TRANSFER)
        back = streams.BytesIO()
        s3.download_fileobj(bucket, name, back, Config=TRANSFER)
        assert_same(back.getvalue(), data)
    assert_same(read_bucket(s3, bucket), sample_files())


def test_boto3_copies_a_large_object_in_parts(s3, bucket):
    data = random_bytes(17 * MIB + 1)
    s3.put_object(Bucket=bucket, Key="old", Body=data)
    s3.copy({"Bucket": bucket, "Key": "old"}, bucket, "new", Config=TRANSFER)
    s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": "old"}]})
    assert_same(read_bucket(s3, bucket), {"new": data})


def aws(server, *arguments, **options):
    return run_client("aws", "--endpoint-url", server.endpoint, *arguments, **options).stdout


def test_aws_cli_syncs_a_folder_both_ways_and_removes_the_bucket(server, s3, bucket, tmp_path):
    source = write_folder(tmp_path / "source", sample_files())
    aws(server, "s3", "sync", source, f"s3://{bucket}/set")
    assert_same(read_bucket(s3, bucket, "set/"), sample_files())

    aws(server, "s3", "sync", f"s3://{bucket}/set", tmp_path / "back")
    assert_same(read_folder(tmp_path / "back"), sample_files())

    aws(server, "s3", "rb", "--force", f"s3://{bucket}")
    assert bucket not in [entry["Name"] for entry in s3.list_buckets()["Buckets"]]


def test_aws_cli_streams_from_a_pipe_moves_and_presigns(server, bucket, certificate):
    data = random_bytes(17 * MIB + 2)
    aws(server, "s3", "cp", "-", f"s3://{bucket}/piped", input=data)
    aws(server, "s3", "mv", f"s3://{bucket}/piped", f"s3://{bucket}/moved")
    listing = json.loads(aws(server, "s3api", "list-objects-v2", "--bucket", bucket))
    assert [(entry["Key"], entry["Size"]) for entry in listing["Contents"]] == [
        ("moved", len(data))
    ]

    address = aws(server, "s3", "presign", f"s3://{bucket}/moved").decode().strip()
    context = ssl.create_default_context(cafile=certificate.ca)
    with urllib.request.urlopen(address, context=context) as response:
        assert_same(response.read(), data)


@pytest.mark.parametrize("algorithm", ["CRC32C", "CRC64NVME"])
def test_awscrt_transfers_in_parts_with_trailing_checksums(server, s3, bucket, tmp_path, algorithm):
    crt, auth, http, net = (
        require(module=f"awscrt.{name}") for name in ("s3", "auth", "http", "io")
    )
    tls = None
    if server.tls:
        options = net.TlsContextOptions()
        options.override_default_trust_store_from_path(ca_filepath=str(server.tls.ca))
        tls = net.ClientTlsContext(options).new_connection_options()
    keys = auth.AwsCredentialsProvider.new_static(server.access_key, server.secret_key)
    client = crt.S3Client(
        region="us-east-1",
        tls_mode=crt.S3RequestTlsMode.ENABLED if tls else crt.S3RequestTlsMode.DISABLED,
        tls_connection_options=tls,
        signing_config=crt.create_default_s3_signing_config(
            region="us-east-1", credential_provider=keys
        ),
    )

    def transfer(method, kind, headers=(), **options):
        fields = http.HttpHeaders([("Host", server.address), *headers])
        request = http.HttpRequest(method, f"/{bucket}/weights", fields)
        client.make_request(type=kind, request=request, **options).finished_future.result(60)

    data = random_bytes(25 * MIB + 3)
    (tmp_path / "up").write_bytes(data)
    transfer(
        "PUT",
        crt.S3RequestType.PUT_OBJECT,
        [("Content-Length", str(len(data)))],
        send_filepath=str(tmp_path / "up"),
        checksum_config=crt.S3ChecksumConfig(
            crt.S3ChecksumAlgorithm[algorithm], crt.S3ChecksumLocation.TRAILER
        ),
    )
    assert_same(read_bucket(s3, bucket), {"weights": data})

    transfer(
        "GET",
        crt.S3RequestType.GET_OBJECT,
        recv_filepath=str(tmp_path / "down"),
        checksum_config=crt.S3ChecksumConfig(validate_response=True),
    )
    assert_same((tmp_path / "down").read_bytes(), data)
