"""Drives and a link that the kernel slows down. Needs root."""

# mypy: disable-error-code="attr-defined"
# It runs on Python 3.12, which added os.setns and os.unshare.

import contextlib
import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmark.machine import BenchError, run

DRIVE_COUNT = 8
DRIVE_BYTES = 192 << 20  # any one can hold two saves beside its share of the samples
SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"  # in namespaces with no way out
WINDOW_BYTES = 64 << 10
CGROUPS = Path("/sys/fs/cgroup")
THIS_NETWORK = "/proc/thread-self/ns/net"
RELEASE_TIMEOUT_S = 30


@dataclass(frozen=True)
class Speeds:
    """In bytes a second. Both directions share the link."""

    drive_write: int
    drive_read: int
    link: int


def release(*command: str | Path) -> None:
    """The kernel closes the files of a killed process's rings a moment after it has gone."""
    deadline = time.monotonic() + RELEASE_TIMEOUT_S
    while subprocess.run(command, capture_output=True).returncode:
        if time.monotonic() > deadline:
            raise BenchError(f"could not {' '.join(map(str, command))}")
        time.sleep(0.1)


class Bed:
    """Belongs to the thread that makes it, which it moves into the servers' network.

    Servers talk over that network's loopback, which is the link. Clients have another network,
    joined to it at full speed.
    """

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.cleanup = cleanup
        self.folder = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="testbed-", dir="/dev/shm"))
        )
        parent = CGROUPS / "blkio" if (CGROUPS / "blkio").is_dir() else CGROUPS
        self.cgroup = parent / f"stoker-testbed-{uuid.uuid4().hex[:12]}"
        self.cgroup.mkdir()
        cleanup.callback(release, "rmdir", self.cgroup)
        self.drives = [self.add_drive(self.folder / f"drive{n}") for n in range(DRIVE_COUNT)]
        cleanup.callback(os.setns, self.hold_network(), os.CLONE_NEWNET)
        os.unshare(os.CLONE_NEWNET)
        self.client_network = self.hold_network()
        os.unshare(os.CLONE_NEWNET)
        self.server_network = self.hold_network()
        self.connect_networks()

    def add_drive(self, path: Path) -> Path:
        image = path.with_suffix(".image")
        with image.open("wb") as file:
            file.truncate(DRIVE_BYTES)
        run("mkfs.ext4", "-q", "-m0", "-b4096", "-Elazy_itable_init=0", image)
        device = run("losetup", "--find", "--show", image).strip()
        self.cleanup.callback(run, "losetup", "--detach", device)
        path.mkdir()
        run("mount", "-o", "noatime", device, path)
        self.cleanup.callback(release, "umount", path)
        return path

    def hold_network(self) -> int:
        descriptor = os.open(THIS_NETWORK, os.O_RDONLY)
        self.cleanup.callback(os.close, descriptor)
        return descriptor

    def connect_networks(self) -> None:
        other = f"/proc/{os.getpid()}/fd/{self.client_network}"
        run("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", other)
        run("ip", "link", "set", "lo", "up")
        run("ip", "address", "add", f"{SERVER_ADDRESS}/24", "dev", "wire")
        run("ip", "link", "set", "wire", "up")
        # Equal, small windows give each busy connection an equal share of the link, with no loss.
        for name in "tcp_rmem", "tcp_wmem":
            Path("/proc/sys/net/ipv4", name).write_text(f"4096 {WINDOW_BYTES} {2 * WINDOW_BYTES}")
        with self.as_client():
            run("ip", "address", "add", f"{CLIENT_ADDRESS}/24", "dev", "wire")
            run("ip", "link", "set", "wire", "up")

    @contextlib.contextmanager
    def as_client(self) -> Iterator[None]:
        """For starting clients."""
        os.setns(self.client_network, os.CLONE_NEWNET)
        try:
            yield
        finally:
            os.setns(self.server_network, os.CLONE_NEWNET)

    def on_drives(self, *command: str | Path) -> list[str | Path]:
        """The command, such that the throttle holds it."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.cgroup / "cgroup.procs", *command]

    def limit_drives(self, write: int, read: int) -> None:
        """0 lifts a limit."""
        for drive in self.drives:
            number = drive.stat().st_dev
            device = f"{os.major(number)}:{os.minor(number)}"
            if (self.cgroup / "io.max").exists():
                limits = f"{device} wbps={write or 'max'} rbps={read or 'max'}"
                (self.cgroup / "io.max").write_text(limits)
            else:
                (self.cgroup / "blkio.throttle.write_bps_device").write_text(f"{device} {write}")
                (self.cgroup / "blkio.throttle.read_bps_device").write_text(f"{device} {read}")

    @contextlib.contextmanager
    def slowed_to(self, speeds: Speeds) -> Iterator[None]:
        self.limit_drives(speeds.drive_write, speeds.drive_read)
        queue = "tbf", "rate", f"{speeds.link}bps", "burst", "128k", "limit", "32m"
        run("tc", "qdisc", "add", "dev", "lo", "root", *queue)
        try:
            yield
        finally:
            run("tc", "qdisc", "delete", "dev", "lo", "root")
            self.limit_drives(0, 0)
