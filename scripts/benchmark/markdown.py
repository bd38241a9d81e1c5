"""The comparison as one table in Markdown."""

import re

from . import sheet
from .sheet import CPU_EACH, CPU_PER_GIB, MEMORY, OF_PIPE, OVER_PEERS, Json, Workload
from .table import CLIENT_LIMITED, RETRIED, number

RATIOS = {OVER_PEERS: "Over the best peer", OF_PIPE: "Of the pipe"}
LEGEND = (
    "Each cell has the **rate**, and below it the server's CPU seconds per GiB and its peak memory "
    "in MiB. For small objects, its CPU time per object comes between them."
)


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", text)


def cell(workload: Workload, column: str) -> str:
    rate = workload.rate["values"].get(column)
    if not rate:
        return workload.why_missing(column)
    marks = "†" * rate["client_limited"] + "‡" * bool(rate["retries"])
    costs = [f"{number(workload.median(CPU_PER_GIB, column))} s"]
    if CPU_EACH in workload.by_unit:
        costs.append(f"{number(workload.median(CPU_EACH, column))} µs")
    costs.append(f"{workload.median(MEMORY, column):,.0f} MiB")
    return f"**{rate['median']:,.0f}**{marks}<br>{', '.join(costs)}"


def ratio(workload: Workload, title: str) -> str:
    value = workload.rate["ratios"].get(title)
    if value is None:
        return ""
    return f"{value:.0%}" if title == OF_PIPE else f"{value:.1f}x"


def table(run: Json) -> str:
    columns = run["comparison"]["columns"]
    width = len(columns) + len(RATIOS)
    rows = [["", *columns, *RATIOS.values()], ["---", *["---:"] * width]]
    for title, workloads in sheet.sections(run).items():
        rows.append([f"**{title}**, {workloads[0].rate['unit']}", *[""] * width])
        for workload in workloads:
            cells = [cell(workload, column) for column in columns]
            rows.append([workload.name, *cells, *(ratio(workload, title) for title in RATIOS)])
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    marks = {"†": CLIENT_LIMITED, "‡": RETRIED}
    notes = [f"{mark} {meaning}" for mark, meaning in marks.items() if mark in body]
    scale = "" if run["scale"] == 1 else f" All sizes are {run['scale']:g} times the usual."
    heading = escaped(f"{sheet.host(run)}. {sheet.versions(run)}.{scale}")
    listed = "".join(f"- {escaped(note)}\n" for note in (*notes, *run["caveats"]))
    return f"{heading}\n\n{LEGEND}\n\n{body}\n\n{listed}".rstrip() + "\n"
