"""The libraries under data loaders and array stores: s3fs, pyarrow, obstore and tensorstore."""

import pytest

from harness import random_bytes, require
from harness.clients import CLIENT_MARKS, MIB, assert_same, read_bucket, sample_files

pytestmark = CLIENT_MARKS


@pytest.fixture
def files(server):
    return require(module="s3fs").S3FileSystem(
        endpoint_url=server.endpoint, skip_instance_cache=True, use_listings_cache=False
    )


def test_s3fs_writes_lists_copies_and_removes_a_tree(files, s3, bucket):
    for name, data in sample_files().items():
        with files.open(f"{bucket}/old/{name}", "wb", block_size=5 * MIB) as file:
            file.write(data)
    assert files.ls(f"{bucket}/old/shards") == [f"{bucket}/old/shards/0"]

    files.copy(f"{bucket}/old", f"{bucket}/new", recursive=True)
    files.rm(f"{bucket}/old", recursive=True)
    assert not files.exists(f"{bucket}/old")
    assert_same(read_bucket(s3, bucket, "new/"), sample_files())
    with files.open(f"{bucket}/new/shards/0/train.tar") as file:
        file.seek(5 * MIB - 7)
        assert_same(file.read(MIB), sample_files()["shards/0/train.tar"][5 * MIB - 7 :][:MIB])


def test_s3fs_appends_by_copying_the_old_object_as_a_part(files, bucket):
    data = random_bytes(6 * MIB)
    files.pipe(f"{bucket}/log", data)
    with files.open(f"{bucket}/log", "ab") as file:
        file.write(b"one more line")
    assert_same(files.cat(f"{bucket}/log"), data + b"one more line")


def test_s3fs_creates_a_file_only_once(files, bucket):
    files.pipe_file(f"{bucket}/lock", b"first", mode="create")
    with pytest.raises(FileExistsError):
        files.pipe_file(f"{bucket}/lock", b"second", mode="create")
    assert files.cat(f"{bucket}/lock") == b"first"


@pytest.fixture
def arrow_files(server):
    return require(module="pyarrow.fs").S3FileSystem(
        endpoint_override=server.endpoint,
        region="us-east-1",
        access_key=server.access_key,
        secret_key=server.secret_key,
        tls_ca_file_path=str(server.tls.ca) if server.tls else None,
    )


def test_pyarrow_writes_and_filters_a_partitioned_dataset(arrow_files, bucket):
    arrow, parquet = require(module="pyarrow"), require(module="pyarrow.parquet")
    rows = range(3000)
    table = arrow.table(
        {
            "id": list(rows),
            "image": [random_bytes(8000, row) for row in rows],
            "split": ["test" if row % 10 == 0 else "train" for row in rows],
        }
    )
    parquet.write_to_dataset(table, f"{bucket}/set", ["split"], filesystem=arrow_files)

    back = parquet.read_table(f"{bucket}/set", filesystem=arrow_files)
    assert back.cast(table.schema).sort_by("id").equals(table)
    test = parquet.read_table(
        f"{bucket}/set", filesystem=arrow_files, columns=["id"], filters=[("split", "=", "test")]
    )
    assert sorted(test["id"].to_pylist()) == list(rows[::10])


def test_pyarrow_keeps_empty_files_and_folders(arrow_files, s3, bucket):
    arrow_files.create_dir(f"{bucket}/run/logs")
    arrow_files.open_output_stream(f"{bucket}/run/started").close()
    arrow_files.move(f"{bucket}/run/started", f"{bucket}/run/done")
    found = arrow_files.get_file_info(require(module="pyarrow.fs").FileSelector(f"{bucket}/run"))
    kinds = {entry.base_name: (entry.type.name, entry.size) for entry in found}
    assert kinds == {"done": ("File", 0), "logs": ("Directory", None)}

    arrow_files.delete_dir(f"{bucket}/run")
    assert read_bucket(s3, bucket) == {}


@pytest.fixture
def store(server, bucket):
    return require(module="obstore.store").S3Store(
        bucket, endpoint=server.endpoint, region="us-east-1", client_options={"allow_http": True}
    )


def test_obstore_puts_lists_and_reads_ranges(store, s3, bucket):
    for name, data in sample_files().items():
        store.put(name, data)
    assert_same(read_bucket(s3, bucket), sample_files())
    listed = {entry["path"]: entry["size"] for entry in store.list().collect()}
    assert listed == {name: len(data) for name, data in sample_files().items()}

    name, starts = "shards/0/train.tar", [0, 5 * MIB - 1, 17 * MIB]
    ranges = store.get_ranges(name, starts=starts, lengths=[13] * 3)
    assert list(map(bytes, ranges)) == [sample_files()[name][at : at + 13] for at in starts]

    store.delete(list(listed))
    assert read_bucket(s3, bucket) == {}


def test_obstore_updates_only_the_version_that_it_read(store):
    errors = require(module="obstore.exceptions")
    first = store.put("manifest", b"1", mode="create")
    with pytest.raises(errors.AlreadyExistsError):
        store.put("manifest", b"2", mode="create")
    store.put("manifest", b"3", mode={"e_tag": first["e_tag"]})
    with pytest.raises(errors.PreconditionError):
        store.put("manifest", b"4", mode={"e_tag": first["e_tag"]})
    assert bytes(store.get("manifest").bytes()) == b"3"


@pytest.mark.parametrize("layout", ["plain", "ocdbt"])
def test_tensorstore_merges_concurrent_writes_to_shared_chunks(server, bucket, layout):
    tensorstore, numpy = require(module="tensorstore"), require(module="numpy")
    kvstore = {
        "driver": "s3",
        "bucket": bucket,
        "path": "weights/",
        "endpoint": server.endpoint,
        "aws_region": "us-east-1",
        "aws_credentials": {"type": "environment"},
    }
    if layout == "ocdbt":  # as Orbax keeps a checkpoint
        kvstore = {"driver": "ocdbt", "base": kvstore}
    spec = {"driver": "zarr3", "kvstore": kvstore}
    values = numpy.random.default_rng(0).random((1024, 1024), dtype="float32")
    chunks = tensorstore.ChunkLayout(chunk_shape=[256, 256])
    tensorstore.open(
        spec, create=True, shape=values.shape, dtype=values.dtype, chunk_layout=chunks
    ).result()

    # Each writer has a cache of its own and its rows end inside a chunk, so only conditional
    # writes keep one from undoing another.
    writers = [tensorstore.open(spec).result() for _ in range(4)]
    bands = [slice(0, 100), slice(100, 200), slice(200, 700), slice(700, 1024)]
    writes = [array[band].write(values[band]) for array, band in zip(writers, bands, strict=True)]
    for write in writes:
        write.result()
    assert_same(tensorstore.open(spec).result().read().result().tobytes(), values.tobytes())
