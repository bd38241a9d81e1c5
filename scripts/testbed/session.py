"""A server on a bed's drives, and its clients."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmark.machine import BenchError, run

from .bed import SERVER_ADDRESS, Bed
from .cases import DISK_BYTES, MEMORY_BYTES

ADDRESS = f"{SERVER_ADDRESS}:9000"
START_TIMEOUT_S, RUN_TIMEOUT_S = 60, 600

Result = dict[str, Any]
Process = subprocess.Popen[bytes]


class Session:
    """The store is new, or a copy of the one in `origin`. Closing `cleanup` kills all."""

    def __init__(
        self, cleanup: contextlib.ExitStack, program: Path, bed: Bed, origin: Path | None
    ) -> None:
        self.cleanup, self.program, self.bed = cleanup, program, bed
        self.root = secrets.token_hex(10), secrets.token_hex(20)
        stores = [drive / "store" for drive in bed.drives]
        for store in stores:
            shutil.rmtree(store, ignore_errors=True)
            if origin:
                run("cp", "-a", origin / store.parent.name, store)
        run("sync", "--file-system", *bed.drives)
        flags = f"--listen={ADDRESS}", f"--disk={DISK_BYTES}", f"--memory={MEMORY_BYTES}"
        more = "--controller=static", "--knob=upload_part_bytes=5MiB"
        keys = dict(zip(("STOKER_ACCESS_KEY", "STOKER_SECRET_KEY"), self.root, strict=True))
        self.log = bed.folder / "server.log"
        with self.log.open("wb") as log:
            command = bed.on_drives(program, "serve", *stores, *flags, *more)
            self.server = self.spawn(command, keys, stdout=log, stderr=log)
        self.await_server()

    def spawn(self, command: list[str | Path], settings: dict[str, str], **streams: Any) -> Process:
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.bed.folder)} | settings
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, **streams)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def start(self, *flags: str, key: tuple[str, str] | None = None) -> Process:
        names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
        settings = dict(zip(names, key or self.root, strict=True)) | {"AWS_REGION": "us-east-1"}
        command: list[str | Path] = [self.program, *flags, f"--endpoint=http://{ADDRESS}", "--json"]
        with self.bed.as_client():
            return self.spawn(command, settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def finish(self, client: Process) -> Result:
        output, complaint = client.communicate(timeout=RUN_TIMEOUT_S)
        if client.returncode:
            raise BenchError(
                f"{complaint.decode()}The server said:\n{self.log.read_text()[-2000:]}"
            )
        result: Result = json.loads(output or "{}")
        return result

    def ask(self, *flags: str) -> Result:
        return self.finish(self.start(*flags))

    def await_server(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            try:
                self.ask("status")
                return
            except BenchError:
                if self.server.poll() is not None or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    def copy_store(self, folder: Path) -> None:
        """Stops the server for that."""
        self.server.terminate()
        self.server.wait(START_TIMEOUT_S)
        folder.mkdir(parents=True)
        for drive in self.bed.drives:
            run("cp", "-a", drive / "store", folder / drive.name)
