"""`stoker status --watch`, on a terminal and into a pipe."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time

from harness import BINARY, require, wait_until
from harness.environment import with_changes
from harness.faults import MIB, Bucket, succeeded

ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?25h\x1b[?1049l"


@contextlib.contextmanager
def watching(server, *flags, wrapper=(), **options):
    command = [*wrapper, BINARY, "status", "--watch", *flags]
    env = with_changes(server.client_environment() | {"TERM": "xterm"})
    with subprocess.Popen(command, env=env, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """A pty, and an emulator that shows what was sent to it."""

    def __init__(self):
        pyte = require(module="pyte")
        self.master, self.slave = pty.openpty()
        self.screen = pyte.Screen(80, 24)
        self.stream, self.output = pyte.ByteStream(self.screen), b""
        self.resize(80, 24)

    def close(self):
        os.close(self.master)
        os.close(self.slave)

    def run(self, server):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        return watching(server, wrapper=[require("setsid"), "--ctty"], **streams)

    def resize(self, width, height):
        self.screen.resize(height, width)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHxxxx", height, width))

    def text(self):
        while select.select([self.master], [], [], 0)[0]:
            self.output += (data := os.read(self.master, 65536))
            self.stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def await_text(self, pattern, meanwhile=lambda: None):
        def search():
            meanwhile()
            return re.search(pattern, self.text())

        return wait_until(search, pattern).string


def interrupt_impatiently(server, process):
    """Again and again, while it waits for a server that hangs."""
    server.freeze()
    try:
        time.sleep(0.7)  # for its next call to begin
        wait_until(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None, "it")
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_terminal_gets_a_view_that_fits_outlives_the_server_and_is_restored(start_server):
    server = start_server()
    flags = "--class", "serving", "--allow", "*:r"
    keys = [
        server.run_json("key", "create", f"{n}-with-a-very-long-name", *flags) for n in range(8)
    ]
    bucket = Bucket(server)
    bucket.put("key", bytes(1000))

    def read():
        for key in keys:
            raw = server.raw(key["access_key"], key["secret_key"])
            succeeded(raw.request("GET", f"/{bucket.name}/key"))

    with contextlib.closing(Terminal()) as terminal:
        settings = termios.tcgetattr(terminal.slave)
        with terminal.run(server) as process:
            text = terminal.await_text(r"(?s)\A\d\d:\d\d:\d\d UTC.*\nand \d more\Z", read)
            assert re.search(
                r"\nserving +[\d.]+ KiB/s +0 B/s +[\d.]+ +[\d.]+ [um]?s +\w+ \d+%", text
            )
            assert re.search(r"\n\d-with-a-very-l~ +[\d.]+ \w*B/s", text)
            assert re.search(r"\ncpu +\d+% [#.]{20}", text) and "\nbacklog   0 B" in text

            terminal.resize(44, 9)
            terminal.await_text(r"(?s)\A\d\d:\d\d:\d\d UTC.*\nCLASS +READ +WRITTEN\n")
            server.stop()
            assert "CLASS" not in terminal.await_text(r"(?s)Not live.*\n\Z")
            server.start()
            terminal.await_text("CLASS")
            os.write(terminal.master, b"\x03")
            assert process.wait(30) == 0
        terminal.text()
        assert terminal.output.startswith(ENTER) and terminal.output.endswith(LEAVE)
        assert termios.tcgetattr(terminal.slave) == settings

        with terminal.run(server) as process:
            wait_until(lambda: termios.tcgetattr(terminal.slave) != settings, "the view")
            os.write(terminal.master, b"q")
            assert process.wait(30) == 0
        assert termios.tcgetattr(terminal.slave) == settings

        with terminal.run(server) as process:
            wait_until(lambda: termios.tcgetattr(terminal.slave) != settings, "the view")
            interrupt_impatiently(server, process)
        assert termios.tcgetattr(terminal.slave) == settings


def test_json_lines_count_each_byte_once_and_tell_of_an_outage(start_server):
    server = start_server()
    bucket = Bucket(server)
    with watching(server, "--json", "--interval", "2 s", stdout=subprocess.PIPE) as process:
        readings = map(json.loads, process.stdout)
        assert next(readings)["tiers"]["capacity_bytes"] > 0
        bucket.put("key", bytes(MIB))
        written = 0
        while written < 0.99 * MIB:
            reading = next(readings)
            written += (
                reading["classes"]["training"]["written_bytes_per_second"] * reading["seconds"]
            )
        assert written < 1.01 * MIB and reading["tenants"][0]["name"] == "root"
        assert 0.99 < sum(reading["all"]["causes"].values()) < 1.01
        assert next(one for one in readings if one["seconds"] > 1.5)["verdict"]

        server.stop()
        assert server.address in next(one for one in readings if "error" in one)["error"]
        server.start()
        assert next(readings)["verdict"] == "idle"
        process.terminate()
        assert process.wait(30) == 0


def test_a_pipe_gets_plain_lines_until_it_is_closed(shared_server):
    with watching(shared_server(), stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        assert re.fullmatch(r"20\S+Z \w+; read .*; p99 serving .*; backlog [\w. ]+\n", line)
        process.stdout.close()
        assert process.wait(30) == -signal.SIGPIPE


def test_what_cannot_work_fails_at_once(shared_server):
    server = shared_server()
    for interval in ("0", "100ms", "1.5s", "2h", "soon"):
        assert (
            "1s to 1h" in server.run("status", "--watch", "--interval", interval, status=2).stderr
        )
    assert "needs --watch" in server.run("status", "--interval", "2s", status=2).stderr
    wrong = {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "secret" in server.run("status", "--watch", env=wrong, status=1).stderr
