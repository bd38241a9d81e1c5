"""Copies of the index, backups, repairs and exports are whole and durable once they are there."""

import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BINARY, run_stoker, wait_until
from harness.environment import with_changes
from harness.faults import KIB, MIB, Bucket
from harness.trace import TRACEABLE, Unsynced, tracing_files
from harness.volumes import SERVER_FLAGS, machine

COPY = "index-copy/data.mdb"


def followed_to_exit(root, trace, pid, **options):
    wait_until(lambda: re.search(rf"^{pid} +\+\+\+ exited", trace.read_text(), re.M), "the trace")
    unsynced = Unsynced(root, **options)
    unsynced.follow(trace.read_text())
    return unsynced


def test_the_copy_on_the_second_drive_is_synced(start_server, tmp_path):
    root, trace = tmp_path.resolve() / "drives", tmp_path / "trace"
    drives = [root / "first", root / "second"]
    server = start_server(*SERVER_FLAGS, drives=drives, env=TRACEABLE, wrapper=tracing_files(trace))
    server.new_bucket()
    pid = server.pid
    server.stop()
    unsynced = followed_to_exit(root, trace, pid)
    unsynced.require_clean("the server has stopped")
    assert drives[1] / COPY in unsynced.seen


def traced(root, *arguments, env=None, **options):
    """What a command that succeeds has left unsynced under `root`."""
    trace = root.parent / "trace"
    command = [*tracing_files(trace), BINARY, *arguments]
    with subprocess.Popen(command, env=with_changes(TRACEABLE | (env or {}))) as process:
        assert process.wait() == 0
    return followed_to_exit(root, trace, process.pid, **options)


def test_a_backup_is_synced(start_server, tmp_path):
    server = start_server(*SERVER_FLAGS)
    root = tmp_path.resolve() / "backups"
    root.mkdir()
    unsynced = traced(root, "backup", root / "index", env=server.client_environment())
    unsynced.require_clean("the command ends")
    assert unsynced.seen == set(root.iterdir()) == {root / "index"}


@pytest.fixture
def stopped_drive(start_server):
    server = start_server(*SERVER_FLAGS)
    Bucket(server).put_new("key", [KIB, MIB])
    server.stop()
    return server.drives[0].resolve()


def test_an_export_is_synced(stopped_drive, tmp_path):
    root = tmp_path.resolve() / "exports"
    root.mkdir()
    # One sync at the end: an export that was cut short promises nothing.
    unsynced = traced(root, "export", stopped_drive, "--to", root / "new", atomic_renames=False)
    unsynced.require_clean("the command ends")
    assert len(unsynced.seen) > 3


def test_a_repair_syncs_its_new_index(stopped_drive):
    shutil.rmtree(stopped_drive / "index")
    unsynced = traced(stopped_drive, "check", "--repair", stopped_drive)
    assert stopped_drive / "index" in unsynced.seen - unsynced.names


def test_a_repair_syncs_the_folder_that_it_moves_strays_to(stopped_drive):
    (stopped_drive / "blobs/00/stray").write_bytes(b"not ours")
    unsynced = traced(stopped_drive, "check", "--repair", stopped_drive)
    assert stopped_drive / "strays" in unsynced.seen - unsynced.names


def repair(server, *options):
    shutil.rmtree(server.drives[0] / "index")
    run_stoker("check", "--repair", *options, *server.drives, status=None)
    server.start()


def test_the_copy_outlives_a_power_cut_and_replaces_a_lost_index(start_server, tmp_path):
    with machine(start_server, tmp_path, "xfs", drives=2) as host:
        server = host.serve()
        bucket = Bucket(server)
        objects = bucket.put_new("key", [KIB, KIB, MIB, MIB])
        # A copy has no blob of its own to be salvaged from: only an index knows of it.
        bucket.copy("key00002", "copy")
        wait_until((server.drives[1] / COPY).exists, "the first copy")
        time.sleep(0.5)  # for the sync of its name
        host.cut_power()
        host.power_on()
        repair(server)
        bucket.assert_holds(objects | {"copy": objects["key00002"]})


def test_a_backup_taken_while_serving_replaces_a_lost_index(start_server, tmp_path):
    server = start_server(*SERVER_FLAGS)
    bucket = Bucket(server)
    objects = bucket.put_new("key", [KIB, MIB])
    bucket.copy("key00001", "copy")
    with ThreadPoolExecutor(1) as pool:
        meanwhile = pool.submit(bucket.put_new, "meanwhile", [KIB] * 100)
        server.run("backup", tmp_path / "backup")
    server.stop()
    repair(server, "--index", tmp_path / "backup")
    bucket.assert_holds(objects | meanwhile.result() | {"copy": objects["key00001"]})
