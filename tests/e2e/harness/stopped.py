"""A stopped store with objects of every kind, and ways to damage and inspect it."""

import contextlib
import hashlib
import json
import shutil
import struct
from pathlib import Path

from .server import Server, run_stoker
from .support import random_bytes

MIB = 1 << 20
PAGE = 4096
BUCKET = "data"
HEADERS = {"ContentType": "text/csv", "Metadata": {"origin": "test"}}


class Store:
    def __init__(self, folder, drives=2):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.drives = [self.folder / f"drive{number}" for number in range(drives)]
        self.objects = {}

    @property
    def index(self):
        return self.drives[0] / "index" / "data.mdb"

    @contextlib.contextmanager
    def serving(self):
        self.server = Server(self.folder, "--memory", "64MiB", drives=self.drives)
        self.server.log_path.unlink(missing_ok=True)
        try:
            with contextlib.closing(self.server.start().client()) as self.s3:
                yield self.s3
        finally:
            self.server.close()

    def put(self, key, size, seed=0, **options):
        self.objects[key] = random_bytes(size, f"{key}/{seed}")
        self.s3.put_object(Bucket=BUCKET, Key=key, Body=self.objects[key], **options)

    def delete(self, key):
        del self.objects[key]
        self.s3.delete_object(Bucket=BUCKET, Key=key)

    def upload(self, key, sizes, chosen):
        """Send parts of these sizes by number, and complete with the `chosen`, if any."""
        name = {"Bucket": BUCKET, "Key": key}
        name["UploadId"] = self.s3.create_multipart_upload(**name, **HEADERS)["UploadId"]
        bodies = {number: random_bytes(size, f"{key}/{number}") for number, size in sizes.items()}
        etags = {
            number: self.s3.upload_part(**name, PartNumber=number, Body=body)["ETag"]
            for number, body in bodies.items()
        }
        if chosen:
            parts = [{"PartNumber": number, "ETag": etags[number]} for number in chosen]
            self.s3.complete_multipart_upload(**name, MultipartUpload={"Parts": parts})
            self.objects[key] = b"".join(bodies[number] for number in chosen)
        return b"".join(bodies.values())

    def fill(self):
        with self.serving() as s3:
            s3.create_bucket(Bucket=BUCKET)
            for number in range(80):
                self.put(f"small/{number:03}", 10 + 37 * number, **HEADERS)
            self.put("small/000", 500, seed=1)
            self.put("empty", 0)
            self.put("long/" + "k" * 1000, 100)
            self.put("large/a", MIB + 5, **HEADERS)
            self.put("large/b", MIB + 77)
            self.upload("parts", {2: 5 * MIB, 3: 999, 7: 1000}, chosen=[2, 7])
        return self.without_index_copy()

    def without_index_copy(self):
        """The server takes one when it sees fit, and the tests need to know."""
        for drive in self.drives:
            shutil.rmtree(drive / "index-copy", ignore_errors=True)
        return self

    def copy(self, folder):
        """Without the space that packs have allocated ahead, which is slow to copy and search."""

        def copy_file(source, target):
            data = contents(source)
            if Path(source).parent.name == "packs":
                data = data[: data.rfind(b"STKB") + 2 * PAGE]
            Path(target).write_bytes(data)

        other = Store(folder, len(self.drives))
        other.objects = dict(self.objects)
        for source, target in zip(self.drives, other.drives, strict=True):
            shutil.copytree(source, target, copy_function=copy_file)
        return other

    def run(self, command, *flags, status=0):
        return json.loads(run_stoker(command, *self.drives, "--json", *flags, status=status).stdout)

    def check(self, *flags, status=0):
        return self.run("check", *flags, status=status)

    def repair(self, *flags, status=0):
        return self.check("--repair", *flags, status=status)

    def served(self):
        """Every object, as a server returns it."""
        with self.serving() as s3:
            keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=BUCKET).get("Contents", [])]
            raw = self.server.raw()
            return {key: raw.request("GET", f"/{BUCKET}/{quote(key)}").body for key in keys}

    def exported(self, *flags, status=0):
        """The same without a server."""
        target = self.folder / "exported"
        shutil.rmtree(target, ignore_errors=True)
        self.run("export", "--to", target, *flags, status=status)
        entries = [entry for entry in manifest(target) if entry["path"]]
        return {entry["key"]: (target / entry["path"]).read_bytes() for entry in entries}

    def data_files(self):
        return [
            path
            for drive in self.drives
            for pattern in ("packs/*", "blobs/*/*")
            for path in drive.glob(pattern)
        ]

    def find(self, key):
        """The file and the offset at which an object's bytes start."""
        for path in self.data_files():
            if (offset := contents(path).find(self.objects[key][:64])) >= 0:
                return path, offset
        raise AssertionError(f"{key} is not on the drives")

    def digest(self):
        paths = [path for drive in self.drives for path in drive.rglob("*") if path.is_file()]
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def quote(key):
    return "".join(f"%{byte:02X}" if chr(byte) != "/" else "/" for byte in key.encode())


def contents(path):
    """A file's bytes. Those of a pack end at the first MiB that is all zeros."""
    if Path(path).parent.name != "packs":
        return Path(path).read_bytes()
    pieces = []
    with open(path, "rb") as file:
        while (piece := file.read(MIB)) != bytes(len(piece)):
            pieces.append(piece)
    return b"".join([*pieces, piece[: 2 * PAGE]]) if pieces else b""


def manifest(folder):
    return [json.loads(line) for line in (folder / "_manifest.jsonl").read_bytes().splitlines()]


def keys_of(report, kind):
    return {finding.get("key") for finding in report["findings"] if finding["kind"] == kind}


def kinds_of(report):
    return {finding["kind"] for finding in report["findings"]}


def text_of(report):
    return "\n".join(finding["text"] for finding in report["findings"])


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset, bits=0x10):
    with open(path, "rb") as file:
        file.seek(offset)
        byte = file.read(1)[0]
    overwrite(path, offset, bytes([byte ^ bits]))


def zero_pages_with(path, needle):
    data = path.read_bytes()
    pages = [at for at in range(2 * PAGE, len(data), PAGE) if needle in data[at : at + PAGE]]
    assert pages
    for at in pages:
        overwrite(path, at, bytes(PAGE))


def crc32c(data, crc):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def row_of(table, key, value):
    return key + value + struct.pack(">I", crc32c(key + value, table))


def has_row(path, table, key, value):
    """A search of the index also finds the half-overwritten remains of rows, which this denies."""
    return row_of(table, key, value) in path.read_bytes()


def rewrite_row(path, table, key, old, new):
    """Give a row of the index another value of the same size, with a checksum that fits."""
    assert has_row(path, table, key, old)
    path.write_bytes(path.read_bytes().replace(row_of(table, key, old), row_of(table, key, new)))
