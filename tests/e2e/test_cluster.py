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

from harness import BINARY, REPOSITORY, require, require_model, run_stoker, wait_until
from harness.backing import client_of
from harness.clients import assert_same, read_bucket
from harness.server import TIMEOUT_S

pytestmark = pytest.mark.unsanitized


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

    def checkpoint(self, action, model, digests):
        command = [sys.executable, REPOSITORY / "examples/checkpoint.py", action]
        command += [f"s3://{self.bucket}/step-1", "--model", model, "--digests", digests]
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(digests.read_text())

    def flush(self):
        run_stoker("flush", f"s3://{self.bucket}", env=self.env)

    def heads(self):
        listed = self.s3.list_objects_v2(Bucket=self.bucket)["Contents"]
        heads = {e["Key"]: self.s3.head_object(Bucket=self.bucket, Key=e["Key"]) for e in listed}
        fields = "ETag", "LastModified", "ContentLength"
        return {key: [head[name] for name in fields] for key, head in heads.items()}


def narrowed_resnet(folder):
    """With half the channels. A rank's file still goes to Garage in several parts."""
    files = require(module="safetensors.numpy")
    config = json.loads((require_model() / "config.json").read_text())
    config["embedding_size"] //= 2
    config["hidden_sizes"] = [size // 2 for size in config["hidden_sizes"]]
    tensors = {
        name: tensor[(..., *(slice(n if n % 64 else n // 2) for n in tensor.shape))].copy()
        for name, tensor in files.load_file(require_model() / "model.safetensors").items()
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    files.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize("size", ["narrowed", pytest.param("whole", marks=pytest.mark.soak)])
def test_a_checkpoint_outlives_its_node_and_a_garage_node(tmp_path, size):
    model = require_model() if size == "whole" else narrowed_resnet(tmp_path / "model")
    with running_cluster(tmp_path / "cluster", "--json") as process:
        cluster = json.loads(process.stdout.readline())
        first, second = (Node(cluster, "stoker", number) for number in (1, 2))
        doomed, survivor = (Node(cluster, "garage", number) for number in (1, 3))

        saved = first.checkpoint("save", model, tmp_path / "saved.json")
        first.flush()
        heads = first.heads()
        assert sorted(heads) == ["step-1/.metadata", "step-1/__0_0.distcp", "step-1/__1_0.distcp"]

        for node in (first, doomed):
            os.kill(node.pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(first.pid) and not is_alive(doomed.pid), "both to end")
        shutil.rmtree(first.drive)

        assert second.heads() == heads
        assert second.checkpoint("restore", model, tmp_path / "restored.json") == saved
        assert len(saved) > 1000 and second.heads() == heads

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
