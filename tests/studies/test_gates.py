from datetime import UTC, date, datetime, timedelta

import pytest

from sessrec_spark.datasets.manifest import Manifest
from sessrec_spark.readers.input_summary import InputSummary
from sessrec_spark.reports import content
from sessrec_spark.storage.files import Storage
from sessrec_spark.studies import history
from sessrec_spark.studies.gates.data_gates import NightData
from sessrec_spark.studies.gates.kinds import data_gates_of, gate_of
from sessrec_spark.studies.gates.passed_runs import past_of
from sessrec_spark.studies.gates.past import Past
from sessrec_spark.studies.status import failure

TODAY = date(2026, 3, 10)
FIRST_RUN = Past(TODAY, True, [])
LAST_RUN = {"not_worse_than_last_run": True}


def row(value, k=20, name="ours", **segment):
    kind = content.SegmentRow if segment else content.MetricRow
    figure = {"dataset": "shop", "model": name, "metric": "hr", "k": k, "examples": 100}
    return kind(**figure, value=value, ci_low=value - 0.03, ci_high=value + 0.03, **segment)


def devices(**values):
    return [row(value, segment="device", group=group) for group, value in values.items()]


def report(value=0.4, segments=(), **counts):
    pair = {"dataset": "shop", "model_a": "best", "model_b": "ours", "metric": "hr", "k": 20}
    found = {"dataset": "shop", "model": "ours", "path": "", "layout": "", "examples": 100}
    return content.ReportContent(
        datasets=[content.DatasetInfo(dataset="shop", path="")],
        metrics=[row(0.5, name="best"), row(value)],
        segments=segments,
        comparisons=[content.Comparison(**pair, difference=0.1, p_value=0.04)],
        segment_comparisons=[
            content.SegmentComparison(
                **pair, segment="device", group=group, examples=50, difference=0.1, p_value=p
            )
            for group, p in (("ios", 0.04), ("web", 0.5))
        ],
        diagnostics=[content.Diagnostics(**found, **counts)],
    )


def gate(rule):
    return gate_of({"model": "ours", "k": 20} | rule)


def judged(rule, content, past=FIRST_RUN):
    [result] = gate(rule).judge(content, past)
    return result


@pytest.fixture
def past(tmp_path):
    """The past of runs on the days before today: (rows, passed), where None is not recorded."""

    def make(*runs, rules=(LAST_RUN,), stored=lambda _: None):
        for ago, (rows, passed) in enumerate(reversed(runs), start=1):
            folder = tmp_path / f"date={TODAY - timedelta(ago)}"
            record = history.Record(passed=bool(passed), segments=rows[1:], examples={"shop": 100})
            history.write(Storage(), str(folder), rows[:1], record)
            if passed is None:
                (folder / "_run.json").unlink()
        earlier = history.earlier_runs(Storage(), str(tmp_path), TODAY)
        return past_of(TODAY, earlier, list(map(gate, rules)), stored)

    return make


@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        ({"at_least": 0.4}, True),
        ({"at_least": 0.41}, False),
        ({"max_missing": 0.05}, True),
        ({"max_missing": 0.04}, False),
        ({"not_worse_than": "best"}, False),
        ({"not_worse_than": "ours", "model": "best"}, True),
        ({"at_least": 0, "metric": "recall"}, False),
        ({"segment": "device", "at_least": 0.3}, False),
        ({"segment": "device", "group": "web", "at_least": 0.3}, True),
        ({"segment": "device", "group": "tv", "at_least": 0}, False),
        ({"segment": "device", "group": "ios", "not_worse_than": "best"}, False),
        ({"segment": "device", "not_worse_than": "best"}, True),  # 0.04 is no less than 0.05 / 2
    ],
)
def test_rules(rule, passes):
    assert judged(rule, report(segments=devices(ios=0.2, web=0.6), missing=5)).passed is passes


def test_empty_lists_count_as_missing():
    result = judged({"max_missing": 0.01}, report(empty_lists=100))

    assert (result.passed, result.detail) == (False, "100 of 100, counting 100 empty lists")


@pytest.mark.parametrize(("before", "passes"), [(0.442, True), (0.443, False)])
def test_a_fall_must_exceed_both_margins_combined(past, before, passes):
    assert judged(LAST_RUN, report(0.4), past(([row(before)], True))).passed is passes


def test_only_the_first_run_passes_without_comparing(past):
    first = judged(LAST_RUN, report(), past())
    other_k = judged(LAST_RUN, report(), past(([row(0.4, k=10)], True)))
    none_passed = judged(LAST_RUN, report(), past(([row(0.4)], False)))

    assert [first.passed, other_k.passed, none_passed.passed] == [True, False, False]
    assert all("compared nothing" in one.detail for one in (first, other_k, none_passed))
    assert 'compare_from = "2026-03-10"' in other_k.detail
    assert str(failure([other_k], None)).startswith("Nothing to compare with")


@pytest.mark.parametrize("outcomes", [(True, False, False), (None, None, None), (True, None, None)])
def test_a_failed_night_is_never_the_reference(past, outcomes):
    earlier = past(*zip([[row(0.8)], [row(0.4)], [row(0.4)]], outcomes, strict=True))

    result = judged(LAST_RUN, report(0.4), earlier)

    assert (result.passed, result.detail) == (False, "-0.4000 ± 0.0424 since 2026-03-07")


def test_the_first_releases_reports_say_which_of_its_nights_failed(past):
    def stored(day):
        rule = "at most 1% is missing" if day.day == 9 else "not worse than the last run's"
        return [content.GateResult(description=rule, passed=day.day != 9, detail="")]

    earlier = past(([row(0.8)], None), ([row(0.4)], None), ([row(0.8)], None), stored=stored)

    assert [run.day.day for run in earlier.passed] == [7]


def test_a_failed_gate_names_the_groups_that_fell_most(past):
    earlier = past(([row(0.8), *devices(ios=0.8, tv=0.8, web=0.8)], True))
    tonight = report(0.4, devices(ios=0.5, tv=0.1, web=0.76, car=0.0))

    whole = judged(LAST_RUN, tonight, earlier)
    by_device = judged(LAST_RUN | {"segment": "device"}, tonight, earlier)

    assert whole.segments == [
        "device = tv: HR@20 fell from 0.8000 on 2026-03-09 to 0.1000, on 100 examples.",
        "device = ios: HR@20 fell from 0.8000 on 2026-03-09 to 0.5000, on 100 examples.",
    ]
    assert not by_device.passed
    assert by_device.detail.startswith("tv: -0.7000")
    assert by_device.detail.endswith("new groups, not compared: 1")


@pytest.mark.parametrize(
    ("rule", "passes"),
    [
        ({"min_examples": 0.6}, True),
        ({"min_examples": 0.61}, False),
        ({"max_bad_rows": 0.01}, True),
        ({"max_bad_rows": 0.009}, False),
        ({"max_duplicate_rows": 0.02}, True),
        ({"max_duplicate_rows": 0.019}, False),
        ({"max_late_rows": 0.03}, True),
        ({"max_late_rows": 0.029}, False),
        ({"min_day_rows": 0}, False),  # it was not split by date
    ],
)
def test_rules_on_the_data(past, rule, passes):
    read = InputSummary(rows=1000, bad_rows=10, late_rows=30)
    manifest = Manifest(name="shop", input=read, repeated_rows=20)

    [data_gate] = data_gates_of(rule)
    [result] = data_gate.judge(NightData("shop", 60, manifest), past(([row(0.4)], None)))

    assert (result.passed, result.kind) == (passes, "data")


def per_day(*counts):
    return {f"2026-03-0{day}": count for day, count in enumerate(counts, start=1)}


def by_date(start, days, **fields):
    split = {"test_from": start.isoformat(), "test_until": (start + timedelta(days)).isoformat()}
    return Manifest(name="shop", protocol={"split": split}, **fields)


def holds(rule, manifest):
    [data_gate] = data_gates_of(rule)
    [result] = data_gate.judge(NightData("shop", 60, manifest), FIRST_RUN)
    return result.passed


@pytest.mark.parametrize(
    ("counts", "passes"),
    [([100, 10, 100, 70, 70], True), ([100, 100, 100, 69, 100], False), ([100] * 4, False)],
)
@pytest.mark.parametrize("hours", [0, -1, 5])  # a local midnight, in UTC
def test_each_test_day_must_be_whole(counts, passes, hours):
    start = datetime(2026, 3, 4, tzinfo=UTC) + timedelta(hours=hours)
    manifest = by_date(start, 2, clicks_per_day=per_day(*counts))

    assert holds({"min_day_rows": 0.7}, manifest) is passes


@pytest.mark.parametrize(("day", "passes"), [(1, True), (3, False), (4, True)])
@pytest.mark.parametrize("rule", ["max_bad_rows", "max_late_rows", "max_duplicate_rows"])
def test_only_the_test_days_faults_count_and_train_does_not_dilute_them(rule, day, passes):
    faults, rows = {f"2026-03-0{day}": 6}, per_day(100, 100, 100, 100)
    read = InputSummary(
        rows=400,
        rows_per_day=rows,
        bad_rows=6,
        bad_per_day=faults,
        late_rows=6,
        late_per_day=faults,
    )
    fields = {"input": read, "clicks_per_day": rows, "repeated_rows": 6, "repeated_per_day": faults}

    assert holds({rule: 0.05}, by_date(datetime(2026, 3, 3, tzinfo=UTC), 1, **fields)) is passes


def test_a_gate_on_each_group_misses_one_that_vanished(past):
    earlier = past(([row(0.8), *devices(ios=0.8, web=0.8)], True))

    result = judged({"segment": "device", "at_least": 0.5}, report(0.8, devices(web=0.8)), earlier)

    assert not result.passed
    assert "no example has device = ios, which 100 had" in result.detail


def test_missing_lists_are_not_blamed_on_the_models_quality():
    results = [judged(rule, report(missing=50)) for rule in ({"at_least": 0.7}, {"max_missing": 0})]

    assert str(failure(results, None)).startswith("Missing lists")
