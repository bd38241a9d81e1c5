"""Offloads GPT-2's KV cache to Stoker, restarts the server, reloads it and gets the same tokens.

`make example-kv` runs this. `offload` and `reload` are what an inference engine does, in small.
"""

import argparse
import contextlib
import hashlib
import json
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import redis
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, PreTrainedModel

BUCKET = "kv-cache"
BLOCK_TOKENS, NEW_TOKENS = 32, 12  # a block of GPT-2 is 2.25 MiB
CARGOES = "coal", "timber", "wheat", "copper", "salt", "wool", "marble"
FACT = "The captain of the ship is called Henrietta Vandermolen of Rotterdam.\n"
QUESTION = "\nThe captain of the ship is called"


@contextlib.contextmanager
def serving(stoker: Path, drive: Path) -> Iterator[redis.Redis]:
    """Starts a server with a cache bucket behind its Redis door, and connects to that."""
    access_key, secret_key = "EXAMPLE", secrets.token_hex(20)
    env = {
        "STOKER_ACCESS_KEY": access_key,
        "STOKER_SECRET_KEY": secret_key,
        "HOME": str(drive.parent),
    }
    command = [str(stoker), "serve", str(drive), "--listen", "127.0.0.1:0", "--json"]
    command += ["--memory", "512MiB", "--resp", "127.0.0.1:0", "--resp-bucket", BUCKET]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as server:
        try:
            line = server.stdout and server.stdout.readline()
            if not line:
                sys.exit("The server did not start.")
            addresses = json.loads(line)
            env = {"AWS_ACCESS_KEY_ID": access_key, "AWS_SECRET_ACCESS_KEY": secret_key}
            command = [str(stoker), "bucket", "set", BUCKET, "cache=1GiB"]
            command += ["--endpoint", addresses["address"]]
            subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
            url = addresses["resp"]
            with redis.from_url(url, username=access_key, password=secret_key) as client:
                yield client
        finally:
            server.terminate()


def block_keys(model: PreTrainedModel, tokens: list[int]) -> list[str]:
    """A block depends on every token before it, and so does its key. The last token has none."""
    digest, keys = hashlib.sha256(f"{model.name_or_path} {model.dtype}".encode()), []
    for end in range(BLOCK_TOKENS, len(tokens), BLOCK_TOKENS):
        digest.update(str(tokens[end - BLOCK_TOKENS : end]).encode())
        keys.append(digest.hexdigest())
    return keys


def offload(client: redis.Redis, keys: list[str], cache: DynamicCache) -> int:
    """Returns the bytes stored. The axes are layer, key or value, batch, head, token, channel."""
    whole = torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])
    blocks = whole.split(BLOCK_TOKENS, dim=-2)[: len(keys)]
    pipeline = client.pipeline(transaction=False)
    for key, block in zip(keys, blocks, strict=True):
        pipeline.set(key, block.numpy().tobytes(), ex=3600)
    pipeline.execute()
    return sum(block.nbytes for block in blocks)


def reload(client: redis.Redis, keys: list[str], model: PreTrainedModel) -> DynamicCache:
    """The longest run of blocks from the start that the server still has."""
    config, cache, blocks = model.config, DynamicCache(), []
    shape = (config.num_hidden_layers, 2, 1, config.num_attention_heads, BLOCK_TOKENS, -1)
    for value in client.mget(keys):
        if not isinstance(value, bytes):
            break
        blocks.append(torch.frombuffer(bytearray(value), dtype=model.dtype).view(shape))
    for number, layer in enumerate(torch.cat(blocks, dim=-2) if blocks else []):
        cache.update(*layer, number)
    return cache


def next_token(model: PreTrainedModel, tokens: list[int], cache: DynamicCache) -> int:
    """Computes only what `cache` lacks, and adds that to it."""
    new = torch.tensor([tokens[cache.get_seq_length() :]])
    return int(model(new, cache, logits_to_keep=1).logits.argmax())


def answer(
    model: PreTrainedModel, prompt: list[int], get_cache: Callable[[], DynamicCache], rounds: int
) -> tuple[list[int], float]:
    """The new tokens, and the median time to the first, with that of getting the cache."""
    times = []
    for _ in range(rounds):
        began, cache = time.perf_counter(), get_cache()
        new = [next_token(model, prompt, cache)]
        times.append(time.perf_counter() - began)
    while len(new) < NEW_TOKENS:
        new.append(next_token(model, prompt + new, cache))
    return new, statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stoker", type=Path, default=Path(__file__).parents[1] / "build/stoker")
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    parser.add_argument("--blocks", type=int, default=30, choices=range(1, 32), metavar="1..31")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model).eval()
    log = "".join(f"On day {day} we loaded {CARGOES[day % 7]}.\n" for day in range(1, 120))
    document = tokenizer.encode(FACT + log)[: options.blocks * BLOCK_TOKENS]
    prompt = document + tokenizer.encode(QUESTION)
    keys = block_keys(model, prompt)

    with tempfile.TemporaryDirectory(prefix="stoker-example-") as folder:
        drive = Path(folder, "drive")
        with serving(options.stoker, drive) as client:
            next_token(model, document, cache := DynamicCache())
            size = offload(client, keys, cache)
            print(f"Offloaded {len(document)} tokens: {len(keys)} blocks, {size / 2**20:.1f} MiB.")
        with serving(options.stoker, drive) as client:
            kept = reload(client, keys, model).get_seq_length() // BLOCK_TOKENS
            print(f"After a restart {kept} of them come back.")
            reloaded = answer(model, prompt, lambda: reload(client, keys, model), options.rounds)
    recomputed = answer(model, prompt, DynamicCache, options.rounds)

    print(f"The prompt ends in {QUESTION.strip()!r}, which only its first block can answer.")
    for name, (tokens, seconds) in ("recomputed", recomputed), ("reloaded", reloaded):
        print(f"{name:>10}: first token in {seconds * 1000:5.0f} ms, {tokenizer.decode(tokens)!r}")
    if kept != len(keys) or reloaded[0] != recomputed[0]:
        print("The reloaded cache is not the one that was offloaded.")
        return 1
    print(
        f"The tokens are the same, and the first came {recomputed[1] / reloaded[1]:.1f}x as fast."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
