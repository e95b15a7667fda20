"""The groups that examples fall into."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from math import ceil
from typing import Any

import numpy as np

from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting

MAX_GROUPS = 500
HOUR, DAY = 3600 * 10**6, 86_400 * 10**6


@dataclass(frozen=True)
class Segment:
    """Each example has a value in the segment's column. Groups are shown in the values' order."""

    name: str
    label: Callable[[Any], str] = str

    @property
    def column(self) -> str:
        return f"segment_{self.name.encode().hex()}"  # a user's name may hold anything


# Each bin's start and label.
LENGTHS = {1: "1", 2: "2", 3: "3-5", 6: "6-10", 11: "11-20", 21: "21+"}
AGES = {0: "new", 1: "under an hour", HOUR: "under a day", DAY: "a day or more"}

REPEAT = Segment("target", ("repeat", "new").__getitem__)
PREFIX_LENGTH = Segment("prefix_length", list(LENGTHS.values()).__getitem__)
POPULARITY = Segment("popularity", ("head", "tail", "unseen").__getitem__)
DATE = Segment("day", lambda day: str(date(1970, 1, 1) + timedelta(day)))
PERIOD = Segment("period", lambda tenth: f"{10 * tenth}-{10 * tenth + 10}%")
ITEM_AGE = Segment("item_age", list(AGES.values()).__getitem__)
GOAL = Segment("goal")
SOURCE = Segment("")  # the model and fold of a row of stored scores


def require_few_groups(segment: str, groups: int) -> None:
    if groups > MAX_GROUPS and segment not in (DATE.name, SOURCE.name):
        problem = f"{segment} has more than the limit of {MAX_GROUPS} groups"
        raise InputError(problem, f"Give {setting('by')} a column with fewer values")


def head_support(supports: Integers, share: float) -> int:
    """The least support in the head: that share of the clicked items, and any tied with them."""
    clicked = np.sort(supports[supports > 0])
    return int(clicked[-max(ceil(round(share * len(clicked), 6)), 1)])
