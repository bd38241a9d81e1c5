"""usage: ranks.py FOLDER_URL SCRATCH. Saves and loads DTensors on real gloo ranks.

A program of its own, so that the ranks are forked from a process that has started no threads.
"""

import multiprocessing
import sys

import torch
import torch._dynamo  # DTensor needs it, and each rank would import it anew
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

import stoker

URL, SCRATCH = sys.argv[1:]
SHAPES = {"rows": (301, 1030), "columns": (64, 4099), "copies": (7, 5), "few": (1, 3)}


def whole(step):
    generator = torch.Generator().manual_seed(step)
    return {name: torch.randn(shape, generator=generator) for name, shape in SHAPES.items()}


def state(step, *placements):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    pairs = zip(whole(step).items(), placements, strict=True)
    model = {name: distribute_tensor(one, mesh, [where]) for (name, one), where in pairs}
    return {"model": model, "step": step}


def own(value):
    return {f"of {dist.get_rank()}": torch.full((3,), value + dist.get_rank())}


def save():
    placements = Shard(0), Shard(1), Replicate(), Shard(0)
    dcp.save(state(1, *placements), storage_writer=stoker.StorageWriter(f"{URL}/step-1"))
    changing = state(2, *placements)
    saving = dcp.async_save(changing, storage_writer=stoker.StorageWriter(f"{URL}/step-2"))
    changing["model"]["rows"].zero_()
    saving.result()

    writer, loaded = stoker.StorageWriter(f"{URL}-apart"), own(0)
    dcp.save(own(7), storage_writer=writer, use_collectives=False)
    dcp.load(loaded, storage_reader=stoker.StorageReader(f"{URL}-apart"))
    torch.testing.assert_close(loaded, own(7))


def load():
    for step, placements in (
        (1, (Shard(0), Shard(1), Shard(0), Shard(0))),
        (2, (Shard(1), Shard(0), Shard(1), Replicate())),
    ):
        loaded, reader = state(0, *placements), stoker.StorageReader(f"{URL}/step-{step}")
        dcp.load(loaded, storage_reader=reader)
        gathered = {name: one.full_tensor() for name, one in loaded["model"].items()}
        torch.testing.assert_close(gathered, whole(step), rtol=0, atol=0)
        assert loaded["step"] == step
        assert reader.report.bytes_asked < sum(one.nbytes for one in gathered.values()) / 2
    dataset = stoker.ShuffledDataset(["s3://any/key"] * 4)
    assert (dataset.rank, dataset.world_size) == (dist.get_rank(), 3)


def as_rank(work, rank, size):
    store = f"file://{SCRATCH}/{work.__name__}"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
    work()
    dist.barrier()
    dist.destroy_process_group()


def run(work, size):
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=as_rank, args=(work, rank, size)) for rank in range(size)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    assert [rank.exitcode for rank in ranks] == [0] * size


torch.set_num_threads(1)
run(save, 2)
run(load, 3)
