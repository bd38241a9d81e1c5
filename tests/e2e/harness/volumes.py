"""Real file systems on loop devices, to fill or to cut the power of. Needs root.

with machine(start_server, tmp_path, "xfs", drives=2) as host:
    server = host.serve()
    host.cut_power()
    host.boot()
"""

import contextlib
import fcntl
import os
import signal
import struct
import subprocess
from pathlib import Path

from .environment import require, unavailable
from .support import wait_until

MIB = 1 << 20
FILE_SYSTEMS = ("xfs", "ext4")
SERVER_FLAGS = ("--memory", "64MiB", "--threads", "2")

SHUTDOWN = 0x8004587D  # XFS_IOC_GOINGDOWN and EXT4_IOC_SHUTDOWN
WITHOUT_LOG_FLUSH = struct.pack("I", 2)
FLUSHES_FIELD = 15  # of a block device's `stat`, counted from 0

# A test runs as root, which could use ext4's reserved blocks; a server in production cannot.
FORMAT_OPTIONS = {"xfs": [], "ext4": ["-m", "0", "-b", "4096"]}
# ext4 commits by itself every 5 seconds, which would stand in for a missing sync.
MOUNT_OPTIONS = {"xfs": "noatime", "ext4": "noatime,commit=600"}


def run(*command):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True)


def prepare(*command):
    """A step that a container or a kernel may not allow."""
    done = run(*command)
    if done.returncode:
        unavailable(f"needs loop devices and mounts, but {command[0]} says: {done.stderr.strip()}")
    return done.stdout.strip()


def unmount(folder):
    # The kernel closes the files of a killed process's rings a moment after it has gone.
    wait_until(lambda: not run("umount", folder).returncode, f"{folder} to be unmounted")
    # A mount namespace that began meanwhile has a copy of the mount, which this takes away too.
    folder.rmdir()


class Volume:
    """A file system in `image`, mounted at `path`. Closing `cleanup` unmounts and detaches it."""

    def __init__(self, cleanup, image, path, kind, size):
        self.image, self.path, self.kind = image.resolve(), path, kind
        with image.open("wb") as file:
            file.truncate(size)
        prepare(require(f"mkfs.{kind}"), "-q", *FORMAT_OPTIONS[kind], image)
        self.device = prepare(require("losetup"), "--find", "--show", image)
        cleanup.callback(run, "losetup", "--detach", self.device)
        path.mkdir()
        prepare(*self.mount_command)
        self.mounted = True  # a file system that was shut down cannot be asked
        cleanup.callback(self.unmount)

    @property
    def mount_command(self):
        return "mount", "-t", self.kind, "-o", MOUNT_OPTIONS[self.kind], self.device, self.path

    @property
    def in_sysfs(self):
        return Path("/sys/block", Path(self.device).name)

    def unmount(self):
        if self.mounted:
            unmount(self.path)
        self.mounted = False

    def remount(self):
        self.unmount()
        self.path.mkdir()
        done = run(*self.mount_command)
        assert done.returncode == 0, done.stderr
        self.mounted = True

    def shut_down(self):
        """Stop the file system at once. What it has not yet written, or logged, is lost."""
        folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # The ioctl stops whichever file system the descriptor is on, the machine's own too.
            backing = Path((self.in_sysfs / "loop/backing_file").read_text().rstrip("\n"))
            if os.fstat(folder).st_dev != os.stat(self.device).st_rdev or backing != self.image:
                raise RuntimeError(f"{self.path} is not on {self.image}: not shutting it down")
            fcntl.ioctl(folder, SHUTDOWN, WITHOUT_LOG_FLUSH)
        finally:
            os.close(folder)

    @property
    def flushes(self):
        """How often the device was told to empty its write cache."""
        return int((self.in_sysfs / "stat").read_text().split()[FLUSHES_FIELD])

    @property
    def free_bytes(self):
        facts = os.statvfs(self.path)
        return facts.f_bavail * facts.f_frsize


class Machine:
    """Volumes, and a server with a drive on each. The first holds the index."""

    def __init__(self, start_server, volumes):
        self.start_server, self.volumes = start_server, volumes
        self.server = None
        self.powered = True

    def serve(self, *flags, folder="drive", **options):
        drives = [volume.path / folder for volume in self.volumes]
        self.server = self.start_server(*SERVER_FLAGS, *flags, drives=drives, **options)
        return self.server

    def cut_power(self):
        """An answer that arrives once `powered` is false would not have left a real machine."""
        process = self.server and self.server.process
        was_alive = process and process.poll() is None
        if process:
            # Not waited for, so that the cut can fall within a write or a sync.
            process.send_signal(signal.SIGSTOP)
        self.powered = False
        try:
            for volume in self.volumes:
                volume.shut_down()
        finally:
            if process:
                process.kill()
                # A server that sees its index fail in the middle of a commit exits by itself.
                status = self.server.wait()
                assert was_alive and status in (-signal.SIGKILL, 1), self.server.log

    def power_on(self):
        for volume in self.volumes:
            volume.remount()
        self.powered = True

    def boot(self):
        self.power_on()
        self.server.start()


@contextlib.contextmanager
def machine(start_server, folder, kind, drives=1, size=512 * MIB):
    """The images lie in RAM, so that thousands of syncs do not wait for the machine's own disk."""
    require("mount", root=True)
    images = folder / "images"
    images.mkdir(parents=True)
    with contextlib.ExitStack() as cleanup:
        prepare("mount", "-t", "tmpfs", "-o", f"size={drives * size + MIB}", "tmpfs", images)
        cleanup.callback(unmount, images)
        volumes = [
            Volume(cleanup, images / str(number), folder / f"volume{number}", kind, size)
            for number in range(drives)
        ]
        host = Machine(start_server, volumes)
        try:
            yield host
            if host.server:
                host.server.close()
        finally:
            if host.server and host.server.process:
                host.server.process.kill()
                host.server.wait()
