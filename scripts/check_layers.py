"""Checks that includes point down the layers, and form no cycle within one.

client/ has layers of its own, and of src/ may use only what needs none of the server.
"""

import graphlib
import os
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
CLIENT_LAYERS = [
    [*LAYERS[0], "s3client"],
    ["client/kernels"],
    ["client/device"],
    ["client/include"],
    ["client"],
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(root: Path, file: Path) -> str:
    """Such as store for src/store/a.c, client/device for client/device/a.c, or client."""
    return "/".join(file.parent.relative_to(root).parts[:2]).removeprefix("src/")


def includes(root: Path, file: Path) -> Iterator[tuple[int, str]]:
    """The line and the folder of each of the project's headers that `file` includes."""
    for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1):
        if match := INCLUDE.match(line):
            for base in file.parent, root / "src", root / "client", root / "client/include":
                header = Path(os.path.normpath(base / match[1]))
                if header.is_relative_to(root) and header.is_file():
                    yield number, folder_of(root, header)
                    break


def problems_in(root: Path, top: str, layers: list[list[str]]) -> Iterator[str]:
    levels = {folder: level for level, folders in enumerate(layers) for folder in folders}
    beside: dict[str, set[str]] = {}
    for file in sorted([*(root / top).rglob("*.[ch]"), *(root / top).rglob("*.cu")]):
        folder = folder_of(root, file)
        if folder not in levels:
            yield f"{file}: {folder} is in no layer"
            continue
        for number, used in includes(root, file):
            if levels.get(used, len(layers)) > levels[folder]:
                yield f"{file}:{number}: {folder} includes {used}, which is not below it"
            elif used != folder and levels[used] == levels[folder]:
                beside.setdefault(folder, set()).add(used)
    try:
        graphlib.TopologicalSorter(beside).prepare()
    except graphlib.CycleError as error:
        yield f"{root / top}: these folders include each other: {' <- '.join(error.args[1])}"


def problems(root: Path) -> list[str]:
    return [*problems_in(root, "src", LAYERS), *problems_in(root, "client", CLIENT_LAYERS)]


def main() -> int:
    found = problems(Path(__file__).resolve().parent.parent)
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
