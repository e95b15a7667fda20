"""A report's tables as plain text cells, for every medium to set in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sessrec_spark.reports.model import MetricRow, Report
from sessrec_spark.reports.view import PUBLISHED_K, STANDARD, View, headline_views


@dataclass(frozen=True)
class Cell:
    text: str
    place: int = 0  # 1 for the best of its column, 2 for the second
    mark: str = ""
    aside: str = ""  # an interval or a spread
    share: float | None = None  # for a bar

    def __str__(self) -> str:
        return f"{self.text}{self.aside}{' ' + self.mark if self.mark else ''}"


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # the leading columns that are words
    groups: list[tuple[str, int]] = field(default_factory=list)  # over the columns after those
    breaks: Sequence[int] = ()  # the rows that begin a new part


def results(view: View) -> Grid:
    """The main table: a row for each k and model, with 95% intervals."""
    if len(view.ks) == 1:
        return results_at_one_k(view)
    rows = [
        [
            Cell(model),
            Cell(str(k)),
            *(_cell(view, model, name, k, margin=True) for name in STANDARD),
        ]
        for k in view.ks
        for model in view.models
        if (model, "hr", k) in view.values
    ]
    header = ["Model", "k", *(view.label(name, "k") for name in STANDARD)]
    breaks = [at for at in range(1, len(rows)) if rows[at][1] != rows[at - 1][1]]
    return Grid(view.title, header, rows, breaks=breaks if len(view.models) > 1 else ())


def results_at_one_k(view: View) -> Grid:
    header = ["Model", *(view.label(name, view.k) for name in STANDARD)]
    rows = [
        [Cell(model), *(_cell(view, model, name, view.k, margin=True) for name in STANDARD)]
        for model in view.models
    ]
    return Grid(view.title, header, rows)


def overview(report: Report) -> Grid:
    """A paper's table: models by datasets, or by every metric where there is one dataset."""
    shown = headline_views(report)
    if len(shown) == 1:
        ks = [report.headline_k] if report.headline_k else shown[0].ks
        columns = [(shown[0], name, k) for name in STANDARD for k in ks]
    else:
        columns = [(view, name, view.k) for view in shown for name in STANDARD[:2]]
    models = dict.fromkeys(model for view in shown for model in view.models)
    rows = [[Cell(m), *(_cell(view, m, name, k) for view, name, k in columns)] for m in models]
    quoted = dict.fromkeys(one.model for view in shown for one in view.published)
    for model in quoted if any(k == PUBLISHED_K for _, _, k in columns) else ():
        rows.append([Cell(f"{model} (published)"), *(_quoted(model, *at) for at in columns)])
    header = ["Model", *(view.label(name, k) for view, name, k in columns)]
    groups = [(view.title, len(columns) // len(shown)) for view in shown]
    return Grid("Models by datasets", header, rows, groups=groups, breaks=[len(models)])


def published(view: View) -> Grid:
    header = ["Model", "Source", *(view.label(name, PUBLISHED_K) for name in STANDARD[:2])]
    rows = [
        [Cell(one.model), Cell(one.source), *(Cell(view.number(v)) for v in one.values.values())]
        for one in view.published
    ]
    return Grid("Published on this split", header, rows, labels=2)


def beyond_accuracy(view: View) -> Grid:
    names = view.other_metrics
    rows = [
        [Cell(model), *(_plain(view, view.values.get((model, name, view.k))) for name in names)]
        for model in view.models
        if names
    ]
    return Grid("Beyond the hit rate", ["Model", *(view.label(n, view.k) for n in names)], rows)


def differences(view: View) -> Grid:
    rows = []
    for (a, b, metric, k), test in view.tests.items():
        if k == view.k and metric in STANDARD[:2]:
            bounds = [view.number(v, "+") for v in (test.ci_low, test.ci_high) if v is not None]
            figures = [view.number(test.difference, "+"), " to ".join(bounds), _p(test.p_holm)]
            rows.append([Cell(text) for text in (a, b, view.label(metric, k), *figures)])
    header = ["Model A", "Model B", "Metric", "A - B", "95% interval", "p (Holm)"]
    return Grid("Paired differences", header, rows, labels=3)


def segments(view: View) -> list[Grid]:
    found: dict[str, dict[str, dict[str, MetricRow]]] = {}
    for row in view.own(view.report.segments):
        if (row.metric, row.k) == ("hr", view.k):
            found.setdefault(row.segment, {}).setdefault(row.group, {})[row.model] = row
    return [
        Grid(
            f"{view.label('hr', view.k)} by {segment.replace('_', ' ')}",
            ["Group", "Examples", *view.models],
            [
                [Cell(group), Cell(f"{next(iter(rows.values())).examples:,}")]
                + [_plain(view, rows.get(model), bar=True) for model in view.models]
                for group, rows in groups.items()
            ],
        )
        for segment, groups in found.items()
    ]


def gates(report: Report) -> Grid:
    rows = [
        [Cell("passed" if gate.passed else "FAILED"), Cell(gate.description), Cell(gate.detail)]
        for gate in report.gates
    ]
    return Grid("Gates", ["Outcome", "Gate", "Found"], rows, labels=3)


def _cell(view: View, model: str, metric: str, k: int, *, margin: bool = False) -> Cell:
    key = model, metric, k
    if key not in view.values:
        return Cell("-")
    text = view.number(view.values[key].value)
    aside = view.with_margin(view.values[key]).removeprefix(text) if margin else ""
    if key in view.deviations:
        aside += f" (sd {view.number(view.deviations[key])})"
    return Cell(text, view.place(*key), view.mark(*key), aside)


def _plain(view: View, row: MetricRow | None, *, bar: bool = False) -> Cell:
    if row is None:
        return Cell("-")
    text = view.number(row.value)
    return Cell(text, aside=view.with_margin(row)[len(text) :], share=row.value if bar else None)


def _quoted(model: str, view: View, metric: str, k: int) -> Cell:
    values = next((one.values for one in view.published if one.model == model), {})
    return Cell(view.number(values[metric]) if metric in values and k == PUBLISHED_K else "-")


def _p(value: float | None) -> str:
    return "-" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
