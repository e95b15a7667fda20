"""Models that score by the prefix's last item alone: Markov, SR, AR and Item-KNN."""

from collections.abc import Iterator
from fractions import Fraction
from math import lcm
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from sessrec_spark.models.fitting.weightings import BY_DISTANCE, Weighting
from sessrec_spark.models.model import CountingModel, Model, Space
from sessrec_spark.models.replay.contexts import CountingRule

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from sessrec_spark.models.corpus import Corpus

_SCALE = 2**4 * 3**4 * 5**2 * 7**2 * 11 * 13 * 17  # most of the weights' denominators divide it


class Markov(CountingModel):
    """How often an item directly follows the last click."""

    name = "markov"

    def rule(self, corpus: "Corpus") -> CountingRule:
        return CountingRule((1,), corpus.top)

    def predict(self, corpus: "Corpus") -> "DataFrame":
        from sessrec_spark.models.fitting import pairs

        counts = pairs.followers(corpus, self.rule(corpus).weights)
        return pairs.best_partners(corpus.prefixes, counts, corpus.top, corpus.exclude_seen)


class SequentialRules(Markov):
    """A weight for each time that an item follows the last click by up to `steps` steps."""

    name = "sr"
    steps: int = Field(default=10, ge=1, le=30)
    weighting: Weighting = "div"

    @classmethod
    def space(cls, corpus: "Corpus") -> Space:
        weightings = ["linear", "div", "quadratic", "log"]
        return {"steps": [*range(2, 16), 20, 25, 30], "weighting": weightings}

    def rule(self, corpus: "Corpus") -> CountingRule:
        weights = BY_DISTANCE[self.weighting](np.arange(1, self.steps + 1))
        # As whole numbers, which add up alike in any order: exact if they fit, and else rounded.
        scale = lcm(*(Fraction(weight).limit_denominator().denominator for weight in weights))
        whole = tuple(round(weight * min(scale, _SCALE)) for weight in weights)
        return CountingRule(whole, corpus.top)

    def check(self, corpus: "Corpus") -> Iterator[str]:
        if self.weighting == "linear" and self.steps > 9 and "steps" in self.model_fields_set:
            yield "sr's steps past 9 have no effect: the linear weighting gives them 0."
        if self.steps == 1 and "weighting" in self.model_fields_set:
            yield "sr's weighting has no effect on a single step."


class AssociationRules(Model):
    """How often an item shares a session with the last click."""

    name = "ar"

    def predict(self, corpus: "Corpus") -> "DataFrame":
        from sessrec_spark.models.fitting import pairs

        counts = pairs.companions(corpus, once=False)
        return pairs.best_partners(corpus.prefixes, counts, corpus.top, corpus.exclude_seen)


class ItemKnn(Model):
    """GRU4Rec's similarity to the last click."""

    name = "itemknn"
    neighbours: int = Field(default=100, ge=1)
    shrink: float = Field(default=20, ge=0)
    alpha: float = Field(default=0.5, ge=0, le=0.95)

    @classmethod
    def space(cls, corpus: "Corpus") -> Space:
        return {"shrink": [0, 5, 20, 50, 100, 500], "alpha": [0.1, 0.3, 0.5, 0.7, 0.9, 0.95]}

    def predict(self, corpus: "Corpus") -> "DataFrame":
        from sessrec_spark.models.fitting import pairs

        scores = pairs.similarities(corpus, self.shrink, self.alpha)
        top = min(corpus.top, self.neighbours)
        return pairs.best_partners(corpus.prefixes, scores, top, corpus.exclude_seen)
