import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from sessrec_spark.core import ragged
from sessrec_spark.metrics.estimates import Estimate, Moments, holm, mean_of, ratio
from sessrec_spark.metrics.summary import Measure, Totals


def estimate(values, sessions, blocks=1, *, per_session=False):
    examples, sums = Totals([Measure("hr", 1)], values[None], np.ones((1, len(values)))), 0
    for part in (np.flatnonzero(sessions % blocks == block) for block in range(blocks)):
        starts = np.flatnonzero(ragged.changes(sessions[part]))
        totals = examples.among(part).by_session(starts, weigh_alike=per_session)
        sums += totals.moments(len(part), totals)
    return ratio(Moments(*sums.reshape(-1, 2).sum(axis=1)))


def correlated_hits(rng, count=300):
    """Each session has a hit rate of its own. Their mean is 0.4."""
    sessions = np.repeat(np.arange(count), rng.geometric(0.2, count))
    return (rng.random(len(sessions)) < rng.beta(1, 1.5, count)[sessions]) * 1.0, sessions


@pytest.mark.parametrize("blocks", [1, 7])
def test_interval_and_p_value_equal_statsmodels(blocks):
    hits, sessions = correlated_hits(np.random.default_rng(0))
    values = hits - 0.37

    ours = estimate(values, sessions, blocks)

    fit = sm.OLS(values, np.ones(len(values))).fit(
        cov_type="cluster", cov_kwds={"groups": sessions}, use_t=True
    )
    assert ours.interval == pytest.approx(tuple(fit.conf_int()[0]), rel=1e-9)
    assert ours.p_value == pytest.approx(fit.pvalues[0], rel=1e-9)


def test_clustered_intervals_cover_the_truth_and_naive_ones_do_not():
    rng, covered = np.random.default_rng(1), []
    for _ in range(2000):
        hits, sessions = correlated_hits(rng)
        intervals = [estimate(hits, units).interval for units in (sessions, np.arange(len(hits)))]
        covered.append([low <= 0.4 <= high for low, high in intervals])

    clustered, naive = np.mean(covered, axis=0)

    print(f"Coverage: {clustered:.1%} clustered, {naive:.1%} naive")
    assert 0.935 < clustered < 0.965
    assert naive < 0.8


def test_sessions_can_weigh_the_same():
    mean = estimate(np.array([1.0, 1, 1, 0]), np.array([0, 0, 0, 1]), per_session=True)

    assert (mean.value, mean.examples, mean.variance) == (1 / 2, 4, 1 / 4)


def test_one_session_has_no_interval_and_equal_models_do_not_differ():
    assert estimate(np.array([1.0, 0]), np.array([0, 0])).interval == (None, None)
    assert estimate(np.zeros(4), np.arange(4)).p_value == 1


def test_folds_weigh_the_same_whatever_their_size():
    mean = mean_of([Estimate(0.2, 10, 0.04, 9), Estimate(0.6, 1000, 0.04, 9)])

    assert (mean.value, mean.variance, mean.freedom) == pytest.approx((0.4, 0.02, 18))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_equals_statsmodels(p_values):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gc.collect", lambda: 0)  # statsmodels collects on every call
        assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
