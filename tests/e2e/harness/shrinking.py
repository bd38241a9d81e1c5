"""A bucket that shrinks, and safetensors files to put in it."""

import json
import struct

from .environment import require_model
from .faults import MIB, data_files, succeeded
from .support import wait_until
from .tiers import Tiered


class Shrinking(Tiered):
    def __init__(self, server, *settings):
        super().__init__(server)
        if settings:
            self.set(*settings)

    def shrink(self, prefix="", **options):
        return json.loads(self.command("shrink", prefix, "--json", **options).stdout)

    def upload(self, key, body, part_size):
        self.put_parts(key, [body[at : at + part_size] for at in range(0, len(body), part_size)])

    @property
    def space(self):
        response = self.server.raw().request("GET", f"/_stoker/buckets/{self.name}")
        return json.loads(succeeded(response).body)["space"]

    def await_stored(self, at_most):
        wait_until(lambda: self.space["stored_bytes"] <= at_most, "the bucket to shrink")


def bytes_on_drives(server):
    """The blobs' files, and the packs without the blank space that they have allocated ahead."""
    total = sum(data_files(server, "blobs").values())
    for path in data_files(server, "packs"):
        with path.open("rb") as file:
            while piece := file.read(MIB).rstrip(b"\0"):
                total += len(piece)
    return total


def real_tensors(size_max, model="resnet-50", tool="model", named=""):
    """Some tensors of a pretrained model, as (dtype, shape, bytes) by name."""
    tensors, room = {}, size_max
    with open(require_model(model, tool) / "model.safetensors", "rb") as file:
        header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
        header.pop("__metadata__", None)
        data_start = file.tell()
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            if named in name and end - start <= min(room, size_max / 8):
                file.seek(data_start + start)
                tensors[name] = (entry["dtype"], entry["shape"], file.read(end - start))
                room -= end - start
    return tensors


def safetensors_file(tensors, **metadata):
    header, offset = {"__metadata__": metadata}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [offset, offset + len(data)],
        }
        offset += len(data)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([struct.pack("<Q", len(text)), text, *(t[2] for t in tensors.values())])


def fine_tuned(tensors, every):
    """With other numbers in every so many large tensors. Returns the size of those too."""
    tuned, changed = dict(tensors), 0
    for name in [name for name in tensors if len(tensors[name][2]) > MIB / 16][::every]:
        dtype, shape, data = tensors[name]
        tuned[name] = (dtype, shape, data[8:] + data[:8])
        changed += len(data)
    return tuned, changed
