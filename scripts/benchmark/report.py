"""What a run has found so far: printed at its end, and kept in files as it comes."""

import json
from pathlib import Path

from . import machine, sheet
from .chart import chart
from .machine import BenchError
from .markdown import table
from .sheet import Json
from .stores import Programs, Store
from .table import Table


def replace_file(path: Path, text: str) -> None:
    """An interrupted run leaves the last whole one."""
    new = path.with_name(f"{path.name}.new")
    new.write_text(text, encoding="utf-8")
    new.replace(path)


def render(run: Json, path: Path) -> None:
    for ending, text in {"table.md": table(run), "chart.svg": chart(run)}.items():
        replace_file(path.with_name(f"{path.stem}-{ending}"), text)


def render_again(path: Path) -> None:
    try:
        render(json.loads(path.read_bytes()), path)
    except (ValueError, LookupError, TypeError):
        raise BenchError(f"{path} is not the --output of a run with the comparison") from None


class Report:
    def __init__(
        self, folder: Path, scale: float, repeat: int, drop_caches: bool, output: Path | None
    ) -> None:
        self.host, self.output = machine.describe(folder), output
        cold = "page cache dropped" if drop_caches else "files evicted"
        self.settings = {"scale": scale, "repeat": repeat, "cold": cold}
        self.versions: dict[str, str] = {}
        self.caveats: list[str] = []
        self.tables: list[Table] = []
        self.sections: dict[str, list[str]] = {}  # of the comparison, which is the first table
        if self.host["file_system"] in ("tmpfs", "ramfs"):
            self.caveats.append(f"{folder} is in RAM: no write was durable and no read cold.")

    def name_store(self, kind: type[Store], programs: Programs) -> None:
        if kind.name not in self.versions:
            self.versions[kind.name] = kind.version(programs)
            self.caveats += kind.caveats(self.versions[kind.name])

    def as_json(self) -> Json:
        run: Json = {"machine": self.host, "versions": self.versions, **self.settings}
        run["caveats"] = self.caveats
        if self.sections:
            run["comparison"] = {"columns": self.tables[0].columns, "sections": self.sections}
        return run | {"figures": [figure for one in self.tables for figure in one.as_json()]}

    def save(self) -> None:
        if self.output:
            run = self.as_json()
            replace_file(self.output, json.dumps(run, indent=2) + "\n")
            if self.sections:
                render(run, self.output)

    def finish(self, as_json: bool) -> None:
        """Also after a failure, unless nothing was measured."""
        tables = [one for one in self.tables if one.figures]
        if not tables:
            return
        self.save()
        run = self.as_json()
        if as_json:
            print(json.dumps(run, indent=2))
            return
        print(sheet.host(run), sheet.versions(run), sep="\n")
        print("scale {scale:g}, medians; before cold reads: restart, {cold}".format_map(run))
        for one in tables:
            print(f"\n{one}")
        print(*self.caveats, sep="\n")
