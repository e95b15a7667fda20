"""The kernels on arrays, against plain Python."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sessrec_spark.predictions.layouts.all_scores import ranked_scores
from sessrec_spark.predictions.ordering import FlatLists

SCORES = st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0])
ITEMS = st.integers(0, 6)
INTEGERS = (int, pa.int64())
SPELLINGS = st.sampled_from([INTEGERS, (str, pa.string())])


def by_sorting(target, scored):
    """The target's rank with ties by id, with all ties won, and with all ties lost."""
    orders = [lambda item: item, lambda item: item != target, lambda item: item == target]
    lists = [[i for i, _ in sorted(scored, key=lambda p, o=o: (-p[1], o(p[0])))] for o in orders]
    return [items.index(target) + 1 if target in items else 0 for items in lists], lists[0][:3]


def nested(rows, spelling=INTEGERS):
    return pa.array([list(map(spelling[0], row)) for row in rows], pa.list_(spelling[1]))


@given(st.lists(st.lists(st.tuples(ITEMS, SCORES), max_size=8), min_size=1, max_size=6), SPELLINGS)
def test_scored_lists_equal_sorting(cases, spelling):
    items = nested(([item for item, _ in scored] for scored in cases), spelling)
    scores = nested(([score for _, score in scored] for scored in cases), (float, pa.float64()))

    lists = FlatLists.of(items, scores).best_first(None)

    in_order = (sorted(scored, key=lambda pair: (-pair[1], pair[0])) for scored in cases)
    assert lists.as_array() == nested(([item for item, _ in row] for row in in_order), spelling)


@given(st.lists(st.lists(ITEMS), min_size=1), SPELLINGS)
def test_repeats_equal_plain_python(rows, spelling):
    found = FlatLists.of(nested(rows, spelling)).has_repeats()

    assert found.tolist() == [len(set(row)) < len(row) for row in rows]


@given(st.lists(st.tuples(ITEMS, st.lists(SCORES, min_size=5, max_size=5)), min_size=1))
def test_a_score_matrix_equals_sorting(cases):
    targets, scores = zip(*cases, strict=True)

    ranked = pa.table(ranked_scores(np.float16(scores), np.arange(5), np.array(targets), depth=3))

    listed = [[(item, s) for item, s in enumerate(row) if s > -np.inf] for row in scores]
    found = [([r["rank"], r["best_rank"], r["worst_rank"]], r["items"]) for r in ranked.to_pylist()]
    assert found == list(map(by_sorting, targets, listed))
