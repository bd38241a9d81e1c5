"""`make cluster`, and what its nodes survive."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BINARY, REPOSITORY, random_bytes, require, require_model, run_stoker, wait_until
from harness.backing import client_of
from harness.clients import MIB, assert_same, read_bucket
from harness.server import TIMEOUT_S

pytestmark = pytest.mark.unsanitized

CHECKPOINT = ["step-1/.metadata", "step-1/__0_0.distcp", "step-1/__1_0.distcp"]


def is_alive(pid):
    return Path(f"/proc/{pid}").exists()


@contextlib.contextmanager
def running_cluster(folder, *flags):
    """Ends with Ctrl-C, after which neither a file nor a process may be left."""
    require("garage")
    folder.mkdir()
    command = [sys.executable, REPOSITORY / "scripts/run_cluster.py", "--stoker", BINARY]
    command += ["--dir", folder, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGINT)
            status = process.wait(TIMEOUT_S)
    assert status == 0 and list(folder.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_the_printed_commands_work(tmp_path):
    require("aws")
    with running_cluster(tmp_path / "cluster") as process:
        printed = ""
        while "Ctrl-C" not in printed and (line := process.stdout.readline()):
            printed += line
        script = "\n".join(line for line in printed.splitlines() if line.startswith("  "))
        done = subprocess.run(["sh", "-ec", script], cwd=REPOSITORY, capture_output=True, text=True)
        assert done.returncode == 0, printed + done.stderr
        assert (REPOSITORY / "README.md").read_text() in done.stdout


class Node:
    def __init__(self, cluster, kind, number):
        keys = cluster[kind]
        facts = keys["nodes"][number - 1]
        self.pid, self.drive, self.bucket = facts["pid"], facts.get("drive"), cluster["bucket"]
        self.s3 = client_of(
            facts["endpoint"], keys["region"], keys["access_key"], keys["secret_key"]
        )
        self.env = {
            "AWS_ENDPOINT_URL": facts["endpoint"],
            "AWS_ACCESS_KEY_ID": keys["access_key"],
            "AWS_SECRET_ACCESS_KEY": keys["secret_key"],
            "AWS_DEFAULT_REGION": keys["region"],
        }

    def flush(self):
        run_stoker("flush", f"s3://{self.bucket}", env=self.env)

    def heads(self):
        listed = self.s3.list_objects_v2(Bucket=self.bucket)["Contents"]
        heads = {e["Key"]: self.s3.head_object(Bucket=self.bucket, Key=e["Key"]) for e in listed}
        fields = "ETag", "LastModified", "ContentLength"
        return {key: [head[name] for name in fields] for key, head in heads.items()}


class PlainFiles:
    """The files of a checkpoint. A rank's goes to Garage in several parts."""

    def __init__(self, _folder):
        self.files = {name: random_bytes(20 * MIB, name) for name in CHECKPOINT[1:]}
        self.files[CHECKPOINT[0]] = b"names the others"

    def save(self, node):
        for name, body in self.files.items():
            node.s3.put_object(Bucket=node.bucket, Key=name, Body=body)

    def assert_restored(self, node):
        assert_same(read_bucket(node.s3, node.bucket), self.files)


class ResNet:
    """With its Adam state, from two ranks of PyTorch."""

    def __init__(self, folder):
        self.model, self.digests = require_model(), folder / "digests.json"

    def run(self, action, node):
        self.digests.unlink(missing_ok=True)
        command = [sys.executable, REPOSITORY / "examples/checkpoint.py", action]
        command += [f"s3://{node.bucket}/step-1", "--model", self.model, "--digests", self.digests]
        done = subprocess.run(command, env=os.environ | node.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(self.digests.read_text())

    def save(self, node):
        self.saved = self.run("save", node)

    def assert_restored(self, node):
        assert self.run("restore", node) == self.saved and len(self.saved) > 1000


@pytest.mark.parametrize("kind", [PlainFiles, pytest.param(ResNet, marks=pytest.mark.soak)])
def test_a_checkpoint_outlives_its_node_and_a_garage_node(tmp_path, kind):
    checkpoint = kind(tmp_path)
    with running_cluster(tmp_path / "cluster", "--json") as process:
        cluster = json.loads(process.stdout.readline())
        first, second = (Node(cluster, "stoker", number) for number in (1, 2))
        doomed, survivor = (Node(cluster, "garage", number) for number in (1, 3))

        checkpoint.save(first)
        first.flush()
        heads = first.heads()
        assert sorted(heads) == CHECKPOINT

        for node in (first, doomed):
            os.kill(node.pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(first.pid) and not is_alive(doomed.pid), "both to end")
        shutil.rmtree(first.drive)

        assert second.heads() == heads
        checkpoint.assert_restored(second)
        assert second.heads() == heads

        # Two Garage nodes are a quorum for writes too.
        second.s3.put_object(Bucket=second.bucket, Key="step-2/.metadata", Body=b"goes on")
        second.flush()
        assert_same(
            read_bucket(survivor.s3, survivor.bucket), read_bucket(second.s3, second.bucket)
        )


def test_a_start_that_fails_says_why_and_leaves_nothing(tmp_path):
    require("garage")
    command = [sys.executable, REPOSITORY / "scripts/run_cluster.py", "--dir", tmp_path]
    done = subprocess.run([*command, "--stoker", "missing"], capture_output=True, text=True)
    assert done.returncode == 1 and "missing" in done.stderr and "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []
