"""What the tests of real clients share."""

import functools
import subprocess

import pytest

from .environment import require
from .support import random_bytes

MIB = 1 << 20
COMMAND_TIMEOUT_S = 120

# For costly tests: `make test` gives each scheme one I/O back end, and `make soak` the other.
EACH_SCHEME = pytest.mark.parametrize(
    ("io", "scheme"),
    [
        ("uring", "http"),
        ("epoll", "https"),
        pytest.param("uring", "https", marks=pytest.mark.soak),
        pytest.param("epoll", "http", marks=pytest.mark.soak),
    ],
)

# A module's `pytestmark`: its tests run over http and https, with the AWS variables set, on the
# server as users build it.
CLIENT_MARKS = [pytest.mark.unsanitized, EACH_SCHEME, pytest.mark.usefixtures("aws_variables")]

# Names that need escaping in an address, in a signature or in XML, and sizes on either side of the
# point where clients turn to multipart uploads.
SAMPLE_SIZES = {
    "empty": 0,
    "labels.json": 100,
    "images/a b+c&d=e%20f.jpg": 114_660,
    "images/größe <猫>'s (1).jpg": 4096,
    "shards/0/train.tar": 17 * MIB + 13,
}
sample_bytes = functools.cache(random_bytes)


def sample_files():
    return {name: sample_bytes(size) for name, size in SAMPLE_SIZES.items()}


def write_folder(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def read_folder(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def read_bucket(s3, bucket, prefix=""):
    """What lies under `prefix` as boto3 sees it: a second opinion on the client under test."""
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return {
        entry["Key"][len(prefix) :]: s3.get_object(Bucket=bucket, Key=entry["Key"])["Body"].read()
        for page in pages
        for entry in page.get("Contents", [])
    }


def assert_same(left, right):
    """Compare without making pytest print, and diff, megabytes when they differ."""
    if isinstance(left, dict):
        assert sorted(left) == sorted(right)
        assert [name for name in left if left[name] != right[name]] == []
    elif left != right:
        pytest.fail(f"{len(left)} bytes differ from the {len(right)} expected")


def run_client(program, *arguments, status=0, **options):
    command = [require(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, timeout=COMMAND_TIMEOUT_S, **options)
    assert done.returncode == status, done.stderr.decode(errors="replace")
    return done
