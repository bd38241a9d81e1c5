"""Writes a policy's file, as src/control/policy_file.c reads it."""

import json
import zlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .levers import LEVERS, Array
from .network import Network
from .window import FEATURES

FORMAT = 1


def pack(tensors: Mapping[str, NDArray[np.float32]], metadata: Mapping[str, str]) -> bytes:
    """A safetensors file with a checksum. The format's own library would order the metadata
    differently at each run."""
    header: dict[str, object] = {}
    data = b""
    for name, tensor in sorted(tensors.items()):
        offsets = [len(data), len(data) + 4 * tensor.size]
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.astype("<f4").tobytes()
    crc = zlib.crc32(metadata["tick_ms"].encode() + data)
    header = {"__metadata__": {**metadata, "crc32": str(crc)}, **header}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def export(
    network: Network, familiar_most: Array, tick_s: float, origin: Mapping[str, str]
) -> bytes:
    """`origin` says, for people, how the policy was made."""
    tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    metadata = {
        "stoker_policy": str(FORMAT),
        "tick_ms": str(round(tick_s * 1000)),
        "tokens": str(network.token_count),
        "layers": str(len(network.layers)),
        "features": " ".join(FEATURES),
        "levers": " ".join(f"{one.name}={one.least:.0f}..{one.most:.0f}" for one in LEVERS),
    }
    tensors["familiar_most"] = familiar_most.astype(np.float32)
    return pack(tensors, {**metadata, **origin})
