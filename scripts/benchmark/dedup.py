"""What deduplication leaves on the drives of real weights, and how fast it goes."""

import json
import re
import struct
import subprocess
import sys
from dataclasses import replace

from .compression import MODEL, Meter, curl, stored_bytes
from .machine import SCRIPTS, BenchError
from .runs import MIB, Runner, say
from .stores import Stoker, Store
from .table import Table, Target

PART_SIZES = (5 * MIB, 8 * MIB, 50 * MIB)
TUNED_EVERY = 10
SHARE = "% of one copy"


def new_table() -> Table:
    return Table([Stoker.name], {}, "SmolLM2-135M in BF16. Speeds count the bytes of all objects.")


def upload(store: Store, url: str, data: bytes, part_size: int) -> None:
    file, answer = store.folder / "part", store.folder / "answer"
    curl(store, [{"url": f"{url}?uploads=", "request": "POST", "output": answer}])
    upload_id = re.findall("<UploadId>(.*)</UploadId>", answer.read_text())[0]
    for number, start in enumerate(range(0, len(data), part_size), 1):
        file.write_bytes(data[start : start + part_size])
        target = f"{url}?partNumber={number}&uploadId={upload_id}"
        curl(store, [{"url": target, "upload-file": file}])
    url += f"?uploadId={upload_id}"
    curl(store, [{"url": url, "output": answer}])
    parts = "".join(
        f"<Part><PartNumber>{number}</PartNumber>{etag}</Part>"
        for number, etag in enumerate(re.findall("<ETag>.*?</ETag>", answer.read_text()), 1)
    )
    file.write_text(f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>")
    curl(store, [{"url": url, "request": "POST", "upload-file": file}])


def fine_tuned(model: bytes) -> tuple[bytes, int]:
    """With a longer header, and other numbers in some tensors. Returns the size of those too."""
    header_size = 8 + struct.unpack_from("<Q", model)[0]
    header, data, changed = json.loads(model[8:header_size]), bytearray(model[header_size:]), 0
    header.pop("__metadata__", None)
    for tensor in list(header.values())[1::TUNED_EVERY]:
        start, end = tensor["data_offsets"]
        data[start:end] = data[start + 8 : end] + data[start : start + 8]
        changed += end - start
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data, changed


def shrink(store: Store, table: Table, name: str, files: list[bytes], *settings: str) -> None:
    bucket, before = re.sub("[^a-z]+", "-", name), stored_bytes(store)
    replace(store.client, bucket=bucket).make_bucket()
    urls = [f"http://{store.address}/{bucket}/{number}" for number in range(len(files))]
    for url, data, part_size in zip(urls, files, PART_SIZES, strict=False):
        upload(store, url, data, part_size)
    meter = Meter(store)
    store.client.run("bucket", "set", bucket, *settings)
    store.client.run("shrink", f"s3://{bucket}")
    meter.note(table, name, Stoker.name, sum(map(len, files)))
    share = (stored_bytes(store) - before) / len(files[0])
    table.cell(name, SHARE, Stoker.name, True).samples.append(100 * share)
    copy = store.folder / "copy"
    curl(store, [{"url": urls[-1], "output": copy}])
    if copy.read_bytes() != files[-1]:
        raise BenchError(f"{name}: the last file reads back differently")


def run(runner: Runner, table: Table, scale: float) -> None:
    install = [str(SCRIPTS / "install-tools"), "python", "smollm2"]
    if not MODEL.exists() and subprocess.run(install, stdout=sys.stderr).returncode:
        raise BenchError("could not install the model, which --dedup needs")
    model = MODEL.read_bytes()
    tuned, changed = fine_tuned(model)
    with runner.serving(Stoker) as store:
        say(store, "storing and deduplicating the model")
        shrink(store, table, "three uploads", [model] * 3, "dedup=on")
        shrink(store, table, "three uploads without a header", [model[8:]] * 3, "dedup=on")
        shrink(store, table, "base and tuned", [model, tuned], "dedup=on")
        shrink(store, table, "the same, compressed", [model, tuned], "dedup=on", "compress=on")
    for name in "three uploads", "three uploads without a header":
        table.aim(name, SHARE, Target(Stoker.name, 115, at_most=True))
    goal = 102 * (1 + changed / len(model))
    table.aim("base and tuned", SHARE, Target(Stoker.name, round(goal), at_most=True))
