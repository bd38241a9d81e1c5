"""The scripts behind `make test` notice what they are there to notice."""

import re
import runpy

import pytest

from harness import REPOSITORY
from harness.clients import write_folder


def script(name):
    return runpy.run_path(str(REPOSITORY / "scripts" / name))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"store/a.c": b'#include "base/b.h"\n#include <stdio.h>', "base/b.h": b""}, None),
        ({"admin/a.c": b'#include "s3/b.h"', "s3/b.h": b""}, None),
        ({"base/a.c": b'\n#include "store/b.h"', "store/b.h": b""}, "a.c:2: base includes store"),
        ({"base/a.c": b'# include "../store/b.h"', "store/b.h": b""}, "base includes store"),
        ({"base/a.c": b"#include <store/b.h>", "store/b.h": b""}, "base includes store"),
        ({"s3/a.h": b'#include "admin/b.h"', "admin/b.h": b'#include "s3/a.h"'}, "each other"),
        ({"novel/a.c": b""}, "novel is in no layer"),
        ({"a.c": b""}, "src is in no layer"),
        (
            {
                "s3/a.h": b'#include "admin/a.h"',
                "admin/a.h": b'#include "resp/a.h"',
                "resp/a.h": b'#include "s3/a.h"',
            },
            "each other",
        ),
        ({"cli/a.c": b'#include "../../client/b.h"', "client/b.h": b""}, "cli includes client"),
        ({"client/a.c": b'#include "device/b.h"', "client/device/b.h": b""}, None),
        ({"client/device/a.c": b'#include "b.h"', "client/b.h": b""}, "device includes client"),
        ({"client/kernels/a.cu": b'#include "store/b.h"', "store/b.h": b""}, "includes store"),
        ({"client/novel/a.c": b""}, "client/novel is in no layer"),
    ],
)
def test_includes_must_point_down_the_layers(tmp_path, files, complaint):
    files = {name if "client" in name else f"src/{name}": text for name, text in files.items()}
    problems = script("check_layers.py")["problems"](write_folder(tmp_path, files))
    assert [complaint in problem for problem in problems] == ([True] if complaint else [])


def test_the_client_includes_nothing_of_the_server(tmp_path):
    source = b'#include "base/a.h"\n#include "store/b.h"\n#include "../src/store/b.h"'
    write_folder(tmp_path, {"client/c.c": source, "src/base/a.h": b"", "src/store/b.h": b""})
    problems = script("check_layers.py")["problems"](tmp_path)
    assert [problem.split(":")[1] for problem in problems] == ["2", "3"]


def test_the_layers_are_the_folders_and_those_of_the_architecture_page():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    table = page.partition("| Layer | Folders |")[2].partition("\n\n")[0].splitlines()[2:]
    layers = [set(folders) for folders in script("check_layers.py")["LAYERS"]]
    assert [set(re.findall(r"\w+", row.split("|")[2])) for row in reversed(table)] == layers
    assert set().union(*layers) == {folder.name for folder in (REPOSITORY / "src").iterdir()}


USED = {"src/a/a.h": b"int f(void);\n", "src/a/a.c": b"int f(void)\n{\n}\n"}
CALL = b"static int g(void)\n{\n\treturn f();\n}\n"


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"client/b.c": CALL}, None),
        ({"src/b/b.c": b"static call *const calls[] = {f};\n"}, None),
        ({"src/b/b.c": b'/* f() */\nchar *name = "f";\n'}, "a.c: nothing calls f"),
        ({"tests/b.c": CALL}, "only tests call f"),
        ({"src/a/a.c": USED["src/a/a.c"] + CALL}, "f can be static"),
        ({"src/a/a.c": USED["src/a/a.c"] + CALL, "tests/b.c": CALL}, None),
        ({"src/b/b.h": CALL}, "nothing calls g"),
    ],
)
def test_an_exported_function_must_be_used(tmp_path, files, complaint):
    problems = list(script("check_unused.py")["problems"](write_folder(tmp_path, USED | files)))
    assert [complaint in problem for problem in problems] == ([True] if complaint else [])


PASS = "[ RUN      ] a\n[       OK ] a\n"
SKIP = "[ RUN      ] b\n[  SKIPPED ] b\n[  SKIPPED ] 1 test(s), listed below:\n[  SKIPPED ] b\n"
FAIL = "[ RUN      ] c\n[  FAILED  ] c\n[  FAILED  ] 1 test(s), listed below:\n[  FAILED  ] c\n"


@pytest.mark.parametrize(
    ("succeeded", "output", "line"),
    [
        pytest.param(True, PASS + PASS + SKIP, "2 passed, 0 failed, 1 skipped", id="skip"),
        pytest.param(False, PASS + FAIL, "1 passed, 1 failed", id="failure"),
        pytest.param(False, PASS + "[ RUN      ] d\n", "1 passed, 1 failed", id="crash"),
        pytest.param(False, PASS, "1 passed, 1 failed", id="leak"),
        pytest.param(True, "", "0 passed, 1 failed", id="nothing"),
    ],
)
def test_a_unit_test_program_is_counted_by_its_cases(succeeded, output, line):
    assert str(script("check.py")["count_cmocka"](succeeded, output)) == line


def test_a_pytest_run_that_breaks_off_counts_as_a_failure(tmp_path):
    count_junit, report = script("check.py")["count_junit"], tmp_path / "report.xml"
    assert str(count_junit(False, report)) == "0 passed, 1 failed"
    cases = ["", "", "<skipped/>", "<failure/>", "<error/>"]
    report.write_text(f"<suite>{''.join(f'<testcase>{case}</testcase>' for case in cases)}</suite>")
    assert str(count_junit(False, report)) == "2 passed, 2 failed, 1 skipped"
