"""Real Garage nodes on loopback. `scripts/install-tools garage` installs the program.

with Garage(folder, nodes=3) as garage:
    garage.create_bucket("shared")
    garage.nodes[0].kill()
    settings = garage.nodes[1].settings("shared")  # for `stoker bucket set`
"""

import json
import secrets
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).resolve().parents[2] / ".tools/bin/garage"
TIMEOUT_S = 60
LOG_SHOWN_MAX = 2000
CAPACITY_BYTES = 1 << 40  # only weighs the nodes against each other

CONFIG = """\
metadata_dir = {metadata}
data_dir = {data}
db_engine = "lmdb"
replication_factor = {replicas}
compression_level = "none"
data_fsync = {fsync}
metadata_fsync = {fsync}
rpc_bind_addr = "{rpc_address}"
rpc_public_addr = "{rpc_address}"
rpc_secret = "{rpc_secret}"

[s3_api]
s3_region = "{region}"
api_bind_addr = "{address}"
"""


class ClusterError(Exception):
    """A node did not start, or did not do what it was told."""


def reserve_port() -> socket.socket:
    """Keeps a free port from other programs, also while the server that listens on it is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Node:
    """One `garage server`, which keeps its ports and its data across restarts."""

    def __init__(self, garage: "Garage", folder: Path) -> None:
        self.garage, self.folder = garage, folder
        self.config, self.log = folder / "garage.toml", folder / "garage.log"
        self.holders = reserve_port(), reserve_port()
        self.port: int = self.holders[0].getsockname()[1]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.rpc_address = f"127.0.0.1:{self.holders[1].getsockname()[1]}"
        self.process: subprocess.Popen[bytes] | None = None
        folder.mkdir(mode=0o700, parents=True)
        text = CONFIG.format(
            metadata=json.dumps(str(folder / "metadata"), ensure_ascii=False),
            data=json.dumps(str(folder / "data"), ensure_ascii=False),
            replicas=garage.replicas,
            fsync=json.dumps(garage.fsync),
            rpc_address=self.rpc_address,
            rpc_secret=garage.rpc_secret,
            region=garage.region,
            address=f"127.0.0.1:{self.port}",
        )
        self.config.write_text(text, encoding="utf-8")

    def settings(self, bucket: str) -> list[str]:
        """What makes `stoker bucket set` use BUCKET or BUCKET/PREFIX through this node."""
        return [
            f"backing=s3://{bucket}",
            f"endpoint={self.endpoint}",
            f"region={self.garage.region}",
            f"access-key={self.garage.access_key}",
            f"secret-key={self.garage.secret_key}",
        ]

    def call(self, name: str, argument: object = None) -> Any:
        """One call of Garage's admin API."""
        command = [self.garage.program, "-c", self.config, "json-api", name, json.dumps(argument)]
        done = subprocess.run(
            [str(word) for word in command],
            env={"RUST_LOG": "error"},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        if done.returncode:
            raise ClusterError(f"Garage's {name} failed: {done.stderr.strip()}")
        return json.loads(done.stdout)

    def start(self) -> None:
        """Returns once it listens. Garage.start also waits for it to find the other nodes."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.garage.program, "-c", self.config, "server"],
                env={"RUST_LOG": "warn"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.wait_until(self.listens, "start")

    def read_id(self) -> str:
        return (self.folder / "metadata/node_key.pub").read_bytes().hex()

    def listens(self) -> bool:
        for holder in self.holders:
            with socket.socket() as probe:
                if probe.connect_ex(holder.getsockname()):
                    return False
        return True

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if not self.running or time.monotonic() > deadline:
                said = self.log.read_text(errors="replace")[-LOG_SHOWN_MAX:]
                raise ClusterError(f"Garage in {self.folder} did not {what}:\n{said}")
            time.sleep(0.05)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def stop(self) -> None:
        """SIGTERM, and SIGKILL if that does not do."""
        try:
            if self.process:
                self.process.terminate()
                self.process.wait(TIMEOUT_S)
        finally:
            self.kill()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None


class Garage:
    """Up to three copies of each object, and one key, which may make buckets.

    Without `fsync`, Garage's own default, it acknowledges writes that a power cut would lose.
    """

    def __init__(
        self,
        folder: Path,
        nodes: int = 1,
        fsync: bool = True,
        region: str = "garage",
        program: Path = PROGRAM,
    ) -> None:
        if not program.exists():
            raise ClusterError(f"{program} is missing: run scripts/install-tools garage")
        self.program, self.fsync, self.region = program, fsync, region
        self.replicas = min(nodes, 3)
        self.access_key, self.secret_key = f"GK{secrets.token_hex(12)}", secrets.token_hex(32)
        self.rpc_secret = secrets.token_hex(32)
        self.nodes = [Node(self, folder.resolve() / f"garage{n}") for n in range(1, nodes + 1)]
        self.ids: list[str] = []

    def __enter__(self) -> "Garage":
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Starts every node that is down, and returns once each serves and sees all the others."""
        for node in self.nodes:
            if not node.running:
                node.start()
        is_new = not self.ids
        if is_new:
            self.ids = [node.read_id() for node in self.nodes]
        for node in self.nodes:
            self._connect(node)
        if is_new:
            self._lay_out()
        for node in self.nodes:
            self._await_health(node)
        if is_new:
            key = {"accessKeyId": self.access_key, "secretAccessKey": self.secret_key}
            self.call("ImportKey", key | {"name": "stoker"})
            allowed = {"allow": {"createBucket": True}}
            self.call("UpdateKey", {"id": self.access_key, "body": allowed})

    def _connect(self, node: Node) -> None:
        pairs = zip(self.ids, self.nodes, strict=True)
        if peers := [f"{id}@{peer.rpc_address}" for id, peer in pairs if peer is not node]:
            node.call("ConnectClusterNodes", peers)

    def _lay_out(self) -> None:
        roles = [{"id": id, "zone": id, "capacity": CAPACITY_BYTES, "tags": []} for id in self.ids]
        self.call("UpdateClusterLayout", {"roles": roles})
        self.call("ApplyClusterLayout", {"version": 1})

    def _await_health(self, node: Node) -> None:
        def is_healthy() -> bool:
            health = node.call("GetClusterHealth")
            return bool(health["status"] == "healthy" and health["storageNodesUp"] == len(self.ids))

        node.wait_until(is_healthy, "find the other nodes")

    def call(self, name: str, argument: object = None) -> Any:
        for node in self.nodes:
            if node.running:
                return node.call(name, argument)
        raise ClusterError("no Garage node is running")

    def create_bucket(self, name: str) -> None:
        bucket = self.call("CreateBucket", {"globalAlias": name})
        permissions = {"read": True, "write": True, "owner": True}
        grant = {"bucketId": bucket["id"], "accessKeyId": self.access_key}
        self.call("AllowBucketKey", grant | {"permissions": permissions})

    def set_quota(self, name: str, size_bytes: int | None) -> None:
        # A bucket that was made over S3 has a name only for the key that made it.
        owned = self.call("GetKeyInfo", {"id": self.access_key, "showSecretKey": False})["buckets"]
        (bucket,) = (one for one in owned if name in one["globalAliases"] + one["localAliases"])
        quotas = {"maxSize": size_bytes, "maxObjects": None}
        self.call("UpdateBucket", {"id": bucket["id"], "body": {"quotas": quotas}})

    def close(self) -> None:
        """Kills the nodes, for when their data is about to be deleted."""
        for node in self.nodes:
            node.kill()
            for holder in node.holders:
                holder.close()
