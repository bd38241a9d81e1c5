"""stoker.load_safetensors, beside the safetensors library."""

import contextlib
import json
import mmap
import random
from pathlib import Path

import pytest

import stoker
from harness import require, require_model
from harness.faults import flip_byte
from harness.package import (
    PACKAGE_MARKS,
    assert_same_tensors,
    bits,
    client_of,
    every_type,
    random_tensor,
)
from harness.proxy import Proxy
from harness.support import in_background

pytestmark = PACKAGE_MARKS


@pytest.fixture
def put(torch, bucket):
    """put(key, tensors or bytes): its address."""

    def put(key, value):
        if isinstance(value, dict):
            value = require(module="safetensors.torch").save(value, {"format": "pt"})
        stoker.default_client().write(f"s3://{bucket}/{key}", value)
        return f"s3://{bucket}/{key}"

    return put


def file_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_a_real_model_loads_as_the_library_loads_it(put, client, route):
    file = require_model() / "model.safetensors"
    url, report = put("resnet/model.safetensors", file.read_bytes()), stoker.Report()
    loaded = stoker.load_safetensors(url.rpartition("/")[0], client=client, report=report)
    assert_same_tensors(loaded, require(module="safetensors.torch").load_file(file))
    assert report.paths == {route}
    assert 1 <= report.bytes_moved / file.stat().st_size < 1.01


@pytest.mark.parametrize("padding", [0, 3])
def test_every_type_loads_aligned_whatever_the_headers_length(put, client, padding, tmp_path):
    library = require(module="safetensors.torch")
    saved = library.save(every_type())
    end = 8 + int.from_bytes(saved[:8], "little")
    (file := tmp_path / "file").write_bytes(file_of(saved[8:end] + b" " * padding, saved[end:]))
    loaded = stoker.load_safetensors(put("no-suffix", file.read_bytes()), client=client)
    assert_same_tensors(loaded, library.load_file(file))
    assert all(
        one.is_contiguous() and one.data_ptr() % one.itemsize == 0 for one in loaded.values()
    )
    assert library.save(loaded) == saved, "it refuses tensors that share a storage"


def test_slices_equal_pytorchs(torch, put, client):
    shapes = {"rows": (40, 3000), "cube": (5, 6, 700), "small": (4, 3, 2, 5), "line": (9000,)}
    whole = {name: random_tensor(torch.float32, *shape) for name, shape in shapes.items()}
    url, chance = put("m.safetensors", whole), random.Random(1)

    def pick(count):
        start, stop = sorted(chance.randrange(count + 2) for _ in "ab")
        kinds = slice(None), slice(start, stop), slice(-stop, None), slice(start, None, 3)
        return chance.choice([*kinds, chance.randrange(-count, count)])

    for _ in range(60):
        slices = {}
        for name, shape in shapes.items():
            parts, gap = [pick(count) for count in shape], chance.randrange(len(shape) + 2)
            slices[name] = (*parts[:gap], ..., *parts[gap + 1 :])
        expected = {name: whole[name][index] for name, index in slices.items()}
        assert_same_tensors(stoker.load_safetensors(url, slices=slices, client=client), expected)


def test_the_shards_of_all_ranks_make_up_each_tensor(torch, put):
    whole = {name: random_tensor(torch.bfloat16, 5, 7) for name in ("0.q", "1.q", "0.o", "norm")}
    url = put("m.safetensors", whole | {"step": torch.tensor(3)})
    ranks = [
        stoker.load_safetensors(
            url, slices={"0.o": stoker.Shard(rank, 4, -1), "?.*": stoker.Shard(rank, 4)}
        )
        for rank in range(4)
    ]
    assert [len(one["0.q"]) for one in ranks] == [2, 2, 1, 0]
    for name, dim in ("0.q", 0), ("1.q", 0), ("0.o", 1):
        assert bits(torch.cat([one[name] for one in ranks], dim)) == bits(whole[name])
    assert bits(ranks[3]["norm"]) == bits(whole["norm"])
    everything = stoker.load_safetensors(url, slices=stoker.Shard(1, 4))
    assert everything["norm"].shape == (2, 7) and everything["step"] == 3


def test_a_rank_reads_little_more_than_its_rows(torch, put, client):
    whole = {f"{layer}": random_tensor(torch.bfloat16, 2048, 2047) for layer in range(3)}
    url, report = put("m.safetensors", whole), stoker.Report()
    loaded = stoker.load_safetensors(url, slices=stoker.Shard(5, 8), client=client, report=report)
    assert_same_tensors(loaded, {name: one.chunk(8)[5] for name, one in whole.items()})
    assert 1 <= report.bytes_moved / sum(one.nbytes for one in loaded.values()) <= 1.2


def test_the_meta_device_reads_only_the_header(torch, put):
    url, report = put("m.safetensors", {"t": torch.ones(1 << 20)}), stoker.Report()
    assert stoker.load_safetensors(url, "meta", report=report)["t"].shape == (1 << 20,)
    assert report.bytes_asked < 100_000


def test_a_sharded_model_needs_only_the_files_that_are_asked_of(torch, put, bucket):
    whole = {name: random_tensor(torch.float16, 8, 8) for name in ("a.w", "a.b", "b.w", "c.w")}
    files = {name: f"model-{name[0]}.safetensors" for name in whole}
    for file in "model-a.safetensors", "model-b.safetensors":
        put(f"m/{file}", {name: whole[name] for name in whole if files[name] == file})
    present = {name: whole[name] for name in ("a.w", "a.b", "b.w")}
    assert_same_tensors(stoker.load_safetensors(f"s3://{bucket}/m/"), present)

    text = "\ufeff" + json.dumps({"weight_map": files | {"x": "model-a.safetensors"}})
    index = put("m/model.safetensors.index.json", text.encode())
    put("m/consolidated.safetensors", whole)
    for url in index, f"s3://{bucket}/m", f" s3://{bucket}/m/\n":
        loaded = stoker.load_safetensors(url, names=["b.w", "a.*"])
        assert list(loaded) == ["b.w", "a.w", "a.b"]
        assert_same_tensors(loaded, present)
    with pytest.raises(stoker.NotFoundError, match=r"model-c\.safetensors"):
        stoker.load_safetensors(index)
    with pytest.raises(stoker.DamagedError, match="lacks 'x'"):
        stoker.load_safetensors(index, names="x")
    with pytest.raises(stoker.DamagedError, match="weight_map"):
        stoker.load_safetensors(put("m/config.json", b"{}"))
    for outside in "../other/w.safetensors", "/w.safetensors", "s3://other/w.safetensors":
        with pytest.raises(stoker.DamagedError, match="not a file in its folder"):
            stoker.load_safetensors(put("i.json", b'{"weight_map":{"w":"%s"}}' % outside.encode()))
    stoker.default_client().delete(index)
    with pytest.raises(stoker.InvalidError, match="is in both"):
        stoker.load_safetensors(f"s3://{bucket}/m")


def test_wrong_requests_are_named(torch, put, bucket):
    url = put("m.safetensors", {"layer.weight": torch.ones(2, 3)})
    for options in {"names": ["layer.wieght"]}, {"slices": {"layer.wieght": 0}}:
        with pytest.raises(KeyError, match=r"no tensor 'layer.wieght'; the closest is 'layer.we"):
            stoker.load_safetensors(url, **options)
    shard = stoker.Shard(0, 2, dim=2)
    for index in 2, (0, 0, 0), slice(None, None, -1), [0], True, (..., ...), shard:
        with pytest.raises(stoker.InvalidError, match=r"'layer.weight', of shape \[2, 3\]"):
            stoker.load_safetensors(url, slices={"layer.weight": index})
    with pytest.raises(stoker.InvalidError, match="no rank 2 of 2"):
        stoker.Shard(2, 2)
    with pytest.raises(stoker.NotFoundError, match="neither"):
        stoker.load_safetensors(f"s3://{bucket}/nothing")
    with pytest.raises(stoker.UnsupportedError, match="F6_E2M3"):
        stoker.load_safetensors(put("f6", file_of({"t": entry("F6_E2M3", [4], [0, 3])}, b"abc")))
    if not torch.cuda.is_available():
        with pytest.raises(stoker.DeviceError, match="no CUDA device"):
            stoker.load_safetensors(url, device="cuda:0")


def test_a_damaged_header_is_refused_with_its_fault(put):
    cases = [
        (b"", "claims 8 bytes"),
        (b"\xff" * 64, "claims"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (file_of(b'{"t": '), "not JSON"),
        (file_of(b"[" * 100_000), "not JSON"),
        (file_of([]), "not a JSON object"),
        (file_of({"t": 1}), "'t' lacks"),
        (file_of({"t": entry(shape=[-2])}, bytes(8)), "'t' lacks"),
        (file_of({"t": entry(shape=[3])}, bytes(8)), "but has 8 bytes"),
        (file_of({"t": entry(shape=[0, 1 << 70], offsets=[0, 0])}), "too large"),
        (file_of({"t": entry(offsets=[8, 0])}, bytes(8)), "not a range"),
        (file_of({"t": entry(), "u": entry(offsets=[4, 12])}, bytes(12)), "'u' begins at"),
        (file_of({"t": entry()}, bytes(7)), "the object has"),
    ]
    for data, fault in cases:
        with pytest.raises(stoker.DamagedError, match=f"m.safetensors has a damaged .*{fault}"):
            stoker.load_safetensors(put("m.safetensors", data))


def test_a_dead_tensor_gives_its_memory_back(torch, put):
    whole = {name: random_tensor(torch.uint8, 8 << 20) for name in "abc"}
    loaded = stoker.load_safetensors(put("m.safetensors", whole))

    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    view, before = loaded.pop("a")[5:], resident()
    del loaded["b"]
    assert before - resident() > 6 << 20
    assert view.equal(whole["a"][5:]) and loaded["c"].equal(whole["c"])


def test_a_flipped_byte_on_the_drive_is_an_error(torch, start_server, route):
    server = start_server()
    client, url = client_of(server, local=route == "local"), f"s3://{server.new_bucket()}/m"
    body = require(module="safetensors.torch").save({"t": random_tensor(torch.uint8, 2 << 20)})
    client.write(url, body)
    flip_byte(server, body, 1 << 20)
    with pytest.raises(stoker.DamagedError if route == "local" else stoker.Error):
        stoker.load_safetensors(url, client=client)


def test_a_server_that_dies_in_mid_load_is_an_error(torch, start_server):
    server = start_server()
    url, tensors = f"s3://{server.new_bucket()}/m", {"t": torch.ones(1 << 20)}
    client_of(server).write(url, require(module="safetensors.torch").save(tensors))
    with contextlib.closing(Proxy(server.port)) as proxy:
        client = client_of(server, proxy.endpoint, local=False)
        gate = proxy.hold("GET", answer=True, after=200_000)
        loading = in_background(stoker.load_safetensors, url, client=client)
        gate.wait()
        server.kill()
        proxy.refuse()
        gate.cut()
        with pytest.raises(stoker.UnavailableError, match=url):
            loading.result()
