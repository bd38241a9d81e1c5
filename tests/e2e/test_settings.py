"""Flags, variables and the config file, as they reach a running server."""

import re

import pytest

from harness import REPOSITORY, run_stoker

MIB = 1 << 20
CONFIG = """\
# A node with two drives
[serve]
drives = first, second
listen = 127.0.0.1:0
memory = 64 MiB
disk = 1.5 GB
threads = 3
io = epoll
"""
TYPED = {
    "clean": CONFIG.encode(),
    "notepad": CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": CONFIG.replace("\n", "\r\n").encode("utf-16"),
    "toml": b'drives = ["first", "second"]\nlisten = "127.0.0.1:0"  # any port\n'
    b'memory = "64m"\ndisk = 1500000000\nthreads = 3\nio = "epoll"',
    "by hand": b"  Drive: first\n  Drive: second\n\n\tLISTEN=127.0.0.1:0 \nMemory = 64mib\n"
    b"; " + b"x" * 5000 + b"\nDisk = '1500 MB'\nThreads = 3\nIO = EPoll\n",
}


def in_force(server):
    status = server.run_json("status")
    return {name: status[name] for name in ("memory_bytes", "disk_bytes", "threads", "io")}


@pytest.mark.parametrize("form", TYPED)
def test_a_config_file_alone_describes_the_server(tmp_path, start_server, form):
    (tmp_path / "stoker.ini").write_bytes(TYPED[form])
    server = start_server("--config", tmp_path / "stoker.ini", drives=[], listen=None)
    assert in_force(server) == {
        "memory_bytes": 64 * MIB,
        "disk_bytes": 1_500_000_000,
        "threads": 3,
        "io": "epoll",
    }
    assert any((tmp_path / "first").iterdir()) and any((tmp_path / "second").iterdir())


def test_flags_beat_variables_which_beat_the_file(tmp_path, start_server):
    (tmp_path / "stoker.ini").write_text(CONFIG)
    env = {"STOKER_CONFIG": tmp_path / "stoker.ini", "STOKER_THREADS": 2, "STOKER_MEMORY": "48m"}
    settings = in_force(start_server("--threads", 1, env=env))
    assert (settings["threads"], settings["memory_bytes"], settings["io"]) == (1, 48 * MIB, "epoll")
    assert not (tmp_path / "first").exists()


def test_memory_has_a_bounded_default_and_the_disk_none(start_server):
    settings = in_force(start_server())
    assert 32 * MIB <= settings["memory_bytes"] <= 8192 * MIB
    assert settings["disk_bytes"] is None


def test_an_unknown_setting_names_its_line_and_the_nearest(tmp_path):
    path = tmp_path / "stoker.ini"
    path.write_text(CONFIG.replace("threads", "treads"))
    assert run_stoker("serve", "--config", path, status=2).stderr == (
        f'stoker: {path}, line 7: unknown setting "treads"; the nearest known one is "threads"\n'
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--memory", "lots"], {}, '--memory cannot be "lots": expected a size'),
        ([], {"STOKER_MEMORY": "512"}, 'STOKER_MEMORY cannot be "512": the least is 32 MiB'),
        (["--config", "absent.ini"], {}, "cannot read absent.ini: No such file"),
        (["--config", "."], {}, "cannot read .: Is a directory"),
        (["--config", "/dev/zero"], {}, "too large"),
    ],
)
def test_a_bad_value_is_one_line_that_names_its_source(tmp_path, flags, env, cause):
    arguments = "serve", "drive", "--listen", "127.0.0.1:0", *flags
    [line] = run_stoker(*arguments, env=env, cwd=tmp_path, status=2).stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_a_mistyped_variable_is_warned_of_and_a_foreign_one_is_not(start_server):
    foreign = {"STOKER_PORT": "tcp://10.0.0.1:9000", "STOKER_SERVICE_HOST": "10.0.0.1"}
    server = start_server(io="epoll", env={"STOKER_MEMORY_LIMIT": "1g", **foreign})
    [warning] = [line for line in server.log.splitlines() if "STOKER_" in line]
    assert "STOKER_MEMORY_LIMIT" in warning and "did you mean STOKER_MEMORY?" in warning


def test_the_time_outs_and_the_domain_reach_the_server(start_server):
    env = {"STOKER_IDLE_TIMEOUT": "300ms", "STOKER_STALL_TIMEOUT": "300ms"}
    server = start_server("--domain", "S3.Test", env=env)
    raw, bucket = server.raw(), server.new_bucket()
    assert raw.request("PUT", "/key", {"host": f"{bucket}.s3.test"}, b"data").status == 200
    assert raw.request("GET", f"/{bucket}/key").body == b"data"
    with raw.connect() as idle, raw.connect() as stalled:
        idle.socket.settimeout(15)
        stalled.socket.settimeout(15)
        stalled.send(raw.sign("PUT", f"/{bucket}/key", body=b"other").head())
        assert stalled.response().code == "RequestTimeout"
        assert idle.is_closed()


def test_the_manual_lists_every_setting():
    manual = (REPOSITORY / "docs/operating.md").read_text()
    flags = re.findall(r"^  (--[\w-]+)", run_stoker("serve", "--help").stdout, re.MULTILINE)
    assert flags and flags == re.findall(r"^\| `(--[\w-]+)", manual, re.MULTILINE)
