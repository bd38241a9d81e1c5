"""Where a reader of the manual sits: a shell, a Python prompt, and a terminal for the server.

Its loopback is its own, so the manual's ports serve as they are written and nothing else can be
reached. /mnt is replaced in the text: a mount namespace would keep other tests' volumes mounted.
"""

import contextlib
import itertools
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from .environment import BINARY, REPOSITORY
from .raw import RawClient
from .server import TIMEOUT_S
from .slow import own_network
from .support import wait_until

HOST, PORT = "127.0.0.1", 9000
STEP_TIMEOUT_S = 280
DRIVES = "/mnt/nvme0/stoker /mnt/nvme1/stoker"
KEY_FILE = "nvme0/stoker/root-key.env"
LINKED = ("Makefile", "README.md", "build", "examples", "scripts")

# Each reads the names of files, runs them with their output in NAME.out, and ends at a failure.
SHELL = """set -eu -o pipefail
while read -r -u "$1" step; do . "$step" >"$step.out" 2>&1; echo; done"""
PYTHON = """import os, sys
done = os.fdopen(os.dup(1), "w")
for step in map(str.strip, os.fdopen(int(sys.argv[1]))):
    with open(step + ".out", "w") as out:
        os.dup2(out.fileno(), 1), os.dup2(out.fileno(), 2)
    exec(compile(open(step).read(), step, "exec"))
    sys.stdout.flush()
    print(file=done, flush=True)
os._exit(0)"""


@contextlib.contextmanager
def own_desk(folder):
    with own_network(), contextlib.ExitStack() as stack:
        desk = Desk(folder, stack)
        yield desk
        desk.stop_server()


class Desk:
    """`home` is the home and working folder. It has what the manual uses of a checkout.

    `swaps` replaces text in every step, and `stack` takes what must be closed in the end.
    """

    def __init__(self, folder, stack):
        self.folder, self.stack, self.home = folder, stack, folder / "home"
        self.mnt = folder / "mnt"
        self.mnt.mkdir()
        self.home.mkdir()
        for name in LINKED:
            (self.home / name).symlink_to(REPOSITORY / name)
        shutil.copytree(REPOSITORY / "policies", self.home / "policies")
        path = [BINARY.parent, Path(sys.executable).parent, os.environ["PATH"]]
        env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        env |= {"HOME": self.home, "XDG_STATE_HOME": folder / "state", "TMPDIR": folder}
        env |= {"PATH": os.pathsep.join(map(str, path))}
        self.numbers, self.swaps = itertools.count(), {"/mnt/": f"{self.mnt}/"}
        self.server = self.prompt = None
        self.shell = self._interpreter(["bash", "-c", SHELL, "bash"], env)

    def _start(self, command, env, **options):
        options |= {"cwd": self.home, "stdin": subprocess.DEVNULL, "start_new_session": True}
        process = self.stack.enter_context(subprocess.Popen(command, env=env, **options))
        self.stack.callback(signal_all, process, signal.SIGKILL)
        return process

    def _interpreter(self, command, env):
        reading, writing = os.pipe()
        options = {"pass_fds": [reading], "stdout": subprocess.PIPE}
        process = self._start([*command, str(reading)], env, **options)
        os.close(reading)
        return process, self.stack.enter_context(os.fdopen(writing, "w"))

    def write(self, file, text):
        """Every text of the manual passes here before anything acts on it."""
        for old, new in self.swaps.items():
            text = text.replace(old, new)
        (self.home / file).write_text(text)

    def _file_of(self, text):
        step = self.folder / f"step{next(self.numbers)}"
        self.write(step, text)
        return step, step.with_suffix(".out")

    def _run(self, interpreter, text):
        (process, names), (step, out) = interpreter, self._file_of(text)
        print(step, file=names, flush=True)
        ended = select.select([process.stdout], [], [], STEP_TIMEOUT_S)[0]
        succeeded = ended and process.stdout.readline()
        output = out.read_text(errors="replace")
        assert succeeded, f"this failed:\n{text}\n{output}"
        return output

    def sh(self, text):
        """Returns what it printed. Variables last from one call to the next."""
        return self._run(self.shell, text)

    def python(self, text):
        """Likewise. The first call starts Python from the shell."""
        if not self.prompt:
            self.prompt = self._interpreter([sys.executable, "-c", PYTHON], self.exported())
        return self._run(self.prompt, text)

    def exported(self):
        return dict(pair.split("=", 1) for pair in self.sh("env -0").split("\0") if pair)

    def terminal(self, text, until):
        """Starts a command that does not end, and waits until its output satisfies `until`.

        Returns the process and the file of its output.
        """
        step, out = self._file_of(text)
        with out.open("w") as log:
            command = ["bash", "-c", f"exec {step.read_text()}"]
            process = self._start(command, self.exported(), stdout=log, stderr=log)
        wait_until(
            lambda: process.poll() is not None or until(out.read_text()), text, STEP_TIMEOUT_S
        )
        assert process.poll() is None, f"this ended:\n{text}\n{out.read_text()}"
        return process, out

    def serve(self, text=f"stoker serve {DRIVES}"):
        """In place of the server that runs. Returns its greeting."""
        self.stop_server()
        self.server = self.terminal(text, lambda said: f":{PORT}" in said)
        return self.server[1].read_text()

    def stop_server(self):
        if self.server:
            interrupt(*self.server)
        self.server = None

    def load_key(self):
        """As a user does for an S3 client."""
        self.sh(f". /mnt/{KEY_FILE}")
        self.sh(f"export AWS_ENDPOINT_URL=http://{HOST}:{PORT} AWS_REGION=us-east-1")

    def unmount(self, folder):
        """Which ends a FUSE daemon that a failed step has left."""
        subprocess.run(["umount", "--lazy", folder], capture_output=True)

    def root_key(self):
        lines = (self.mnt / KEY_FILE).read_text().splitlines()
        access_key, secret_key = (line.partition("=")[2] for line in lines)
        return {"access_key": access_key, "secret_key": secret_key}

    def request(self, method, target, body=b""):
        client = RawClient(HOST, PORT, *self.root_key().values())
        response = client.request(method, target, body=body)
        assert response.status == 200, response
        return response.body

    def put(self, bucket, objects=None):
        """Makes the bucket, and stores the objects in it."""
        self.request("PUT", f"/{bucket}")
        for key, body in (objects or {}).items():
            self.request("PUT", f"/{bucket}/{key}", body)


def signal_all(process, number):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def interrupt(process, out):
    """Ctrl-C, which Stoker's commands answer with status 0. make passes the signal on instead."""
    signal_all(process, signal.SIGINT)
    status = process.wait(TIMEOUT_S)
    assert status == 0 or process.args[-1].startswith("exec make"), out.read_text()
