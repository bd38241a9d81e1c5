"""Saves and loads with a real framework, in processes that a test may kill.

Importing the framework is most of the cost, so this program does it once and forks for each job.
A job is a line of JSON. It is answered by a line of the ranks' process ids, then one of results.
Every number in a checkpoint is its version, and a load's result is the numbers that it saw.
"""

import json
import os
import sys
import tempfile
import warnings

RANKS = 2


def prepare_torch():
    import s3fs  # noqa: F401
    import torch
    import torch.distributed.checkpoint as dcp
    from s3torchconnector import S3ClientConfig
    from s3torchconnector.dcp import S3StorageReader, S3StorageWriter

    def run(job, rank, meeting):
        place = {"store": torch.distributed.FileStore(meeting, RANKS), "rank": rank}
        torch.distributed.init_process_group("gloo", world_size=RANKS, **place)
        tensors = {f"{rank}.{n}": torch.full((999,), job.get("version", -1)) for n in range(2)}
        where = {"checkpoint_id": job["url"]}
        if job["client"] == "s3torchconnector":
            kind = S3StorageWriter if "version" in job else S3StorageReader
            config = S3ClientConfig(force_path_style=True)
            storage = kind(region="us-east-1", path=job["url"], s3client_config=config)
            if "version" in job:
                storage.overwrite = True
            where = {"storage_writer" if "version" in job else "storage_reader": storage}
        if "version" in job:
            dcp.save(tensors, use_collectives=job["client"] != "no-collectives", **where)
        else:
            dcp.load(tensors, **where)
        return torch.cat(list(tensors.values())).unique().tolist()

    return run, RANKS


def prepare_orbax():
    sys.path.append(os.environ["ORBAX_FOLDER"])  # last, so that s3fs keeps its own fsspec
    import numpy as np
    import orbax.checkpoint as ocp
    import s3fs
    from orbax.checkpoint._src.path import gcs_utils
    from orbax.checkpoint._src.serialization import tensorstore_utils

    # Orbax takes s3:// for its own files, but hands TensorStore only gs:// and local paths.
    def kvstore_of(url):
        bucket, _, path = url.removeprefix("s3:").lstrip("/").partition("/")
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        place = {"bucket": bucket, "path": path, "endpoint": endpoint, "aws_region": "us-east-1"}
        return {"driver": "s3", "aws_credentials": {"type": "environment"}, **place}

    tensorstore_utils._use_gcs_driver = lambda _: True
    gcs_utils.get_kvstore_for_gcs = kvstore_of

    # As it is, this fails on the folders themselves, which are no objects.
    def move(self, source, target, recursive):
        self.copy(source, target, recursive=recursive, on_error="ignore")
        self.rm(source, recursive=recursive)

    s3fs.S3FileSystem.mv = move

    def run(job, _rank, _meeting):
        mode = ocp.options.AtomicityMode[job["client"].removeprefix("orbax-").upper()]
        options = ocp.options.AtomicityOptions(mode=mode)
        handler = ocp.CompositeCheckpointHandler(
            composite_options=ocp.CompositeOptions(atomicity_options=options)
        )
        checkpointer = ocp.Checkpointer(handler, atomicity_options=options)
        items = ("model", "optimizer")
        if "version" in job:
            tree = {"w": np.full(999, job["version"])}
            arguments = {item: ocp.args.StandardSave(tree) for item in items}
            checkpointer.save(job["url"], ocp.args.Composite(**arguments))
            return [job["version"]]
        arguments = {item: ocp.args.StandardRestore({"w": np.full(999, -1)}) for item in items}
        restored = checkpointer.restore(job["url"], ocp.args.Composite(**arguments))
        return np.unique([restored[item]["w"] for item in items]).tolist()

    return run, 1


def fork_rank(run, job, rank, meeting):
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        return pid, reading
    try:
        os.environ.update(job["environment"])
        result = run(job, rank, meeting)
    except BaseException as error:  # DCP's own is no Exception
        result = f"{type(error).__name__}: {str(error)[-1500:]}"
    os.write(writing, json.dumps(result).encode())
    os._exit(0)


def main():
    warnings.simplefilter("ignore")
    run, ranks = {"torch": prepare_torch, "orbax": prepare_orbax}[sys.argv[1]]()
    for line in sys.stdin:
        with tempfile.TemporaryDirectory() as folder:
            children = [fork_rank(run, json.loads(line), r, f"{folder}/m") for r in range(ranks)]
            print(json.dumps([pid for pid, _ in children]), flush=True)
            results = []
            for _, pipe in children:
                with open(pipe) as file:
                    results.append(json.loads(file.read() or '"killed"'))
            print(json.dumps(results), flush=True)
            sys.stdin.readline()  # until the test is done with the ids
            for pid, _ in children:
                os.waitpid(pid, 0)


if __name__ == "__main__":
    main()
