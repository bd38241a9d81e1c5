"""`stoker doctor` names what was planted, and nothing where nothing was."""

import contextlib
import itertools
import json
import subprocess
import threading
import time

import pytest

from harness import BINARY, REPOSITORY, random_bytes, require, run_stoker, unavailable, wait_until
from harness.environment import TOOLS
from harness.faults import MIB, succeeded
from harness.slow import Throttle, own_network
from harness.support import in_background
from harness.telemetry import as_tenant, await_requests, tenant
from harness.volumes import SERVER_FLAGS, machine

KIB = 1024
DATA_SIZE = 48 * MIB  # more than a server with the least memory can cache


@contextlib.contextmanager
def requesting(client, targets, streams=1, pause_s=0, method="GET"):
    """Keeps requests of (path, headers[, body]) under way, on connections that stay open."""
    over, targets = threading.Event(), itertools.cycle(targets)

    def request():
        with client.connect() as connection:
            while not over.wait(pause_s):
                connection.send(client.sign(method, *next(targets)))
                succeeded(connection.response())

    workers = [in_background(request) for _ in range(streams)]
    try:
        yield
    finally:
        over.set()
        for worker in workers:
            worker.result()


def ranges(path, size, step):
    """Backwards, so that nothing is read ahead."""
    starts = reversed(range(0, DATA_SIZE - size, step))
    return [(path, {"range": f"bytes={start}-{start + size - 1}"}) for start in starts]


def await_diagnosis(client, name, cause):
    """The report of a second in which that is the first finding.

    On a loaded machine some seconds rightly go to the CPU, so no one second is relied on.
    """

    def found():
        time.sleep(0.1)
        report = json.loads(succeeded(client.request("GET", "/_stoker/diagnosis?seconds=1")).body)
        return causes_in(report)[:1] == [(name, cause)] and report

    report = wait_until(found, f"{name} to be found waiting for {cause}")
    first = report["findings"][0]
    assert (report["verdict"], report["summary"]) == ("waiting", first["summary"])
    assert first["evidence"] and first["advice"]
    return report


def causes_in(report):
    return [(finding["tenant"], finding["cause"]) for finding in report["findings"]]


def checks_of(report):
    return {check["check"]: check for check in report["checks"]}


@contextlib.contextmanager
def throttled(start_server, folder, bytes_per_second):
    """A server whose drive reads that fast, and the path of an object on it."""
    require(root=True)
    with Throttle() as throttle, machine(start_server, folder, "ext4") as host:
        server = host.serve("--memory=32MiB", "--scrub-rate=off", wrapper=throttle.wrapper)
        path = f"/{server.new_bucket()}/data"
        body = bytes(DATA_SIZE)
        succeeded(server.raw().request("PUT", path, body=body, payload_hash="UNSIGNED-PAYLOAD"))
        throttle.limit_reads(host.volumes[0], bytes_per_second)
        yield server, path


def test_an_idle_and_a_healthy_server_raise_no_alarm(start_server):
    server = start_server(*SERVER_FLAGS)
    idle = server.run("doctor", "--last=1s").stdout
    assert "No request came" in idle and "last 0" not in idle
    client, bucket = tenant(server, "light"), server.new_bucket()
    for _ in range(3):
        assert client.request("HEAD", f"/{bucket}/missing").status == 404
    await_requests(server, "light", 3)
    report = server.run_json("doctor", "--last=1min", env=as_tenant(client))
    assert (report["verdict"], report["findings"], report["checks"]) == ("healthy", [], [])
    assert [row["name"] for row in report["tenants"]] == ["light"]
    assert sum(report["tenants"][0]["shares"].values()) == pytest.approx(1)
    assert "Nothing holds it up" in server.run("doctor", "--last=1min").stdout


def test_a_slow_drive_is_named_and_not_an_equal_tenant(start_server, tmp_path):
    with throttled(start_server, tmp_path, 2 * MIB) as (server, path):
        loader, twin = tenant(server, "loader"), tenant(server, "twin")
        targets = ranges(path, 128 * KIB, 256 * KIB)
        with requesting(loader, targets[::2], 2), requesting(twin, targets[1::2], 2):
            await_diagnosis(loader, "loader", "drive")
            await_diagnosis(twin, "twin", "drive")
        checks = checks_of(server.run_json("doctor", "--last=1s"))
        assert checks["io_throttle"]["status"] == "warning"
        assert "is on ext4" in checks["file_system"]["summary"]
        assert checks["direct_io"]["status"] == "ok"


def test_a_noisy_neighbour_is_named_by_its_key(start_server, tmp_path):
    with throttled(start_server, tmp_path, 12 * MIB) as (server, path):
        victim, hog = tenant(server, "victim"), tenant(server, "hog")
        with (
            requesting(hog, ranges(path, MIB, MIB), 8),
            requesting(victim, ranges(path, 4 * KIB, 448 * KIB), 2, pause_s=0.02),
        ):
            report = await_diagnosis(server.raw(), "victim", "neighbour")
            await_diagnosis(hog, "hog", "drive")
            wait_until(lambda: "behind hog" in server.run("doctor", "--last=1s").stdout, "the text")
            own = await_diagnosis(victim, "victim", "neighbour")
        assert report["findings"][0]["neighbour"] == "hog"
        assert "stoker key set hog" in report["findings"][0]["advice"]
        assert "behind another key" in own["summary"] and "hog" not in json.dumps(own)


def test_a_slow_network_is_named_in_each_direction(start_server):
    """The answers fit in the socket's buffer, so the server never waits for them."""
    with own_network() as slow_down:
        server = start_server(*SERVER_FLAGS)
        down, up = tenant(server, "down"), tenant(server, "up")
        path = f"/{server.new_bucket()}/sample"
        succeeded(server.raw().request("PUT", path, body=random_bytes(110 * KIB)))
        slow_down("16mbit")
        with requesting(down, [(path, {})], 2):
            await_diagnosis(down, "down", "network")
        with requesting(up, [(path, {}, bytes(512 * KIB))], method="PUT"):
            await_diagnosis(up, "up", "network")
        server.close()


def test_a_slow_backing_store_is_named_while_the_request_still_waits(start_tiered, stoker_backing):
    stoker_backing.put("cold", b"far away")
    tiered = start_tiered(stoker_backing)
    client = tenant(tiered.server, "reader")
    with stoker_backing.hold("(GET|HEAD)", "cold", answer=True) as gate:
        read = in_background(client.request, "GET", f"/{tiered.name}/cold")
        gate.wait()
        report = tiered.server.run_json("doctor", "--duration=1s", env=as_tenant(client))
    assert read.result().body == b"far away"
    assert causes_in(report)[0] == ("reader", "backing")


def test_a_key_is_told_of_its_own_limit(shared_server):
    server = shared_server()
    name = f"limited-{time.time_ns()}"
    client, path = tenant(server, name, "--requests-per-second=5"), f"/{server.new_bucket()}"
    with requesting(client, [(path, {})], 2):
        await_diagnosis(client, name, "limit")


def test_folders_are_checked_without_a_server_and_left_alone(tmp_path):
    missing = tmp_path / "not\x1b[2Jyet" / "drive"
    checks = checks_of(json.loads(run_stoker("doctor", missing, "--json").stdout))
    assert {"direct_io", "free_space", "io_uring", "open_files", "gpudirect"} <= set(checks)
    assert not list(tmp_path.iterdir())
    assert "\x1b" not in run_stoker("doctor", missing).stdout

    limited = [require("prlimit"), "--nofile=512", "--memlock=65536", BINARY]
    done = subprocess.run([*limited, "doctor", "/dev/shm", "--json"], capture_output=True)
    checks = checks_of(json.loads(done.stdout))
    assert "tmpfs" in checks["file_system"]["summary"]
    statuses = [checks[name]["status"] for name in ("file_system", "open_files", "locked_memory")]
    assert statuses == ["warning", "warning", "note"]
    assert "Not a directory" in run_stoker("doctor", BINARY).stdout.replace("\n" + " " * 11, " ")


def test_with_no_server_it_checks_the_host_unless_one_was_named():
    with own_network():
        report = json.loads(run_stoker("doctor", "--json").stdout)
        assert report["no_server"] and "io_uring" in checks_of(report)
        assert checks_of(report)["file_system"]["summary"].startswith("/")
        keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
        run_stoker("doctor", "--endpoint=http://127.0.0.1:9", env=keys, status=1)
    for wrong in (
        ["--duration=0"],
        ["--last=7h"],
        ["--last=1s", "--duration=1s"],
        [".", "--last=1s"],
    ):
        run_stoker("doctor", *wrong, status=2)


def test_gpu_utilisation_is_read_from_nvml():
    stand_ins = BINARY.parent / "stand-ins"
    if not (stand_ins / "libnvidia-ml.so.1").exists():
        unavailable("needs a build with -DSTOKER_TESTS=ON, such as build-sanitize")

    def doctor(gpus, *flags):
        env = {"LD_LIBRARY_PATH": stand_ins, "STAND_IN_GPUS": gpus}
        return run_stoker("doctor", "--host", *flags, env=env).stdout

    assert [gpu["busy_percent"] for gpu in json.loads(doctor("39-", "--json"))["gpus"]] == [
        30,
        90,
        None,
    ]
    assert "Stand-in 0: 30% busy" in doctor("3")
    assert "no GPU" in doctor(None)


def test_the_declarations_agree_with_nvidias_header():
    folder = TOOLS / "nvidia/nvidia/cu13/include"
    if not (folder / "nvml.h").exists():
        unavailable("needs NVIDIA's headers: run scripts/install-tools python nvidia")
    flags = "-std=gnu11", "-fsyntax-only", f"-I{folder}", f"-I{REPOSITORY / 'src'}", "-xc"
    command = [require("cc"), *flags, REPOSITORY / "tests/cuda/nvml_declarations.h"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
