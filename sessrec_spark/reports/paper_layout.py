"""How a report's tables and figures are arranged. No layout changes a stored number."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from pydantic import Field

from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.settings import Options, suggest
from sessrec_spark.core.spelling import setting


class PaperLayout(Options):
    """Models go by the names under which they were evaluated; `names` is only what is printed."""

    models: list[str] = Field(default_factory=list)
    """The models to show, in this order. By default, all."""
    groups: dict[str, list[str]] = Field(default_factory=dict)
    """A heading and the models under it, as in Popularity=pop,spop."""
    names: dict[str, str] = Field(default_factory=dict)
    """What to print for a model or a dataset."""
    metrics: list[str] = Field(default_factory=list)
    """The metrics of the paper's table. Figures show the first."""
    ours: str | None = None
    """The model to compare with the best baseline."""
    ablation: list[str] = Field(default_factory=list)
    """Variants of our model, for a table of their differences from it."""
    published: bool = True
    """Quote the papers' own figures."""

    def name(self, name: str) -> str:
        return self.names.get(name, name)

    def parts(self, models: Sequence[str]) -> list[tuple[str, list[str]]]:
        """The rows of a table of these models, in parts with their headings.

        First come those in no group, then each group, then ours unless it was given a place.
        """
        placed = [*self.models, *self._grouped]
        last = [self.ours] if self.ours and self.ours not in placed else []
        chosen = self.models or [model for model in models if model not in self.ablation]
        first = [model for model in chosen if model not in self._grouped + last]
        parts = [("", first), *self.groups.items(), ("", last)]
        present = [(heading, [m for m in members if m in models]) for heading, members in parts]
        return [(heading, members) for heading, members in present if members]

    def check(
        self, models: Collection[str], datasets: Collection[str], metrics: Collection[str]
    ) -> None:
        """Refuse a layout that does not fit a report of these."""
        if self.ablation and not self.ours:
            problem = "an ablation needs the full model"
            raise InputError(problem, f"Name it with {setting('ours', 'NAME')}")
        variants = [self.ours, *self.ablation] if self.ours else []
        for listed in (self.models, self._grouped, variants):
            _require_known("model", listed, models)
        _require_known("model or dataset", self.names, [*models, *datasets])
        _require_known("metric", self.metrics, metrics)
        for listed in (self.models, self._grouped, variants, self.metrics):
            _require_distinct(listed, "the layout lists {} twice", "List it once")
        for named in (models, datasets):
            problem = "two rows or columns would be called {}"
            _require_distinct(map(self.name, named), problem, "Give each its own name")

    @property
    def _grouped(self) -> list[str]:
        return [model for members in self.groups.values() for model in members]


def _require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            problem = f"the report has no {kind} {quoted(name)} ({suggest(name, known)})"
            raise InputError(problem, "Use the name that its metrics.csv has")


def _require_distinct(names: Iterable[str], problem: str, remedy: str) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(problem.format(quoted(name)), remedy)
