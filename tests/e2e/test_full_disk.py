"""A full drive refuses writes in good form, does all else, and takes them again after a delete."""

import errno
import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import error_of, wait_until
from harness.faults import KIB, MIB, PART_MIN, Bucket, data_bytes, succeeded, unique_body
from harness.volumes import FILE_SYSTEMS, SERVER_FLAGS, machine

FULL = (507, "InsufficientStorage")
RECOVERY_S = 10
LARGE, SMALL = 8 * MIB, 300 * KIB
DISK_LIMIT = 160 * MIB
FILLERS = 4


@pytest.fixture(params=FILE_SYSTEMS)
def host(request, start_server, tmp_path):
    with machine(start_server, tmp_path, request.param) as host:
        yield host


@pytest.fixture
def bounded_server(request, start_server, tmp_path):
    """On "xfs" or "ext4", or with a flag. A neighbour has most of a "crowded" file system."""
    if request.param.startswith("--disk"):
        yield start_server(*SERVER_FLAGS, *request.param.split("="))
        return
    crowded, _, kind = request.param.rpartition("-")
    with machine(start_server, tmp_path, kind) as host:
        if crowded:
            with (host.volumes[0].path / "neighbour").open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, host.volumes[0].free_bytes - DISK_LIMIT)
        yield host.serve()


def in_soak(*values):
    return pytest.param(*values, marks=pytest.mark.soak)


def is_stored(bucket, objects, key, size):
    """A PUT that must either succeed or be refused for want of space."""
    body = unique_body(size)
    response = bucket.try_put(key, body)
    if response.status == 200:
        objects[key] = body
    else:
        assert (response.status, response.code) == FULL, response.body
    return response.status == 200


def fill(bucket, objects, size):
    numbers = itertools.count(len(objects))

    def until_refused(_):
        while is_stored(bucket, objects, f"{size}-{next(numbers):06}", size):
            pass

    with ThreadPoolExecutor(FILLERS) as pool:
        list(pool.map(until_refused, range(FILLERS)))
    time.sleep(0.3)  # the refused writes' own files are being removed
    until_refused(None)


def fill_as_neighbour(volume):
    path = volume.path / "neighbour"
    with path.open("ab") as file:
        for step in (16 * MIB, MIB, 64 * KIB, 4 * KIB):
            try:
                while True:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, step)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
    return path


def delete(bucket, objects, keys):
    with ThreadPoolExecutor(FILLERS) as pool:
        list(pool.map(bucket.delete, keys))
    for key in keys:
        del objects[key]


def wait_for_room(bucket, objects, size, count=1):
    for number in range(count):
        key = f"again-{size}-{number}"
        wait_until(lambda key=key: is_stored(bucket, objects, key, size), key, RECOVERY_S)


def assert_refuses_writes(bucket, upload):
    """Also when the body is far larger than the socket's buffers, and with a real client."""
    body = unique_body(20 * MIB)
    for response in (bucket.try_put("refused", body), bucket.try_part(upload, 2, body)):
        assert (response.status, response.code) == FULL
    put = bucket.server.client().put_object
    assert error_of(put, Bucket=bucket.name, Key="refused", Body=body) == FULL


@pytest.mark.parametrize(
    "bounded_server", ["xfs", "crowded-ext4", "--disk=160MiB", in_soak("ext4")], indirect=True
)
def test_filled_with_large_objects(bounded_server):
    bucket, objects = Bucket(bounded_server), {}
    upload = bucket.begin_upload("upload")
    bucket.put_part(upload, 1, part := unique_body(PART_MIN))
    for size in (LARGE, MIB, SMALL, KIB * 16):
        fill(bucket, objects, size)
    large = [key for key, body in objects.items() if len(body) == LARGE]
    assert len(large) * LARGE >= DISK_LIMIT / 2
    assert_refuses_writes(bucket, upload)

    bounded_server.restart()
    assert_refuses_writes(bucket, upload)
    delete(bucket, objects, large[:3])
    wait_for_room(bucket, objects, LARGE)
    wait_for_room(bucket, objects, SMALL)
    bucket.complete(upload, [1])
    bucket.assert_holds(objects | {"upload": part})


def every_other(keys):
    return keys[::2]


def three_in_four(keys):
    return [key for number, key in enumerate(keys) if number % 4]


def a_scattered_tenth(keys):
    return random.Random(0).sample(keys, len(keys) // 10)


@pytest.mark.parametrize(
    ("bounded_server", "choose"),
    [
        pytest.param("xfs", a_scattered_tenth, marks=pytest.mark.unsanitized),
        ("crowded-ext4", every_other),
        ("--disk=160MiB", three_in_four),
        in_soak("xfs", every_other),
        in_soak("xfs", three_in_four),
        *(
            in_soak(bound, choose)
            for bound in ("ext4", "--disk=512MiB")
            for choose in (every_other, three_in_four, a_scattered_tenth)
        ),
    ],
    indirect=["bounded_server"],
)
def test_space_of_deleted_small_objects_comes_back(bounded_server, choose):
    bucket, objects = Bucket(bounded_server), {}
    upload = bucket.begin_upload("upload")
    fill(bucket, objects, SMALL)
    assert_refuses_writes(bucket, upload)
    if choose is every_other:
        bounded_server.restart()

    doomed = choose(sorted(objects))
    delete(bucket, objects, doomed)
    wait_for_room(bucket, objects, SMALL, count=len(doomed) // 4)
    bounded_server.restart()
    bucket.assert_holds(objects)


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_filled_by_a_neighbour(host, restart):
    bucket = Bucket(host.serve())
    upload = bucket.begin_upload("upload")
    objects = bucket.put_new("large", [LARGE] * 6) | bucket.put_new("small", [SMALL] * 20)
    fill_as_neighbour(host.volumes[0])
    if restart:
        host.server.kill()
        fill_as_neighbour(host.volumes[0])
        host.server.start()
    fill(bucket, objects, SMALL)
    assert_refuses_writes(bucket, upload)
    bucket.assert_holds(objects)

    delete(bucket, objects, [f"large{number:05}" for number in range(5)])
    bucket.delete(upload)
    wait_for_room(bucket, objects, LARGE)
    wait_for_room(bucket, objects, SMALL)
    bucket.assert_holds(objects)


def test_writes_resume_when_the_neighbour_leaves(host):
    bucket, objects = Bucket(host.serve()), {}
    neighbour = fill_as_neighbour(host.volumes[0])
    host.server.restart()
    fill(bucket, objects, LARGE)
    fill(bucket, objects, SMALL)
    neighbour.unlink()
    wait_for_room(bucket, objects, LARGE, count=3)
    wait_for_room(bucket, objects, SMALL)
    bucket.assert_holds(objects)


@pytest.mark.parametrize("host", ["ext4", in_soak("xfs")], indirect=True)
def test_changes_that_need_only_the_index_cannot_use_up_the_room_for_deletes(host):
    bucket = Bucket(host.serve())
    objects = bucket.put_new("large", [LARGE] * 5) | bucket.put_new("source", [100])
    fill_as_neighbour(host.volumes[0])
    headers = {
        "x-amz-copy-source": f"{bucket.name}/source00000",
        "x-amz-metadata-directive": "REPLACE",
        "content-disposition": "x" * 6000,
    }
    for number in itertools.count():
        response = bucket.call("PUT", f"copy{number}", headers)
        if (response.status, response.code) == FULL:
            break
        succeeded(response)
        objects[f"copy{number}"] = objects["source00000"]

    host.server.restart()
    delete(bucket, objects, [key for key in objects if key != "source00000"])
    wait_for_room(bucket, objects, LARGE)
    bucket.assert_holds(objects)


def test_the_disk_flag_bounds_all_that_lies_in_the_folders(start_server):
    server = start_server(*SERVER_FLAGS, "--disk", 2 * DISK_LIMIT, drives=2)
    bucket, objects = Bucket(server), {}
    for size in (LARGE, SMALL):
        fill(bucket, objects, size)
    server.stop()
    files = [path for drive in server.drives for path in drive.rglob("*") if path.is_file()]
    assert sum(path.stat().st_blocks * 512 for path in files) <= 2 * DISK_LIMIT + MIB
    assert data_bytes(server) >= DISK_LIMIT
