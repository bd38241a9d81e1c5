"""The Redis door with values of 2 MiB: beside Valkey in RAM, and beside a bare pipe beyond it."""

import contextlib
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import machine
from .kv_client import CONNECTIONS, VALUE_BYTES, Call, Connection, each_key, random_keys, run
from .machine import SCRIPTS, TOOLS, BenchError
from .rig import remove
from .runs import GIB, MIB
from .stores import START_TIMEOUT_S, Command, Programs, Stoker
from .table import Figure, Table, Target, quotient
from .tiers import in_turn

STOKER, VALKEY, VALKEY_THREADED, PIPE = "Stoker", "Valkey", "Valkey, threads", "Bare pipe"
VS_VALKEY, VS_PIPE = "vs Valkey", "vs pipe"
VALKEY_PROGRAM = TOOLS / "valkey/bin/valkey-server"

ROUNDS, DURATION_S = 3, 1.5
IN_RAM_MIB, IN_RAM_MEMORY_MIB = 1024, 2048
SPILLED_MEMORY_MIB, SPILLED_TIMES = 512, 4
MEMORY_MIB_MIN = 128
BUCKET = "kv-cache"


def against_valkey(figure: Figure) -> float | None:
    ratios = [quotient(figure, STOKER, peer) for peer in (VALKEY, VALKEY_THREADED)]
    return min(filter(None, ratios), default=None) if figure.unit == "MiB/s" else None


def against_pipe(figure: Figure) -> float | None:
    return quotient(figure, STOKER, PIPE) if figure.unit == "MiB/s" else None


def new_table() -> Table:
    legend = (
        f"Values of 2 MiB on {CONNECTIONS} connections. "
        "vs Valkey: against the faster of its default and --io-threads."
    )
    ratios = {VS_VALKEY: against_valkey, VS_PIPE: against_pipe}
    return Table([STOKER, VALKEY, VALKEY_THREADED, PIPE], dict(ratios), legend)


def spilled_memory_mib(scale: float) -> int:
    return max(MEMORY_MIB_MIN, round(SPILLED_MEMORY_MIB * scale))


def stored_bytes(scale: float) -> int:
    return 2 * SPILLED_TIMES * spilled_memory_mib(scale) * MIB


@dataclass
class Server:
    column: str
    pid: int
    connections: list[Connection]


@contextlib.contextmanager
def connected(column: str, pid: int, port: int, user: str, password: str) -> Iterator[Server]:
    server, deadline = Server(column, pid, []), time.monotonic() + START_TIMEOUT_S
    try:
        while len(server.connections) < CONNECTIONS:
            try:
                server.connections.append(Connection(port, user, password))
            except ConnectionRefusedError:
                ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if ended or time.monotonic() > deadline:
                    raise BenchError(f"{column} did not start") from None
                time.sleep(0.05)
        yield server
    finally:
        for connection in server.connections:
            connection.socket.close()


@contextlib.contextmanager
def running(command: Command, folder: Path) -> Iterator[int]:
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@dataclass
class Cases:
    programs: Programs
    folder: Path
    scale: float
    table: Table

    @contextlib.contextmanager
    def stoker(self, memory_mib: int, set_mib: int) -> Iterator[Server]:
        port = machine.free_ports((0, 1)) + 1
        flags = [f"--memory={memory_mib}MiB", f"--resp=127.0.0.1:{port}", f"--resp-bucket={BUCKET}"]
        programs = replace(self.programs, serve_flags=[*self.programs.serve_flags, *flags])
        store = Stoker(programs, self.folder / "kv")
        store.port = port - 1
        try:
            store.start()
            assert store.process
            store.client.run("bucket", "set", BUCKET, f"cache={2 * set_mib}MiB")
            key = store.access_key, store.secret_key
            with connected(STOKER, store.process.pid, port, *key) as server:
                yield server
        finally:
            store.kill()
            remove(store.folder)

    @contextlib.contextmanager
    def valkey(self, column: str, threads: int) -> Iterator[Server]:
        port, password = machine.free_ports((0,)), secrets.token_hex(20)
        command: Command = [VALKEY_PROGRAM, "--bind", "127.0.0.1", "--port", str(port)]
        command += ["--save", "", "--requirepass", password, "--io-threads", str(threads)]
        with (
            running(command, self.folder) as pid,
            connected(column, pid, port, "default", password) as server,
        ):
            yield server

    @contextlib.contextmanager
    def pipe(self, set_mib: int) -> Iterator[Server]:
        port, file = machine.free_ports((0,)), self.folder / "pipe"
        command: Command = [sys.executable, "-m", "benchmark.kv_pipe", file]
        command += [str(port), str(set_mib * MIB)]
        with running(command, SCRIPTS) as pid, connected(PIPE, pid, port, "", "") as server:
            yield server
        file.unlink()

    def measure(
        self,
        name: str,
        server: Server,
        call: Call,
        keys: Callable[[int], Iterable[int]],
        *targets: Target,
    ) -> None:
        def clocks() -> tuple[float, float, float]:
            return time.monotonic(), machine.cpu_seconds(server.pid), time.process_time()

        before = clocks()
        size = run(server.connections, call, keys)
        seconds, server_s, client_s = (b - a for a, b in zip(before, clocks(), strict=True))
        for unit, value in (
            ("MiB/s", size / MIB / seconds),
            ("server CPU s/GiB", server_s / (size / GIB)),
            ("client CPU s/GiB", client_s / (size / GIB)),
        ):
            self.table.cell(name, unit, server.column).samples.append(value)
        self.table.aim(name, "MiB/s", *targets)

    def take_turns(
        self, name: str, servers: list[Server], call: Call, count: int, target: Target
    ) -> None:
        print(f"kv: {name}", file=sys.stderr, flush=True)
        keys = random_keys(count, max(0.05, DURATION_S * min(1, self.scale)))
        for round_number in range(ROUNDS):
            for server in in_turn(servers, round_number):
                self.measure(name, server, call, keys, target)

    def ram(self) -> None:
        memory_mib = max(MEMORY_MIB_MIN, round(IN_RAM_MEMORY_MIB * self.scale))
        set_mib = max(CONNECTIONS * 2, round(IN_RAM_MIB * self.scale))
        count, target = set_mib * MIB // VALUE_BYTES, Target(VS_VALKEY, 1)
        threads = min(CONNECTIONS, max(2, len(os.sched_getaffinity(0))))
        with (
            self.stoker(memory_mib, set_mib) as stoker,
            self.valkey(VALKEY, 1) as plain,
            self.valkey(VALKEY_THREADED, threads) as threaded,
        ):
            servers = [stoker, plain, threaded]
            for server in servers:
                self.measure("SET, new keys", server, Connection.set, each_key(count), target)
            self.take_turns("SET, in RAM", servers, Connection.set, count, target)
            self.take_turns("GET, in RAM", servers, Connection.get, count, target)
            run(stoker.connections, Connection.verify, each_key(count))

    def spilled(self) -> None:
        memory_mib = spilled_memory_mib(self.scale)
        set_mib = SPILLED_TIMES * memory_mib
        count, name = set_mib * MIB // VALUE_BYTES, f"%s, {SPILLED_TIMES} times --memory"
        with self.stoker(memory_mib, set_mib) as stoker, self.pipe(set_mib) as pipe:
            for server in stoker, pipe:
                self.measure(name % "SET", server, Connection.set, each_key(count))
            os.sync()
            for server in stoker, pipe:
                run(server.connections, Connection.verify, each_key(count))
            target = Target(VS_PIPE, 0.7)
            self.take_turns(name % "GET", [stoker, pipe], Connection.get, count, target)


CASES: dict[str, Callable[[Cases], None]] = {"ram": Cases.ram, "spilled": Cases.spilled}
