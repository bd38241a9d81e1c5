"""The program for aarch64, cross-compiled with warnings as errors and run by qemu-user."""

import os
import subprocess

import pytest

from harness import REPOSITORY, random_bytes, require, server

pytestmark = [pytest.mark.soak, pytest.mark.timeout(0)]
BUILD = REPOSITORY / "build-arm64"
# Those that depend most on the sign of char and on vector instructions.
UNIT_TESTS = sorted(
    f"tests/{module}_{source.stem}"
    for module in ("base", "codec", "sigv4")
    for source in (REPOSITORY / "tests/unit" / module).glob("*_test.c")
)
BEFORE_ISOLATION = dict(os.environ)


@pytest.fixture(scope="module")
def qemu():
    command = [REPOSITORY / "scripts/build-arm64", "stoker", "libstoker", *UNIT_TESTS]
    subprocess.run(command, env=BEFORE_ISOLATION, check=True)
    return [require("qemu-aarch64"), "-L", BUILD / "sysroot", "-cpu", "max,pauth=off"]


@pytest.mark.parametrize("program", UNIT_TESTS)
def test_unit_tests_pass(qemu, program):
    subprocess.run([*qemu, BUILD / program], cwd=REPOSITORY, check=True)


def test_objects_come_back_after_a_restart(qemu, start_server, monkeypatch):
    monkeypatch.setattr(server, "BINARY", BUILD / "stoker")
    started = start_server("--memory=128MiB", io="epoll", wrapper=qemu)
    bucket, bodies = started.new_bucket(), {"größe": b"\xff", "large": random_bytes(5 << 20)}
    for key, body in bodies.items():
        started.client().put_object(
            Bucket=bucket, Key=key, Body=body, ChecksumAlgorithm="CRC64NVME"
        )
    s3 = started.restart().client()
    assert {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in bodies} == bodies
