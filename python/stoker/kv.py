"""Puts and gets single tensors, such as blocks of a KV cache, compressed without loss."""

from __future__ import annotations

import math
import re

import torch

from . import _library as c
from ._library import encode, library
from ._tensors import copy, is_plain, place_of, type_of, usable_device, wait_for
from .client import Client, Report, default_client, reporting
from .errors import ChangedError, DamagedError, InvalidError, NotFoundError, TooSmallError

LABEL = re.compile(r"torch\.(\w+) \[((?:\d{1,18}(?:, \d{1,18})*)?)\]")
ATTEMPTS_MAX = 8  # at a value that keeps being replaced by larger ones


def _label(tensor: torch.Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape)}"


def put_tensor(
    url: str,
    tensor: torch.Tensor,
    *,
    overwrite: bool = True,
    client: Client | None = None,
    report: Report | None = None,
) -> None:
    """Stores the tensor with its type and shape. It is compressed where it lies."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.is_meta or not (is_plain(tensor) or is_plain(tensor := tensor.cpu())):
        raise InvalidError(f"only a plain, dense tensor can be put at {url}")
    if len(label := _label(tensor)) >= c.LABEL_SIZE:
        raise InvalidError(f"the tensor for {url} has too many dimensions: {tensor.dim()}")
    tensor = tensor.contiguous()
    described = c.Tensor(
        place=place_of(tensor),
        memory=tensor.data_ptr(),
        size=tensor.nbytes,
        type=type_of(tensor),
        label=label.encode(),
    )
    wait_for([described.place])
    handle, flags = (client or default_client())._handle, 0 if overwrite else c.IF_ABSENT
    with reporting(report) as one:
        library().stoker_put_tensor(handle, encode(url), described, flags, one)


def _typed(url: str, room: torch.Tensor, found: c.Tensor) -> torch.Tensor:
    label = found.label.decode(errors="replace")
    if parts := LABEL.fullmatch(label):
        dtype, shape = vars(torch).get(parts[1]), [int(n) for n in re.findall(r"\d+", parts[2])]
        if isinstance(dtype, torch.dtype) and math.prod(shape) * dtype.itemsize == found.size:
            return room[: found.size].view(dtype).view(shape)
    raise DamagedError(f"{url} has {found.size} bytes, and its label {label!r} does not fit them")


def _fetch(
    url: str, size: int, device: torch.device, client: Client, report: Report | None
) -> torch.Tensor:
    for _ in range(ATTEMPTS_MAX):
        room = torch.empty(size, dtype=torch.uint8, device=device)
        found = c.Tensor(place=place_of(room), memory=room.data_ptr(), size=size)
        wait_for([found.place])
        try:
            with reporting(report) as one:
                library().stoker_get_tensor(client._handle, encode(url), found, 0, one)
            return _typed(url, room, found)
        except TooSmallError:
            size = found.size
        except ChangedError:
            continue
    raise ChangedError(f"{url} was replaced during each of {ATTEMPTS_MAX} reads")


def get_tensor(
    url: str,
    device: torch.device | str | int = "cpu",
    *,
    out: torch.Tensor | None = None,
    client: Client | None = None,
    report: Report | None = None,
) -> torch.Tensor | None:
    """The tensor that was put at `url`, or None if there is none.

    `out`, which may be any view of the same type and shape, receives it and saves the request that
    asks for its size. After a miss or an error `out` is as it was.
    """
    device = usable_device(device) if out is None else out.device
    reachable = device if is_plain(torch.empty(0, device=device)) else torch.device("cpu")
    size = 0 if out is None else out.nbytes
    try:
        tensor = _fetch(url, size, reachable, client or default_client(), report)
    except NotFoundError as error:
        if ": NoSuchBucket: " in str(error):  # a mistyped cache must not look like a cold one
            raise
        return None
    if out is None:
        return tensor.to(device)
    if _label(tensor) != _label(out):
        kind = TooSmallError if tensor.nbytes > out.nbytes else InvalidError
        raise kind(f"{url} holds a {_label(tensor)}, and out is a {_label(out)}")
    copy(out.detach(), tensor)
    return out
