"""Keys' weights and limits, and `stoker bench isolation`. No test here judges a speed.

A limit gives a least duration, which a slow machine can only lengthen.
"""

import concurrent.futures
import contextlib
import time
import uuid

import pytest

from harness import random_bytes, wait_until
from harness.metrics import counter

KIB, MIB = 1 << 10, 1 << 20
BRIEF = ("--dataset-size=4MiB", "--burst-size=1MiB", "--duration=100ms")


@pytest.fixture
def server(shared_server):
    return shared_server()


@pytest.fixture
def name():
    return f"key-{uuid.uuid4().hex[:12]}"


def client_with(server, name, *flags):
    key = server.run_json("key", "create", name, "--allow=*:rw", *flags)
    return server.raw(key["access_key"], key["secret_key"])


def terms(key):
    return key["weight"], key["bytes_per_second"], key["requests_per_second"]


def test_terms_are_read_as_typed_kept_over_a_restart_and_lifted(start_server):
    server = start_server()
    flags = ("--weight", " 3", "--bytes-per-second", "1.5 mib/s", "--requests-per-second", "2,000")
    assert terms(server.run_json("key", "create", "a", *flags)) == (3, 3 * MIB // 2, 2000)
    assert terms(server.run_json("key", "create", "b")) == (1, None, None)
    server.run("key", "set", "a", "--class=serving")
    server.restart()
    assert terms(server.run_json("key", "list")["keys"][0]) == (3, 3 * MIB // 2, 2000)
    assert "1.5 MiB" in server.run("key", "list").stdout
    lifted = server.run_json("key", "set", "a", "--bytes-per-second=None", "--weight=1k")
    assert terms(lifted) == (1000, None, 2000)


@pytest.mark.parametrize(
    "flag",
    [
        "--weight=0",
        "--weight=1001",
        "--weight=1.5",
        "--weight=none",
        "--bytes-per-second=100",
        "--bytes-per-second=fast",
        "--requests-per-second=-1",
    ],
)
def test_a_bad_term_is_refused_by_name(server, name, flag):
    said = server.run("key", "create", name, flag, status=2).stderr
    assert flag[2:].partition("=")[0].replace("-", "_") + " must be" in said


@pytest.mark.parametrize("tls", [False, True])
def test_a_limit_on_bytes_paces_writes_and_reads_from_ram(shared_server, name, tls):
    server = shared_server(tls=tls)
    path, data = f"/{server.new_bucket()}/a", random_bytes(300 * KIB + 1)
    raw = client_with(server, name, "--bytes-per-second=2MiB")
    started = time.monotonic()
    assert raw.request("PUT", path, body=data).status == 200
    for _ in range(4):
        assert raw.request("GET", path).body == data
    assert time.monotonic() - started > 5 * len(data) / (2 * MIB) - 0.15


def test_a_raised_limit_frees_a_read_under_way(server, raw, bucket, name):
    data = random_bytes(2 * MIB)
    raw.request("PUT", f"/{bucket}/a", body=data)
    slow = client_with(server, name, "--bytes-per-second=1KiB")
    with slow.connect() as connection:
        connection.send(slow.sign("GET", f"/{bucket}/a"))
        assert connection.response_head().status == 200
        assert raw.request("GET", f"/{bucket}/a").body == data
        server.run("key", "set", name, "--bytes-per-second=none")
        assert connection.read(len(data)) == data


def test_requests_are_paced_and_after_five_seconds_told_to_slow_down(server, bucket, name):
    raw = client_with(server, name, "--requests-per-second=2")
    slowed = counter(server, "slowed_requests")
    with concurrent.futures.ThreadPoolExecutor(40) as threads:
        answers = list(threads.map(lambda _: raw.request("GET", f"/{bucket}/none"), range(40)))
    codes = [(answer.status, answer.code) for answer in answers]
    assert set(codes) == {(404, "NoSuchKey"), (503, "SlowDown")}
    assert codes.count((404, "NoSuchKey")) >= 10
    assert counter(server, "slowed_requests") - slowed == codes.count((503, "SlowDown"))


def test_stalled_uploads_of_one_key_leave_buffers_and_connections_to_another(start_server):
    server = start_server("--memory=64MiB")
    bucket, data = server.new_bucket(), random_bytes(3 * MIB)
    hog, other = client_with(server, "hog"), client_with(server, "other")
    head = hog.sign(
        "PUT", f"/{bucket}/x", {"content-length": 100 * KIB}, payload_hash="UNSIGNED-PAYLOAD"
    ).head()
    with contextlib.ExitStack() as stack:
        for _ in range(1200):
            stack.enter_context(hog.connect()).send(head)
        wait_until(lambda: counter(server, "slowed_requests") > 0)
        assert other.request("PUT", f"/{bucket}/a", body=data).status == 200
        assert other.request("GET", f"/{bucket}/a").body == data
        assert counter(server, "pool_waits") > 0


@pytest.mark.unsanitized  # the burst runs at the lowest priority, so it must need little CPU
@pytest.mark.takes_turns("io")
@pytest.mark.parametrize("burst", ["save", "load"])
def test_the_benchmark_gives_its_verdict_by_the_rule_and_leaves_nothing(start_server, io, burst):
    server = start_server(io=io)
    results = server.run_json("bench", "isolation", *BRIEF, "--rate=50", f"--burst={burst}")
    idle, busy = (results[f"serving_{when}"] for when in ("alone", "in_burst"))
    assert (results["keys"], idle["requests"]) == ("temporary", 5)
    assert results["burst_object_size"] == results["burst_size"]  # which is under 32 MiB
    assert results["allowed_p99_ms"] == pytest.approx(2 * idle["latency_ms"]["p99"] + 1)
    passed = busy["latency_ms"]["p99"] <= results["allowed_p99_ms"]
    passed &= results["burst_share"] >= 0.6
    assert results["verdict"] == ("pass" if passed else "fail")
    assert counter(server, "serving_bytes") > 0
    assert server.run_json("key", "list")["keys"] == []
    assert server.client().list_buckets()["Buckets"] == []


def test_the_benchmark_uses_the_keys_of_two_profiles(server, bucket, name, tmp_path):
    heavy = client_with(server, f"{name}-a", "--requests-per-second=20")
    light = client_with(server, f"{name}-b")
    credentials = tmp_path / "credentials"
    credentials.write_text(
        "".join(
            f"[{profile}]\naws_access_key_id={raw.access_key}\n"
            f"aws_secret_access_key={raw.secret_key}\n"
            for profile, raw in (("a", heavy), ("b", light))
        )
    )
    flags = ("--mode=weights", "--favoured-profile=a", "--other-profile=b", "--connections=1")
    env = {"AWS_SHARED_CREDENTIALS_FILE": credentials}
    results = server.run_json("bench", "isolation", *BRIEF, *flags, f"--bucket={bucket}", env=env)
    assert results["keys"] == "profiles"
    assert results["heavy_bytes_per_second"] <= 60 * MIB
    assert results["verdict"] == ("pass" if 2.55 <= results["ratio"] <= 3.45 else "fail")
