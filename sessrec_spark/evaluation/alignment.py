"""The classic mistakes that give a plausible but wrong number, told from counts of the join."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import ragged
from sessrec_spark.core.spelling import setting
from sessrec_spark.core.tally import Additive
from sessrec_spark.engine.blocks import hashes
from sessrec_spark.evaluation.examples import END, LAST_REPEATS, LAST_TARGET, targets_of
from sessrec_spark.metrics.ranking import Lists

ENOUGH_TO_TELL = 30  # lists

_DEVIATIONS = 4  # the evidence needed, in standard deviations
_PADDED = r"^0\d+$"
_EXACTLY = "Write the ids exactly as the truth has them"


@dataclass(frozen=True)
class Evidence(Additive):
    """How many lists hold an example's first target, and how many hold something like it."""

    lists: int = 0
    target: int = 0
    anywhere: int = 0  # lists that hold it, also beyond the largest k
    leading: int = 0  # lists that start with it
    previous_id: int = 0
    next_id: int = 0
    without_zeros: int = 0  # 42 for the text 0042
    padded_ids: int = 0  # listed ones, which show that no zeros were lost
    floats: int = 0  # lists with 17.0 for the text 17
    respelled: int = 0  # lists with sku-17 or 17 for the text SKU-17
    # While every list holds its target: some lists' lengths, each with a digest of its items.
    contents: Counter[tuple[int, int]] = field(default_factory=Counter)
    # Lists that hold their session's last item, by whether that is a repeat and by their END.
    last_item: Counter[tuple[bool, int]] = field(default_factory=Counter)


@dataclass(frozen=True)
class Suspicion:
    """Evidence that a figure would be wrong. The run is refused unless the user accepts it."""

    problem: str
    remedy: str


def gather(lists: Lists, truth: pa.Table, depth: int) -> Evidence:
    targets = targets_of(truth)
    has_target = ragged.lengths(targets) > 0
    if not has_target.any():
        return Evidence()
    first = targets.flatten().take(ragged.offsets(ragged.lengths(targets))[:-1] * has_target)

    def holding(items: pa.Array) -> ragged.Mask:
        ranks = lists.ranks_of(items)
        return (ranks > 0) & (ranks <= depth) & has_target

    ranks = lists.ranks_of(first)[has_target]
    is_hit = (ranks > 0) & (ranks <= depth)
    found = Evidence(
        len(ranks), int(is_hit.sum()), int(np.count_nonzero(ranks)), int((ranks == 1).sum())
    )
    if ranks.all():
        found += Evidence(contents=_contents(lists, has_target))
    if pa.types.is_integer(first.type):
        previous, following = (int(holding(pc.add(first, step)).sum()) for step in (-1, 1))
        found += Evidence(previous_id=previous, next_id=following)
    else:
        bare = pc.if_else(pc.match_substring_regex(first, _PADDED), first, None)
        bare = pc.replace_substring_regex(bare, r"^0+(\d)", r"\1")
        number = pc.replace_substring_regex(first, r"^\D+(\d+)$", r"\1")
        spellings = (pc.utf8_lower(first), pc.utf8_upper(first), number)
        holds_other = np.any([holding(one) for one in spellings], axis=0)[has_target]
        found += Evidence(
            respelled=int((holds_other & ~is_hit).sum()),
            without_zeros=int(holding(bare).sum()),
            padded_ids=int(
                ragged.as_mask(pc.match_substring_regex(lists.encoded.dictionary, _PADDED)).sum()
            ),
            floats=int(holding(pc.binary_join_element_wise(first, ".0", "")).sum()),
        )
    if LAST_TARGET in truth.column_names:
        holds = holding(ragged.whole(truth[LAST_TARGET]))
        repeats, end = ragged.as_mask(truth[LAST_REPEATS])[holds], truth[END].to_numpy()[holds]
        cases = {
            (r, e): int(np.sum((repeats == r) & (end == e))) for r in (False, True) for e in (-1, 1)
        }
        found += Evidence(last_item=Counter(cases))
    return found


def suspicions(
    found: Evidence, *, foreign: float, ids: str, is_served: bool, other_order: str | None
) -> Iterator[Suspicion]:
    """Find ids and rows that do not line up with the truth's.

    `foreign` is the share of the listed ids that the dataset has nowhere. `other_order` is None
    if the rows cannot be in another order.
    """
    hits = found.target
    # A live system also shows items that nobody clicks, so there only a lack of hits is evidence.
    lacks_hits = hits < (0.01 if is_served else 1) * found.lists
    if found.floats:
        problem = f"{found.floats:,} lists write their target like 17.0, which as text is not 17"
        yield Suspicion(problem, _EXACTLY)
    elif found.without_zeros and not found.padded_ids:
        problem = (
            f"the ids have lost their leading zeros: {found.without_zeros:,} lists hold "
            "their target as 42 where the truth has 0042, and no listed id has such a zero"
        )
        yield Suspicion(problem, f"{_EXACTLY}, as text")
    elif found.respelled > 2 * hits:
        problem = (
            f"{found.respelled:,} lists hold their target only in another case or without "
            "its prefix, like sku-17 or 17 for SKU-17"
        )
        yield Suspicion(problem, _EXACTLY)
    elif foreign > 0.5 and lacks_hits:
        guess = f"{setting('ids', 'index0')} or index1 if they are the protocol's numbers"
        guess = guess if ids == "raw" else f"{setting('ids', 'raw')} if they are the log's own"
        remedy = f"Use {guess}, and check that the file is of this dataset"
        problem = f"{foreign:.0%} of the predicted ids are not candidates"
        yield Suspicion(problem, _EXACTLY if is_served and ids == "raw" else remedy)
    for count, change in ((found.previous_id, "adding 1 to"), (found.next_id, "taking 1 from")):
        if count > 2 * hits and _is_clearly_more(count, hits):
            problem = (
                f"the ids look off by one: {hits:,} lists hold their target, "
                f"and {count:,} would after {change} every id"
            )
            remedy = (
                f"Correct the ids, or use {setting('ids', 'index0')} for numbers from 0, "
                "index1 from 1, and raw for the truth's own"
            )
            yield Suspicion(problem, remedy)
    if other_order and (counts := _reversed_sessions(found)):
        problem = (
            "the rows look to be in the other order: a session's last item is in the list for "
            f"its shortest prefix {counts[0]:,} times, and for its longest only {counts[1]:,} times"
        )
        remedy = f"Use {setting('rows', other_order)}, for this model alone if there are several"
        yield Suspicion(problem, remedy)


def _contents(lists: Lists, is_wanted: ragged.Mask) -> Counter[tuple[int, int]]:
    """Return the least and the greatest pair of a list's length and a digest of its items."""
    running = ragged.offsets(hashes(lists.items) % 2**24)
    sizes, digests = lists.sizes[is_wanted], np.diff(running[lists.starts])[is_wanted]
    ends = np.lexsort((digests, sizes))[[0, -1]]
    return Counter((int(sizes[at]), int(digests[at])) for at in ends)


def _reversed_sessions(found: Evidence) -> tuple[int, int] | None:
    # A model that favours seen items has less room for new ones as the prefix grows.
    in_all = {end: found.last_item[False, end] + found.last_item[True, end] for end in (-1, 1)}
    if found.last_item[True, -1] and in_all[1] > in_all[-1]:
        return None
    # New targets decide first: a model that hides seen items looks reversed on the repeats.
    for repeats in (False, True):
        shortest, longest = found.last_item[repeats, -1], found.last_item[repeats, 1]
        hides_seen = repeats and not longest
        if _is_clearly_more(shortest, longest) and not hides_seen:
            return shortest, longest
        if _is_clearly_more(longest, shortest, deviations=2):
            break
    return None


def _is_clearly_more(more: int, fewer: int, deviations: float = _DEVIATIONS) -> bool:
    return more - fewer > deviations * sqrt(more + fewer)
