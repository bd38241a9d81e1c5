"""The pages of the manual, taken apart: the steps that a reader follows, links and quoted code."""

import re
import shlex
from dataclasses import dataclass

from .environment import REPOSITORY
from .server import run_stoker

PAGES = ["README.md", "CONTRIBUTING.md"]
PAGES += sorted(f"docs/{path.name}" for path in REPOSITORY.glob("docs/*.md"))
FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)


@dataclass(frozen=True)
class Step:
    """One command of a shell block, or a whole block in any other language."""

    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}: {self.text.splitlines()[0]}"


def text_of(page):
    return (REPOSITORY / page).read_text()


def words_of(command):
    return shlex.split(command.replace("\\\n", ""), comments=True)


def is_whole(command):
    try:
        words = words_of(command)
    except ValueError:  # within quotes
        return False
    if heredoc := re.search(r"<<-?'?(\w+)", command):
        return command.endswith(f"\n{heredoc[1]}\n")
    return not command.endswith("\\\n") and words[-1:] not in (["|"], ["&&"], ["||"])


def commands_in(block):
    """Each with the number of lines before it."""
    command = ""
    for number, line in enumerate(block.splitlines(keepends=True), 1):
        command += line
        if is_whole(command):
            if words_of(command):
                yield number - command.count("\n"), command
            command = ""
    assert not command, f"this command does not end: {command}"


def steps_of(page, language=None):
    text, steps = text_of(page), []
    for fence in FENCE.finditer(text):
        line = text.count("\n", 0, fence.start(3)) + 1
        block = re.sub(f"(?m)^{fence[1]}", "", fence[3])
        parts = commands_in(block) if fence[2] == "sh" else [(0, block)]
        steps += [Step(page, line + offset, fence[2], part) for offset, part in parts]
    return [step for step in steps if language in (None, step.language)]


def prose_of(page):
    return FENCE.sub("", text_of(page))


def quoted_in(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def links_in(page):
    return re.findall(r"\]\(([^)\s]+)\)", prose_of(page))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def helps(*command):
    """Each command and its --help, found by walking the lists of commands in the help itself."""
    text = run_stoker(*command, "--help").stdout
    yield " ".join(["stoker", *command]), text
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    names = re.findall(r"^  (\w+) ", listed, re.MULTILINE)
    for name in names:
        yield from helps(*command, name)
