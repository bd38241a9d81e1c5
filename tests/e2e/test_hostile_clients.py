"""Broken, slow and vanishing clients get a refusal or a time-out, while others are served.

Each refusal's cause is pinned in tests/unit/http and test_s3_*.py. Here they come in crowds to a
whole server with the least memory, which must stay within it and get back all that they held.
"""

import contextlib
import itertools
import re
import resource
import select
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

import pytest
from s3_support import KIB, MIB, outcome

from harness import random_bytes, require, unavailable, wait_until
from harness.metrics import counter

MEMORY_MAX = (32 + 128) * MIB
UNSIGNED = {"payload_hash": "UNSIGNED-PAYLOAD"}
DATA = random_bytes(1200 * KIB)  # too large for a pack
IMPATIENT = ("--stall-timeout", "1s")
END_WITH_RESET = struct.pack("ii", 1, 0)


@pytest.fixture
def start(start_server, io):
    """start(*flags, **options): a server with the least memory, and DATA in /bucket/kept."""

    def start(*flags, **options):
        server = start_server("--memory", "32MiB", "--threads", "2", *flags, io=io, **options)
        assert server.raw().request("PUT", "/bucket").status == 200
        assert server.raw().request("PUT", "/bucket/kept", body=DATA).status == 200
        return server

    return start


@pytest.fixture
def clients():
    """Closes at the end of the test what was given to its enter_context()."""
    with contextlib.ExitStack() as stack:
        yield stack


def check_peak_memory(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    peak = KIB * int(re.search(r"VmHWM:\s+(\d+) kB", status)[1])
    print(f"the server's memory peaked at {peak / MIB:.0f} MiB")
    assert peak <= MEMORY_MAX


def check_service(raw):
    assert raw.request("PUT", "/bucket/fresh", body=DATA, **UNSIGNED).status == 200
    for key in ("fresh", "kept"):
        is_intact = raw.request("GET", f"/bucket/{key}").body == DATA
        assert is_intact, key


def open_connections(server):
    """Not counting the two that ask."""
    closed = counter(server, "connections_closed")
    return counter(server, "connections_opened") - closed - 2


def has_answer(connection):
    poll = select.poll()
    poll.register(connection.socket, select.POLLIN)
    return bool(poll.poll(0))


def broken_requests(raw):
    """Each with the status and code that it must get. All aim at /bucket/kept."""

    def put(headers=None, body=b"data", **options):
        return bytes(raw.sign("PUT", "/bucket/kept", headers, body, **UNSIGNED, **options))

    def delete(rest):
        document = b"<Delete><Object><Key>kept</Key></Object>" + rest
        return bytes(raw.sign("POST", "/bucket?delete", body=document))

    def framed(size):
        request = raw.sign_chunked("PUT", "/bucket/kept", [b"data"], signed=False)
        request.body = request.body.replace(b"4", size)
        request.headers["content-length"] = len(request.body)
        return bytes(request)

    chunked = {"content-length": None, "transfer-encoding": "chunked"}
    two_lengths = put().replace(b"\r\n\r\n", b"\r\ncontent-length: 5\r\n\r\n")
    too_large, yesterday = "RequestHeaderSectionTooLarge", datetime.now(timezone.utc) - timedelta(1)
    return [
        (put({"x-padding": "a" * MIB}), 400, too_large),
        (put({f"x-{number}": "a" for number in range(1000)}), 400, too_large),
        (two_lengths, 400, "BadRequest"),
        (put({"transfer-encoding": "chunked"}), 400, "BadRequest"),
        (put(chunked, b"4\r\ndata\r\n-1\r\n\r\n"), 400, None),
        (put(chunked, b"f" * 17 + b"\r\ndata"), 400, None),
        (framed(b"z"), 400, None),
        (framed(b"f" * 16), 400, None),
        (put(body=DATA, when=yesterday), 403, "RequestTimeTooSkewed"),
        (delete(b"<a>" * 300_000), 400, "MalformedXML"),
        (delete(b"<!--" + b"a" * 3 * MIB), 400, "MalformedXML"),
        (delete(b" " * 5 * MIB + b"</Delete>"), 400, "MaxMessageLengthExceeded"),
    ]


@pytest.mark.unsanitized
def test_a_crowd_of_broken_requests_is_refused_and_changes_nothing(start):
    server = start()
    raw = server.raw()

    def check_refusal(request, status, code):
        with raw.connect() as connection:
            connection.send(request)
            response = connection.response()
        assert response.code and outcome(response) == (status, code or response.code), request[:99]

    with ThreadPoolExecutor(48) as pool:
        refusals = [pool.submit(check_refusal, *case) for case in broken_requests(raw) * 8]
        check_service(raw)
        for refusal in refusals:
            refusal.result()
    check_service(raw)
    assert counter(server, "server_errors") == 0
    check_peak_memory(server)


def take_every_buffer(server, clients, requests):
    """Connections that have each sent one of `requests`, so many that some wait for a buffer."""
    crowd, requests, waits = [], itertools.cycle(requests), counter(server, "pool_waits")

    def add_some():
        for request in itertools.islice(requests, 8):
            crowd.append(clients.enter_context(server.raw().connect()))
            crowd[-1].send(request)
        return counter(server, "pool_waits") > waits

    wait_until(add_some, "every buffer to be taken", timeout_s=10)
    add_some()
    return crowd


def begin_uploads(server, clients):
    heads = [
        server.raw().sign("PUT", "/bucket/kept", {"content-length": size}, **UNSIGNED).head()
        for size in (900 * KIB, 64 * MIB)
    ]
    return take_every_buffer(server, clients, [head + b"a little" for head in heads])


def begin_downloads(server, clients):
    """Each starts elsewhere: blocks that come from the cache take no buffer."""
    raw = server.raw()
    assert raw.request("PUT", "/bucket/large", body=bytes(64 * MIB), **UNSIGNED).status == 200
    ranges = [{"range": f"bytes={start}-"} for start in range(0, 48 * MIB, 512 * KIB)]
    return take_every_buffer(
        server, clients, [raw.sign("GET", "/bucket/large", headers) for headers in ranges]
    )


@pytest.mark.unsanitized
def test_uploads_that_trickle_cannot_keep_the_buffers(start, clients):
    server = start(*IMPATIENT)
    with ThreadPoolExecutor(1) as pool:
        trickling = begin_uploads(server, clients)
        service = pool.submit(check_service, server.raw())

        def trickle():
            for connection in list(trickling):
                if has_answer(connection):
                    assert outcome(connection.response()) == (400, "RequestTimeout")
                    trickling.remove(connection)
                else:
                    connection.send(b"a")
            return not trickling

        wait_until(trickle, "the time-outs")
        service.result()
    check_peak_memory(server)


@pytest.mark.unsanitized
def test_downloads_that_are_not_read_cannot_keep_the_buffers(start, clients):
    server = start(*IMPATIENT)
    crowd = begin_downloads(server, clients)
    check_service(server.raw())
    wait_until(lambda: open_connections(server) == 0, "the time-outs")
    assert crowd[0].response_head().status == 206
    with pytest.raises(ConnectionError):
        crowd[0].read(64 * MIB)
    check_peak_memory(server)


def test_a_download_that_is_read_slowly_goes_on(start):
    """Within one time-out it frees too little of the socket's buffer to wake the sender."""
    raw, size = start(*IMPATIENT).raw(), 24 * MIB
    assert raw.request("PUT", "/bucket/large", body=bytes(size), **UNSIGNED).status == 200
    with raw.connect() as connection:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 * KIB)
        connection.send(raw.sign("GET", "/bucket/large"))
        assert connection.response_head().status == 200
        for _ in range(25):
            size -= len(connection.read(64 * KIB))
            time.sleep(0.1)
        assert len(connection.read(size)) == size


@pytest.mark.parametrize("begin", [begin_uploads, begin_downloads])
def test_clients_that_vanish_give_back_all_that_they_held(start, clients, begin):
    server = start("--stall-timeout", "1h")
    raw = server.raw()
    crowd = begin(server, clients)
    # These need no buffer.
    assert raw.request("HEAD", "/bucket/kept").status == 200
    assert raw.request("GET", "/bucket?list-type=2").status == 200
    for number, connection in enumerate(crowd):
        if number % 2:
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, END_WITH_RESET)
        connection.close()
    check_service(raw)
    wait_until(lambda: open_connections(server) == 0, "the server to let go")
    server.stop()  # which asserts that the pool is whole


@pytest.fixture
def many_descriptors():
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    if usual[1] < 16_384:
        unavailable("needs a hard limit of 16,384 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual[1], usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)


@pytest.mark.unsanitized
def test_10000_idle_connections_cost_little_and_time_out(start, many_descriptors, clients):
    server = start("--idle-timeout", "4s", "--stall-timeout", "4s")
    raw = server.raw()
    crowd = []
    for number in range(10_000):
        crowd.append(clients.enter_context(socket.create_connection((raw.host, raw.port), 30)))
        if number % 10 == 0:
            crowd[-1].sendall(b"GET /bucket/kept HTTP/1.1\r\nhost: ")
    check_service(raw)
    for number, client in enumerate(crowd):
        answer = client.recv(KIB)
        assert b"RequestTimeout" in answer if number % 10 == 0 else answer == b""
        client.close()
    assert counter(server, "connections_refused") == 0
    check_peak_memory(server)


def test_a_low_limit_on_descriptors_leaves_enough_for_requests(start, clients):
    server = start(wrapper=[require("prlimit"), "--nofile=128"])
    raw = server.raw()
    for _ in range(300):
        clients.enter_context(raw.connect())
    check_service(raw)

    def write_and_read(number):
        for method, body in (("PUT", DATA), ("GET", b"")):
            request = raw.sign(method, f"/bucket/{number}", body=body, **UNSIGNED)
            wait_until(partial(is_served, raw, request), "a turn")

    with ThreadPoolExecutor(64) as pool:
        list(pool.map(write_and_read, range(64)))
    assert "Too many open files" not in server.log


def is_served(raw, request):
    """False if it was turned away, or its connection closed to make room. Clients retry both."""
    try:
        response = raw.send(request)
    except ConnectionError:
        return False
    assert outcome(response) in [(200, None), (503, "SlowDown")]
    is_right = response.status == 503 or response.body == (DATA if request.method == "GET" else b"")
    assert is_right
    return response.status == 200


def test_running_out_of_descriptors_is_survived(start):
    server = start().restart()  # so that no data file is open
    raw = server.raw()
    usual = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    with raw.connect() as connection:

        def ask(method, key, body=b""):
            connection.send(raw.sign(method, f"/bucket/{key}", body=body, **UNSIGNED))
            return connection.response(method)

        assert ask("HEAD", "kept").status == 200
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        refused = [ask("GET", "kept"), ask("PUT", "small", b"data"), ask("PUT", "kept", DATA[::-1])]
        assert list(map(outcome, refused)) == [(503, "SlowDown")] * 3
    with raw.connect() as waiting:
        waiting.send(raw.sign("HEAD", "/bucket/kept"))
        wait_until(lambda: "cannot accept a connection" in server.log, "a warning")
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, usual)
        assert waiting.response("HEAD").status == 200
    assert raw.request("PUT", "/bucket/small", body=b"data").status == 200
    check_service(raw)
    assert counter(server, "damaged_blocks") == 0
