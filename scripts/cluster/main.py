"""Runs three Garage nodes, and two Stoker nodes that share a bucket in them, until Ctrl-C."""

import argparse
import contextlib
import json
import secrets
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .garage import ClusterError, Garage, Node
from .stoker import REGION, Key, Stoker

BUCKET = "shared"
GARAGE_NODES, STOKER_NODES = 3, 2
STOKER = Path(__file__).resolve().parents[2] / "build/stoker"
ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

TO_TRY = """
Stoker 1 drains the bucket "{bucket}" to Garage 1, and Stoker 2 to Garage 2. In another terminal:

  export AWS_ACCESS_KEY_ID={key.access} AWS_SECRET_ACCESS_KEY={key.secret}
  export AWS_REGION={region}
  aws --endpoint-url {first} s3 cp README.md s3://{bucket}/
  {program} flush s3://{bucket} --endpoint {first}
  kill -9 {first_pids}    # the first machine dies
  aws --endpoint-url {second} s3 cp s3://{bucket}/README.md -
  {program} status --endpoint {second}

Garage holds plain objects. To read them there, use the region "{garage.region}" and:

  export AWS_ACCESS_KEY_ID={garage.access_key}
  export AWS_SECRET_ACCESS_KEY={garage.secret_key}

Data and logs are in {folder}. Ctrl-C stops the nodes and deletes it."""


def pid_of(node: Node | Stoker) -> int:
    assert node.process
    return node.process.pid


class Cluster:
    """Started in `folder`. Closing `cleanup` kills it."""

    def __init__(self, cleanup: contextlib.ExitStack, folder: Path, program: Path) -> None:
        self.folder, self.program = folder, program
        self.key = Key(secrets.token_hex(10).upper(), secrets.token_hex(20))
        self.garage = cleanup.enter_context(Garage(folder, GARAGE_NODES))
        self.garage.create_bucket(BUCKET)
        self.stokers: list[Stoker] = []
        for number, garage_node in enumerate(self.garage.nodes[:STOKER_NODES], 1):
            stoker = Stoker(program, folder / f"stoker{number}", self.key)
            cleanup.callback(stoker.kill)
            stoker.start()
            stoker.create_bucket(BUCKET, garage_node.settings(BUCKET))
            self.stokers.append(stoker)

    def nodes(self) -> dict[str, Node | Stoker]:
        stokers = {f"Stoker {number}": node for number, node in enumerate(self.stokers, 1)}
        garages = {f"Garage {number}": node for number, node in enumerate(self.garage.nodes, 1)}
        return {**stokers, **garages}

    def as_json(self) -> dict[str, Any]:
        def describe(node: Node | Stoker) -> dict[str, Any]:
            return {"endpoint": node.endpoint, "pid": pid_of(node), "log": str(node.log)}

        return {
            "bucket": BUCKET,
            "folder": str(self.folder),
            "stoker": {
                "access_key": self.key.access,
                "secret_key": self.key.secret,
                "region": REGION,
                "nodes": [describe(node) | {"drive": str(node.drive)} for node in self.stokers],
            },
            "garage": {
                "access_key": self.garage.access_key,
                "secret_key": self.garage.secret_key,
                "region": self.garage.region,
                "nodes": [describe(node) for node in self.garage.nodes],
            },
        }

    def as_text(self) -> str:
        nodes = self.nodes().items()
        table = [f"{name}  {node.endpoint}  process {pid_of(node)}" for name, node in nodes]
        to_try = TO_TRY.format(
            bucket=BUCKET,
            key=self.key,
            region=REGION,
            program=shlex.quote(str(self.program)),
            first=self.stokers[0].endpoint,
            second=self.stokers[1].endpoint,
            first_pids=f"{pid_of(self.stokers[0])} {pid_of(self.garage.nodes[0])}",
            garage=self.garage,
            folder=self.folder,
        )
        return "\n".join([*table, to_try])

    def watch(self) -> None:
        """Nodes are there to be killed, so the others go on."""
        alive = self.nodes()
        while alive:
            time.sleep(0.2)
            for name, node in list(alive.items()):
                if node.process and (status := node.process.poll()) is not None:
                    how = f"by signal {-status}" if status < 0 else f"with status {status}"
                    print(f"{name} ended {how}", file=sys.stderr, flush=True)
                    del alive[name]
        raise ClusterError("every node has ended")


def interrupt(*_: object) -> None:
    """Only once: a second Ctrl-C must not break off the clean-up."""
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stoker", type=Path, default=STOKER, help="by default build/stoker")
    parser.add_argument("--dir", type=Path, help="where to make its folder; by default $TMPDIR")
    parser.add_argument("--json", action="store_true", help="print one line of JSON once it is up")
    options = parser.parse_args()
    for number in ENDING_SIGNALS:
        signal.signal(number, interrupt)
    try:
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
            scratch = tempfile.TemporaryDirectory(prefix="stoker-cluster-", dir=options.dir)
            folder = Path(cleanup.enter_context(scratch)).resolve()
            cluster = Cluster(cleanup, folder, options.stoker.resolve())
            print(json.dumps(cluster.as_json()) if options.json else cluster.as_text(), flush=True)
            cluster.watch()
    except (ClusterError, OSError) as error:
        print(f"cluster: {error}", file=sys.stderr)
        return 1
    return 0
