"""The process that loads and saves a model for pytorch.py: one JSON line in, and one out.

It checks every tensor against the safetensors library's, outside the timing.
"""

import contextlib
import json
import os
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from runai_model_streamer import SafetensorsStreamer
from s3torchconnector import S3ClientConfig
from s3torchconnector.dcp import S3StorageReader, S3StorageWriter
from safetensors.torch import load_file

import stoker

from . import machine

Tensors = dict[str, torch.Tensor]


class Runner:
    def __init__(self, folder: Path, bucket: str) -> None:
        self.files = sorted(folder.glob("*.safetensors"))
        self.model_url, self.bucket = f"s3://{bucket}/model", bucket
        self.weights = {
            name: tensor.clone() for file in self.files for name, tensor in load_file(file).items()
        }
        self.size = sum(tensor.nbytes for tensor in self.weights.values())
        self.targets = {name: tensor.clone() for name, tensor in self.weights.items()}
        self.server_pid = 0
        self.results: dict[str, Any] = {}

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        def clocks() -> tuple[float, float, float]:
            return time.monotonic(), time.process_time(), machine.cpu_seconds(self.server_pid)

        before = clocks()
        yield
        spent = (b - a for a, b in zip(before, clocks(), strict=True))
        self.results = dict(zip(("seconds", "client_s", "server_s"), spent, strict=True))
        self.results["bytes"] = self.size

    def check(self, tensors: Tensors, expected: Tensors) -> None:
        def bits(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.reshape(-1).view(torch.uint8)

        if tensors.keys() != expected.keys() or not all(
            torch.equal(bits(tensors[name]), bits(expected[name])) for name in expected
        ):
            sys.exit("the tensors differ from the model's")

    def check_path(self, report: stoker.Report, local: bool) -> None:
        if ("local" in report.paths) != local:
            sys.exit(f"the reads took the wrong path: {report}")

    def upload(self) -> None:
        for file in self.files:
            stoker.Client().write(f"{self.model_url}/{file.name}", file.read_bytes())

    def load(self, local: bool) -> None:
        report = stoker.Report()
        with self.timed(), stoker.Client(local=local) as client:
            tensors = stoker.load_safetensors(self.model_url, client=client, report=report)
        self.check(tensors, self.weights)
        self.check_path(report, local)

    def load_rows(self, local: bool, rank: int, world_size: int) -> None:
        report, shard = stoker.Report(), stoker.Shard(rank, world_size)
        with stoker.Client(local=local) as client:
            tensors = stoker.load_safetensors(
                self.model_url, slices=shard, client=client, report=report
            )
        expected = dict(self.weights)
        for name, tensor in self.weights.items():
            if tensor.dim():
                each = -(-len(tensor) // world_size)
                expected[name] = tensor[rank * each : (rank + 1) * each]
        self.check(tensors, expected)
        self.check_path(report, local)
        asked = sum(tensor.nbytes for tensor in tensors.values())
        self.results = {"read_by_asked": report.bytes_moved / asked}

    def stream(self) -> None:
        with contextlib.ExitStack() as stack, self.timed():
            streamer = stack.enter_context(SafetensorsStreamer())
            streamer.stream_files([f"{self.model_url}/{file.name}" for file in self.files])
            tensors = dict(streamer.get_tensors())
        self.check(tensors, self.weights)

    def connector_options(self, url: str) -> dict[str, Any]:
        config = S3ClientConfig(force_path_style=True)
        return {"region": os.environ["AWS_REGION"], "path": url, "s3client_config": config}

    def save(self, step: int, connector_threads: int) -> None:
        """With no `connector_threads`, by the package."""
        url = f"s3://{self.bucket}/run/step-{step}"
        with self.timed():
            if connector_threads:
                options = self.connector_options(url)
                writer = S3StorageWriter(**options, thread_count=connector_threads)
            else:
                writer = stoker.StorageWriter(url, client=stoker.Client())
            dcp.save(self.weights, storage_writer=writer)

    def restore(self, step: int, connector_threads: int) -> None:
        url = f"s3://{self.bucket}/run/step-{step}"
        for tensor in self.targets.values():
            tensor.zero_()
        with self.timed():
            if connector_threads:
                reader = S3StorageReader(**self.connector_options(url))
            else:
                reader = stoker.StorageReader(url, client=stoker.Client())
            dcp.load(self.targets, storage_reader=reader)
        self.check(self.targets, self.weights)


def main() -> None:
    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever a library prints
    runner = Runner(Path(sys.argv[1]), sys.argv[2])
    for line in sys.stdin:
        call, runner.server_pid, arguments = json.loads(line)
        getattr(runner, call)(**arguments)
        print(json.dumps(runner.results), file=answers)


if __name__ == "__main__":
    main()
