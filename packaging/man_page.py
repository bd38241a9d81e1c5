"""Writes stoker(1)."""

from collections.abc import Iterator, Sequence

from commands import Command, Paragraph

ENDING = r""".SH EXIT STATUS
0 when done, 1 when it failed, and 2 for wrong usage, which includes a bad setting.
.SH ENVIRONMENT
Commands find the server and their key as the AWS tools do, by
.BR AWS_ENDPOINT_URL ,
.BR AWS_ACCESS_KEY_ID ,
.B AWS_SECRET_ACCESS_KEY
or a profile.
Without those they use the server that the same user runs on this host.
For the service that is:
.PP
.EX
sudo \-u stoker stoker status
.EE
.SH FILES
.TP
.I /etc/stoker/stoker.ini
The settings of stoker.service.
.TP
.I /var/lib/stoker/data
Its drive, unless they name others. The root key is in root\-key.env there.
.TP
.I /usr/share/doc/stoker
The manual.
"""


def escape(text: str) -> str:
    return r"\&" + text.replace("\\", r"\e").replace("-", r"\-").replace("`", r"\(ga")


def describe_paragraph(paragraph: Paragraph) -> Iterator[str]:
    yield ".PP"
    yield from map(escape, paragraph.lines)
    for row in paragraph.rows:
        yield from (".TP", rf"\fB{escape(row.name)}\fR \fI{escape(row.value)}\fR")
        yield escape(row.text)


def describe(command: Command) -> Iterator[str]:
    for paragraph in command.paragraphs:
        yield from describe_paragraph(paragraph)
    yield from (".PP", "Example:", ".RS 2", ".EX", *map(escape, command.example), ".EE", ".RE")


def man_page(commands: Sequence[Command], version: str, date: str) -> str:
    top, *others = commands
    lines = [f'.TH STOKER 1 {date} "Stoker {version}"', ".nh", ".ad l"]
    lines += [".SH NAME", r"stoker \- S3 server that keeps accelerators fed"]
    lines += [".SH SYNOPSIS", escape(top.usage), ".SH DESCRIPTION", *describe(top), ".SH COMMANDS"]
    for command in others:
        lines += [f".SS {escape(command.usage)}", *describe(command)]
    return "\n".join([*lines, ENDING])
