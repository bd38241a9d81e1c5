"""`compress=on` stores real weights smaller, and nothing that reads them can tell."""

import functools
import random
import shutil
import struct
import threading

import pytest

from harness import wait_until
from harness.environment import require, require_model
from harness.faults import BLOCK, KIB, MIB, data_files
from harness.shrinking import real_tensors, safetensors_file
from harness.stopped import BUCKET, HEADERS, Store, flip, keys_of, rewrite_row, text_of
from harness.support import in_background
from harness.tiers import Tiered, stop_and_check
from harness.volumes import SERVER_FLAGS

pytestmark = pytest.mark.takes_turns("io")

SLICE = 14 * MIB
SAVED_ROW = b"compression_saved"


@functools.cache
def model(size=None):
    """A safetensors file of GPT-2's layers cut to BF16, about that large, or all of SmolLM2."""
    if not size:
        return (require_model("smollm2", "smollm2") / "model.safetensors").read_bytes()
    return safetensors_file(
        {
            name: ("BF16", shape, memoryview(data).cast("H")[1::2].tobytes())
            for name, (_, shape, data) in real_tensors(2 * size, "gpt2", "gpt2", ".c_").items()
        }
    )


def weights(size, start=1):
    """With no header, and by default not even starting at a whole number."""
    return model(SLICE)[MIB + start : MIB + start + size]


def shrink(bucket):
    bucket.set("compress=on")
    return bucket.server.run_json("shrink", f"s3://{bucket.name}")


def blob_bytes(server):
    return sum(data_files(server, "blobs").values())


@pytest.fixture
def local(start_server):
    server = start_server(*SERVER_FLAGS)
    yield Tiered(server)
    stop_and_check(server)


@pytest.mark.parametrize("size", [SLICE, pytest.param(None, marks=pytest.mark.soak)])
def test_real_weights_take_at_most_70_percent_and_any_range_is_the_same(local, size):
    body = model(size)
    local.put_parts("model", [body[: 5 * MIB + 1], body[5 * MIB + 1 :]])
    etag = local.etag("model")
    report = shrink(local)
    assert blob_bytes(local.server) <= 0.70 * len(body)
    assert 0 <= blob_bytes(local.server) - report["stored_bytes"] < len(body) / 200

    local.server.restart()
    choose = random.Random(7)
    for _ in range(40):
        start, length = choose.randrange(len(body)), 1 + choose.randrange(1 << choose.randrange(22))
        assert local.get_range("model", start, length) == body[start : start + length]
    assert local.get("model") == body and local.etag("model") == etag


def test_weights_are_found_without_a_header_and_random_data_is_left_alone(local):
    noise = local.put_new("noise", [8 * MIB])
    files = data_files(local.server, "blobs")
    assert shrink(local)["compression_saved_bytes"] == 0
    assert data_files(local.server, "blobs") == files

    found = {"shard": b"PK\3\4" + weights(3 * MIB), "packed": weights(500 * KIB, start=0)}
    for key, body in found.items():
        local.put(key, body)
    assert shrink(local)["compression_saved_bytes"] > 0.3 * sum(map(len, found.values()))
    local.assert_holds(noise | found)
    local.server.restart()
    listed = "".join(f"<Object><Key>{key}</Key></Object>" for key in found)
    archive = local.call("POST", "?batch", body=f"<Batch>{listed}</Batch>".encode())
    assert all(body in archive.body for body in found.values())


@pytest.mark.soak
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("dtype", "at_most"), [("bfloat16", 0.70), ("float32", 0.87)])
def test_what_pytorch_saves_is_found_by_sampling(local, tmp_path, dtype, at_most):
    torch = require(module="torch")
    name, tool = ("smollm2", "smollm2") if dtype == "bfloat16" else ("resnet-50", "model")
    state = {
        key: torch.frombuffer(bytearray(data), dtype=getattr(torch, dtype))
        for key, (_, _, data) in real_tensors(SLICE, name, tool).items()
    }
    folder = tmp_path / "saved"
    require(module="torch.distributed.checkpoint").save(state, checkpoint_id=folder, no_dist=True)
    torch.save(state, folder / "state.pt")
    objects = {path.name: path.read_bytes() for path in folder.iterdir()}
    for key, body in objects.items():
        local.put(key, body)
    report = shrink(local)
    assert report["stored_bytes"] <= at_most * report["logical_bytes"]
    local.assert_holds(objects)


def test_reads_go_on_while_blobs_are_compressed_with_little_memory(start_server, io):
    bucket = Tiered(start_server("--memory", "32MiB", io=io, drives=2))
    objects = {"model": model(SLICE)} | {f"{n}": weights(300 * KIB, n) for n in range(8)}
    for key, body in objects.items():
        bucket.put(key, body)
    shrunk = threading.Event()

    def read(keys):
        for _ in iter(shrunk.is_set, True):
            assert all(bucket.get(key) == objects[key] for key in keys)

    readers = [in_background(read, keys) for keys in (["model"], sorted(objects))]
    try:
        assert shrink(bucket)["compression_saved_bytes"] > 4 * MIB
    finally:
        shrunk.set()
    for reader in readers:
        reader.result()
    # More than the pool has buffers for.
    bucket.server.restart()
    crowd = [in_background(bucket.get_range, "model", n * 999, 3 * MIB) for n in range(16)]
    for n, reader in enumerate(crowd):
        assert reader.result() == objects["model"][n * 999 :][: 3 * MIB]
    stop_and_check(bucket.server)


def test_a_backing_store_gets_plain_bytes_and_compressed_copies_make_way(
    folder_backing, start_tiered
):
    tiered = start_tiered(folder_backing, flags=("--disk", 96 * MIB))
    objects = {f"model{number}": weights(8 * MIB, number) for number in range(4)}
    with folder_backing.outage():
        for key, body in objects.items():
            tiered.put(key, body)
        assert shrink(tiered)["compression_saved_bytes"] > 9 * MIB
    tiered.await_backing()
    tiered.assert_drains_to(objects)
    # Fits only once nearly all of them are evicted.
    Tiered(tiered.server).put_new("local", [17 * MIB] * 4)
    assert tiered.counter("evicted_bytes") >= 8 * MIB
    tiered.assert_holds(objects)


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    """Stopped, with compressed blobs of every kind. Its folder has the plain files in `before`."""
    store = Store(tmp_path_factory.mktemp("shrunk"))
    with store.serving() as s3:
        s3.create_bucket(Bucket=BUCKET)
        store.objects = {"large": weights(2 * MIB + 1), "packed": weights(200 * KIB)}
        for key, body in store.objects.items():
            s3.put_object(Bucket=BUCKET, Key=key, Body=body, **HEADERS)
        store.put("noise", 100 * KIB)
        store.server.run("backup", store.folder / "backup.mdb")
    store.copy(store.folder / "before")
    with store.serving():
        store.server.run("bucket", "set", BUCKET, "compress=on")
        store.saved = store.server.run_json("shrink", f"s3://{BUCKET}")["compression_saved_bytes"]
        wait_until(lambda: len(data_files(store.server, "blobs")) == 1, "the plain file to go")
    return store.without_index_copy()


@pytest.fixture
def store(shrunk, tmp_path):
    return shrunk.copy(tmp_path)


def blob_file(store):
    [path] = [path for path in store.data_files() if path.parent.name != "packs"]
    return path


def test_export_decodes_and_check_counts_what_was_saved(shrunk, store):
    assert store.check()["findings"] == []
    assert store.exported() == store.objects
    rewrite_row(store.index, 0, SAVED_ROW, *(struct.pack(">BQ", 1, n) for n in (shrunk.saved, 5)))
    assert f"compression: the index counts 5, not {shrunk.saved}" in text_of(store.check(status=1))
    store.repair()
    with store.serving():
        assert store.server.run_json("status")["space"]["compression_saved_bytes"] == shrunk.saved


def test_a_flipped_byte_in_a_frame_is_an_error_and_never_wrong_bytes(store):
    path, body = blob_file(store), store.objects["large"]
    # The first frame's head, and three other frames.
    for offset in 1, 300 * KIB, 700 * KIB + 1, 1100 * KIB + 2:
        flip(path, offset)
    with store.serving():
        raw, failed = store.server.raw(), 0
        for start in range(0, len(body), BLOCK):
            answer = raw.request(
                "GET", f"/{BUCKET}/large", {"range": f"bytes={start}-{start + 99}"}
            )
            failed += answer.status == 500
            assert answer.status == 500 or answer.body == body[start : start + 100]
    assert failed == 4
    assert keys_of(store.check(status=1), "damaged") == {"large"}
    assert sorted(store.exported(status=1)) == ["noise", "packed"]


@pytest.mark.parametrize("source", ["nothing", "a backup from before"])
def test_compressed_blobs_are_salvaged_without_the_index(shrunk, store, source):
    shutil.rmtree(store.index.parent)
    if source != "nothing":
        (store.drives[1] / "index-copy").mkdir()
        shutil.copy(shrunk.folder / "backup.mdb", store.drives[1] / "index-copy/data.mdb")
    store.repair()
    assert store.check()["findings"] == []
    with store.serving() as s3:
        for key, body in store.objects.items():
            assert s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() == body
        assert s3.head_object(Bucket=BUCKET, Key="large")["Metadata"] == HEADERS["Metadata"]


@pytest.mark.parametrize("torn", ["plain", "compressed"])
def test_of_a_blobs_two_files_a_salvage_takes_the_whole_one(shrunk, store, torn):
    files = {"compressed": blob_file(store)}
    before = Store(shrunk.folder / "before")
    files["plain"] = store.folder / blob_file(before).relative_to(before.folder)
    shutil.copy(blob_file(before), files["plain"])
    flip(files[torn], 100 * KIB)
    shutil.rmtree(store.index.parent)
    store.repair()
    assert store.check()["findings"] == []
    assert store.exported() == store.objects
