"""Finds the checkpoint to resume from."""

from __future__ import annotations

import ctypes
import re
from collections import defaultdict

from ._library import Handle, encode, library
from .client import Client, Entry, as_folder, default_client
from .errors import NotFoundError, UnsupportedError

MARKER = re.compile(r"(__\d+)?\.metadata")
SHARD = re.compile(r"(__\d+)_\w+\.distcp", re.ASCII)
OF_DCP = "torch.distributed.checkpoint"


def _name(url: str) -> str:
    return url.rpartition("/")[2]


def _age(markers: list[Entry]) -> tuple[float, list[int], str]:
    """S3's times are whole seconds, so the numbers in the address break a tie."""
    numbers = [int(digits) for digits in re.findall("[0-9]+", markers[0].url)]
    return max(marker.modified for marker in markers), numbers, markers[0].url


def _is_complete(client: Client, folder: str, markers: list[str], shards: set[str]) -> bool:
    if ".metadata" in markers:
        markers = [".metadata"]
    else:  # each rank has its own
        ranks = {int(re.findall(r"\d+", name)[0]) for name in (*markers, *shards)}
        if len(markers) != max(ranks) + 1:
            return False
    for marker in markers:
        try:
            pickled = client.read(folder + marker).decode("latin-1")  # searched, and never run
        except NotFoundError:
            return False
        if OF_DCP not in pickled or any(one[0] not in shards for one in SHARD.finditer(pickled)):
            return False
    return True


def _latest_listed(client: Client, url: str) -> str | None:
    markers: dict[str, list[Entry]] = defaultdict(list)
    shards = []
    for entry in client.list(as_folder(url), recursive=True):
        if MARKER.fullmatch(name := _name(entry.url)):
            markers[entry.url.removesuffix(name)].append(entry)
        elif SHARD.fullmatch(name):
            shards.append(entry.url)
    for folder in sorted(markers, key=lambda folder: _age(markers[folder]), reverse=True):
        inside = {_name(shard) for shard in shards if shard.startswith(folder)}
        if _is_complete(client, folder, [_name(one.url) for one in markers[folder]], inside):
            return folder.removesuffix("/")
    return None


def latest_checkpoint(url: str, *, client: Client | None = None) -> str | None:
    """The address of the newest complete checkpoint under `url`, or None if there is none.

    Where the server does not keep track of checkpoints, the folder is listed.
    """
    client = client or default_client()
    found = Handle(library().stoker_free)
    try:
        library().stoker_latest_checkpoint(client._handle, encode(url), found.pointer)
    except UnsupportedError:
        return _latest_listed(client, url)
    except NotFoundError:
        # This raises for a mistyped bucket, which must not start a job from scratch.
        next(client.list(as_folder(url)), None)
        return None
    return ctypes.string_at(found.pointer).decode().removesuffix("/")
