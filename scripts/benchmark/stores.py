"""A store as a process on loopback, and the client that measures it."""

import json
import os
import secrets
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from . import machine
from .machine import BenchError

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 60
LOG_SHOWN_MAX = 2000
BUCKET, REGION = "bench", "us-east-1"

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
    timeout_s: float | None = None

    def run(self, *arguments: str) -> Results:
        command: Command = [self.program, *arguments, "--endpoint", self.endpoint, "--json"]
        output = machine.run(*command, env=self.environment, timeout_s=self.timeout_s)
        results: Results = json.loads(output)
        return results

    def bench(self, workload: str, *flags: str) -> Results:
        return self.run("bench", workload, "--bucket", self.bucket, *flags)

    def make_bucket(self) -> None:
        """Also stores an object in it and reads that back."""
        self.bench("small", "--count=1", "--concurrency=1", "--no-retry", "--keep")


class Store(ABC):
    """One store's data in `folder`, across restarts."""

    name: ClassVar[str]
    has_tls: ClassVar[bool] = True
    starts_slowly: ClassVar[bool] = False  # and is idle meanwhile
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

    @classmethod  # noqa: B027
    def install(cls, programs: Programs) -> None:
        """Unless it is there already."""

    @classmethod
    def caveats(cls, version: str) -> list[str]:
        return []

    def environment(self) -> dict[str, str]:
        """None of the user's settings, keys or proxies reach a server or the client."""
        return {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.folder)}

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def client(self) -> Client:
        settings = {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": REGION,
        }
        if self.tls:
            settings["AWS_CA_BUNDLE"] = str(self.certificates / "public.crt")
        endpoint = f"{'https' if self.tls else 'http'}://{self.address}"
        return Client(self.programs.stoker, endpoint, BUCKET, Store.environment(self) | settings)

    @property
    def pid(self) -> int:
        if not self.process or self.process.poll() is not None:
            raise BenchError(f"{self.name} has ended:\n{self.last_words()}")
        return self.process.pid

    def cpu_seconds(self) -> float:
        return machine.cpu_seconds(self.pid)

    def make_bucket(self) -> None:
        replace(self.client, timeout_s=START_TIMEOUT_S).make_bucket()

    def last_words(self) -> str:
        return self.log.read_text(errors="replace")[-LOG_SHOWN_MAX:]

    def launch(self) -> None:
        """Return once it listens."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                env=self.environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.retry(lambda: socket.create_connection(("127.0.0.1", self.port)).close())

    def start(self) -> None:
        """Return once it has stored and served an object: the same test for every store."""
        if not self.process:
            self.launch()
        self.retry(self.make_bucket)

    def retry(self, attempt: Callable[[], None]) -> None:
        assert self.process
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            try:
                return attempt()
            except (BenchError, ConnectionError) as error:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    said = self.last_words()
                    raise BenchError(f"{self.name} did not start: {error}\n{said}") from None
            time.sleep(0.1)

    def stop(self) -> None:
        if not self.process:
            return
        self.process.terminate()
        try:
            self.process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise BenchError(f"{self.name} did not stop in {STOP_TIMEOUT_S} s") from None
        self.process = None

    def restart(self) -> None:
        """Empties its own caches."""
        self.stop()
        self.start()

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
