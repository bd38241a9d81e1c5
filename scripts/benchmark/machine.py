"""What the comparison asks of the operating system."""

import contextlib
import mmap
import os
import platform
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[1]
TOOLS = SCRIPTS.parent / ".tools"
RAM_FOLDER = Path("/dev/shm")
DROP_CACHES = Path("/proc/sys/vm/drop_caches")
MADV_POPULATE_WRITE = 23


class BenchError(Exception):
    """Ends the run with one message."""


def run(
    *command: str | Path,
    env: dict[str, str] | None = None,
    stdin: str = "",
    timeout_s: float | None = None,
) -> str:
    """The standard output of a command that must succeed."""
    try:
        done = subprocess.run(
            command, env=env, input=stdin, capture_output=True, text=True, timeout=timeout_s
        )
    except subprocess.TimeoutExpired:
        raise BenchError(f"{Path(command[0]).name} did not end in {timeout_s:.0f} s") from None
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise BenchError(f"{Path(command[0]).name} ended with status {done.returncode}: {said}")
    return done.stdout


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_ports(offsets: tuple[int, ...]) -> int:
    """A port with all of `offsets` from it free, below those that outgoing connections take."""
    for port in range(20000 + os.getpid() % 200 * 10, 22700, 10):
        if all(is_free(port + offset) for offset in offsets):
            return port
    raise BenchError("no free ports between 20000 and 22700 on 127.0.0.1")


def cpu_seconds(pid: int) -> float:
    """User and system time of every thread of a process, io_uring's workers included."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid() names


def forget_peak_memory(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_memory_bytes(pid: int) -> int:
    """Resident, with the mapped pages of files but without the rest of the page cache."""
    found = re.search(r"^VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    if not found:
        raise BenchError(f"process {pid} has ended")
    return int(found[1]) << 10


def may_drop_caches() -> bool:
    return os.access(DROP_CACHES, os.W_OK)


def drop_caches() -> None:
    os.sync()
    DROP_CACHES.write_text("3")


def evict_files(folder: Path) -> None:
    """Take the files' data out of the page cache. Their inodes and folders stay cached."""
    os.sync()  # a dirty page cannot be evicted
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                descriptor = os.open(Path(parent, name), os.O_RDONLY | os.O_NONBLOCK)
            except OSError:  # a socket, or a file that the server has just removed
                continue
            try:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            finally:
                os.close(descriptor)


def touch_free_memory(size: int) -> None:
    """A virtual machine may lend free pages to its host, and then wait long for each to return."""
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory, contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory.madvise(MADV_POPULATE_WRITE)


@contextlib.contextmanager
def keeping_free_memory(size: int) -> Iterator[None]:
    """As touch_free_memory, but it lasts: only whole free blocks of 2 MiB are lent, and this holds
    one page of each. The kernel hands out the rest of those blocks first."""
    step = 1 << 20
    with mmap.mmap(-1, size + step - size % step, mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            memory.madvise(MADV_POPULATE_WRITE)
            for start in range(0, len(memory), step):
                memory.madvise(mmap.MADV_DONTNEED, start, step - mmap.PAGESIZE)
        yield


def make_certificate(folder: Path) -> None:
    """Write public.crt and private.key for 127.0.0.1, under the names that MinIO expects."""
    folder.mkdir()
    run(
        *("openssl", "req", "-x509", "-days", "2", "-nodes", "-subj", "/CN=127.0.0.1"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", folder / "private.key", "-out", folder / "public.crt"),
    )


def describe(folder: Path) -> dict[str, str | int]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "file_system": run("df", "--output=fstype", folder).split()[-1],
    }
