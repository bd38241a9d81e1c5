"""A Stoker node on loopback."""

import hashlib
import hmac
import http.client
import json
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .garage import LOG_SHOWN_MAX, TIMEOUT_S, ClusterError

REGION = "us-east-1"


@dataclass(frozen=True)
class Key:
    access: str
    secret: str

    def sign(self, method: str, host: str, path: str) -> dict[str, str]:
        """The headers of a request with no query and no body."""
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {"host": host, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/{REGION}/s3/aws4_request"
        fields = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join([method, path, "", *fields, "", names, "UNSIGNED-PAYLOAD"])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
        digest = f"AWS4{self.secret}".encode()
        for step in (*scope.split("/"), text):
            digest = hmac.digest(digest, step.encode(), "sha256")
        proof = f"Credential={self.access}/{scope},SignedHeaders={names},Signature={digest.hex()}"
        return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}


class Stoker:
    def __init__(self, program: Path, folder: Path, key: Key) -> None:
        self.program, self.key = program, key
        self.drive, self.log = folder / "drive", folder / "stoker.log"
        self.endpoint = ""
        self.process: subprocess.Popen[bytes] | None = None
        # None of the user's settings, and no note that their commands would take for their server.
        self.environment = {
            "STOKER_ACCESS_KEY": key.access,
            "STOKER_SECRET_KEY": key.secret,
            "HOME": str(folder),
        }
        folder.mkdir()

    def start(self) -> None:
        flags = "--listen", "127.0.0.1:0", "--memory", "256MiB", "--json"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, "serve", self.drive, *flags],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        output = self.process.stdout
        assert output
        line = output.readline() if select.select([output], [], [], TIMEOUT_S)[0] else b""
        self.endpoint = json.loads(line or b"{}").get("address", "")
        if not self.endpoint:
            said = self.log.read_text(errors="replace")[-LOG_SHOWN_MAX:]
            raise ClusterError(f"Stoker did not start:\n{said}")

    def create_bucket(self, name: str, settings: list[str]) -> None:
        host = self.endpoint.removeprefix("http://")
        connection = http.client.HTTPConnection(host, timeout=TIMEOUT_S)
        try:
            connection.request("PUT", f"/{name}", headers=self.key.sign("PUT", host, f"/{name}"))
            response = connection.getresponse()
            if response.status != 200:
                raise ClusterError(f"Stoker did not make a bucket: {response.read().decode()}")
        finally:
            connection.close()
        command = [str(self.program), "bucket", "set", name, "--endpoint", self.endpoint, *settings]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise ClusterError(done.stderr.strip())

    def kill(self) -> None:
        if self.process:
            with self.process:
                self.process.kill()
        self.process = None
