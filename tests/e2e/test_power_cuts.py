"""Power cuts on real XFS and ext4. POWER_CUTS and POWER_SEED set the soak's length and choices."""

import contextlib
import itertools
import os
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from s3_support import checksum_header

from harness import wait_until
from harness.faults import (
    KIB,
    MIB,
    Bucket,
    data_bytes,
    data_files,
    reserves,
    succeeded,
    unique_body,
)
from harness.metrics import counter
from harness.model import Writer
from harness.volumes import FILE_SYSTEMS, machine

SOAK_CUTS = int(os.environ.get("POWER_CUTS", "1000"))
SEED = os.environ.get("POWER_SEED", "0")
WRITERS = 4
OPERATIONS_PER_CUT_MAX = 60
LONE_EVERY = 4  # under load, one write's sync hides that another's is missing

SETUPS = list(itertools.product(FILE_SYSTEMS, (1, 2), ("uring", "epoll")))
# Each value of one choice meets each value of the others.
QUICK_SETUPS = [
    ("xfs", 1, "uring"),
    ("xfs", 2, "epoll"),
    ("ext4", 1, "epoll"),
    ("ext4", 2, "uring"),
]


@pytest.fixture(params=FILE_SYSTEMS)
def host(request, start_server, tmp_path):
    """The index and some of the data on one volume, and only data on the other."""
    with machine(start_server, tmp_path, request.param, drives=2) as host:
        yield host


def wait_for_quiet(server):
    """Until the work of the start is done, so that no sync but the test's own write follows."""
    wait_until(lambda: len(reserves(server)) == len(server.drives), "the reserves")
    last = None
    while last != (last := (counter(server, "commits"), counter(server, "drive_syncs"))):
        time.sleep(0.03)


def wait_until_empty(server):
    wait_until(
        lambda: (
            not data_files(server, "blobs")
            and len(data_files(server, "packs")) == len(reserves(server)) == len(server.drives)
        ),
        "all data files to be removed",
        timeout_s=15,
    )


def cut_under_load(host, writers, choices):
    def acknowledged():
        return sum(writer.tally["acknowledged"] for writer in writers)

    goal = acknowledged() + choices.randrange(1, OPERATIONS_PER_CUT_MAX)
    with ThreadPoolExecutor(len(writers)) as pool:
        try:
            runs = [pool.submit(writer.run_until_cut) for writer in writers]
            while acknowledged() < goal and not any(run.done() for run in runs):
                time.sleep(0.001)
            time.sleep(choices.uniform(0, 0.005))
        finally:
            host.cut_power()
    for run in runs:
        run.result()


def survive_cuts(start_server, folder, setup, cuts):
    """Returns what was counted."""
    kind, drives, io = setup
    choices = random.Random(f"{SEED}/{setup}")
    with machine(start_server, folder, kind, drives, size=1024 * MIB) as host:
        server = host.serve(io=io)
        writers = [Writer(host, choices.random()) for _ in range(WRITERS)]
        for cut in range(1, cuts + 1):
            if cut % LONE_EVERY:
                cut_under_load(host, writers, choices)
            else:
                choices.choice(writers).step()
                host.cut_power()
            host.boot()
            for writer in writers:
                writer.check()
        tally = sum((writer.tally for writer in writers), Counter(cuts=cuts))

        for writer in writers:
            writer.remove_everything()
        server.restart()  # which seals the packs that were being filled
        wait_until_empty(server)
    return tally


@pytest.mark.parametrize("setup", QUICK_SETUPS, ids=lambda setup: "-".join(map(str, setup)))
def test_cuts_under_load_lose_nothing_and_leak_nothing(start_server, tmp_path, setup):
    assert survive_cuts(start_server, tmp_path, setup, cuts=5)["objects read"]


@pytest.mark.soak
def test_many_cuts_lose_nothing_and_leak_nothing(start_server, tmp_path, capsys):
    total = Counter()
    for number, setup in enumerate(SETUPS):
        cuts = len(range(number, SOAK_CUTS, len(SETUPS)))
        total += survive_cuts(start_server, tmp_path / str(number), setup, cuts)
        with capsys.disabled():
            print(f"\n{cuts} cuts on {setup[0]}, {setup[1]} drive(s), {setup[2]}", end="")
    with capsys.disabled():
        print(
            f"\n{total['cuts']} power cuts: {total['acknowledged']} acknowledged operations"
            f" checked, {total['objects read']} objects read back. Of the operations under way,"
            f" {total['whole']} were whole and {total['absent']} absent."
        )
    assert total["cuts"] == SOAK_CUTS


def drives_holding(host, body):
    files = data_files(host.server, "blobs") | data_files(host.server, "packs")

    def holds(path):
        with path.open("rb") as file:
            return body[:64] in file.read(MIB)

    return [v for v in host.volumes if any(v.path in p.parents and holds(p) for p in files)]


@pytest.mark.parametrize("size", [3 * KIB, 3 * MIB], ids=["small", "large"])
def test_a_lone_write_survives(host, size, io):
    bucket = Bucket(host.serve(io=io))
    objects = {}
    # Drives take turns, so the second write of a run goes to the one without the index, where no
    # commit can sync it by the way. The fourth is appended to a pack that already exists.
    for writes in (1, 4):
        wait_for_quiet(host.server)
        for number in range(writes):
            before = {volume: volume.flushes for volume in host.volumes}
            body = objects[f"{writes}-{number}"] = unique_body(size)
            bucket.put(f"{writes}-{number}", body)
            flushed = {volume for volume in host.volumes if volume.flushes > before[volume]}
            (holder,) = drives_holding(host, body)
            # A direct write can outlive the shutdown here and still be lost in a drive's cache.
            assert flushed >= {holder, host.volumes[0]}
        host.cut_power()
        host.boot()
        bucket.assert_holds(objects)
    assert holder is host.volumes[1]


def test_lone_parts_survive_and_can_be_completed(host):
    bucket = Bucket(host.serve())
    upload = bucket.begin_upload("key")
    parts = [unique_body(9 * MIB), unique_body(100)]
    for number, body in enumerate(parts, 1):
        wait_for_quiet(host.server)
        bucket.put_part(upload, number, body)
        host.cut_power()
        host.boot()
    bucket.complete(upload, [1, 2])
    host.cut_power()
    host.boot()
    bucket.assert_holds({"key": b"".join(parts)})
    assert bucket.uploads() == {}


def test_deleted_objects_and_their_files_stay_gone(host, io):
    bucket = Bucket(host.serve(io=io))
    for key in bucket.put_new("large", [MIB, MIB]):
        bucket.delete(key)
    wait_until(lambda: not data_files(host.server, "blobs"), "the files to be removed")
    wait_for_quiet(host.server)
    host.cut_power()
    host.boot()
    bucket.assert_holds({})
    wait_until_empty(host.server)


def test_space_of_writes_that_never_committed_comes_back(host):
    server = host.serve()
    bucket = Bucket(server)
    with contextlib.ExitStack() as stack:
        for number in range(4):
            connection = stack.enter_context(server.raw().connect())
            connection.send(bytes(bucket.sign("PUT", str(number), body=unique_body(9 * MIB)))[:-1])
        wait_until(lambda: len(data_files(server, "blobs")) == 8, "two files for each write")
        for volume in host.volumes:
            # As any neighbour's sync might, this makes the unfinished files outlive the cut.
            subprocess.run(["sync", "--file-system", volume.path], check=True)
        host.cut_power()
    host.power_on()
    assert len(data_files(server, "blobs")) == 8
    server.start()
    wait_until_empty(server)
    bucket.assert_holds({})


def cut_once_blobs_move(host, bucket, doomed):
    """Whether the cut fell between the first move out of a pack and that pack's removal."""
    server = host.server
    packs = data_files(server, "packs").keys() - reserves(server)
    moved = counter(server, "compacted_bytes")
    listed = "".join(f"<Object><Key>{key}</Key></Object>" for key in doomed)
    body = f"<Delete>{listed}</Delete>".encode()
    succeeded(bucket.call("POST", "?delete", checksum_header("CRC32", body), body))
    deadline = time.monotonic() + 30
    while counter(server, "compacted_bytes") == moved:
        assert time.monotonic() < deadline, "no compaction began"
    host.server.freeze()
    unfinished = any(path.exists() for path in packs)
    host.cut_power()
    return unfinished


def test_a_cut_during_compaction_keeps_the_survivors(host):
    server = host.serve()
    for _ in range(10):
        bucket = Bucket(server)
        wait_for_quiet(server)
        objects = bucket.put_new("small", [250 * KIB] * 120)
        survivors = {key: objects[key] for key in list(objects)[::3]}
        unfinished = cut_once_blobs_move(host, bucket, objects.keys() - survivors.keys())
        host.boot()
        bucket.assert_holds(survivors)
        wait_until(lambda: data_bytes(server) <= 20 * MIB, "the compaction to be finished")
        server.restart()  # so that they are read from where they now lie, not from RAM
        bucket.assert_holds(survivors)
        if unfinished:
            return
        for key in survivors:
            bucket.delete(key)
        wait_until_empty(server.restart())
    pytest.fail("every compaction had ended before its cut")


def test_the_cut_loses_what_was_not_synced(host):
    """Or the tests above would prove nothing."""
    folder = host.volumes[0].path
    with (folder / "synced").open("wb", buffering=0) as file:
        file.write(b"kept")
        os.fsync(file.fileno())
    (folder / "unsynced").write_bytes(b"lost")
    host.cut_power()
    host.power_on()
    files = {path.name: path.read_bytes() for path in folder.glob("*synced")}
    assert files["synced"] == b"kept" and files.get("unsynced") != b"lost"
