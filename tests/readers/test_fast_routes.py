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
CLEAN_CSV = b"s,i,t\n1,20,1400000000\n2,21,1400000001\n"
CLEAN_JSON = b'{"session_id":1,"events":[{"item_id":20,"time":1400000000}]}\n' * 2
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


def damaged_copies(clean):
    rng = random.Random(0)
    for _ in range(150):
        at = rng.randrange(len(clean))
        yield clean[:at] + rng.choice(DAMAGE) + clean[at + rng.randrange(3) :]


def test_both_json_routes_agree_on_damaged_text():
    compared = 0
    for text in damaged_copies(CLEAN_JSON):
        if (quick := json_by_column(text)) is not None:
            assert outcome(quick) == outcome(JSON._by_line(Lines.of(text))), text
            compared += 1
    assert compared >= 10


@pytest.mark.parametrize(
    ("clean", "parse"),
    [(CLEAN_CSV, CSV.parse), (CLEAN_JSON, lambda text: JSON._by_line(Lines.of(text)))],
    ids=["csv", "json"],
)
def test_each_record_of_damaged_text_is_a_whole_click_or_a_bad_row(clean, parse):
    for text in damaged_copies(clean):
        records = parse(text)
        with suppress(InputError):
            clicks = to_clicks(records, LOG).filter(pc.field(FATE) == CLICK)
            assert len(clicks) + records.is_bad.sum() == len(records), text
            assert not any(column.null_count for column in clicks.columns), text
