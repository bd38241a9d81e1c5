"""The steps of the manual that are not simply run as they are written, and what happens instead.

Each pattern is searched in `PAGE LANGUAGE: TEXT`, and the first that is found holds.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from harness.desk import DRIVES, interrupt

LONG_PAGES = {"docs/trainer.md"}  # followed only by `make soak`


@dataclass
class Instead:
    """The function gets the desk and the step's text."""

    follow: Callable


@dataclass
class RunBy:
    """Another test runs this command, though perhaps with other options. Here they are checked."""

    test: str


@dataclass
class NotRun:
    """It is only parsed."""

    reason: str


def changed(old, new):
    def follow(desk, text):
        assert old in text
        desk.sh(text.replace(old, new))

    return Instead(follow)


def saved_as(name):
    """A file that the page's next command reads."""
    return Instead(lambda desk, text: desk.write(name, text))


def serve(desk, text):
    desk.serve(text)


def watch(desk, text):
    """Ctrl-C after the first reading."""
    file = desk.home / "load.jsonl"
    interrupt(*desk.terminal(text, lambda said: said or (file.exists() and file.read_text())))


def compare_with_greeting(desk, text):
    greeting = desk.serve(f"stoker serve {DRIVES} --json")
    assert list(json.loads(greeting)) == list(json.loads(text))


SMALL_BURST = "--dataset-size 4MiB --burst-size 32MiB --rate 100 --duration"
NEEDS_AN_ENGINE = NotRun("vLLM and SGLang need a GPU")

EXCEPTIONS = {
    # Commands that do not end, and blocks that are no commands
    r"sh: (stoker|make) serve": Instead(serve),
    r"sh: stoker status --watch": Instead(watch),
    r"operating.md json": Instead(compare_with_greeting),
    r"operating.md ini": saved_as("stoker.ini"),
    r"clients.md ini": saved_as(".s3cfg"),
    # Smaller or shorter
    r"record .* 10min": changed("10min", "300ms"),
    r"record .* 30m": changed("30m", "300ms"),
    # `stoker plan` needs a read from each round, also on a machine that stalls.
    r"stoker bench isolation --json": changed("--json", f"--json {SMALL_BURST} 1s"),
    r"stoker bench isolation": changed("bench isolation", f"bench isolation {SMALL_BURST} 100ms"),
    r"stoker bench checkpoint --scale 2%": changed("2%", "0.01%"),
    r"stoker bench small .*--count 10k": changed("10k", "20"),
    r"stoker bench small": changed("small", "small --count 20"),
    r"trainer train job.jsonl": changed(
        "job.jsonl", "job.jsonl policies/recordings.jsonl.gz --steps 1e4"
    ),
    # Left to other tests
    r"sh: make (test|lint|soak)\b": NotRun("it runs these tests"),
    r"sh: make example-kv": RunBy(
        "test_examples.py::test_a_real_kv_cache_gives_the_same_tokens_after_a_restart"
    ),
    r"sh: make example": RunBy(
        "test_examples.py::test_a_real_checkpoint_survives_sigkill_bit_for_bit"
    ),
    r"sh: make cluster": RunBy("test_cluster.py::test_the_printed_commands_work"),
    r"make bench": RunBy("test_bench.py::test_comparison_takes_medians_of_the_chosen_rows"),
    r"sh: make testbed": RunBy(
        "test_testbed.py::test_a_real_trial_is_throttled_and_recorded_and_leaves_no_bed"
    ),
    r"make gpu-check .*--stand-in": RunBy(
        "test_gpu.py::test_the_whole_check_rehearses_without_a_gpu"
    ),
    r"trainer train policies/": RunBy(
        "test_policy.py::test_the_commands_turn_a_recording_into_a_policy_and_a_report"
    ),
    r"trainer.md sh: pip install": RunBy(
        "test_install_fresh.py::test_pip_installs_the_wheel_and_then_from_git"
    ),
    r"install.md sh: pip": RunBy(
        "test_install_fresh.py::test_pip_installs_the_wheel_and_then_from_git"
    ),
    r"install.md sh: make": RunBy("test_install_fresh.py::test_make_serves_packages_and_installs"),
    r"install.md sh": RunBy(
        "test_install_fresh.py::test_the_service_under_systemd_from_installation_to_purge"
    ),
    r"monitoring.md (yaml|promql)": RunBy(
        "test_monitoring.py::test_a_stock_prometheus_scrapes_with_the_documented_settings"
    ),
    r"inference.md yaml": RunBy("test_lmcache.py::test_chunks_come_back_to_another_engine"),
    r"cluster.md toml": RunBy("manual_scenes.py::cluster"),
    # Impossible here
    r"make gpu-check": NotRun("it needs a GPU, or prepares for a host with one"),
    r"vllm serve|sglang.launch_server|inference.md toml": NEEDS_AN_ENGINE,
}

# Options of other programs that the text names
FOREIGN_OPTIONS = {"--download", "--ignore-times", "--io-threads", "--l2-adapter"}
# Strings of formats, which only look like commands
NO_COMMANDS = {"stoker index copy", "stoker local 1"}
