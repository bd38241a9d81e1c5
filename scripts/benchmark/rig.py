"""Garage with Stoker in front of it, and what each of them spends on a workload."""

import contextlib
import http.client
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cluster import garage

from . import machine
from .machine import BenchError
from .stores import Client, Programs, Stoker

BUCKET = "tiered"  # in Stoker and in Garage
QUIET_S = 0.2
METRICS_TIMEOUT_S = 60


def remove(folder: Path) -> None:
    """Freeing the blocks is not the next measurement's to pay for."""
    shutil.rmtree(folder)
    os.sync()


class Backing:
    """One Garage node that counts the bytes of the blocks that it reads and writes."""

    def __init__(self, stoker: Path, folder: Path, fsync: bool) -> None:
        self.cluster = garage.Garage(folder, fsync=fsync)
        self.node = self.cluster.nodes[0]
        self.metrics_holder = garage.reserve_port()
        self.metrics_port = self.metrics_holder.getsockname()[1]
        with self.node.config.open("a") as config:
            config.write(f'\n[admin]\napi_bind_addr = "127.0.0.1:{self.metrics_port}"\n')
        environment = {
            "HOME": str(folder),
            "AWS_ACCESS_KEY_ID": self.cluster.access_key,
            "AWS_SECRET_ACCESS_KEY": self.cluster.secret_key,
            "AWS_REGION": self.cluster.region,
        }
        self.client = Client(stoker, self.node.endpoint, BUCKET, environment)

    def counter(self, name: str) -> int:
        connection = http.client.HTTPConnection("127.0.0.1", self.metrics_port, METRICS_TIMEOUT_S)
        with contextlib.closing(connection):
            connection.request("GET", "/metrics")
            answer = connection.getresponse()
            text = answer.read().decode()
        if answer.status != http.client.OK:
            raise BenchError(f"Garage answered {answer.status} when asked for its metrics")
        found = re.search(rf"^{name} (\S+)$", text, re.MULTILINE)
        return round(float(found[1])) if found else 0  # it is listed from its first use

    def written_bytes(self) -> int:
        return self.counter("block_bytes_written")

    def sent_bytes(self) -> int:
        """Once it has stopped growing: a readahead may outlast its reader.

        Garage has no cache of its own, and reads a whole block to send any of it, so it never
        sends more of the objects than this.
        """
        before = self.counter("block_bytes_read")
        while True:
            time.sleep(QUIET_S)
            now = self.counter("block_bytes_read")
            if now == before:
                return now
            before = now

    @contextlib.contextmanager
    def on_a_core_of_its_own(self) -> Iterator[None]:
        """What is started meanwhile gets the other cores, if there are any."""
        assert self.node.process
        cores = os.sched_getaffinity(0)
        core = min(cores)
        for thread in Path(f"/proc/{self.node.process.pid}/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), {core})
        os.sched_setaffinity(0, cores - {core} or cores)
        try:
            yield
        finally:
            os.sched_setaffinity(0, cores)

    def cpu_seconds(self) -> float:
        assert self.node.process
        return machine.cpu_seconds(self.node.process.pid)


@dataclass
class Front:
    """A Stoker with a local bucket, and a write-back bucket over the backing store."""

    server: Stoker
    local: Client
    tiered: Client

    def flush(self) -> None:
        self.tiered.run("flush", f"s3://{BUCKET}")

    def cached_bytes(self) -> int:
        return int(self.tiered.run("bucket", "show", BUCKET)["tier"]["cached_bytes"])


@dataclass
class Rig:
    programs: Programs
    folder: Path
    drop_caches: bool

    @contextlib.contextmanager
    def backing(self, fsync: bool = True) -> Iterator[Backing]:
        folder = self.folder / "backing"
        backing = Backing(self.programs.stoker, folder, fsync)
        try:
            with backing.metrics_holder, backing.cluster:
                backing.cluster.create_bucket(BUCKET)
                yield backing
        finally:
            remove(folder)

    @contextlib.contextmanager
    def backing_apart(self) -> Iterator[Backing]:
        """Stands for another machine: its data is in RAM, and so not on Stoker's drive."""
        with (
            tempfile.TemporaryDirectory(prefix="bench-", dir=machine.RAM_FOLDER) as folder,
            replace(self, folder=Path(folder)).backing() as backing,
        ):
            yield backing

    @contextlib.contextmanager
    def front(self, backing: Backing, *flags: str) -> Iterator[Front]:
        """With empty drives, so whatever the backing store holds is cold."""
        programs = replace(self.programs, serve_flags=[*self.programs.serve_flags, *flags])
        server = Stoker(programs, self.folder / "front")
        try:
            server.start()
            front = Front(server, server.client, replace(server.client, bucket=BUCKET))
            front.tiered.make_bucket()
            front.tiered.run("bucket", "set", BUCKET, *backing.node.settings(BUCKET), "write=back")
            front.flush()
            yield front
        except BenchError as error:
            status = server.process.poll() if server.process else None
            ended = "" if status is None else f" ended with status {status}, and"
            raise BenchError(f"{error}\nStoker{ended} said:\n{server.last_words()}") from None
        finally:
            server.kill()
            remove(server.folder)

    def make_cold(self) -> None:
        if self.drop_caches:
            machine.drop_caches()
        else:
            machine.evict_files(self.folder)


class CpuMeter:
    """The CPU time of the servers from now on."""

    def __init__(self, backing: Backing | None, front: Front | None) -> None:
        servers = {"Stoker": front.server if front else None, "Garage": backing}
        self.clocks = {name: server.cpu_seconds for name, server in servers.items() if server}
        self.before = {name: clock() for name, clock in self.clocks.items()}

    def seconds(self) -> dict[str, float]:
        return {name: clock() - self.before[name] for name, clock in self.clocks.items()}
