"""A `stoker serve` process, and the ways to talk to it."""

import functools
import json
import os
import re
import select
import signal
import subprocess
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import boto3
from botocore.config import Config

from .environment import BINARY, require_io_uring, with_changes
from .raw import RawClient

ACCESS_KEY = "STOKERTESTROOTKEY001"
SECRET_KEY = "test-secret-that-guards-nothing-00000001"
REGION = "us-east-1"
TIMEOUT_S = 60
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


class StartError(Exception):
    """The server did not come up. `status` is its exit status and `log` its standard error."""

    def __init__(self, status, log):
        super().__init__(f"stoker serve ended with status {status}:\n{log}")
        self.status = status
        self.log = log


def run_stoker(*arguments, env=None, status=0, **options):
    """Run `stoker ARGUMENTS` and return the CompletedProcess, with text in stdout and stderr.

    It must exit with `status` (None takes any) and print no sanitizer report.
    """
    options.setdefault("timeout", TIMEOUT_S)
    command = [BINARY, *map(str, arguments)]
    done = subprocess.run(command, env=with_changes(env), capture_output=True, text=True, **options)
    assert not SANITIZER_REPORT.search(done.stderr), done.stderr
    assert status in (None, done.returncode), f"status {done.returncode}: {done.stderr}"
    return done


@functools.cache
def boto_session():
    return boto3.session.Session()


class Server:
    """One store, across restarts. Tests get theirs from the fixture `start_server`.

    folder   holds the log and the drives
    flags    more arguments of `stoker serve`; the attribute may be changed before a restart
    drives   how many drives to make, or a list of folders
    io       "uring" or "epoll"; None lets the server choose
    listen   the first start's address; a restart keeps the port. None passes no --listen
    tls      a Certificate, to serve https
    env      changes to the environment; None removes a variable, such as STOKER_ACCESS_KEY
    wrapper  a command that execs the server, such as ["prlimit", "--nofile=64"]
    """

    def __init__(
        self,
        folder,
        *flags,
        drives=1,
        io=None,
        listen="127.0.0.1:0",
        tls=None,
        env=None,
        wrapper=(),
    ):
        if io == "uring":
            require_io_uring()
        self.folder = Path(folder)
        if isinstance(drives, int):
            drives = [self.folder / f"drive{number}" for number in range(drives)]
        self.drives = [Path(drive) for drive in drives]
        self.flags = [*flags, *(["--io", io] if io else [])]
        self.listen, self.tls, self.wrapper = listen, tls, list(wrapper)
        self.env = {"STOKER_ACCESS_KEY": ACCESS_KEY, "STOKER_SECRET_KEY": SECRET_KEY, **(env or {})}
        self.access_key = self.env["STOKER_ACCESS_KEY"]
        self.secret_key = self.env["STOKER_SECRET_KEY"]
        self.log_path = self.folder / "server.log"
        self.process = None

    def start(self):
        """Return once it serves, or raise StartError. `announcement` is its JSON line."""
        assert self.process is None, "the server is running"
        command = [*self.wrapper, BINARY, "serve", *self.drives, "--json", *self.flags]
        if self.listen:
            command += ["--listen", self.listen]
        if self.tls:
            command += ["--tls-cert", self.tls.cert, "--tls-key", self.tls.key]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                env=with_changes(self.env),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        if not select.select([self.process.stdout], [], [], TIMEOUT_S)[0]:
            self.process.kill()
        line = self.process.stdout.readline()
        self.announcement = json.loads(line) if line else {}
        if "address" not in self.announcement:
            raise StartError(self.wait(), self.log)
        address = urlsplit("//" + self.announcement["address"].rpartition("//")[2])
        self.host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.hostname, address.hostname)
        self.port = address.port
        if self.listen:
            self.listen = f"{self.listen.rpartition(':')[0]}:{self.port}"
        assert self.raw().anonymous("GET", "/_stoker/health").status == 200
        return self

    def wait(self):
        """Wait for the process to end and return its status, negative for a signal."""
        process, self.process = self.process, None
        with process:
            try:
                process.wait(TIMEOUT_S)
            finally:
                process.kill()
        assert not SANITIZER_REPORT.search(self.log), self.log
        return process.returncode

    def stop(self):
        """SIGTERM. The server must exit with status 0 and no sanitizer report."""
        self.process.terminate()
        status = self.wait()
        assert status == 0, f"the server ended with status {status}:\n{self.log}"

    def kill(self):
        """SIGKILL. The server must have been alive until then."""
        self.process.kill()
        status = self.wait()
        assert status == -signal.SIGKILL, f"the server had ended with status {status}:\n{self.log}"

    def freeze(self):
        """SIGSTOP. Returns once every thread of the server has stopped."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def restart(self):
        """Stop it if it runs, and start it on the same drives and port."""
        self.close()
        return self.start()

    def close(self):
        if self.process:
            self.stop()

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """Standard error of every run so far."""
        return self.log_path.read_text(errors="replace")

    @property
    def address(self):
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def endpoint(self):
        return f"{'https' if self.tls else 'http'}://{self.address}"

    def client(self, access_key=None, secret_key=None, **config):
        """A boto3 client that never retries. `config` goes to botocore's Config."""
        defaults = {
            "signature_version": "s3v4",
            "s3": {"addressing_style": "path"},
            "retries": {"total_max_attempts": 1},
            "region_name": REGION,
            "max_pool_connections": 32,
        }
        return boto_session().client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=access_key or self.access_key,
            aws_secret_access_key=secret_key or self.secret_key,
            verify=str(self.tls.ca) if self.tls else None,
            config=Config(**defaults | config),
        )

    def raw(self, access_key=None, secret_key=None):
        keys = access_key or self.access_key, secret_key or self.secret_key
        return RawClient(self.host, self.port, *keys, ca=self.tls and self.tls.ca)

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:16]}"
        response = self.raw().request("PUT", f"/{name}")
        assert response.status == 200, response
        return name

    def client_environment(self):
        """The variables that point an AWS tool at this server, with the root key."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            **({"AWS_CA_BUNDLE": str(self.tls.ca)} if self.tls else {}),
        }

    def run(self, *arguments, env=None, **options):
        """run_stoker() against this server."""
        return run_stoker(*arguments, env=self.client_environment() | (env or {}), **options)

    def run_json(self, *arguments, **options):
        """run() with --json, and what it printed."""
        return json.loads(self.run(*arguments, "--json", **options).stdout)
