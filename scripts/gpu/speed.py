"""Times loads, checkpoints and KV blocks on a device. docs/gpu.md has the method."""

import argparse
import importlib
import mmap
import re
import shutil
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from benchmark import machine

import stoker

from .with_torch import Tensors, attempt, describe, expect_same, setting

GIB = 1 << 30
ROUNDS = 3
LAYER_SHAPES = ((4096,), (1024, 4096), (4096, 4096), (4096, 4096), (14336, 4096))
KV_SHAPE = (2, 32, 16, 8, 128)  # 16 tokens of Llama 3 8B: 2 MiB
KV_BLOCKS_MAX, KV_THREADS = 256, 8
NVIDIA_FS_STATISTICS = Path("/proc/driver/nvidia-fs/stats")


def generate(path: Path, size: float, device: torch.device) -> None:
    tensors: Tensors = {}
    while size > 0:
        shape = LAYER_SHAPES[len(tensors) % len(LAYER_SHAPES)]
        tensor = (torch.randn(shape, device=device) / 50).bfloat16().cpu()
        tensors[f"weight.{len(tensors)}"] = tensor
        size -= tensor.nbytes
    safetensors.torch.save_file(tensors, path)


def mib_by_dma() -> int:
    try:
        found = re.search(r"readMiB=(\d+)", NVIDIA_FS_STATISTICS.read_text())
    except OSError:
        return 0
    return int(found[1]) if found else 0


class Race:
    def __init__(self, device: torch.device, bucket: str, model: Path) -> None:
        self.device, self.bucket, self.file = device, bucket, Path("model.safetensors").resolve()
        self.url = f"{bucket}/model.safetensors"
        if model.resolve() != self.file:  # the peers read from the same drive as the server
            shutil.copyfile(model, self.file)
        with self.file.open("rb") as file:
            whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        stoker.default_client().write(self.url, whole)
        # A copy, because pages that stay mapped cannot be evicted.
        self.model = {k: v.clone() for k, v in safetensors.torch.load_file(self.file).items()}
        self.size = sum(tensor.nbytes for tensor in self.model.values())
        self.peer_seconds: float | None = None

    def time(
        self, size: int, work: Callable[[], Any], check: Callable[[Any], None]
    ) -> tuple[float, str]:
        """One run to warm up and to check the result, then the median of cold ones."""
        check(work())
        seconds, cpu = [], []
        for _ in range(ROUNDS):
            machine.evict_files(Path.cwd())
            self.settle()
            started, used = time.perf_counter(), time.process_time()
            result = work()
            self.settle()
            seconds.append(time.perf_counter() - started)
            cpu.append(time.process_time() - used)
            del result
        median, gib = statistics.median(seconds), size / GIB
        return median, f"{gib / median:.2f} GiB/s, {statistics.median(cpu) / gib:.2f} CPU-s/GiB"

    def settle(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def time_load(self, work: Callable[[], Tensors]) -> tuple[float, str]:
        return self.time(self.size, work, lambda found: expect_same(found, self.model, self.device))

    def load_by_peer(self, without_gds: bool) -> str:
        opener = importlib.import_module("fastsafetensors").fastsafe_open

        def load() -> Tensors:
            with opener([str(self.file)], device=str(self.device), nogds=without_gds) as file:
                return {name: file.get_tensor(name) for name in self.model}

        seconds, words = self.time_load(load)
        self.peer_seconds = min(seconds, self.peer_seconds or seconds)
        return words

    def load_by_safetensors(self) -> str:
        def load() -> Tensors:
            found: Tensors = safetensors.torch.load_file(self.file, str(self.device))
            # On the host they are only mapped.
            return {k: v.clone() if v.is_cpu else v for k, v in found.items()}

        return self.time_load(load)[1]

    def load(self, *, local: bool = True, **variables: str) -> str:
        report, before = stoker.Report(), mib_by_dma()
        with setting(**variables), stoker.Client(local=local) as client:
            seconds, words = self.time_load(
                lambda: stoker.load_safetensors(self.url, self.device, client=client, report=report)
            )
        if self.peer_seconds:
            words += f", {self.peer_seconds / seconds:.2f}x fastsafetensors"
        if "cufile" in report.paths:
            words += f", {mib_by_dma() - before} MiB of DMA counted by nvidia-fs"
        return f"{words}, by {describe(report)}"

    def checkpoint(self, compress: bool) -> str:
        url = f"{self.bucket}/speed/step-1"
        state = {name: tensor.to(self.device, copy=True) for name, tensor in self.model.items()}

        def save() -> None:
            writer = stoker.StorageWriter(url, compress_on_bus=compress)
            dcp.save(state, storage_writer=writer, no_dist=True)

        def load() -> Tensors:
            dcp.load(state, storage_reader=stoker.StorageReader(url), no_dist=True)
            return state

        saved = self.time(self.size, save, lambda _: None)[1]
        for tensor in state.values():
            tensor.zero_()
        return f"save {saved}; load {self.time_load(load)[1]}"

    def kv(self, kernels: str) -> str:
        block = torch.randn(KV_SHAPE, device=self.device).bfloat16()
        count = min(KV_BLOCKS_MAX, max(KV_THREADS, self.size // block.nbytes))
        urls = [f"{self.bucket}-kv/{number}" for number in range(count)]
        outs = {url: torch.empty_like(block) for url in urls}

        def put() -> None:
            list(pool.map(lambda url: stoker.put_tensor(url, block), urls))

        def get() -> None:
            list(pool.map(lambda url: stoker.get_tensor(url, out=outs[url]), urls))

        def check(_: None) -> None:
            expect_same(outs, dict.fromkeys(urls, block), self.device)

        with setting(STOKER_KERNELS=kernels), ThreadPoolExecutor(KV_THREADS) as pool:
            puts = self.time(count * block.nbytes, put, lambda _: None)[1]
            return f"put {puts}; get {self.time(count * block.nbytes, get, check)[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", type=torch.device)
    parser.add_argument("bucket")
    parser.add_argument("--gib", type=float, required=True)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # of DCP without a process group
    if not (model := options.model):
        generate(model := Path("model.safetensors"), options.gib * GIB, options.device)
    race = Race(options.device, options.bucket, model)
    print(f"{'A given' if options.model else 'A generated'} model of {race.size / GIB:.2f} GiB")

    try:
        importlib.import_module("fastsafetensors")
    except ImportError as error:
        print(f"skipped fastsafetensors: {error}")
    else:
        attempt("fastsafetensors", lambda: race.load_by_peer(without_gds=False))
        attempt("fastsafetensors with nogds", lambda: race.load_by_peer(without_gds=True))
    attempt("safetensors", race.load_by_safetensors)
    attempt("Stoker", race.load)
    attempt("Stoker with cuFile on", lambda: race.load(STOKER_CUFILE="on"))
    attempt("Stoker with cuFile off", lambda: race.load(STOKER_CUFILE="off"))
    attempt("Stoker over S3", lambda: race.load(local=False))
    attempt("DCP", lambda: race.checkpoint(compress=False))
    attempt("DCP, compressed on the bus", lambda: race.checkpoint(compress=True))
    attempt("KV blocks, coded by the kernels", lambda: race.kv("on"))
    attempt("KV blocks, coded by the host", lambda: race.kv("off"))


if __name__ == "__main__":
    main()
