"""The local door, as a client other than libstoker meets it."""

import contextlib
import fcntl
import os
import random

import pytest

from harness import random_bytes, wait_until
from harness.environment import require
from harness.faults import BLOCK, MIB
from harness.library import (
    CLOSE,
    DAMAGE,
    HELLO,
    LOCAL,
    NO_LEASE,
    OK,
    OPEN,
    PROVE,
    READ,
    REFUSED,
    Client,
    Door,
)
from harness.server import StartError
from harness.volumes import SERVER_FLAGS

BODY = random_bytes(2 * MIB + 100)


@pytest.fixture
def server(shared_server):
    return shared_server()


@pytest.fixture
def door(server):
    with Door(server) as door:
        assert door.prove(server.access_key, server.secret_key).token == door.reply
        yield door


def put(server):
    bucket = server.new_bucket()
    assert server.raw().request("PUT", f"/{bucket}/a", body=BODY).status == 200
    return f"s3://{bucket}/a"


def assert_turned_away(door, answer, words):
    assert (answer.result, answer.token, door.answer()) == (REFUSED, b"", None)
    assert words in answer.text.decode()


def test_the_door_needs_a_fresh_proof_of_a_key(server, door):
    with Door(server) as other:
        assert_turned_away(other, other.ask(OPEN, url=put(server)), "needs a key")
    for keys in [(server.access_key, "wrong"), ("UNKNOWN", ""), ("", "")]:
        with Door(server) as other:
            assert_turned_away(other, other.prove(*keys), "wrong")
    with Door(server) as other:
        other.ask(HELLO, token=bytes(32))
        stale = other.ask(PROVE, access_key=server.access_key, token=door.proof)
        assert_turned_away(other, stale, "wrong")
    for message in (b"\x01", b"\x02" + bytes(40), b"\x01\x01" + bytes(9000)):
        with Door(server) as other:
            other.send(message)
            assert_turned_away(other, other.answer(), "malformed")


def test_a_new_secret_ends_the_sessions_of_the_old(server, bucket):
    key, url = server.run_json("key", "create", bucket, "--allow=*:r"), put(server)
    with Door(server) as door:
        door.prove(key["access_key"], key["secret_key"])
        lease = door.ask(OPEN, url=url).lease
        server.run("key", "set", bucket, "--new-secret")
        assert_turned_away(door, door.ask(READ, lease, 0, 1, url), "new secret")


def test_a_deleted_key_loses_its_leases_although_it_says_nothing(server, bucket, door):
    key, url = server.run_json("key", "create", bucket, "--allow=*:r"), put(server)
    kept = door.ask(OPEN, url=url).lease
    with Door(server) as idle:
        idle.prove(key["access_key"], key["secret_key"])
        lease = idle.ask(OPEN, url=url).lease
        server.run("key", "delete", bucket)
        assert idle.answer() is None
    assert [door.ask(READ, each, 0, 0, url).result for each in (lease, kept)] == [NO_LEASE, OK]


def test_each_descriptor_is_new_read_only_and_holds_only_its_object(server, door):
    url = put(server)
    lease = door.ask(OPEN, url=url).lease
    answers = [door.ask(READ, lease, BLOCK - 1, 2, url) for _ in range(2)]
    assert [(answer.size, len(answer.checksums)) for answer in answers] == [(2, 8)] * 2
    with open(answers[0].files[0], "rb") as first, open(answers[1].files[0], "rb") as second:
        assert fcntl.fcntl(first, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        fcntl.fcntl(first, fcntl.F_SETFL, 0)
        assert first.read()[:-8192] == BODY + bytes(4096 - 100)
        assert os.lseek(second.fileno(), 0, os.SEEK_CUR) == 0


def test_a_lease_serves_only_its_object_and_ends_with_its_connection(server, door):
    url, other_url = put(server), put(server)
    with Door(server) as owner:
        owner.prove(server.access_key, server.secret_key)
        lease = owner.ask(OPEN, url=url).lease
        door.tell(CLOSE, lease)
        assert door.ask(READ, lease, 0, 0, url).result == OK
        assert door.ask(READ, lease, 0, 1, other_url).result == NO_LEASE
        for kind, offset, size in [(READ, len(BODY), 0), (READ, 1, len(BODY)), (DAMAGE, 0, MIB)]:
            answer = door.ask(kind, lease, offset, size, url)
            assert (answer.result, answer.files) == (REFUSED, [])
        assert door.ask(99, lease, 0, 1, url).result == REFUSED
    wait_until(lambda: door.ask(READ, lease, 0, 0, url).result == NO_LEASE, "the lease to end")
    assert server.run_json("status")["damaged"] == []


def test_any_request_gets_an_answer_within_its_object(server, door):
    url, choose = put(server), random.Random(1).choice
    lease = door.ask(OPEN, url=url).lease
    numbers = [0, 1, BLOCK - 1, BLOCK, len(BODY) - 1, len(BODY), 2**32, 2**63 - 1]
    urls = [url] * 8 + ["s3:///", "s3://absent/a", url + "\0", url + "a" * 2000, url[:-1]]
    granted = 0
    for _ in range(600):
        kind, offset, size = choose([0, OPEN, READ, READ, DAMAGE]), choose(numbers), choose(numbers)
        answer = door.ask(kind, choose([lease, lease, lease, 0]), offset, size, choose(urls))
        for file in answer.files:
            os.close(file)
            granted += 1
            assert kind == READ and 0 < answer.size <= size <= len(BODY) - offset
    assert granted


def test_a_client_that_reads_no_answers_gets_one_descriptor(server, door):
    url = put(server)
    lease = door.ask(OPEN, url=url).lease
    with contextlib.suppress(ConnectionError):
        for _ in range(10_000):
            door.tell(READ, lease, 0, 1, url)
    files = []
    with contextlib.suppress(ConnectionError):
        while answer := door.answer():
            files += answer.files
    assert len(list(map(os.close, files))) <= 1


def test_clients_that_stall_in_their_turn_do_not_keep_the_drive(start_server):
    server = start_server(*SERVER_FLAGS)
    url = put(server)
    with contextlib.ExitStack() as stack:
        for _ in range(20):  # more than the drive's budget
            door = stack.enter_context(Door(server))
            door.prove(server.access_key, server.secret_key)
            os.close(*door.ask(READ, door.ask(OPEN, url=url).lease, 0, 2 * MIB, url).files)
        assert server.raw().request("GET", url.removeprefix("s3:/")).body == BODY


def test_clients_beyond_the_limit_read_over_s3(start_server):
    server = start_server("--threads=2", wrapper=[require("prlimit"), "--nofile=160"])
    url = put(server)
    with contextlib.ExitStack() as stack:
        reasons = []
        for _ in range(10):
            opened = stack.enter_context(stack.enter_context(Client(server, threads=1)).open(url))
            assert opened.read() == BODY
            reasons.append(opened.report.reason)
    assert reasons[0] == b"" and b"too many clients" in reasons[-1]


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_client_of_another_user_reads_locally(server):
    require(root=True)
    url = put(server)
    with Client(server) as client:
        if not (child := os.fork()):
            try:
                os.setuid(65534)
                os._exit(int(client.get(url) != BODY or client.report.paths != LOCAL))
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_the_door_can_be_off_and_takes_no_place_that_is_in_use(start_server, tmp_path):
    server = start_server("--local", "OFF")
    with Client(server) as client:
        assert client.get(put(server)) == BODY
        assert client.report.reason == b"the server's local door is off"
    socket, file = tmp_path / "door", tmp_path / "file"
    file.write_text("kept")
    assert start_server("--local", socket).announcement["local"] == str(socket)
    for place in (socket, file):
        with pytest.raises(StartError, match="another server or another file is there"):
            start_server("--local", place)
    assert socket.is_socket() and file.read_text() == "kept"
