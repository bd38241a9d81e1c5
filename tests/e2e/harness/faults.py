"""What the tests of power cuts, full disks, flipped bytes and dead drives share."""

import contextlib
import itertools
import os
from urllib.parse import quote

from .support import random_bytes

KIB, MIB = 1 << 10, 1 << 20
BLOCK = 64 * KIB  # what one checksum covers
PACKED_MAX = 960 * KIB  # a larger object gets files of its own
STRIPE = 8 * MIB  # where an object is cut into files, when there are several drives
PART_MIN = 5 * MIB
BODY_MAX = 20 * MIB

NOISE = random_bytes(BODY_MAX + MIB)
serial_numbers = itertools.count()


def unique_body(size):
    """A serial number, then noise from a place that depends on it: much cheaper than new noise."""
    assert size <= BODY_MAX
    number = next(serial_numbers)
    start = number * 4099 % MIB
    return (b"%015d\n" % number + NOISE[start : start + size])[:size]


def data_files(server, folder):
    """The sizes of the files in "blobs" or "packs", over all drives, by path."""
    sizes = {}
    for drive in server.drives:
        for path in (drive / folder).glob("*/*" if folder == "blobs" else "*"):
            with contextlib.suppress(FileNotFoundError):
                sizes[path] = path.stat().st_size
    return sizes


def reserves(server):
    """The packs that are still blank. Each drive keeps one, for compaction."""
    blank = set()
    for path in data_files(server, "packs"):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            if file.read(16) == bytes(16):
                blank.add(path)
    return blank


def blob_files(server):
    return {file for drive in server.drives for file in drive.glob("blobs/*/*")}


def data_bytes(server):
    """What the data files take, the reserves aside."""
    sizes = data_files(server, "blobs") | data_files(server, "packs")
    return sum(sizes[path] for path in sizes.keys() - reserves(server))


def succeeded(response):
    assert response.status < 300 and not response.code, (response.status, response.body[:500])
    return response


class Bucket:
    """A bucket, across restarts. Several times as quick as boto3, and it never retries.

    call() and the try_ methods return the response as it is; the others insist on success.
    """

    def __init__(self, server):
        self.server = server
        self.name = server.new_bucket()

    def sign(self, method, target, headers=None, body=b""):
        target = f"/{self.name}/{target}"
        return self.server.raw().sign(
            method, target, headers, body, payload_hash="UNSIGNED-PAYLOAD"
        )

    def call(self, *arguments, **keywords):
        return self.server.raw().send(self.sign(*arguments, **keywords))

    def try_put(self, key, body):
        return self.call("PUT", key, body=body)

    def put(self, key, body):
        succeeded(self.try_put(key, body))

    def put_new(self, prefix, sizes):
        """Stores an object of each size, and returns their bodies by key."""
        objects = {f"{prefix}{number:05}": unique_body(size) for number, size in enumerate(sizes)}
        for key, body in objects.items():
            self.put(key, body)
        return objects

    def get(self, key):
        response = self.call("GET", key)
        assert response.status == 200, (key, response.status, response.body[:500])
        return response.body

    def delete(self, key):
        succeeded(self.call("DELETE", key))

    def copy(self, source, key):
        succeeded(self.call("PUT", key, {"x-amz-copy-source": f"{self.name}/{source}"}))

    def rename(self, source, key):
        headers = {"x-amz-rename-source": f"{self.name}/{source}"}
        succeeded(self.call("PUT", f"{key}?renameObject", headers))

    def sizes(self):
        """The listing."""
        sizes, after = {}, ""
        while True:
            page = succeeded(self.call("GET", f"?marker={quote(after, safe='')}")).xml
            for entry in page.iter("Contents"):
                after = entry.findtext("Key")
                sizes[after] = int(entry.findtext("Size"))
            if page.findtext("IsTruncated") != "true":
                return sizes

    def assert_holds(self, objects):
        """These objects and no others, in the listing and byte for byte."""
        assert self.sizes() == {key: len(body) for key, body in objects.items()}
        assert [key for key, body in objects.items() if self.get(key) != body] == []

    def begin_upload(self, key):
        """The upload's target, which the calls below take."""
        upload_id = succeeded(self.call("POST", f"{key}?uploads")).xml.findtext("UploadId")
        return f"{key}?uploadId={upload_id}"

    def uploads(self):
        """The targets of the open uploads, by key."""
        found = succeeded(self.call("GET", "?uploads")).xml.iter("Upload")
        pairs = [(upload.findtext("Key"), upload.findtext("UploadId")) for upload in found]
        return {key: f"{key}?uploadId={upload_id}" for key, upload_id in pairs}

    def try_part(self, upload, number, body):
        return self.call("PUT", f"{upload}&partNumber={number}", body=body)

    def put_part(self, upload, number, body):
        succeeded(self.try_part(upload, number, body))

    def parts(self, upload):
        """Size and ETag, by number."""
        return {
            int(part.findtext("PartNumber")): (int(part.findtext("Size")), part.findtext("ETag"))
            for part in succeeded(self.call("GET", upload)).xml.iter("Part")
        }

    def complete(self, upload, numbers):
        parts = self.parts(upload)
        listed = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{parts[number][1]}</ETag></Part>"
            for number in numbers
        )
        body = f"<CompleteMultipartUpload>{listed}</CompleteMultipartUpload>".encode()
        succeeded(self.call("POST", upload, body=body))


def flip_byte(server, body, offset):
    """Changes one bit where the byte at `offset` of a unique_body() is stored. Returns the file."""
    start = offset - offset % STRIPE if len(server.drives) > 1 else 0
    wanted = body[start : start + 64]
    places = []
    for path in data_files(server, "blobs") | data_files(server, "packs"):
        content = path.read_bytes()
        at = content.find(wanted)
        if at == 0 or (at > 0 and path.parent.name == "packs"):
            places.append((path, at + offset - start))
    ((path, at),) = places
    with path.open("r+b") as file:
        file.seek(at)
        file.write(bytes([body[offset] ^ 0x10]))
        file.flush()
        os.fsync(file.fileno())
    return path


def assert_unreadable(bucket, key, body, span=None):
    """A GET ends in an S3 error, or breaks off having sent only true bytes."""
    headers = {"range": "bytes={}-{}".format(*span)} if span else {}
    wanted = body[span[0] : span[1] + 1] if span else body
    with bucket.server.raw().connect() as connection:
        connection.send(bucket.sign("GET", key, headers))
        response = connection.response_head()
        size = int(response.headers["content-length"])
        if response.status >= 300:
            response.body = connection.read(size)
            assert (response.status, response.code) == (500, "InternalError")
            return
        received = bytearray()
        with contextlib.suppress(ConnectionResetError):
            while len(received) < size and (more := connection.reader.read1(MIB)):
                received += more
    assert size == len(wanted) and len(received) < size, f"{key} was sent whole"
    assert wanted.startswith(received), f"{key} was sent with a wrong byte"
