"""Every command's --help."""

import re
import shlex

import pytest

from harness.manual import helps

pytestmark = pytest.mark.unsanitized  # it starts some eighty processes


@pytest.fixture(scope="module")
def found():
    return dict(helps())


def example_in(text):
    return text.partition("\nExample:\n")[2].replace("\\\n", "")


def test_every_help_ends_in_an_example_with_options_that_exist(found):
    assert {"stoker serve", "stoker key create", "stoker bench kv"} <= set(found)
    for command, text in found.items():
        example = example_in(text)
        assert re.search(rf"{command}\b", example), command
        for line in example.splitlines():
            call = line[line.index("stoker ") :]
            called = max((name for name in found if call.startswith(name)), key=len)
            for option in re.findall(r"--[\w-]+", call):
                assert f"\n  {option} " in found[called], line


def test_every_example_is_accepted(found, start_server, tmp_path):
    """What would run for long is stopped once parsed, by a last option or by a wrong secret."""
    server = start_server()
    for bucket in ("runs", "models", "data", "scratch"):
        server.raw().request("PUT", f"/{bucket}")
    (tmp_path / "lustre/runs").mkdir(parents=True)
    examples = "".join(map(example_in, found.values())).replace("/mnt/", f"{tmp_path}/")
    for call in sorted(set(re.findall(r"(?<!/)stoker (\w[^\n&>)]*)", examples))):
        words = shlex.split(call)
        if words[0] == "serve":
            assert "unknown option --last" in server.run(*words, "--last", status=2).stderr
        elif words[0] == "bench" or "--watch" in words or "record" in words:
            refused = server.run(*words, env={"AWS_SECRET_ACCESS_KEY": "wrong"}, status=1)
            assert re.search("secret|Signature", refused.stderr), call
        else:
            done = server.run(*words, status=None)
            assert done.returncode in (0, 1), f"{call}: {done.stderr}"
            assert done.returncode == 0 or words[:2] != ["bucket", "set"], done.stderr
