"""Real saves of PyTorch and Orbax, killed just before a request that a seed chooses."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import require, unavailable, wait_until
from harness.checkpoints import Checkpoints
from harness.environment import TOOLS
from harness.proxy import Proxy

SAVER = Path(__file__).parent / "harness/saver.py"
TORCH_CLIENTS = ["s3fs", "s3torchconnector", "no-collectives"]
ORBAX_CLIENTS = ["orbax-atomic_rename", "orbax-commit_file"]
CHANGES = ("PUT", "POST", "DELETE")


class Cutter(Proxy):
    """Lets `allowed` changes pass, and holds all later ones."""

    def __init__(self, target, allowed):
        self.allowed, self.changes = allowed, 0
        super().__init__(target)
        self.gate = self.hold("never")

    def admit(self, request):
        with self.lock:
            self.changes += request.startswith(CHANGES)
            return self.gate if self.changes > self.allowed else None


class Saver:
    def __init__(self, process, server):
        self.process, self.server = process, server

    def run(self, job, allowed=sys.maxsize):
        """The ranks' results, and how many changes they asked for."""
        with contextlib.closing(Cutter(self.server.port, allowed)) as proxy:
            environment = self.server.client_environment() | {"AWS_ENDPOINT_URL": proxy.endpoint}
            print(
                json.dumps(job | {"environment": environment}), file=self.process.stdin, flush=True
            )
            pids = json.loads(self.process.stdout.readline())
            if allowed != sys.maxsize:
                proxy.gate.wait()
                for pid in pids:
                    os.kill(pid, signal.SIGKILL)
            results = json.loads(self.process.stdout.readline())
            print(file=self.process.stdin, flush=True)
            return results, proxy.changes

    def save(self, client, url, version):
        results, changes = self.run({"client": client, "url": url, "version": version})
        assert all(result == [version] for result in results), results
        return changes

    def load(self, client, url):
        """The version, or None if the load fails. A mix fails the test."""
        results, _ = self.run({"client": client, "url": url})
        if any(isinstance(result, str) for result in results):
            return None
        (version,) = {number for result in results for number in result}
        return version


@contextlib.contextmanager
def saver_of(framework, server, **environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "JAX_PLATFORMS": "cpu"} | environment
    with subprocess.Popen(
        [sys.executable, "-P", SAVER, framework], env=environment, **pipes
    ) as one:
        try:
            yield Saver(one, server)
        finally:
            one.kill()


@pytest.fixture(scope="module")
def torch(shared_server):
    require(module="s3fs")
    with saver_of("torch", shared_server()) as saver:
        yield saver


@pytest.fixture(scope="module")
def orbax(shared_server):
    if not (TOOLS / "orbax/installed").exists():
        unavailable("needs Orbax: run scripts/install-tools python orbax")
    with saver_of("orbax", shared_server(), ORBAX_FOLDER=str(TOOLS / "orbax")) as saver:
        yield saver


def with_soak(clients, kills):
    soak = [pytest.param(client, kills, marks=pytest.mark.soak) for client in clients]
    quick = [(one, 1) for one in clients if one != "s3torchconnector"]  # its order is that of s3fs
    return pytest.mark.parametrize(("client", "kills"), quick + soak)


def await_keys_in(bucket, folder):
    def folders():
        return {"/".join(key.split("/")[:2]) for key in bucket.sizes() if "-tmp" not in key}

    wait_until(lambda: folders() - {"run/notes"} == {folder}, f"only {folder} to be left")


@pytest.mark.xdist_group("dcp")
@with_soak(TORCH_CLIENTS, 12)
def test_dcp_is_killed_while_it_overwrites(torch, client, kills):
    chance = random.Random(client)
    bucket = Checkpoints(torch.server, "1", "checkpoint-quiet=1s")
    root = f"s3://{bucket.name}"
    changes, whole = torch.save(client, f"{root}/run/last", 0), 0
    bucket.await_listed("run/last")
    for version in range(1, kills + 1):
        job = {"client": client, "url": f"{root}/run/last", "version": version}
        torch.run(job, allowed=chance.randrange(1, changes))
        bucket.await_pass()
        latest = bucket.latest("run")
        found = torch.load(client, f"{root}/{latest}")
        assert found in (whole, version)
        if latest != "run/last":
            assert torch.load(client, f"{root}/run/last") is None
        whole = found
        if version == kills or chance.random() < 0.3:
            torch.save(client, f"{root}/run/last", whole := 100 + version)
            await_keys_in(bucket, "run/last")
            assert bucket.listed() == ["run/last"]
    assert torch.load(client, f"{root}/run/last") == whole


@pytest.mark.xdist_group("orbax")
@with_soak(ORBAX_CLIENTS, 15)
def test_orbax_is_killed_while_it_saves_the_next_step(orbax, client, kills):
    chance = random.Random(client)
    bucket = Checkpoints(orbax.server, "1")
    bucket.put("run/notes", b"Orbax wants its parent folder to exist")
    root = f"s3://{bucket.name}"
    changes = orbax.save(client, f"{root}/run/0", 0)
    bucket.await_listed("run/0")
    for step in range(1, kills + 1):
        job = {"client": client, "url": f"{root}/run/{step}", "version": step}
        orbax.run(job, allowed=chance.randrange(changes // 2, changes))
        bucket.await_pass()
        wait_until(lambda: len(bucket.listed()) == 1, "one checkpoint to be left")
        latest = bucket.latest()
        assert orbax.load(client, f"{root}/{latest}") == int(latest.removeprefix("run/"))
    orbax.save(client, f"{root}/run/100", 100)
    bucket.await_listed("run/100")
    wait_until(lambda: not any(key.startswith(f"{latest}/") for key in bucket.sizes()), "pruning")
