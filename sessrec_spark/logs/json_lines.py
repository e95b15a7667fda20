"""Lines of JSON, picked into fields. Numbers keep their spelling, so that none is rounded."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from sessrec_spark import schema as col
from sessrec_spark.log_format import LogFormat
from sessrec_spark.storage.records import Records, quoted
from sessrec_spark.storage.text import plain_name

Event = tuple[dict[str, Any], ...]  # its own object, and the one that it is nested in

_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
_plain_key = lru_cache(maxsize=1024)(plain_name)


@dataclass(frozen=True)
class JsonLines:
    log: LogFormat

    def split(self, lines: pa.Array) -> Records:
        events: list[Event] = []
        origins: list[int] = []
        problems: dict[int, str] = {}
        ignored = 0
        for number, line in enumerate(lines.to_pylist()):
            try:
                found = self._events(line) if line.strip() else []
            except (ValueError, RecursionError) as error:
                problems[len(events)] = f"{error}: {quoted(line)}"
                found = [()]
            ignored += not found
            events += found
            origins += [number] * len(found)
        fields = {
            column: pa.array([_pick(event, column, names) for event in events], pa.binary())
            for column, names in self.log.wanted.items()
        }
        records = Records(fields, np.array(origins, np.int64), ignored)
        is_broken = np.isin(np.arange(len(events)), list(problems))
        records.reject(is_broken, problems.__getitem__, "Write one whole JSON object on each line")
        return records

    def _events(self, line: bytes) -> list[Event]:
        try:
            record = _decode(line.decode())
        except json.JSONDecodeError as error:
            raise ValueError(f"not JSON at character {error.pos + 1}") from error
        if not isinstance(record, dict):
            raise ValueError("not a JSON object")
        if self.log.nested is None:
            return [(record,)]
        events = _look_up(record, self.log.nested)
        if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
            raise ValueError(f"{self.log.nested} is not a list of objects")
        return [(event, record) for event in events]


def _pick(event: Event, column: str, spellings: tuple[str, ...]) -> bytes | None:
    # A line's own `id` names the session, even if each of its events has one too.
    for record in reversed(event) if column == col.OWNER else event:
        for name in spellings:
            if isinstance(value := _look_up(record, name), str):
                return value.encode(errors="surrogatepass")
    return None


def _look_up(record: Any, name: str) -> Any:
    """The value under a key in any letter case, or down a dotted path such as `product.id`."""
    if not isinstance(record, dict):
        return None
    if name in record:
        return record[name]
    outer, dot, inner = name.partition(".")
    if dot:
        return _look_up(_look_up(record, outer), inner)
    plain = _plain_key(name)
    return next((value for key, value in record.items() if _plain_key(key) == plain), None)
