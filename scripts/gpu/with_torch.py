"""usage: python -m gpu.with_torch DEVICE s3://BUCKET

Checks the Python package on DEVICE. Each line that it prints starts with the outcome.
"""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from unittest import mock

import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

import stoker

Tensors = dict[str, torch.Tensor]


class SkipError(Exception):
    pass


@contextmanager
def setting(**variables: str) -> Iterator[None]:
    if variables.get("STOKER_CUFILE") == "on" and "STOKER_TEST_NO_CUFILE" in os.environ:
        raise SkipError("cuFile does not open")
    with mock.patch.dict(os.environ, variables):
        yield


def attempt(name: str, work: Callable[[], str | None]) -> None:
    try:
        said = work()
        print(f"passed  {name}{': ' + said if said else ''}", flush=True)
    except SkipError as reason:
        print(f"skipped {name}: {reason}", flush=True)
    except (Exception, dcp.CheckpointException):
        print(f"failed  {name}\n{traceback.format_exc()}", flush=True)


def expect_same(found: Mapping[str, torch.Tensor], wanted: Tensors, device: torch.device) -> None:
    assert found.keys() == wanted.keys()
    for name, tensor in wanted.items():
        assert found[name].device == device and found[name].dtype == tensor.dtype, name
        assert torch.equal(found[name].cpu(), tensor.cpu()), name


def describe(report: stoker.Report) -> str:
    return " and ".join(sorted(report.paths)) + (f" ({report.reason})" if report.reason else "")


def small_model() -> Tensors:
    return {
        "embedding": (torch.randn(5000, 1027) / 50).bfloat16(),
        "projection": torch.randn(1000, 513),
        "half": torch.randn(777, 1001).half(),
        "bias": torch.randn(13).bfloat16(),
        "ids": torch.arange(100_003),
        "scalar": torch.tensor(2.5),
        "empty": torch.empty(0, 4),
    }


class Checks:
    def __init__(self, device: torch.device, bucket: str) -> None:
        self.device, self.bucket, self.model = device, bucket, small_model()
        self.url = f"{bucket}/small.safetensors"
        stoker.default_client().write(self.url, safetensors.torch.save(self.model))

    def load(self, *, local: bool = True, **variables: str) -> str:
        report = stoker.Report()
        with setting(**variables), stoker.Client(local=local) as client:
            found = stoker.load_safetensors(self.url, self.device, client=client, report=report)
        expect_same(found, self.model, self.device)
        assert ("local" in report.paths) == local, report
        assert self.device.type == "cpu" or report.paths & {"cufile", "pinned"}, report
        return describe(report)

    def load_slices(self) -> None:
        names = ["embedding", "projection", "half"]
        for dim in (0, 1):
            found = stoker.load_safetensors(self.url, self.device, names, stoker.Shard(3, 8, dim))
            wanted = {name: self.model[name].chunk(8, dim)[3] for name in names}
            expect_same(found, wanted, self.device)

    def checkpoint(self, asynchronous: bool = False, compress: bool = False) -> str:
        url = f"{self.bucket}/run/step-{asynchronous:d}{compress:d}"
        state = {name: tensor.to(self.device) for name, tensor in self.model.items()}
        state["half"] = state["half"].T.contiguous().T  # saved and loaded by way of a copy
        writer = stoker.StorageWriter(url, compress_on_bus=compress)
        if asynchronous:
            dcp.async_save(state, storage_writer=writer, no_dist=True).result()
        else:
            dcp.save(state, storage_writer=writer, no_dist=True)
        found = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
        dcp.load(found, storage_reader=(reader := stoker.StorageReader(url)), no_dist=True)
        expect_same(found, self.model, self.device)
        return describe(reader.report)

    def kv(self) -> str:
        url, host, report = f"{self.bucket}/block", torch.device("cpu"), stoker.Report()
        block = torch.randn(2, 8, 16, 8, 128).bfloat16()
        for source, target in ((self.device, host), (host, self.device), (self.device,) * 2):
            stoker.put_tensor(url, block.to(source), report=report)
            expect_same({"block": stoker.get_tensor(url, target)}, {"block": block}, target)
        pages = torch.zeros(2, 3, *block.shape[1:], dtype=block.dtype, device=self.device)
        stoker.get_tensor(url, out=pages[:, 1])
        expect_same({"block": pages[:, 1]}, {"block": block}, self.device)
        assert report.bytes_s3 < 3 * block.nbytes * 0.8, report
        return f"{3 * block.nbytes / report.bytes_s3:.2f} times smaller"

    def after_queued_work(self) -> None:
        url, stream = f"{self.bucket}/sum", torch.Stream(self.device)
        with stream:
            total = torch.zeros(16 << 20, device=self.device)
            for _ in range(50):
                total += 1
        stoker.put_tensor(url, total[-1000:])
        found = stoker.get_tensor(url)
        assert found is not None and torch.all(found == 50)

    def in_a_forked_child(self) -> None:
        if not (child := os.fork()):
            try:
                stoker.default_client().read(self.url)
            except BaseException:
                os._exit(1)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        self.load()


def main() -> None:
    warnings.simplefilter("ignore")  # of DCP without a process group, and of fork
    torch.manual_seed(0)
    checks = Checks(torch.device(sys.argv[1]), sys.argv[2])
    attempt("load_safetensors", checks.load)
    attempt("load_safetensors with cuFile on", lambda: checks.load(STOKER_CUFILE="on"))
    attempt("load_safetensors with cuFile off", lambda: checks.load(STOKER_CUFILE="off"))
    attempt("load_safetensors over S3", lambda: checks.load(local=False))
    attempt("a rank's rows and columns", checks.load_slices)
    attempt("DCP save and load", checks.checkpoint)
    attempt("DCP, compressed on the bus", lambda: checks.checkpoint(compress=True))
    attempt("DCP async_save", lambda: checks.checkpoint(asynchronous=True))
    attempt("KV blocks", checks.kv)
    attempt("a put follows work on another stream", checks.after_queued_work)
    attempt("a forked child reads into host memory", checks.in_a_forked_child)


if __name__ == "__main__":
    main()
