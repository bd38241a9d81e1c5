"""What Stoker is compared with. Each is told to sync a write before it acknowledges it."""

import contextlib
import json
import re
import sys
from pathlib import Path
from typing import ClassVar

from cluster import garage

from . import machine
from .machine import SCRIPTS, TOOLS, BenchError
from .stores import BUCKET, REGION, Command, Programs, Stoker, Store

OPENLAKE_CONFIG = """\
self_id = 0
data_dirs = {folders}
set_drive_count = {count}
default_parity_count = 1
s3_addr = "{store.address}"
rpc_addr = "{rpc_address}"
region = "{region}"
credentials = [{{access_key = "{store.access_key}", secret_key = "{store.secret_key}"}}]
nodes = [{{id = 0, rpc_addr = "{rpc_address}", disk_count = {count}}}]
"""
OPENLAKE_TLS = """\
s3_tls = {cert_path = "certificates/public.crt", key_path = "certificates/private.key"}
"""


def conda_version(prefix: Path, package: str) -> str:
    for record in (prefix / "conda-meta").glob(f"{package}-[0-9]*.json"):
        return str(json.loads(record.read_text())["version"])
    return "of unknown version"


def install_tool(name: str, unless: Path) -> None:
    if not unless.exists():
        print(f"Installing {name}", file=sys.stderr, flush=True)
        machine.run(SCRIPTS / "install-tools", name)


def wheel_version(environment: Path, package: str) -> str:
    for record in environment.glob(f"lib/*/site-packages/{package}-*.dist-info"):
        return record.stem.split("-")[1]
    return "of unknown version"


class CondaPeer(Store):
    program: ClassVar[str]  # in the peers' prefix
    package: ClassVar[str]  # on conda-forge

    @property
    def path(self) -> Path:
        return self.programs.peers / "bin" / self.program

    @classmethod
    def install(cls, programs: Programs) -> None:
        if not (programs.peers / "bin" / cls.program).exists():
            print(f"Installing {cls.name}", file=sys.stderr, flush=True)
            machine.run(SCRIPTS / "conda-install", programs.peers, cls.package)

    @classmethod
    def version(cls, programs: Programs) -> str:
        return conda_version(programs.peers, cls.package)


class MinIO(CondaPeer):
    """Syncs by default."""

    name, program, package = "MinIO", "minio", "minio-server"

    def command(self) -> Command:
        flags: Command = ["--quiet", "--address", self.address, "--certs-dir", self.certificates]
        return [self.path, "server", *flags, self.data]

    def environment(self) -> dict[str, str]:
        return super().environment() | {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }


class SeaweedFS(CondaPeer):
    """Syncs only under a path that has been told to, and not in every version."""

    name, program, package = "SeaweedFS", "weed", "seaweedfs"
    # S3, master, volume server and filer, each with gRPC 10,000 ports higher.
    port_offsets = (0, 1, 2, 3, 10000, 10001, 10002, 10003)
    starts_slowly = True  # it makes no volume in its first 15 s
    syncs = False

    def command(self) -> Command:
        flags = {
            "dir": self.data,
            "ip": "127.0.0.1",
            "master.peers": "none",
            "master.port": self.port + 1,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 4096,
            "volume.port": self.port + 2,
            "volume.max": 200,
            "volume.preStopSeconds": 0,
            "filer.port": self.port + 3,
            "s3": "true",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            "s3.config": self.folder / "identities.json",
        }
        if self.tls:
            flags["s3.cert.file"] = self.certificates / "public.crt"
            flags["s3.key.file"] = self.certificates / "private.key"
        return [self.path, "server", *(f"-{name}={value}" for name, value in flags.items())]

    def launch(self) -> None:
        key = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "bench", "credentials": [key], "actions": ["Admin"]}
        (self.folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        super().launch()

    def restart(self) -> None:
        """That would take half a minute."""

    def start(self) -> None:
        super().start()
        if self.syncs:
            return
        rules = machine.run(
            *(self.path, "shell", f"-master=127.0.0.1:{self.port + 1}"),
            env=self.environment(),
            stdin="fs.configure -locationPrefix=/buckets/ -fsync -apply\n",
        )
        if not re.search(r'"fsync":\s*true', rules):
            raise BenchError(f"SeaweedFS could not be set to sync its writes: {rules.strip()}")
        self.syncs = True

    @classmethod
    def caveats(cls, version: str) -> list[str]:
        syncing = "SeaweedFS is told to sync, but some versions ignore that on S3 writes."
        if version == "4.18":
            syncing = "SeaweedFS 4.18 ignores its fsync rule on S3 writes: they are not durable."
        return [syncing, "SeaweedFS is not restarted before the comparison's cold reads."]

    def kill(self) -> None:
        super().kill()
        for offset in self.port_offsets:  # it has no setting for where these go
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{self.port + offset}.sock"):
                with contextlib.suppress(OSError):
                    leftover.unlink()


class Garage(Store):
    """One node, with `data_fsync` and `metadata_fsync`."""

    name = "Garage"
    has_tls = False

    def __init__(self, programs: Programs, folder: Path, tls: bool = False) -> None:
        super().__init__(programs, folder, tls)
        self.cluster = garage.Garage(self.data, fsync=True, region=REGION)
        self.node = self.cluster.nodes[0]
        self.port, self.log = self.node.port, self.node.log
        self.access_key, self.secret_key = self.cluster.access_key, self.cluster.secret_key

    def command(self) -> Command:
        return [garage.PROGRAM, "-c", self.node.config, "server"]

    def launch(self) -> None:
        try:
            self.cluster.start()
        except garage.ClusterError as error:
            raise BenchError(str(error)) from None
        self.process = self.node.process

    def kill(self) -> None:
        self.cluster.close()

    @classmethod
    def install(cls, programs: Programs) -> None:
        install_tool("garage", unless=garage.PROGRAM)

    @classmethod
    def version(cls, programs: Programs) -> str:
        return conda_version(garage.PROGRAM.resolve().parents[1], "garage")


class OpenLake(Store):
    """The server in its makers' `openlake-vllm` package, as one node that has no peer to call."""

    name = "OpenLake"
    port_offsets = (0, 1, 2)  # S3, RPC, and telemetry on the address of RPC
    home = TOOLS / "openlake"
    folder_count = 4  # as in its makers' example. It refuses to run without parity.

    def command(self) -> Command:
        launcher: Command = [
            self.home / "bin/python",
            "-m",
            "openlake_client",
        ]  # it ends in an exec
        return [*launcher, "--config", self.folder / "openlake.toml"]

    def launch(self) -> None:
        folders = [f"{self.data.name}/{number}" for number in range(self.folder_count)]
        for folder in folders:
            (self.folder / folder).mkdir(exist_ok=True)
        config = OPENLAKE_CONFIG.format(
            store=self,
            folders=json.dumps(folders),
            count=len(folders),
            rpc_address=f"127.0.0.1:{self.port + 1}",
            region=REGION,
        )
        (self.folder / "openlake.toml").write_text(config + OPENLAKE_TLS * self.tls)
        super().launch()

    def make_bucket(self) -> None:
        """It lists a missing bucket as an empty one, so `stoker bench` would not make it."""
        trust = ["--cacert", str(self.certificates / "public.crt")] if self.tls else []
        machine.run(
            *("curl", "--silent", "--show-error", "--max-time", "10", "--request", "PUT", *trust),
            *("--aws-sigv4", f"aws:amz:{REGION}:s3", "--config", "-"),
            *("--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"),
            f"{self.client.endpoint}/{BUCKET}",
            env=self.environment(),
            stdin=f"user = {self.access_key}:{self.secret_key}",
        )
        super().make_bucket()

    @classmethod
    def install(cls, programs: Programs) -> None:
        install_tool("openlake", unless=cls.home / "installed")

    @classmethod
    def version(cls, programs: Programs) -> str:
        return wheel_version(cls.home, "openlake_vllm")

    @classmethod
    def caveats(cls, version: str) -> list[str]:
        caveats = ["OpenLake needs parity: with 3+1 folders, it writes 1.33 times the bytes."]
        if version == "0.8.1":
            caveats.append("OpenLake 0.8.1 syncs, but accepts a wrong SHA-256, MD5 or CRC32.")
        return caveats


class Pipe(Store):
    """tests/programs/bare_pipe.c"""

    name = "Bare pipe"

    def command(self) -> Command:
        command: Command = [self.programs.stoker.with_name("bare_pipe"), self.data, str(self.port)]
        keys = [self.certificates / "public.crt", self.certificates / "private.key"]
        return [*command, *keys] if self.tls else command

    def restart(self) -> None:
        """It caches nothing that is read cold, and would forget its small objects."""

    @classmethod
    def install(cls, programs: Programs) -> None:
        machine.run("ninja", "-C", programs.stoker.parent, "bare_pipe")

    @classmethod
    def version(cls, programs: Programs) -> str:
        return ""

    @classmethod
    def caveats(cls, version: str) -> list[str]:
        return [
            (
                "The bare pipe is the machine's limit: socket, CRC, O_DIRECT and sync, with no "
                "signature, digest or stored index."
            )
        ]


STORES: dict[str, type[Store]] = {
    "stoker": Stoker,
    "pipe": Pipe,
    "minio": MinIO,
    "seaweedfs": SeaweedFS,
    "garage": Garage,
    "openlake": OpenLake,
}
