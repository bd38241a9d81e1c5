"""The manual is true: its steps work in order, and what it links to and names exists."""

import functools
import json
import posixpath
import re
import subprocess
import sys

import pytest
import tomllib
import yaml
from manual_exceptions import (
    EXCEPTIONS,
    FOREIGN_OPTIONS,
    LONG_PAGES,
    NO_COMMANDS,
    Instead,
    NotRun,
    RunBy,
)
from manual_scenes import SCENES, empty_server

from harness import REPOSITORY
from harness.desk import Desk, own_desk
from harness.manual import (
    PAGES,
    anchors_of,
    helps,
    links_in,
    quoted_in,
    steps_of,
    text_of,
    words_of,
)

pytestmark = pytest.mark.unsanitized

RUNNERS = {"sh": Desk.sh, "python": Desk.python}
PARSERS = {"json": json.loads, "toml": tomllib.loads, "yaml": yaml.safe_load}
# The arguments of Python that print the options of a command that is not stoker's own
SCRIPTS = {
    "make bench": [REPOSITORY / "scripts/bench.py"],
    "make cluster": [REPOSITORY / "scripts/run_cluster.py"],
    "make gpu-check": [REPOSITORY / "scripts/gpu_check.py"],
    "python -m stoker.trainer train": ["-m", "stoker.trainer", "train"],
    "python -m stoker.trainer accuracy": ["-m", "stoker.trainer", "accuracy"],
}
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")
TRACKED = "client cmake docs examples packaging policies python scripts src tests web"
STEPS = [step for page in PAGES for step in steps_of(page) if step.language != "text"]


def pattern_for(step):
    described = f"{step.page} {step.language}: {step.text}"
    return next((pattern for pattern in EXCEPTIONS if re.search(pattern, described)), None)


def way_of(step):
    """The function that follows the step here, or None."""
    exception = EXCEPTIONS.get(pattern_for(step))
    if isinstance(exception, Instead):
        return exception.follow
    return None if exception else RUNNERS.get(step.language)


@pytest.mark.usefixtures("built_library")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.soak] * (page in LONG_PAGES))
        for page in dict.fromkeys(step.page for step in STEPS if way_of(step))
    ],
)
def test_a_page_works_from_top_to_bottom(page, tmp_path):
    with own_desk(tmp_path) as desk:
        scene = SCENES.get(page, empty_server)(desk)
        next(scene)
        for step in STEPS:
            if step.page == page and way_of(step):
                print(step)
                way_of(step)(desk, step.text)
        next(scene, None)


def test_every_step_is_run_or_accounted_for():
    assert [str(step) for step in STEPS if not way_of(step) and not pattern_for(step)] == []
    assert set(EXCEPTIONS) - set(map(pattern_for, STEPS)) == set()
    assert set(SCENES) | LONG_PAGES <= set(PAGES)
    for exception in EXCEPTIONS.values():
        if isinstance(exception, RunBy):
            file, name = exception.test.split("::")
            assert f"\ndef {name}(" in text_of(f"tests/e2e/{file}"), exception


def test_what_is_not_run_here_is_well_formed():
    for step in STEPS:
        if not isinstance(EXCEPTIONS.get(pattern_for(step)), RunBy | NotRun):
            continue
        if step.language == "sh":
            subprocess.run(["bash", "-n", "-c", step.text], check=True)
            for word in words_of(step.text):
                assert not word.startswith("{") or json.loads(word), step
        elif step.language in PARSERS:
            assert PARSERS[step.language](step.text), step


@functools.cache
def known_options():
    """For each command, its options."""
    known = {command: set(OPTION.findall(text)) for command, text in helps()}
    for command in list(known):  # the text may leave out the verb
        for parent in known:
            if command.startswith(parent) and parent.count(" ") == 1:
                known[parent] |= known[command]
    for target in re.findall(r"^([a-z][\w-]*):", text_of("Makefile"), re.MULTILINE):
        known[f"make {target}"] = set()
    for command, arguments in SCRIPTS.items():
        call = [sys.executable, *arguments, "--help"]
        text = subprocess.check_output(call, cwd=REPOSITORY / "python", text=True)
        known[command] = set(OPTION.findall(text))
    # Its --help needs packages that `make test` does not install.
    known["make testbed"] = set(OPTION.findall(text_of("scripts/testbed/__main__.py")))
    return known


def faults_of(text):
    """Of a command or an option, which may have placeholders."""
    known = known_options()
    text = re.split(r" [|#>&]", text.replace("\\\n", ""))[0].strip()
    if text.startswith("--"):
        allowed = FOREIGN_OPTIONS.union(*known.values())
    elif re.match(r"stoker [a-z]|make [a-z]|python -m stoker.trainer", text):
        command = max(
            (name for name in known if f"{text} ".startswith(f"{name} ")), key=len, default="stoker"
        )
        has_verbs = any(name.startswith(f"{command} ") for name in known)
        if command == "stoker" or (has_verbs and re.match(" [a-z]", text[len(command) :])):
            return [f"{text}: no such command"]
        allowed = known[command]
    else:
        return []
    return [f"{text}: {option}" for option in set(OPTION.findall(text)) - allowed - {"--help"}]


def test_the_commands_and_options_that_are_named_exist():
    named = [(page, text) for page in PAGES for text in set(quoted_in(page)) - NO_COMMANDS]
    named += [(step.page, step.text) for step in STEPS if step.language == "sh"]
    assert [f"{page}: {fault}" for page, text in named for fault in faults_of(text)] == []
    for wrong in ("stoker chek", "stoker key show", "stoker flush --pin", "make tests", "--nope"):
        assert faults_of(wrong), wrong


def test_no_command_hides_in_a_block_of_text():
    starts = tuple(f"{command} " for command in known_options() if command != "stoker")
    blocks = [step for page in PAGES for step in steps_of(page, "text")]
    assert [str(step) for step in blocks if step.text.replace("\n", " ").startswith(starts)] == []


def test_links_and_anchors_resolve_and_reach_every_page():
    broken, reached = [], {"README.md"}
    for page in PAGES:
        for link in links_in(page):
            if link.startswith("https://"):
                continue
            file, _, anchor = link.partition("#")
            target = posixpath.normpath(f"{page}/../{file}") if file else page
            if not (REPOSITORY / target).exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page}: {link}")
            elif page == "README.md":
                reached.add(target)
    assert broken == []
    assert set(PAGES) - reached == set()


def test_the_files_that_are_named_exist():
    path = re.compile(rf"({'|'.join(TRACKED.split())})/[\w./*-]*")
    named = [(page, text) for page in PAGES for text in quoted_in(page) if path.fullmatch(text)]
    assert len(named) > 20
    assert [pair for pair in named if not any(REPOSITORY.glob(pair[1].rstrip("/")))] == []


def test_every_knob_is_listed_with_its_range():
    def values(words):
        factors = {"KIB": 1 << 10, "MIB": 1 << 20, "GIB": 1 << 30, "TIB": 1 << 40, "": 1}
        pairs = (re.fullmatch(r"(\d*)\W*(\w*)", word.strip().upper()).groups() for word in words)
        return [int(number or 1) * factors[unit] for number, unit in pairs]

    code = re.findall(r'X\(\w+, "(\w+)",(.*),(.*),(.*)\)', text_of("src/telemetry/knobs.h"))
    rows = re.findall(r"(?m)^\| \W*(\w+)`\W*\| (\w+) \| (\w+) \| (\w+) ", text_of("docs/knobs.md"))
    listed, declared = ({name: values(rest) for name, *rest in each} for each in (rows, code))
    assert listed and listed == declared


def test_every_bucket_setting_is_listed():
    described = dict(helps("bucket"))["stoker bucket set"]
    settings = re.findall(r"(?m)^  ([a-z-]+)=", described)
    quoted = {text.partition("=")[0] for text in quoted_in("docs/operating.md")}
    assert settings and set(settings) - quoted == set()
