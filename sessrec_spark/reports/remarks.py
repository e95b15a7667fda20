"""The sentences that go with a table: what its figures mean, and what was irregular."""

from collections.abc import Iterator

from sessrec_spark.reports.model import MEAN, Diagnostics, Report
from sessrec_spark.reports.view import BETTER, WORSE, View, headline_views, views

_FATES = {"miss": "scored 0", "skip": "left out for every model", "error": "refused"}


def meaning(view: View) -> str:
    info, k = view.info, view.k
    unit = "in percent" if info.percent else "as a fraction"
    weight = "sessions weigh the same" if view.report.average == "session" else ""
    size = ", ".join(filter(None, [f"{view.examples:,} examples", weight]))
    clusters = "clustered by session"
    if not info.sessions_known:
        clusters = "too narrow if examples share sessions, which are unknown"
    return (
        f"{view.label('hr', k)} is the hit rate, {unit}: papers' Recall@{k}, P@{k} and HR@{k} are "
        f"one metric. {size}; ± is the 95% interval, {clusters}."
    )


def legend(view: View) -> str:
    test = "paired test by session, Holm-adjusted p < 0.05"
    parts = []
    if view.info.reference and view.tests:
        parts.append(f"{BETTER} better and {WORSE} worse than {view.info.reference} ({test}).")
    elif view.tests:
        parts.append(f"{BETTER} better than every other model ({test}).")
    if view.deviations:
        parts.append("sd is the standard deviation over a model's runs, whose mean is shown.")
    return " ".join(parts)


def caveats(report: Report) -> Iterator[str]:
    """What must stand beside the numbers even in the shortest table."""
    for view in views(report):
        for found in view.own(report.diagnostics):
            if found.missing:
                yield f"{view.title}, {found.model}: {_missing(view, found)}."


def warnings(report: Report) -> Iterator[str]:
    for view in views(report):
        for found in view.own(report.diagnostics):
            yield from (f"{view.title}, {found.model}: {warning}" for warning in found.warnings)


def units(report: Report) -> str:
    shown = headline_views(report)
    labels = " and ".join(dict.fromkeys(view.info.hit_rate_label for view in shown))
    in_percent = [view.info.dataset for view in shown if view.info.percent]
    scale = "Values are fractions."
    if in_percent:
        scale = "Values are in percent"
        scale += "." if len(in_percent) == len(shown) else f" for {', '.join(in_percent)} only."
    weight = " Sessions weigh the same." if report.average == "session" else ""
    return f"{labels} {'are' if ' and ' in labels else 'is'} the hit rate. {scale}{weight}"


def sources(report: Report) -> Iterator[str]:
    for view in headline_views(report):
        if cited := dict.fromkeys(one.source for one in view.published):
            yield f"Published figures for {view.info.dataset}: {'; '.join(cited)}."


def diagnosis(view: View, found: Diagnostics) -> str:
    """How a file was read, and every count that is not zero."""
    ids = "raw ids" if found.ids == "raw" else f"item numbers from {found.ids[-1]}"
    alignment = "split_id matches" if found.alignment_verified else "alignment is unverified"
    facts = [_missing(view, found)] if found.missing else []
    counts = {
        "unknown predictions (no such example)": found.unknown,
        f"lists shorter than {view.ks[-1]}": found.short_lists,
        "empty lists": found.empty_lists,
        "lists that repeat an item": found.lists_with_repeats,
        "targets in a tie": found.tied_targets,
    }
    facts += [f"{what}: {count:,}" for what, count in counts.items() if count]
    facts += [
        f"ties put {view.label(b.metric, b.k)} between {view.number(b.worst)} "
        f"and {view.number(b.best)}"
        for b in found.tie_bounds
        if b.k == view.k and b.worst != b.best
    ]
    return "; ".join([f"{found.layout}, {ids}", alignment, *facts]) + "."


def is_brief(view: View) -> bool:
    """A single fold gets one k, since the mean follows."""
    return view.info.fold not in ("", MEAN)


def _missing(view: View, found: Diagnostics) -> str:
    return f"{found.missing:,} of {found.examples:,} missing, {_FATES[view.info.missing]}"
