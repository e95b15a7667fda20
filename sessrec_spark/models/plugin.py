"""A user's own adaptive model: its interface, and its replay on the driver, click by click."""

import importlib
import sys
import traceback
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.spelling import setting
from sessrec_spark.models.model import Replay

if TYPE_CHECKING:
    from sessrec_spark.engine.blocks import Blocks
    from sessrec_spark.models.corpus import Corpus

Item = TypeVar("Item", int, str)


class AdaptiveModel(Protocol[Item]):
    """What `adaptive` calls. Items are the log's raw ids.

    The class is built once, with each parameter as a keyword argument. A list is always asked for
    before its target is shown to `learn`.
    """

    def learn(self, prefix: Sequence[Item], item: Item) -> None:
        """`item` was clicked after `prefix`, which is empty for a session's first click."""

    def recommend(
        self, prefix: Sequence[Item], candidates: Collection[Item], k: int
    ) -> Iterable[Item]:
        """Up to `k` of the `candidates` to follow `prefix`, best first."""


@dataclass(frozen=True)
class Plugin:
    reference: str  # package.module:Class
    arguments: dict[str, Any]
    given: type | None = None  # the class, if it needs no import

    @property
    def name(self) -> str:
        return self.reference.rpartition(":")[2]

    def model_dump(self) -> dict[str, Any]:
        return self.arguments

    def check(self, corpus: "Corpus") -> Iterator[str]:
        self.load()
        yield from ()

    def load(self) -> type:
        found = self.given or self._imported()
        for method in ("learn", "recommend"):
            if not callable(getattr(found, method, None)):
                remedy = "Give it learn(prefix, item) and recommend(prefix, candidates, k)"
                raise InputError(f"it has no method {method}", remedy, self.reference)
        return found

    def replay(self, corpus: "Corpus", options: Replay) -> "Blocks":
        from sessrec_spark.engine.blocks import Blocks
        from sessrec_spark.models.timeline import timeline

        clicks = timeline(corpus).order_by(col.SEQUENCE).to_driver()
        with redirect_stdout(sys.stderr):  # stdout is for results
            player = _Player(self, self._build(), corpus, options)
            lists = Blocks.of(corpus.engine, (player.play(block.rows) for block in clicks))
        if player.lost_places > player.listed:
            problem = "most of its lists' places hold items outside the candidate pool"
            remedy = (
                "Recommend from the candidates, with ids of their type, or widen the pool with "
                f"{setting('pool', 0)}"
            )
            raise InputError(problem, remedy, self.reference)
        if player.outside_pool:
            console.warn(
                f"{self.reference} recommended {player.outside_pool:,} items outside the "
                "candidate pool; they were left out, and later items moved up."
            )
        return lists

    def failure(self, place: str, error: BaseException) -> InputError:
        return InputError(_cause(error), "Correct the model", self.reference, place)

    def _build(self) -> Any:
        kind = self.load()
        try:
            return kind(**self.arguments)
        except (Exception, SystemExit) as error:
            raise self.failure("before the first click", error) from error

    def _imported(self) -> type:
        """From the working folder too, as `python -m` would."""
        sys.path.extend({str(Path.cwd())}.difference(sys.path))
        module, _, name = self.reference.partition(":")
        try:
            return getattr(importlib.import_module(module), name)
        except (Exception, SystemExit) as error:
            problem = f"it cannot be imported: {_cause(error)}"
            remedy = (
                "Run from the module's folder or install it; on a cluster, add it to --py-files"
            )
            raise InputError(problem, remedy, self.reference) from error


@dataclass
class _Player:
    plugin: Plugin
    model: AdaptiveModel[Any]
    corpus: "Corpus"
    options: Replay
    sessions: dict[int, list[Any]] = field(default_factory=dict)  # those that have not ended
    pool: OrderedDict[Any, Any] = field(default_factory=OrderedDict)  # each id, as the log has it
    outside_pool: int = 0
    listed: int = 0
    lost_places: int = 0  # that stayed empty after items outside the pool were left out

    def play(self, clicks: pa.Table) -> pa.Table:
        """The lists that the next clicks of the timeline ask for."""
        lists = dict(self._lists(clicks))
        schema = col.predictions_schema(self.corpus.manifest.item_type)
        return pa.table([list(lists), list(lists.values())], schema=schema)

    def _lists(self, clicks: pa.Table) -> Iterator[tuple[int, list[Any]]]:
        ids = self.corpus.vocabulary.ids.take(clicks[col.ITEM_ID])
        columns = ragged.with_columns(clicks, {col.ITEM_ID: ids}).to_pydict().values()
        for session, position, item, at, asks, is_last in zip(*columns, strict=True):
            so_far = self.sessions.setdefault(session, [])
            so_far.append(item)
            try:
                self._teach(so_far, has_ended=is_last)
                if asks >= 0:
                    yield asks, self._ask(so_far)
            except (Exception, SystemExit) as error:
                where = f"click {at}" if at >= 0 else "a train click"
                place = f"{where} (item {item!r}, position {position} of its session)"
                raise self.plugin.failure(place, error) from error
            if is_last:
                del self.sessions[session]
            self.pool[item] = item
            self.pool.move_to_end(item)
            if 0 < self.options.pool < len(self.pool):
                self.pool.popitem(last=False)

    def _teach(self, clicks: list[Any], *, has_ended: bool) -> None:
        if self.options.update == "event":
            self.model.learn(self._prefix(clicks, len(clicks) - 1), clicks[-1])
        elif has_ended:
            for position, item in enumerate(clicks):
                self.model.learn(self._prefix(clicks, position), item)

    def _ask(self, clicks: list[Any]) -> list[Any]:
        prefix, top = self._prefix(clicks, len(clicks)), self.corpus.top
        offered = self.model.recommend(prefix, self.pool.keys(), top)
        kept, outside = [], 0
        for item in islice(offered, top + len(self.corpus.vocabulary.ids)):  # it may be endless
            if item in self.pool:
                kept.append(self.pool[item])
            else:
                outside += 1
            if len(kept) == top:
                break
        self.outside_pool += outside
        self.listed += len(kept)
        self.lost_places += min(outside, min(top, len(self.pool)) - len(kept))
        return kept

    def _prefix(self, clicks: list[Any], end: int) -> tuple[Any, ...]:
        return tuple(clicks[max(end - (self.corpus.manifest.max_prefix or end), 0) : end])


def _cause(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_theirs = frame.filename != __file__ and not frame.filename.startswith("<")
    where = f" ({Path(frame.filename).name}, line {frame.lineno}, in {frame.name})" * is_theirs
    return f"{type(error).__name__}: {error}{where}"
