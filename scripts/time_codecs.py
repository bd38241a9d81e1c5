"""usage: time_codecs.py LIBRARY TOOLS MIB

Times the codecs in one process for benchmark/codec.py, and prints the rows of its table as JSON.
"""

import ctypes
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch
import zstandard
from benchmark.codec import STOKER, ZIPNN, ZSTD
from safetensors.torch import load_file
from zipnn import ZipNN

PIECE_BYTES, PASSES = 4 << 20, 5
KINDS = {torch.bfloat16: 1, torch.float16: 2, torch.float32: 3}


@dataclass
class Codec:
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def stoker(library: ctypes.CDLL, dtype: torch.dtype) -> Codec:
    size, pointer = ctypes.c_size_t, ctypes.c_void_p
    library.tensor_container_encode.restype = size
    library.tensor_container_decode.restype = ctypes.c_bool
    out, problem = (ctypes.create_string_buffer(count) for count in (2 * PIECE_BYTES, 1024))

    def encode(data: bytearray) -> memoryview:
        start = pointer(ctypes.addressof(ctypes.c_char.from_buffer(data)))
        stored = library.tensor_container_encode(KINDS[dtype], start, size(len(data)), out)
        return memoryview(out)[:stored]

    def decode(data: bytes) -> memoryview:
        logical = int.from_bytes(data[8:16], "little")
        if not library.tensor_container_decode(data, size(len(data)), out, size(logical), problem):
            sys.exit(problem.value.decode())
        return memoryview(out)[:logical]

    return Codec(encode, decode)


def codecs(library: ctypes.CDLL, dtype: torch.dtype) -> dict[str, Codec]:
    zipnn = ZipNN(bytearray_dtype=str(dtype).removeprefix("torch."), threads=1)
    return {
        STOKER: stoker(library, dtype),
        ZIPNN: Codec(zipnn.compress, zipnn.decompress),
        ZSTD: Codec(zstandard.ZstdCompressor(3).compress, zstandard.ZstdDecompressor().decompress),
    }


def weights(tools: Path) -> Iterator[tuple[str, torch.Tensor]]:
    def read(model: str) -> torch.Tensor:
        tensors = load_file(tools / model / "model.safetensors").values()
        return torch.cat([tensor.flatten() for tensor in tensors if tensor.is_floating_point()])

    yield "BF16, SmolLM2", read("smollm2")
    wide = read("whisper")
    if not torch.equal(wide.half().float(), wide):
        sys.exit("Whisper's weights are no longer FP16 numbers")
    yield "FP16, Whisper", wide.half()
    yield "FP32, ResNet-50", read("resnet-50")
    yield "FP16 as FP32, Whisper", wide


def cut(tensor: torch.Tensor, size_bytes: int) -> list[bytes]:
    """Pieces from all over the model."""
    pieces = tensor.view(torch.uint8).split(PIECE_BYTES)
    count = min(len(pieces), max(1, size_bytes // PIECE_BYTES))
    return [pieces[i * len(pieces) // count].numpy().tobytes() for i in range(count)]


def seconds(work: Callable[[Any], Any], piece: bytes | bytearray) -> float:
    began = time.perf_counter()
    work(piece)
    return time.perf_counter() - began


def compare(rivals: dict[str, Codec], pieces: list[bytes]) -> Iterator[tuple[str, str, float]]:
    total = sum(map(len, pieces))
    stored = {}
    for name, codec in rivals.items():
        # ZipNN changes its input, so each encoder gets a copy.
        stored[name] = [bytes(codec.encode(bytearray(piece))) for piece in pieces]
        if [bytes(codec.decode(piece)) for piece in stored[name]] != pieces:
            sys.exit(f"{name} decoded other bytes than it was given")
        yield "% of size", name, 100 * sum(map(len, stored[name])) / total
    times = defaultdict(list)
    for _ in range(PASSES):
        for name, codec in rivals.items():
            times["encode", name].append(sum(seconds(codec.encode, bytearray(p)) for p in pieces))
            times["decode", name].append(sum(seconds(codec.decode, p) for p in stored[name]))
    for (action, name), samples in times.items():
        yield f"{action} GB/s", name, total / median(samples) / 1e9


def main(library: str, tools: str, size_mib: str) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    rows = [
        (name, *row)
        for name, tensor in weights(Path(tools))
        for row in compare(
            codecs(ctypes.CDLL(library), tensor.dtype), cut(tensor, int(size_mib) << 20)
        )
    ]
    print(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
