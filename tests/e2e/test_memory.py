"""--memory bounds the server's own memory, whatever the number and the size of the requests."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import random_bytes, unavailable
from harness.clients import EACH_SCHEME

pytestmark = pytest.mark.unsanitized

MIB = 1 << 20
GIB = 1 << 30
FLAGS = ("--memory", "256MiB")
MEMORY_MAX = 384 * MIB
CLIENTS = 256
SAMPLE_INTERVAL_S = 0.005
PIECE = 256 * 1024
FILLING = random_bytes(PIECE)


class MemoryPeak:
    """Samples a process's memory while in a `with` block, and holds it to MEMORY_MAX at the end.

    The index's pages are backed by a file: they are the kernel's to drop, and do not count.
    """

    def __init__(self, pid):
        self.status = Path(f"/proc/{pid}/status")
        self.done = threading.Event()
        self.pool = ThreadPoolExecutor(1)

    def sample(self):
        sizes = re.findall(
            r"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", self.status.read_text(), re.M
        )
        assert len(sizes) == 3
        return 1024 * sum(map(int, sizes))

    def watch(self):
        peak = 0
        while not self.done.wait(SAMPLE_INTERVAL_S):
            peak = max(peak, self.sample())
        return max(peak, self.sample())

    def __enter__(self):
        self.peak = self.pool.submit(self.watch)

    def __exit__(self, error, *_):
        self.done.set()
        self.pool.shutdown()
        if not error:
            print(f"the server's memory peaked at {self.peak.result() / MIB:.0f} MiB")
            assert self.peak.result() <= MEMORY_MAX


def pieces(key, start, size):
    """An object's bytes from `start` on. Each piece names its place, so no two are alike."""
    for offset in range(start, start + size, PIECE):
        stamp = f"{key}@{offset};".encode()
        yield (stamp + FILLING[len(stamp) :])[: start + size - offset]


def upload(raw, key, size, *, start=0, query="", all_open=None):
    headers = {"content-length": size}
    request = raw.sign("PUT", key + query, headers, payload_hash="UNSIGNED-PAYLOAD")
    with raw.connect() as connection:
        connection.send(request.head())
        if all_open:
            all_open.wait()
        for piece in pieces(key, start, size):
            connection.send(piece)
        response = connection.response()
    assert response.status == 200, response
    return response.headers["etag"]


def download(raw, key, size, *, all_open=None):
    with raw.connect() as connection:
        connection.send(raw.sign("GET", key))
        if all_open:
            all_open.wait()
        response = connection.response_head()
        assert (response.status, response.headers["content-length"]) == (200, str(size))
        for number, piece in enumerate(pieces(key, 0, size)):
            if connection.read(len(piece)) != piece:
                pytest.fail(f"{key} is wrong in the piece at {number * PIECE}")


def all_at_once(transfer, raw, sizes):
    """No body moves until every request has been sent."""
    all_open = threading.Barrier(len(sizes), timeout=60)
    with ThreadPoolExecutor(len(sizes)) as pool:
        list(pool.map(lambda key: transfer(raw, key, sizes[key], all_open=all_open), sizes))


@pytest.fixture
def limited(start_server, io, scheme, certificate):
    server = start_server(*FLAGS, io=io, tls=certificate if scheme == "https" else None)
    yield server
    server.stop()
    shutil.rmtree(server.drives[0])  # too large to keep, even after a failure


@EACH_SCHEME
def test_256_uploads_and_downloads_at_once_stay_within_the_limit(limited):
    bucket = limited.new_bucket()
    # Twice the limit in all, so that holding the bodies cannot pass.
    sizes = {f"/{bucket}/{number}": 3 * MIB + number for number in range(CLIENTS)}
    with MemoryPeak(limited.pid):
        all_at_once(upload, limited.raw(), sizes)
        all_at_once(download, limited.raw(), sizes)


@pytest.mark.soak
def test_a_20_gib_object_sent_256_parts_at_once_stays_within_the_limit(limited):
    size, part_size = 20 * GIB, 32 * MIB
    if shutil.disk_usage(limited.folder).free < size + 2 * GIB:
        unavailable(f"needs 22 GiB free in {limited.folder}")
    raw, s3, bucket = limited.raw(), limited.client(), limited.new_bucket()
    key = f"/{bucket}/large"
    upload_id = s3.create_multipart_upload(Bucket=bucket, Key="large")["UploadId"]

    def send_part(number):
        query = f"?partNumber={number}&uploadId={upload_id}"
        etag = upload(raw, key, part_size, start=(number - 1) * part_size, query=query)
        return {"PartNumber": number, "ETag": etag}

    with MemoryPeak(limited.pid), ThreadPoolExecutor(CLIENTS) as pool:
        parts = list(pool.map(send_part, range(1, size // part_size + 1)))
        s3.complete_multipart_upload(
            Bucket=bucket, Key="large", UploadId=upload_id, MultipartUpload={"Parts": parts}
        )
        download(raw, key, size)
