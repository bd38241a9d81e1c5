"""The control loop: its flags and commands, its readings, and its guards on a real server."""

import contextlib
import itertools
import json
import signal
import subprocess
import time

import pytest

from harness import BINARY, run_stoker, wait_until
from harness.controller import MOST, ask, await_state, await_ticks, ticks_since, write_greedy_policy
from harness.environment import with_changes
from harness.faults import KIB, MIB, succeeded
from harness.support import in_background, repeating
from harness.telemetry import as_tenant, tenant
from harness.volumes import SERVER_FLAGS

STATIC = *SERVER_FLAGS, "--controller=static"


def levers_of(state):
    return {name: state["knobs"][name] for name in MOST}


def metrics_of(server):
    return server.raw().request("GET", "/_stoker/metrics").body.decode().splitlines()


def lines_of(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


@contextlib.contextmanager
def recording(server, path):
    command = [BINARY, "controller", "record", path, "--json"]
    env, pipe = with_changes(server.client_environment()), subprocess.PIPE
    with subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True) as recorder:
        try:
            wait_until(lambda: lines_of(path), "the first line")
            yield recorder
        finally:
            recorder.kill()


def test_each_knob_comes_from_its_strongest_source(start_server, tmp_path):
    write_greedy_policy(tmp_path / "my policy.safetensors")
    config = tmp_path / "stoker.ini"
    config.write_bytes(
        b'\xef\xbb\xbfController = "my policy.safetensors"\r\ncontroller_shadow = yes\r\n'
        b"knob = stripe_count = 2, Dirty-Share-Percent=40%\r\n"
        b"knob = readahead_bytes=1.5 MiB  # a comment\r\nknob = fetch_depth=2\r\n"
    )
    variable = {"STOKER_KNOB": "fetch_depth=3,lustre_stripe_count=1,000,stripe_count=3"}
    flags = "--config", config, "--knob", "stripe_count=4", "--knob=upload_part_bytes=5MiB"
    server = start_server(*SERVER_FLAGS, *flags, env=variable)
    state = server.run_json("controller", "show")
    assert (state["controller"], state["shadow"]) == ("policy", True)
    assert state["file"] == str(tmp_path / "my policy.safetensors")
    expected = {"stripe_count": 4, "fetch_depth": 3, "lustre_stripe_count": 1000}
    expected |= {"dirty_share_percent": 40, "readahead_bytes": 1536 * KIB}
    assert (expected | {"upload_part_bytes": 5 * MIB}).items() <= state["knobs"].items()


@pytest.mark.unsanitized
def test_a_bad_flag_or_policy_stops_the_start_before_a_folder_is_made(tmp_path):
    damaged = write_greedy_policy(tmp_path / "damaged.safetensors")
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"\1")
    for flags, status, cause in [
        (["--knob", "stripe_count"], 2, "expected NAME=VALUE"),
        (["--knob", "stripe_cuont=2"], 2, "the nearest one is stripe_count"),
        (["--knob", "stripe_bytes=8"], 2, "from 1 MiB to 64 MiB"),
        (["--knob", "stripe_bytes=8388608", "MiB"], 2, "without a space"),
        (["--controller-shadow"], 2, "needs --controller"),
        (["--controller=heuristic", "--telemetry=off"], 2, "can only be static"),
        (["--controller=static", "--controller-shadow"], 2, "no shadow mode"),
        (["--controller=heurstic"], 2, "expected static, heuristic, ppo, sac or a policy file"),
        (["--controller=none.safetensors"], 1, "none.safetensors: No such file"),
        (["--controller", damaged], 1, "checksum does not match"),
    ]:
        flags = "drive", "--listen=127.0.0.1:0", *flags
        assert cause in run_stoker("serve", *flags, status=status, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == [damaged]


def test_a_refused_change_changes_nothing(start_server, tmp_path):
    server = start_server(*STATIC)
    before = server.run_json("controller", "knob", "Stripe-Count=3", "readahead_bytes=0")
    assert (before["knobs"]["stripe_count"], before["knobs"]["readahead_bytes"]) == (3, 0)
    (tmp_path / "cut").write_bytes(write_greedy_policy(tmp_path / "whole").read_bytes()[:-9])
    for words, cause in [
        (["knob", "stripe_count=5", "upload_concurrency=33"], "from 1 to 32"),
        (["knob", "stripe_count=5", "stripe-count=6"], "given twice"),
        (["knob", "stripe_count"], "NAME=VALUE"),
        (["set", "cut"], f"cannot use the policy {tmp_path}/cut"),
        (["set", "/"], "not a regular file"),
        (["set", "static", "--shadow"], "no shadow mode"),
        (["record", "x", "--duration=soon"], "expected a time"),
    ]:
        assert cause in server.run("controller", *words, status=2, cwd=tmp_path).stderr
    other = tenant(server, "other")
    refused = server.run("controller", "set", "heuristic", env=as_tenant(other), status=1)
    assert "only the root key" in refused.stderr
    for method, path, body in [
        ("PUT", "controller", {"name": 1}),
        ("PUT", "controller", {"name": ""}),
        ("PUT", "controller", {"name": "/x" * 600}),
        ("PATCH", "knobs", {"stripe_count": -1}),
        ("PATCH", "knobs", {"save_room_percent": None}),
    ]:
        request, text = (method, f"/_stoker/{path}"), json.dumps(body).encode()
        assert server.raw().request(*request, body=text).status == 400, body
        assert other.request(*request, body=text).status == 403
    assert other.request("GET", "/_stoker/ticks").status == 403
    await_ticks(server, 2)
    after = ask(server, "controller")
    assert (after["controller"], after["knobs"]) == ("static", before["knobs"])


def test_without_telemetry_only_knobs_can_be_set(start_server, tmp_path):
    server = start_server(*SERVER_FLAGS, "--telemetry=off")
    state = server.run_json("controller", "knob", "stripe_count=2")
    assert (state["controller"], state["knobs"]["stripe_count"]) == ("static", 2)
    for words in ("set", "heuristic"), ("record", tmp_path / "ticks"):
        assert "--telemetry off" in server.run("controller", *words, status=1).stderr
    assert not (tmp_path / "ticks").exists()


def test_a_shadow_only_logs_and_a_policy_moves_in_steps_until_it_is_replaced(
    start_server, tmp_path
):
    policy = write_greedy_policy(tmp_path / "greedy")
    server = start_server(*SERVER_FLAGS, "--knob=upload_concurrency=1")
    before = levers_of(await_state(server, controller="static"))
    server.run("controller", "set", "greedy", "--shadow", cwd=tmp_path)
    state = await_state(server, wanted=MOST)
    assert (state["in_charge"], state["guard"], state["file"]) == ("static", "shadow", str(policy))
    assert all(tick["knobs"] == before for tick in await_ticks(server, 2))
    assert "the shadow would set stripe_bytes 64 MiB, dirty_share_percent 90" in server.log

    assert server.run("controller", "set", policy).stdout == "The controller is policy.\n"
    state = await_state(
        server, MOST | {"lustre_stripe_bytes": 64 * MIB}, in_charge="policy", guard=None
    )
    steps = [one["knobs"]["upload_concurrency"] for one in state["decisions"][:4]]
    assert steps == [32, 13, 6, 2]
    assert 'stoker_controller_in_charge{name="policy"} 1' in metrics_of(server)
    shown = server.run("controller", "show").stdout
    assert str(policy) in shown and "UPLOADS" in shown

    server.run("controller", "set", " Static ")
    server.run("controller", "knob", "upload_concurrency=5")
    assert await_ticks(server, 2)[-1]["knobs"] == MOST | {"upload_concurrency": 5}
    assert "policy is in charge" in server.log and "policy sets stripe_bytes" in server.log


def test_the_heuristic_stands_in_while_the_load_is_unfamiliar(start_server, tmp_path):
    policy = write_greedy_policy(tmp_path / "naive.safetensors", knows_writes=False)
    server = start_server(*SERVER_FLAGS, "--controller", policy)
    with repeating(server.raw(), "PUT", f"/{server.new_bucket()}/k", body=b"x"):
        state = await_state(server, guard="unfamiliar")
    assert (state["in_charge"], state["wanted"]) == ("heuristic", MOST)
    assert state["reason"] == "write_rate is unlike the training data"
    assert 'stoker_controller_guard{name="unfamiliar"} 1' in metrics_of(server)
    await_state(server, MOST, in_charge="policy", guard=None)
    assert 'heuristic is in charge, under the guard "unfamiliar": write_rate' in server.log


def test_slow_serving_outranks_a_policy(start_server, tmp_path):
    server = start_server(*SERVER_FLAGS, "--controller", write_greedy_policy(tmp_path / "greedy"))
    bucket, client = server.new_bucket(), tenant(server, "llm", "--class=serving")
    with repeating(client, "HEAD", f"/{bucket}"):
        wait_until(
            lambda: sum(tick["serving_requests"] > 0 for tick in ticks_since(server, 0)) > 12,
            "a baseline",
        )

    def slowly(number):
        put = client.sign("PUT", f"/{bucket}/{number}", body=b"x")
        with client.connect() as connection:
            connection.send(put.head())
            time.sleep(1)
            connection.send(put.body)
            succeeded(connection.response())

    slow = []

    def is_held_back():
        slow.append(in_background(slowly, len(slow)))
        time.sleep(0.1)
        state = ask(server, "controller")
        return state["knobs"]["readahead_bytes"] == MIB and state["guard"] and state

    with repeating(server.raw(), "PUT", f"/{bucket}/k", body=b"x"):
        state = wait_until(is_held_back, "the guard")
    for request in slow:
        request.result()
    assert (state["in_charge"], state["guard"], state["wanted"]) == ("policy", "serving", MOST)
    assert levers_of(state) == MOST | {"readahead_bytes": MIB, "upload_concurrency": 2}
    assert 'under the guard "serving": serving\'s p99 rose from' in server.log


@pytest.mark.soak
def test_a_policy_is_benched_when_the_job_slows_and_gets_another_try(start_server, tmp_path):
    server = start_server("--controller", write_greedy_policy(tmp_path / "greedy"))
    raw, bucket = server.raw(), server.new_bucket()
    succeeded(raw.request("PUT", f"/{bucket}/sample", body=bytes(256 * KIB)))

    def train(reads):
        """Small synced writes keep it waiting for storage."""
        succeeded(raw.request("PUT", f"/{bucket}/save", body=bytes(8 * MIB)))
        ends = time.monotonic() + 2
        for _ in range(reads):
            succeeded(raw.request("GET", f"/{bucket}/sample"))
        while time.monotonic() < ends:
            succeeded(raw.request("PUT", f"/{bucket}/log", body=b"x"))
        return ask(server, "controller")["guard"]

    assert [train(20) for _ in range(6)] == [None] * 6
    guards = [guard for guard, _ in itertools.groupby(train(2) for _ in range(12))]
    assert guards == [None, "worse", None]
    assert 'under the guard "worse": the job reads at' in server.log


def test_a_recording_has_every_tick_and_only_the_jobs_bytes_as_they_pass(start_server, tmp_path):
    server = start_server(*STATIC, "--memory=64MiB", drives=2)
    raw, bucket, path = server.raw(), server.new_bucket(), tmp_path / "job.jsonl"
    serving = tenant(server, "llm", "--class=serving")
    put = raw.sign("PUT", f"/{bucket}/save", body=bytes(2 * MIB))
    with recording(server, path) as recorder:
        with raw.connect() as connection:
            connection.send(put.head() + put.body[:MIB])
            wait_until(
                lambda: sum(tick["written_bytes"] for tick in ticks_since(server, 0)) == MIB,
                "the first half, while the request is under way",
            )
            recorder.send_signal(signal.SIGSTOP)
            connection.send(put.body[MIB:])
            succeeded(connection.response())
        for client in raw, serving:
            succeeded(client.request("GET", f"/{bucket}/save"))
        server.run("controller", "knob", "stripe_count=1")
        last = await_ticks(server, 2)[-1]
        recorder.terminate()
        recorder.send_signal(signal.SIGCONT)
        summary = json.loads(recorder.communicate(timeout=60)[0])
    head, *ticks = map(json.loads, lines_of(path))
    assert (recorder.returncode, summary["ticks"]) == (0, len(ticks))
    assert head == {"stoker_recording": 1, "tick_ms": 250, "drives": 2, "memory_bytes": 64 * MIB}
    times = [tick["time"] for tick in ticks]
    kept = [tick["time"] for tick in ticks_since(server, 0)]
    assert last["time"] in times and times == kept[kept.index(times[0]) :][: len(times)]

    def total(name):
        return sum(tick[name] for tick in ticks)

    assert (total("reads"), total("read_bytes"), total("written_bytes")) == (1, 2 * MIB, 2 * MIB)
    assert total("serving_requests") == 1 and total("serving_p99_s") > 0 < total("drive_wait_s")
    assert (last["in_charge"], last["guard"], last["knobs"]["stripe_count"]) == ("static", None, 1)
    assert last["wanted"] == last["knobs"] and 0 < last["free_bytes"] < last["capacity_bytes"]


def test_a_recording_ends_in_time_or_with_its_server_and_replaces_no_other(start_server, tmp_path):
    server, path = start_server(*STATIC), tmp_path / "job.jsonl"
    with recording(server, path) as recorder:
        wait_until(lambda: len(lines_of(path)) > 1, "a tick")
        server.restart()
        assert "the recording ends after" in recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 1
    earlier = path.read_text()
    assert "--force replaces it" in server.run("controller", "record", path, status=1).stderr
    assert path.read_text() == earlier
    assert "No space left" in server.run("controller", "record", "/dev/full", status=1).stderr
    summary = server.run_json("controller", "record", path, "--force", "--duration=500ms")
    assert summary["seconds"] >= 0.375 and 1 <= summary["ticks"] == len(lines_of(path)) - 1 <= 3
