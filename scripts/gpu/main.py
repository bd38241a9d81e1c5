"""Builds, starts a server, runs the checks of tests/ on the real GPU, and then measures it."""

import argparse
import contextlib
import ctypes
import dataclasses
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from benchmark import machine
from benchmark.machine import BenchError
from benchmark.stores import BUCKET, Programs, Stoker
from check import Result, Run, count_cmocka, one

from . import kit

TIMEOUT_S, CUFILE_TIMEOUT_S = 1800, 30
EXAMPLE = 'example: make gpu-check ARGS="--dir /mnt/nvme --model llama/model.safetensors"'
FIND_CUFILE = """
import glob, nvidia
print(*(path for top in nvidia.__path__ for path in glob.glob(top + "/*/lib/libcufile.so.0")))
"""
OPEN_CUFILE = """
import ctypes, sys
ctypes.CDLL("libcuda.so.1").cuInit(0)
code = ctypes.CDLL("libcufile.so.0").cuFileDriverOpen()
sys.exit(f"cuFileDriverOpen failed with {code}" if code else None)
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__, epilog=EXAMPLE)
    add = parser.add_argument
    add("--dir", type=Path, default=kit.BUILD, help="a folder on the drive to test")
    add("--python", default=sys.executable, help="a Python whose PyTorch has CUDA")
    add("--model", type=Path, help="a safetensors file to time; by default one is generated")
    add("--gib", type=float, default=4, help="the size of the generated model (4)")
    add("--no-speed", action="store_true", help="verify, and do not measure")
    add("--prepare", action="store_true", help="only make build-gpu/kit, which needs no GPU")
    add("--python-version", metavar="3.N", help="with --prepare: that of the GPU's host")
    add("--kit", type=Path, help="run this prepared kit, and neither build nor download")
    add("--stand-in", action="store_true", help="rehearse with the stand-ins and device=cpu")
    options = parser.parse_args()
    if not 0.001 <= options.gib <= 1024:
        parser.error("--gib must be from 0.001 to 1024")
    if options.model and not options.model.is_file():
        parser.error(f"--model: {options.model} is not a file")
    if not (python := shutil.which(options.python)):
        parser.error(f"--python: there is no program {options.python}")
    options.python = os.path.abspath(python)  # not resolved, or it would leave its environment
    return options


def describe_gpus() -> str:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise BenchError("no GPU: NVIDIA's driver (libcuda.so.1) is not installed") from None
    count, gpu, version = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if code := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        raise BenchError(f"no GPU: NVIDIA's driver answers with CUDA error {code}")
    if not count.value or cuda.cuDeviceGet(ctypes.byref(gpu), 0):
        raise BenchError("no GPU: NVIDIA's driver finds none")
    cuda.cuDeviceGetName(name := ctypes.create_string_buffer(256), len(name), gpu)
    cuda.cuDriverGetVersion(ctypes.byref(version))
    release = f"{version.value // 1000}.{version.value % 1000 // 10}"
    return f"{count.value} x {name.value.decode()}, with a driver for CUDA {release}"


def library_path(python: str, folder: Path) -> str:
    """Lets the C programs find the cuFile that came with PyTorch, if the system has none."""
    paths = [os.environ.get("LD_LIBRARY_PATH", "")]
    with contextlib.suppress(BenchError):
        if found := machine.run(python, "-c", FIND_CUFILE).split():
            (folder / "libcufile.so.0").symlink_to(found[0])
            paths.append(str(folder))
    return os.pathsep.join(filter(None, paths))


class Checks:
    def __init__(self, options: argparse.Namespace, files: Path, server: Stoker) -> None:
        self.options, self.files, self.server = options, files, server
        self.folder = server.folder
        hidden = ("AWS_", "STOKER_")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(hidden)}
        paths = [kit.REPOSITORY / "python", kit.REPOSITORY / "scripts", files / "site"]
        self.environment = inherited | {
            "AWS_ENDPOINT_URL": server.client.endpoint,
            "AWS_ACCESS_KEY_ID": server.access_key,
            "AWS_SECRET_ACCESS_KEY": server.secret_key,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "LD_LIBRARY_PATH": library_path(options.python, self.folder),
            "PYTHONPATH": os.pathsep.join(
                [*map(str, paths), *filter(None, [os.getenv("PYTHONPATH")])]
            ),
            "STOKER_LIBRARY": str(files / "libstoker.so"),
            "TMPDIR": str(self.folder),
        }
        if not options.stand_in:
            self.environment["STOKER_TEST_GPU"] = "1"

    def execute(self, *command: str | Path, timeout_s: int = TIMEOUT_S) -> tuple[bool, str]:
        try:
            done = subprocess.run(
                command,
                env=self.environment,
                cwd=self.folder,  # cuFile leaves its log here
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=timeout_s,
            )
        except subprocess.TimeoutExpired as error:
            said = (error.output or b"").decode(errors="replace")
            return False, f"{said}{command[0]} did not end in {timeout_s} s\n"
        except OSError as error:
            return False, f"{error}\n"
        ending = f"{command[0]} ended with status {done.returncode}\n" if done.returncode else ""
        return not ending, done.stdout.decode(errors="replace") + ending

    def open_cufile(self) -> Result:
        """In a process of its own, because it can hang or crash where it is not set up."""
        opened, output = self.execute(sys.executable, "-c", OPEN_CUFILE, timeout_s=CUFILE_TIMEOUT_S)
        if opened:
            return one("passed")
        self.environment |= {"STOKER_TEST_NO_CUFILE": "1", "STOKER_CUFILE": "off"}
        return one("skipped", f"going on without cuFile: {'; '.join(output.splitlines()[-2:])}\n")

    def in_c(self, name: str, *arguments: str | Path) -> Result:
        passed, output = self.execute(self.files / "tests" / name, *arguments)
        result = count_cmocka(passed, output)
        notes = dict.fromkeys(re.findall(r"^note: .+\n", output, re.MULTILINE))
        return result if result.failed else result + Result(output="".join(notes))

    def in_python(self, module: str, *arguments: str | Path) -> Result:
        device = "cpu" if self.options.stand_in else "cuda:0"
        python = self.options.python
        probe = f"import torch, safetensors.torch; torch.ones(1, device={device!r})"
        usable, output = self.execute(python, "-c", probe)
        if not usable:
            why = output.strip().splitlines()[-2:][0]
            return one("skipped", f"needs PyTorch for {device} and safetensors (--python): {why}\n")
        passed, output = self.execute(python, "-m", module, device, f"s3://{BUCKET}", *arguments)
        counts = Counter(re.findall(r"^(passed|failed|skipped) ", output, re.MULTILINE))
        counts["failed"] = max(counts["failed"], int(not passed))
        return Result(counts, output)

    def run(self, run: Run) -> None:
        drive, options = self.server.data, self.options
        if not options.stand_in:
            run.step("cuFile opens", self.open_cufile)
        run.step("paths and kernels", lambda: self.in_c("device_paths_test"))
        run.step("libstoker", lambda: self.in_c("device_with_server", BUCKET, drive))
        run.step("PyTorch", lambda: self.in_python("gpu.with_torch"))
        if not options.stand_in:
            with mock.patch.dict(
                self.environment, PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"
            ):
                run.step(
                    "PyTorch, with expandable segments", lambda: self.in_python("gpu.with_torch")
                )
        if not options.no_speed:
            model = ["--model", options.model.resolve()] if options.model else []
            run.step("speed", lambda: self.in_python("gpu.speed", f"--gib={options.gib}", *model))
        if run.failures and (log := self.folder / "cufile.log").exists():
            print(f"== the end of cufile.log\n{log.read_text(errors='replace')[-2000:]}")


def make_cache_bucket(server: Stoker) -> None:
    client = dataclasses.replace(server.client, bucket=f"{BUCKET}-kv")
    client.run("bucket", "set", client.bucket, "cache=1GiB")


def prepare(options: argparse.Namespace) -> Path:
    if options.kit:
        kit.check_complete(options.kit)
        return Path(options.kit).resolve()
    print("== build", flush=True)
    kit.build()
    kit.gather()
    if not options.no_speed and (why := kit.fetch_peer(options.python, options.python_version)):
        print(why)
    return kit.KIT


def check_everything(options: argparse.Namespace) -> int:
    if options.prepare:
        print(f"Copy the repository with {prepare(options)}, and give that folder to --kit.")
        return 0
    print("No GPU is used: this is a rehearsal." if options.stand_in else describe_gpus())
    files, run = prepare(options), Run()
    options.dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gpu-check-", dir=options.dir.resolve()) as folder:
        print(", ".join(f"{k} {v}" for k, v in machine.describe(Path(folder)).items()), flush=True)
        server = Stoker(Programs(files / "stoker", [], files), Path(folder))
        try:
            server.start()
            make_cache_bucket(server)
            Checks(options, files, server).run(run)
        finally:
            server.kill()
    if run.failures:
        print(f"\nFailed: {'; '.join(run.failures)}")
    print(f"\n{run.total}")
    return 1 if run.failures else 0


def main() -> int:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        return check_everything(options)
    except (BenchError, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        pass
    return 1
