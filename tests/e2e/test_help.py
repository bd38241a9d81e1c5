"""Every command's --help, found by walking the lists of commands in the help itself."""

import re

from harness import run_stoker


def helps(*command):
    text = run_stoker(*command, "--help").stdout
    yield " ".join(["stoker", *command]), text
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\w+) ", listed, re.MULTILINE)
    if command == ("bench",):
        names = re.findall(r"^For (\w+):$", text, re.MULTILINE)
    for name in names:
        yield from helps(*command, name)


def test_every_help_ends_in_an_example_with_options_that_exist():
    found = dict(helps())
    assert {"stoker serve", "stoker key create", "stoker bench kv"} <= set(found)
    for command, text in found.items():
        example = text.partition("\nExample:\n")[2].replace("\\\n", "")
        assert re.search(rf"{command}\b", example), command
        for line in example.splitlines():
            call = line[line.index("stoker ") :]
            called = max((name for name in found if call.startswith(name)), key=len)
            for option in re.findall(r"--[\w-]+", call):
                assert f"\n  {option} " in found[called], line
