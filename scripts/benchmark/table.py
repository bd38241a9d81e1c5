"""The figures of a run: their samples, medians and ratios, as text or JSON."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

CLIENT_LIMITED = "The client's CPU was the limit: the server may be faster."
RETRIED = "Some requests failed and were sent again."


def number(value: float) -> str:
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{digits}f}"


@dataclass
class Cell:
    samples: list[float] = field(default_factory=list)
    client_limited: bool = False
    retries: int = 0

    @property
    def value(self) -> float:
        return median(self.samples)

    def __str__(self) -> str:
        marks = "*" * self.client_limited + "!" * bool(self.retries)
        return f"{number(self.value)}{marks:1}"


@dataclass(frozen=True)
class Target:
    column: str  # of values or of ratios
    bound: float
    at_most: bool = False

    def is_met(self, value: float) -> bool:
        return value <= self.bound if self.at_most else value >= self.bound


@dataclass
class Figure:
    name: str
    unit: str
    lower_is_better: bool
    cells: dict[str, Cell] = field(default_factory=dict)
    targets: tuple[Target, ...] = ()
    missing: dict[str, str] = field(default_factory=dict)  # why a column has no cell


# A column of ratios: its title, and its value for a figure, or None.
Ratios = dict[str, Callable[[Figure], float | None]]


def quotient(figure: Figure, above: str, below: str) -> float | None:
    if above in figure.cells and below in figure.cells and figure.cells[below].value:
        return figure.cells[above].value / figure.cells[below].value
    return None


@dataclass
class Table:
    columns: list[str]
    ratios: Ratios
    legend: str
    figures: dict[tuple[str, str], Figure] = field(default_factory=dict)

    def figure(self, name: str, unit: str, lower_is_better: bool = False) -> Figure:
        return self.figures.setdefault((name, unit), Figure(name, unit, lower_is_better))

    def cell(self, name: str, unit: str, column: str, lower_is_better: bool = False) -> Cell:
        return self.figure(name, unit, lower_is_better).cells.setdefault(column, Cell())

    def aim(self, name: str, unit: str, *targets: Target) -> None:
        self.figures[name, unit].targets = targets or self.figures[name, unit].targets

    def meets(self, figure: Figure, target: Target) -> bool:
        ratio = self.ratios.get(target.column)
        value = ratio(figure) if ratio else figure.cells[target.column].value
        return value is not None and target.is_met(value)

    def verdict(self, figure: Figure, target: Target) -> str:
        bound = f"{'<=' if target.at_most else '>='} {target.bound:g}"
        if target.column in self.ratios:
            bound = f"{target.column} {bound}x"
        return f"{bound}: {'met' if self.meets(figure, target) else 'MISSED'}"

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {
                "name": figure.name,
                "unit": figure.unit,
                "values": {
                    column: {"median": cell.value, **vars(cell)}
                    for column, cell in figure.cells.items()
                },
                "missing": figure.missing,
                "ratios": {title: ratio(figure) for title, ratio in self.ratios.items()},
                "targets": [
                    {**vars(target), "met": self.meets(figure, target)} for target in figure.targets
                ],
            }
            for figure in self.figures.values()
        ]

    def __str__(self) -> str:
        names = [name for name, _ in self.figures]
        figures = sorted(self.figures.values(), key=lambda figure: names.index(figure.name))
        rows = [["", "", *(f"{column} " for column in self.columns), *self.ratios]]
        for figure in figures:
            values = [
                str(figure.cells.get(column, figure.missing.get(column, "-") + " "))
                for column in self.columns
            ]
            ratios = [ratio(figure) for ratio in self.ratios.values()]
            shown = ["-" if ratio is None else f"{ratio:.2f}x" for ratio in ratios]
            rows.append([figure.name, figure.unit, *values, *shown])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                text.ljust(width) if place < 2 else text.rjust(width)
                for place, (text, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        for place, figure in enumerate(figures, 1):
            if verdicts := [self.verdict(figure, target) for target in figure.targets]:
                lines[place] += "  " + "; ".join(verdicts)
        cells = [cell for figure in self.figures.values() for cell in figure.cells.values()]
        notes = [self.legend] if self.ratios else []
        if any(cell.client_limited for cell in cells):
            notes.append(f"* {CLIENT_LIMITED}")
        if any(cell.retries for cell in cells):
            notes.append(f"! {RETRIED}")
        return "\n".join([*lines, "", *notes]).rstrip()
