"""Where a blob's file lies on a real file system."""

import fcntl
import struct

import pytest

from harness.faults import MIB, Bucket, blob_files
from harness.volumes import machine

FIBMAP, BLOCK = 1, 4096


def start_on_the_device(path):
    with path.open("rb") as file:
        return struct.unpack("i", fcntl.ioctl(file, FIBMAP, struct.pack("i", 0)))[0] * BLOCK


@pytest.mark.soak  # it rests on the habits of the kernel's allocator
def test_ext4_aligns_the_data_of_large_blobs_in_spite_of_their_trailers(start_server, tmp_path):
    with machine(start_server, tmp_path, "ext4") as host:
        server = host.serve()
        Bucket(server).put_new("large", [8 * MIB, 16 * MIB] * 3)
        assert [start_on_the_device(path) % MIB for path in blob_files(server)] == [0] * 6
