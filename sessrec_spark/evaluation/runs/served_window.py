"""Opening a log of served lists without the date partitions from before the test period."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from sessrec_spark.core.errors import InputError
from sessrec_spark.engine.session import current
from sessrec_spark.evaluation.truth.ground_truth import Truth
from sessrec_spark.predictions.column_roles import ColumnRoles, TruthSchema, spellings
from sessrec_spark.predictions.keys import BY_TIME, BY_USER, recognise_key
from sessrec_spark.predictions.layouts import recognise_layout
from sessrec_spark.predictions.prediction_format import PredictionFormat
from sessrec_spark.readers.formats import open_table
from sessrec_spark.readers.input_tables import InputTable

_MARGIN = timedelta(days=2)  # covers partitions that are dated in any time zone


def open_lists(data: Any, name: str, reading: PredictionFormat, truth: Truth) -> InputTable:
    """Open a table of predictions, and prune it if its lists are joined by their times.

    No list from before the first test click can score. Later partitions are all read, since a
    list may have arrived late.
    """
    wanted = spellings(reading, truth.expected)
    if truth.period is not None:
        window = round((truth.period.first - _MARGIN).timestamp() * 1e6), None
        with suppress(InputError):  # if the whole table has this fault, it is refused below
            table = open_table(current(), data, name, wanted, window)
            if not table.listing.pruned or _is_joined_by_time(table, reading, truth.expected):
                return table
    return open_table(current(), data, name, wanted)


def _is_joined_by_time(table: InputTable, reading: PredictionFormat, expected: TruthSchema) -> bool:
    roles = ColumnRoles(table, reading, expected)
    return recognise_key(roles, recognise_layout(roles)).key in (BY_TIME, BY_USER)
