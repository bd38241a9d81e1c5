"""What the tests of the S3 dialect share."""

import base64
import hashlib
import uuid
import zlib
from dataclasses import dataclass
from urllib.parse import urlsplit

from awscrt import checksums

from harness import Request

KIB, MIB = 1 << 10, 1 << 20
PART_MIN = 5 * MIB

DIGESTS = {
    "CRC32": lambda data: zlib.crc32(data).to_bytes(4, "big"),
    "CRC32C": lambda data: checksums.crc32c(data).to_bytes(4, "big"),
    "CRC64NVME": lambda data: checksums.crc64nvme(data).to_bytes(8, "big"),
    "SHA1": lambda data: hashlib.sha1(data).digest(),
    "SHA256": lambda data: hashlib.sha256(data).digest(),
    "MD5": lambda data: hashlib.md5(data).digest(),
}


def checksum(algorithm, data):
    return base64.b64encode(DIGESTS[algorithm](data)).decode()


def checksum_header(algorithm, data):
    return {f"x-amz-checksum-{algorithm.lower()}": checksum(algorithm, data)}


def md5_etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def outcome(response):
    return response.status, response.code


def read(s3, bucket, key, **arguments):
    return s3.get_object(Bucket=bucket, Key=key, **arguments)["Body"].read()


def keys_of(s3, bucket, call="list_objects_v2", **arguments):
    pages = s3.get_paginator(call).paginate(Bucket=bucket, **arguments)
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


def new_key(server, *grants):
    """The access key and the secret of a new tenant."""
    allowed = [word for grant in grants for word in ("--allow", grant)]
    key = server.run_json("key", "create", f"tenant-{uuid.uuid4().hex[:8]}", *allowed)
    return key["access_key"], key["secret_key"]


def race(raw, requests):
    """The responses to requests that were all under way before any of them was whole."""
    connections = [raw.connect() for _ in requests]
    try:
        for cut in (slice(-1), slice(-1, None)):
            for connection, request in zip(connections, requests, strict=True):
                connection.send(bytes(request)[cut])
        return [connection.response() for connection in connections]
    finally:
        for connection in connections:
            connection.close()


@dataclass
class Upload:
    """A multipart upload, driven through boto3."""

    s3: object
    name: dict

    @classmethod
    def begin(cls, s3, bucket, key, **arguments):
        created = s3.create_multipart_upload(Bucket=bucket, Key=key, **arguments)
        return cls(s3, {"Bucket": bucket, "Key": key, "UploadId": created["UploadId"]})

    def target(self, query=""):
        return "/{Bucket}/{Key}?uploadId={UploadId}".format(**self.name) + query

    def part(self, number, data, **checksum):
        sent = self.s3.upload_part(**self.name, PartNumber=number, Body=data, **checksum)
        return {"PartNumber": number, "ETag": sent["ETag"], **checksum}

    def complete(self, parts, **arguments):
        return self.s3.complete_multipart_upload(
            **self.name, MultipartUpload={"Parts": parts}, **arguments
        )

    def complete_with(self, *bodies, **arguments):
        parts = [self.part(number, body) for number, body in enumerate(bodies, 1)]
        return self.complete(parts, **arguments)


def follow(raw, method, address, headers=None, body=b""):
    """Use a presigned address as a browser would."""
    url = urlsplit(address)
    fields = {"host": url.netloc, "content-length": len(body), **(headers or {})}
    return raw.send(Request(method, f"{url.path}?{url.query}", fields, body, b"", ""))
