"""Checks that the program uses each C function that src/ and client/ export.

The compiler finds an unused static function, but not one that a header declares. This goes by
names, so a static function of the same name elsewhere can hide one.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# Only tests call these, to reach what they could not from outside.
TEST_SEAMS = {"index_set_commit_hook", "knobs_reset"}
ENTRY_POINT = re.compile(r"main$|stoker_")
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
# What precedes the parameters of a declaration or a definition, which start in the first column.
HEAD = re.compile(r"^([a-z][\w\s*]*[\s*])(\w+)(?=\()", re.MULTILINE)
BODY_FOLLOWS = re.compile(r"[^;{}]*\)\n\{")


def sources(folder: Path) -> Iterator[tuple[Path, str]]:
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".c", ".h", ".cu"):
            yield file, NOT_CODE.sub(" ", file.read_text(errors="replace"))


def names_used(code: str) -> set[str]:
    return set(re.findall(r"\w+", HEAD.sub("", code)))


def exported(file: Path, code: str) -> Iterator[str]:
    for head in HEAD.finditer(code):
        is_visible = file.suffix == ".h" or not head[1].startswith("static")
        if is_visible and BODY_FOLLOWS.match(code, head.end()) and not ENTRY_POINT.match(head[2]):
            yield head[2]


def problems(root: Path) -> Iterator[str]:
    program = [*sources(root / "src"), *sources(root / "client")]
    tests = "\n".join(code for _, code in sources(root / "tests"))
    tested = names_used(tests)
    pasted = tuple(re.findall(r"##(\w+)", tests))  # endings from which a test's macro makes names
    users: dict[str, set[Path]] = defaultdict(set)
    for file, code in program:
        for name in names_used(code):
            users[name].add(file)
    for file, code in program:
        for name in exported(file, code):
            if not users[name] and name not in TEST_SEAMS & tested:
                yield f"{file}: {'only tests call' if name in tested else 'nothing calls'} {name}"
            elif name in tested or name.endswith(pasted):
                continue
            elif users[name] == {file} and file.suffix != ".h":
                yield f"{file}: {name} can be static"


def main() -> int:
    found = list(problems(Path(__file__).parent.parent))
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
