"""Judging the models by a run file's gates. A collection is judged by the mean of its folds."""

import re
from collections.abc import Iterator, Sequence

from sessrec_spark.core.text import printable
from sessrec_spark.reports.model import Comparison, GateResult, MetricRow, Report, SegmentRow
from sessrec_spark.reports.view import ALPHA, View, headline_views
from sessrec_spark.studies.definition import Gate
from sessrec_spark.studies.past import NOTHING, Change, Finding, Past

_SHOWN = 3  # groups
_NO_CHANCE = 30  # examples: a group of this many does not vanish by chance
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def judge(report: Report, gates: Sequence[Gate], past: Past) -> Iterator[GateResult]:
    for gate in gates:
        for view in headline_views(report):
            if gate.dataset in (None, view.info.dataset) and gate.model in view.models:
                yield _result(_with_k(gate, view, past), view, past)


def _result(gate: Gate, view: View, past: Past) -> GateResult:
    passed, detail = _finding(gate, view, past)
    return GateResult(
        description=printable(f"{view.info.dataset}, {gate.model}: {_rule(gate)}"),
        passed=passed,
        detail=printable(detail),
        kind="model" if gate.max_missing is None else "lists",
        segments=[] if passed else list(map(printable, _falls(gate, view, past))),
    )


def _with_k(gate: Gate, view: View, past: Past) -> Gate:
    """Give a gate without a cut-off the largest that its model has, and its rival too.

    The model's cut-offs in the last run that passed count, so shorter lists cannot ease a gate.
    """
    if gate.k:
        return gate
    rows = [*view.report.metrics, *(row for run in past.passed[:1] for row in run.metrics)]
    ks = {row.k for row in view.own(rows) if gate.names(row)}
    of_rival = {k for model, _, k in view.values if model == gate.not_worse_than}
    if gate.segment:  # groups are tested at one cut-off, which all the models have
        of_rival &= {test.k for test in view.own(view.report.segment_comparisons)}
    return gate.model_copy(update={"k": max(ks & of_rival or ks or view.ks)})


def _rule(gate: Gate) -> str:
    if gate.max_missing is not None:
        return f"at most {100 * gate.max_missing:g}% is missing"
    name = f"{gate.metric}@{gate.k}"
    if gate.segment:
        name += (
            f" in each {gate.segment}"
            if gate.group is None
            else f" in {gate.segment} = {gate.group}"
        )
    if gate.at_least is not None:
        return f"{name} is at least {gate.at_least}"
    return f"{name} is not significantly worse than {gate.not_worse_than or 'the last run'}'s"


def _finding(gate: Gate, view: View, past: Past) -> Finding:
    if gate.max_missing is not None:
        return _few_missing(gate.model, gate.max_missing, view)
    if gate.metric not in view.metrics:
        return False, f"{NOTHING}: {gate.metric} is not computed for this kind of truth or lists"
    row = next(filter(gate.names, view.own(view.report.metrics)), None)
    if row is None:
        lack = f"the predictions of {gate.model} give no {gate.metric}@{gate.k}"
        return False, f"{NOTHING}: {lack}; if its lists are now shorter, give the gate a `k`"
    if gate.segment:
        return _in_groups(gate, view, past)
    if gate.at_least is not None:
        return row.value >= gate.at_least, f"{row.value:.6f}"
    if gate.not_worse_than:
        return _against_model(row, gate.not_worse_than, view.own(view.report.comparisons))
    if not (reference := past.reference(row)):
        return past.nothing_to_compare(f"{gate.metric}@{gate.k} of {gate.model}")
    change = Change.between(reference[1], row)
    return not change.is_fall, f"{change} since {reference[0].day}"


def _few_missing(model: str, cap: float, view: View) -> Finding:
    runs = next((s.runs for s in view.own(view.report.spreads) if s.model == model), [model])
    found = [
        d for d in view.report.diagnostics if d.dataset == view.info.dataset and d.model in runs
    ]
    worst = max(found, key=lambda one: (one.missing + one.empty_lists) / one.examples)
    missing = worst.missing + worst.empty_lists
    empty = f", counting {worst.empty_lists:,} empty lists" * bool(worst.empty_lists)
    return missing / worst.examples <= cap, f"{missing:,} of {worst.examples:,}{empty}"


def _against_model(
    row: MetricRow, rival: str, tests: Sequence[Comparison], groups: int = 1
) -> Finding:
    """The p-value is not adjusted for other models, so that adding one cannot open a gate."""
    for test in tests:
        is_pair = {test.model_a, test.model_b} == {row.model, rival}
        if is_pair and (test.metric, test.k) == (row.metric, row.k):
            lead = test.difference if test.model_a == row.model else -test.difference
            if test.p_value is None:
                return lead >= 0, f"{lead:+.4f}, untested (one session, or lists shorter than k)"
            holds = lead >= 0 or test.p_value >= ALPHA / groups
            return holds, f"{lead:+.4f}, p = {test.p_value:.3g}"
    return False, f"{NOTHING}: the report has no such test against {rival}"


def _in_groups(gate: Gate, view: View, past: Past) -> Finding:
    rows = [row for row in _segments(gate, view) if row.segment == gate.segment]
    rows = [row for row in rows if gate.group in (None, row.group)]
    if not rows:
        where = gate.segment if gate.group is None else f"{gate.segment} = {gate.group}"
        return False, f"{NOTHING}: no example has {where}"
    if gate.group is None and not _is_by_day(rows) and (lost := _lost_group(rows, past)):
        return False, f"{NOTHING}: {lost}"
    if gate.at_least is not None:
        ordered = sorted(rows, key=lambda row: row.value)
        return _summary({r.group: (r.value >= gate.at_least, f"{r.value:.6f}") for r in ordered})
    if rival := gate.not_worse_than:
        tests = [t for t in view.own(view.report.segment_comparisons) if t.segment == gate.segment]
        found = {}
        for row in rows:
            own = [test for test in tests if test.group == row.group]
            found[row.group] = _against_model(row, rival, own, len(rows))
        return _summary(found)
    return _groups_against_past(rows, past)


def _is_by_day(rows: list[SegmentRow]) -> bool:
    """Whether the segment's groups are days, which are new each night."""
    return rows[0].segment in ("day", "date") or all(_DATE.match(row.group) for row in rows)


def _lost_group(rows: list[SegmentRow], past: Past) -> str | None:
    day, before = past.segments(rows[0])
    segment, groups = rows[0].segment, {row.group for row in rows}
    for (name, group), old in before.items():
        if name == segment and group not in groups and old.examples >= _NO_CHANCE:
            return f"no example has {segment} = {group}, which {old.examples:,} had on {day}"
    return None


def _groups_against_past(rows: list[SegmentRow], past: Past) -> Finding:
    day, before = past.segments(rows[0])
    if _is_by_day(rows) and (last := past.reference(rows[0])):
        # A day that the last run did not have is compared with that run as a whole.
        whole = {(row.segment, row.group): last[1] for row in rows}
        day, before = day or last[0].day, whole | before
    known = [row for row in rows if (row.segment, row.group) in before]
    if not known:
        return past.nothing_to_compare(f"this figure by {rows[0].segment}")
    changes = {r.group: Change.between(before[r.segment, r.group], r, len(known)) for r in known}
    ordered = sorted(changes.items(), key=lambda pair: pair[1].size)
    holds, detail = _summary({group: (not one.is_fall, str(one)) for group, one in ordered})
    new = f"; new groups, not compared: {len(rows) - len(known)}" * (len(rows) > len(known))
    return holds, f"{detail} since {day}{new}"


def _summary(groups: dict[str, Finding]) -> Finding:
    """The groups that fail, or if none does, the first few."""
    failed = [group for group, (holds, _) in groups.items() if not holds]
    named = failed or list(groups)
    details = [f"{group}: {groups[group][1]}" for group in named[:_SHOWN]]
    more = [f"and {len(named) - _SHOWN} more"] * (len(named) > _SHOWN)
    return not failed, "; ".join(details + more)


def _segments(gate: Gate, view: View) -> list[SegmentRow]:
    return [row for row in view.own(view.report.segments) if gate.names(row)]


def _falls(gate: Gate, view: View, past: Past) -> list[str]:
    """Sentences on the groups that fell most since the last run that passed, beyond chance."""
    rows = _segments(gate, view) or _segments(gate.model_copy(update={"metric": "hr"}), view)
    day, before = past.segments(rows[0]) if rows else (None, {})
    pairs = [(before[r.segment, r.group], r) for r in rows if (r.segment, r.group) in before]
    fallen = [(old, now) for old, now in pairs if Change.between(old, now, len(pairs)).is_fall]
    return [
        f"{now.segment} = {now.group}: {view.label(now.metric, now.k)} fell from "
        f"{view.number(old.value)} on {day} to {view.number(now.value)}, "
        f"on {now.examples:,} examples."
        for old, now in sorted(fallen, key=lambda pair: pair[1].value - pair[0].value)[:_SHOWN]
    ]
