"""A certificate authority that lives as long as one test run."""

import itertools
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .environment import require

LOOPBACK_NAMES = ("DNS:localhost", "IP:127.0.0.1", "IP:::1")


@dataclass(frozen=True)
class Certificate:
    """Three PEM files: the server's certificate and key, and the CA that clients must trust."""

    cert: Path
    key: Path
    ca: Path


class Authority:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.serials = itertools.count(1)
        self.ca, self.ca_key = self._make(
            "ca", ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]
        )

    def issue(self, *names):
        """A new certificate for loopback and for more `names`, such as "DNS:*.s3.test"."""
        extensions = [
            "basicConstraints=critical,CA:FALSE",
            "keyUsage=critical,digitalSignature",
            "extendedKeyUsage=serverAuth",
            "subjectAltName=" + ",".join(LOOPBACK_NAMES + names),
        ]
        name = f"server-{next(self.serials)}"
        cert, key = self._make(name, extensions, "-CA", self.ca, "-CAkey", self.ca_key)
        return Certificate(cert, key, self.ca)

    def _make(self, name, extensions, *signer):
        cert, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        command = [require("openssl"), "req", "-x509", "-config", "/dev/null", "-nodes", *signer]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", "7"]
        command += ["-subj", f"/CN=stoker test {name}", "-out", cert, "-keyout", key]
        for extension in extensions:
            command += ["-addext", extension]
        subprocess.run(command, check=True, capture_output=True)
        return cert, key
