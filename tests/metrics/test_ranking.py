"""The kernels on arrays, against plain Python."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sessrec_spark.metrics.ranking import Lists
from sessrec_spark.predictions.matrices import ranked_scores

SCORES = st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0])
ITEMS = st.integers(0, 6)
CASES = st.tuples(ITEMS, st.lists(st.tuples(ITEMS, SCORES), max_size=8))
INTEGERS = (int, pa.int64())
SPELLINGS = st.sampled_from([INTEGERS, (str, pa.string())])


def by_sorting(target, scored):
    """The target's rank with ties by id, with all ties won, and with all ties lost."""
    orders = [lambda item: item, lambda item: item != target, lambda item: item == target]
    lists = [[i for i, _ in sorted(scored, key=lambda p, o=o: (-p[1], o(p[0])))] for o in orders]
    return [items.index(target) + 1 if target in items else 0 for items in lists], lists[0][:3]


def nested(rows, spelling=INTEGERS):
    return pa.array([list(map(spelling[0], row)) for row in rows], pa.list_(spelling[1]))


@given(st.lists(CASES, min_size=1, max_size=6), SPELLINGS)
def test_scored_lists_equal_sorting(cases, spelling):
    items = nested(([item for item, _ in scored] for _, scored in cases), spelling)
    scores = nested(([s for _, s in scored] for _, scored in cases), (float, pa.float64()))
    targets = nested(([target] for target, _ in cases), spelling)

    lists = Lists.of(items, scores).best_first(None)
    ranks = lists.ranks_of(targets.flatten())

    bounds = np.transpose([ranks, *lists.tie_bounds(ranks, targets)]).tolist()
    tops = [list(map(int, top)) for top in lists.top(3).as_array().to_pylist()]
    assert list(zip(bounds, tops, strict=True)) == [by_sorting(*case) for case in cases]


@given(st.lists(st.tuples(st.sets(ITEMS), st.lists(ITEMS)), min_size=1), SPELLINGS)
def test_several_targets_and_repeats_equal_plain_python(cases, spelling):
    targets, rows = zip(*cases, strict=True)
    lists = Lists.of(nested(rows, spelling))

    ranks, (some, every) = lists.ranks_of_each(nested(targets, spelling)), lists.repeats()

    assert ranks.tolist() == [row.index(t) + 1 if t in row else 0 for ts, row in cases for t in ts]
    assert some.tolist() == [len(set(row)) < len(row) for row in rows]
    assert every.tolist() == [
        len(set(row)) > 1 and all(row.count(item) > 1 for item in row) for row in rows
    ]


@given(st.lists(st.tuples(ITEMS, st.lists(SCORES, min_size=5, max_size=5)), min_size=1))
def test_a_score_matrix_equals_sorting(cases):
    targets, scores = zip(*cases, strict=True)

    ranked = pa.table(ranked_scores(np.float16(scores), np.arange(5), np.array(targets), depth=3))

    listed = [[(item, s) for item, s in enumerate(row) if s > -np.inf] for row in scores]
    found = [([r["rank"], r["best_rank"], r["worst_rank"]], r["items"]) for r in ranked.to_pylist()]
    assert found == list(map(by_sorting, targets, listed))
