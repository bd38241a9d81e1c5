"""The tensor codec beside ZipNN and zstd, on one core and on real weights."""

import json
import os
import sys

from . import machine
from .machine import SCRIPTS, TOOLS
from .runs import MIB, Runner
from .table import Table, Target, quotient

STOKER, ZIPNN, ZSTD = "Stoker", "ZipNN", "zstd -3"
SIZE_MIB = 96
# Freed memory is kept and used again, so that no codec's time is that of page faults.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * MIB), "MALLOC_TRIM_THRESHOLD_": str(1024 * MIB)}


def new_table() -> Table:
    return Table(
        [STOKER, ZIPNN, ZSTD],
        {
            "vs ZipNN": lambda figure: quotient(figure, STOKER, ZIPNN),
            "vs zstd": lambda figure: quotient(figure, STOKER, ZSTD),
        },
        "One core. Stoker's times include a CRC32C of the data; the others check nothing.",
    )


def run(runner: Runner, table: Table, scale: float) -> None:
    print("Codecs: installing the models and ZipNN, and measuring", file=sys.stderr, flush=True)
    machine.run(SCRIPTS / "install-tools", "python", "model", "smollm2", "whisper", "zipnn")
    build = runner.programs.stoker.parent
    machine.run("ninja", "-C", build, "tensor_codec")
    output = machine.run(
        *(TOOLS / "python/bin/python", SCRIPTS / "time_codecs.py"),
        *(build / "libtensor_codec.so", TOOLS, str(max(1, round(SIZE_MIB * scale)))),
        env={**os.environ, **KEEP_MEMORY, "PYTHONPATH": str(TOOLS / "zipnn")},
    )
    for name, unit, column, value in json.loads(output):
        table.cell(name, unit, column, lower_is_better=unit == "% of size").samples.append(value)
    table.aim("BF16, SmolLM2", "% of size", Target(STOKER, 70, at_most=True))
    table.aim("BF16, SmolLM2", "decode GB/s", Target(STOKER, 2))
