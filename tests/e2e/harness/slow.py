"""Drives and networks that the kernel really slows down. Needs root."""

import contextlib
import functools
import os
import uuid
from pathlib import Path

from .environment import require, unavailable
from .support import wait_until
from .volumes import run

CGROUPS = Path("/sys/fs/cgroup")


class Throttle:
    """A cgroup of the test's own. A server gets into it by `wrapper`."""

    def __init__(self):
        parent = CGROUPS / "blkio" if (CGROUPS / "blkio").is_dir() else CGROUPS
        self.folder = parent / f"stoker-test-{uuid.uuid4().hex[:12]}"
        self.wrapper = ["sh", "-c", f'echo $$ >{self.folder}/cgroup.procs && exec "$@"', "sh"]

    def __enter__(self):
        try:
            self.folder.mkdir()
        except OSError as error:
            unavailable(f"needs to make a cgroup: {error}")
        return self

    def __exit__(self, *_):
        wait_until(lambda: not run("rmdir", self.folder).returncode, "the cgroup to empty")

    def limit_reads(self, volume, bytes_per_second):
        device = (volume.in_sysfs / "dev").read_text().strip()
        first, second = self.folder / "blkio.throttle.read_bps_device", self.folder / "io.max"
        if first.exists():
            first.write_text(f"{device} {bytes_per_second}")
        elif second.exists():
            second.write_text(f"{device} rbps={bytes_per_second}")
        else:
            unavailable("needs the cgroup controller for I/O")


@contextlib.contextmanager
def own_network():
    """Gives this thread, and the threads and processes that it starts, a loopback of their own.

    Yields a function that slows that loopback down to a rate such as "16mbit".
    """
    ip = require("ip", root=True)
    with Path("/proc/thread-self/ns/net").open() as usual:
        try:
            os.unshare(os.CLONE_NEWNET)
        except OSError as error:
            unavailable(f"needs a network namespace: {error}")
        try:
            assert not run(ip, "link", "set", "lo", "up", "mtu", 1500).returncode
            yield functools.partial(shape, this_network())
        finally:
            os.setns(usual, os.CLONE_NEWNET)


def this_network():
    return Path("/proc/thread-self/ns/net").readlink()


def shape(network, rate):
    assert this_network() == network, "only within own_network()"
    queue = "tbf", "rate", rate, "burst", "16k", "latency", "500ms"
    done = run(require("tc"), "qdisc", "add", "dev", "lo", "root", *queue)
    if done.returncode:
        unavailable(f"needs the tbf queue: {done.stderr.strip()}")
