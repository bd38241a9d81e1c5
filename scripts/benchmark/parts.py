"""The parts of the benchmark that one switch names, each with a table of its own."""

from collections.abc import Callable
from dataclasses import dataclass

from . import clones, codec, compression, dedup, pytorch, telemetry, train
from .peers import MinIO
from .runs import Runner
from .stores import Store
from .table import Table


@dataclass(frozen=True)
class Part:
    help: str
    new_table: Callable[[], Table]
    run: Callable[[Runner, Table, float], None]  # once for each repeat, with --scale
    peers: tuple[type[Store], ...] = ()  # installed before it runs


PARTS = {
    "train": Part(
        "how many ResNet-50 accelerators each store feeds", train.new_table, train.run, train.PEERS
    ),
    "codec": Part("the tensor codec beside ZipNN and zstd", codec.new_table, codec.run),
    "telemetry": Part("what telemetry costs 4 KiB GETs", telemetry.new_table, telemetry.run),
    "clones": Part("the time of a clone, alone and beside serving", clones.new_table, clones.run),
    "dedup": Part("what deduplication leaves of real weights", dedup.new_table, dedup.run),
    "compression": Part(
        "real weights, compressed beside plain", compression.new_table, compression.run
    ),
    "torch": Part("the Python package with a real model", pytorch.new_table, pytorch.run, (MinIO,)),
}
