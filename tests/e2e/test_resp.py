"""The Redis door, as redis-py and a bare socket see it, and beside a real Valkey."""

import contextlib
import hashlib
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
import redis

from cluster.garage import reserve_port
from harness import Server, StartError, random_bytes, require, wait_until
from harness.metrics import counter
from harness.resp import BUCKET, DOOR_FLAGS, Door, Wire, encode
from harness.support import in_background

MIB = 1 << 20
OK, NULL, PONG = b"+OK\r\n", b"$-1\r\n", b"+PONG\r\n"
NOAUTH = b"-NOAUTH Authentication required.\r\n"
NOPERM = b"-NOPERM No permissions to access a key\r\n"
LONG = b"v" * 70_000  # streamed, where a short value is kept with its command


@pytest.fixture(scope="module")
def shared_door(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("door"), "--memory", "256MiB", *DOOR_FLAGS)
    with contextlib.closing(server.start()):
        yield Door(server).make_bucket()


@pytest.fixture
def door(shared_door):
    with contextlib.closing(shared_door):
        yield shared_door


@pytest.fixture
def start_door(start_server):
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            contextlib.closing(Door(start_server(*DOOR_FLAGS, *flags, **options)))
        )


@pytest.fixture(scope="module")
def valkey_port(shared_door, tmp_path_factory):
    """A Valkey with one database, which knows the root key as a user."""
    user, password = shared_door.root
    with reserve_port() as holder:
        port = holder.getsockname()[1]
    command = [require("valkey-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--databases", "1", "--requirepass", "unused"]
    command += ["--user", user, "on", f">{password}", "~*", "+@all"]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("valkey")) as process:
        try:
            wait_until(is_listening, "Valkey")
            yield port
        finally:
            process.kill()


INLINE_COMMANDS = r"""
    PING | ping a | PING a b | ECHO | ECHO "" | FOO | foo "a\nb" c | GET | GET a b | GET a
    SET a | SET a 1 | GET a | sEt a "" | GET a | STRLEN a | EXISTS a a b | MGET a b a | MGET
    SET a 2 NX | SET b 2 XX | SET b 3 nx nx | SET a 4 XX | SETNX a 5 | SETNX c 6 | MGET a b c
    SET a 1 NX XX | SET a 1 EX | SET a 1 EX 0 | SET a 1 PX -1 | SET a 1 EX x | SET a 1 EX 01
    SET a 1 EX +1 | SET a 1 EX 1.5 | SET a 1 EX 9 PX 9 | SET a 1 EX x foo | SET a 1 EXAT 0
    SET a 1 EX 9223372036854775807 | SET a 1 PX 9223372036854775807 | GET a
    SET a 1 EX 9223372036854775808 | SET a 1 EX -9223372036854775808 | SET a 1 EX -0
    SET a 7 EX 1 EX 999 | GET a | SET a 8 PXAT 9223372036854775807 | GET a
    SET a 9 EX 9000000000000000 | GET a | SET a 1 EXAT 1 NX | GET a | SET a 1 EXAT 1 | GET a
    SET a 1 PXAT 1 XX | SETEX a 0 1 | PSETEX a -1 1 | SETEX a 1 | SETEX a 999 x | GET a
    PSETEX a 999000 y | GET a | DEL | DEL a a nothing b | UNLINK c | EXISTS a b c | STRLEN a
    SELECT 0 | SELECT 1 | SELECT -1 | SELECT x | CLIENT | CLIENT foo | CLIENT GETNAME
    CLIENT GETNAME a | CLIENT SETNAME "a b" | CLIENT SETNAME me | CLIENT GETNAME
    CLIENT SETNAME "" | CLIENT GETNAME | CLIENT SETINFO a b | CLIENT SETINFO lib-name
    CLIENT SETINFO LIB-NAME x | CLIENT SETINFO lib-ver "a b" | CLIENT MAINT_NOTIFICATIONS ON
    COMMAND foo | COMMAND DOCS nothing | COMMAND INFO nothing | CONFIG | CONFIG foo | CONFIG GET
    CONFIG GET nothing | CONFIG GET appendonly | INFO nothing | INFO cluster | HELLO 4 | HELLO x
    HELLO 3 AUTH a | HELLO 3 AUTH a b | HELLO 3 SETNAME "a b" | AUTH | AUTH a b | AUTH a b c
    ECHO "\x41\x4\xzz\t\q\"" | ECHO 'it\'s \n' | ECHO a"b c" | PING | RESET | GET a | FOO | HELLO 3
"""


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_valkey(door, valkey_port, protocol):
    commands = [
        encode("SET", "long", LONG, "EX", 999),
        encode("SET", "long", LONG + b"!", "NX"),
        encode("SET", "long", LONG + b"!", "EX", "x"),
        encode("SETEX", "long", 999, LONG, "more"),
        encode("MGET", "long", "nothing", "long"),
        encode("SETEX", "long", 999, LONG + b"\r\n\0"),
        encode("GET", "long"),
        encode("ECHO", LONG),
        encode("F" * 200, "a" * 100, LONG, "c"),
        encode(""),
        b"*0\r\n*-1\r\n\r\n \n" + encode("DEL", "long"),
        *(
            command.strip().encode() + b"\r\n"
            for line in INLINE_COMMANDS.strip().splitlines()
            for command in line.split("|")
        ),
    ]
    with contextlib.closing(Wire(valkey_port, *door.root)) as valkey:
        ours = door.wire()
        assert ours.call("HELLO", protocol)[:4] == valkey.call("HELLO", protocol)[:4]
        for wire in ours, valkey:
            wire.send(b"".join(commands))
        for command in commands:
            assert ours.reply() == valkey.reply(), command[:80]


@pytest.mark.parametrize("authenticated", [False, True])
def test_malformed_input_ends_a_connection_as_in_valkey(door, valkey_port, authenticated):
    inputs = [b"*x", b"*2147483648", b"*1\r\nx", b"*1\r\n$x", b"*1\r\n$-1", b"*1\r\n$04", b'"a']
    inputs += [b"*1\r\n$4\r\nPINGxx", b"*1\r\n\r\n", b"QUIT"]
    inputs += [b"*1\r\n$536870913"] if authenticated else [b"*11", b"*1\r\n$16385"]
    for sent in inputs:
        answers = []
        for port in door.port, valkey_port:
            with contextlib.closing(Wire(port, *door.root * authenticated)) as wire:
                wire.send(sent + b"\r\n")
                answers.append(wire.reader.read())
        assert answers[0] == answers[1], sent


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_stores_and_loads(door, protocol):
    client = door.client(protocol=protocol, client_name="engine")
    assert client.ping() and client.client_info()["name"] == "engine"
    assert client.client_info()["user"] == "root" and client.info()["role"] == "master"
    assert client.command()["mget"]["last_key_pos"] == -1
    sizes = (0, 1, 4095, 4096, 16384, 65536, MIB + 1, 5 * MIB)
    values = {f"py/{size}": random_bytes(size, protocol) for size in sizes}
    for key, value in values.items():
        assert client.set(key, value) and client.get(key) == value
    assert client.mget(["py/none", *values]) == [None, *values.values()]
    assert client.exists(*values) == client.delete(*values) == len(values)
    assert client.exists(*values) == 0
    with pytest.raises(redis.ResponseError, match=r"pipeline\(transaction=False\)"):
        client.pipeline().ping().execute()


def test_values_expire(door):
    client, soon_ms = door.client(), int(time.time() * 1000) + 200
    assert client.set("ttl/px", "x", px=200) and client.set("ttl/pxat", LONG, pxat=soon_ms)
    assert client.set("ttl/renewed", "x", px=200) and client.set("ttl/renewed", "y")
    assert client.set("ttl/ex", "x", ex=900) and client.set(
        "ttl/exat", "x", exat=soon_ms // 1000 + 900
    )
    wait_until(lambda: client.mget("ttl/px", "ttl/pxat") == [None, None], "the keys to expire")
    assert client.exists("ttl/renewed", "ttl/ex", "ttl/exat") == 3


def test_a_pipeline_that_reads_only_at_its_end_does_not_deadlock(start_door, io):
    """Far more goes each way than the sockets hold."""
    client = start_door("--memory", "512MiB", io=io).make_bucket().client()
    values = [random_bytes(2 * MIB, seed) for seed in range(3)] * 8
    pipeline = client.pipeline(transaction=False)
    for value in values:
        pipeline.set("key", value).get("key")
    assert pipeline.execute()[1::2] == values


def test_a_pipeline_beyond_the_spool_times_out_and_frees_it(start_door):
    door = start_door("--memory", "64MiB", "--stall-timeout", "1s").make_bucket()
    pair = encode("SET", "key", bytes(MIB)) + encode("GET", "key")
    with pytest.raises(ConnectionError):
        door.wire().send(pair * 100)
    wire = door.wire()
    wire.send(pair * 14)
    assert [len(wire.reply()) for _ in range(28)] == [len(OK), MIB + 12] * 14


def test_more_long_commands_than_have_room_take_turns(door):
    command = encode("EXISTS", *(f"turns/{number:099}" for number in range(300)))
    wires = [door.wire() for _ in range(40)]
    for part in command[:-9], command[-9:]:
        for wire in wires:
            wire.send(part)
    assert {wire.reply() for wire in wires} == {b":0\r\n"}


def test_a_long_pipeline_keeps_its_order(door):
    pipeline = door.client().pipeline(transaction=False)
    for number in range(1000):
        pipeline.set("order", number).get("order")
    assert pipeline.execute()[1::2] == [b"%d" % number for number in range(1000)]


def test_a_command_may_pause_anywhere(door):
    wire = door.wire()
    for byte in encode("SET", "slow", "abc"):
        wire.send(bytes([byte]))
    wire.send(encode("SET", "slow", LONG)[:-100])
    assert wire.reply() == OK
    assert door.client().get("slow") == b"abc"
    wire.send(encode("SET", "slow", LONG)[-100:] + b"STRLEN slow\n")
    wire.socket.shutdown(socket.SHUT_WR)
    assert wire.reader.read() == OK + b":%d\r\n" % len(LONG)


def test_a_value_that_breaks_off_is_not_stored(door):
    for ending in b"", b"vXX":
        wire = door.wire()
        wire.send(encode("SET", "torn", LONG)[:-3] + ending)
        wire.socket.shutdown(socket.SHUT_WR)
        assert OK not in wire.reader.read()
    assert door.wire().call("GET", "torn") == NULL


def test_keys_are_those_of_s3(door):
    client, s3 = door.client(), door.server.client()
    for key in "model@1@0@-7f3a@bfloat16", "a/../b //ü?%20+\r\n", "k" * 1024:
        client.set(key, LONG)
        assert s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() == LONG
        s3.put_object(Bucket=BUCKET, Key=key, Body=b"from S3")
        assert client.get(key) == b"from S3"
        s3.delete_object(Bucket=BUCKET, Key=key)
        assert not client.exists(key)


def test_a_key_that_s3_cannot_name_is_never_there(door):
    wire = door.wire()
    for key in b"", b"a\0b", b"\xff", b"k" * 1025, LONG:
        for value in b"v", LONG:
            assert wire.call("SET", key, value).startswith(b"-ERR a key must be 1 to 1024 bytes")
        assert wire.call("GET", key) == NULL
        assert wire.call("EXISTS", key) == wire.call("DEL", key) == b":0\r\n"


def test_sizes_have_limits_and_the_connection_goes_on(door):
    wire = door.wire()
    keys = [f"many/{number:090}" for number in range(11_000)]
    assert wire.call("MGET", *keys[:10_000]) == b"*10000\r\n" + NULL * 10_000
    assert wire.call("MGET", *keys) == b"-ERR the arguments are longer than 1 MiB\r\n"
    assert b"256 bytes" in wire.call("CLIENT", "SETNAME", "n" * 257)
    wire.send(b"a" * 65536)
    assert wire.reader.read() == b"-ERR Protocol error: too big inline request\r\n"
    assert b"longer than 4 KiB" in door.stranger().call("AUTH", "a", "b" * 4096)


def test_nothing_works_without_the_key(door):
    wire, (user, secret) = door.stranger(), door.root
    for words in ["PING"], ["GET", "a"], ["SET", "a", "b" * 5000], ["INFO"], ["DEL", "a"]:
        assert wire.call(*words) == NOAUTH
    wrong = [user, ""], [user, secret[:-1]], [user, secret + "\0"], ["", ""], ["u" * 999, secret]
    for words in *wrong, [f"{user}:"], [f":{secret}"], ["default", secret]:
        assert wire.call("AUTH", *words).startswith(b"-WRONGPASS")
    assert b"ACCESS_KEY:SECRET" in wire.call("AUTH", secret)
    assert wire.call("PING") == NOAUTH
    for protocol in 2, 3:
        assert door.client(protocol=protocol, username=None, password=f"{user}:{secret}").ping()
        with pytest.raises(redis.AuthenticationError):
            door.client(protocol=protocol, password="wrong").ping()


def test_grants_hold_and_change_on_an_open_connection(door):
    key = door.make_key("engine", "--allow", f"{BUCKET}/own/:rw", "--allow", f"{BUCKET}/all/:r")
    wire, root = door.wire(*key), door.wire()
    assert root.call("SET", "all/a", "x") == wire.call("SET", "own/a", LONG) == OK
    assert wire.call("EXISTS", "own/a", "all/a") == b":2\r\n"
    for value in "y", LONG:
        assert wire.call("SET", "all/a", value) == wire.call("SETEX", "all/a", 9, value) == NOPERM
    for command in "MGET", "EXISTS", "DEL":
        assert wire.call(command, "own/a", "other") == NOPERM
    assert wire.call("GET", "other") == wire.call("DEL", "own/a", "all/a") == NOPERM
    assert root.call("GET", "all/a") == b"$1\r\nx\r\n" and root.call("EXISTS", "own/a") == b":1\r\n"

    wire.send(encode("SET", "own/late", LONG)[:-9])
    door.server.run("key", "set", "engine", "--allow", f"{BUCKET}:r")
    wire.send(encode("SET", "own/late", LONG)[-9:])
    assert wire.reply() == NOPERM and wire.call("GET", "own/late") == NULL


def test_a_limit_on_bytes_holds_until_it_is_lifted(door):
    key = door.make_key("slow", "--allow", f"{BUCKET}:rw", "--bytes-per-second", "64KiB")
    root, reader, writer, value = (
        door.wire(),
        door.wire(*key),
        door.wire(*key),
        random_bytes(8 * MIB),
    )
    assert root.call("SET", "limited/old", value) == OK
    sent_before = counter(door.server, "sent_bytes")
    written = in_background(writer.call, "SET", "limited/new", value)
    reader.send(encode("GET", "limited/old"))
    first = reader.reader.read(64 << 10)
    assert counter(door.server, "sent_bytes") - sent_before < len(value) // 2 and not written.done()
    door.server.run("key", "set", "slow", "--bytes-per-second", "none")
    whole = encode(value).removeprefix(b"*1\r\n")
    assert first + reader.reader.read(len(whole) - len(first)) == whole
    assert written.result() == OK and root.call("GET", "limited/new") == whole


@pytest.mark.parametrize("change", [["delete"], ["set", "--new-secret"]])
def test_a_key_that_is_withdrawn_ends_its_connections(door, change):
    name = f"withdrawn-{change[0]}"
    wire = door.wire(*door.make_key(name, "--allow", f"{BUCKET}:rw"))
    door.server.run("key", change[0], name, *change[1:])
    wire.send(encode("SET", name, LONG) + b"PING\r\n")
    assert wire.reader.read() == b"-NOAUTH The access key was deleted, or has a new secret.\r\n"
    assert door.wire().call("GET", name) == NULL


def test_the_bucket_may_come_later(start_door):
    door = start_door()
    wire = door.wire()
    assert wire.call("PING") == PONG
    assert wire.call("SET", "a", LONG).startswith(b"-ERR the bucket kv-cache does not exist")
    s3 = door.server.client()
    s3.create_bucket(Bucket=BUCKET)
    assert wire.call("GET", "a").startswith(b"-ERR the bucket kv-cache is no cache bucket")
    door.server.run("bucket", "set", BUCKET, "cache=4MiB", "etag=md5")
    assert wire.call("SET", "a", bytes(5 * MIB)).startswith(b"-ERR the value is too large")
    assert wire.call("SET", "a", LONG) == OK
    assert s3.head_object(Bucket=BUCKET, Key="a")["ETag"] == f'"{hashlib.md5(LONG).hexdigest()}"'


def test_stalls_and_strangers_time_out_but_an_idle_client_stays(start_door, io):
    door = start_door("--idle-timeout", "400ms", "--stall-timeout", "400ms", io=io).make_bucket()
    idle, stalled, stranger = door.wire(), door.wire(), door.stranger()
    assert idle.call("HELLO", 3, "SETNAME", "patient").startswith(b"%7")
    stalled.send(encode("SET", "a", LONG)[:-9])
    assert stalled.reply() == stranger.reply() == door.stranger().reply() == b""
    assert idle.call("GET", "a") == b"_\r\n"
    assert idle.call("CLIENT", "GETNAME") == b"$7\r\npatient\r\n"


def test_at_the_cap_strangers_make_room_and_clients_keep_theirs(start_door):
    door = start_door("--threads", "2", wrapper=[require("prlimit"), "--nofile=200"])
    strangers, clients = [door.stranger() for _ in range(10)], []
    while (reply := (wire := door.stranger()).call("AUTH", *door.root)) == OK:
        clients.append(wire)
    assert reply == b"-ERR max number of clients reached\r\n" and len(clients) > len(strangers)
    assert {stranger.reply() for stranger in strangers} == {b""}
    assert {client.call("PING") for client in clients} == {PONG}
    assert door.server.raw().request("GET", "/").status == 200


def test_sigterm_finishes_the_command_under_way(start_door):
    door = start_door("--stop-timeout", "1min").make_bucket()
    idle, busy = door.wire(), door.wire()
    busy.send(b"PING\r\n" + encode("SET", "last", LONG)[:-9])
    assert busy.reply() == PONG
    door.server.process.send_signal(signal.SIGTERM)
    assert idle.reply() == b""
    busy.send(encode("SET", "last", LONG)[-9:])
    assert busy.reader.read() == OK and door.server.wait() == 0
    door.server.start()
    assert door.client().get("last") == LONG


def test_the_door_has_tls_when_the_server_does(start_door, certificate):
    door = start_door(tls=certificate).make_bucket()
    assert door.server.announcement["resp"].startswith("rediss://")
    client, value = door.client(ssl=True, ssl_ca_certs=str(certificate.ca)), random_bytes(3 * MIB)
    assert client.set("a", value) and client.mget("a", "b", "a") == [value, None, value]
    assert b"this port speaks TLS" in door.stranger().call("PING")
    assert start_door("--resp-tls", "off", tls=certificate).client().ping()


def test_the_settings_come_from_anywhere_and_are_checked(start_server, tmp_path):
    (tmp_path / "stoker.conf").write_text(f"resp-bucket = s3://{BUCKET}/\r\n")
    server = start_server("--config", tmp_path / "stoker.conf", env={"STOKER_RESP": "127.0.0.1:0"})
    with contextlib.closing(Door(server).make_bucket()) as door:
        assert door.wire().call("GET", "a") == NULL
        for flags, said in (
            (DOOR_FLAGS[:2], "needs both --resp and --resp-bucket"),
            ((*DOOR_FLAGS[:3], "No_Bucket"), "expected a bucket's name"),
            ((*DOOR_FLAGS, "--resp-tls", "on"), "needs --tls-cert"),
            (("--resp", f"127.0.0.1:{door.port}", *DOOR_FLAGS[2:]), "already in use"),
        ):
            with pytest.raises(StartError, match=said):
                start_server(*flags)


@pytest.mark.soak
@pytest.mark.unsanitized
def test_small_values_give_up_ram_as_fast_as_the_index_takes_it(start_door):
    door = start_door("--memory", "1GiB").make_bucket("cache=1TiB")
    wire = door.wire()
    for count, padding, value in ((170, "", bytes(4096)), (280, "k" * 1000, b"")):
        for batch in range(count):
            keys = [f"{batch}/{i}{padding}" for i in range(1000)]
            wire.send(b"".join(encode("SET", key, value) for key in keys))
            assert {wire.reply() for _ in keys} == {OK}
    status = Path(f"/proc/{door.server.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 1024 * 1024 * 7 // 8
