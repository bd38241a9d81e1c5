"""Holds a process's system calls to what POSIX promises of durability, and no more."""

import re
from pathlib import Path

from .environment import require

# LeakSanitizer cannot work in a process that is being traced.
TRACEABLE = {"ASAN_OPTIONS": "detect_leaks=0"}
OUTPUT = " write(1<"  # in a trace, a write to standard output
CALL = re.compile(r"\d+ +(\w+)\((.*)\) += (.*)")
INTERRUPTION = re.compile(r" <unfinished \.\.\.>\n(\d+ +<\.\.\. \w+ resumed>)?")
DESCRIPTOR = re.compile(r"(\d+)<([^>]*)>")
NAME = re.compile(r'(?:<([^>]*)>, )?"([^"]*)"')


def strace(output, *options):
    """A wrapper that leaves the server as the test's own child."""
    return [require("strace"), "--daemonize", "--follow-forks", "--output", output, *options]


def tracing_files(output):
    """The wrapper whose trace Unsynced follows."""
    calls = "--trace=/^(mkdir|rename|open|p?write|fsync|fdatasync|syncfs)"
    return strace(output, calls, "--decode-fds=path", "--successful-only", "--string-limit=0")


class Unsynced:
    """What a power cut could still undo under `root`: names, and the contents of files.

    With `atomic_renames`, a file is synced before its rename, and that before the next one.
    """

    def __init__(self, root, atomic_renames=True):
        self.root, self.atomic_renames = root, atomic_renames
        self.names, self.contents, self.seen = set(), set(), set()
        self.renamed = set()
        self.synchronous = set()  # descriptors whose writes are durable on return

    def matters(self, path):
        """LMDB rebuilds its lock file, and no one waits for the reserve that is made meanwhile."""
        ignored = path.name == "lock.mdb" or path.parent.name == "packs"
        return self.root in path.parents and not ignored

    def create(self, path):
        if self.matters(path) and path not in self.seen:
            self.names.add(path)
            self.seen.add(path)

    def require_clean(self, why, but=()):
        pending = {f"the name {path}" for path in self.names}
        pending |= {f"the bytes of {path}" for path in self.contents if path.name not in but}
        assert not pending, f"{why}, before a sync of {sorted(pending)[:3]}"

    def make_folder(self, path):
        if path.name in ("packs", "blobs"):
            draft = path.parent / "label.draft"
            assert draft not in self.names | self.contents, "a folder without a label is refused"
        self.create(path)

    def rename(self, old, new):
        if self.atomic_renames:
            assert not self.renamed & self.names, f"{old} is renamed before the last rename holds"
            assert old not in self.contents, f"{old} is renamed before it is synced"
            assert old / "data.mdb" not in self.names | self.contents, f"{old} is unsynced"
            assert new.parent not in self.names, f"{old} is moved to a folder that may vanish"
        if old in self.contents:
            self.contents.remove(old)
            self.contents.add(new)
        if new.name == "label":
            self.require_clean(f"{new} declares its drive whole")
        self.names.discard(old)
        self.seen -= {old, new}
        self.renamed.add(new)
        self.create(new)

    def follow(self, trace):
        for line in INTERRUPTION.sub("", trace).splitlines():
            if call := CALL.match(line):
                self.apply(*call.groups())

    def apply(self, call, arguments, result):
        paths = [Path(base, name).resolve() for base, name in NAME.findall(arguments)]
        if call.startswith("mkdir"):
            self.make_folder(*paths)
        elif call.startswith("rename"):
            self.rename(*paths)
        elif call.startswith("open"):
            opened = DESCRIPTOR.match(result).groups()
            self.synchronous.discard(opened)
            if "SYNC" in arguments:
                self.synchronous.add(opened)
            if "O_CREAT" in arguments:
                self.create(*paths)
        else:
            self.use_descriptor(call, *DESCRIPTOR.match(arguments).groups())

    def use_descriptor(self, call, number, name):
        path = Path(name)
        if call == "syncfs":
            self.names, self.contents = set(), set()
        elif call.endswith("sync"):
            self.contents.discard(path)
            self.names -= {child for child in self.names if child.parent == path}
        elif self.matters(path) and (number, name) not in self.synchronous:
            self.contents.add(path)
