"""Moves weights, checkpoints, samples and KV cache between Stoker and PyTorch: docs/pytorch.md.

PyTorch is imported by the first use of a name that needs it.
"""

import importlib
from typing import TYPE_CHECKING

from .client import Client, Entry, Object, Report, default_client
from .errors import (
    ChangedError,
    DamagedError,
    DeniedError,
    DeviceError,
    Error,
    ExistsError,
    InvalidError,
    MissingTensorError,
    NoMemoryError,
    NoSpaceError,
    NotFoundError,
    OutOfRangeError,
    TooSmallError,
    UnavailableError,
    UnsupportedError,
)
from .latest import latest_checkpoint

_NEED_TORCH = {
    "StorageReader": "checkpoint_reader",
    "StorageWriter": "checkpoint_writer",
    "Sample": "dataset",
    "ShuffledDataset": "dataset",
    "get_tensor": "kv",
    "put_tensor": "kv",
    "Shard": "weights",
    "load_safetensors": "weights",
}

if TYPE_CHECKING:
    from .checkpoint_reader import StorageReader
    from .checkpoint_writer import StorageWriter
    from .dataset import Sample, ShuffledDataset
    from .kv import get_tensor, put_tensor
    from .weights import Shard, load_safetensors
else:

    def __getattr__(name):
        if name not in _NEED_TORCH:
            raise AttributeError(f"module 'stoker' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f".{_NEED_TORCH[name]}", __name__), name)
        return globals()[name]


__all__ = [
    "ChangedError",
    "Client",
    "DamagedError",
    "DeniedError",
    "DeviceError",
    "Entry",
    "Error",
    "ExistsError",
    "InvalidError",
    "MissingTensorError",
    "NoMemoryError",
    "NoSpaceError",
    "NotFoundError",
    "Object",
    "OutOfRangeError",
    "Report",
    "Sample",
    "Shard",
    "ShuffledDataset",
    "StorageReader",
    "StorageWriter",
    "TooSmallError",
    "UnavailableError",
    "UnsupportedError",
    "default_client",
    "get_tensor",
    "latest_checkpoint",
    "load_safetensors",
    "put_tensor",
]
