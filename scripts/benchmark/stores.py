"""Each store as a process on loopback, told to sync a write before it acknowledges it."""

import contextlib
import json
import os
import re
import secrets
import subprocess
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from . import machine
from .machine import BenchError

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 60
LOG_SHOWN_MAX = 2000
BUCKET = "bench"

Results = dict[str, Any]  # what `stoker bench --json` prints
Command = list[str | Path]


@dataclass(frozen=True)
class Programs:
    stoker: Path
    serve_flags: list[str]
    peers: Path  # a conda prefix


@dataclass(frozen=True)
class Client:
    """The stoker command, pointed at one bucket of one server."""

    program: Path
    endpoint: str
    bucket: str
    environment: dict[str, str]

    def run(self, *arguments: str) -> Results:
        command: Command = [self.program, *arguments, "--endpoint", self.endpoint, "--json"]
        results: Results = json.loads(machine.run(*command, env=self.environment))
        return results

    def bench(self, workload: str, *flags: str) -> Results:
        return self.run("bench", workload, "--bucket", self.bucket, *flags)

    def make_bucket(self) -> None:
        """Also stores an object in it and reads that back."""
        self.bench("small", "--count=1", "--concurrency=1", "--no-retry", "--keep")


class Store(ABC):
    """One store's data in `folder`, across restarts."""

    name: ClassVar[str]
    program: ClassVar[str] = ""  # in the peers' prefix
    package: ClassVar[str] = ""  # on conda-forge
    has_tls: ClassVar[bool] = True
    port_offsets: ClassVar[tuple[int, ...]] = (0,)

    def __init__(self, programs: Programs, folder: Path, tls: bool = False) -> None:
        self.programs, self.folder, self.tls = programs, folder, tls
        self.data, self.certificates = folder / "data", folder / "certificates"
        self.log = folder / "server.log"
        self.access_key, self.secret_key = secrets.token_hex(10).upper(), secrets.token_hex(20)
        self.port = machine.free_ports(self.port_offsets)
        self.process: subprocess.Popen[bytes] | None = None
        self.data.mkdir(parents=True)
        if tls:
            machine.make_certificate(self.certificates)

    @abstractmethod
    def command(self) -> Command: ...

    @classmethod
    @abstractmethod
    def version(cls, programs: Programs) -> str: ...

    @classmethod
    def caveats(cls, version: str) -> list[str]:
        return []

    def environment(self) -> dict[str, str]:
        """None of the user's settings, keys or proxies reach a server or the client."""
        return {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.folder)}

    @property
    def path(self) -> Path:
        return self.programs.peers / "bin" / self.program

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def client(self) -> Client:
        settings = {"AWS_ACCESS_KEY_ID": self.access_key, "AWS_SECRET_ACCESS_KEY": self.secret_key}
        if self.tls:
            settings["AWS_CA_BUNDLE"] = str(self.certificates / "public.crt")
        endpoint = f"{'https' if self.tls else 'http'}://{self.address}"
        return Client(self.programs.stoker, endpoint, BUCKET, Store.environment(self) | settings)

    def cpu_seconds(self) -> float:
        assert self.process
        return machine.cpu_seconds(self.process.pid)

    def last_words(self) -> str:
        return self.log.read_text(errors="replace")[-LOG_SHOWN_MAX:]

    def start(self) -> None:
        """Return once it has stored and served an object: the same test for every store."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                env=self.environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            try:
                self.client.make_bucket()
                return
            except BenchError as error:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    said = self.last_words()
                    raise BenchError(f"{self.name} did not start: {error}\n{said}") from None
            time.sleep(0.25)

    def stop(self) -> None:
        if not self.process:
            return
        self.process.terminate()
        try:
            self.process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise BenchError(f"{self.name} did not stop in {STOP_TIMEOUT_S} s") from None
        self.process = None

    def kill(self) -> None:
        """For when its data is about to be deleted."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


class Stoker(Store):
    name = "Stoker"

    def command(self) -> Command:
        command: Command = [self.programs.stoker, "serve", self.data, "--listen", self.address]
        if self.tls:
            command += ["--tls-cert", self.certificates / "public.crt"]
            command += ["--tls-key", self.certificates / "private.key"]
        return [*command, *self.programs.serve_flags]

    def environment(self) -> dict[str, str]:
        keys = {"STOKER_ACCESS_KEY": self.access_key, "STOKER_SECRET_KEY": self.secret_key}
        return super().environment() | keys

    @classmethod
    def version(cls, programs: Programs) -> str:
        return machine.run(programs.stoker, "--version").split()[-1]


def conda_version(prefix: Path, package: str) -> str:
    for record in (prefix / "conda-meta").glob(f"{package}-[0-9]*.json"):
        return str(json.loads(record.read_text())["version"])
    return "of unknown version"


class Peer(Store):
    @classmethod
    def version(cls, programs: Programs) -> str:
        return conda_version(programs.peers, cls.package)


class MinIO(Peer):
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


class SeaweedFS(Peer):
    """Syncs only under a path that has been told to, and not in every version."""

    name, program, package = "SeaweedFS", "weed", "seaweedfs"
    has_tls = False
    # S3, master, volume server and filer, each with gRPC 10,000 ports higher.
    port_offsets = (0, 1, 2, 3, 10000, 10001, 10002, 10003)
    syncs = False

    def command(self) -> Command:
        flags = {
            "dir": self.data,
            "ip": "127.0.0.1",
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
        return [self.path, "server", *(f"-{name}={value}" for name, value in flags.items())]

    def start(self) -> None:
        key = {"accessKey": self.access_key, "secretKey": self.secret_key}
        identity = {"name": "bench", "credentials": [key], "actions": ["Admin"]}
        (self.folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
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
        if version == "4.18":
            return ["SeaweedFS 4.18 ignores its fsync rule on S3 writes: they are not durable."]
        return ["SeaweedFS is told to sync, but some versions ignore that on S3 writes."]

    def kill(self) -> None:
        super().kill()
        for offset in self.port_offsets:  # it has no setting for where these go
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{self.port + offset}.sock"):
                with contextlib.suppress(OSError):
                    leftover.unlink()


STORES: dict[str, type[Store]] = {"stoker": Stoker, "minio": MinIO, "seaweedfs": SeaweedFS}
