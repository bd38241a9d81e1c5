"""LMCache's own connectors, under its own remote back end, on the CPU."""

import asyncio
import logging
import threading

import pytest
import yaml

from harness import require, unavailable, wait_until
from harness.environment import TOOLS
from harness.manual import steps_of
from harness.resp import Door

pytestmark = pytest.mark.soak

# Its S3 connector names the bucket in the host. 127.0.0.01 is one, and needs no DNS.
BUCKET, DOMAIN = "127", "0.0.01"
CHUNKS = 12
KV_SHAPE = (8, 2, 256, 2, 128)  # 2 MiB in BF16


@pytest.fixture
def lmcache(monkeypatch):
    if not (TOOLS / "lmcache/installed").exists():
        unavailable("needs LMCache: run scripts/install-tools python lmcache")
    monkeypatch.syspath_prepend(TOOLS / "lmcache")
    monkeypatch.setenv("LMCACHE_TRACK_USAGE", "false")
    logging.getLogger("asyncio").disabled = True  # at exit it lists the unclosed workers
    return require(module="lmcache")


def remote_backend(settings):
    """It is never closed: in 0.5.7 that waits on its own event loop for ever."""
    import torch
    from lmcache.inprocess.v1.config import LMCacheEngineConfig
    from lmcache.inprocess.v1.metadata import LMCacheMetadata
    from lmcache.inprocess.v1.storage_backend.local_cpu_backend import LocalCPUBackend
    from lmcache.inprocess.v1.storage_backend.remote_backend import RemoteBackend

    config = LMCacheEngineConfig.from_defaults(max_local_cpu_size=0.25, **settings)
    metadata = LMCacheMetadata("org/model", 1, 1, 0, 0, torch.bfloat16, KV_SHAPE)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    backend = RemoteBackend(config, metadata, loop, LocalCPUBackend(config, metadata), "cpu")
    assert backend.connection
    return backend


def settings_for(connector, door, user, secret):
    """Those of docs/inference.md."""
    blocks = steps_of("docs/inference.md", "yaml")
    (text,) = (block.text for block in blocks if f'"{connector}://' in block.text)
    for placeholder, value in {
        "HOST:6379": f"127.0.0.1:{door.port}",
        "kv-cache.s3.example.com:9000": f"{BUCKET}.{DOMAIN}:{door.server.port}",
        "ACCESS_KEY": user,
        "SECRET": secret,
    }.items():
        text = text.replace(placeholder, value)
    return yaml.safe_load(text)


@pytest.mark.parametrize("connector", ["resp", "redis", "s3"])
def test_chunks_come_back_to_another_engine(lmcache, start_server, connector):
    import torch
    from lmcache.utils import CacheEngineKey

    flags = ("--resp", "127.0.0.1:0", "--resp-bucket", BUCKET, "--domain", DOMAIN)
    door = Door(start_server(*flags))
    door.server.run("bucket", "set", BUCKET, "cache=256MiB")
    key = door.make_key("engine", "--class", "serving", "--allow", f"{BUCKET}:rw")
    settings = settings_for(connector, door, *key)
    keys = [CacheEngineKey("org/model", 1, 0, -n, torch.bfloat16) for n in range(CHUNKS + 1)]

    writer = remote_backend(settings)
    shapes, dtypes = writer.metadata.get_shapes(), writer.metadata.get_dtypes()
    chunks = [writer.local_cpu_backend.allocate(shapes, dtypes) for _ in range(CHUNKS)]
    tensors = [chunk.tensor.normal_().clone() for chunk in chunks]
    assert not writer.contains(keys[0])
    writer.batched_submit_put_task(keys[:CHUNKS], chunks)
    wait_until(lambda: all(map(writer.contains, keys[:CHUNKS])), "the chunks to be stored")

    reader = remote_backend(settings)
    assert reader.batched_contains(keys) == CHUNKS
    loaded = [reader.get_blocking(keys[0]), *reader.batched_get_blocking(keys[1:CHUNKS])]
    for chunk, tensor in zip(loaded, tensors, strict=True):
        assert torch.equal(chunk.tensor, tensor)
    for chunk in chunks + loaded:
        chunk.ref_count_down()
