"""stoker.ShuffledDataset, and tensors in a cache bucket."""

import pickle

import pytest

import stoker
from harness import random_bytes, require, require_model, wait_until
from harness.package import (
    PACKAGE_MARKS,
    assert_same_tensors,
    bits,
    client_of,
    every_type,
    random_tensor,
)

pytestmark = [
    *PACKAGE_MARKS,
    pytest.mark.filterwarnings("ignore:.*is multi-threaded", "ignore:This DataLoader will create"),
]


@pytest.fixture
def samples(torch, bucket, monkeypatch):
    monkeypatch.setattr("stoker.dataset.BATCH_COUNT_MAX", 8)
    client = stoker.default_client()
    made = {f"s3://{bucket}/set/{n % 3}/{n} é": random_bytes(n * 37) for n in range(61)}
    for url, data in made.items():
        client.write(url, data)
    for other in "set/0/", "set-aside/0":
        client.write(f"s3://{bucket}/{other}")
    return made


@pytest.fixture
def cache(torch, server, bucket):
    server.run("bucket", "set", bucket, "cache=64MiB")
    return f"s3://{bucket}"


def loader(dataset, **options):
    return require(module="torch.utils.data").DataLoader(dataset, batch_size=None, **options)


def test_ranks_and_forked_workers_read_each_epoch_in_equal_shares(samples, bucket, client):
    ranks = [
        stoker.ShuffledDataset(f"s3://{bucket}/set", rank=rank, world_size=2, client=client)
        for rank in range(2)
    ]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True}
    loaders, orders = [loader(dataset, **options) for dataset in ranks], []
    for epoch in 0, 1, 0:
        for dataset in ranks:
            dataset.set_epoch(epoch)
        shares = [list(one) for one in loaders]
        assert [len(share) for share in shares] == [len(one) for one in ranks] == [31, 31]
        assert set(map(tuple, shares[0] + shares[1])) == set(samples.items())
        orders.append([sample.url for sample in shares[0]])
    assert orders[0] == orders[2] == [sample.url for sample in ranks[0]]
    assert set(orders[0]) != set(orders[1])


def test_a_spawned_worker_reads_the_same_order(samples, bucket, server):
    dataset = stoker.ShuffledDataset(f"s3://{bucket}/set/", tuple, client=client_of(server))
    dataset.set_epoch(5)
    spawned = loader(dataset, num_workers=1, multiprocessing_context="spawn")
    assert list(map(tuple, spawned)) == list(dataset) == list(pickle.loads(pickle.dumps(dataset)))


def test_the_order_and_the_shares_can_be_chosen(samples, bucket):
    def urls(**options):
        return list(stoker.ShuffledDataset(samples, lambda sample: sample.url, **options))

    assert urls(shuffle=False) == list(samples) != urls(seed=1) != urls(seed=2)
    shares = [urls(rank=rank, world_size=4, drop_last=True) for rank in range(4)]
    assert [len(share) for share in shares] == [15] * 4 and len(set().union(*shares)) == 60
    shares = [urls(rank=rank, world_size=4, pad=False) for rank in range(4)]
    assert [len(share) for share in shares] == [16, 15, 15, 15]
    assert set().union(*shares) == set(samples)
    assert urls(rank=99, world_size=100, shuffle=False) == [list(samples)[99 - 61]]
    assert list(stoker.ShuffledDataset([])) == []
    with pytest.raises(stoker.NotFoundError, match="no objects under"):
        stoker.ShuffledDataset(f"s3://{bucket}/mistyped")
    stoker.default_client().delete(gone := list(samples)[40])
    with pytest.raises(stoker.NotFoundError, match=gone):
        urls()


def test_batches_are_read_while_a_sample_is_in_use(samples, server, proxy):
    client = client_of(server, proxy.endpoint, local=False)
    epoch = iter(stoker.ShuffledDataset(samples, client=client, prefetch_bytes=0))
    next(epoch)
    wait_until(lambda: len(proxy.seen("POST")) == 3, "two more batches")
    assert len(list(epoch)) == 60 and len(proxy.seen("POST")) == 8


@pytest.mark.filterwarnings("ignore:this epoch goes on without prefetching")
def test_a_backed_bucket_is_fetched_ahead_of_the_reader(
    torch, start_tiered, folder_backing, monkeypatch
):
    monkeypatch.setattr("stoker.dataset.BATCH_COUNT_MAX", 4)
    size, tiered = 10_000, start_tiered(folder_backing)
    for number in range(60):
        folder_backing.put(f"set/{number}", random_bytes(size, number))
    key = tiered.server.run_json("key", "create", "trainer", "--allow", f"{tiered.name}/set/:r")
    client = client_of(tiered.server, access_key=key["access_key"], secret_key=key["secret_key"])
    dataset = stoker.ShuffledDataset(
        f"s3://{tiered.name}/set", client=client, prefetch_bytes=30 * size
    )
    epoch = iter(dataset)
    read = [next(epoch)]
    # Three batches have been asked for, and the next seven announced.
    wait_until(lambda: tiered.report["cached_bytes"] >= 40 * size, "the prefetch")
    assert tiered.counter("fetched_bytes") == 40 * size
    with folder_backing.outage():
        read += [next(epoch) for _ in range(31)]
        epoch.close()
    assert all(data == random_bytes(size, url.rpartition("/")[2]) for url, data in read)


@pytest.mark.soak
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gpt2s_kv_cache_returns_bit_for_bit_and_smaller(torch, cache, gpt2_cache, dtype):
    block, report = gpt2_cache.to(getattr(torch, dtype)), stoker.Report()
    stoker.put_tensor(f"{cache}/block", block)
    assert_same_tensors({"": stoker.get_tensor(f"{cache}/block", report=report)}, {"": block})
    (stored,) = stoker.default_client().list(cache)
    assert stored.size < block.nbytes * {"float32": 0.9, "bfloat16": 0.75}[dtype]


@pytest.fixture(scope="module")
def gpt2_cache():
    """The axes are layer, key or value, batch, head, token and channel."""
    torch, transformers = require(module="torch"), require(module="transformers")
    folder = require_model("gpt2", "gpt2")
    tokenizer = require(module="tokenizers").Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = tokenizer.encode("The stoker shovels coal, and the ship sails on to Rotterdam.").ids
    with torch.no_grad():
        cache = transformers.GPT2Model.from_pretrained(folder)(torch.tensor([tokens]))[1]
    return torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])


def test_tensors_keep_their_type_and_shape(torch, cache, client):
    tensors = every_type() | {"transposed": random_tensor(torch.float16, 30, 70).T}
    for name, tensor in tensors.items():
        stoker.put_tensor(f"{cache}/{name}", tensor, client=client)
    found = {name: stoker.get_tensor(f"{cache}/{name}", client=client) for name in tensors}
    assert_same_tensors(found, tensors)
    with pytest.raises(stoker.ExistsError):
        stoker.put_tensor(f"{cache}/scalar", torch.ones(1), overwrite=False, client=client)
    with pytest.raises(stoker.InvalidError, match="plain"):
        stoker.put_tensor(f"{cache}/meta", torch.ones(1, device="meta"), client=client)


def test_floats_are_stored_smaller(torch, cache):
    for dtype, ratio in (torch.float32, 0.9), (torch.bfloat16, 0.75):
        stoker.put_tensor(f"{cache}/block", block := torch.randn(64, 1000).to(dtype))
        assert next(stoker.default_client().list(cache)).size < block.nbytes * ratio


def test_a_miss_is_none_and_costs_one_request(torch, cache, server, proxy):
    client = client_of(server, proxy.endpoint, local=False)
    assert stoker.get_tensor(f"{cache}/absent", client=client) is None
    assert len(proxy.requests) == 1
    with pytest.raises(stoker.NotFoundError, match="mistyped-bucket"):
        stoker.get_tensor("s3://mistyped-bucket/absent")


def test_out_is_filled_whole_or_left_alone(torch, cache):
    url, block, pages = f"{cache}/block", torch.randn(64, 1000), torch.zeros(64, 3, 1000)
    stoker.put_tensor(url, block)
    for out, error in (pages[:9, 0], stoker.TooSmallError), (pages, stoker.InvalidError):
        with pytest.raises(error, match=r"holds a torch.float32 \[64, 1000\]"):
            stoker.get_tensor(url, out=out)
    assert stoker.get_tensor(f"{cache}/absent", out=pages[:, 0]) is None
    stored = stoker.default_client().read(url)
    flipped = stored[:-9000] + bytes([stored[-9000] ^ 1]) + stored[-8999:]
    for damaged in b"no tensor", stored[:-1], flipped:
        stoker.default_client().write(f"{cache}/damaged", damaged)
        with pytest.raises(stoker.DamagedError):
            stoker.get_tensor(f"{cache}/damaged", out=pages[:, 0])
    assert not pages.any()
    stoker.get_tensor(url, out=pages[:, 1])
    assert bits(pages[:, 1]) == bits(block) and not pages[:, ::2].any()
