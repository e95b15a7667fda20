"""Why one model's hit rate is above another's: the items that carry it, and a few examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.ragged import Integers
from sessrec_spark.engine.blocks import Block, hashes
from sessrec_spark.evaluation.audit import column
from sessrec_spark.evaluation.examples import LAST_CLICKS, SHOWN_ITEMS, targets_of
from sessrec_spark.evaluation.matching import TOP
from sessrec_spark.evaluation.runs import Joined
from sessrec_spark.metrics.ranks import RANKS
from sessrec_spark.reports.model import Case, DatasetInfo, Explanation, ItemDifference

_ITEMS_EACH_WAY, _CASES_EACH_WAY = 5, 2


def explain(
    joined: Joined, pairs: Sequence[tuple[int, int]], k: int, info: DatasetInfo, *, with_cases: bool
) -> list[Explanation]:
    """Explain pairs of runs, given by their numbers. The cases show visitors' own clicks."""
    runs = range(len(joined.runs))
    names = [f"hits{run}" for run in runs]

    def hits(rows: pa.Table, run: int, name: str) -> Integers:
        ranks = ragged.flat(rows[column(run, name)]) if name == RANKS else rows[column(run, name)]
        return ((ranks.to_numpy() > 0) & (ranks.to_numpy() <= k)).astype(np.int64)

    def summed(rows: pa.Table) -> pa.Table:
        sums = rows.group_by(col.TARGET, use_threads=False).aggregate(
            [(n, "sum") for n in ("examples", *names)]
        )
        return sums.rename_columns([name.removesuffix("_sum") for name in sums.column_names])

    def by_target(rows: pa.Table) -> pa.Table:
        targets, counts = targets_of(rows).flatten(), {}
        for run, name in enumerate(names):
            # A full rank has no RANKS, and is accepted only where each example has one target.
            has_each = column(run, RANKS) in rows.column_names
            counts[name] = hits(rows, run, RANKS if has_each else col.RANK)
        return summed(
            pa.table({col.TARGET: targets, "examples": np.ones(len(targets), np.int64)} | counts)
        )

    def leading_items(block: Block) -> list[list[dict[str, Any]]]:
        rows = summed(block.rows).sort_by(col.TARGET)
        found = []
        for a, b in pairs:
            net = rows[names[a]].to_numpy() - rows[names[b]].to_numpy()
            ends = np.unique(
                [np.argsort(sign * net, kind="stable")[:_ITEMS_EACH_WAY] for sign in (-1, 1)]
            )
            columns = {"item": rows[col.TARGET], "examples": rows["examples"], "net_hits": net}
            found.append(pa.table(columns).take(ends).to_pylist())
        return found

    def cases(block: Block) -> list[list[tuple[int, int, dict[str, Any]]]]:
        rows, found = block.rows, []
        for a, b in pairs:
            tops = [column(run, TOP) for run in (a, b) if column(run, TOP) in rows.column_names]
            is_shown = sum(ragged.lengths(rows[top]) for top in tops) * np.ones(len(rows)) > 0
            lead = (hits(rows, a, col.RANK) - hits(rows, b, col.RANK)) * is_shown
            found.append(
                [case for sign in (1, -1) for case in _cases(rows.filter(lead == sign), sign, a, b)]
            )
        return found

    items = joined.rows.map(by_target).group_by(col.TARGET).collect(leading_items)
    shown = joined.rows.collect(cases) if with_cases else []
    return [
        Explanation(
            dataset=info.dataset,
            fold=info.fold,
            model_a=joined.runs[a].name,
            model_b=joined.runs[b].name,
            k=k,
            items=_both_ends([row for block in items for row in block[at]]),
            cases=_first_cases([case for block in shown for case in block[at]]),
        )
        for at, (a, b) in enumerate(pairs)
    ]


def _cases(rows: pa.Table, sign: int, a: int, b: int) -> list[tuple[int, int, dict[str, Any]]]:
    """The first few in the order of their ids' hashes, which no partitioning changes."""
    draws = hashes(rows[col.EXAMPLE_ID])
    first = np.argsort(draws)[:_CASES_EACH_WAY]
    chosen = rows.take(first)
    return [
        (
            sign,
            int(draw),
            {
                "example_id": str(row[col.EXAMPLE_ID]),
                "prefix": list(map(str, row.get(LAST_CLICKS, []))),
                "targets": list(map(str, targets[:SHOWN_ITEMS])),
                "list_a": row.get(column(a, TOP), []),
                "list_b": row.get(column(b, TOP), []),
                "rank_a": row[column(a, col.RANK)] or None,
                "rank_b": row[column(b, col.RANK)] or None,
            },
        )
        for draw, row, targets in zip(
            draws[first], chosen.to_pylist(), targets_of(chosen).to_pylist(), strict=True
        )
    ]


def _both_ends(rows: list[dict[str, Any]]) -> list[ItemDifference]:
    ends = []
    for sign in (1, -1):
        own = sorted(
            (r for r in rows if sign * r["net_hits"] > 0),
            key=lambda r: (-abs(r["net_hits"]), r["item"]),
        )
        for row in own[:_ITEMS_EACH_WAY]:
            ends.append(ItemDifference.model_validate(row | {"item": str(row["item"])}))
    return ends


def _first_cases(cases: list[tuple[int, int, dict[str, Any]]]) -> list[Case]:
    in_order = sorted(cases, key=lambda case: case[1])
    each_way = (
        [case for sign, _, case in in_order if sign == way][:_CASES_EACH_WAY] for way in (1, -1)
    )
    return [Case(**case) for own in each_way for case in own]
