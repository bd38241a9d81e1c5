"""Clients that move a real model's tensors: s3torchconnector and the Run:ai model streamer."""

import pytest

from harness import require, require_model
from harness.clients import CLIENT_MARKS, assert_same, sample_files

# In one worker, so that PyTorch is imported once.
pytestmark = [*CLIENT_MARKS, pytest.mark.xdist_group("torch")]


@pytest.fixture(scope="module")
def weights():
    return require(module="safetensors.torch").load_file(require_model() / "model.safetensors")


def describe(tensors):
    return {name: (one.dtype, one.shape, one.numpy().tobytes()) for name, one in tensors.items()}


@pytest.fixture
def config():
    return require(module="s3torchconnector").S3ClientConfig(force_path_style=True)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_s3torchconnector_saves_and_loads_a_distributed_checkpoint(bucket, config, weights):
    dcp = require(module="torch.distributed.checkpoint")
    connector = require(module="s3torchconnector.dcp")
    # These two take no endpoint: they read AWS_ENDPOINT_URL.
    place = {"region": "us-east-1", "path": f"s3://{bucket}/step-1", "s3client_config": config}
    dcp.save(weights, storage_writer=connector.S3StorageWriter(**place))

    restored = {name: tensor.new_full(tensor.shape, -1) for name, tensor in weights.items()}
    dcp.load(restored, storage_reader=connector.S3StorageReader(**place))
    assert_same(describe(restored), describe(weights))


def test_s3torchconnector_iterates_over_a_dataset(server, s3, bucket, config):
    for name, data in sample_files().items():
        s3.put_object(Bucket=bucket, Key=f"set/{name}", Body=data)
    dataset = require(module="s3torchconnector").S3IterableDataset.from_prefix(
        f"s3://{bucket}/set/", region="us-east-1", endpoint=server.endpoint, s3client_config=config
    )
    assert_same({item.key.removeprefix("set/"): item.read() for item in dataset}, sample_files())


def test_runai_streams_a_safetensors_model(s3, bucket, weights, monkeypatch):
    monkeypatch.setenv("RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING", "0")
    runai = require(module="runai_model_streamer")
    for name in ("config.json", "model.safetensors"):
        s3.put_object(
            Bucket=bucket, Key=f"resnet/{name}", Body=(require_model() / name).read_bytes()
        )

    paths = runai.list_safetensors(f"s3://{bucket}/resnet")
    assert paths == [f"s3://{bucket}/resnet/model.safetensors"]
    with runai.SafetensorsStreamer() as streamer:
        streamer.stream_files(paths)
        streamed = {name: tensor.clone() for name, tensor in streamer.get_tensors()}
    assert_same(describe(streamed), describe(weights))
