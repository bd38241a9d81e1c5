"""`stoker key`, `bucket` and `status`, and the admin API beneath them."""

import concurrent.futures
import hashlib
import json
import os
import re
import uuid

import pytest

from harness import random_bytes, require, run_stoker

NO_KEYS = {"STOKER_ACCESS_KEY": None, "STOKER_SECRET_KEY": None}


@pytest.fixture
def server(shared_server):
    """Nothing here depends on the I/O back end."""
    return shared_server("epoll")


@pytest.fixture
def name():
    return f"key-{uuid.uuid4().hex[:12]}"


def call(raw, method, path, body=None):
    content = (
        body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    )
    response = raw.request(method, f"/_stoker/{path}", body=content)
    assert response.headers["content-type"] == "application/json"
    return response.status, json.loads(response.body)


def client_of(server, key):
    return server.raw(key["access_key"], key["secret_key"])


def test_a_change_or_deletion_acts_on_an_open_connection(server, bucket, name):
    raw = client_of(server, server.run_json("key", "create", name, "--allow", f"{bucket}/a/:rw"))
    with raw.connect() as connection:

        def code(method, key):
            connection.send(raw.sign(method, f"/{bucket}/{key}"))
            return connection.response().code

        assert (code("PUT", "a/1"), code("PUT", "b/1")) == (None, "AccessDenied")
        server.run("key", "set", name, "--allow", f"{bucket}/a/:r", "--allow", f"{bucket}/b/:rw")
        assert [code("PUT", "a/1"), code("GET", "a/1"), code("PUT", "b/1")] == [
            "AccessDenied",
            None,
            None,
        ]
        server.run("key", "set", name, "--no-grants")
        assert code("GET", "a/1") == "AccessDenied"
        server.run("key", "delete", name)
        assert code("GET", "a/1") == "InvalidAccessKeyId"


def test_a_presigned_address_ends_with_its_key(server, raw, bucket, name):
    raw.request("PUT", f"/{bucket}/key", body=b"data")
    key = server.run_json("key", "create", name, "--allow", f"{bucket}:r")
    client = server.client(key["access_key"], key["secret_key"])
    url = client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "key"})
    assert raw.anonymous("GET", url.removeprefix(server.endpoint)).body == b"data"
    server.run("key", "delete", name)
    assert raw.anonymous("GET", url.removeprefix(server.endpoint)).code == "InvalidAccessKeyId"


def test_a_new_secret_ends_the_old_one(server, name):
    old = server.run_json("key", "create", name, "--class", "Serving", "--allow", "*:r")
    assert client_of(server, old).request("GET", "/").status == 200
    new = server.run_json("key", "set", name, "--new-secret")
    assert new | {"secret_key": old["secret_key"]} == old
    assert client_of(server, old).request("GET", "/").code == "SignatureDoesNotMatch"
    assert client_of(server, new).request("GET", "/").status == 200


def test_keys_and_settings_survive_a_crash(start_server):
    server = start_server()
    bucket = server.new_bucket()
    kept, gone = (server.run_json("key", "create", n, "--allow", "*:rw") for n in ("kept", "gone"))
    changed = server.run_json("key", "set", "kept", "--class", "background", "--allow", "*:r")
    server.run("bucket", "set", bucket, "etag=md5")
    server.run("key", "delete", "gone")
    server.kill()
    server.start()
    assert server.run_json("key", "list") == {"keys": [changed]}
    assert (changed["class"], changed["allow"]) == ("background", ["*:r"])
    assert client_of(server, kept).request("GET", f"/{bucket}").status == 200
    assert client_of(server, kept).request("PUT", f"/{bucket}/key").code == "AccessDenied"
    assert client_of(server, gone).request("GET", "/").code == "InvalidAccessKeyId"
    assert server.run_json("bucket", "show", bucket)["settings"] == {"etag": "md5"}


def test_only_root_administers(server, raw, bucket, name):
    key = server.run_json("key", "create", name, "--allow", "*:rw")
    for method, path, body in [
        ("GET", "status", None),
        ("GET", "keys", None),
        ("POST", "keys", {"name": f"{name}-2"}),
        ("PATCH", f"keys/{name}", {"new_secret": True}),
        ("DELETE", f"keys/{name}", None),
        ("GET", f"buckets/{bucket}", None),
        ("PATCH", f"buckets/{bucket}", {"etag": "md5"}),
    ]:
        status, answer = call(client_of(server, key), method, path, body)
        assert (status, answer["error"]) == (403, "AccessDenied")
        assert raw.anonymous(method, f"/_stoker/{path}").status == 403
    as_tenant = {"AWS_ACCESS_KEY_ID": key["access_key"], "AWS_SECRET_ACCESS_KEY": key["secret_key"]}
    assert "only the root key" in server.run("key", "list", env=as_tenant, status=1).stderr
    assert f"{name}-2" not in server.run("key", "list").stdout
    assert server.run_json("bucket", "show", bucket)["settings"] == {"etag": "fast"}


def test_a_secret_is_shown_once_and_never_logged(server, bucket, name):
    first = re.search(r"secret key +(\w{40})\n", server.run("key", "create", name).stdout)[1]
    second = server.run_json("key", "set", name, "--new-secret")["secret_key"]
    refused = server.run("bucket", "set", bucket, "secret-key=hunter2", status=2).stderr
    shown = [
        server.run(*command).stdout
        for command in (["key", "list"], ["key", "list", "--json"], ["status", "--json"])
    ]
    shown += [server.run("key", "set", name, "--class", "serving").stdout, refused, server.log]
    assert name in shown[0] and name in server.log
    for secret in (first, second, server.secret_key, "hunter2"):
        assert secret not in "".join(shown)


def test_one_of_many_creators_of_a_name_wins(raw, name):
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda _: call(raw, "POST", "keys", {"name": name}), range(16))
    assert sorted(status for status, _ in answers) == [201] + [409] * 15


def test_key_list_follows_the_pages(start_server):
    server = start_server()
    assert server.run_json("key", "list") == {"keys": []}
    names = [f"user{number:03}@lab" for number in range(260)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: call(server.raw(), "POST", "keys", {"name": name}), names))
    assert call(server.raw(), "GET", "keys")[1]["truncated"]
    keys = server.run_json("key", "list")["keys"]
    assert [key["name"] for key in keys] == names
    assert len({key["tenant"] for key in keys}) == len(names)


def test_a_prefix_stays_text_on_the_terminal(server, name):
    grant = 'data/\x1b[2J"ünï\n:r'
    assert server.run_json("key", "create", name, "--allow", grant)["allow"] == [grant]
    assert 'data/\\x1b[2J"ünï\\x0a:r' in server.run("key", "list").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("key create", 2, "usage: stoker key create NAME"),
        ("key create a b", 2, 'unexpected argument "b"'),
        ("key create a/b", 2, 'bad name "a/b"'),
        ("key create a --class fast", 2, "expected serving, training or background"),
        ("key create a --allow data", 2, "expected BUCKET[/PREFIX]:r"),
        ("key create a --alow data:r", 2, "nearest known one is --allow"),
        ("key create a --allow data/\udcff:r", 2, "not UTF-8"),
        ("key set a", 2, "nothing to set"),
        ("key set nobody --class serving", 1, 'no key named "nobody"'),
        ("key delete nobody", 1, 'no key named "nobody"'),
        ("key delete root", 2, "the root key is set where the server starts"),
        ("bucket show absent", 1, 'no bucket "absent"'),
        ("bucket set absent etag=md5", 1, 'no bucket "absent"'),
        ("bucket set s3://data/prefix etag=md5", 2, "no prefix"),
        ("bucket set data etag md5", 2, "NAME=VALUE"),
        ("bucket set data etag=sha1", 2, "expected md5 or fast"),
        ("bucket set data etag=md5 ETag=fast", 2, "given twice"),
        ("bucket set data e-tags=md5", 2, 'nearest known one is "etag"'),
    ],
)
def test_a_mistake_gets_one_line_and_the_right_status(server, arguments, status, cause):
    done = server.run(*arguments.split(), status=status)
    [line] = done.stderr.splitlines()
    assert cause in line and done.stdout == ""


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("POST", "keys", b"", (400, "MalformedJSON")),
        ("POST", "keys", b"[]", (400, "MalformedJSON")),
        ("POST", "keys", b'{"name": "\xff"}', (400, "MalformedJSON")),
        ("POST", "keys", b'{"name": "a", "name": "b"}', (400, "MalformedJSON")),
        pytest.param("POST", "keys", b'{"a":' * 40000, (400, "MalformedJSON"), id="deep"),
        ("POST", "keys", {}, (400, "InvalidArgument")),
        ("POST", "keys", {"name": "é" * 500}, (400, "InvalidArgument")),
        ("POST", "keys", {"name": "a", "allow": "*:r"}, (400, "InvalidArgument")),
        ("POST", "keys", {"name": "a", "allow": [7]}, (400, "InvalidArgument")),
        ("POST", "keys", {"name": "a", "allow": ["*:r"] * 101}, (400, "InvalidArgument")),
        ("POST", "keys", {"name": "a", "colour": 2}, (400, "InvalidArgument")),
        pytest.param("DELETE", "keys/" + "x" * 999, None, (404, "NoSuchAccessKey"), id="long key"),
        pytest.param("GET", "buckets/" + "x" * 999, None, (404, "NoSuchBucket"), id="long bucket"),
        ("PATCH", "buckets/data", {"etag": 5}, (400, "InvalidArgument")),
        ("PUT", "keys", {}, (405, "MethodNotAllowed")),
        ("GET", "nothing", None, (404, "NoSuchCall")),
    ],
)
def test_a_bad_call_is_refused_in_json(raw, method, path, body, expected):
    status, answer = call(raw, method, path, body)
    assert (status, answer["error"]) == expected and answer["message"]


def test_etag_md5_takes_effect_and_can_be_undone(server, raw, bucket):
    data = random_bytes(2_000_000)

    def etag():
        return raw.request("PUT", f"/{bucket}/key", body=data).headers["etag"]

    assert etag().endswith('-1"')
    shown = server.run_json("bucket", "set", f"s3://{bucket}/", "ETag = 'MD5'")
    assert (shown["objects"], shown["bytes"], shown["settings"]) == (1, len(data), {"etag": "md5"})
    assert etag() == f'"{hashlib.md5(data).hexdigest()}"'
    assert re.search(r"^etag +fast$", server.run("bucket", "set", bucket, "etag=").stdout, re.M)
    assert etag().endswith('-1"')


def test_status_counts_what_was_stored(start_server):
    server = start_server("--threads", 2, io="epoll")
    bucket = server.new_bucket()
    server.raw().request("PUT", f"/{bucket}/key", body=bytes(3 << 20))
    status = server.run_json("status")
    assert run_stoker("--version").stdout == f"stoker {status['version']}\n"
    assert (status["io"], status["threads"], status["bytes"]) == ("epoll", 2, 3 << 20)
    assert [(row["name"], row["objects"]) for row in status["buckets"]] == [(bucket, 1)]
    assert status["counters"]["received_bytes"] == 3 << 20
    assert re.search(rf"^{bucket} +1 +3 MiB ", server.run("status").stdout, re.MULTILINE)


def test_any_key_reads_the_metrics(server, raw, bucket, name):
    assert raw.anonymous("GET", "/_stoker/metrics").status == 403
    scraper = client_of(server, server.run_json("key", "create", name))
    response = scraper.request("GET", "/_stoker/metrics")
    text = response.body.decode()
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert bucket not in text

    lines = [line for line in text.splitlines() if not line.startswith("#")]
    samples = {sample: float(value) for sample, value in map(str.split, lines)}
    families = re.findall(r"^# TYPE (\w+) (?:counter|gauge|histogram)$", text, re.MULTILINE)
    assert len(samples) == len(lines) and len(set(families)) == len(families)
    assert all(sample.startswith(tuple(families)) for sample in samples)
    assert samples["stoker_requests_total"] >= 3
    counts = [
        value for sample, value in samples.items() if "stoker_request_seconds_bucket" in sample
    ]
    assert counts == sorted(counts) and counts[-1] == samples["stoker_request_seconds_count"] >= 3


def test_commands_find_the_local_servers_that_are_alive(tmp_path, start_server):
    home = {"XDG_STATE_HOME": None, "HOME": tmp_path}
    notes = tmp_path / ".local/state/stoker"

    def threads(*flags):
        return json.loads(run_stoker("status", "--json", *flags, env=home).stdout)["threads"]

    first = start_server("--threads", 1, env=home | NO_KEYS)
    assert threads() == 1
    assert [note.stat().st_mode & 0o777 for note in notes.iterdir()] == [0o600]

    second = start_server("--threads", 2, env=home | NO_KEYS)
    doubt = run_stoker("status", env=home, status=1).stderr
    assert "--endpoint" in doubt and first.endpoint in doubt and second.endpoint in doubt
    assert threads("--endpoint", first.endpoint) == 1

    first.kill()
    assert threads() == 2
    second.stop()
    assert not list(notes.iterdir())


@pytest.mark.parametrize("fault", ["writable note", "writable folder", "foreign note"])
def test_a_note_that_another_user_could_have_written_is_ignored(tmp_path, start_server, fault):
    home = {"XDG_STATE_HOME": tmp_path / "state"}
    server = start_server(env=home | NO_KEYS)
    run_stoker("status", "--endpoint", server.endpoint, env=home)
    [note] = (tmp_path / "state/stoker").iterdir()
    if fault == "foreign note":
        require(root=True)
        os.chown(note, 65534, 65534)
    else:
        (note if fault == "writable note" else note.parent).chmod(0o777)
    done = run_stoker("status", "--endpoint", server.endpoint, env=home, status=1)
    assert "no keys" in done.stderr


def test_a_server_with_nowhere_to_leave_a_note_still_serves(start_server):
    server = start_server(env={"XDG_STATE_HOME": None, "HOME": "/dev/null"})
    assert server.run_json("status")["buckets"] == []


def test_a_stopped_server_is_reported_in_one_line(start_server):
    server = start_server()
    server.stop()
    [line] = server.run("status", status=1).stderr.splitlines()
    assert f"cannot connect to {server.endpoint}" in line
