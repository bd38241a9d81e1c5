"""How long `stoker clone` takes, and what a serving key notices of it."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .runs import Runner, say
from .stores import BUCKET, Client, Stoker
from .table import Table, Target

# How many objects, and the seconds allowed.
GOALS = {20_000: 1, 1_000_000: 60}
READS = ("small", "--prefix=served", "--keep", "--phases=get", "--concurrency=1")


def new_table() -> Table:
    return Table([Stoker.name], {}, "The keys are random, and so in no order of their manifests.")


def add(table: Table, name: str, unit: str, value: float, at_most: float | None = None) -> None:
    table.cell(name, unit, Stoker.name).samples.append(value)
    if at_most:
        table.aim(name, unit, Target(Stoker.name, at_most, at_most=True))


def timed_clone(client: Client, source: str, target: str) -> float:
    began = time.monotonic()
    client.run("clone", f"s3://{BUCKET}/{source}", f"s3://{BUCKET}/{target}")
    return time.monotonic() - began


def serving_client(client: Client) -> Client:
    key = client.run("key", "create", "serving", "--class=serving", f"--allow={BUCKET}:rw")
    keys = {"AWS_ACCESS_KEY_ID": key["access_key"], "AWS_SECRET_ACCESS_KEY": key["secret_key"]}
    return replace(client, environment=client.environment | keys)


def read_p99_ms(client: Client, seconds: float) -> float:
    duration = f"--duration={max(0.1, seconds):.3f}s"
    return float(client.bench(*READS, duration)["get"]["latency_ms"]["p99"])


def run(runner: Runner, table: Table, scale: float) -> None:
    with runner.serving(Stoker) as store, ThreadPoolExecutor(1) as background:
        client = store.client
        for goal, allowed in GOALS.items():
            count = max(1, round(goal * scale))
            say(store, f"filling with {count:,} objects, to clone them")
            flags = f"--prefix={goal}", f"--count={count}", "--size=100", "--keys=random"
            client.bench("small", *flags, "--payload=crc32", "--phases=put", "--keep")
            seconds = timed_clone(client, str(goal), f"idle-{goal}")
            name = f"clone of {count:,} objects"
            add(table, name, "s", seconds, allowed)

        client.bench("small", "--prefix=served", "--count=1000", "--phases=put", "--keep")
        serving = serving_client(client)
        idle = read_p99_ms(serving, min(seconds, 3))
        cloning = background.submit(timed_clone, client, str(goal), "busy")
        busy = read_p99_ms(serving, seconds)
        add(table, name, "s, with serving", cloning.result(), allowed)
        add(table, "serving p99, 4 KiB from RAM", "ms without it", idle)
        add(table, "serving p99, 4 KiB from RAM", "ms beside the clone", busy, 2 * idle + 1)
