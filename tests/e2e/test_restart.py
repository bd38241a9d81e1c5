"""A crash needs no repair before serving, however many objects there are.

STOKER_RESTART_OBJECTS sets their number.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness import BINARY, unavailable, wait_until
from harness.environment import with_changes
from harness.metrics import counter

pytestmark = [pytest.mark.soak, pytest.mark.unsanitized]

OBJECTS = int(os.environ.get("STOKER_RESTART_OBJECTS", "1000000"))
BYTES_PER_OBJECT_MAX = 10_000
START_MAX_S = 2
FILL = ("bench", "small", "--keys", "random", "--keep")


def drop_from_page_cache(folder):
    """Only this store's files: that needs no root, and spares the machine's other work."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())  # dirty pages would stay
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def kill_under_load(server):
    command = [BINARY, *FILL, "--prefix", "load", "--count", "1000000", "--no-retry"]
    environment, before = with_changes(server.client_environment()), counter(server, "packed_blobs")
    with subprocess.Popen(command, env=environment) as load:
        try:
            wait_until(lambda: counter(server, "packed_blobs") > before + 5000, "the load")
            assert load.poll() is None
            server.kill()
        finally:
            load.kill()


def test_a_full_store_serves_within_two_seconds_of_a_start_after_a_crash(start_server, tmp_path):
    if shutil.disk_usage(tmp_path).free < (needed := OBJECTS * BYTES_PER_OBJECT_MAX):
        unavailable(f"needs {needed / 1e9:.0f} GB free in {tmp_path}")
    server = start_server()
    raw, kept = server.raw(), (*FILL, "--prefix", "kept", "--count", OBJECTS)
    server.run(*kept, "--phases", "put", timeout=None)
    assert raw.request("PUT", "/stoker-bench/before", body=b"old").status == 200
    kill_under_load(server)
    drop_from_page_cache(server.drives[0])

    started = time.monotonic()
    server.start()
    assert raw.request("GET", "/stoker-bench/before").body == b"old"
    assert raw.request("PUT", "/stoker-bench/after", body=b"new").status == 200
    elapsed_s = time.monotonic() - started
    print(f"{OBJECTS} objects: a read and a write were answered {elapsed_s:.3f} s after the start")
    assert elapsed_s <= START_MAX_S

    server.run(*kept, "--phases", "get,list", timeout=None)  # verifies every byte
