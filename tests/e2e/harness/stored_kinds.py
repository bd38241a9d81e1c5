"""Which kinds of record a stopped store holds, read as docs/format.md describes them.

A kind is a pair such as ("tier_row_kind", "Q") or ("checkpoint_state", 3). Where the server has an
enum for it, the first member is that enum's name.
"""

import re
import struct

from .environment import REPOSITORY
from .stopped import contents

BRANCH, OVERFLOWS, NO_PAGE = 1, 1, 2**64 - 1
LINK_KEY_SIZE = 8 + 480 + 1
ENUMS = [
    "index_table",
    "tier_row_kind",
    "shrink_row_kind",
    "row_kind",
    "file_kind",
    "blob_codec",
    "tensor_kind",
    "checksum_kind",
    "checkpoint_state",
    "checkpoint_flag",
    "marker_kind",
]
LETTERED = {"tier": "tier_row_kind", "shrink": "shrink_row_kind", "access_keys": "row_kind"}


def read_index(path):
    """The rows of an LMDB file by table and key, without their checksums."""
    data = path.read_bytes()
    (page_size,) = struct.unpack_from("<I", data, 40)

    def walk(page):
        if page == NO_PAGE:
            return
        start = page * page_size
        flags, lower = struct.unpack_from("<HH", data, start + 10)
        for (offset,) in struct.iter_unpack("<H", data[start + 16 : start + lower]):
            size, node_flags, key_size = struct.unpack_from("<IHH", data, start + offset)
            at = start + offset + 8 + key_size
            key = data[at - key_size : at]
            if flags & BRANCH:
                yield from walk(node_flags << 32 | size)
                continue
            if node_flags & OVERFLOWS:
                at = struct.unpack_from("<Q", data, at)[0] * page_size + 16
            yield key, data[at : at + size]

    heads = [struct.unpack_from("<QQQ", data, start + 128) for start in (0, page_size)]
    root = max(heads, key=lambda head: head[2])[0]
    return {
        name.decode(): {key: row[:-4] for key, row in walk(struct.unpack_from("<Q", table, 40)[0])}
        for name, table in walk(root)
    }


def number(data, at, size):
    return int.from_bytes(data[at : at + size], "big")


def bits(name, flags):
    return {(name, 1 << bit) for bit in range(16) if flags >> bit & 1}


def kinds_of_bucket(value):
    at = 21
    while at < len(value):
        size = number(value, at, 2)
        yield "setting", value[at + 2 : at + 2 + size].decode()
        at += 2 + size + 4 + number(value, at + 2 + size, 4)


def kinds_of_name(space, value):
    yield "space", space
    if space == 0:
        kind = value[45] & 127
        yield from (("checksum_kind", kind), ("composite", value[45] >> 7))
        at = 46 + (0, 4, 4, 8, 20, 32, 16)[kind]
        at += 2 + number(value, at, 2)
        at += 2 + number(value, at, 2)
        yield "mark", number(value, at, 1)
    elif space == 2:
        yield "pending", value[1]
    elif space == 4:
        yield from (("checkpoint_state", value[1]), ("marker_kind", value[2]))
        yield from bits("checkpoint_flag", number(value, 3, 2))
    elif space == 5:
        yield "extra", value[1]


def kinds_of_blob(drives, value):
    codec, _, stored_size, crc, _, _, kind, drive, file, offset = struct.unpack_from(
        ">BIIBBBBHQI", value, 9
    )
    yield from (("blob_codec", codec), ("block_checksum", crc), ("file_kind", kind))
    yield "blob", f"codec {codec} in file kind {kind}"
    if codec != 1:
        return
    name = f"blobs/{file >> 8 & 255:02x}/{file:016x}" if kind == 1 else f"packs/{file:016x}"
    frames = contents(drives[drive] / name)[offset : offset + stored_size]
    while frames:
        yield from (("tensor_kind", frames[6] & 15), ("phase", min(frames[6] >> 4, 1)))
        yield from (("plane", frames[7] >> 2 * plane & 3) for plane in range(4))
        frames = frames[int.from_bytes(frames[:3], "little") :]


def kinds_of_files(drive):
    for path in drive.iterdir():
        yield "file", path.name
    for kind, name in ((3, "cache.values"), (4, "cache.index")):
        if (drive / name).exists():
            yield "file_kind", kind
    yield "format", int(re.search(r"format (\d+)", (drive / "label").read_text())[1])
    for path in [*drive.glob("packs/*"), *drive.glob("blobs/*/*")]:
        for flags in re.findall(rb"STKB\x01(.)", contents(path), re.DOTALL):
            yield from bits("descriptor_flag", flags[0])


def kinds_in(drives):
    tables = read_index(drives[0] / "index/data.mdb")
    kinds = {("index_table", name) for name, rows in tables.items() if rows}
    kinds |= {("meta", key.decode()) for key in tables["meta"]}
    kinds |= {("document", key[8:].decode()) for key in tables["usage"] if key[8:]}
    for table, name in LETTERED.items():
        kinds |= {(name, chr(key[0])) for key in tables[table]}
    kinds |= {("rework", value[9]) for key, value in tables["tier"].items() if key[:1] == b"B"}
    for value in tables["buckets"].values():
        kinds.update(kinds_of_bucket(value))
    buckets = [number(value, 1, 8) for value in tables["buckets"].values()]
    linked = {number(v, 1, 8) for key, v in tables["names"].items() if len(key) == LINK_KEY_SIZE}
    for key, value in tables["names"].items():
        space = number(key, 0, 8)
        if len(key) == LINK_KEY_SIZE or space in linked:
            kinds.add(("name", "in segments"))
        else:
            kinds.update(kinds_of_name(space - max(id for id in buckets if id <= space), value))
    for key, value in tables["content"].items():
        kinds.add(("content", chr(key[8])))
        if key[8:] == b"B":
            kinds.update(kinds_of_blob(drives, value))
        elif len(value) > 2048:
            kinds.add(("content", "longer than half a page"))
    for drive in drives:
        kinds.update(kinds_of_files(drive))
    return kinds


def kinds_in_source():
    """Those that the server's source names."""
    source = "\n".join(path.read_text() for path in (REPOSITORY / "src").rglob("*.[ch]"))
    source = re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)

    def find(pattern, text=source):
        found = re.findall(pattern, text, re.DOTALL)
        assert found, f"src/ no longer has {pattern}: teach {__file__} its new form"
        return found

    kinds = {("meta", name) for name in find(r'#define META_\w+ STR\("(\w+)"\)')}
    kinds |= {("format", int(value)) for value in find(r"label_format_version = (\d+)")}
    kinds |= {("space", space) for space in range(int(find(r"bucket_space_count = (\d+)")[0]))}
    settings = find(r"struct bucket_setting settings\[\] = \{(.*?)\};")[0]
    kinds |= {("setting", name) for name in find(r'\{"([\w-]+)"', settings)}
    flags = find(r"descriptor_version = .*?\};")[0]
    kinds |= {("descriptor_flag", int(value, 0)) for value in find(r"flag_\w+ = (\w+)", flags)}
    for enum in ENUMS:
        value = -1
        members = find(rf"enum {enum} \{{(.*?)\}};")[0]
        for name, given in find(r"\b([A-Z][A-Z_0-9]+)(?: = ([^,]+))?,", members + ","):
            value = given[1] if given.startswith("'") else int(given, 0) if given else value + 1
            if enum == "index_table":
                kinds.add((enum, name.removeprefix("TABLE_").lower()))
            elif name != "MARKER_NONE":
                kinds.add((enum, value))
    return kinds
