"""Runs the rows of the comparison. The stores take turns in each, and none can end the run."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import machine
from .machine import BenchError
from .peers import MinIO, Pipe
from .report import Report
from .rows import SECTIONS, SMALL, Line, Row, Turn
from .runs import GIB, MIB, Runner, record, say
from .sheet import CPU_EACH, CPU_PER_GIB, MEMORY, OF_PIPE, OVER_PEERS, PER_SECOND, SPEED
from .stores import Results, Stoker, Store
from .table import Figure, Table, quotient

TURNS_MAX = 3
QUICK_KINDS = Stoker, Pipe, MinIO
TIMEOUT_S, SPEED_MIN = 60, 10 * MIB  # a call may take this long, and its bytes at this speed
KEPT_FREE_BYTES = 4 * GIB
REASON_SHOWN_MAX = 200


def advantage(peers: list[str], figure: Figure) -> float | None:
    """Stoker's, over the best of those that have the figure."""
    pairs = [
        (peer, Stoker.name) if figure.lower_is_better else (Stoker.name, peer) for peer in peers
    ]
    return min(filter(None, (quotient(figure, *pair) for pair in pairs)), default=None)


def new_table(kinds: list[type[Store]]) -> Table:
    peers = [kind.name for kind in kinds if kind not in (Stoker, Pipe)]
    rivals = {OVER_PEERS: peers, OF_PIPE: [Pipe.name] * (Pipe in kinds)}
    return Table(
        [kind.name for kind in kinds],
        {
            title: partial(advantage, names)
            for title, names in rivals.items()
            if names and Stoker in kinds
        },
        "A ratio above 1 is in Stoker's favour. CPU and memory are the server's alone.",
    )


def rate_unit(line: Line) -> str:
    return PER_SECOND if line.section == SMALL else SPEED


class Comparison:
    def __init__(
        self, runner: Runner, report: Report, kinds: list[type[Store]], scale: float, named: bool
    ) -> None:
        """Unless the user has `named` them, slow stores get half the bytes and no long row."""
        self.runner, self.report, self.kinds = runner, report, kinds
        self.scale = scale
        self.slow = [] if named else [kind for kind in kinds if kind not in QUICK_KINDS]
        self.table = new_table(kinds)
        self.failed: set[type[Store]] = set()
        self.not_installed: set[type[Store] | Row] = set()

    def run(self, rows: list[Row], repeat: int) -> None:
        if not rows:
            return
        self.lay_out(rows)
        self.install(rows)
        if self.slow:
            names = ", ".join(kind.name for kind in self.slow)
            self.report.caveats.append(
                f"To save time, these had checkpoints half as large: {names}."
            )
        for _ in range(repeat):
            for row in rows:
                with machine.keeping_free_memory(round(KEPT_FREE_BYTES * min(1, self.scale))):
                    self.take_turns(row)

    def lay_out(self, rows: list[Row]) -> None:
        lines = [line for row in rows for line in row.lines]
        for line in sorted(lines, key=lambda line: SECTIONS.index(line.section)):
            self.table.figure(line.name, rate_unit(line))
            self.report.sections.setdefault(line.section, []).append(line.name)
        self.report.tables.insert(0, self.table)

    def install(self, rows: list[Row]) -> None:
        for kind in self.kinds:
            try:
                kind.install(self.runner.programs)
                self.report.name_store(kind, self.runner.programs)
            except (BenchError, OSError) as error:
                self.not_installed.add(kind)
                self.note(f"{kind.name} could not be installed", error)
        for row in rows:
            try:
                self.report.versions |= row.install()
            except (BenchError, OSError) as error:
                self.not_installed.add(row)
                self.note(f'The client of "{row.lines[0].name}" could not be installed', error)

    def note(self, what: str, error: Exception) -> None:
        print(f"{what}: {error}", file=sys.stderr, flush=True)
        self.report.caveats.append(f"{what}: {' '.join(str(error).split())[:REASON_SHOWN_MAX]}")

    def excuse(self, kind: type[Store], row: Row) -> str:
        if self.not_installed & {kind, row}:
            return "not installed"
        if row.tls and not kind.has_tls:
            return "has no TLS"
        if row.long and kind in self.slow:
            return "takes too long"
        return ""

    def leave_out(self, line: Line, kind: type[Store], reason: str) -> None:
        self.table.figure(line.name, rate_unit(line)).missing[kind.name] = reason

    def take_turns(self, row: Row) -> None:
        """Every other round is in reverse, so that a drift of the drive favours none."""
        spent_s = {}
        for kind in self.kinds:
            if reason := self.excuse(kind, row):
                for line in row.lines:
                    self.leave_out(line, kind, reason)
            else:
                spent_s[kind] = 0.0
        for turns in range(1, TURNS_MAX + 1):
            for kind, seconds in self.take_round(list(spent_s), row).items():
                spent_s[kind] += seconds
            spent_s = {
                kind: seconds
                for kind, seconds in reversed(spent_s.items())
                if kind in QUICK_KINDS and seconds / turns * (turns + 1) < row.budget_s * self.scale
            }

    def take_round(self, kinds: list[type[Store]], row: Row) -> dict[type[Store], float]:
        """A store that starts slowly is launched first, and has its turn last."""
        with contextlib.ExitStack() as stack:
            turns: dict[type[Store], AbstractContextManager[Turn]]
            turns = {kind: self.holding(kind, row) for kind in kinds if not kind.starts_slowly}
            for kind in kinds:
                if kind.starts_slowly:
                    turn = stack.enter_context(self.holding(kind, row))
                    turns[kind] = contextlib.nullcontext(turn)
                    with contextlib.suppress(BenchError, OSError):  # its turn reports that
                        turn.store.launch()
            return {kind: self.take_turn(kind, row, turn) for kind, turn in turns.items()}

    @contextlib.contextmanager
    def holding(self, kind: type[Store], row: Row) -> Iterator[Turn]:
        with contextlib.ExitStack() as stack:
            share = 0.5 if kind in self.slow else 1
            runner, size = self.runner, round(row.size_bytes * self.scale * share)
            if row.in_ram:
                folder = tempfile.TemporaryDirectory(prefix="bench-", dir=machine.RAM_FOLDER)
                runner = replace(runner, folder=Path(stack.enter_context(folder)))
            store = stack.enter_context(runner.holding(kind, row.tls))
            client = replace(store.client, timeout_s=TIMEOUT_S + size / SPEED_MIN)
            yield Turn(runner, store, client, size, self.scale)

    def take_turn(self, kind: type[Store], row: Row, held: AbstractContextManager[Turn]) -> float:
        """Returns the seconds of its first line, and for a failure more than any budget."""
        waiting, seconds = list(row.lines), []
        try:
            with held as turn:
                turn.store.start()
                for step in row.steps(turn):
                    if isinstance(step, str):
                        self.leave_out(waiting[0], kind, step)
                    else:
                        seconds.append(self.measure(turn, waiting[0], step))
                    del waiting[0]
        except (BenchError, OSError) as error:
            self.failed.add(kind)
            self.note(f'{kind.name} failed in "{(waiting or row.lines)[0].name}"', error)
            for line in waiting:
                self.leave_out(line, kind, "failed")
            return float("inf")
        finally:
            self.report.save()
        return seconds[0]

    def measure(self, turn: Turn, line: Line, call: Callable[[], Results]) -> float:
        store = turn.store
        say(store, line.name)
        os.sync()  # what came before is not this line's to pay for
        machine.forget_peak_memory(store.pid)
        cpu_before = store.cpu_seconds()
        results = call()
        cpu_s = store.cpu_seconds() - cpu_before
        peak_bytes = machine.peak_memory_bytes(store.pid)

        amount = results["requests"] if line.section == SMALL else results["bytes"] / MIB
        cell = self.table.cell(line.name, rate_unit(line), store.name)
        record(cell, amount / results["seconds"], results)
        costs = {CPU_PER_GIB: cpu_s / (results["bytes"] / GIB)}
        if line.section == SMALL:
            costs[CPU_EACH] = cpu_s * 1e6 / amount
        for unit, cost in (costs | {MEMORY: peak_bytes / MIB}).items():
            self.table.cell(line.name, unit, store.name, lower_is_better=True).samples.append(cost)
        return float(results["seconds"])
