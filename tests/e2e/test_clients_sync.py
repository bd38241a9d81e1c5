"""The tools that copy folders: rclone, also as a mount, and s3cmd."""

import os
import subprocess

import pytest

from harness import random_bytes, require, unavailable, wait_until
from harness.clients import (
    CLIENT_MARKS,
    MIB,
    SAMPLE_SIZES,
    assert_same,
    read_bucket,
    read_folder,
    run_client,
    sample_files,
    write_folder,
)

pytestmark = [*CLIENT_MARKS, pytest.mark.takes_turns("io", "scheme")]


@pytest.fixture
def source(tmp_path):
    return write_folder(tmp_path / "source", sample_files())


@pytest.fixture
def remote(server, bucket, monkeypatch):
    settings = {"TYPE": "s3", "PROVIDER": "Other", "ENV_AUTH": "true", "ENDPOINT": server.endpoint}
    for name, value in settings.items():
        monkeypatch.setenv(f"RCLONE_CONFIG_STOKER_{name}", value)
    if server.tls:
        monkeypatch.setenv("RCLONE_CA_CERT", str(server.tls.ca))
    # A retry would hide a wrong answer.
    monkeypatch.setenv("RCLONE_RETRIES", "1")
    monkeypatch.setenv("RCLONE_LOW_LEVEL_RETRIES", "1")
    return f"stoker:{bucket}"


@pytest.mark.parametrize("cutoff", ["200M", "5M"], ids=["whole", "parts"])
def test_rclone_syncs_and_checks_by_md5(remote, source, s3, bucket, tmp_path, cutoff):
    run_client("rclone", "sync", "--s3-upload-cutoff", cutoff, source, remote)
    assert_same(read_bucket(s3, bucket), sample_files())
    report = run_client("rclone", "check", source, remote).stderr
    assert b"0 differences found" in report and b"could not be checked" not in report

    # The size stays, so only the hash can tell.
    write_folder(source, {"shards/0/train.tar": random_bytes(17 * MIB + 13, seed=1)})
    differing = run_client("rclone", "check", source, remote, "--differ", "-", status=1)
    assert differing.stdout == b"shards/0/train.tar\n"

    (source / "labels.json").unlink()
    run_client("rclone", "sync", source, remote)
    run_client("rclone", "sync", remote, tmp_path / "back")
    assert_same(read_folder(tmp_path / "back"), read_folder(source))


def test_rclone_touches_moves_and_purges(remote, source, s3, bucket):
    run_client("rclone", "copy", source, f"{remote}/old")
    run_client("rclone", "touch", "--timestamp", "2020-02-02T02:02:02", f"{remote}/old/labels.json")
    run_client("rclone", "move", f"{remote}/old", f"{remote}/new")
    assert_same(read_bucket(s3, bucket), {f"new/{k}": data for k, data in sample_files().items()})
    head = s3.head_object(Bucket=bucket, Key="new/labels.json")
    assert float(head["Metadata"]["mtime"]) == 1580608922

    run_client("rclone", "purge", remote)
    assert bucket not in [entry["Name"] for entry in s3.list_buckets()["Buckets"]]


@pytest.fixture
def mount(remote, tmp_path):
    require("fusermount3")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        unavailable("needs access to /dev/fuse")
    folder = tmp_path / "mount"
    folder.mkdir()
    command = [require("rclone"), "mount", remote, folder, "--vfs-cache-mode", "writes"]
    with subprocess.Popen([*command, "--vfs-write-back", "0s"]) as rclone:
        try:
            wait_until(lambda: folder.is_mount() or rclone.poll() is not None, "the mount")
            if not folder.is_mount():
                unavailable("needs permission to mount with FUSE")
            yield folder
        finally:
            rclone.terminate()
            rclone.wait(30)


def test_rclone_mounts_a_bucket_as_a_folder(mount, s3, bucket):
    for name, data in sample_files().items():
        s3.put_object(Bucket=bucket, Key=f"in/{name}", Body=data)
    assert_same(read_folder(mount / "in"), sample_files())

    # rclone uploads a file some time after it is closed.
    write_folder(mount / "out", sample_files())
    wait_until(
        lambda: s3.list_objects_v2(Bucket=bucket, Prefix="out/")["KeyCount"] == len(SAMPLE_SIZES),
        "the uploads",
    )
    assert_same(read_bucket(s3, bucket, "out/"), sample_files())

    (mount / "in/labels.json").rename(mount / "in/renamed.json")
    (mount / "in/empty").unlink()
    expected = sample_files()
    expected["renamed.json"] = expected.pop("labels.json")
    del expected["empty"]
    assert_same(read_bucket(s3, bucket, "in/"), expected)


@pytest.fixture
def s3cmd(server, tmp_path):
    config = tmp_path / "s3cfg"
    config.write_text(
        "[default]\n"
        f"host_base = {server.address}\n"
        f"host_bucket = {server.address}\n"
        f"use_https = {bool(server.tls)}\n"
        f"access_key = {server.access_key}\n"
        f"secret_key = {server.secret_key}\n"
        "bucket_location = us-east-1\n"
        + (f"ca_certs_file = {server.tls.ca}\n" if server.tls else "")
    )

    def run(*arguments):
        done = run_client("s3cmd", "--config", config, "--no-progress", *arguments)
        # It only warns, and retries, when an ETag is not the MD5 that it expects.
        assert b"WARNING" not in done.stderr, done.stderr
        return done.stdout.decode()

    return run


def test_s3cmd_syncs_both_ways_and_finds_nothing_left_to_do(s3cmd, source, s3, bucket, tmp_path):
    s3cmd("sync", f"{source}/", f"s3://{bucket}/")
    assert_same(read_bucket(s3, bucket), sample_files())
    assert "upload:" not in s3cmd("sync", f"{source}/", f"s3://{bucket}/")

    s3cmd("sync", f"s3://{bucket}/", f"{tmp_path}/back/")
    assert_same(read_folder(tmp_path / "back"), sample_files())


def test_s3cmd_describes_moves_and_deletes(s3cmd, s3, bucket):
    data = random_bytes(2 * MIB)
    s3.put_object(Bucket=bucket, Key="old", Body=data)
    assert f"File size: {len(data)}" in s3cmd("info", f"s3://{bucket}/old")
    s3cmd("mv", f"s3://{bucket}/old", f"s3://{bucket}/new")
    assert_same(read_bucket(s3, bucket), {"new": data})

    s3cmd("del", "--recursive", "--force", f"s3://{bucket}")
    s3cmd("rb", f"s3://{bucket}")
    assert bucket not in s3cmd("ls")
