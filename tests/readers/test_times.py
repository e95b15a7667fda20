"""Times in every spelling that cannot be misread, and the exact remedy for those that can."""

import re
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessrec_spark.core.errors import InputError
from sessrec_spark.readers.conversions import to_times
from sessrec_spark.readers.logs.log_format import LogFormat

NINE = int(datetime(2025, 3, 13, 9, tzinfo=UTC).timestamp())


def seconds(*texts, **options):
    micros = to_times(pa.array(texts, pa.binary()), LogFormat(**options)).to_pylist()
    return [None if one is None else one / 10**6 for one in micros]


def test_spellings_of_one_time():
    spellings = [
        *("2025-03-13T09:00:00Z", "2025/3/13 9:00", "2025-03-13 10:30:00,000+01:30"),
        *("13 Mar 2025 09:00:00", "13-MAR-2025 09:00", "March 13, 2025 9:00 am"),
        *("Thu, 13 Mar 2025 09:00:00 GMT", "13/Mar/2025:02:00:00 -0700"),
    ]

    assert seconds(*spellings) == [NINE] * len(spellings)
    assert seconds("13 Mar 2025 10:00", spellings[0], time_zone="Europe/Berlin") == [NINE] * 2
    assert seconds("13 Mar 2025", "2025-3-13 00:00", time_format="date") == [NINE - 9 * 3600] * 2


def test_what_is_no_time():
    texts = ["2025-02-29 09:00", "13 Foo 2025 09:00", "2025-03-13", "2025-03-13 24:00", "", "now"]

    assert seconds(*texts, "2025-03-13 13:00 PM", "03/04/2025 09:00", None) == [None] * 9
    assert seconds("2025-03-13 09:00", time_format="date") == [None]


@given(st.datetimes(datetime(1900, 1, 1), datetime(2199, 12, 31)))  # noqa: DTZ001
@settings(max_examples=40)
def test_python_s_spellings_are_read_back(time):
    patterns = ("%d %b %Y %H:%M:%S.%f", "%B %d, %Y %I:%M:%S.%f %p", "%Y/%m/%d %H:%M:%S.%f")
    texts = pa.array([time.strftime(pattern) for pattern in patterns])

    assert to_times(texts, LogFormat()).cast(pa.timestamp("us")).to_pylist() == [time] * 3


@pytest.mark.parametrize(
    ("times", "given_format", "remedies"),
    [
        (["13/03/2025 09:00:00"], "iso", ["%d/%m/%Y %H:%M:%S"]),
        (["13/03/2025 09:00:00 +01:00"], "iso", ["%d/%m/%Y %H:%M:%S %z"]),
        (["13.03.2025"], "date", ["%d.%m.%Y"]),
        (["03/04/2025 09:00", "13/04/2025 09:00"], "iso", ["%d/%m/%Y %H:%M"]),
        (["03/04/2025"], "iso", ["%d/%m/%Y", "%m/%d/%Y"]),
        ([f"{NINE}000000000"], "epoch_ms", ["epoch_ns"]),
        ([f"{NINE}000"], "epoch_s", ["epoch_ms"]),
        ([f"{NINE}.5"], "iso", ["epoch_s"]),
        (["2025-03-13 09:00"], "epoch_ms", ["iso"]),
        (["2025-03-13"], "iso", ["date"]),
    ],
)
def test_the_remedy_is_a_format_that_works(read_log, write, times, given_format, remedies):
    log = write("log", "session_id,item_id,time\n" + "".join(f"1,1,{time}\n" for time in times))

    with pytest.raises(InputError, match="line 2") as refusal:
        read_log(log, time_format=given_format)

    assert re.findall(r'time_format": "(.*?)"', refusal.value.remedy) == remedies
    assert None not in seconds(*times, time_format=remedies[0])
