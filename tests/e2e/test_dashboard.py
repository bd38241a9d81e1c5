"""The dashboard, in Chromium. Starting that is most of the cost, so the tests are few and long."""

import contextlib
import hashlib
import hmac
import json
import re
import signal
import time
from urllib.parse import quote

import pytest

from harness import REPOSITORY, wait_until
from harness.backing import FolderBacking
from harness.browser import REMOTE_NAME, Tab, chromium
from harness.checkpoints import Checkpoints
from harness.controller import write_greedy_policy
from harness.faults import KIB, succeeded
from harness.support import repeating

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)<\\script>\"'&amp;"
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def open_tab(browser):
    with contextlib.ExitStack() as stack:

        def open_(server, *arguments, **options):
            tab = Tab(browser, server, *arguments, **options)
            stack.callback(tab.page.close)
            return tab.open()

        yield open_


def test_its_files_need_no_key_and_nothing_else_is_opened(shared_server):
    raw = shared_server().raw()
    for path in (REPOSITORY / "web").iterdir():
        response = raw.anonymous("GET", f"/_stoker/{path.name}")
        assert (response.status, response.body) == (200, path.read_bytes())
        assert response.headers["x-content-type-options"] == "nosniff"
        assert "default-src 'none'" in response.headers["content-security-policy"]
    for path in ("status", "telemetry", "nothing.js", "main.js/../status", "../web/main.js"):
        assert raw.anonymous("GET", f"/_stoker/{path}").status == 403
    assert raw.anonymous("PUT", "/_stoker/main.js").status == 403

    html = {"accept": "text/html,*/*"}
    assert raw.anonymous("GET", "/", html).headers["location"] == "/_stoker/"
    assert raw.anonymous("GET", "/_stoker").headers["location"] == "/_stoker/"
    assert raw.anonymous("GET", "/").code == "AccessDenied"
    assert raw.request("GET", "/", html).xml.tag == "ListAllMyBucketsResult"


def test_a_stored_page_has_no_power_over_it(shared_server, open_tab):
    server = shared_server()
    s3, bucket = server.client(), server.new_bucket()
    script = "<script>localStorage.ran = 1</script>"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg">{script}</svg>'
    s3.put_object(Bucket=bucket, Key="page", Body=f"<p>seen</p>{script}", ContentType="text/html")
    s3.put_object(Bucket=bucket, Key="svg", Body=svg, ContentType="image/svg+xml")
    s3.put_object(Bucket=bucket, Key="plain", Body=script)

    def address(key, client=s3, **overrides):
        parameters = {"Bucket": bucket, "Key": key, **overrides}
        return client.generate_presigned_url("get_object", parameters)

    tab = open_tab(server)
    for url in (
        address("svg"),
        address("plain", ResponseContentType="text/html"),
        address("page", server.client(signature_version="s3")),
        address("page"),
    ):
        assert tab.page.goto(url).headers["x-content-type-options"] == "nosniff"
        assert tab.page.evaluate("origin") == "null"
    assert tab.shown("p") == "seen"
    with tab.page.expect_download() as download:
        tab.open().page.evaluate("(url) => { location = url }", address("plain"))
    assert download.value.path().read_text() == script
    assert tab.page.evaluate("localStorage.length") == 0
    assert "content-security-policy" not in server.raw().request("GET", f"/{bucket}/page").headers


def test_asking_for_known_checkpoints_leaves_the_backing_store_alone(start_server, folder_backing):
    runs = Checkpoints(start_server(), backing=folder_backing)
    runs.save("run/1", 1)
    runs.flush()
    folder_backing.put("run/2/.metadata", b"another node's")
    assert list(runs.described(known=True)) == ["run/1"]
    assert sorted(runs.described()) == ["run/1", "run/2"]


def fill_with_markup(server, folder):
    """The names of buckets and access keys cannot hold markup, so all else does."""
    assert server.raw().request("PUT", f"/{quote(MARKUP)}").code == "InvalidBucketName"
    server.run("key", "create", MARKUP, status=2)
    runs = Checkpoints(server, backing=FolderBacking(folder / MARKUP))
    run = f"{MARKUP}\u202e"
    for step in (1, 2):
        runs.save(quote(f"{run}/{MARKUP}{step}"), step)
    succeeded(runs.ask("PATCH", prefix=f"{run}/{MARKUP}1", pinned=True))
    runs.flush()
    with runs.backing.outage():
        runs.put(quote(f"blocked/{MARKUP}"), bytes(KIB))
        runs.backing.put("blocked", b"a file where a folder must be")
    runs.flush(status=1)
    return runs


def check_panels(tab, runs):
    has_ended_a_request = re.compile(r"ann@lab.*\d [µm]?s")
    name, class_, requests, read, _, p99, errors, cause = tab.cells("#tenants", has_ended_a_request)
    assert (name, class_, errors) == ("ann@lab", "serving", "0")
    assert float(requests) > 0 and re.fullmatch(r"[\d.,]+ \w*B/s", read)
    assert re.fullmatch(r"[\d.]+ [µm]?s", p99) and re.match(r"\d+% \w", cause)

    run, _, _, kept, drained, pinned = tab.cells("#checkpoints", MARKUP)
    assert run == f"s3://{runs.name}/{MARKUP}\\u202e\n{MARKUP}2"
    assert (kept, drained, pinned) == ("2", "2 of 2", "1")
    name, kind, objects, _, backlog = tab.cells("#buckets", runs.name)
    assert (name, kind, objects) == (f"{runs.name}\n{runs.backing.url}", "write-back", "9")
    assert backlog.startswith("1 KiB")
    assert tab.page.locator("#buckets tbody tr").count() == 12
    assert tab.shown("#buckets p") == "and 3 more"
    assert tab.shown("#alerts p").startswith(f"{runs.name}/blocked/{MARKUP} cannot be drained")
    assert "logical" in tab.shown("#fill", "to drain")
    assert re.search("Yes|No,", tab.shown(".headline.healthy, .headline.waiting"))
    for chart in ("throughput", "latency", "stall", "backlog", "hits", "knob"):
        tab.page.locator(f"#{chart} svg").wait_for()
    assert tab.page.locator("svg path[d*=NaN], svg path[d*=Infinity]").count() == 0


def check_controller(tab, folder):
    server = tab.server
    tab.shown("#in-charge", "static leaves the knobs alone")
    policy = write_greedy_policy(folder / f"{MARKUP}.safetensors", knows_writes=False)
    server.run("controller", "set", policy, "--shadow")
    assert tab.shown("#in-charge", "as a shadow").startswith(str(policy))
    cells = tab.cells("#decisions", "shadow")
    assert cells[1:] == ["static", "shadow", "64", "64 MiB", "90%", "50%", "64 MiB", "32"]
    server.run("controller", "set", policy)
    raw, bucket = server.raw(), server.new_bucket()
    with repeating(raw, "PUT", f"/{bucket}/k", body=b"x"):
        assert tab.shown("#in-charge", "set aside") == (
            f"heuristic is in charge in place of {policy}. "
            "The policy is set aside: write_rate is unlike the training data."
        )
        assert tab.cells("#decisions", "unfamiliar")[1] == "heuristic"


def check_readings(tab):
    tab.page.locator("#throughput .plot").hover()
    assert re.match(r"\d\d:\d\d:\d\d\s+serving\s+[\d.,]+ \w*B/s", tab.shown("#throughput .reading"))
    tab.page.get_by_role("button", name="fetch_depth").press("Enter")

    def read_at(key):
        tab.page.locator("#knob .plot").press(key)
        return tab.shown("#knob .reading").split()

    wait_until(lambda: read_at("Home")[0] != read_at("End")[0], "a second sample")
    assert read_at("End")[1:] == ["fetch_depth", "8"]
    with tab.page.expect_response(re.compile("last=720&resolution=coarse")) as answer:
        tab.page.get_by_role("button", name="6 h").press("Enter")
    assert answer.value.status == 200


def check_looks(tab):
    def brightness(scheme):
        tab.page.emulate_media(color_scheme=scheme)
        colour = tab.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    assert brightness("dark") < 50 and brightness("light") > 200
    assert tab.page.evaluate(FITS)
    tab.page.set_viewport_size({"width": 360, "height": 640})
    wait_until(lambda: tab.page.evaluate(FITS), "the page to fit a phone")


def check_signing(tab):
    """Each size about the ends of a block, as data and as a key."""
    texts = ["é" * (size % 3) + "x" * size for size in range(140)]
    script = """async (texts) => {
        const { hex, hmac, sha256 } = await import("./sha256.js");
        return texts.map((text) => hex(sha256(text)) + hex(hmac(text, "data")));
    }"""
    assert tab.page.evaluate(script, texts) == [
        hashlib.sha256(data).hexdigest() + hmac.new(data, b"data", "sha256").hexdigest()
        for data in map(str.encode, texts)
    ]


def test_it_shows_a_loaded_server_and_markup_stays_text(start_server, open_tab, tmp_path):
    server = start_server("--controller=static")
    runs = fill_with_markup(server, tmp_path)
    for _ in range(14):
        bucket = server.new_bucket()
    succeeded(server.raw().request("PUT", f"/{bucket}/{quote(MARKUP)}", body=bytes(64 * KIB)))
    key = server.run_json("key", "create", "ann@lab", "--class", "serving", "--allow", "*:r")

    tab = open_tab(server, REMOTE_NAME).sign_in()
    assert tab.page.evaluate("crypto.subtle") is None
    client = server.raw(key["access_key"], key["secret_key"])
    with repeating(client, "GET", f"/{bucket}/{quote(MARKUP)}"):
        check_panels(tab, runs)
        check_controller(tab, tmp_path)
        check_looks(tab)
        check_readings(tab)
    check_signing(tab)

    assert tab.page.locator("img, script").count() == 2  # its own logo and main.js
    assert tab.complaints == []
    assert tab.page.evaluate("sessionStorage.length + localStorage.length + document.cookie") == "0"
    assert tab.requests[0].url == f"{tab.origin}/"
    for request in tab.requests[1:]:
        assert request.url.startswith(f"{tab.origin}/_stoker/")
        assert server.secret_key not in json.dumps(
            [request.url, request.headers, request.post_data]
        )


def check_verdicts(tab):
    """A key that is held to its limit is a finding, and its class says whether a GPU waits."""
    server = tab.server
    flags = "--class", "background", "--requests-per-second", 2, "--allow", "*:r"
    key = server.run_json("key", "create", "copier", *flags)
    client = server.raw(key["access_key"], key["secret_key"])
    with repeating(client, "GET", f"/{server.new_bucket()}"):
        assert "copier" in tab.shown("#verdict", "No, only background work waits")
        server.run("key", "set", "copier", "--class", "training")
        assert "stoker key set" in tab.shown("#verdict", "Yes, requests are waiting")
        tab.shown("#verdict code", "stoker key set")


def test_it_says_why_it_cannot_sign_in_or_is_not_live(start_server, open_tab):
    server = start_server()
    key = server.run_json("key", "create", "tenant")
    tab = open_tab(server)
    tab.sign_in(secret_key="wrong").shown("#refusal", "The secret key is wrong")
    tab.sign_in(key["access_key"], key["secret_key"]).shown("#refusal", "not the root key")
    tab.sign_in("NOBODY").shown("#refusal", "no such access key")
    tab.page.clock.set_system_time(time.time() + 3 * 3600)
    tab.sign_in().shown("#refusal", "clock is 3 h ahead of the server's")
    tab.page.clock.set_system_time(time.time())
    asked = len(tab.requests)
    tab.sign_in(f"export AWS_SECRET_ACCESS_KEY={server.secret_key}").shown("#refusal", "not sent")
    assert not any("/status" in request.url for request in tab.requests[asked:])
    tab.sign_in("ключ").shown("#refusal", "no such access key")
    tab.sign_in(f" {server.access_key} ", f"export AWS_SECRET_ACCESS_KEY='{server.secret_key}'")

    tab.shown(".live .headline", "Nothing is asking for data")
    tab.shown("#throughput", "No data was read or written")
    tab.shown("#checkpoints", "No bucket keeps checkpoints")
    tab.shown("#buckets", "no buckets yet")

    check_verdicts(tab)

    server.freeze()
    try:
        assert re.search(r"The figures below are from \d\d:\d\d", tab.shown(".stale #trouble"))
    finally:
        server.process.send_signal(signal.SIGCONT)
    server.stop()
    tab.shown(".stale #trouble", "does not answer")
    assert (tab.shown("#pulse"), tab.shown(".headline")[-9:]) == ("Not live", "Not known")
    bucket = server.start().new_bucket()
    tab.shown(".live #buckets", bucket)
    assert tab.page.locator("#trouble").is_hidden()

    server.flags += ["--telemetry", "off"]
    server.restart()
    tab.shown(".live #trouble", "--telemetry off")
    assert tab.page.locator("#throughput").is_hidden() and bucket in tab.shown("#buckets")

    server.env["STOKER_SECRET_KEY"] = "another-secret-that-guards-nothing"
    server.restart()
    tab.shown("#refusal", "The secret key is wrong")
    assert bucket not in tab.page.content()
    assert [one for one in tab.complaints if not one.startswith("Failed to load resource")] == []
