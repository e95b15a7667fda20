"""The files of a report folder."""

import csv
import io
from collections.abc import Iterable

from pydantic import BaseModel

from sessrec_spark.reports import latex, markdown, page
from sessrec_spark.reports.model import Report

JSON = "report.json"

_METRICS = "dataset,fold,model,metric,k,value,ci_low,ci_high,examples"
_SEGMENTS = "dataset,fold,model,segment,group,metric,k,value,ci_low,ci_high,examples"
_COMPARISONS = "dataset,fold,model_a,model_b,metric,k,difference,ci_low,ci_high,p_value,p_holm"


def render(report: Report) -> dict[str, str]:
    return {
        "metrics.csv": _csv(_METRICS, report.metrics),
        "segments.csv": _csv(_SEGMENTS, report.segments),
        "comparisons.csv": _csv(_COMPARISONS, report.comparisons),
        "report.md": markdown.render(report),
        "report.tex": latex.render(report),
        "report.html": page.render(report),
        JSON: report.model_dump_json(indent=1) + "\n",
    }


def _csv(header: str, rows: Iterable[BaseModel]) -> str:
    text, names = io.StringIO(), header.split(",")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_as_text(getattr(row, name)) for name in names] for row in rows)
    return text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
