"""What each page of the manual takes for granted, and what must have come of following it.

A scene is a generator, and the page is followed where it yields. Without one, a page begins with
a server on two empty drives.
"""

import ctypes
import json
import random
import re
import struct
from pathlib import Path

import tomllib

from cluster.garage import Garage
from harness import BINARY, Authority, random_bytes, require, unavailable, wait_until
from harness.checkpoints import inside, state
from harness.clients import read_folder, write_folder
from harness.desk import HOST, PORT
from harness.library import Client, Tensor, call
from harness.manual import steps_of, text_of

SCENES = {}
IMAGES = {f"{number}.jpg": random_bytes(100, number) for number in range(3)}
WEIGHTS = "lm_head model.embed_tokens model.layers.0.q_proj model.layers.0.o_proj"


def scene(page):
    return lambda function: SCENES.setdefault(page, function)


def empty_server(desk):
    desk.serve()
    yield


def ask(desk, command):
    return json.loads(desk.sh(f"stoker {command} --json"))


def bf16_numbers(count):
    draw = random.Random(count)
    return b"".join(struct.pack("<f", draw.gauss(0, 1))[2:] for _ in range(count))


def small_model():
    """A safetensors file."""
    names, tensor = WEIGHTS.split(), bf16_numbers(128 * 128)
    header = {
        f"{name}.weight": {
            "dtype": "BF16",
            "shape": [128, 128],
            "data_offsets": [number * len(tensor), (number + 1) * len(tensor)],
        }
        for number, name in enumerate(names)
    }
    text = json.dumps(header).encode().ljust(1016)
    return struct.pack("<Q", len(text)) + text + tensor * len(names)


def new_garage(desk, nodes):
    garage = Garage(desk.folder / "garage", nodes, fsync=False, program=Path(require("garage")))
    desk.swaps["garage1:3900"] = f"{HOST}:{garage.nodes[0].port}"
    return garage


@scene("README.md")
def readme(desk):
    require("aws")
    yield
    assert (desk.home / "data/root-key.env").exists()


@scene("docs/operating.md")
def operating(desk):
    desk.serve()
    desk.put("datasets")
    certificate = Authority(desk.folder).issue()
    files = {"chain.pem": certificate.cert.read_bytes() + certificate.ca.read_bytes()}
    write_folder(desk.home / "tls", files | {"key.pem": certificate.key.read_bytes()})
    yield
    assert "https://" in desk.server[1].read_text()
    assert [key["name"] for key in ask(desk, "key list")["keys"]] == ["vllm"]
    assert ask(desk, "bucket show datasets")["settings"]["etag"] == "fast"


@scene("docs/admin-api.md")
def admin_api(desk):
    desk.serve()
    desk.load_key()
    yield


@scene("docs/s3.md")
def s3(desk):
    index = random_bytes(10_000)
    desk.serve()
    desk.load_key()
    desk.put("datasets", {"train/0001.jpg": b"a cat", "index.bin": index})
    yield
    assert (desk.home / "train/0001.jpg").read_bytes() == b"a cat"
    assert (desk.home / "index.bin").read_bytes() == index[4096:8192]


@scene("docs/tiers.md")
def tiers(desk):
    garage = desk.stack.enter_context(new_garage(desk, 1))
    garage.create_bucket("shared")
    (desk.home / "garage.key").write_text(garage.access_key)
    (desk.home / "garage.secret").write_text(garage.secret_key)
    (desk.home / "epoch1.txt").write_text("imagenet/2.jpg\nimagenet/0.jpg\n")
    write_folder(desk.mnt / "lustre/datasets/imagenet", IMAGES)
    desk.serve()
    yield
    tier = ask(desk, "bucket show datasets")["tier"]
    assert (tier["cached_bytes"], tier["pinned_bytes"]) == (200, 0)


@scene("docs/cluster.md")
def cluster(desk):
    garage = new_garage(desk, 3)
    (block,) = steps_of("docs/cluster.md", "toml")
    advised = tomllib.loads(block.text)
    for node in garage.nodes:
        own = tomllib.loads(node.config.read_text())
        api = own["s3_api"] | advised["s3_api"]
        lines = own | advised | {f"s3_api.{name}": value for name, value in api.items()}
        del lines["s3_api"]
        node.config.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in lines.items()))
    desk.stack.enter_context(garage)
    desk.sh(f"export GARAGE_CONFIG_FILE='{garage.nodes[0].config}' RUST_LOG=error")
    (desk.mnt / "lustre/datasets").mkdir(parents=True)
    yield
    desk.put("training", {"shard": b"weights"})
    desk.sh("stoker flush s3://training && stoker evict s3://training")
    assert desk.request("GET", "/training/shard") == b"weights"


@scene("docs/clients.md")
def clients(desk):
    for program in ("aws", "rclone", "s3cmd", "fusermount3"):
        require(program)
    if not Path("/dev/fuse").exists():
        unavailable("needs /dev/fuse")
    desk.stack.callback(desk.unmount, desk.home / "datasets")
    write_folder(desk.home, inside("imagenet", IMAGES) | {"model.safetensors": small_model()})
    desk.serve()
    for bucket in ("datasets", "models", "checkpoints"):
        desk.put(bucket)
    yield
    assert read_folder(desk.home / "imagenet-copy") == IMAGES
    assert (desk.home / "copy.safetensors").read_bytes() == small_model()
    desk.python("assert len(weights) == 4 and len(data) == 100 and test.num_rows == 1")
    desk.python("assert array[99:101, 0].read().result().tolist() == [1, 0]")
    assert desk.request("GET", "/datasets/manifest") == b"2"


@scene("docs/pytorch.md")
def pytorch(desk):
    desk.serve()
    desk.put("models", {"llama/model.safetensors": small_model()})
    desk.put("datasets", inside("images", IMAGES))
    desk.put("runs")
    desk.sh("stoker bucket set kv-cache cache=64MiB")
    yield
    desk.python("assert len(state) == 4 and latest == 's3://runs/llama/step-100'")
    desk.python("assert batch.shape[1] == 100 and hit and torch.equal(block, pages[:, 1])")


@scene("docs/library.md")
def library(desk):
    prefix = desk.folder / "usr"
    desk.sh(f"cmake --install '{BINARY.parent}' --prefix '{prefix}' --component library")
    folder = next(prefix.glob("**/libstoker.so.0")).parent
    desk.sh(f"export PKG_CONFIG_PATH='{folder}/pkgconfig' LD_LIBRARY_PATH='{folder}'")
    desk.serve()
    desk.put("demo")
    yield
    assert ask(desk, "status")["counters"]["local_bytes"] > 0


@scene("docs/monitoring.md")
def monitoring(desk):
    desk.serve()
    desk.put("demo")
    desk.sh("stoker bucket set demo backing=$(mktemp -d); stoker bucket set kv-cache cache=1MiB")
    yield
    table = text_of("docs/monitoring.md").partition("after `stoker_`")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    metrics = desk.request("GET", "/_stoker/metrics").decode()
    assert listed and [name for name in listed if f"# HELP stoker_{name}" not in metrics] == []


@scene("docs/checkpoints.md")
def checkpoints(desk):
    desk.serve()
    desk.put("runs", inside("llama/step-9000", state(1)))
    yield
    assert desk.sh('echo "$latest"') == "s3://runs/llama/step-9000\n"


@scene("docs/clones.md")
def clones(desk):
    desk.serve()
    desk.put("data", inside("imagenet", IMAGES))
    desk.put("scratch")
    yield
    assert desk.request("GET", "/scratch/imagenet-relabelled/2.jpg") == IMAGES["2.jpg"]


@scene("docs/shrinking.md")
def shrinking(desk):
    desk.serve()
    desk.put("models", {"one": small_model(), "two": small_model()})
    yield
    wait_until(lambda: ask(desk, "status")["space"]["stored_bytes"] < len(small_model()))


@scene("docs/recovery.md")
def recovery(desk):
    desk.serve()
    desk.put("datasets", IMAGES)
    desk.sh("stoker backup index.backup")
    desk.stop_server()
    yield
    assert read_folder(desk.home / "rescued/datasets") == IMAGES


@scene("docs/inference.md")
def inference(desk):
    yield
    key = ask(desk, "key set engine --new-secret")
    redis = require(module="redis").Redis(
        HOST, 6379, username=key["access_key"], password=key["secret_key"]
    )
    with redis:
        redis.set("block", "values")
    assert desk.request("GET", "/kv-cache/block") == b"values"


@scene("docs/benchmarks.md")
def benchmarks(desk):
    desk.serve()
    profile = "[lab]\naws_access_key_id={access_key}\naws_secret_access_key={secret_key}\n"
    write_folder(desk.home, {".aws/credentials": profile.format(**desk.root_key()).encode()})
    desk.swaps["https://store.example"] = f"http://{HOST}"
    yield
    assert ask(desk, "status")["objects"] == 0


@scene("docs/trainer.md")
def trainer(desk):
    desk.serve()
    yield
    assert ask(desk, "controller show")["file"].endswith("ours.safetensors")


@scene("docs/codec.md")
def codec(desk):
    """The page's decoder reads the exponents of a tensor that libstoker has stored."""
    count = 1000
    numbers = ctypes.create_string_buffer(bf16_numbers(count), 2 * count)
    tensor = Tensor(ctypes.sizeof(Tensor), 0, ctypes.addressof(numbers), 2 * count, 1)
    desk.serve()
    desk.put("kv-cache")
    with Client(endpoint=f"http://{HOST}:{PORT}", **desk.root_key()) as client:
        call("put_tensor", client, "s3://kv-cache/block", ctypes.byref(tensor), 0, None)
    frame = desk.request("GET", "/kv-cache/block")[24 + 12 :]
    assert frame[6:8] == bytes([1, 2 << 2]), "BF16, with a stored plane and a coded one"
    plane = frame[8 + count :]
    used = [symbol for symbol in range(256) if plane[2 + symbol // 8] >> symbol % 8 & 1]
    words_at = 34 + 2 * len(used) + 32 * 4
    frequency = dict(zip(used, struct.unpack_from(f"<{len(used)}H", plane, 34), strict=True))
    lanes = list(struct.unpack_from("<32I", plane, words_at - 32 * 4))
    words = [word for (word,) in struct.iter_unpack("<H", plane[words_at:])]
    yield
    exponents = bytes(word >> 7 & 0xFF for (word,) in struct.iter_unpack("<H", numbers))
    desk.python(f"assert decode_plane({count}, {frequency}, {lanes}, {words}) == {exponents!r}")
