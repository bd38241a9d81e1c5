"""`stoker bench` and the comparison script. No test here judges a speed."""

import contextlib
import hashlib
import json
import lzma
import os
import pty
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness import REPOSITORY, Authority, error_of, require, run_stoker, wait_until
from harness.environment import BINARY, with_changes
from harness.proxy import Proxy

MIB = 1 << 20
FEW = ("--count", 50, "--concurrency", 4)
ONE_RANK = ("--ranks", 1, "--object-size", 6 * MIB + 3, "--part-size", "5MiB", "--range-size", "1m")


@pytest.fixture
def server(shared_server):
    """The client is under test, so one I/O back end will do."""
    return shared_server()


@pytest.fixture
def bench(server, bucket):
    def run(workload, *flags, status=0):
        done = server.run("bench", workload, "--bucket", bucket, "--json", *flags, status=status)
        return done.stderr if status else json.loads(done.stdout)

    return run


def sizes(s3, bucket, prefix=""):
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}


def read(s3, bucket, key):
    return s3.get_object(Bucket=bucket, Key=key)["Body"].read()


def spawn(server, *arguments, stderr=subprocess.PIPE):
    command = [BINARY, "bench", *map(str, arguments)]
    env = with_changes(server.client_environment())
    return subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=stderr, text=True)


@pytest.mark.parametrize("payload", ["signed", "crc32", "md5"])
def test_checkpoint_stores_the_llama_shape(bench, s3, bucket, payload):
    flags = ("--scale", "1/2000", "--part-size", "5MiB", "--range-size", "1MiB")
    results = bench("checkpoint", *flags, "--payload", payload, "--prefix", "p", "--keep")

    stored = sorted(sizes(s3, bucket, "p/data/").values())
    assert stored == [1_003_783] * 8 + [6_022_819] * 8
    assert results["payload"] == payload
    assert results["save"]["requests"] == 8 * (1 + 2)
    assert results["load"]["requests"] == 8 * (1 + 6)
    for phase in results["save"], results["load"]:
        assert phase["bytes"] == sum(stored)
        assert phase["bytes_per_second"] == pytest.approx(phase["bytes"] / phase["seconds"])
        assert phase["latency_ms"]["max"] <= phase["seconds"] * 1000


def test_md5_payloads_make_the_server_take_each_parts_md5(bench, s3, bucket):
    bench("checkpoint", "--ranks=1", "--object-size=2MiB", "--payload=md5", "--prefix=p", "--keep")
    (key,) = sizes(s3, bucket, "p/data/")
    whole = hashlib.md5(hashlib.md5(read(s3, bucket, key)).digest()).hexdigest()
    assert s3.head_object(Bucket=bucket, Key=key)["ETag"] == f'"{whole}-1"'


def test_data_neither_compresses_nor_repeats(bench, s3, bucket):
    bench("checkpoint", "--ranks=2", "--steps=2", "--object-size=512k", "--prefix=p", "--keep")
    data = b"".join(read(s3, bucket, key) for key in sizes(s3, bucket, "p/data/"))
    assert len(data) == 2 * MIB
    assert len(lzma.compress(data)) > 0.99 * len(data)
    assert len({data[at : at + 512] for at in range(0, len(data), 512)}) == len(data) // 512


def test_load_works_after_a_restart_and_then_cleans_up(start_server):
    server = start_server()
    server.run("bench", "checkpoint", *ONE_RANK, "--phases=save", "--prefix=cold", "--keep")
    server.restart()
    results = server.run_json("bench", "checkpoint", "--phases=load", "--prefix=cold")
    assert results["load"]["bytes"] == 6 * MIB + 3
    assert "save" not in results
    assert server.client().list_buckets()["Buckets"] == []


def test_a_flipped_bit_fails_the_load(bench, s3, bucket):
    bench("checkpoint", *ONE_RANK, "--phases=save", "--prefix=p", "--keep")
    [key] = sizes(s3, bucket, "p/data/")
    data = bytearray(read(s3, bucket, key))
    data[4_000_001] ^= 0x10
    s3.put_object(Bucket=bucket, Key=key, Body=bytes(data))

    said = bench("checkpoint", *ONE_RANK, "--phases=load", "--prefix=p", status=1)
    assert f"wrong data: s3://{bucket}/{key}" in said and "at byte 4000001" in said


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data, other: data[:-1] + bytes([data[-1] ^ 1]), "at byte 4095\n"),
        (lambda data, other: data[:100], "at byte 100, where it ends early"),
        (lambda data, other: data + b"x", "at byte 4096, where it should end"),
        (lambda data, other: other, "wrong data"),
    ],
    ids=["flipped", "short", "long", "swapped"],
)
def test_a_damaged_small_object_fails_the_get(bench, s3, bucket, damage, words):
    bench("small", *FEW, "--phases=put", "--prefix=p", "--keep")
    key, other, *_ = sizes(s3, bucket, "p/data/")
    s3.put_object(
        Bucket=bucket, Key=key, Body=damage(read(s3, bucket, key), read(s3, bucket, other))
    )
    said = bench("small", "--phases=get", "--prefix=p", status=1)
    assert key in said and words in said


def test_every_object_is_read(bench, s3, bucket):
    bench("small", "--count=6", "--phases=put", "--prefix=p", "--keep")
    for key in sizes(s3, bucket, "p/data/"):
        data = read(s3, bucket, key)
        s3.delete_object(Bucket=bucket, Key=key)
        said = bench("small", "--concurrency=1", "--phases=get", "--prefix=p", "--keep", status=1)
        assert f"{key}: NoSuchKey" in said
        s3.put_object(Bucket=bucket, Key=key, Body=data)


@pytest.mark.parametrize("count", [64, 201])
def test_each_epoch_reads_every_object_in_an_order_of_its_own(server, bench, count):
    bench("small", "--count", count, "--size=1", "--phases=put", "--prefix=p", "--keep")

    def order(epoch):
        with contextlib.closing(Proxy(server.port)) as proxy:
            flags = ("--epoch", epoch, "--concurrency=1", "--endpoint", proxy.endpoint)
            bench("small", *flags, "--phases=get", "--prefix=p", "--keep")
            return [int(line[-16:], 16) for line in proxy.seen("GET .*/data/")]

    first, second = order(1), order(2)
    assert sorted(first) == sorted(second) == list(range(count))
    assert order(1) == first
    for halves in (first, second), (first, range(count)):
        shared = set.intersection(*(set(half[: count // 2]) for half in halves))
        assert count / 8 < len(shared) < count * 3 / 8


@pytest.mark.parametrize(("keys", "size"), [("sequential", 1), ("random", 114_660)])
def test_small_puts_appends_gets_and_lists(bench, s3, bucket, keys, size):
    bench("small", *FEW, "--size", size, "--keys", keys, "--folders=3", "--prefix=p", "--keep")
    results = bench("small", *FEW, "--append", "--phases=put,get,list", "--prefix=p", "--keep")

    assert list(sizes(s3, bucket, "p/data/").values()) == [size] * 100
    assert (results["put"]["requests"], results["get"]["requests"]) == (50, 100)
    assert results["list_page"]["requests"] == results["list_folders"]["requests"] == 31
    latency = results["get"]["latency_ms"]
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    bench("small", "--phases=clean", "--prefix=p/")
    assert sizes(s3, bucket) == {}


def test_other_objects_are_never_touched(bench, s3, bucket):
    theirs = {"mine/data/a": 1, "mine/run.json": 1, "p2/data/a": 1, "work/data/a": 1}
    for key in theirs:
        s3.put_object(Bucket=bucket, Key=key, Body=b"x")

    assert "is in use" in bench("small", *FEW, "--prefix=work", status=1)
    assert "no run was kept" in bench("small", "--phases=clean", "--prefix=work", status=1)
    assert "not the record" in bench("small", "--phases=clean", "--prefix=mine", status=1)
    bench("small", "--count=1100", "--size=1", "--phases=put", "--prefix=p")
    assert sizes(s3, bucket) == theirs


def test_a_bucket_that_it_made_stays_once_others_use_it(server, s3, bucket):
    flags = ("bench", "small", *FEW, "--bucket", f"{bucket}-new", "--prefix=p")
    server.run(*flags, "--keep")
    s3.put_object(Bucket=f"{bucket}-new", Key="theirs", Body=b"x")
    server.run(*flags, "--phases=clean")
    assert sizes(s3, f"{bucket}-new") == {"theirs": 1}


def test_interrupt_leaves_no_object_upload_or_bucket(server, s3, bucket):
    s3.delete_bucket(Bucket=bucket)
    flags = ("--ranks=2", "--steps=1000", "--object-size=32MiB", "--part-size=5MiB")

    def uploading():
        return b"<UploadId>" in server.raw().request("GET", f"/{bucket}?uploads").body

    with spawn(server, "checkpoint", *flags, "--bucket", bucket) as process:
        try:
            wait_until(uploading, "an upload")
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == "stoker: interrupted\n"
    assert process.returncode == 1
    assert error_of(s3.head_bucket, Bucket=bucket)[0] == 404


def test_progress_is_shown_only_on_a_terminal(server, bucket):
    flags = ("small", *FEW, "--duration=700ms", "--bucket", bucket)
    done = server.run("bench", *flags)
    assert done.stderr == ""
    assert "objects/s" in done.stdout and "p99" in done.stdout

    screen, terminal = pty.openpty()
    try:
        assert spawn(server, *flags, stderr=terminal).wait() == 0
        assert b"getting: " in os.read(screen, 4096)
    finally:
        os.close(screen)
        os.close(terminal)


def test_tls_is_verified(shared_server, tmp_path):
    server = shared_server(tls=True)
    flags = ("bench", "small", *FEW, "--bucket", server.new_bucket())
    assert server.run_json(*flags)["get"]["requests"] == 50
    # In the server's own home, commands would find its certificate.
    elsewhere = {"AWS_CA_BUNDLE": None, "HOME": tmp_path, "XDG_STATE_HOME": tmp_path}
    assert "cannot trust" in server.run(*flags, env=elsewhere, status=1).stderr
    stranger = Authority(tmp_path).issue().ca
    assert "cannot trust" in server.run(*flags, "--ca-bundle", stranger, status=1).stderr


def test_a_wrong_key_gets_one_line_that_says_where_it_came_from(server):
    done = server.run("bench", "small", env={"AWS_SECRET_ACCESS_KEY": "hunter2"}, status=1)
    [line] = done.stderr.splitlines()
    assert "SignatureDoesNotMatch" in line and "AWS_ACCESS_KEY_ID" in line
    assert "hunter2" not in line


def test_usage():
    assert "--scale" in run_stoker("bench", "checkpoint", "--help").stdout
    assert "\n  checkpoint " in run_stoker("bench", status=2).stderr
    assert "expected a size" in run_stoker("bench", "small", "--size=big", status=2).stderr


def test_a_bucket_that_the_key_may_not_delete_is_no_failure(server, s3, bucket):
    key = json.loads(server.run("key", "create", bucket, "--allow", "*:rw", "--json").stdout)
    env = {"AWS_ACCESS_KEY_ID": key["access_key"], "AWS_SECRET_ACCESS_KEY": key["secret_key"]}
    server.run("bench", "small", "--count=2", "--concurrency=1", f"--bucket={bucket}-2", env=env)
    assert sizes(s3, f"{bucket}-2", "") == {}


def run_script(*flags, status=0):
    command = [sys.executable, REPOSITORY / "scripts/bench.py", "--stoker", BINARY, "--evict"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def compare(folder, *flags):
    done = run_script("--dir", folder / "data", "--output", folder / "figures.json", *flags)
    assert list((folder / "data").iterdir()) == []
    figures = json.loads((folder / "figures.json").read_text())["figures"]
    return done.stdout, {(figure["name"], figure["unit"]): figure for figure in figures}


def markdown_rows(folder):
    lines = (folder / "figures-table.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows}


@pytest.mark.unsanitized
def test_comparison_takes_medians_of_the_chosen_rows(tmp_path):
    require("openssl")
    flags = ("--stores=stoker,pipe", "--rows=tls,4k", "--scale=0.002", "--repeat=2")
    table, figures = compare(tmp_path, *flags)
    names = {"Save, TLS", "Restore, TLS", "4 KiB PUT", "4 KiB GET, warm"}
    assert {name for name, _ in figures} == names | {"4 KiB GET, 1,000 a request"}
    assert all(name in table for name in names)
    put = figures["4 KiB PUT", "per second"]
    ours, pipe = put["values"]["Stoker"], put["values"]["Bare pipe"]
    assert ours["median"] == pytest.approx(sum(ours["samples"]) / 2)
    assert put["ratios"]["vs pipe"] == pytest.approx(ours["median"] / pipe["median"])
    for name in names:
        assert figures[name, "CPU s/GiB"]["values"]["Stoker"]["median"] > 0
        assert 1 < figures[name, "peak MiB"]["values"]["Stoker"]["median"] < 1024

    rows = markdown_rows(tmp_path)
    assert rows["4 KiB PUT"]["Stoker"].startswith(f"**{ours['median']:,.0f}**")
    assert rows["4 KiB GET, 1,000 a request"]["Bare pipe"] == "no such call"
    chart = tmp_path / "figures-chart.svg"
    drawn = chart.read_text()
    assert names | {f"{ours['median']:,.0f}"} <= set(ElementTree.fromstring(drawn).itertext())
    chart.unlink()
    run_script("--render", tmp_path / "figures.json")
    assert chart.read_text() == drawn


@pytest.mark.unsanitized
def test_a_peer_that_fails_costs_only_its_own_cells(tmp_path):
    minio = tmp_path / "peers/bin/minio"
    minio.parent.mkdir(parents=True)
    minio.write_text("#!/bin/sh\necho 'no <room> | here'; exit 1\n")
    minio.chmod(0o755)
    flags = ("--stores=stoker,minio", "--rows=md5,112k", "--scale=0.001")
    _, figures = compare(tmp_path, *flags, "--peers", tmp_path / "peers")
    rows = markdown_rows(tmp_path)
    for name in "Save, MD5", "112 KiB PUT", "112 KiB GET, cold":
        assert rows[name]["MinIO"] == "failed" and rows[name]["Stoker"].startswith("**")
    assert figures["Save, MD5", "MiB/s"]["ratios"] == {"vs best peer": None}
    assert r"no \<room\> \| here" in (tmp_path / "figures-table.md").read_text()


def test_the_comparison_refuses_what_it_cannot_do(tmp_path):
    if shutil.disk_usage(tmp_path).free < 4 << 40:
        done = run_script("--dir", tmp_path, "--rows=ten-times", "--scale=100", status=1)
        assert "GiB free and the run needs 4188" in done.stderr
    (tmp_path / "other.json").write_text("[]")
    assert "is not the --output" in run_script("--render", tmp_path / "other.json", status=1).stderr


@pytest.mark.soak
def test_every_store_runs_every_row(tmp_path):
    _, figures = compare(tmp_path, "--scale=0.01")
    missing = {reason for figure in figures.values() for reason in figure["missing"].values()}
    assert missing == {"has no TLS", "no such call", "takes too long"}


@pytest.mark.unsanitized
def test_growth_compares_ten_times_the_objects(tmp_path):
    _, figures = compare(tmp_path, "--growth", "--scale=0.0005")
    page = figures["listing page, random keys", "ms"]
    few, many = (page["values"][count]["median"] for count in ("50", "500"))
    assert page["ratios"]["ratio"] == pytest.approx(many / few)
    assert len(figures) == 6


@pytest.mark.unsanitized
def test_isolation_sets_each_figure_beside_its_target(tmp_path):
    flags = ("--stores=stoker", "--isolation=save,ram", "--scale=0.004")
    _, figures = compare(tmp_path, *flags)
    idle, busy, part = (
        figures["serving p99 beside a save", unit]["values"]["Stoker"]["median"]
        for unit in ("ms without it", "ms", "of 2 x idle + 1 ms")
    )
    assert part == pytest.approx(busy / (2 * idle + 1))
    assert len(figures["3:1, reads of a small set", "heavy / light"]["targets"]) == 2


@pytest.mark.unsanitized
def test_tiers_count_what_garage_sent_beside_the_target(tmp_path):
    require("garage")
    table, figures = compare(tmp_path, "--tiers=readers", "--scale=0.004")
    sent = figures["16 readers of a cold model", "sent / size"]
    assert 1 <= sent["values"]["Tiered"]["median"] <= 1.05
    assert [target["met"] for target in sent["targets"]] == [True]
    assert "<= 1.05: met" in table


@pytest.mark.soak
def test_the_redis_door_is_measured_beside_valkey_and_a_bare_pipe(tmp_path):
    require("valkey-server")
    _, figures = compare(tmp_path, "--kv", "--scale=0.01")
    in_ram, spilled = figures["GET, in RAM", "MiB/s"], figures["GET, 4 times --memory", "MiB/s"]
    ours, *valkeys = (cell["median"] for cell in in_ram["values"].values())
    assert in_ram["ratios"]["vs Valkey"] == pytest.approx(ours / max(valkeys))
    assert set(spilled["values"]) == {"Stoker", "Bare pipe"} and spilled["ratios"]["vs pipe"] > 0
