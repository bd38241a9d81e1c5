"""Saves or restores ResNet-50 and its Adam state with torch.distributed.checkpoint and s3fs.

    python examples/checkpoint.py save    s3://BUCKET/step-1 --digests saved.json
    python examples/checkpoint.py restore s3://BUCKET/step-1 --digests restored.json

Nothing here knows about Stoker: s3fs finds it through AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and
AWS_SECRET_ACCESS_KEY. `save` starts from the pretrained weights and takes a training step;
`restore` starts from random ones. Both write the SHA-256 of every tensor that each rank holds.
"""

import argparse
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.nn.parallel import DistributedDataParallel
from transformers import ResNetConfig, ResNetForImageClassification

RANKS = 2
BATCH_SHAPE = (2, 3, 224, 224)


def training_state(model: Any, optimizer: Any) -> dict[str, Any]:
    model_state, optimizer_state = get_state_dict(model, optimizer)
    return {"model": model_state, "optimizer": optimizer_state}


def train_and_save(source: str, address: str) -> dict[str, Any]:
    model = DistributedDataParallel(ResNetForImageClassification.from_pretrained(source).train())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)

    torch.manual_seed(dist.get_rank())
    images = torch.randn(BATCH_SHAPE)
    labels = torch.randint(model.module.config.num_labels, BATCH_SHAPE[:1])
    model(images, labels=labels).loss.backward()
    optimizer.step()
    # Each rank has batch statistics of its own, and a checkpoint keeps one copy of a tensor.
    for buffer in model.buffers():
        dist.broadcast(buffer, src=0)

    state = training_state(model, optimizer)
    dcp.save(state, checkpoint_id=address)
    return state


def restore(source: str, address: str) -> dict[str, Any]:
    config = ResNetConfig.from_pretrained(source)
    model = DistributedDataParallel(ResNetForImageClassification(config))
    optimizer = torch.optim.Adam(model.parameters())

    state = training_state(model, optimizer)
    dcp.load(state, checkpoint_id=address)
    set_state_dict(
        model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
    )
    return training_state(model, optimizer)


def digests(state: Any, name: str) -> dict[str, str]:
    if isinstance(state, torch.Tensor):
        return {name: hashlib.sha256(state.detach().numpy().tobytes()).hexdigest()}
    found: dict[str, str] = {}
    for key, value in state.items() if isinstance(state, dict) else ():
        found |= digests(value, f"{name}.{key}")
    return found


def run_rank(rank: int, options: argparse.Namespace, rendezvous: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=RANKS)
    action = train_and_save if options.action == "save" else restore
    state = action(options.model, options.address)

    of_ranks: list[Any] = [None] * RANKS
    dist.all_gather_object(of_ranks, digests(state, f"rank{rank}"))
    if rank == 0:
        merged = {name: digest for found in of_ranks for name, digest in found.items()}
        options.digests.write_text(json.dumps(merged, indent=1))
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["save", "restore"])
    parser.add_argument("address", help="s3://BUCKET/PREFIX")
    parser.add_argument("--model", default="microsoft/resnet-50", help="a hub name or a folder")
    parser.add_argument("--digests", type=Path, required=True, help="the JSON file to write")
    options = parser.parse_args()

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        arguments = options, f"{folder}/rendezvous"
        torch.multiprocessing.start_processes(run_rank, arguments, RANKS, start_method="fork")


if __name__ == "__main__":
    main()
