"""What the tests of the Python package share. They use python/stoker and the built libstoker."""

import pytest

import stoker

from .environment import require

# A module's `pytestmark`. A sanitized library cannot be loaded into a stock Python, one worker
# imports PyTorch once, and as the client is under test, one I/O back end will do.
PACKAGE_MARKS = [
    pytest.mark.unsanitized,
    pytest.mark.xdist_group("torch"),
    pytest.mark.parametrize("io", [None], ids=["server"]),
    pytest.mark.usefixtures("aws_variables", "built_library"),
]


def client_of(server, endpoint=None, **options):
    keys = {"access_key": server.access_key, "secret_key": server.secret_key}
    return stoker.Client(endpoint or server.endpoint, region="us-east-1", **keys | options)


def bits(tensor):
    """Compares NaNs and the narrow floats, which == cannot."""
    torch = require(module="torch")
    if tensor.itemsize == 1:
        tensor = tensor.view(torch.uint8)
    flat = tensor.detach().clone(memory_format=torch.contiguous_format).reshape(-1)
    return flat.view(torch.uint8).numpy().tobytes() if tensor.numel() else b""


def assert_same_tensors(left, right):
    assert sorted(left) == sorted(right)
    for name, one in left.items():
        assert (name, one.dtype, one.shape) == (name, right[name].dtype, right[name].shape)
    assert [name for name in left if bits(left[name]) != bits(right[name])] == []


def random_tensor(dtype, *shape):
    """Of any bits that the type allows."""
    torch = require(module="torch")
    count = torch.Size(shape).numel()
    if not count:
        return torch.empty(shape, dtype=dtype)
    top = 2 if dtype == torch.bool else 256
    return torch.randint(top, (count * dtype.itemsize,), dtype=torch.uint8).view(dtype).view(shape)


def every_type():
    """A tensor of each type that safetensors and PyTorch share, a scalar and empty ones."""
    torch = require(module="torch")
    names = ["bool", "bfloat16", "float16", "float32", "float64", "complex64", "float4_e2m1fn_x2"]
    names += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
    names += [f"{sign}int{size}" for sign in ("", "u") for size in (8, 16, 32, 64)]
    return {name: random_tensor(getattr(torch, name), 3, 5) for name in names} | {
        "scalar": torch.tensor(2.5),
        "empty": torch.empty(0),
        "no columns": torch.empty(4, 0, dtype=torch.int16),
        "größe <猫>": random_tensor(torch.bfloat16, 700, 1025),
    }
