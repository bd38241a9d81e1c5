"""Saves or loads one object for each of 8 ranks with s3dlio, and reports as `stoker bench` does.

usage: s3dlio_client.py save|load BUCKET BYTES      with the endpoint, region and keys in AWS_*
"""

import json
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import s3dlio

RANKS, STREAMS, PART_BYTES = 8, 2, 32 << 20
# Each rank starts this much further into the same random bytes, so that no two blocks are equal.
RANK_SHIFT = 4099


def random_bytes(size: int) -> bytes:
    source, step = random.Random(0), 1 << 20
    return b"".join(source.randbytes(step) for _ in range(0, size, step))


def main(verb: str, bucket: str, total: str) -> None:
    size = int(total) // RANKS
    data = random_bytes(size + RANKS * RANK_SHIFT)
    addresses = [f"s3://{bucket}/s3dlio/rank{rank}" for rank in range(RANKS)]

    def save(rank: int) -> Any:
        writer = s3dlio.MultipartUploadWriter.from_uri(
            addresses[rank], part_size=PART_BYTES, max_in_flight=STREAMS
        )
        writer.write(memoryview(data)[rank * RANK_SHIFT :][:size])
        return writer.close()

    def load(rank: int) -> Any:
        return memoryview(s3dlio.get(addresses[rank]))

    s3dlio.put_bytes(f"s3://{bucket}/s3dlio/first", b"it starts its threads on its first call")
    began, cpu_before = time.monotonic(), time.process_time()
    with ThreadPoolExecutor(RANKS) as pool:
        answers = list(pool.map(save if verb == "save" else load, range(RANKS)))
    seconds, cpu_s = time.monotonic() - began, time.process_time() - cpu_before
    for rank, answer in enumerate(answers if verb == "load" else ()):
        if len(answer) != size or not data.startswith(answer, rank * RANK_SHIFT):
            sys.exit(f"{addresses[rank]} differs from what was written")
    limited = cpu_s >= seconds * len(os.sched_getaffinity(0)) / 2
    print(
        json.dumps(
            {"bytes": RANKS * size, "seconds": seconds, "client_limited": limited, "retries": 0}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
