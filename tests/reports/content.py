"""Reports' content, made by hand."""

from itertools import combinations

from sessrec_spark.reports import content as m

AWKWARD = {"a_b & 100% {x}": 0.5, "<script>x</script>|*$y$": 0.4, "=1+1": 0.3}
TMALL = {
    "dataset": "tmall",
    "published_split": "tmall",
    "hit_rate_label": "P",
    "percent": True,
    "counts": {"test_examples": 100},
}
_SEGMENTS = {"prefix_length": ["1", "2", "3-5", "6-10"], "popularity": ["head", "tail"]}


def make_report(values, dataset="shop", p_holm=0.01, metrics=("hr", "mrr", "ndcg"), **info):
    """Every metric of a model has its one value, and only the hit rates were tested."""

    def estimate(model, metric, value):
        ends = {"ci_low": value - 0.01, "ci_high": value + 0.01, "examples": 100}
        return {
            "dataset": dataset,
            "model": model,
            "metric": metric,
            "k": 20,
            "value": value,
        } | ends

    def test(a, b):
        difference = values[a] - values[b]
        ends = {"ci_low": difference - 0.02, "ci_high": difference + 0.02, "p_holm": p_holm}
        pair = {"dataset": dataset, "model_a": a, "model_b": b, "metric": "hr", "k": 20}
        return m.Comparison(difference=difference, **pair, **ends)

    return m.ReportContent(
        datasets=[m.DatasetInfo(dataset=dataset, path=dataset, **info)],
        metrics=[estimate(model, name, v) for model, v in values.items() for name in metrics],
        segments=[
            estimate(model, metrics[0], v * 0.9**at) | {"segment": segment, "group": group}
            for segment, groups in _SEGMENTS.items()
            for at, group in enumerate(groups)
            for model, v in values.items()
        ],
        comparisons=[test(a, b) for a, b in combinations(values, 2)],
        curves=[
            {"dataset": dataset, "model": model, "hit_rates": [v * k / 20 for k in range(1, 21)]}
            for model, v in values.items()
        ],
    )


def diagnostics(model, dataset="shop", **facts):
    return m.Diagnostics(
        dataset=dataset, model=model, path=model, layout="lists", examples=100, **facts
    )


def explain(report):
    """Add the reasons for its first comparison."""
    test = report.comparisons[0]
    test.wins, test.losses, test.ties = 5, 25, 70
    report.segment_comparisons = [
        m.SegmentComparison(**dict(test) | changes, segment="device", examples=50)
        for changes in ({"group": "desk", "p_holm": 0.5}, {"group": "phone"})
    ]
    items = [
        {"item": "i1", "examples": 9, "net_hits": 2},
        {"item": "i2", "examples": 8, "net_hits": -7},
    ]
    case = {"example_id": "17", "prefix": ["i3", "i4"], "targets": ["i2"]}
    case |= {"list_a": ["i5", "i6"], "list_b": ["i2", "i5"], "rank_a": None, "rank_b": 1}
    pair = test.model_dump(include={"dataset", "model_a", "model_b", "k"})
    report.explanations = [m.Explanation(**pair, items=items, cases=[case])]
    return report
