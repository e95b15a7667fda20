"""Every model's ranks beside the examples, with a count of all that is irregular in that join."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.names import Names
from sessrec_spark.core.ragged import Integers, Mask
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Additive, Extreme
from sessrec_spark.evaluation.examples import REST, targets_of
from sessrec_spark.evaluation.index import SLOT, key_names
from sessrec_spark.evaluation.matching import HAS_REPEATS, NO_LIST
from sessrec_spark.metrics.ranks import RANKS, REST_RANKS
from sessrec_spark.predictions.keys import DETAIL, ID, Key
from sessrec_spark.predictions.reading import FIRST_RANK, IS_DOUBLED, LABEL

LISTS = "lists"  # how many an example got
IS_AMBIGUOUS = "is_ambiguous"  # lists that differ were served at one instant
CHECK_KEYS = "Check that the keys are not off by one: example_id and position count from 0"


def column(run: int, name: str) -> str:
    """The name of one run's column among those of all."""
    return f"run{run}_{name}"


@dataclass(frozen=True)
class Audit(Additive):
    examples: int = 0
    lists: int = 0
    missing: Names = field(default_factory=Names)
    doubled: Names = field(default_factory=Names)  # examples with two lists
    mixed: Names = field(default_factory=Names)  # with the rows of two lists
    not_from_0: Names = field(default_factory=Names)  # of lists whose rows state their ranks
    not_from_1: Names = field(default_factory=Names)
    lengths: Counter[int] = field(default_factory=Counter)  # of lists shorter than the largest k
    lists_with_repeats: int = 0
    tied_targets: int = 0
    ambiguous: int = 0
    found: int = 0  # examples whose list holds a target at all
    longest_list: Extreme = field(default_factory=Extreme)

    def shorter_than(self, k: int) -> int:
        return sum(lists for length, lists in self.lengths.items() if length < k)

    def require_one_list_each(self, path: str) -> None:
        for names, cause in (
            (self.doubled, ""),
            (self.mixed, " (a rank or every item comes twice)"),
        ):
            if names:
                problem = f"there are two lists for one example{cause}: {names}"
                raise InputError(problem, "Give one model's predictions, each example once", path)
        if self.not_from_0 and self.not_from_1:
            base = int(self.not_from_1.count <= self.not_from_0.count)
            odd = self.not_from_1 if base else self.not_from_0
            problem = f"ranks must run from {base} without a gap, unlike those of example {odd}"
            remedy = (
                f"Give every rank of each list, or a score column and {setting('layout', 'scores')}"
            )
            raise InputError(problem, remedy, path)

    def require_complete(self, unknown: Names, path: str, way_out: str) -> None:
        problems = []
        if self.missing:
            share = f"{self.missing.count:,} of {self.examples:,} examples"
            problems.append(f"{share} are missing a prediction: {self.missing}")
        if unknown:
            lists = f"{unknown.count:,} predictions are" if unknown.count > 1 else "1 prediction is"
            problems.append(f"{lists} for unknown examples: {unknown}")
        if problems:
            first = "Check that the file is of this split" if unknown else "Predict every example"
            first = f"{CHECK_KEYS}. {first}" if self.missing.count == unknown.count else first
            raise InputError("; ".join(problems), f"{first}, or {way_out}", path)


class ByRun(tuple[Audit, ...]):
    def __add__(self, other: Any) -> "ByRun":
        return ByRun(map(Audit.__add__, self, other)) if self else other


@dataclass(frozen=True)
class Audits(Additive):
    runs: ByRun = field(default_factory=ByRun)


def side_by_side(examples: pa.Table, runs: Sequence[pa.Table]) -> pa.Table:
    """A block of examples with the columns of every run. One without a target is no example."""
    columns = {
        column(number, name): values
        for number, ranks in enumerate(runs)
        for name, values in _aligned(examples, ranks).items()
    }
    rows = ragged.with_columns(examples, columns)
    has_target = ragged.lengths(targets_of(examples)) > 0
    return rows if has_target.all() else rows.filter(has_target)


def audit(rows: pa.Table, run: int, key: Key, depth: int) -> Audit:
    def own(name: str, default: Any = False) -> Any:
        is_there = column(run, name) in rows.column_names
        return rows[column(run, name)].to_numpy() if is_there else np.full(len(rows), default)

    def names(where: Mask) -> Names:
        if not where.any():
            return Names()
        # As the predictions name them; but a served list names no example, and a row only its own.
        is_by_session = key.id == col.SESSION_ID and not key.is_served
        keys = {ID: rows[col.SESSION_ID if is_by_session else col.EXAMPLE_ID]}
        keys |= {DETAIL: rows[key.detail]} if key.detail else {}
        return Names.of(key_names(pa.table(keys).filter(where), key))

    length, lists = own(col.LIST_LENGTH), own(LISTS)
    is_listed = length != NO_LIST
    states_ranks = is_listed & (column(run, FIRST_RANK) in rows.column_names)
    return Audit(
        examples=len(rows),
        lists=int(lists.sum()),
        missing=names(~is_listed),
        doubled=names((lists > 1) & (not (key.is_served and key.detail))),
        mixed=names(own(IS_DOUBLED)),
        not_from_0=names(states_ranks & (own(FIRST_RANK) != 0)),
        not_from_1=names(states_ranks & (own(FIRST_RANK) != 1)),
        lengths=Counter(
            dict(enumerate(np.bincount(length[is_listed & (length < depth)]).tolist()))
        ),
        lists_with_repeats=int(own(HAS_REPEATS).sum()),
        tied_targets=int((own(col.BEST_RANK) != own(col.WORST_RANK)).sum()),
        ambiguous=int(own(IS_AMBIGUOUS).sum()),
        found=int(np.count_nonzero(own(col.RANK))),
        longest_list=Extreme(int(length.max(initial=0))),
    )


def _aligned(examples: pa.Table, ranks: pa.Table) -> dict[str, Any]:
    """One run's columns in the examples' order. An example without a list gets zeros."""
    rows = ranks[SLOT].to_numpy() & (2**32 - 1)
    counts: dict[str, Any] = {LISTS: np.bincount(rows, minlength=len(examples)).astype(np.int32)}
    order = np.arange(len(rows))
    if DETAIL in ranks.column_names:
        order, counts[IS_AMBIGUOUS] = _by_serving_time(ranks, rows, len(examples))
    chosen = np.full(len(examples), -1)
    chosen[rows[order]] = order  # the last one stays
    is_listed = chosen >= 0
    own = ranks.drop_columns(SLOT).take(chosen[is_listed])
    return counts | {
        name: _spread(name, ragged.whole(own[name]), is_listed, examples)
        for name in own.schema.names
    }


def _by_serving_time(ranks: pa.Table, rows: Integers, size: int) -> tuple[Integers, Mask]:
    """Of lists served at one instant, the worst counts, so that no row order decides."""
    times, rank = ranks[DETAIL].to_numpy(), ranks[col.RANK].to_numpy()
    latest = np.full(size, np.iinfo(np.int64).min)
    np.maximum.at(latest, rows, times)
    order = np.flatnonzero(times == latest[rows])
    badness = (rank[order].astype(np.int64) - 1) % 2**31  # a miss is the worst
    order = order[np.lexsort((-ranks[col.LIST_LENGTH].to_numpy()[order], badness, rows[order]))]
    labels = [name for name in ranks.column_names if name.startswith(LABEL)]
    differs = ragged.run_starts(ranks.select([col.RANK, *labels]).take(order), col.RANK, *labels)
    is_ambiguous = np.zeros(size, bool)
    is_ambiguous[rows[order][~ragged.changes(rows[order]) & differs]] = True
    return order, is_ambiguous


def _spread(name: str, values: pa.Array, is_listed: Mask, examples: pa.Table) -> pa.Array:
    if is_listed.all():
        return values
    if pa.types.is_string(values.type):
        return values.take(pa.array(np.cumsum(is_listed) - 1, mask=~is_listed)).fill_null("")
    if not pa.types.is_list(values.type):
        found = values.to_numpy(zero_copy_only=False)
        spread = np.full(len(examples), NO_LIST if name == col.LIST_LENGTH else 0, found.dtype)
        spread[is_listed] = found
        return pa.array(spread)
    if name in (RANKS, REST_RANKS):
        sizes = ragged.lengths(targets_of(examples) if name == RANKS else examples[REST])
        flat = np.zeros(sizes.sum(), np.int64)
        flat[np.repeat(is_listed, sizes)] = values.flatten().to_numpy()
        return ragged.nest(flat, sizes)
    sizes = np.zeros(len(examples), np.int64)
    sizes[is_listed] = ragged.lengths(values)
    return ragged.nest(values.flatten(), sizes)
