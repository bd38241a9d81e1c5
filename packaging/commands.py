"""The program's commands, read from its own --help. The man page and completion come from them."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OPTION = re.compile(r"  --([\w-]+)(?: (\S+))? +(\S.*)")
ROW = re.compile(r"  (\S+)(?: +(\S.*))?")


@dataclass
class Row:
    name: str  # "--io", "create" or "quota=SIZE"
    value: str  # what an option takes, such as "FILE" or "uring|epoll"
    text: str


@dataclass
class Paragraph:
    lines: list[str]
    rows: list[Row]  # the table under those lines


@dataclass
class Command:
    words: tuple[str, ...]  # ("stoker", "key", "create")
    usage: str
    paragraphs: list[Paragraph]
    example: list[str]

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def options(self) -> list[Row]:
        rows = [row for one in self.paragraphs for row in one.rows if row.name.startswith("--")]
        if len(self.words) == 1:
            rows.append(Row("--version", "", "Print the version"))
        return [*rows, Row("--help", "", "Describe the command")]

    @property
    def subcommands(self) -> list[Row]:
        return [row for one in self.paragraphs if one.lines == ["Commands:"] for row in one.rows]


def read_paragraph(text: str) -> Paragraph:
    paragraph = Paragraph([], [])
    for line in text.splitlines():
        if option := OPTION.fullmatch(line):
            paragraph.rows.append(Row(f"--{option[1]}", option[2] or "", option[3]))
        elif row := ROW.fullmatch(line):
            paragraph.rows.append(Row(row[1], "", row[2] or ""))
        elif paragraph.rows:
            paragraph.rows[-1].text += f" {line.strip()}"
        else:
            paragraph.lines.append(line)
    return paragraph


def read_commands(program: Path, *words: str) -> Iterator[Command]:
    """That command and all below it."""
    text = subprocess.check_output([program, *words, "--help"], text=True)
    text, _, example = text.partition("\nExample:\n")
    usage, *rest = text.split("\n\n")
    command = Command(
        ("stoker", *words),
        usage.partition(" ")[2],
        [read_paragraph(one) for one in rest],
        [line.removeprefix("  ") for line in example.splitlines()],
    )
    yield command
    for row in command.subcommands:
        yield from read_commands(program, *words, row.name)
