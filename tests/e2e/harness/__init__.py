"""What the end-to-end tests share. conftest.py lists the fixtures built from it."""

from .environment import BINARY, REPOSITORY, require, require_io_uring, require_model, unavailable
from .raw import Connection, RawClient, Request, Response
from .server import Server, StartError, run_stoker
from .support import error_of, random_bytes, wait_until
from .tls import Authority, Certificate

__all__ = [
    "BINARY",
    "REPOSITORY",
    "Authority",
    "Certificate",
    "Connection",
    "RawClient",
    "Request",
    "Response",
    "Server",
    "StartError",
    "error_of",
    "random_bytes",
    "require",
    "require_io_uring",
    "require_model",
    "run_stoker",
    "unavailable",
    "wait_until",
]
