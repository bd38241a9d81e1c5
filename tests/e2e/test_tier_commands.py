"""The settings of backing stores, `stoker flush`, `evict` and `prefetch`, and what status shows."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess
from urllib.parse import quote

import pytest

from harness import BINARY, random_bytes, wait_until
from harness.environment import with_changes
from harness.tiers import Tiered

MIB = 1 << 20
SMALL_CACHE = ("--disk", "128MiB")


@pytest.fixture
def server(shared_server):
    """Nothing here depends on the I/O back end."""
    return shared_server("epoll")


@contextlib.contextmanager
def in_front_of(server, backing):
    tiered = Tiered(server, backing)
    yield tiered
    # The server outlives the backing store, and would go on trying it.
    tiered.set("backing=", "--force")


@pytest.fixture
def folder(server, folder_backing):
    with in_front_of(server, folder_backing) as tiered:
        yield tiered


@pytest.fixture
def remote(server, garage_backing):
    with in_front_of(server, garage_backing) as tiered:
        yield tiered


def summary(tiered, *arguments, **options):
    return json.loads(tiered.command(*arguments, "--json", **options).stdout)


def set_json(tiered, *settings):
    return json.loads(tiered.set(*settings, "--json").stdout)


def fill(backing, count, size, prefix="data/"):
    objects = {f"{prefix}{number:04}": random_bytes(size, number) for number in range(count)}
    for key, body in objects.items():
        backing.put(key, body)
    return objects


@contextlib.contextmanager
def spawn(server, *arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    env = with_changes(server.client_environment())
    with subprocess.Popen([BINARY, *arguments], env=env, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    def __enter__(self):
        self.screen, self.device = pty.openpty()
        self.text = ""
        return self

    def __exit__(self, *_):
        os.close(self.screen)
        os.close(self.device)

    def shows(self, pattern):
        while select.select([self.screen], [], [], 0)[0]:
            self.text += os.read(self.screen, 65536).decode()
        return re.search(pattern, self.text)

    def await_text(self, pattern):
        try:
            wait_until(lambda: self.shows(pattern), pattern)
        finally:
            print(repr(self.text[-500:]))


def test_settings_are_read_as_people_type_them(folder):
    path = folder.backing.folder
    plain = {"etag": "fast", "backing": f"file://{path}", "write": "back", "revalidate": "60s"}
    for typed in (f"{path}/", f"FILE://{path}//", f" 'file:{path}/.' ", f"file://localhost{path}"):
        assert set_json(folder, f"Backing={typed}")["settings"] == plain
    for name, typed, shown in [
        ("write", "Write-Through", "through"),
        ("write", "read-only", "off"),
        ("write", "writeback", "back"),
        ("revalidate", "2 min", "120s"),
        ("revalidate", "250ms", "250ms"),
        ("revalidate", "0", "0s"),
        ("revalidate", "Never", "never"),
        ("revalidate", "", "60s"),
    ]:
        assert set_json(folder, f"{name}={typed}")["settings"][name] == shown
    assert "whole on this node" in folder.server.run("bucket", "show", folder.name).stdout
    removed = set_json(folder, "backing=")
    assert removed["settings"] == {"etag": "fast"} and "tier" not in removed


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("backing=shared/data", "whole path"),
        ("backing=file://shared/data", "whole path"),
        ("backing=https://127.0.0.1/bucket", "endpoint=URL"),
        ("backing=s3://me:hunter2@bucket", "secret-key"),
        ("endpoint=http://me:hunter2@127.0.0.1", "password"),
        ("endpoint=http://127.0.0.1:1/bucket", "leave out the bucket"),
        ("access-key=hunter2/x", "no space, slash or comma"),
        ("secret-key=hunter2\nx", "line break"),
        pytest.param("secret-key=" + "hunter2" * 400, "longer than", id="long secret"),
        ("secret-key=@hunter2", "No such file"),
        ("secret-key=@/dev/null", "empty"),
        ("secret-key=@/dev/zero", "key alone"),
        ("hunter2hunter2hunter2hunter2==", "unknown bucket setting"),
        ("ca-bundle=ca.pem", "whole path"),
        ("write=around", "back, through or off"),
        ("write=through", "backing"),
        ("revalidate=soon", "such as 30s"),
        ("traits=x", "unknown bucket setting"),
        ("force=true", "--force"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_repeated(server, bucket, setting, cause):
    [line] = server.run("bucket", "set", bucket, setting, status=2).stderr.splitlines()
    assert cause in line and "hunter2" not in line + server.log


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_secret_comes_from_a_file_and_never_shows(remote, tmp_path, encoding):
    server, secret = remote.server, remote.backing.store.secret_key
    (tmp_path / "secret").write_bytes(f"  {secret} \r\n\r\n".encode(encoding))
    remote.set("backing=")
    others = [word for word in remote.backing.settings if secret not in word]
    shown = [remote.set(*others, "secret_key=@secret", cwd=tmp_path).stdout]
    remote.put("key", b"data")
    remote.assert_drains_to({"key": b"data"})

    shown += [server.run("status", "--json").stdout, server.log]
    shown += [server.run("bucket", "show", remote.name, "--json").stdout]
    broken = f'{{"secret-key": {secret[-12:]}}}'.encode()
    for method, path, body in [("GET", "metrics", b""), ("PATCH", "buckets/data", broken)]:
        shown.append(server.raw().request(method, f"/_stoker/{path}", body=body).body.decode())
    assert not re.search(f"{secret[-12:]}|traits|near", "".join(shown))


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ("secret-key=" + "0" * 64, "secret"),
        ("access-key=GK" + "0" * 24, "access.key"),
        ("region=elsewhere", "region"),
        ("backing=s3://no-such-bucket", "bucket"),
        (None, "connect"),
    ],
)
def test_a_store_that_does_not_work_is_reported_and_nothing_is_made(
    server, garage_backing, wrong, cause
):
    settings = dict(
        word.split("=", 1) for word in [*garage_backing.settings, *filter(None, [wrong])]
    )
    if not wrong:
        garage_backing.proxy.refuse()
    words = [f"{name}={value}" for name, value in settings.items()]
    [line] = server.run("bucket", "set", "in-vain", *words, status=1).stderr.splitlines()
    assert re.search(cause, line, re.I) and settings["secret-key"] not in line
    assert server.raw().request("HEAD", "/in-vain").status == 404


def test_a_backing_store_makes_its_bucket(server, folder_backing):
    folder_backing.put("old", b"data")
    assert "any S3 client" in server.run("bucket", "set", "made", "etag=md5", status=1).stderr
    refused = server.run("bucket", "set", "Made", *folder_backing.settings, status=2)
    assert "lower-case" in refused.stderr
    server.run("bucket", "set", "made", *folder_backing.settings)
    assert server.raw().request("GET", "/made/old").body == b"data"
    server.run("bucket", "set", "made", "backing=")


def test_an_outage_shows_and_ends_a_flush_and_only_force_leaves_the_store(remote):
    server = remote.server
    with remote.backing.outage():
        remote.put("key", bytes(3 * MIB))
        done = remote.flush("", "--timeout=300ms", "--json", status=1)
        result = json.loads(done.stdout)
        assert (result["ok"], result["dirty_keys"], result["dirty_bytes"]) == (False, 1, 3 * MIB)
        assert re.search("gave up waiting for the backing store: .*connect", done.stderr, re.I)
        assert remote.flush("other/").stdout == "Nothing was waiting to be drained.\n"
        assert "unavailable" in remote.prefetch("", "--keys=-", input="cold", status=1).stderr

        status = server.run("status").stdout
        assert re.search(rf"^{remote.name} +s3://\S+ +back +1 +3 MiB +\d+ ", status, re.M)
        assert re.search(rf"^outages:\n.*\n{remote.name} .*connect", status, re.M | re.I)

        assert "--force" in remote.set("backing=", status=1).stderr
        with spawn(server, "flush", remote.name) as waiting:
            assert "waiting" in waiting.stderr.readline()
            assert "tier" not in set_json(remote, "backing=", "--force")
            assert "no backing store" in waiting.communicate()[1] and waiting.returncode == 1
    remote.assert_holds({"key": bytes(3 * MIB)})


def test_flush_says_why_it_waits_and_outlasts_the_outage(remote):
    command = remote.server, "flush", f"s3://{remote.name}/run/*", "--timeout=never"
    remote.backing.proxy.refuse()
    remote.put("run/key", b"data")
    with spawn(*command) as interrupted, spawn(*command) as patient:
        for process in (interrupted, patient):
            assert "waiting for the backing store: " in process.stderr.readline()
        interrupted.send_signal(signal.SIGINT)
        out, error = interrupted.communicate()
        assert "Only on this node: 1 key, 4 B." in out and "interrupted" in error
        remote.backing.proxy.restore()
        assert patient.communicate() == ("Flushed 1 key, 4 B.\n", "")
    assert (interrupted.returncode, patient.returncode) == (1, 0)
    assert remote.backing.objects() == {"run/key": b"data"}


def test_keys_that_cannot_be_drained_are_named_with_the_reason(folder):
    key = "blocked/\x1b[2J"
    with folder.backing.outage():
        folder.put(quote(key), b"data")
        folder.put("free", b"data")
        folder.backing.put("blocked", b"a file where a folder must be")
    done = folder.flush(status=1)
    [stuck] = folder.report["stuck"]
    assert stuck["key"] == key and "free" in folder.backing.objects()
    assert "blocked/\\x1b[2J: " in done.stderr and "1 key cannot be drained" in done.stderr
    for command in (["status"], ["bucket", "show", folder.name]):
        shown = folder.server.run(*command).stdout
        assert re.search(
            r"cannot be drained:\n.*REASON\n.*blocked/\\x1b\[2J +.blocked. is a file", shown
        )
        assert "\x1b" not in shown + done.stderr
    assert summary(folder, "flush", "free")["stuck"] == []
    evicted = summary(folder, "evict", "")
    assert (evicted["objects"], evicted["dirty_objects"]) == (1, 1)
    assert "Left 1 dirty object" in folder.command("evict").stdout


def test_only_the_root_key_sees_gauges_by_bucket(folder):
    fill(folder.backing, 1, MIB)
    folder.prefetch("", "--pin")
    key = folder.server.run_json("key", "create", folder.name)
    scraper = folder.server.raw(key["access_key"], key["secret_key"])
    for_all, for_root = (
        raw.request("GET", "/_stoker/metrics").body.decode()
        for raw in (scraper, folder.server.raw())
    )
    assert f'stoker_bucket_pinned_bytes{{bucket="{folder.name}"}} {MIB}\n' in for_root
    assert f"\nstoker_pinned_bytes {MIB}\n" in for_all and folder.name not in for_all


def test_a_tenant_prefetches_what_it_may_read_and_pins_nothing(folder):
    fill(folder.backing, 2, 10)
    fill(folder.backing, 1, 10, "other/")
    key = folder.server.run_json("key", "create", folder.name, "--allow", f"{folder.name}/data/:r")
    env = {"AWS_ACCESS_KEY_ID": key["access_key"], "AWS_SECRET_ACCESS_KEY": key["secret_key"]}

    def prefetch(prefix, *options, status):
        address = f"s3://{folder.name}/{prefix}"
        return folder.server.run("prefetch", address, *options, env=env, status=status).stderr

    assert "AccessDenied" in prefetch("other/", status=1)
    assert "only the root key pins" in prefetch("data/", "--pin", status=1)
    assert folder.report["cached_bytes"] == 0
    prefetch("data/", status=0)
    assert folder.report["cached_bytes"] == 20


def test_a_prefix_is_prefetched_and_evicted_across_pages(folder):
    objects = fill(folder.backing, 1100, 10) | fill(folder.backing, 1, 0, "data/empty")
    fill(folder.backing, 1, 10, "other/")
    done = folder.prefetch("data/", "--json")
    result = json.loads(done.stdout)
    assert (result["objects"], result["bytes"], done.stderr) == (len(objects), 11000, "")
    assert result["fetched_bytes"] == folder.report["cached_bytes"] == 11000
    assert summary(folder, "prefetch", "data/00")["fetched_bytes"] == 0
    assert summary(folder, "evict", "data/00")["objects"] == 100
    assert summary(folder, "evict", "")["bytes"] == 10000
    assert folder.report["cached_bytes"] == 0
    assert "nothing under" in folder.prefetch("date/", status=1).stderr


@pytest.mark.parametrize("listed", [False, True])
def test_a_large_object_is_fetched_once_in_ranges(folder, listed):
    size = 70 * MIB + 1
    with (folder.backing.folder / "model").open("wb") as file:
        file.truncate(size)
    result = summary(folder, "prefetch", "", *["--keys=-"] * listed, input="model")
    assert (result["objects"], result["bytes"], result["fetched_bytes"]) == (1, size, size)
    assert folder.fetched_by(folder.get_range, "model", size - 10, 10) == 0
    folder.evict()


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_list_is_read_as_editors_write_it(folder, tmp_path, encoding, newline):
    for key in ("d/first", "d/it\u2019s \U0001f525", "d/ spaced ", "elsewhere", "d/unlisted"):
        folder.backing.put(key, b"data")
    lines = ["first", "", " it\u2019s \U0001f525\t", "gone", '" spaced "']
    lines += [f"S3://{folder.name}/elsewhere"]
    (tmp_path / "list").write_bytes(newline.join(lines).encode(encoding))
    done = folder.prefetch("d", "--keys", tmp_path / "list", status=1)
    assert done.stdout.startswith("Prefetched 4 objects, 16 B")
    assert done.stderr.splitlines() == [
        f"stoker: s3://{folder.name}/d/gone: not found",
        "stoker: 1 of 5 keys could not be found",
    ]
    assert folder.report["cached_bytes"] == 16


def test_missing_keys_are_all_counted_and_the_first_are_named(folder):
    folder.backing.put("last", b"data")
    keys = [f"gone/{number}" for number in range(300)] + ["last"]
    lines = "".join(f"s3://{folder.name}/{key}\n" for key in keys)
    result = folder.server.run_json("prefetch", "--keys", "-", input=lines, status=1)
    assert (result["objects"], result["missing_keys"], len(result["failures"])) == (1, 300, 100)


@pytest.mark.parametrize(
    ("arguments", "lines", "status", "cause"),
    [
        ("flush", "", 2, "too few"),
        ("flush /mnt/data", "", 2, "expected s3://BUCKET"),
        ("flush s3://absent", "", 1, 'no bucket "absent"'),
        ("flush s3://LOCAL --timeout soon", "", 2, "such as 30s"),
        pytest.param("evict s3://LOCAL/" + "x" * 1025, "", 2, "1024 bytes", id="long prefix"),
        ("evict s3://LOCAL", "", 1, "has no backing store"),
        ("prefetch", "", 2, "--keys FILE"),
        ("prefetch s3://LOCAL", "", 1, "has no backing store"),
        ("prefetch s3://LOCAL --pin --follow", "", 2, "cannot go with"),
        ("prefetch --keys /no/such/list", "", 2, "No such file"),
        ("prefetch --keys /", "", 2, "Is a directory"),
        ("prefetch --keys /dev/zero", "", 2, "line 1: too long"),
        ("prefetch --keys -", "\r\n\r\nkey\r\n", 2, "line 3: write s3://BUCKET/KEY"),
        ("prefetch --keys -", "s3://LOCAL/", 2, "expected s3://BUCKET/KEY"),
        ("prefetch --keys -", "s3://LOCAL/a\0b", 2, "UTF-8 text"),
        ("prefetch --keys -", "s3://LOCAL/key", 1, "has no backing store"),
    ],
)
def test_a_mistake_gets_one_line(server, bucket, arguments, lines, status, cause):
    arguments, lines = (text.replace("LOCAL", bucket) for text in (arguments, lines))
    done = server.run(*arguments.split(), input=lines, status=status)
    [line] = done.stderr.splitlines()
    assert cause in line and done.stdout == ""


def test_a_local_bucket_has_nothing_to_flush(server, bucket):
    assert "has no backing store" in server.run("flush", f"s3://{bucket}").stdout
    assert server.run_json("flush", bucket)["ok"] is True


def test_a_bad_call_is_refused(folder):
    for name, body in [
        ("flush", {"prefx": "a"}),
        ("flush", {"barrier": {"sequence": -1, "began": 0}}),
        ("evict", {"after": "x" * 1025}),
        ("prefetch", {"ranges": []}),
        ("prefetch", {"ranges": ["key"]}),
        ("prefetch", {"ranges": [{"key": ""}]}),
        ("prefetch", {"ranges": [{"key": "a", "offset": -1}]}),
    ]:
        path = f"/_stoker/{name}/{folder.name}"
        response = folder.server.raw().request("POST", path, body=json.dumps(body).encode())
        assert (response.status, json.loads(response.body)["error"]) == (400, "InvalidArgument")


def test_a_full_cache_stops_a_prefetch_unless_it_follows_a_reader(start_tiered, folder_backing):
    objects = fill(folder_backing, 150, MIB)
    tiered = start_tiered(folder_backing, flags=SMALL_CACHE)
    result = summary(tiered, "prefetch", "", status=1)
    assert "cache is full" in result["error"] and 0 < result["objects"] < len(objects)
    assert result["fetched_bytes"] == result["bytes"]
    assert result["stopped_at"].removeprefix(f"s3://{tiered.name}/") in objects
    tiered.evict()

    command = tiered.server, "prefetch", f"s3://{tiered.name}", "--follow", "--json"
    with Terminal() as terminal, spawn(*command, stderr=terminal.device) as process:
        terminal.await_text("cache full")
        for key, body in objects.items():
            terminal.shows("")
            assert tiered.get(key) == body
        assert json.loads(process.communicate(timeout=30)[0])["objects"] == len(objects)


def test_a_terminal_shows_progress(remote):
    def watch(command, gate, bar):
        arguments = remote.server, command, f"s3://{remote.name}"
        with Terminal() as terminal, spawn(*arguments, stderr=terminal.device) as process:
            with gate:
                terminal.await_text(rf"{command}: {bar}, [\d.]+ \w+/s, \d+:\d\d left")
            assert process.wait(30) == 0 and terminal.shows(r"\r\x1b\[K$")

    fill(remote.backing, 2, MIB)
    watch("prefetch", remote.backing.hold("GET", "data/0001"), r"\[#{10}\.{10}\]  50%, 1 MiB")
    gate = remote.backing.hold("PUT", "key", answer=True)
    remote.put("key", bytes(MIB))
    watch("flush", gate, r"\[#{20}\] 100%, 1 MiB")


def test_ctrl_c_ends_a_prefetch_that_waits_for_its_list(folder):
    folder.backing.put("key", b"data")
    command = folder.server, "prefetch", f"s3://{folder.name}", "--keys=-", "--json"
    with spawn(*command, stdin=subprocess.PIPE) as process:
        print("key", file=process.stdin, flush=True)
        wait_until(lambda: folder.report["cached_bytes"], "the first key")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
        assert json.loads(process.stdout.read())["error"] == "interrupted"


def test_ctrl_c_does_not_wait_for_a_backing_store_that_hangs(remote):
    remote.backing.put("key", b"data")
    command = remote.server, "prefetch", f"s3://{remote.name}"
    with remote.backing.hold("GET", "key") as gate, spawn(*command) as process:
        gate.wait()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30) == ("", "stoker: interrupted\n")
    assert process.returncode == 1
