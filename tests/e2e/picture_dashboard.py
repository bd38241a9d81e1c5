"""Takes docs/dashboard.png: two minutes of four tenants' load on a server of its own.

usage: .tools/python/bin/python tests/e2e/picture_dashboard.py [FOLDER for more pictures]
"""

import contextlib
import itertools
import math
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Server, wait_until
from harness.browser import Tab, chromium
from harness.environment import BINARY, REPOSITORY, with_changes
from harness.faults import KIB, MIB, succeeded, unique_body

SECONDS = 122
# The picture names the backing folders, so the server sees its scratch folder mounted here.
SHARED = "/mnt"
MOUNT = [
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    f'mount -B "$0" {SHARED} && exec "$@"',
]
KEYS = {
    "llm-serving": ["--class", "serving"],
    "resnet-loader": [],
    "llama-trainer": ["--bytes-per-second", "48MiB"],
    "nightly-export": ["--class", "background"],
}


class Scene:
    def __init__(self, server, shared):
        self.server, self.ending = server, threading.Event()
        self.keys = {
            name: server.run_json("key", "create", name, "--allow", "*:rw", *flags)
            for name, flags in KEYS.items()
        }
        kept = ["keep-checkpoints=3", "checkpoint-marker=done", "checkpoint-quiet=1s"]
        buckets = {
            "models": ["etag=md5"],
            "imagenet": [f"backing=file://{SHARED}/imagenet"],
            "runs": [f"backing=file://{SHARED}/runs", "checkpoint-grace=0s", *kept],
            "kv-cache": ["cache=128MiB"],
        }
        for name, settings in buckets.items():
            (shared / name).mkdir()
            succeeded(server.raw().request("PUT", f"/{name}"))
            server.run("bucket", "set", name, *settings)
        for number in range(40):
            self.call("llm-serving", "PUT", f"models/base/{number}", 4 * MIB)
            self.call("llm-serving", "PUT", f"kv-cache/{number}", MIB)
        server.run("clone", "s3://models/base", "s3://models/chat")
        self.save("sft/step-400")
        pin = "checkpoint", "pin", "s3://runs/sft/step-400"
        wait_until(lambda: server.run(*pin, status=None).returncode == 0, "the checkpoint")

    def call(self, tenant, method, path, size=0):
        raw = self.server.raw(self.keys[tenant]["access_key"], self.keys[tenant]["secret_key"])
        body = unique_body(size) if size else b""
        return raw.request(method, f"/{path}", body=body, payload_hash="UNSIGNED-PAYLOAD")

    def save(self, folder):
        for rank in range(12):
            self.call("llama-trainer", "PUT", f"runs/{folder}/rank-{rank}", 16 * MIB)
            self.ending.wait(0.2)
        self.call("llama-trainer", "PUT", f"runs/{folder}/done", KIB)

    def train(self):
        for step in itertools.count(1000, 1000):
            if self.ending.wait(22):
                return
            self.save(f"llama-8b/step-{step}")

    def serve(self):
        while not self.ending.wait(0.04 + 0.012 * math.sin(time.monotonic() / 9)):
            self.call("llm-serving", "GET", f"kv-cache/{random.randrange(48)}")

    def export(self):
        while not self.ending.wait(0.5):
            self.call("nightly-export", "GET", f"models/base/{random.randrange(40)}")

    def load(self):
        key = self.keys["resnet-loader"]
        variables = self.server.client_environment() | {
            "AWS_ACCESS_KEY_ID": key["access_key"],
            "AWS_SECRET_ACCESS_KEY": key["secret_key"],
        }
        flags = "--scale 0.2% --step-time 1s --duration 1h --saves 1 --bucket imagenet --keep"
        command = [BINARY, "bench", "train", *flags.split()]
        with subprocess.Popen(command, env=with_changes(variables)) as bench:
            if not self.ending.wait(SECONDS / 2):
                self.server.run("evict", "s3://imagenet")
            self.ending.wait()
            bench.terminate()

    @contextlib.contextmanager
    def playing(self):
        with ThreadPoolExecutor(4) as pool:
            parts = [pool.submit(part) for part in (self.train, self.serve, self.export, self.load)]
            try:
                yield
            finally:
                self.ending.set()
        for part in parts:
            part.result()


def photograph(browser, server, path, width, scheme):
    viewport = {"width": width, "height": 800}
    tab = Tab(browser, server, color_scheme=scheme, viewport=viewport).open().sign_in()
    for part in ("#checkpoints table", "#tenants table", ".headline:not(.unknown)"):
        tab.shown(part)
    tab.page.screenshot(path=path, full_page=True)
    tab.page.close()
    if shutil.which("pngquant"):
        subprocess.run(["pngquant", "--nofs", "--force", "--output", path, path], check=True)


def main(more=None):
    pictures = [(REPOSITORY / "docs/dashboard.png", 1360, "light")]
    if more:
        pictures += [(f"{more}/dark.png", 1360, "dark"), (f"{more}/phone.png", 380, "light")]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        flags = ["--memory", "512MiB", "--disk", "4GiB"]
        variables = {"XDG_STATE_HOME": folder}
        server = Server(folder, *flags, drives=2, env=variables, wrapper=[*MOUNT, folder])
        with contextlib.closing(server.start()), Scene(server, Path(folder)).playing():
            time.sleep(SECONDS)
            for picture in pictures:
                photograph(browser, server, *picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
