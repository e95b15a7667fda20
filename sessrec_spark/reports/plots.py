"""The HTML report's figures, as SVG images."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sessrec_spark.reports.model import MetricRow
from sessrec_spark.reports.view import View

_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#5d3a9b", "#8c564b", "#7f7f7f", "#a6a000", "#000000", "#e0218a"),
)
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sessrec",
    "text.parse_math": False,  # a $ in a model's name is a dollar
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "axes.axisbelow": True,
}
_WIDTH = 4.6
_LONGEST_NAME = 22


@dataclass
class Plot:
    title: str
    legend: dict[str, str] = field(default_factory=dict)  # each model's colour
    image: str = ""


def plots(view: View) -> Iterator[Plot]:
    yield from (_intervals(view, metric) for metric in ("hr", "mrr"))
    curves = {curve.model: curve.hit_rates for curve in view.own(view.report.curves)}
    runs = {spread.model: spread.runs for spread in view.own(view.report.spreads)}
    plot = Plot("Hit rate against k", _colours(view))
    with _drawing(plot, view.label("hr", "k")) as axes:
        for model, colour in plot.legend.items():
            own = [curves[run] for run in runs.get(model, [model])]
            rates = [_scale(view) * sum(at_k) / len(own) for at_k in zip(*own, strict=True)]
            axes.plot(range(1, len(rates) + 1), rates, color=colour, marker=".", markersize=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="k", ylim=(0, None))
    yield plot
    periods = [row for row in view.own(view.report.segments) if row.segment == "period"]
    if periods:
        tenths = [int(row.group.partition("-")[0]) + 5 for row in periods]
        yield _lines(view, "Hit rate over the replay, by percent replayed", periods, tenths)
    if trend := view.own(view.report.trend):
        yield _lines(view, "Trend over the runs", trend, [point.date for point in trend])


def _intervals(view: View, metric: str) -> Plot:
    plot = Plot(f"{view.label(metric, view.k)} with its 95% interval")
    rows = [view.values[key] for m in view.models if (key := (m, metric, view.k)) in view.values]
    rows.sort(key=lambda row: row.value)
    with _drawing(plot, "", height=max(0.8 + 0.26 * len(rows), 1.6)) as axes:
        for at, row in enumerate(rows):
            value, margin = _scaled(view, row)
            axes.errorbar(value, at, xerr=margin, fmt="o", capsize=3, c=_colours(view)[row.model])
        names = [r.model[:_LONGEST_NAME] + "…" * (len(r.model) > _LONGEST_NAME) for r in rows]
        axes.set_yticks(range(len(rows)), names)
        axes.set_ylim(-0.6, len(rows) - 0.4)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    return plot


def _lines(view: View, title: str, rows: Sequence[MetricRow], places: Sequence[Any]) -> Plot:
    plot = Plot(title, _colours(view))
    with _drawing(plot, view.label("hr", view.k)) as axes:
        for model, colour in plot.legend.items():
            points = sorted(
                (place, *_scaled(view, row))
                for place, row in zip(places, rows, strict=True)
                if (row.model, row.metric, row.k) == (model, "hr", view.k)
            )
            if points:
                axes.errorbar(*zip(*points, strict=True), color=colour, marker="o", markersize=3)
        if not isinstance(places[0], int):
            first, last = axes.convert_xunits([min(places), max(places)])
            axes.set_xlim(first - 2, last + 2)  # room for whole days between the ticks
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return plot


@contextmanager
def _drawing(plot: Plot, y_label: str, height: float = 2.8) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure = Figure((_WIDTH, height), layout="tight")
        yield figure.add_subplot(ylabel=y_label)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    plot.image = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _colours(view: View) -> dict[str, str]:
    return {model: _COLOURS[at % len(_COLOURS)] for at, model in enumerate(view.models)}


def _scale(view: View) -> int:
    return 100 if view.info.percent else 1


def _scaled(view: View, row: MetricRow) -> tuple[float, float]:
    margin = 0 if row.ci_high is None else row.ci_high - row.value
    return _scale(view) * row.value, _scale(view) * margin
