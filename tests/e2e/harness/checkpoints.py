"""A bucket that keeps checkpoints, and saves in the order of each kind of client."""

import json
import pickle

from .faults import succeeded
from .support import wait_until
from .tiers import Tiered

QUIET_S = 0.3
SHARDS = ("__0_0.distcp", "__1_0.distcp", "__2_0.distcp")


def state(version):
    """The files of a checkpoint, by name. As in DCP, the marker names the shards."""
    shards = {name: f"{name} of {version}".encode() for name in SHARDS}
    return shards | {".metadata": pickle.dumps((version, SHARDS), protocol=4)}


def inside(folder, files):
    return {f"{folder}/{name}": body for name, body in files.items()}


class Checkpoints(Tiered):
    def __init__(self, server, keep="all", *settings, backing=None):
        super().__init__(server)
        self.backing = backing
        times = {"checkpoint-quiet": f"{QUIET_S * 1000:.0f}ms", "checkpoint-grace": "0s"}
        chosen = times | dict(setting.split("=", 1) for setting in settings)
        settings = [f"{name}={value}" for name, value in chosen.items()]
        self.set(f"keep-checkpoints={keep}", *settings, *(backing.settings if backing else ()))

    def ask(self, method, **body):
        target = f"/_stoker/checkpoints/{self.name}"
        return self.server.raw().request(method, target, body=json.dumps(body).encode())

    def described(self, prefix="", **more):
        """By folder, newest first."""
        answer = json.loads(succeeded(self.ask("POST", prefix=prefix, **more)).body)
        return {one["url"].removeprefix(f"s3://{self.name}/"): one for one in answer["checkpoints"]}

    def listed(self, prefix=""):
        return list(self.described(prefix))

    def latest(self, prefix=""):
        return next(iter(self.described(prefix, latest=True)), None)

    def await_listed(self, *folders):
        wait_until(lambda: self.listed() == list(folders), f"the checkpoints {folders}")

    def await_holding(self, objects):
        wait_until(lambda: sorted(self.sizes()) == sorted(objects), f"the keys {sorted(objects)}")
        self.assert_holds(objects)

    def await_pass(self):
        """Returns once the quiet time has passed and retention has been round since."""
        self.write("~clock/0", state(0))
        wait_until(lambda: self.listed("~clock"), "the quiet time")
        self.save("~clock/0", 1)
        wait_until(lambda: not any("~clock/0.kept" in key for key in self.sizes()), "retention")
        for key in self.sizes():
            if key.startswith("~clock/"):
                self.delete(key)

    def write(self, folder, files, names=None):
        """By plain PUT, as a copying tool does."""
        for name in files if names is None else names:
            self.put(f"{folder}/{name}", files[name])

    def save(self, folder, version):
        """In the order of DCP. Returns the objects."""
        files = state(version)
        self.write(folder, files, SHARDS)
        self.commit(folder, ".metadata", files[".metadata"])
        return inside(folder, files)

    def commit(self, folder, marker, body):
        key = f"{folder}/{marker}"
        self.put(f"{key}.tmp", body)
        self.delete(key)
        self.copy(f"{key}.tmp", key)
        self.delete(f"{key}.tmp")

    def load(self, folder):
        """The version in the folder, or None if a load would fail. A mix fails the test."""
        answers = {name: self.call("GET", f"{folder}/{name}") for name in state(0)}
        if any(answer.status != 200 for answer in answers.values()):
            assert {answer.status for answer in answers.values()} <= {200, 404, 409}
            return None
        version = pickle.loads(answers[".metadata"].body)[0]
        assert {name: answer.body for name, answer in answers.items()} == state(version)
        return version
