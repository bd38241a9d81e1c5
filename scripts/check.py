"""Runs the checks behind `make test` and `make lint`, and counts them.

A failure stops only what depends on it. The last line is `N passed, N failed`, where each test case
counts once, and so does each build and each linter.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from xml.etree import ElementTree

import fuzz

CORES = len(os.sched_getaffinity(0))
TESTERS = min(2 * CORES, 8)  # two for each core, as many tests wait for a time-out or a sync
UNIT_TIMEOUT_S = 300
CLANG_VERSION = 14
# Steps spent on one function. The default, 225,000, makes the analyzer the slowest check by far.
# `make soak` lets it go deeper.
ANALYZER_STEPS_MAX = int(os.environ.get("STOKER_SOAK_STEPS", "4000"))
LOWEST_PRIORITY = 19
OPTIMISED, SANITIZED, THREADED = Path("build"), Path("build-sanitize"), Path("build-tsan")
USUAL_PARTS = ("lint", "unit", "fuzz", "e2e")
PARTS = (*USUAL_PARTS, "races")  # `make soak` runs the last
RACING_TESTS = ("tests/e2e/test_consistency.py", "tests/e2e/test_tier_races.py")
RACING_UNIT_TEST = "tests/kv_race_test"
TOOLS = {
    "lint": ["lint"],
    "e2e": [
        "python",
        "model",
        "clients",
        "garage",
        "valkey",
        "prometheus",
        "gpt2",
        "nvidia",
        "orbax",
        "wheel",
    ],
    "races": ["python", "garage"],
}

Command = Sequence[str | Path]
Item = TypeVar("Item")


@dataclass
class Result:
    counts: Counter[str] = field(default_factory=Counter)
    output: str = ""  # why it failed or was skipped

    def __add__(self, other: "Result") -> "Result":
        return Result(self.counts + other.counts, self.output + other.output)

    @property
    def failed(self) -> bool:
        return self.counts["failed"] > 0

    def __str__(self) -> str:
        skipped = f", {self.counts['skipped']} skipped" if self.counts["skipped"] else ""
        return f"{self.counts['passed']} passed, {self.counts['failed']} failed{skipped}"


Work = Callable[[], Result]


def one(outcome: str, output: str = "") -> Result:
    return Result(Counter([outcome]), output)


def unavailable(reason: str) -> Result:
    return one("failed" if os.environ.get("CI") == "true" else "skipped", reason + "\n")


def execute(command: Command, timeout_s: int | None = None) -> tuple[bool, str]:
    """Whether the command succeeded, and all that it printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            status = subprocess.call(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=timeout_s
            )
            ending = f"{command[0]} ended with status {status}\n" if status else ""
        except (OSError, subprocess.TimeoutExpired) as error:
            ending = f"{error}\n"
        log.seek(0)
        return not ending, log.read() + ending


def check(*command: str | Path) -> Result:
    passed, output = execute(command)
    return one("passed") if passed else one("failed", output)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int = CORES
) -> Result:
    with ThreadPoolExecutor(at_once) as pool:
        return sum(pool.map(work, items), Result())


def c_files(pattern: str) -> list[Path]:
    """The largest first, so that no core is left with a long one at the end."""
    files = [
        file for top in ("src", "client", "tests", "examples") for file in Path(top).rglob(pattern)
    ]
    return sorted(files, key=lambda file: -file.stat().st_size)


def configure(folder: Path, *options: str) -> Result:
    return check("cmake", "-S", ".", "-B", folder, "-G", "Ninja", *options)


def configure_sanitized() -> Result:
    options = "-DSTOKER_SANITIZE=address,undefined", "-DSTOKER_TESTS=ON", "-DSTOKER_WERROR=ON"
    return configure(SANITIZED, *options)


def build_sanitized() -> Result:
    result = configure_sanitized()
    return result if result.failed else check("ninja", "-C", SANITIZED, "-k", "0")


def build_optimised(target: str) -> Result:
    # Some of GCC's warnings need -O2. A user's own build is not made to fail on them.
    strict = "ON" if os.environ.get("CI") == "true" else "OFF"
    result = configure(OPTIMISED, f"-DSTOKER_WERROR={strict}")
    return result if result.failed else check("ninja", "-C", OPTIMISED, "-k", "0", target)


def build_threaded() -> Result:
    options = (
        "-DSTOKER_SANITIZE=thread",
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1",
        "-DSTOKER_TESTS=ON",
    )
    result = configure(THREADED, *options)
    targets = "stoker", RACING_UNIT_TEST
    return result if result.failed else check("ninja", "-C", THREADED, "-k", "0", *targets)


def run_fuzzer(name: str) -> Result:
    passed, output = fuzz.run(name)
    return one("passed") if passed else one("failed", output)


def build_fuzzers() -> Result:
    if not shutil.which("clang"):
        return unavailable("needs clang with libFuzzer")
    configuring, building = fuzz.build_commands()
    result = check(*configuring)
    return result if result.failed else check(*building)


def with_clang(name: str, work: Callable[[str], Result]) -> Result:
    for program in filter(shutil.which, (f"{name}-{CLANG_VERSION}", name)):
        if f"version {CLANG_VERSION}." in execute([program, "--version"])[1]:
            return work(program)
    return unavailable(f"needs {name} {CLANG_VERSION}: other versions judge the code differently")


def clang_format(program: str) -> Result:
    return check(program, "--dry-run", "--Werror", *c_files("*.[ch]"))


def clang_tidy(program: str) -> Result:
    budget = "-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={ANALYZER_STEPS_MAX}"
    command = [program, "--quiet", f"-p={SANITIZED}"]
    command += [f"--extra-arg={word}" for word in budget]
    result = in_parallel(lambda file: check(*command, file), c_files("*.c"))
    return one("failed" if result.failed else "passed", result.output)


def count_cmocka(passed: bool, output: str) -> Result:
    """A case that began and never ended has failed, and so has a program that leaks at its exit."""
    began, ok = (len(re.findall(rf"\[ +{word} +\] ", output)) for word in ("RUN", "OK"))
    skipped = sum(map(int, re.findall(r"\[  SKIPPED \] (?:\S+: )?(\d+) test", output)))
    failed = max(began - ok - skipped, int(not passed or not began))
    notes = "".join(sorted(set(re.findall(r"\[  SKIPPED \] \w+\n", output))))
    return Result(Counter(passed=ok, failed=failed, skipped=skipped), output if failed else notes)


def run_cmocka(program: Path) -> Result:
    return count_cmocka(*execute([program], UNIT_TIMEOUT_S))


def unit_test(source: Path) -> Result:
    return run_cmocka(SANITIZED / "tests" / f"{source.parent.name}_{source.stem}")


def count_junit(passed: bool, report: Path) -> Result:
    counts: Counter[str] = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        tags = {child.tag for child in case}
        good = "skipped" if "skipped" in tags else "passed"
        counts["failed" if tags & {"failure", "error"} else good] += 1
    counts["failed"] = max(counts["failed"], int(not passed))
    return Result(counts)


def pytest(build: Path, markers: str, *files: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [".tools/python/bin/python", "-m", "pytest", "-q", f"--junitxml={report}"]
        command += ["-m", markers, "-n", str(TESTERS), "--dist=loadgroup", *files]
        status = subprocess.call(command, env={**os.environ, "STOKER_BINARY": f"{build}/stoker"})
        return count_junit(status == 0, report)


def linters() -> dict[str, Work]:
    return {
        "layers": lambda: check(sys.executable, "scripts/check_layers.py"),
        "unused code": lambda: check(sys.executable, "scripts/check_unused.py"),
        "syncs": lambda: check(sys.executable, "scripts/remove_syncs.py", "--check-list"),
        "clang-format": lambda: with_clang("clang-format", clang_format),
        "ruff format": lambda: check(".tools/lint/bin/ruff", "format", "--diff"),
        "ruff check": lambda: check(".tools/lint/bin/ruff", "check"),
        "mypy": lambda: check(".tools/lint/bin/mypy"),
    }


def lower_priority() -> None:
    """Of this thread, and of the threads and processes that it starts."""
    os.nice(LOWEST_PRIORITY)


class Run:
    """Tests run in the foreground. Beside them one thread installs tools, and one builds and lints
    in the time that they leave a core idle. Only the foreground prints."""

    def __init__(self) -> None:
        self.total = Result()
        self.failures: list[str] = []
        self.installer = ThreadPoolExecutor(1)
        self.idler = ThreadPoolExecutor(1, initializer=lower_priority)
        self.begun: dict[str, Future[Result]] = {}

    def step(self, name: str, work: Work) -> bool:
        """Whether it passed. The time is how long the foreground spent on it, or waited for it."""
        print(f"== {name}", flush=True)
        started = time.monotonic()
        result = work()
        print(f"{result.output}   {result} in {time.monotonic() - started:.0f} s", flush=True)
        self.total += result
        if result.failed:
            self.failures.append(name)
        return not result.failed and not result.counts["skipped"]

    def collect(self, name: str) -> bool:
        """Waits for a step of the background. False if it failed, or was never wanted."""
        return name in self.begun and self.step(name, self.begun.pop(name).result)

    def begin_installs(self, parts: Sequence[str]) -> None:
        for tool in dict.fromkeys(tool for part in parts for tool in TOOLS.get(part, [])):
            job = self.installer.submit(check, "scripts/install-tools", tool)
            self.begun[f"install {tool}"] = job

    def begin_idle_work(self, parts: Sequence[str]) -> None:
        steps: dict[str, Work] = {}
        if "lint" in parts and self.collect("install lint"):
            steps |= linters()
        if "e2e" in parts:
            steps["build"] = lambda: build_optimised("stoker")
        if "races" in parts:
            steps["build with TSan"] = build_threaded
        if "fuzz" in parts:
            steps["build the fuzzers"] = build_fuzzers
        if "lint" in parts and self.step("configure clang-tidy", configure_sanitized):
            steps["clang-tidy"] = lambda: with_clang("clang-tidy", clang_tidy)
        self.begun |= {name: self.idler.submit(work) for name, work in steps.items()}

    def everything(self, parts: Sequence[str]) -> None:
        self.begin_installs(parts)
        sanitized = ("unit" in parts or "e2e" in parts) and self.step(
            "build with ASan and UBSan", build_sanitized
        )
        if "e2e" in parts:  # also the tests of the sanitized server load it
            self.step("build libstoker", lambda: build_optimised("libstoker"))
        self.begin_idle_work(parts)
        if "unit" in parts and sanitized:
            self.step("unit tests", lambda: in_parallel(unit_test, c_files("*_test.c"), TESTERS))

        python = self.collect("install python")
        for tool in TOOLS["e2e"]:
            self.collect(f"install {tool}")
        if python and sanitized and "e2e" in parts:
            markers = "not soak and not unsanitized"
            self.step("end to end, with ASan and UBSan", lambda: pytest(SANITIZED, markers))
        if self.collect("build") and python:
            self.step("end to end", lambda: pytest(OPTIMISED, "not soak and unsanitized"))
        if self.collect("build with TSan"):
            self.step("cache races, with TSan", lambda: run_cmocka(THREADED / RACING_UNIT_TEST))
            if python:
                self.step("races, with TSan", lambda: pytest(THREADED, "not soak", *RACING_TESTS))
        if self.collect("build the fuzzers"):
            self.step("fuzzers", lambda: in_parallel(run_fuzzer, fuzz.names()))
        for name in list(self.begun):
            self.collect(name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="|".join(PARTS), help="by default all but races"
    )
    parts = parser.parse_args().parts or USUAL_PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    os.chdir(Path(__file__).resolve().parent.parent)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for all of clang-tidy
    # Many container images set it. Every Python process would then compile its imports anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    os.environ.setdefault("TSAN_OPTIONS", "atexit_sleep_ms=0")
    run = Run()
    run.everything(parts)
    if run.failures:
        print(f"\nFailed: {'; '.join(run.failures)}")
    print(f"\n{run.total}")
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
