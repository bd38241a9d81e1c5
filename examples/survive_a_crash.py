"""Saves a real training checkpoint to Stoker, kills the server, and restores every bit.

`make example` runs this. The training side is checkpoint.py, which is stock PyTorch.
"""

import argparse
import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import s3fs

EXAMPLES = Path(__file__).resolve().parent
BUCKET = "checkpoints"
CHECKPOINT = f"s3://{BUCKET}/resnet-50/step-1"


@contextlib.contextmanager
def serving(stoker: Path, drive: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a server on a free port, and points the AWS variables at it."""
    access_key, secret_key = "EXAMPLE", secrets.token_hex(20)
    command = [str(stoker), "serve", str(drive), "--listen", "127.0.0.1:0", "--json"]
    env = {**os.environ, "STOKER_ACCESS_KEY": access_key, "STOKER_SECRET_KEY": secret_key}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as server:
        try:
            line = server.stdout and server.stdout.readline()
            if not line:
                sys.exit("The server did not start.")
            port = json.loads(line)["address"].rpartition(":")[2]
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                del os.environ[name]
            os.environ.update(
                AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
                AWS_ACCESS_KEY_ID=access_key,
                AWS_SECRET_ACCESS_KEY=secret_key,
                AWS_DEFAULT_REGION="us-east-1",
                AWS_EC2_METADATA_DISABLED="true",
            )
            yield server
        finally:
            server.terminate()


def run_job(action: str, model: str, folder: Path) -> dict[str, str]:
    """Runs checkpoint.py, and returns the SHA-256 of each tensor that its ranks ended with."""
    report = folder / f"{action}.json"
    job = [sys.executable, str(EXAMPLES / "checkpoint.py"), action, CHECKPOINT]
    subprocess.run([*job, "--model", model, "--digests", str(report)], check=True)
    digests: dict[str, str] = json.loads(report.read_text())
    return digests


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stoker", type=Path, default=EXAMPLES.parent / "build/stoker")
    parser.add_argument("--model", default="microsoft/resnet-50", help="a hub name or a folder")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="stoker-example-") as name:
        folder = Path(name)
        with serving(options.stoker, folder / "drive") as server:
            print(f"Two processes train ResNet-50 for a step and save it to {CHECKPOINT}.")
            s3fs.S3FileSystem(skip_instance_cache=True).mkdir(BUCKET)
            saved = run_job("save", options.model, folder)
            server.kill()
            print(f"The server was killed with signal {-server.wait()}.")

        with serving(options.stoker, folder / "drive"):
            print("A new server on the same folder holds:")
            for entry in s3fs.S3FileSystem(skip_instance_cache=True).ls(CHECKPOINT, detail=True):
                print(f"{entry['size']:>15,}  {entry['name']}")
            print("Two new processes restore it over random weights.")
            restored = run_job("restore", options.model, folder)

    wrong = sorted({name for name, _ in saved.items() ^ restored.items()})
    if wrong:
        print(f"{len(wrong)} tensors differ, the first being {wrong[0]}.")
        return 1
    print(f"All {len(saved)} tensors of the two ranks are identical, bit for bit.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
