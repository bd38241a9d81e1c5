"""Signed requests on a bare socket, for what an SDK will not send. It shares no code with Stoker.

response = raw.request("PUT", "/bucket/key", body=b"data", payload_hash="0" * 64)
assert (response.status, response.code) == (400, "XAmzContentSHA256Mismatch")

request = raw.sign("PUT", "/bucket/key", body=b"data")
with raw.connect() as connection:
    connection.send(request.head() + b"da")  # a body that breaks off
"""

import hashlib
import hmac
import http.client
import socket
import ssl
from dataclasses import dataclass
from datetime import datetime, timezone
from urllib.parse import quote, unquote_to_bytes
from xml.etree import ElementTree

TIMEOUT_S = 30


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def canonical(encoded, safe=""):
    return quote(unquote_to_bytes(encoded), safe=safe)


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage  # names match in any case
    body: bytes

    @property
    def xml(self):
        """The body's root element, with namespaces taken off so that find("Key") works."""
        root = ElementTree.fromstring(self.body)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root

    @property
    def code(self):
        """The S3 error code, or None."""
        return self.xml.findtext("Code") if b"<Error" in self.body else None


@dataclass
class Request:
    """A signed request. Change any field afterwards to break it."""

    method: str
    target: str
    headers: dict  # names in lower case
    body: bytes
    signing_key: bytes
    scope: str
    signature: str = ""

    def head(self):
        lines = [f"{self.method} {self.target} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in self.headers.items()]
        return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")

    def __bytes__(self):
        return self.head() + self.body

    def sign_next(self, algorithm, *lines):
        text = "\n".join([algorithm, self.headers["x-amz-date"], self.scope, *lines])
        self.signature = hmac.new(self.signing_key, text.encode(), "sha256").hexdigest()
        return self.signature


def frame_chunks(request, chunks, trailer, signed):
    """The aws-chunked body of `chunks`, each signature chained to the one before."""
    pieces = []
    for chunk in [*chunks, b""]:
        line = f"{len(chunk):x}"
        if signed:
            hashes = request.signature, sha256(b""), sha256(chunk)
            line += ";chunk-signature=" + request.sign_next("AWS4-HMAC-SHA256-PAYLOAD", *hashes)
        pieces += [line.encode(), b"\r\n", chunk, b"\r\n" if chunk else b""]
    fields = [f"{name}:{value}" for name, value in trailer.items()]
    if signed and fields:
        hashes = request.signature, sha256("".join(f"{field}\n" for field in fields).encode())
        signature = request.sign_next("AWS4-HMAC-SHA256-TRAILER", *hashes)
        fields.append(f"x-amz-trailer-signature:{signature}")
    return b"".join(pieces) + "".join(f"{field}\r\n" for field in [*fields, ""]).encode()


class Connection:
    """One TCP or TLS connection. Responses can be read in turn, so requests can be pipelined."""

    def __init__(self, sock):
        self.socket = sock
        self.reader = sock.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.reader.close()
        self.socket.close()

    def send(self, data):
        """Send bytes, or a whole Request."""
        self.socket.sendall(bytes(data))

    def response(self, method="GET"):
        """The next response, 100 Continue included. Pass "HEAD" when no body follows."""
        response = self.response_head()
        if method == "HEAD" or response.status in (100, 204, 304):
            return response
        if response.headers["transfer-encoding"] == "chunked":
            while size := int(self.reader.readline().split(b";")[0], 16):
                response.body += self.read(size + 2)[:-2]
            http.client.parse_headers(self.reader)
        elif "content-length" in response.headers:
            response.body = self.read(int(response.headers["content-length"]))
        else:
            response.body = self.reader.read()
        return response

    def response_head(self):
        """The next response's status and headers, leaving its body to read()."""
        line = self.reader.readline()
        if not line:
            raise ConnectionError("the server closed the connection without a response")
        return Response(int(line.split()[1]), http.client.parse_headers(self.reader), b"")

    def read(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise ConnectionError(f"the body broke off after {len(data)} of {size} bytes")
        return data

    def is_closed(self):
        """Wait for the server's next move: True if it closes, False if it sends more."""
        try:
            return not self.reader.peek(1)
        except (ConnectionResetError, ssl.SSLEOFError):
            return True


@dataclass
class RawClient:
    host: str
    port: int
    access_key: str
    secret_key: str
    ca: object = None  # the CA's file, for https
    region: str = "us-east-1"

    def connect(self):
        sock = socket.create_connection((self.host, self.port), TIMEOUT_S)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.ca:
            context = ssl.create_default_context(cafile=self.ca)
            sock = context.wrap_socket(sock, server_hostname=self.host)
        return Connection(sock)

    def send(self, request):
        """Send a Request on a connection of its own and return the final response."""
        with self.connect() as connection:
            connection.send(request)
            while (response := connection.response(request.method)).status == 100:
                pass
            return response

    def request(self, *arguments, **keywords):
        """sign(), then send()."""
        return self.send(self.sign(*arguments, **keywords))

    def anonymous(self, *arguments, **keywords):
        """request() without the signature."""
        request = self.sign(*arguments, **keywords)
        for name in ("authorization", "x-amz-date", "x-amz-content-sha256"):
            del request.headers[name]
        return self.send(request)

    def sign(self, method, target, headers=None, body=b"", *, payload_hash=None, when=None):
        """A Request for `target`, the path and query exactly as they go on the wire.

        `headers` add to or replace the usual ones, and a value of None removes one.
        """
        stamp = (when or datetime.now(timezone.utc)).strftime("%Y%m%dT%H%M%SZ")
        payload_hash = payload_hash or sha256(body)
        host = f"[{self.host}]" if ":" in self.host else self.host
        fields = {"host": f"{host}:{self.port}", "x-amz-date": stamp}
        fields["x-amz-content-sha256"] = payload_hash
        if body or method in ("PUT", "POST"):
            fields["content-length"] = len(body)
        fields |= {name.lower(): value for name, value in (headers or {}).items()}
        fields = {name: str(value) for name, value in fields.items() if value is not None}

        scope = f"{stamp[:8]}/{self.region}/s3/aws4_request"
        key = f"AWS4{self.secret_key}".encode()
        for step in scope.split("/"):
            key = hmac.digest(key, step.encode(), "sha256")
        request = Request(method, target, fields, body, key, scope)

        path, _, query = target.partition("?")
        pairs = [pair.partition("=") for pair in query.split("&") if pair]
        pairs = sorted((canonical(name), canonical(value)) for name, _, value in pairs)
        names = sorted(set(fields) - {"content-length", "transfer-encoding", "expect"})
        lines = [method, canonical(path, "/"), "&".join(map("=".join, pairs))]
        lines += [f"{name}:{' '.join(fields[name].split())}" for name in names]
        text = "\n".join([*lines, "", ";".join(names), payload_hash])
        request.sign_next("AWS4-HMAC-SHA256", sha256(text.encode(errors="surrogateescape")))
        fields["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, "
            f"SignedHeaders={';'.join(names)}, Signature={request.signature}"
        )
        return request

    def sign_chunked(
        self, method, target, chunks, headers=None, *, signed=True, trailer=None, http_chunk=None
    ):
        """A Request whose body is `chunks` in aws-chunked framing.

        `trailer` is a dict such as {"x-amz-checksum-crc32": "..."}. With `http_chunk`, the framed
        body travels in HTTP chunks of that many bytes, without a Content-Length.
        """
        mode = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" if signed else "STREAMING-UNSIGNED-PAYLOAD"
        mode += "-TRAILER" if trailer or not signed else ""
        fields = {
            "content-encoding": "aws-chunked",
            "content-length": None,
            "x-amz-decoded-content-length": sum(map(len, chunks)),
            "x-amz-trailer": ",".join(trailer) if trailer else None,
            **(headers or {}),
        }
        request = self.sign(method, target, fields, payload_hash=mode)
        body = frame_chunks(request, chunks, trailer or {}, signed)
        if http_chunk:
            pieces = [body[at : at + http_chunk] for at in range(0, len(body), http_chunk)]
            body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
            request.headers["transfer-encoding"] = "chunked"
        else:
            request.headers.setdefault("content-length", str(len(body)))
        request.body = body
        return request
