"""Lines of JSON, picked into fields. Numbers keep their spelling, so that none is rounded."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import quoted
from sessrec_spark.readers import json_columns
from sessrec_spark.readers.records import Records
from sessrec_spark.readers.text import Lines, Wanted, plain_name

Event = tuple[dict[str, Any], ...]  # its own object, and the one that it is nested in

decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode

# A line has only the goals that it has targets for.
_OTTO_LABELS = {"session": pa.binary(), "labels.clicks": pa.binary()} | dict.fromkeys(
    ("labels.carts", "labels.orders"), pa.list_(pa.binary())
)


@dataclass(frozen=True)
class JsonLines:
    wanted: Wanted
    nested: str | None = None  # the key of a line's list of events
    types: dict[str, pa.DataType] = field(default_factory=dict)  # by role; else bytes or integers

    def __call__(self, text: bytes) -> Records:
        lines = Lines.of(text)
        try:
            return self._by_column(lines)
        except json_columns.NotExact:
            return self._by_line(lines)

    def _by_column(self, lines: Lines) -> Records:
        objects = json_columns.parse(lines)
        line, levels = np.arange(len(objects)), [objects]
        if self.nested:
            events = json_columns.look_up(objects, self.nested)
            if events is None or events.null_count or not pa.types.is_list(events.type):
                raise json_columns.NotExact
            line, flat = ragged.owners(ragged.lengths(events)), events.flatten()
            if flat.null_count or not pa.types.is_struct(flat.type):
                raise json_columns.NotExact
            levels = [flat, objects]
        fields = {}
        for role, names in self.wanted.items():
            found = []
            for level in _in_order(levels, role):
                own = filter(None, (json_columns.look_up(level, name) for name in names))
                found += [one.take(line) if level is not levels[0] else one for one in own]
            fields[role] = json_columns.first_of(found, self.types.get(role), len(line))
        return lines.records(fields, line)

    def _by_line(self, lines: Lines) -> Records:
        events: list[Event] = []
        origins: list[int] = []
        problems: dict[int, str] = {}
        for number, line in enumerate(lines.values.to_pylist()):
            try:
                found = self._events(line) if line.strip() else []
            except (ValueError, RecursionError) as error:
                problems[len(events)] = f"{error}: {quoted(line[:-1])}"
                found = [()]
            events += found
            origins += [number] * len(found)
        fields = {role: self._column(role, events, problems) for role in self.wanted}
        records = lines.records(fields, np.array(origins, np.int64))
        is_broken = np.isin(np.arange(len(events)), list(problems))
        remedy = "Write one whole JSON object on each line, all with the same keys and types"
        records.reject(is_broken, problems.__getitem__, remedy)
        return records

    def _events(self, line: bytes) -> list[Event]:
        try:
            record = decode(line.decode())
        except json.JSONDecodeError as error:
            raise ValueError(f"not one JSON object, at character {error.pos + 1}") from error
        if not isinstance(record, dict):
            raise ValueError("not one JSON object")
        if self.nested is None:
            return [(record,)]
        events = _look_up(record, self.nested)
        if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
            raise ValueError(f"{self.nested} is not a list of objects")
        return [(event, record) for event in events]

    def _column(self, role: str, events: list[Event], problems: dict[int, str]) -> pa.Array:
        names, kind = self.wanted[role], self.types.get(role, pa.binary())
        values = [_pick(event, role, names) for event in events]
        expected = list if pa.types.is_list(kind) else str
        if all(value is None or type(value) is expected for value in values):
            with suppress(pa.ArrowException, UnicodeError):
                return pa.array(values, kind)
        for at, value in enumerate(values):
            if value is not None and not (type(value) is expected and _fits(value, kind)):
                problems.setdefault(at, f"{names[0]} cannot be {quoted(json.dumps(value))}")
                values[at] = None
        return pa.array(values, kind)


def infer_schema(head: Sequence[bytes]) -> pa.Schema:
    """The keys of a file's first lines, dotted where nested, and which of them hold lists."""
    types: dict[str, pa.DataType] = {}
    for line in head:
        with suppress(ValueError, RecursionError):
            for name, value in _leaves(decode(line.decode())):
                name.encode()  # JSON may spell half of a character
                if name not in types or value:
                    types[name] = _type_of(value)
    is_otto = "session" in types and len(types.keys() & _OTTO_LABELS.keys()) > 1
    return pa.schema(_OTTO_LABELS | types if is_otto else types)


def key_names(head: Sequence[bytes], nested: str | None) -> list[str]:
    """Return the dotted keys of a log's first lines, and those of the events under `nested`."""
    names: list[str] = []
    for line in head:
        with suppress(ValueError, RecursionError):
            record = decode(line.decode())
            events = _look_up(record, nested) if nested else None
            for one in [record, *events] if isinstance(events, list) else [record]:
                names += [name for name, _ in _leaves(one)]
    return list(dict.fromkeys(names))


def _leaves(record: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items() if isinstance(record, dict) else ():
        is_nested = isinstance(value, dict)
        yield from _leaves(value, f"{above}{name}.") if is_nested else [(above + name, value)]


def _type_of(value: Any) -> pa.DataType:
    if not isinstance(value, list):
        return pa.binary()
    has_pairs = value and isinstance(value[0], dict)
    return pa.list_(pa.struct(dict.fromkeys(value[0], pa.binary())) if has_pairs else pa.binary())


def _fits(value: Any, kind: pa.DataType) -> bool:
    with suppress(pa.ArrowException, UnicodeError):
        return pa.array([value], kind) is not None
    return False


def _in_order(levels: Sequence[Any], role: str) -> Sequence[Any]:
    """A line's own `id` names the session, even if each of its events has one too."""
    return levels[::-1] if role == col.OWNER else levels


def _pick(event: Event, role: str, spellings: Sequence[str]) -> Any:
    for record in _in_order(event, role):
        for name in spellings:
            if (value := _look_up(record, name)) is not None:
                return json.dumps(value) if isinstance(value, bool) else value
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
    plain = plain_name(name)
    return next((value for key, value in record.items() if plain_name(key) == plain), None)
