"""stoker.StorageWriter and StorageReader, beside the stock ones."""

import io
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import stoker
from harness import require
from harness.environment import with_changes
from harness.package import (
    PACKAGE_MARKS,
    assert_same_tensors,
    bits,
    client_of,
    every_type,
    random_tensor,
)
from harness.support import in_background

pytestmark = [*PACKAGE_MARKS, pytest.mark.filterwarnings("ignore:torch.distributed is disabled")]


@pytest.fixture
def dcp(torch):
    return require(module="torch.distributed.checkpoint")


@pytest.fixture
def url(bucket):
    return f"s3://{bucket}/run/step-1"


@pytest.fixture
def tensors(torch):
    image = random_tensor(torch.float32, 2, 3, 40, 50)
    return every_type() | {
        "transposed": random_tensor(torch.float32, 300, 700).T,
        "channels last": image.contiguous(memory_format=torch.channels_last),
        "view": image[1, :, 5:9],
        "conjugate": torch.randn(4, dtype=torch.complex128).conj(),
        "parameter": torch.nn.Parameter(torch.randn(3)),
    }


def like(tensors):
    return {name: random_tensor(one.dtype, *one.shape) for name, one in tensors.items()}


def filled(torch, value):
    return {name: torch.full((300_000,), value) for name in "abc"}


def failure_of(dcp, call, *arguments, **keywords):
    """The error of the one rank."""
    with pytest.raises(dcp.CheckpointException) as caught:
        call(*arguments, **keywords)
    return caught.value.failures[0][0]


def sides(kind, url, server):
    """A writer and a reader."""
    if kind == "s3fs":
        stock = require(module="torch.distributed.checkpoint._fsspec_filesystem")
        keys = {"key": server.access_key, "secret": server.secret_key}
        options = {"endpoint_url": server.endpoint, "skip_instance_cache": True, **keys}
        return stock.FsspecWriter(url, sync_files=False, **options), stock.FsspecReader(
            url, **options
        )
    if kind == "connector":
        config = require(module="s3torchconnector").S3ClientConfig(force_path_style=True)
        connector, place = require(module="s3torchconnector.dcp"), ("us-east-1", url, config)
        return connector.S3StorageWriter(*place, thread_count=2), connector.S3StorageReader(*place)
    client = client_of(server, local=kind != "s3")
    reader = stoker.StorageReader(url, client=client, staged=kind == "staged")
    return pickle.loads(pickle.dumps(stoker.StorageWriter(url + "/", client=client))), reader


@pytest.mark.parametrize(
    ("saver", "loader"),
    [
        *(("local", one) for one in ("local", "staged", "s3fs", "connector")),
        *((one, "local") for one in ("s3fs", "connector")),
        ("s3", "s3"),
    ],
)
def test_ours_and_the_stock_ones_load_each_others(dcp, server, url, tensors, saver, loader):
    dcp.save({"model": tensors, "note": ("a", 1)}, storage_writer=sides(saver, url, server)[0])
    loaded = {"model": like(tensors), "note": None}
    dcp.load(loaded, storage_reader=sides(loader, url, server)[1])
    assert_same_tensors(loaded["model"], tensors)
    assert loaded["note"] == ("a", 1)


@pytest.mark.parametrize("saver", ["local", "s3fs"])
def test_plain_tensors_are_never_unpickled(torch, dcp, server, url, monkeypatch, saver):
    tensors = every_type() | {"transposed": random_tensor(torch.float32, 30, 70).T}
    dcp.save(tensors, storage_writer=sides(saver, url, server)[0])
    monkeypatch.delattr(torch, "load")
    loaded = like(tensors)
    dcp.load(loaded, storage_reader=stoker.StorageReader(), checkpoint_id=url)
    assert_same_tensors(loaded, tensors)


def test_targets_may_have_another_type_or_layout(torch, dcp, url):
    saved = {name: torch.randn(40, 1024) for name in ("type", "transposed", "view", "parameter")}
    dcp.save(saved, storage_writer=stoker.StorageWriter(url))
    around = torch.zeros(40, 3000)
    loaded = {
        "type": torch.zeros(40, 1024, dtype=torch.bfloat16),
        "transposed": torch.zeros(1024, 40).T,
        "view": around[:, 1000:2024],
        "parameter": torch.nn.Parameter(torch.zeros(40, 1024)),
    }
    dcp.load(loaded, storage_reader=stoker.StorageReader(url))
    assert_same_tensors(loaded, saved | {"type": saved["type"].bfloat16()})
    assert not around[:, :1000].any() and not around[:, 2024:].any()
    assert loaded["parameter"]._version > 0, "autograd must see the change"


def test_tied_weights_are_read_once_and_never_mixed(torch, dcp, url):
    saved, tied = like(filled(torch, 0.0)), torch.zeros(300_000)
    dcp.save(saved, storage_writer=stoker.StorageWriter(url))
    dcp.load(dict.fromkeys(saved, tied), storage_reader=(reader := stoker.StorageReader(url)))
    assert bits(tied) == bits(saved["c"]) and reader.report.bytes_asked < 1.1 * tied.nbytes


def test_a_meta_tensor_is_refused_by_name(torch, dcp, url):
    state, writer = {"lazy": torch.ones(2, device="meta")}, stoker.StorageWriter(url)
    assert "'lazy' is a meta" in str(failure_of(dcp, dcp.save, state, storage_writer=writer))


def test_a_planner_may_commit_through_one_buffer(torch, dcp, url):
    class Doubling(dcp.DefaultLoadPlanner):
        buffer = torch.empty(5)

        def resolve_tensor(self, item):
            return self.buffer

        def commit_tensor(self, item, tensor):
            self.state_dict[item.dest_index.fqn].copy_(2 * tensor)

    saved = {name: torch.randn(5) for name in "ab"}
    loaded = like(saved)
    dcp.save(saved, storage_writer=stoker.StorageWriter(url))
    dcp.load(loaded, storage_reader=stoker.StorageReader(url), planner=Doubling())
    assert_same_tensors(loaded, {name: 2 * one for name, one in saved.items()})


def test_a_large_share_is_cut_into_files(torch, dcp, url, monkeypatch):
    monkeypatch.setattr("stoker.checkpoint_writer.FILE_SIZE_MAX", 1 << 20)
    saved, loaded = like(filled(torch, 0.0)), filled(torch, 0.0)
    dcp.save(saved, storage_writer=stoker.StorageWriter(url))
    dcp.load(loaded, storage_reader=stoker.StorageReader(url))
    assert_same_tensors(loaded, saved)
    assert len(list(stoker.default_client().list(f"{url}/__"))) == 3


def test_a_tensor_over_4_gib_is_framed_as_pytorch_reads_it(torch, tmp_path):
    size = (5 << 30) + 1
    head, tail = require(module="stoker._archive").frame(torch.uint8, (size,))
    with (tmp_path / "sparse").open("wb") as file:
        file.write(head)
        file.seek(size - 1, os.SEEK_CUR)
        file.write(b"\7" + tail)
    tensor = torch.load(file.name, mmap=True, weights_only=True)
    assert (len(tensor), tensor[-1]) == (size, 7)
    with zipfile.ZipFile(file.name) as archive:
        assert archive.getinfo("archive/data/0").file_size == size


def test_two_ranks_save_and_three_load(torch, bucket, tmp_path):
    program, run = Path(__file__).parent / "programs/ranks.py", f"s3://{bucket}/run"
    env = with_changes({"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1})
    command = [sys.executable, program, run, tmp_path]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_without_the_servers_help_the_latest_checkpoint_is_found_by_listing(dcp, bucket):
    client, run = stoker.default_client(), f"s3://{bucket}/run"

    def save(step, **options):
        writer = stoker.StorageWriter(f"{run}/step-{step}")
        (place,) = dcp.save({"step": step}, storage_writer=writer, **options).storage_data.values()
        assert stoker.latest_checkpoint(run) == f"{run}/step-{step}"
        return f"{run}/step-{step}/{place.relative_path}"

    assert stoker.latest_checkpoint(run) is None
    save(9)
    save(10)
    client.delete(save(11))
    save(12, use_collectives=False)
    client.write(f"{run}/step-12/__1_0.distcp", b"of a rank that did not end")
    client.write(f"{run}/step-13/.metadata", b"another program's")
    assert stoker.latest_checkpoint(run) == f"{run}/step-10"


def test_latest_checkpoint_skips_a_torn_save(torch, dcp, server, s3, bucket):
    run = f"s3://{bucket}/run"
    server.run("bucket", "set", bucket, "keep-checkpoints=5")
    assert stoker.latest_checkpoint(run) is None
    for step in 9, 10, 9, 10:
        dcp.save({"step": step}, storage_writer=stoker.StorageWriter(f"{run}/step-{step}"))
        assert stoker.latest_checkpoint(run) == f"{run}/step-{step}"
    s3.put_object(Bucket=bucket, Key="run/step-11/__0_0.distcp", Body=b"torn")
    loaded = {"step": 0}
    dcp.load(loaded, storage_reader=stoker.StorageReader(stoker.latest_checkpoint(run)))
    assert loaded == {"step": 10}
    with pytest.raises(stoker.NotFoundError):
        stoker.latest_checkpoint("s3://mistyped-bucket/run")


@pytest.mark.parametrize(("first", "keep"), [("local", "off"), ("s3fs", "off"), ("local", "2")])
def test_a_save_over_another_replaces_it_in_one_step(
    torch, dcp, server, bucket, url, proxy, first, keep
):
    run = url.rpartition("/")[0]

    def loaded(source=url):
        dcp.load(tensors := filled(torch, 0.0), storage_reader=stoker.StorageReader(source))
        return torch.cat(list(tensors.values())).unique().tolist()

    server.run("bucket", "set", bucket, f"keep-checkpoints={keep}")
    dcp.save(filled(torch, 1.0), storage_writer=sides(first, url, server)[0])
    client = client_of(server, proxy.endpoint, local=False)
    client.write(f"{url}/__notes.txt", b"the user's")
    writer = stoker.StorageWriter(url, client=client)
    gate = proxy.hold(r"PUT .*/\.metadata(\?| |$)")
    saving = in_background(dcp.save, filled(torch, 2.0), storage_writer=writer)
    gate.wait()
    assert loaded() == [1]
    proxy.refuse()
    gate.cut()
    assert isinstance(failure_of(dcp, saving.result), stoker.UnavailableError)
    assert loaded() == [1]
    assert loaded(stoker.latest_checkpoint(run)) == [1]

    dcp.save(filled(torch, 3.0), storage_writer=stoker.StorageWriter(url))
    assert loaded() == [3]
    left = [Path(entry.url).suffix for entry in stoker.default_client().list(f"{url}/")]
    assert left == ["", ".distcp", ".txt"]
    assert stoker.latest_checkpoint(run) == url
    for overwrite, use_collectives in (False, True), (True, False):
        writer = stoker.StorageWriter(url, overwrite=overwrite)
        with pytest.raises((stoker.ExistsError, dcp.CheckpointException), match="is a checkpoint"):
            dcp.save({"a": 1}, storage_writer=writer, use_collectives=use_collectives)
    assert loaded() == [3]


def test_a_save_that_another_has_overtaken_fails_and_spares_it(torch, dcp, url):
    class Slow(stoker.StorageWriter):
        def finish(self, metadata, results):
            dcp.save(filled(torch, 2.0), storage_writer=stoker.StorageWriter(url))
            super().finish(metadata, results)

    failure = failure_of(dcp, dcp.save, filled(torch, 1.0), storage_writer=Slow(url))
    assert isinstance(failure, stoker.ChangedError)
    dcp.load(loaded := filled(torch, 0.0), storage_reader=stoker.StorageReader(url))
    assert_same_tensors(loaded, filled(torch, 2.0))


def test_an_overwritten_checkpoint_drains_whole(torch, dcp, start_tiered, folder_backing):
    tiered = start_tiered(folder_backing, "keep-checkpoints=1")
    url, client = f"s3://{tiered.name}/run/last", client_of(tiered.server)
    for value in 1.0, 2.0:
        dcp.save(filled(torch, value), storage_writer=stoker.StorageWriter(url, client=client))
        tiered.flush()
        dcp.load(loaded := filled(torch, 0.0), checkpoint_id=folder_backing.folder / "run/last")
        assert_same_tensors(loaded, filled(torch, value))
        assert stoker.latest_checkpoint(url, client=client) == url


class Intruder:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_damage_is_found_before_any_tensor_is_touched(torch, dcp, url, tmp_path):
    client = stoker.default_client()
    metadata = dcp.save(filled(torch, 1.0), storage_writer=stoker.StorageWriter(url))
    last = max(metadata.storage_data.values(), key=lambda place: place.offset)
    shard = f"{url}/{last.relative_path}"
    good = bytes(client.read(shard))

    def with_last(value):
        torch.save(value, saved := io.BytesIO())
        return good[: last.offset] + saved.getvalue().ljust(last.length, b"\0")

    for data, error, words in (
        (good[:-1], stoker.DamagedError, "its metadata needs"),
        (good[: last.offset] + bytes(last.length), stoker.DamagedError, "'c' in .* not a tensor"),
        (with_last(torch.ones(5)), stoker.DamagedError, r"shape \[5\]"),
        (with_last(Intruder(tmp_path / "ran")), stoker.DamagedError, "not a tensor"),
        (None, stoker.NotFoundError, last.relative_path),
    ):
        client.write(shard, data) if data else client.delete(shard)
        loaded = filled(torch, 0.0)
        with pytest.raises(error, match=words):
            raise failure_of(dcp, dcp.load, loaded, storage_reader=stoker.StorageReader(url))
        assert_same_tensors(loaded, filled(torch, 0.0))
    assert not (tmp_path / "ran").exists()
    client.write(f"{url}/.metadata", b"\x80\x04damaged")
    failure = failure_of(dcp, dcp.load, loaded, storage_reader=stoker.StorageReader(url))
    assert "not a checkpoint's metadata" in str(failure)


@pytest.mark.parametrize("staged", [False, True])
def test_a_broken_transfer_leaves_no_tensor_partly_filled(torch, dcp, server, url, proxy, staged):
    dcp.save(filled(torch, 1.0), storage_writer=stoker.StorageWriter(url))
    client, loaded = client_of(server, proxy.endpoint, local=False), filled(torch, 5.0)
    gate = proxy.hold(r"GET .*\.distcp", answer=True, after=600_000)
    reader = stoker.StorageReader(url, staged=staged, client=client)
    loading = in_background(dcp.load, loaded, storage_reader=reader)
    gate.wait()
    proxy.refuse()
    gate.cut()
    failure = failure_of(dcp, loading.result)
    assert isinstance(failure, stoker.UnavailableError) and ("NaN" in str(failure)) != staged
    expected = bits(filled(torch, 5.0 if staged else torch.nan)["a"])
    assert all(bits(tensor) == expected for tensor in loaded.values())


def test_ctrl_c_ends_a_load_between_batches_and_leaves_no_mix(torch, dcp, url, monkeypatch):
    saved, read = every_type(), stoker.Object._read_table
    dcp.save(saved, storage_writer=stoker.StorageWriter(url))
    loaded, reader = like(saved), stoker.StorageReader(url)

    def interrupted(source, table, report):
        read(source, table, report)
        if table[2] == loaded["float32"].data_ptr():
            raise KeyboardInterrupt

    monkeypatch.setattr("stoker._tensors.BATCH_SIZE_MAX", 1)
    monkeypatch.setattr(stoker.Object, "_read_table", interrupted)
    failure = failure_of(dcp, dcp.load, loaded, storage_reader=reader)
    assert isinstance(failure, KeyboardInterrupt) and "NaN" in str(failure)
    assert reader.report.bytes_asked < 100_000
    for one in loaded.values():
        assert not any(bits(one)) or one.isnan().all()


def test_gpu_check_goes_on_after_a_failed_load(dcp, url, capsys):
    def load():
        dcp.load({"step": 0}, storage_reader=stoker.StorageReader(url))

    require(module="gpu.with_torch").attempt("DCP", load)
    assert capsys.readouterr().out.startswith("failed  DCP")
