"""On damaged text, a parser raises only InputError, and its fast route agrees with its slow one."""

import random
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from sessrec_spark.core.errors import InputError
from sessrec_spark.readers.formats.delimited import Delimited
from sessrec_spark.readers.formats.json_lines import JsonLines
from sessrec_spark.readers.lines import Lines
from sessrec_spark.readers.logs.clicks import CLICK, FATE, to_clicks
from sessrec_spark.readers.logs.log_format import LogFormat
from sessrec_spark.readers.records import as_text

LOG = LogFormat(time_format="epoch_s", ids="integer")
CSV = Delimited(",", 3, {"owner": 0, "item_id": 1, "time": 2}, (b"s,i,t",))
JSON = JsonLines(LOG.wanted, nested="events")
DAMAGE = [
    *(b"", b'"', b"\\", b",", b" ", b"\n", b"\r", b"\xff", b"\xef\xbb\xbf", b"s,i,t\n", b",,\n"),
    *(b"0", b"-", b".0", b"9" * 20, b"{", b"}", b"null", b'"Item_ID":3,', b"[" * 3000),
]


def json_by_column(text):
    with suppress(ValueError, RecursionError, pa.ArrowException):
        return JSON._by_column(Lines.of(text))


def outcome(records):
    fields = {role: as_text(values).to_pylist() for role, values in records.fields.items()}
    return fields, records.line.tolist(), records.lines, records.is_bad.tolist()


@pytest.mark.parametrize(
    ("clean", "fast", "slow"),
    [
        (b"s,i,t\n1,20,1400000000\n2,21,1400000001\n", CSV._split_plain, CSV._split_any),
        (
            b'{"session_id":1,"events":[{"item_id":20,"time":1400000000}]}\n' * 2,
            json_by_column,
            JSON._by_line,
        ),
    ],
    ids=["csv", "json"],
)
def test_both_routes_agree_on_damaged_text(clean, fast, slow):
    rng, compared = random.Random(0), 0
    for _ in range(150):
        at = rng.randrange(len(clean))
        text = clean[:at] + rng.choice(DAMAGE) + clean[at + rng.randrange(3) :]
        records = slow(Lines.of(text))
        if (quick := fast(text)) is not None:
            assert outcome(quick) == outcome(records), text
            compared += 1
        with suppress(InputError):
            clicks = to_clicks(records, LOG).filter(pc.field(FATE) == CLICK)
            assert len(clicks) + records.is_bad.sum() == len(records), text
            assert not any(column.null_count for column in clicks.columns), text
    assert compared >= 10
