"""`report.tex`: a booktabs table to `\\input` into a paper."""

import re
from collections.abc import Iterator

from pylatexenc import latexencode

from sessrec_spark.reports import grids, remarks
from sessrec_spark.reports.grids import Cell, Grid
from sessrec_spark.reports.model import Report
from sessrec_spark.reports.view import BETTER, WORSE, headline_views

# Any other character needs a package or a font encoding, so it is shown by its code point.
_PLAIN = re.compile(r"[\x00-\x7fÀ-ÿĀ-ž±µ·§Γ-ω\u2013-\u2019\u201c\u201d†…]")
_NEEDS_T1 = "ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų"
_SPELLINGS = {
    point: latex
    for point, latex in latexencode.get_builtin_uni2latex_dict().items()
    if _PLAIN.match(chr(point)) and chr(point) not in _NEEDS_T1
} | {ord("|"): r"\textbar"}

escape = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _SPELLINGS)],
    unknown_char_policy="unihex",
    unknown_char_warning=False,
).unicode_to_latex

_MARKS = {BETTER: r"\rlap{$^{*}$}", WORSE: r"\rlap{$^{\dagger}$}", "": ""}
_PLACES = {1: r"\textbf", 2: r"\underline"}
_FITS_UNSHRUNK = 7  # columns


def render(report: Report) -> str:
    grid, shown = grids.overview(report), headline_views(report)
    caption = [remarks.units(report)]
    if any(len(view.models) > 1 for view in shown):
        caption.append("The best is in bold, and the second is underlined.")
    caption += dict.fromkeys(map(remarks.legend, shown))
    caption += [*remarks.caveats(report), *remarks.warnings(report), *remarks.sources(report)]
    is_wide = len(grid.header) > _FITS_UNSHRUNK
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}",
        r"\centering" + (r"\footnotesize\setlength{\tabcolsep}{4pt}" if is_wide else ""),
        rf"\caption{{{escape(' '.join(filter(None, caption)))}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
        r"\toprule",
        *_heading(grid),
        r"\midrule",
        *_body(grid),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _heading(grid: Grid) -> Iterator[str]:
    spans = [rf"\multicolumn{{{span}}}{{c}}{{{escape(name)}}}" for name, span in grid.groups]
    yield " & ".join(["", *spans]) + r" \\"
    span = grid.groups[0][1]
    starts = range(2, len(grid.header) + 1, span)
    yield " ".join(rf"\cmidrule(lr){{{start}-{start + span - 1}}}" for start in starts)
    yield " & ".join(map(escape, grid.header)) + r" \\"


def _body(grid: Grid) -> Iterator[str]:
    for number, (name, *cells) in enumerate(grid.rows):
        if number in grid.breaks:
            yield r"\midrule"
        # In braces, or a name that starts with [ or * would be read as part of the line before.
        yield " & ".join([f"{{{escape(name.text)}}}", *map(_figure, cells)]) + r" \\"


def _figure(cell: Cell) -> str:
    text = f"{_PLACES[cell.place]}{{{cell.text}}}" if cell.place in _PLACES else cell.text
    return text + (rf"{{\scriptsize{cell.aside}}}" if cell.aside else "") + _MARKS[cell.mark]
