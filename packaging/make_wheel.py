"""Packs a finished build as a wheel, with the libraries that it links: make_wheel.py BUILD OUT.

It needs requirements.txt, beside this file.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from built import REPOSITORY, compiled_in, install, notice, output

FROM_THE_HOST = ("libc6", "zlib1g")  # every manylinux system has them
BUILD = """if True:
    import sys
    from scikit_build_core.build import build_wheel
    build_wheel(sys.argv[1], {"wheel.cmake": "false", "wheel.platlib": "true"})
"""


def quietly(*command: str | Path, cwd: Path) -> None:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def linked_libraries(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output("ldd", program))
    return {name: Path(path).resolve() for name, path in found}


def disguise_expat(library: Path, programs: list[Path], scratch: Path) -> None:
    """auditwheel leaves it to the host, but Python's slim container images lack it."""
    (scratch / "libexpat-own.so").symlink_to(library)
    os.environ["AUDITWHEEL_LD_LIBRARY_PATH"] = str(scratch)
    output("patchelf", "--replace-needed", "libexpat.so.1", "libexpat-own.so", *programs)


def bundled_packages(files: Iterable[Path]) -> set[str]:
    # dpkg knows some of /usr/lib as /lib.
    owners = output("dpkg-query", "--search", *(f"*/{f.parent.name}/{f.name}" for f in files))
    packages = {line.partition(": ")[0] for line in owners.splitlines()}
    return {name for name in packages if name.partition(":")[0] not in FROM_THE_HOST}


def add_licences(folder: Path, packages: list[str]) -> None:
    folder.mkdir()
    for package in packages:
        text = notice(package)
        (folder / f"{package.partition(':')[0]}.txt").write_text(text)
        for cited in map(Path, re.findall(r"/usr/share/common-licenses/[\w.-]*\w", text)):
            if cited.exists():
                shutil.copy(cited, folder)


def make_wheel(build: Path, out: Path, scratch: Path) -> Path:
    source = scratch / "source"
    caches = shutil.ignore_patterns("__pycache__")  # whose files come and go
    package = shutil.copytree(REPOSITORY / "python/stoker", source / "python/stoker", ignore=caches)
    for name in ("pyproject.toml", "CMakeLists.txt", "docs/pytorch.md"):
        (source / name).parent.mkdir(exist_ok=True)
        shutil.copy(REPOSITORY / name, source / name)
    install(build, "python", package.parent)
    output("strip", package / "libstoker.so")
    libraries = linked_libraries(build / "stoker")  # libstoker links no others
    programs = [package / "libstoker.so", package / "bin/stoker"]
    disguise_expat(libraries["libexpat.so.1"], programs, scratch)
    packages = [*bundled_packages(libraries.values()), *compiled_in(build)]
    add_licences(package / "bundled-licenses", packages)
    quietly(sys.executable, "-c", BUILD, scratch, cwd=source)

    out.mkdir(parents=True, exist_ok=True)
    for old in out.glob("stoker-*.whl"):
        old.unlink()
    repair = ["-m", "auditwheel", "repair", "--zip-compression-level=3", f"-w{out.resolve()}"]
    quietly(sys.executable, *repair, *scratch.glob("*.whl"), cwd=scratch)
    return next(out.glob("stoker-*.whl"))


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as temporary:
        print(make_wheel(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(temporary)))
