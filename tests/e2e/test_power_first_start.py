"""The first start formats the drives and makes the root key. A power cut may fall at any point.

A journal writes out many changes for the sync of one, so a real cut misses most missing syncs here.
The trace is held to what POSIX promises instead.
"""

import itertools
import re
import shutil
import signal

import pytest

from harness import StartError, wait_until
from harness.faults import KIB, MIB, Bucket, data_files
from harness.trace import OUTPUT, TRACEABLE, Unsynced, strace, tracing_files
from harness.volumes import FILE_SYSTEMS, SERVER_FLAGS, machine

NO_ROOT_KEY = {"STOKER_ACCESS_KEY": None, "STOKER_SECRET_KEY": None}


def use_generated_key(server):
    text = (server.drives[0] / "root-key.env").read_text()
    server.access_key, server.secret_key = re.findall(r"=(\S+)", text)
    return text


@pytest.fixture(params=FILE_SYSTEMS)
def host(request, start_server, tmp_path):
    with machine(start_server, tmp_path, request.param, drives=2) as host:
        yield host


def test_the_store_and_its_root_key_survive_a_cut_right_after_the_start(host):
    server = host.serve(folder="new/folders/drive", env=NO_ROOT_KEY)
    labels = [(drive / "label").read_text() for drive in server.drives]
    key = use_generated_key(server)
    host.cut_power()
    host.boot()
    assert [(drive / "label").read_text() for drive in server.drives] == labels
    assert use_generated_key(server) == key
    bucket = Bucket(server)
    bucket.assert_holds(bucket.put_new("key", [KIB, KIB, MIB, MIB]))
    assert "degraded" not in server.log


@pytest.mark.parametrize(
    "host", ["xfs", pytest.param("ext4", marks=pytest.mark.soak)], indirect=True
)
@pytest.mark.unsanitized
def test_a_cut_at_any_sync_of_the_first_start_leaves_folders_that_start(host, tmp_path):
    for number in itertools.count(1):
        kill = f"--inject=fsync:signal=KILL:when={number}"
        wrapper = strace(tmp_path / "trace", "--trace=fsync", kill)
        try:
            host.serve(env=NO_ROOT_KEY | TRACEABLE, wrapper=wrapper)
            break
        except StartError as error:
            assert error.status == -signal.SIGKILL, error.log  # noqa: PT017
        host.cut_power()
        host.power_on()
        server = host.serve(env=NO_ROOT_KEY)
        use_generated_key(server)
        bucket = Bucket(server)
        bucket.assert_holds(bucket.put_new("key", [MIB, MIB]))
        assert len({path.parents[2] for path in data_files(server, "blobs")}) == 2
        server.stop()
        for drive in server.drives:
            shutil.rmtree(drive)
        for volume in host.volumes:
            volume.remount()  # or the next cut would undo the removal
    assert number > 10


@pytest.mark.parametrize("key", ["generated", "given"])
def test_all_that_the_first_start_makes_is_synced(start_server, tmp_path, key):
    root, trace = tmp_path.resolve() / "drives", tmp_path / "trace"
    drives = [root / "made/by/the/server", root / "made-by/the-user"]
    drives[1].mkdir(parents=True)
    env = TRACEABLE | (NO_ROOT_KEY if key == "generated" else {})
    start_server(*SERVER_FLAGS, drives=drives, env=env, wrapper=tracing_files(trace))
    wait_until(lambda: OUTPUT in trace.read_text(), "the announcement in the trace")

    unsynced = Unsynced(root)
    unsynced.create(drives[1])
    unsynced.follow(trace.read_text().partition(OUTPUT)[0])
    # By now upkeep may be in the middle of a commit.
    unsynced.require_clean("the address is announced", but=["data.mdb"])
    made = {drives[0] / "index/data.mdb", *(drive / "label" for drive in drives)}
    assert unsynced.seen >= made | ({drives[0] / "root-key.env"} if key == "generated" else set())
