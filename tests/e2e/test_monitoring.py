"""Time by cause, its history, the metrics and the log."""

import functools
import json
import os
import re
import subprocess
import time
import urllib.request
from urllib.parse import quote

import pytest

from cluster.garage import reserve_port
from harness import Server, random_bytes, require, wait_until
from harness.faults import MIB, succeeded
from harness.library import Client
from harness.manual import steps_of
from harness.resp import DOOR_FLAGS, Door
from harness.telemetry import as_tenant, await_requests, telemetry, tenant
from harness.volumes import SERVER_FLAGS

HOSTILE = 'a"b\\c\n<i>{x="y"}\x1b[2J\x9bé'
CAUSES = ["client", "scheduler", "cpu", "drive", "commit", "backing"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logged")
    flags = "--log-format=JSON", "--log-requests=on"
    server = Server(folder, *SERVER_FLAGS, *DOOR_FLAGS, *flags).start()
    yield server
    server.close()


def logged(server, **fields):
    def find():
        lines = [json.loads(line) for line in server.log.split("\n")[:-1]]
        return next((line for line in lines if fields.items() <= line.items()), None)

    return wait_until(find, f"a line with {fields}")


def line_of(server, response):
    return logged(server, request_id=response.headers["x-amz-request-id"])


def assert_sums_up(line):
    waits = [value for name, value in line.items() if name.endswith("_us") and name != "total_us"]
    assert 0 <= line["total_us"] - sum(waits) <= 12, line  # each of twelve is rounded down


def scrape(server, token, path="metrics"):
    return server.raw().send(bearer(server, token, path))


def bearer(server, token, path):
    request = server.raw().sign("GET", f"/_stoker/{path}")
    request.headers = {"host": server.address, "authorization": f"Bearer {token}"}
    return request


def test_a_requests_waits_sum_to_its_time_and_idle_time_is_no_ones(server, bucket):
    client = tenant(server, "summed", "--class=serving")
    put = client.sign("PUT", f"/{bucket}/k", {"expect": "100-continue"}, random_bytes(2 * MIB))
    with client.connect() as connection:
        connection.send(put.head())
        assert connection.response().status == 100
        time.sleep(0.3)
        connection.send(put.body)
        written = line_of(server, succeeded(connection.response()))
        time.sleep(0.1)
        began = time.monotonic()
        connection.send(client.sign("GET", f"/{bucket}/k"))
        read = line_of(server, succeeded(connection.response()))
        assert read["total_us"] <= (time.monotonic() - began) * 1e6

    assert (written["method"], written["path"]) == ("PUT", f"/{bucket}/k")
    assert_sums_up(written)
    assert_sums_up(read)
    assert {"client_us", "cpu_us", "drive_us", "commit_us"} <= set(written)
    assert (written["received_bytes"], read["sent_bytes"]) == (2 * MIB, 2 * MIB)
    load = await_requests(server, "summed", 2)
    assert (load["requests"], load["reads"], load["writes"]) == (2, 1, 1)
    assert list(load["causes_us"]) == CAUSES
    total_us = written["total_us"] + read["total_us"]
    assert sum(load["causes_us"].values()) == pytest.approx(total_us, abs=500)
    assert load["drive_written_bytes"] >= 2 * MIB


def test_the_redis_and_local_doors_are_accounted_too(server, bucket):
    door = Door(server).make_bucket("cache=8MiB")
    key = door.make_key("cacher", "--allow=*:rw")
    redis = door.client(username=key[0], password=key[1])
    assert redis.set("k", b"v" * 1000) and redis.get("k") == b"v" * 1000
    door.close()
    load = await_requests(server, "cacher", 2)
    assert (load["requests"], load["sent_bytes"], load["received_bytes"]) == (2, 1000, 1000)
    assert_sums_up(logged(server, door="redis", command="get", tenant="cacher"))
    assert key[1] not in server.log

    succeeded(server.raw().request("PUT", f"/{bucket}/large", body=bytes(2 * MIB)))
    with Client(server) as client:
        assert client.get(f"s3://{bucket}/large") == bytes(2 * MIB)
    assert_sums_up(logged(server, door="local", command="read", key="large"))


def test_the_history_is_read_in_order_and_a_tenant_sees_only_itself(server, raw, bucket):
    client = tenant(server, "nosy")
    succeeded(client.request("GET", f"/{bucket}"))
    await_requests(server, "nosy", 1)
    first = telemetry(raw, "last=1")
    later = wait_until(lambda: telemetry(raw, f"since={first['next']}")["samples"], "a sample")
    assert later[0]["sequence"] == first["samples"][0]["sequence"] + 1
    assert later[0]["knobs"]["io_bytes"] and later[0]["gauges"]["capacity_bytes"]
    assert telemetry(raw, "since=99999999")["samples"][0]["sequence"] == 1
    assert {row["name"] for one in telemetry(client)["samples"] for row in one["tenants"]} == {
        "nosy"
    }
    for wrong in ("telemetry?since=-1", "telemetry?resolution=x", "diagnosis?seconds=0"):
        assert raw.request("GET", f"/_stoker/{wrong}").status == 400


def test_the_log_keeps_text_as_text_and_holds_no_signature(server, s3, raw, bucket):
    address = s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": HOSTILE})
    with pytest.raises(OSError, match="404") as caught:
        urllib.request.urlopen(address)
    with caught.value as response:
        assert line_of(server, response)["path"] == f"/{bucket}/{quote(HOSTILE)}"
    assert address.rpartition("X-Amz-Signature=")[2] not in server.log
    assert server.secret_key not in server.log

    request = raw.sign("GET", f"/{bucket}/k")
    for host, shown in (('"\\\t\x9bé', '"\\\\x09\\xc2\\x9bé'), ("\udcff", "\\xff")):
        request.headers["host"] = host
        assert line_of(server, raw.send(request))["host"] == shown


def test_only_slow_requests_are_logged_and_as_text(start_server):
    server = start_server(*SERVER_FLAGS, "--log-slow=200ms")
    raw, bucket = server.raw(), server.new_bucket()
    put = raw.sign("PUT", f"/{bucket}/k", {"expect": "100-continue"}, b"late")
    with raw.connect() as connection:
        connection.send(put.head())
        assert connection.response().status == 100
        time.sleep(0.25)
        connection.send(put.body)
        request_id = connection.response().headers["x-amz-request-id"]
    server.stop()
    assert re.search(
        rf'Z warning: slow request request_id="{request_id}" .* client_us=', server.log
    )
    assert all(int(time_us) >= 200_000 for time_us in re.findall(r"total_us=(\d+)", server.log))


def test_a_blocked_log_stops_no_request_and_says_what_it_dropped(start_server, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as reader:
        wrapper = ["sh", "-c", f'exec "$@" 2>{pipe}', "sh"]
        server = start_server(*SERVER_FLAGS, "--log-requests=on", wrapper=wrapper)
        raw, seen = server.raw(), bytearray()
        request = raw.sign("HEAD", "/missing/k", {"host": "h" * 2000})
        with raw.connect() as connection:
            for _ in range(700):
                connection.send(request)
                assert connection.response("HEAD").status == 404

        def has_told():
            while data := reader.read(MIB):
                seen.extend(data)
            raw.anonymous("GET", "/_stoker/health")
            return b"log lines were dropped" in seen

        wait_until(has_told, "the count of dropped lines")
        server.stop()


def test_without_telemetry_the_server_serves_and_says_why_there_is_no_diagnosis(start_server):
    server = start_server(*SERVER_FLAGS, "--telemetry=off")
    assert succeeded(server.raw().request("GET", "/")).headers["x-amz-request-id"]
    assert b"stoker_requests_total" in server.raw().request("GET", "/_stoker/metrics").body
    assert "--telemetry off" in server.run("doctor", "--last=1s", status=1).stderr


def test_the_metrics_pass_promtool_and_keep_names_from_other_keys(server, raw, bucket, tmp_path):
    server.run("bucket", "set", "backed.1-x", f"backing={tmp_path}")
    for _ in range(2):  # a name that is given again is still one series
        server.run("key", "delete", "A.b_c-d@e", status=None)
        client = tenant(server, "A.b_c-d@e")
        succeeded(client.request("PUT", f"/{bucket}/{quote(HOSTILE)}", body=b"x"))
    text = raw.request("GET", "/_stoker/metrics").body.decode()
    done = subprocess.run(
        [require("promtool"), "check", "metrics"], input=text, text=True, capture_output=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    assert text.count('stoker_tenant_requests_total{tenant="A.b_c-d@e"}') == 1
    assert 'stoker_tenant_requests_total{tenant="A.b_c-d@e"} 2\n' in text
    assert 'bucket="backed.1-x"' in text and "<i>" not in text

    own = client.request("GET", "/_stoker/metrics").body.decode()
    assert set(re.findall(r'(?:tenant|bucket)="(.*?)"', own)) == {"A.b_c-d@e"}
    assert 'stoker_class_time_seconds_total{class="training",cause="commit"' in own


def test_a_token_opens_only_the_metrics_and_ends_with_its_secret(server):
    client = tenant(server, "scraper")
    token = server.run("key", "token", env=as_tenant(client)).stdout.strip()
    assert client.secret_key not in token and scrape(server, token).status == 200
    for path in ("telemetry", "status", "metrics-token", "keys"):
        assert scrape(server, token, path).status in (400, 403)
    forged = token.replace(client.access_key, server.access_key)
    for wrong in (forged, token[:-1], token[-65:], "x", "y" * 500 + token):
        assert scrape(server, wrong).status == 403
    server.run("key", "set", "scraper", "--new-secret")
    assert scrape(server, token).status == 403


def test_a_stock_prometheus_scrapes_with_the_documented_settings(server, bucket, tmp_path):
    (block,) = steps_of("docs/monitoring.md", "yaml")
    (queries,) = steps_of("docs/monitoring.md", "promql")
    settings = block.text.replace("127.0.0.1:9000", server.address)
    (tmp_path / "prometheus.yml").write_text(settings + "global: {scrape_interval: 500ms}\n")
    (tmp_path / "stoker.token").write_text(server.run("key", "token").stdout)

    def scraped(query='stoker_tenant_requests_total{tenant="root"}'):
        url = f"http://{address}/api/v1/query?query={quote(query)}"
        try:
            with urllib.request.urlopen(url) as answer:
                return json.load(answer)["data"]["result"]
        except OSError:
            return None

    with reserve_port() as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        flags = (
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        )
        with subprocess.Popen([require("prometheus"), *flags], cwd=tmp_path) as prometheus:
            try:
                assert int(wait_until(scraped, "a scrape", 60)[0]["value"][1]) >= 1
                for query in queries.text.replace("trainer", "root").splitlines():
                    wait_until(functools.partial(scraped, query), query)
            finally:
                prometheus.kill()


@pytest.mark.soak
def test_a_coarse_sample_sums_the_fine_ones(start_server):
    server = start_server(*SERVER_FLAGS)
    server.new_bucket()
    raw = server.raw()
    coarse = wait_until(lambda: telemetry(raw, "resolution=coarse")["samples"], "a sample", 90)[0]
    fine = telemetry(raw)["samples"][:30]
    assert coarse["duration_ms"] == pytest.approx(sum(one["duration_ms"] for one in fine), abs=500)
    assert coarse["classes"]["training"]["requests"] == 1
    assert sum(one["classes"]["training"]["requests"] for one in fine) == 1
