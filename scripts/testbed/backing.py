"""A Garage for each bed. The datasets are written once, and each Garage starts from those files."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmark.stores import Client

from cluster.garage import Garage

from .cases import JOBS

BUCKET = "shared"
IDENTITY = "access_key", "secret_key", "ids"


def prepare(stoker: Path, parent: Path) -> Path:
    """The folder to start from, which stays good as long as the datasets are the same."""
    shapes = hashlib.sha256(str([job.writing() for job in JOBS]).encode()).hexdigest()
    folder = parent / f"datasets-{shapes[:8]}"
    if (folder / "identity.json").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    with Garage(folder, fsync=False) as garage:
        garage.create_bucket(BUCKET)
        keys = {"AWS_ACCESS_KEY_ID": garage.access_key, "AWS_SECRET_ACCESS_KEY": garage.secret_key}
        environment = keys | {"HOME": str(folder), "AWS_REGION": garage.region}
        client = Client(stoker, garage.nodes[0].endpoint, BUCKET, environment)
        for job in JOBS:
            client.bench("train", *job.writing(), "--payload=crc32")
        garage.nodes[0].stop()
    identity = {name: getattr(garage, name) for name in IDENTITY}
    (folder / "identity.json").write_text(json.dumps(identity))
    return folder


@contextlib.contextmanager
def serve(prepared: Path, folder: Path) -> Iterator[Garage]:
    """It does not sync: the link is what is slow, and all beds share one real drive."""
    garage = Garage(folder, fsync=False)
    try:
        vars(garage).update(json.loads((prepared / "identity.json").read_text()))
        node = garage.nodes[0].folder
        shutil.copytree(prepared / node.name / "metadata", node / "metadata")
        shutil.copytree(prepared / node.name / "data", node / "data", copy_function=os.link)
        with garage:
            yield garage
    finally:
        shutil.rmtree(folder)
