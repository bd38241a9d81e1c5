"""libstoker against a server that answers as each test says."""

import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from harness.library import NO_LOCAL, Client, LibraryError

URL, BODY = "s3://bucket/a", b"bytes"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        script = self.server.script
        is_local = self.path == "/_stoker/local"
        status, body = script.local if is_local else (200, BODY)
        self.send_response(206 if "Range" in self.headers else status)
        self.send_header("Content-Range", f"bytes 0-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", script.etag)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def fake():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script = SimpleNamespace(
            endpoint=f"http://127.0.0.1:{server.server_port}",
            access_key="key",
            secret_key="secret",
            etag='"1"',
            local=(404, b""),
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.script
        server.shutdown()


@pytest.fixture
def squatter():
    """Listens, and never answers."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("")
        listener.listen()
        yield listener


def announce(fake, squatter, scope):
    name = "@" + squatter.getsockname()[1:].decode()
    fake.local = 200, json.dumps({"server": "00" * 32, "socket": name, "scope": scope}).encode()


@pytest.fixture
def scope(shared_server):
    return json.loads(shared_server().raw().request("GET", "/_stoker/local").body)["scope"]


def test_the_socket_of_a_server_elsewhere_is_never_tried(fake, squatter, scope):
    boot, network = scope.split()
    for other in (f"{boot[::-1]} {network}", f"{boot} net:[1]", boot, "", None):
        announce(fake, squatter, other)
        with Client(fake) as client:
            assert client.get(URL) == BODY and b"another host" in client.report.reason
    assert not select.select([squatter], [], [], 0)[0]


def test_silence_at_the_socket_leaves_s3(fake, squatter, scope):
    announce(fake, squatter, scope)
    with Client(fake, timeout_ms=1000) as client:
        assert client.get(URL) == BODY and b"timed out" in client.report.reason


def test_a_busy_server_is_not_taken_for_another_kind(fake):
    fake.local = 503, b""
    with Client(fake) as client, pytest.raises(LibraryError, match=r"UNAVAILABLE.*503"):
        client.prefetch([URL])


def test_a_server_that_ignores_if_match_mixes_no_versions(fake):
    with Client(fake) as client, client.open(URL, NO_LOCAL) as opened:
        assert opened.read() == BODY
        fake.etag = '"2"'
        with pytest.raises(LibraryError, match=r"CHANGED.*replaced"):
            opened.read()
