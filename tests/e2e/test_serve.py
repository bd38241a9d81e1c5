"""Starting and stopping `stoker serve`: what it says, what it refuses, TLS and signals."""

import contextlib
import os
import re
import resource
import shutil
import signal
import socket
import ssl
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (
    BINARY,
    StartError,
    random_bytes,
    require,
    run_stoker,
    unavailable,
    wait_until,
)

NO_KEYS = {"STOKER_ACCESS_KEY": None, "STOKER_SECRET_KEY": None}
ANY_PORT = ("--listen", "127.0.0.1:0")
ONLY_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]

# What a container runtime does: io_uring_setup fails with EPERM in this process and what it runs.
WITHOUT_IO_URING = """
import ctypes, os, struct, sys
LOAD, JUMP_IF_EQUAL, RETURN, EPERM, ALLOW = 0x20, 0x15, 0x06, 0x00050001, 0x7FFF0000
steps = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, 425), (RETURN, 0, 0, EPERM), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
prctl, number = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, number(1), number(0), number(0), number(0)) == 0  # PR_SET_NO_NEW_PRIVS
assert prctl(22, number(2), program) == 0  # PR_SET_SECCOMP
os.execv(sys.argv[1], sys.argv[1:])
"""


def refusal(*arguments, status=1, **options):
    """The one line with which `stoker serve` declines to start."""
    done = run_stoker("serve", *arguments, status=status, **options)
    assert done.stdout == ""
    [line] = done.stderr.splitlines()
    return line


@contextlib.contextmanager
def greeting(*arguments, **options):
    """Serve as a person would, without --json, and give all that was printed."""
    command = [BINARY, "serve", *arguments, *ANY_PORT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process.stdout.read1().decode()
        finally:
            process.terminate()
    assert process.returncode == 0


def key_in(path):
    script = '. "$0" && printenv AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY'
    return subprocess.check_output(["sh", "-c", script, path], text=True).split()


def paste(text, *more, **options):
    lines = [line for line in text.splitlines() if line.startswith("  ")]
    script = "\n".join([*lines, *more])
    return subprocess.check_output(["sh", "-ec", script], text=True, timeout=60, **options)


def stores_and_serves(server):
    bucket, data = server.new_bucket(), random_bytes(2_500_000)
    assert server.raw().request("PUT", f"/{bucket}/key", body=data).status == 200
    return server.raw().request("GET", f"/{bucket}/key").body == data


def test_version_and_help_need_no_server():
    assert re.fullmatch(r"stoker \d+\.\d+\.\d+\n", run_stoker("--version").stdout)
    assert run_stoker("help", "serve").stdout == run_stoker("serve", "-h").stdout
    assert "Commands:" in run_stoker(status=2).stderr


def test_a_mistyped_command_names_the_nearest():
    assert "did you mean `stoker serve`?" in run_stoker("server", status=2).stderr
    assert "did you mean `stoker key create`?" in run_stoker("key", "craete", status=2).stderr
    assert run_stoker("a\nb", status=2).stderr.count("\n") == 1


@pytest.mark.parametrize("kind", ["made key", "given key", "tls"])
def test_the_lines_of_the_first_start_store_a_file(tmp_path, certificate, kind):
    require("curl")
    given = {"STOKER_ACCESS_KEY": "me", "STOKER_SECRET_KEY": "given-secret"}
    env = os.environ | (given if kind == "given key" else {})
    flags = ["--tls-cert", certificate.cert, "--tls-key", certificate.key] if kind == "tls" else []
    with greeting("Bob's data", *flags, cwd=tmp_path, env=env) as text:
        address = re.search(r"https?://\S+", text)[0]
        show = f"'{BINARY}' bucket show demo --json"
        output = paste(text, show, "printenv AWS_SECRET_ACCESS_KEY", env=env).splitlines()
    assert output[:2] == [f"200 {address}/demo", f"200 {address}/demo/os-release"]
    assert f'"objects": 1, "bytes": {Path("/etc/os-release").stat().st_size},' in output[2]
    assert output[3] not in text


def test_later_starts_are_brief(tmp_path):
    with greeting(tmp_path) as text:
        assert "curl" in text and re.search(r"dashboard is at http://\S+/_stoker/\n", text)
    with greeting(tmp_path) as text:
        address, key = text.splitlines()
    assert re.search(r"http://127\.0\.0\.1:[1-9]\d*$", address)
    assert key.endswith(str(tmp_path / "root-key.env"))


def test_the_root_key_is_made_once_and_kept_private(start_server):
    server = start_server(drives=2, env=NO_KEYS)
    path = Path(server.announcement["root_key_file"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    server.access_key, server.secret_key = key_in(path)
    server.kill()
    server.drives.reverse()
    assert stores_and_serves(server.start())
    assert server.secret_key not in server.log + str(server.announcement)


def test_a_root_key_in_the_environment_replaces_the_stored_one(start_server):
    server = start_server(env=NO_KEYS)
    stored = key_in(server.announcement["root_key_file"])
    server.env = {"STOKER_ACCESS_KEY": "me", "STOKER_SECRET_KEY": "given"}
    server.restart()
    assert "root_key_file" not in server.announcement
    assert server.raw("me", "given").request("GET", "/").status == 200
    assert server.raw(*stored).request("GET", "/").code == "InvalidAccessKeyId"


def test_half_a_root_key_is_refused_before_anything_is_made(tmp_path):
    line = refusal(tmp_path / "drive", *ANY_PORT, env={"STOKER_SECRET_KEY": "hunter2"}, status=2)
    assert "STOKER_ACCESS_KEY is not" in line and "hunter2" not in line
    assert not list(tmp_path.iterdir())


def test_a_busy_port_is_reported_before_anything_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = refusal(tmp_path / "drive", "--listen", address)
    assert address in line and "in use" in line
    assert not list(tmp_path.iterdir())


def test_an_unwritable_folder_gets_one_line(tmp_path, start_server):
    (tmp_path / "drive").mkdir(mode=0o555)
    wrapper = ONLY_PERMISSIONS if os.geteuid() == 0 and require("setpriv") else []
    with pytest.raises(StartError) as caught:
        start_server(drives=[tmp_path / "drive"], wrapper=wrapper)
    [line] = caught.value.log.splitlines()
    assert caught.value.status == 1
    assert str(tmp_path / "drive") in line and "Permission denied" in line


def test_a_folder_that_holds_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert str(tmp_path) in refusal(tmp_path, *ANY_PORT)
    assert "thesis.tex" in refusal(tmp_path / "thesis.tex", *ANY_PORT)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_second_server_on_the_same_folder_is_refused(start_server):
    server = start_server()
    line = refusal(*server.drives, *ANY_PORT)
    assert str(server.drives[0]) in line and "another" in line
    assert stores_and_serves(server)


def test_a_bad_certificate_is_named_before_anything_is_made(tmp_path, authority, certificate):
    garbage, missing, other = tmp_path / "garbage.pem", tmp_path / "missing.pem", authority.issue()
    garbage.write_text("no certificate\n")
    for cert, key, culprit in [
        (garbage, certificate.key, garbage),
        (certificate.cert, missing, missing),
        (certificate.cert, other.key, other.key),
    ]:
        flags = "--tls-cert", cert, "--tls-key", key
        assert str(culprit) in refusal(tmp_path / "drive", *ANY_PORT, *flags)
    assert not (tmp_path / "drive").exists()


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
def test_both_tls_versions_serve(tls_server, version):
    context = ssl.create_default_context(cafile=tls_server.tls.ca)
    context.minimum_version = context.maximum_version = ssl.TLSVersion[version]
    with (
        socket.create_connection((tls_server.host, tls_server.port), 30) as plain,
        context.wrap_socket(plain, server_hostname=tls_server.host) as secure,
    ):
        secure.sendall(bytes(tls_server.raw().sign("GET", "/")))
        assert secure.recv(4096).startswith(b"HTTP/1.1 200")
        assert secure.version() == version.replace("_", ".")


def test_sighup_loads_a_good_certificate_and_keeps_it_over_a_bad_one(start_server, authority):
    def served():
        with server.raw().connect() as connection:
            return connection.socket.getpeercert(binary_form=True)

    def der(certificate):
        return ssl.PEM_cert_to_DER_cert(certificate.cert.read_text())

    installed, renewed, unmatched = authority.issue(), authority.issue(), authority.issue()
    server = start_server(tls=installed)
    assert served() == der(installed)
    with server.raw().connect() as older:
        shutil.copy(renewed.cert, installed.cert)
        shutil.copy(renewed.key, installed.key)
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded the certificate" in server.log)
        assert served() == der(renewed)
        older.send(server.raw().sign("GET", "/"))
        assert older.response().status == 200

    shutil.copy(unmatched.cert, installed.cert)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "keeping the old certificate" in server.log)
    assert served() == der(renewed)


def test_sighup_without_tls_does_no_harm(start_server):
    server = start_server()
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "no certificate to reload" in server.log)
    assert stores_and_serves(server)


def test_ipv6(start_server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError as error:
        unavailable(f"needs IPv6 on loopback: {error}")
    server = start_server(listen="[::1]:0")
    assert server.announcement["address"] == f"http://[::1]:{server.port}"
    assert stores_and_serves(server)
    assert server.run_json("status")["objects"] == 1


def begin_put(connection, request):
    """Send half of a PUT, once the server has shown that it is handling it."""
    connection.send(request.head())
    assert connection.response().status == 100
    connection.send(request.body[: len(request.body) // 2])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda n: n.name)
def test_a_request_under_way_finishes_before_the_stop(start_server, io, number):
    server = start_server("--stop-timeout", "1min", io=io)
    raw, target, data = server.raw(), f"/{server.new_bucket()}/key", random_bytes(3_000_000)
    with raw.connect() as idle, raw.connect() as busy:
        idle.send(raw.sign("GET", "/"))
        assert idle.response().status == 200
        begin_put(busy, raw.sign("PUT", target, {"expect": "100-continue"}, data))
        server.process.send_signal(number)
        assert idle.is_closed()
        busy.send(data[len(data) // 2 :])
        assert busy.response().status == 200
    assert server.wait() == 0
    assert server.start().raw().request("GET", target).body == data


def test_a_stalled_request_cannot_hold_up_the_stop(start_server, io):
    server = start_server("--stop-timeout", "200ms", "--stall-timeout", "1h", io=io)
    raw, target = server.raw(), f"/{server.new_bucket()}/key"
    assert raw.request("PUT", target, body=b"old").status == 200
    with raw.connect() as stalled:
        begin_put(stalled, raw.sign("PUT", target, {"expect": "100-continue"}, bytes(3_000_000)))
        server.stop()
    assert server.start().raw().request("GET", target).body == b"old"


def test_epoll_takes_over_where_io_uring_is_forbidden(start_server):
    wrapper = [sys.executable, "-c", WITHOUT_IO_URING]
    server = start_server(wrapper=wrapper)
    assert re.search(r"warning: .*io_uring.*epoll", server.log)
    assert stores_and_serves(server)
    assert server.run_json("status")["io"] == "epoll"

    with pytest.raises(StartError) as caught:
        start_server("--io", "uring", wrapper=wrapper)
    [line] = caught.value.log.splitlines()
    assert caught.value.status == 1 and "io_uring" in line


def test_the_descriptor_limit_is_raised_as_far_as_it_goes(start_server):
    server = start_server(wrapper=[require("prlimit"), "--nofile=32:512"])
    assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE) == (512, 512)
    with pytest.raises(StartError, match="ulimit -n"):
        start_server(wrapper=["prlimit", "--nofile=32:32"])


def test_sigpipe_and_sigxfsz_do_not_end_the_server(start_server):
    server = start_server()
    server.process.send_signal(signal.SIGPIPE)
    server.process.send_signal(signal.SIGXFSZ)
    assert stores_and_serves(server)


def test_a_closed_standard_error_is_not_reused_for_data(start_server):
    server = start_server(wrapper=["sh", "-c", 'exec "$@" <&- 2>&-', "sh"])
    assert os.readlink(f"/proc/{server.pid}/fd/2") == "/dev/null"
