"""Checks that the includes under src/ point down the layers, and form no cycle within one.

client/ may use only what needs none of the server.
"""

import graphlib
import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up, as in docs/architecture.md.
LAYERS = [
    ["base", "codec", "sigv4"],
    ["telemetry", "s3client"],
    ["runtime"],
    ["http", "sched"],
    ["cache", "disk", "backing", "index"],
    ["store", "kv", "tier", "auth"],
    ["jobs", "repair", "monitor", "control"],
    ["s3", "resp", "local", "admin"],
    ["cli", "bench", "plan", "command"],
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
CLIENT_MAY_USE = {*LAYERS[0], "s3client"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def includes(root: Path, file: Path) -> Iterator[tuple[int, str]]:
    """The line and the folder of each of the project's headers that `file` includes."""
    for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1):
        if match := INCLUDE.match(line):
            for base in (file.parent.relative_to(root).as_posix(), ""):
                header = posixpath.normpath(posixpath.join(base, match[1]))
                if (root / header).is_file():
                    yield number, header.split("/")[0]
                    break


def problems(root: Path) -> Iterator[str]:
    beside: dict[str, set[str]] = {}
    for file in sorted(root.rglob("*.[ch]")):
        folder = file.relative_to(root).parts[0]
        if folder not in LEVELS:
            yield f"{file}: {folder} is in no layer"
            continue
        for number, used in includes(root, file):
            if LEVELS.get(used, len(LAYERS)) > LEVELS[folder]:
                yield f"{file}:{number}: {folder} includes {used}, which is above it"
            elif used != folder and LEVELS[used] == LEVELS[folder]:
                beside.setdefault(folder, set()).add(used)
    try:
        graphlib.TopologicalSorter(beside).prepare()
    except graphlib.CycleError as error:
        yield f"{root}: these folders include each other: {' <- '.join(error.args[1])}"


def client_problems(client: Path, root: Path) -> Iterator[str]:
    for file in sorted(client.rglob("*.[ch]")) + sorted(client.rglob("*.cu")):
        for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            for base in (file.parent, root):
                header = (base / match[1]).resolve()
                if header.is_file() and header.is_relative_to(root.resolve()):
                    used = header.relative_to(root.resolve()).parts[0]
                    if used not in CLIENT_MAY_USE:
                        yield f"{file}:{number}: the client includes {used}, of the server"
                    break


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "src"
    found = [*problems(root), *client_problems(root.parent / "client", root)]
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
