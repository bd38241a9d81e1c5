"""The control loop as its commands see it, and policies that always ask for the same."""

import json
import math
import re
import struct
import zlib

from .environment import REPOSITORY
from .faults import KIB, MIB, succeeded
from .support import wait_until

WIDTH, HIDDEN = 32, 64
RANGES = {
    "stripe_count": (1, 64),
    "stripe_bytes": (MIB, 64 * MIB),
    "dirty_share_percent": (5, 90),
    "save_room_percent": (0, 50),
    "readahead_bytes": (128 * KIB, 64 * MIB),
    "upload_concurrency": (1, 32),
}
MOST = {name: most for name, (_, most) in RANGES.items()}


def window_names(table):
    header = (REPOSITORY / "src/control/window.h").read_text()
    return re.findall(r'"(\w+)"', header.partition(f"#define {table}(X)")[2].partition("\n\n")[0])


def write_greedy_policy(path, knows_writes=True):
    """It asks for the MOST of every lever. It needs no PyTorch, whose import takes seconds."""
    measures = window_names("MEASURES")
    names = [*measures, *RANGES, *window_names("RHYTHMS")]
    features = len(names)
    shapes = {"center": [features], "scale": [features], "positions": [1, WIDTH]}
    for name, shape in {
        "embedding.": [WIDTH, features],
        "layers.0.norm1.": [WIDTH],
        "layers.0.norm2.": [WIDTH],
        "layers.0.self_attn.in_proj_": [3 * WIDTH, WIDTH],
        "layers.0.self_attn.out_proj.": [WIDTH, WIDTH],
        "layers.0.linear1.": [HIDDEN, WIDTH],
        "layers.0.linear2.": [WIDTH, HIDDEN],
        "norm.": [WIDTH],
        "hidden.": [HIDDEN, WIDTH],
        "output.": [len(RANGES), HIDDEN],
    }.items():
        shapes |= {f"{name}weight": shape, f"{name}bias": shape[:1]}
    values = {name: [0] * math.prod(shape) for name, shape in shapes.items()}
    values["output.bias"] = [100] * len(RANGES)
    values["familiar_most"] = [
        100 if knows_writes or name != "write_rate" else 0 for name in measures
    ]
    header, data = {}, b""
    for name, numbers in sorted(values.items()):
        start = len(data)
        data += struct.pack(f"<{len(numbers)}f", *numbers)
        shape = shapes.get(name, [len(numbers)])
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    header["__metadata__"] = {
        "stoker_policy": "1",
        "tick_ms": "250",
        "tokens": "1",
        "layers": "1",
        "features": " ".join(names),
        "levers": " ".join(f"{name}={least}..{most}" for name, (least, most) in RANGES.items()),
        "crc32": str(zlib.crc32(b"250" + data)),
    }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def ask(server, path):
    return json.loads(succeeded(server.raw().request("GET", f"/_stoker/{path}")).body)


def await_state(server, knobs=None, **members):
    """What `stoker controller show` says, once it has these members and knobs."""

    def matching():
        state = ask(server, "controller")
        fits = members.items() <= state.items() and (knobs or {}).items() <= state["knobs"].items()
        return fits and state

    return wait_until(matching, f"a controller with {members} and {knobs}")


def ticks_since(server, since):
    answer = ask(server, f"ticks?since={since}")
    return answer["ticks"] + (ticks_since(server, answer["next"]) if answer["more"] else [])


def await_ticks(server, count):
    """The next `count` ticks, or more."""
    since = ask(server, "ticks")["next"]
    wait_until(lambda: ask(server, "ticks")["next"] >= since + count, "ticks")
    return ticks_since(server, since)
