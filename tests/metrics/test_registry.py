"""Every formula, against the definitions written out as loops."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sessrec_spark.core import ragged
from sessrec_spark.metrics.estimates import Moments, blend, ratio
from sessrec_spark.metrics.ranks import Ranks
from sessrec_spark.metrics.registry import metric_columns
from sessrec_spark.metrics.summary import Measure, Totals
from tests.metrics import plain

ITEMS = st.integers(0, 9)
CASES = st.tuples(
    st.dictionaries(ITEMS, st.integers(1, 3), min_size=1), st.lists(ITEMS, max_size=8)
)


@given(st.lists(CASES, min_size=1, max_size=5), st.sampled_from(["trec", "replay", "rectools"]))
def test_several_targets_equal_the_definitions(cases, convention):
    ranks = [[items.index(t) + 1 if t in items else 0 for t in gains] for gains, items in cases]
    columns = {
        "rank": pa.array([min(filter(None, own), default=0) for own in ranks]),
        "ranks": pa.array(ranks),
        "gains": pa.array([list(map(float, gains.values())) for gains, _ in cases]),
    }

    found = metric_columns(Ranks(columns, convention), [3])

    stems = {"hr": "hit", "mrr": "rr", "map": "ap"}
    for at, (gains, items) in enumerate(cases):
        expected = plain.metrics(gains, items, 3, convention)
        assert {m: found[f"{stems.get(m, m)}_3"][at] for m in expected} == pytest.approx(expected)


def test_the_expected_sampled_metric_equals_real_sampling():
    rng, items, negatives, draws = np.random.default_rng(0), 400, 30, 20_000
    ranks = np.array([1, 2, 15, 60, 150, 400])
    columns = {"rank": pa.array(ranks), "candidates": pa.array([items] * len(ranks))}

    found = metric_columns(Ranks(columns, negatives=negatives), [5])

    others = rng.random((draws, items - 1)).argsort(axis=1)[:, :negatives]
    sampled = 1 + (others[:, :, None] < ranks - 1).sum(axis=1)
    gains = {"hr": 1, "mrr": 1 / sampled, "ndcg": 1 / np.log2(sampled + 1)}
    for name, gain in gains.items():
        real = ((sampled <= 5) * gain).mean(axis=0)
        assert found[f"sampled_{name}_5"] == pytest.approx(real, abs=2 / math.sqrt(draws))


def totals(values, weights, sessions):
    examples = Totals([Measure("pooled_recall", 20)], (values * weights)[None], weights[None])
    return examples.by_session(np.flatnonzero(ragged.changes(sessions)))


def moments(a, b):
    return Moments(*a.moments(0, b).reshape(-1, 2).sum(axis=1))


def test_intervals_of_pooled_recall_and_of_their_blend_cover_the_truth():
    """Sessions with more targets find a larger share, so the mean of the ratios would be off."""
    rng, shares, covered = np.random.default_rng(2), [0.1, 0.3, 0.6], []
    for _ in range(1500):
        sessions, goals = np.repeat(np.arange(200), 3), np.tile(np.arange(3), 200)
        targets = rng.integers(1, 4, 200)[sessions] * 1.0
        chance = rng.uniform(0, 0.3, 200)[sessions] + 0.1 * targets + 0.1 * goals
        values = rng.binomial(targets.astype(int), chance) / targets
        by_goal = (goals == np.arange(3)[:, None]) * targets

        whole, *parts = (totals(values, weights, sessions) for weights in (targets, *by_goal))
        pooled = ratio(moments(whole, whole))
        score = blend([[moments(a, b) for b in parts] for a in parts], shares)

        base = 0.15 + 0.1 * (1 + 4 + 9) / (1 + 2 + 3)
        truths = base + 0.1, base + 0.1 * (0.3 + 2 * 0.6)
        intervals = pooled.interval, score.interval
        covered.append([lo <= t <= hi for t, (lo, hi) in zip(truths, intervals, strict=True)])

    print(f"Coverage: {np.mean(covered, axis=0)}")
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.017)
