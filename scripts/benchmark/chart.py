"""The comparison's rates as SVG: a panel of bars for each workload, each on a scale of its own."""

from html import escape

from . import sheet
from .peers import Pipe
from .sheet import Json, Workload
from .stores import Stoker

PANELS_ACROSS, PANEL_WIDTH, MARGIN = 4, 220, 16
LABEL_WIDTH, BAR_WIDTH_MAX, BAR_STEP = 66, 96, 15
HEADING_HEIGHT, TITLE_HEIGHT = 32, 22

# It paints its own background, so it reads the same if the page's theme is not the system's.
STYLE = """\
svg{font:11px system-ui,sans-serif}
.page{fill:#fff}text{fill:#57606a}.strong{fill:#1f2328;font-weight:600}.large{font-size:14px}
.ours{fill:#d9480f}.peer{fill:#8c959f}.limit{fill:none;stroke:#57606a}
@media(prefers-color-scheme:dark){
.page{fill:#0d1117}text{fill:#aab4bf}.strong{fill:#f0f6fc}
.ours{fill:#ff8a4c}.peer{fill:#6e7681}.limit{stroke:#aab4bf}}"""
BAR_STYLES = {Stoker.name: "ours", Pipe.name: "limit"}


def text(x: float, y: float, words: str, style: str = "") -> str:
    styled = f' class="{style}"' if style else ""
    return f'<text x="{x:g}" y="{y:g}"{styled}>{escape(words)}</text>'


def panel(workload: Workload, columns: list[str], left: int, top: int) -> str:
    rates = workload.rate["values"]
    most = max((rate["median"] for rate in rates.values()), default=1)
    shapes, start = [text(left, top, workload.name, "strong")], left + LABEL_WIDTH
    for place, column in enumerate(columns, 1):
        y = top + place * BAR_STEP
        shapes.append(text(left, y, column))
        if column not in rates:
            shapes.append(text(start, y, workload.why_missing(column)))
            continue
        rate = rates[column]["median"]
        width = max(1, round(BAR_WIDTH_MAX * rate / most))
        style = BAR_STYLES.get(column, "peer")
        shapes.append(
            f'<rect x="{start}" y="{y - 9}" width="{width}" height="10" class="{style}"/>'
        )
        shapes.append(text(start + width + 4, y, f"{rate:,.0f}", "strong" * (style == "ours")))
    return "".join(shapes)


def chart(run: Json) -> str:
    columns, shapes, top = run["comparison"]["columns"], [], 0
    for title, workloads in sheet.sections(run).items():
        top += HEADING_HEIGHT
        shapes.append(text(MARGIN, top, f"{title}, {workloads[0].rate['unit']}", "strong large"))
        # A bar with nothing beside it says nothing.
        shown = [one for one in workloads if len(one.rate["values"]) >= min(2, len(columns))]
        for first in range(0, len(shown), PANELS_ACROSS):
            top += TITLE_HEIGHT
            for place, workload in enumerate(shown[first : first + PANELS_ACROSS]):
                shapes.append(panel(workload, columns, MARGIN + place * PANEL_WIDTH, top))
            top += len(columns) * BAR_STEP
    top += HEADING_HEIGHT
    shapes.append(text(MARGIN, top, f"Each panel has its own scale. {sheet.host(run)}."))
    width, height = 2 * MARGIN + PANELS_ACROSS * PANEL_WIDTH, top + MARGIN
    return "\n".join(
        [
            (
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
                f'viewBox="0 0 {width} {height}" role="img">'
            ),
            f"<title>The rates of {escape(', '.join(columns))} in each workload</title>",
            f"<style>{STYLE}</style>",
            f'<rect width="{width}" height="{height}" rx="6" class="page"/>',
            *shapes,
            "</svg>\n",
        ]
    )
