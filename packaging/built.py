"""What both packages take from a finished build, and from Debian's records of its libraries."""

import re
import subprocess
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


def install(build: Path, component: str, prefix: Path) -> None:
    output("cmake", "--install", build, "--strip", "--component", component, "--prefix", prefix)


def compiled_in(build: Path) -> list[str]:
    """The Debian packages whose sources are part of the program."""
    found = re.search("^LLHTTP_SOURCES:PATH=/", (build / "CMakeCache.txt").read_text(), re.M)
    return ["node-llhttp"] if found else []


def notice(package: str) -> str:
    """Which source an installed Debian package came from, and its licences."""
    source = output("dpkg-query", "-Wf", "${source:Package} ${source:Version}", package)
    text = Path("/usr/share/doc", package.partition(":")[0], "copyright").read_text()
    return f"From the Debian source package {source}:\n\n{text}"
