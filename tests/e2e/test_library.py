"""libstoker against real servers. tests/unit/client has the property tests of its calls."""

import os
import re
import signal
import subprocess

import pytest

from harness import REPOSITORY, random_bytes, wait_until
from harness.checkpoints import Checkpoints
from harness.environment import require, with_changes
from harness.faults import BLOCK, KIB, MIB, Bucket, blob_files, flip_byte
from harness.library import (
    IF_ABSENT,
    LIBRARY,
    LOCAL,
    NO_LOCAL,
    NO_VERIFY,
    RECURSIVE,
    S3,
    Client,
    Code,
    LibraryError,
    call,
)
from harness.metrics import counter
from harness.shrinking import Shrinking, real_tensors, safetensors_file
from harness.volumes import SERVER_FLAGS

LARGE, SMALL = random_bytes(9 * MIB + 1234), random_bytes(100 * KIB)


@pytest.fixture
def server(shared_server):
    return shared_server()


@pytest.fixture
def client(server):
    with Client(server) as client:
        yield client


def fails(code, words=""):
    return pytest.raises(LibraryError, match=f"^{code.name}: .*{words}")


def client_with(server, name, *flags):
    key = server.run_json("key", "create", name, *flags)
    return Client(server, access_key=key["access_key"], secret_key=key["secret_key"])


def test_a_local_read_goes_straight_to_memory_and_is_counted(start_server, io):
    server = start_server(*SERVER_FLAGS, drives=2, io=io)
    url = f"s3://{server.new_bucket()}/a"
    with Client(server) as client:
        client.put(url, LARGE[:1000], b"", LARGE[1000:])
        with client.open(url) as opened:
            assert opened.read(777, 8 * MIB) == LARGE[777:][: 8 * MIB]
    report = opened.report
    assert (report.paths, report.s3, report.reason) == (LOCAL, 0, b"")
    assert (report.asked, report.local, report.copied) == (8 * MIB, 8 * MIB + BLOCK, 4 * KIB)
    assert counter(server, "local_bytes") == 8 * MIB
    assert counter(server, "sent_bytes") < MIB
    wait_until(lambda: counter(server, "drive_read_bytes") >= 8 * MIB)


def test_a_read_over_s3_says_why(server, client, bucket, tls_server):
    def reason(client, url, body, flags=0):
        client.put(url, body)
        assert client.get(url, flags) == body
        assert (client.report.paths, client.report.s3) == (S3, len(body))
        return client.report.reason.decode()

    assert "in a pack" in reason(client, f"s3://{bucket}/small", SMALL)
    assert "turned local reads off" in reason(client, f"s3://{bucket}/large", LARGE, NO_LOCAL)
    cache = server.new_bucket()
    server.run("bucket", "set", cache, "cache=64MiB")
    assert "cache bucket" in reason(client, f"s3://{cache}/a", LARGE[: 2 * MIB])
    with Client(server, local_socket=server.folder / "absent") as afar:
        assert "another host" in reason(afar, f"s3://{bucket}/a", SMALL)
    elsewhere = {"ca_bundle": tls_server.tls.ca, "local_socket": server.announcement["local"]}
    with Client(tls_server, **elsewhere) as misled:
        assert "another server" in reason(misled, f"s3://{tls_server.new_bucket()}/a", SMALL)


@pytest.mark.parametrize("replacement", [None, b"new"], ids=["deleted", "overwritten"])
def test_an_open_object_reads_whole_whatever_happens_to_its_key(start_server, replacement):
    server = start_server(*SERVER_FLAGS)
    url, body = f"s3://{server.new_bucket()}/a", LARGE[: 8 * MIB + 1000]
    with Client(server) as client:
        client.put(url, body)  # its last part lies in a pack
        with client.open(url) as opened, client.open(url, NO_LOCAL) as remote:
            client.put(url + "2", LARGE[: 2 * MIB])
            client.put(url, replacement) if replacement else call("delete", client, url)
            call("delete", client, url + "2")
            wait_until(lambda: len(blob_files(server)) == 1, "space to be reclaimed")
            assert opened.read() == body
            assert (opened.report.paths, opened.report.s3) == (LOCAL | S3, 1000)
            with fails(Code.CHANGED, "replaced" if replacement else "deleted"):
                remote.read()
        wait_until(lambda: not blob_files(server), "the closed object's space")


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_child_reads_the_version_that_its_parent_opened(client, bucket):
    url = f"s3://{bucket}/a"
    client.put(url, LARGE)
    with client.open(url) as opened:
        assert opened.read() == LARGE
        client.put(url, SMALL)
        if not (child := os.fork()):
            try:
                right = opened.read() == LARGE and opened.report.paths == LOCAL
                opened.close()
                os._exit(int(not right or client.get(url) != SMALL))
            finally:
                os._exit(2)
        assert client.get(url) == SMALL
        assert os.waitpid(child, 0)[1] == 0
        assert opened.read() == LARGE


def test_a_key_reads_what_it_is_granted_for_as_long_as_it_is(server, client, bucket):
    url, other = f"s3://{bucket}/ours/a", f"s3://{bucket}/theirs/a"
    client.put(url, LARGE)
    client.put(other, SMALL)
    with client_with(server, bucket, f"--allow={bucket}/ours/:r") as tenant:
        with fails(Code.DENIED, "AccessDenied"):
            tenant.open(other)
        with fails(Code.DENIED):
            tenant.put(url, SMALL)
        assert tenant.get_many([url, other, url + "b"]) == [LARGE, Code.DENIED, Code.NOT_FOUND]
        with tenant.open(url) as opened:
            assert opened.read() == LARGE and opened.report.paths == LOCAL
            server.run("key", "set", bucket, f"--allow={bucket}/theirs/:r")
            with fails(Code.DENIED, "AccessDenied"):
                opened.read()
        with tenant.open(other) as opened:
            server.run("key", "delete", bucket)
            with fails(Code.DENIED, "InvalidAccessKeyId"):
                opened.read()


def test_a_wrong_secret_is_named_by_every_kind_of_call(server, bucket):
    url = f"s3://{bucket}/a"
    with Client(server, secret_key="wrong") as client:
        for attempt in (client.get, client.put, client.list, client.latest_checkpoint):
            with fails(Code.DENIED, "SignatureDoesNotMatch"):
                attempt(url)
        with fails(Code.DENIED, "SignatureDoesNotMatch"):
            client.open(url, NO_LOCAL)
        with fails(Code.DENIED, "SignatureDoesNotMatch"):
            client.prefetch([url])


def test_no_descriptor_shows_more_than_the_key_may_read(server, s3, client, bucket):
    source = {"Bucket": bucket, "Key": "theirs/a"}
    client.put(f"s3://{bucket}/theirs/a", body := LARGE[: 3 * MIB])
    call("copy", client, f"s3://{bucket}/theirs/a", f"s3://{bucket}/ours/copy")
    for key, span in {"ours/head": f"0-{2 * MIB - 1}", "ours/tail": f"{MIB}-{3 * MIB - 1}"}.items():
        name = {"Bucket": bucket, "Key": key}
        name["UploadId"] = s3.create_multipart_upload(**name)["UploadId"]
        copied = s3.upload_part_copy(
            **name, PartNumber=1, CopySource=source, CopySourceRange=f"bytes={span}"
        )
        part = {"PartNumber": 1, "ETag": copied["CopyPartResult"]["ETag"]}
        s3.complete_multipart_upload(**name, MultipartUpload={"Parts": [part]})

    with client_with(server, bucket, f"--allow={bucket}/ours/:r") as tenant:
        for key, expected, reason in [
            ("head", body[: 2 * MIB], b"only a part of the file"),
            ("tail", body[MIB:], b"only a part of the file"),
            ("copy", body, b"an object that the key may not read"),
        ]:
            assert tenant.get(f"s3://{bucket}/ours/{key}") == expected
            assert tenant.report.paths == S3 and reason in tenant.report.reason
        server.run("key", "set", bucket, f"--allow={bucket}:r")
        assert tenant.get(f"s3://{bucket}/ours/copy") == body and tenant.report.paths == LOCAL


def test_local_reads_keep_to_the_keys_class_and_limit(start_server):
    server = start_server(*SERVER_FLAGS)
    url, body = f"s3://{server.new_bucket()}/a", LARGE[: 2 * MIB]
    flags = "--allow=*:r", "--class=serving", "--bytes-per-second=4MiB"
    with Client(server) as client, client_with(server, "slow", *flags) as tenant:
        client.put(url, body)
        began = os.times().elapsed
        assert tenant.get(url) == body and tenant.report.paths == LOCAL
        assert os.times().elapsed - began > 0.3  # load can only make it longer
    assert counter(server, "local_reads") == 8
    assert counter(server, "serving_bytes") == 2 * MIB


def test_damage_is_an_error_and_the_server_hears_of_it(start_server):
    server = start_server(*SERVER_FLAGS, "--scrub-rate=off")
    bucket = Bucket(server)
    ((key, body),) = bucket.put_new("victim", [3 * MIB]).items()
    url = f"s3://{bucket.name}/{key}"
    flip_byte(server, body, MIB + 5)
    with Client(server) as client, client.open(url) as opened:
        assert opened.read(0, MIB) == body[:MIB]
        assert client.get(url, NO_VERIFY) != body
        assert server.run_json("status")["damaged"] == []
        with fails(Code.DAMAGED, f"{key}.*checksum"):
            opened.read(MIB + 9000, 10)
    assert [entry["key"] for entry in server.run_json("status")["damaged"]] == [key]


def test_a_backed_object_is_prefetched_read_locally_and_healed(start_tiered, folder_backing):
    tiered = start_tiered(folder_backing, flags=["--scrub-rate=off"])
    server, bodies = tiered.server, tiered.put_new("ours/", [3 * MIB, *[KIB] * 20])
    urls, body = [f"s3://{tiered.name}/{key}" for key in bodies], next(iter(bodies.values()))
    tiered.make_cold()
    with client_with(server, "loader", f"--allow={tiered.name}/ours/:r") as tenant:
        with fails(Code.DENIED, "may not read"):
            tenant.prefetch([urls[0], f"s3://{tiered.name}/theirs"])
        assert tiered.report["cached_bytes"] == 0
        tenant.prefetch([*urls, urls[0] + "missing"])
        assert tiered.report["cached_bytes"] == 3 * MIB + 20 * KIB
        with tenant.open(urls[0]) as opened:
            tiered.evict()
            assert opened.read() == body and opened.report.paths == LOCAL
        assert tiered.counter("tier_hit_bytes") == 3 * MIB
        wait_until(lambda: not blob_files(server), "the evicted copy to go")

        assert tenant.get(urls[0]) == body and b"not whole on the drives" in tenant.report.reason
        tenant.prefetch(urls[:1])
        flip_byte(server, body, 5000)
        assert tenant.get(urls[0]) == body and b"checksum" in tenant.report.reason
    assert tiered.counter("healed_copies") == 1


def test_an_open_object_reads_whole_while_it_is_shrunk(start_server):
    bucket = Shrinking(server := start_server(*SERVER_FLAGS))
    body = safetensors_file(real_tensors(4 * MIB))
    urls = [f"s3://{bucket.name}/{name}.safetensors" for name in "ab"]
    with Client(server) as client:
        for url in urls:
            client.put(url, body)
        with client.open(urls[0]) as first, client.open(urls[1]) as second:
            assert first.read() == body and first.report.paths == LOCAL
            bucket.set("dedup=on", "compress=on")
            bucket.shrink()
            assert first.read() == second.read() == client.get(urls[1]) == body
    assert b"compressed" in client.report.reason


def test_the_latest_checkpoint_is_found_and_kept_while_it_is_read_locally(server, client):
    bucket = Checkpoints(server, "1", "checkpoint-grace=2s", "checkpoint-quiet=1h")
    top = f"s3://{bucket.name}"
    with fails(Code.NOT_FOUND, "no complete checkpoint"):
        client.latest_checkpoint(f"{top}/run")
    bucket.put("run/1/weights", LARGE[:MIB])
    bucket.save("run/1", 1)
    assert client.latest_checkpoint(f"{top}/run").rstrip("/") == f"{top}/run/1"
    with client.open(f"{top}/run/1/weights") as opened:

        def is_other_gone():
            assert opened.read(0, 10) == LARGE[:10] and opened.report.paths == LOCAL
            return bucket.listed("other") == ["other/2"]

        # Read after the open, so its grace ends later than the open's would.
        bucket.save("other/1", 1)
        bucket.get("other/1/.metadata")
        bucket.save("other/2", 2)
        opened.read(0, 10)
        bucket.save("run/2", 2)
        wait_until(is_other_gone, "retention")
        assert bucket.listed("run") == ["run/2", "run/1"]


def test_only_the_root_key_pins_and_a_plain_bucket_needs_no_prefetch(server, client, bucket):
    client.prefetch([f"s3://{bucket}/{number}" for number in range(40)])
    key = server.run_json("key", "create", bucket, "--allow=*:rw")
    order = b'{"ranges": [{"key": "a"}], "pin": true}'
    raw = server.raw(key["access_key"], key["secret_key"])
    assert raw.request("POST", f"/_stoker/prefetch/{bucket}", body=order).status == 403


def test_a_server_that_goes_away_is_an_error_and_one_that_returns_is_found(start_server, tmp_path):
    socket = tmp_path / ("long" * 30) / "door"
    socket.parent.mkdir()
    server = start_server(*SERVER_FLAGS, "--local", socket)
    url = f"s3://{server.new_bucket()}/a"
    with Client(server) as client, Client(server, timeout_ms=200) as hasty:
        client.put(url, LARGE)
        with client.open(url) as opened:
            server.freeze()
            with fails(Code.UNAVAILABLE):
                hasty.open(url)
            server.process.send_signal(signal.SIGCONT)
            assert opened.read() == LARGE and opened.report.paths == LOCAL
            server.kill()
            with fails(Code.UNAVAILABLE, "cannot connect"):
                opened.read()
            server.start()
            assert opened.read() == LARGE and opened.report.paths == LOCAL
    server.stop()
    assert not socket.exists()


def test_a_write_that_fails_leaves_nothing(server, s3, client, bucket):
    url = f"s3://{bucket}/a"
    client.put(url, SMALL, flags=IF_ABSENT)
    for body in (b"", LARGE):
        with fails(Code.EXISTS):
            client.put(url, body, flags=IF_ABSENT)
    server.run("bucket", "set", bucket, "quota=4MiB")
    with fails(Code.NO_SPACE, "quota"):
        client.put(url, LARGE)
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=bucket)
    assert client.get(url) == SMALL


def test_another_s3_server_serves_all_but_the_extras(garage, garage_backing):
    top = garage_backing.url
    keys = {"access_key": garage.access_key, "secret_key": garage.secret_key}
    with Client(endpoint=garage.nodes[0].endpoint, region=garage.region, **keys) as client:
        client.put(f"{top}/a/large", LARGE)
        client.put(f"{top}/small", SMALL)
        call("copy", client, f"{top}/small", f"{top}/a/copy")
        with fails(Code.EXISTS):
            client.put(f"{top}/a/large", SMALL, flags=IF_ABSENT)
        assert client.get(f"{top}/a/large") == LARGE
        assert client.report.reason == b"the server is not Stoker"
        assert client.get_many([f"{top}/a/copy", f"{top}/b"]) == [SMALL, Code.NOT_FOUND]
        client.prefetch([f"{top}/small"])
        assert client.list(top) == [f"{top}/a/", f"{top}/small"]
        call("delete", client, f"{top}/small")
        assert client.list(top, RECURSIVE) == [f"{top}/a/copy", f"{top}/a/large"]
        with fails(Code.UNSUPPORTED, "not Stoker"):
            client.latest_checkpoint(top)


def test_the_installed_library_builds_the_example_which_finds_the_local_server(
    start_server, tmp_path
):
    def run(*command, **changes):
        env = with_changes(changes)
        return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    run(require("cmake"), "--install", LIBRARY.parent, "--prefix", tmp_path, "--component=library")
    (installed,) = tmp_path.glob("**/libstoker.so.0")
    declared = re.findall(r"\b(stoker_\w+)\(", (tmp_path / "include/stoker.h").read_text())
    exported = re.findall(r" [^A] (\w+)", run(require("nm"), "-D", "--defined-only", installed))
    assert sorted(exported) == sorted(declared)

    folder = installed.parent / "pkgconfig"
    flags = run(require("pkg-config"), "--cflags", "--libs", "stoker", PKG_CONFIG_PATH=folder)
    program = tmp_path / "round_trip"
    run(
        require("cc"),
        "-std=c11",
        REPOSITORY / "examples/round_trip.c",
        "-o",
        program,
        *flags.split(),
    )
    state = {"XDG_STATE_HOME": tmp_path / "state"}
    server = start_server(env=state | {"STOKER_ACCESS_KEY": None, "STOKER_SECRET_KEY": None})
    key = dict(
        re.findall(r"(AWS_\w+)='?([^'\n]+)", (server.drives[0] / "root-key.env").read_text())
    )
    server.access_key, server.secret_key = key["AWS_ACCESS_KEY_ID"], key["AWS_SECRET_ACCESS_KEY"]
    url = f"s3://{server.new_bucket()}/a"
    said = run(program, url, LD_LIBRARY_PATH=installed.parent, **state)
    assert said == "read 16777216 bytes: 16777216 locally, 0 over S3\n"
