"""On one node, reads and listings see every acknowledged write, and conditional writes are atomic.

`make test` also runs this file against a ThreadSanitizer build, where a report fails the test.
"""

import itertools
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from s3_support import KIB, PART_MIN, Upload, race

from harness import random_bytes, wait_until
from harness.faults import blob_files
from harness.metrics import counter

pytestmark = pytest.mark.takes_turns("io")

UNSIGNED = {"payload_hash": "UNSIGNED-PAYLOAD"}
SIZES = {"packed": 40 * KIB, "large": 1200 * KIB, "multipart": PART_MIN + 9 * KIB}
PERIOD = 4099  # prime, so that a block in the wrong place shows


@pytest.fixture
def server(start_server, io):
    """A server of the test's own, with so little cache that reads reach the drives."""
    return start_server("--memory", "32MiB", "--threads", "4", io=io, drives=2)


def content(label, size):
    return (random_bytes(PERIOD, label) * (size // PERIOD + 1))[:size]


def expect(response, *statuses):
    assert response.status in statuses, response
    return response


def final_request(raw, path, data, headers=None, condition=None):
    """The request that makes `data` the object. Whatever is large enough goes first, in parts."""
    if len(data) <= PART_MIN:
        return raw.sign("PUT", path, (headers or {}) | (condition or {}), data, **UNSIGNED)
    upload = expect(raw.request("POST", f"{path}?uploads", headers), 200).xml.findtext("UploadId")
    target, parts = f"{path}?uploadId={upload}", ""
    for number, part in enumerate((data[:PART_MIN], data[PART_MIN:]), 1):
        sent = raw.request("PUT", f"{target}&partNumber={number}", body=part, **UNSIGNED)
        etag = expect(sent, 200).headers["etag"]
        parts += f"<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"
    document = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"
    return raw.sign("POST", target, condition, document.encode())


def put(raw, path, data, headers=None):
    return expect(raw.send(final_request(raw, path, data, headers)), 200)


def list_keys(raw, bucket, page_size):
    keys = []
    while True:
        after = f"&start-after={keys[-1]}" if keys else ""
        page = raw.request("GET", f"/{bucket}?list-type=2&max-keys={page_size}{after}")
        root = expect(page, 200).xml
        keys += [key.text for key in root.iter("Key")]
        if root.findtext("IsTruncated") == "false":
            return keys


def run_together(tasks, meanwhile=()):
    """Run each task once and repeat each of `meanwhile` until all have ended, each on a thread."""
    done = threading.Event()

    def repeat(step):
        step()
        while not done.is_set():
            step()

    with ThreadPoolExecutor(len(tasks) + len(meanwhile)) as pool:
        repeating = [pool.submit(repeat, step) for step in meanwhile]
        try:
            for job in [pool.submit(task) for task in tasks]:
                job.result()
        finally:
            done.set()
            for job in repeating:
                job.result()


class Register:
    """A key with one writer, so that its versions have a known order. Every fourth is a delete."""

    def __init__(self, raw, path, size):
        self.raw, self.path, self.size = raw, path, size
        self.lock = threading.Lock()
        self.begun = 0
        self.known = 0  # the newest version that was acknowledged or read: none older may return
        self.write_next()

    def bytes_of(self, version):
        return content(f"{self.path}@{version}", self.size + version)

    def learn(self, version):
        with self.lock:
            self.known = max(self.known, version)

    def write_next(self):
        self.begun += 1
        if self.begun % 4:
            put(self.raw, self.path, self.bytes_of(self.begun), {"x-amz-meta-version": self.begun})
        else:
            expect(self.raw.request("DELETE", self.path), 204)
        self.learn(self.begun)

    def write(self, count):
        for _ in range(count):
            self.write_next()
            self.read()

    def read(self, start=0):
        oldest = self.known
        response = self.raw.request("GET", self.path, {"range": f"bytes={start}-"} if start else {})
        possible = range(oldest, self.begun + 1)
        if expect(response, 200, 206, 404).status == 404:
            deletes = [version for version in possible if version % 4 == 0]
            assert deletes, f"{self.path} was missing at {possible}"
            self.learn(deletes[0])
            return
        version = int(response.headers["x-amz-meta-version"])
        assert version in possible, f"{self.path} was stale"
        is_whole = response.body == self.bytes_of(version)[start:]
        assert is_whole, f"{self.path} from byte {start} was not version {version}"
        self.learn(version)


def read_any(registers, chance):
    register = chance.choice(registers)
    register.read(chance.choice([0, chance.randrange(register.size)]))


def compact_once(server, bucket):
    """Leave a pack mostly dead, until the server has moved what lives in it."""
    raw, before = server.raw(), counter(server, "compacted_bytes")

    def waste_space():
        put(raw, f"/{bucket}/waste", bytes(900 * KIB))
        return counter(server, "compacted_bytes") > before

    wait_until(waste_space, "compaction")


def test_a_read_is_one_whole_version_and_never_stale(server, raw, bucket):
    versions = {"packed": 40, "large": 16, "multipart": 6}
    changing = [
        (Register(raw, f"/{bucket}/{kind}{number}", size), versions[kind])
        for kind, size in SIZES.items()
        for number in range(2)
    ]
    # These never change, but compaction moves them from under their readers.
    moving = [Register(raw, f"/{bucket}/moving{number}", 3 * KIB) for number in range(30)]
    writers = [partial(register.write, count) for register, count in changing]
    groups = [[register for register, _ in changing], moving] * 3
    readers = [partial(read_any, group, random.Random(seed)) for seed, group in enumerate(groups)]
    run_together([*writers, lambda: [compact_once(server, bucket) for _ in range(3)]], readers)
    server.restart()
    for register in itertools.chain(*groups[:2]):
        register.read()


def test_writers_and_copiers_of_one_key_leave_one_whole_version(raw, bucket):
    path, copy = f"/{bucket}/key", f"/{bucket}/copy"

    def write(name, kind, count):
        for number in range(count):
            label = f"{kind} {name}{number}"
            put(raw, path, content(label, SIZES[kind]), {"x-amz-meta-label": label})

    def read(path):
        response = expect(raw.request("GET", path), 200)
        label = response.headers["x-amz-meta-label"]
        is_whole = response.body == content(label, SIZES[label.split()[0]])
        assert is_whole, f"{path} was not {label}"

    def copy_and_read():
        expect(raw.request("PUT", copy, {"x-amz-copy-source": path}), 200)
        read(copy)

    write("first", "packed", 1)
    counts = {"packed": 20, "large": 8, "multipart": 2}
    writers = [partial(write, name, *kind) for name in "ab" for kind in counts.items()]
    run_together(writers, [partial(read, path), partial(read, path), copy_and_read])


def test_a_listing_sees_every_acknowledged_write_and_delete(raw, bucket):
    # Each only grows. A list can be copied while another thread appends to it.
    begun, written, doomed, deleted = [], [], [], []

    def write(writer):
        for number in range(30):
            # A long key is split over several rows of the index.
            key = f"{'long' * 150 * (writer % 2)}{number * 7 % 30:02}-{writer}"
            begun.append(key)
            put(raw, f"/{bucket}/{key}", b"data")
            written.append(key)
            if number % 3 == 0:
                doomed.append(key)
                expect(raw.request("DELETE", f"/{bucket}/{key}"), 204)
                deleted.append(key)

    def check_listing(page_size):
        present, absent = set(written[:]), set(deleted[:])
        keys = list_keys(raw, bucket, page_size)
        assert keys == sorted(set(keys))
        assert present - set(doomed[:]) <= set(keys) <= set(begun[:]) - absent

    listers = [partial(check_listing, page_size) for page_size in (7, 1000)]
    run_together([partial(write, writer) for writer in range(8)], listers)
    assert list_keys(raw, bucket, 1000) == sorted(set(written) - set(deleted))


def test_exactly_one_of_16_create_only_writers_wins(raw, bucket):
    kinds = ["packed"] * 11 + ["large"] * 4 + ["multipart"]
    for attempt in range(4):
        path = f"/{bucket}/lock{attempt}"
        random.Random(attempt).shuffle(kinds)
        bodies = [content(number, SIZES[kind]) for number, kind in enumerate(kinds)]
        only_new = {"if-none-match": "*"}
        responses = race(raw, [final_request(raw, path, body, None, only_new) for body in bodies])
        statuses = [response.status for response in responses]
        assert sorted(statuses) == [200] + [412] * 15
        is_the_winners = raw.request("GET", path).body == bodies[statuses.index(200)]
        assert is_the_winners


def test_a_counter_kept_with_if_match_loses_no_step(raw, bucket):
    path, threads, steps = f"/{bucket}/counter", 8, 10
    taken = []

    def count():
        for _ in range(steps):
            while True:
                seen = expect(raw.request("GET", path), 200)
                value = int(seen.body) + 1
                swap = raw.request("PUT", path, {"if-match": seen.headers["etag"]}, b"%d" % value)
                if expect(swap, 200, 412).status == 200:
                    taken.append(value)
                    break

    put(raw, path, b"0")
    run_together([count] * threads)
    assert sorted(taken) == list(range(1, threads * steps + 1))
    assert int(raw.request("GET", path).body) == threads * steps


def test_a_reader_outlives_the_delete_of_its_object(server, raw, bucket):
    """The object is far larger than the sockets' buffers, and its end lies in a pack."""
    path, other = f"/{bucket}/read", f"/{bucket}/unread"
    s3, parts = server.client(), [content(number, PART_MIN) for number in range(5)] + [b"end" * KIB]
    Upload.begin(s3, bucket, "read").complete_with(*parts)
    files = blob_files(server)
    put(raw, other, bytes(SIZES["large"]))
    other_files = blob_files(server) - files
    assert files and other_files

    with raw.connect() as connection:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * KIB)
        connection.send(raw.sign("GET", path))
        expect(connection.response_head(), 200)
        for key in (path, other):
            expect(raw.request("DELETE", key), 204)
        expect(raw.request("GET", path), 404)
        wait_until(lambda: not other_files & blob_files(server), "reclaiming")
        for _ in range(2):  # on each drive, most likely
            compact_once(server, bucket)
        assert counter(server, "sent_bytes") < 3 * PART_MIN, "the read is no longer under way"
        assert [connection.read(len(part)) == part for part in parts] == [True] * len(parts)

    wait_until(lambda: not files & blob_files(server), "the space to come back")
