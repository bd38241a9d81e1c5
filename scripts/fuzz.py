"""Builds the fuzzers of tests/fuzz and runs each, by default for a fixed, seeded number of inputs.

With --seconds they start from a random seed and keep what they learn in build-fuzz/corpus. An input
that fails is saved in build-fuzz/found; `build-fuzz/fuzz/NAME FILE` runs it again.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SOURCES, BUILD = Path("tests/fuzz"), Path("build-fuzz")
QUICK_RUNS = 20_000
FEWER_QUICK_RUNS = {"policy": 1000}  # each of its inputs has a whole file parsed
INPUT_TIMEOUT_S = 20
# The long run's inputs pass the limit on a head, and the slices in which XML is parsed.
QUICK_INPUT_SIZE_MAX, LONG_INPUT_SIZE_MAX = 1024, 40_000


def names() -> list[str]:
    return sorted(file.stem.removesuffix("_fuzz") for file in SOURCES.glob("*_fuzz.c"))


def build_commands() -> list[list[str]]:
    options = ["-DCMAKE_C_COMPILER=clang", "-DSTOKER_FUZZ=ON", "-DSTOKER_WERROR=ON"]
    options += ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=-O1 -gline-tables-only"]
    configure = ["cmake", "-S", ".", "-B", str(BUILD), "-G", "Ninja", *options]
    return [configure, ["ninja", "-C", str(BUILD), "fuzzers"]]


def run(name: str, seconds: int = 0) -> tuple[bool, str]:
    """Whether the fuzzer found nothing, and what it printed."""
    (BUILD / "found").mkdir(exist_ok=True)
    command = [f"{BUILD}/fuzz/{name}", f"-artifact_prefix={BUILD}/found/{name}-", "-verbosity=0"]
    command += [f"-timeout={INPUT_TIMEOUT_S}", "-print_final_stats=1"]
    if (dictionary := SOURCES / f"{name}.dict").exists():
        command.append(f"-dict={dictionary}")
    if seconds:
        (corpus := BUILD / "corpus" / name).mkdir(parents=True, exist_ok=True)
        command += [f"-max_total_time={seconds}", f"-max_len={LONG_INPUT_SIZE_MAX}", str(corpus)]
    else:
        runs = FEWER_QUICK_RUNS.get(name, QUICK_RUNS)
        command += ["-seed=1", f"-runs={runs}", f"-max_len={QUICK_INPUT_SIZE_MAX}"]
    with tempfile.TemporaryDirectory() as seeds:
        for number, line in enumerate((SOURCES / f"{name}.seeds").read_bytes().splitlines()):
            Path(seeds, str(number)).write_bytes(line.decode("unicode_escape").encode("latin-1"))
        done = subprocess.run([*command, seeds], capture_output=True, text=True, errors="replace")
    return done.returncode == 0, done.stderr


def main() -> int:
    os.chdir(REPOSITORY)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names())}")
    parser.add_argument("--seconds", type=int, default=0, help="for each fuzzer")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names()):
        parser.error(f"unknown fuzzer: {', '.join(sorted(unknown))}")
    if any(map(subprocess.call, build_commands())):
        return 1

    def report(name: str) -> bool:
        passed, output = run(name, arguments.seconds)
        count = output.partition("number_of_executed_units:")[2].split()[:1] or ["no"]
        verdict = "passed" if passed else f"FAILED\n{output}"
        print(f"{name}, {count[0]} inputs: {verdict}", flush=True)
        return passed

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(report, arguments.names or names()))) else 1


if __name__ == "__main__":
    sys.exit(main())
