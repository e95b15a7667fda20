"""`report.md`."""

import re
from collections.abc import Iterator

from sessrec_spark.reports import grids, remarks
from sessrec_spark.reports.grids import Cell, Grid
from sessrec_spark.reports.model import Report
from sessrec_spark.reports.view import View, headline_views, views


def render(report: Report) -> str:
    parts = ["# Evaluation report", *_section(grids.gates(report), "##")]
    if len(headline_views(report)) > 1:
        parts += _section(grids.overview(report), "##")
        parts += map(escape, [remarks.units(report), *remarks.sources(report)])
        parts += map(escape, remarks.caveats(report))
    for view in views(report):
        parts += _dataset(view)
    made = report.provenance
    parts.append(f"Made by sessrec-spark {made.tool_version} on {made.created:%Y-%m-%d %H:%M} UTC.")
    return "\n\n".join(filter(None, parts)) + "\n"


def escape(text: str) -> str:
    """An underscore inside a word is left alone: there it is no markup."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _dataset(view: View) -> Iterator[str]:
    yield from _section(grids.results(view), "##")
    yield escape(f"{remarks.meaning(view)} {remarks.legend(view)}")
    yield "\n".join(
        f"- **{escape(one.model)}**: "
        + escape(" ".join([remarks.diagnosis(view, one), *one.warnings]))
        for one in view.own(view.report.diagnostics)
    )
    for grid in (grids.published(view), grids.differences(view), grids.beyond_accuracy(view)):
        yield from _section(grid, "###")
    for grid in grids.segments(view):
        yield from _section(grid, "###")


def _section(grid: Grid, level: str) -> list[str]:
    if not grid.rows:
        return []
    above = [""] * grid.labels + [name for name, span in grid.groups for _ in range(span)]
    above += [""] * (len(grid.header) - len(above))
    header = [escape(f"{top} {name}") for top, name in zip(above, grid.header, strict=True)]
    rule = ["---" if at < grid.labels else "--:" for at in range(len(header))]
    lines = [header, rule, *([_cell(cell) for cell in row] for row in grid.rows)]
    return [f"{level} {escape(grid.title)}", "\n".join(f"| {' | '.join(row)} |" for row in lines)]


def _cell(cell: Cell) -> str:
    text = f"**{escape(cell.text)}**" if cell.place == 1 else escape(cell.text)
    return " ".join(filter(None, [text, escape(cell.aside), escape(cell.mark)]))
