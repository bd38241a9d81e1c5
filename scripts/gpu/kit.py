"""The kit: all that the check runs, in a folder that can be copied to a host with no compiler."""

import os
import re
import shutil
from pathlib import Path

from benchmark import machine
from benchmark.machine import BenchError

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / "build-gpu"
KIT = BUILD / "kit"
TESTS = ("device_paths_test", "device_with_server")
FILES = ("stoker", "libstoker.so", *(f"tests/{test}" for test in TESTS))
STAND_INS = ("stand-ins/libcuda.so.1", "stand-ins/libcufile.so.0")
# These belong to the host's C library, which must be no older than the builder's.
OF_THE_HOST = re.compile(r"lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so|ld-linux")
PEER = "fastsafetensors>=0.5,<0.6"


def build() -> None:
    machine.run(REPOSITORY / "scripts/install-packages", "build", "cmocka")
    # Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
    linking = "-Wl,--disable-new-dtags"
    machine.run(
        *("cmake", "-S", REPOSITORY, "-B", BUILD, "-G", "Ninja", "-DSTOKER_TESTS=ON"),
        "-DCMAKE_BUILD_RPATH=$ORIGIN/lib;$ORIGIN/../lib",
        *(f"-DCMAKE_{kind}_LINKER_FLAGS={linking}" for kind in ("EXE", "SHARED")),
    )
    jobs = len(os.sched_getaffinity(0))
    machine.run("ninja", "-C", BUILD, f"-j{jobs}", "stoker", "libstoker", *TESTS)


def gather() -> None:
    for folder in ("lib", "tests", "stand-ins"):
        shutil.rmtree(KIT / folder, ignore_errors=True)
        (KIT / folder).mkdir(parents=True)
    for name in FILES + STAND_INS:
        machine.run("strip", "--strip-debug", "-o", KIT / name, BUILD / name)
    needed = machine.run("ldd", *(BUILD / name for name in FILES))
    for name, path in set(re.findall(r"(\S+) => (/\S+)", needed)):
        if not OF_THE_HOST.match(name):
            shutil.copyfile(path, KIT / "lib" / name)


def fetch_peer(python: str, version: str | None) -> str | None:
    """Why fastsafetensors could not be added, or None."""
    site = KIT / "site"
    if (site / "fastsafetensors").is_dir() and not version:
        return None
    options = ["--no-deps", "--only-binary=:all:", "--no-compile", "--upgrade", "--retries=0"]
    options += [f"--python-version={version}"] if version else []
    try:
        machine.run(python, "-m", "pip", "install", *options, "--target", site, PEER)
    except (BenchError, OSError) as error:
        return f"fastsafetensors was not installed: {str(error).splitlines()[-1]}"
    return None


def check_complete(kit: Path) -> None:
    for name in FILES:
        if not (kit / name).is_file():
            raise BenchError(f'{kit} has no {name}: make it with make gpu-check ARGS="--prepare"')
