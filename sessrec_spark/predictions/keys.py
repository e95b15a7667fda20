"""The ways that a prediction may say which example it is for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting
from sessrec_spark.predictions import values
from sessrec_spark.predictions.columns import REQUEST_ID, SESSION_GOAL, USER_ID, Roles, name_it
from sessrec_spark.predictions.layouts import Layout
from sessrec_spark.predictions.schema import DETAIL, ID, SERVED_AT
from sessrec_spark.readers.records import Records, as_text
from sessrec_spark.readers.text import plain_name
from sessrec_spark.readers.time_text import likely_formats
from sessrec_spark.readers.values import EARLIEST_MICROS, to_time_range, to_times

MIRRORED_ID = "mirrored_id"  # the example's number if each session ran the other way
GOAL_NUMBER = "goal_number"
ASKED_AT = "asked_at"  # the time of the prefix's last click

_KEY_NAME = re.compile(r".*(id|idx|index|key|row|user|number)|indexlevel0")
_TIME_NAME = re.compile(r"(time|timestamp|_at|\bts|_ts)$", re.IGNORECASE)


@dataclass(frozen=True)
class Key:
    """Which of the truth's columns a prediction gives: an id, and perhaps a number within it."""

    description: str
    id: str
    detail: str | None = None
    is_served: bool = False  # so lists without an example are normal, and late ones never count
    is_request: bool = False  # so a list from before the click that has its id counts too

    @property
    def is_timed(self) -> bool:
        """Whether a list's time says which example it answers."""
        return self.detail == ASKED_AT


BY_EXAMPLE = Key("by example_id", col.EXAMPLE_ID)
BY_ROW = Key("keyless", col.EXAMPLE_ID)
BY_POSITION = Key("by session and position", col.SESSION_ID, col.POSITION)
BY_SESSION = Key("by session", col.SESSION_ID)
BY_GOAL = Key("by session and goal", col.SESSION_ID, GOAL_NUMBER)
BY_TIME = Key("served, by session and time", col.SESSION_ID, ASKED_AT, is_served=True)
BY_USER = Key("served, by user and time", USER_ID, ASKED_AT, is_served=True)


@dataclass(frozen=True)
class Keying:
    key: Key
    read: Callable[[Records], dict[str, pa.Array]]  # gives ID, and perhaps DETAIL and SERVED_AT
    columns: dict[str, str] = field(default_factory=dict)  # to read, by role
    guessed_time: str | None = None  # the column read as SERVED_AT, if its name does not say so


def recognise_key(roles: Roles, layout: Layout) -> Keying:
    asks_for = roles.reading.columns.keys()
    has_position = roles.has(col.SESSION_ID, col.POSITION)
    prefers_other = (has_position and layout.name == "session-rec") or (
        col.EXAMPLE_ID not in asks_for and {col.POSITION, col.TIME, REQUEST_ID} & asks_for
    )
    if roles.has(col.EXAMPLE_ID) and not prefers_other:
        # A serving system knows no example_id, so a plain `time` beside one is a batch job's.
        keying = _by(roles, BY_EXAMPLE, col.EXAMPLE_ID)
        is_served = plain_name(roles.found.get(col.TIME, "")) == plain_name(SERVED_AT)
        return _with_serving_time(keying, roles) if is_served else keying
    if has_position and col.TIME not in asks_for:
        return _with_serving_time(_by_position(roles, layout), roles)
    if roles.expected.goals and (roles.has(SESSION_GOAL) or roles.has(col.SESSION_ID, col.GOAL)):
        return _by_goal(roles)
    if served := _served(roles):
        return served
    if roles.has(col.SESSION_ID) and col.SESSION_ID in roles.expected.types:
        for name in _time_columns(roles):
            remedy = f"If so, add {setting('columns.time', name)}; if not, drop that column"
            raise roles.refusal(f"{name} may say when each list was served", remedy)
        return _by(roles, BY_SESSION, col.SESSION_ID)
    unused = set(roles.table.schema.names) - set(layout.columns.values())
    may_have_key = any(_KEY_NAME.fullmatch(plain_name(name)) for name in unused - {col.SPLIT_ID})
    if may_have_key or layout.is_long or not roles.table.is_numbered:
        remedy = (
            "Give example_id, or session_id with position or time; "
            f"or add {name_it(col.EXAMPLE_ID)}"
        )
        raise roles.refusal("no column says which example a row is for", remedy)
    if roles.table.is_reordered:
        problem = "it has no example_id, and its index is in another order than its rows"
        remedy = (
            'If the index numbers the examples, add .rename_axis("example_id"); '
            "if the rows do, add .reset_index(drop=True)"
        )
        raise InputError(problem, remedy, roles.table.path)
    return Keying(BY_ROW, lambda records: {ID: pa.array(records.line + records.first_row)})


def _time_columns(roles: Roles) -> list[str]:
    """Those that lists might be joined by, or that could show them to be late."""
    return [
        one.name
        for one in (roles.table.schema if roles.expected.log else ())
        if pa.types.is_timestamp(one.type) or _TIME_NAME.search(one.name)
    ]


def _with_serving_time(keying: Keying, roles: Roles) -> Keying:
    """Also read when each list was served, if a column may say so, to find the late ones."""
    if not roles.expected.log:
        return keying
    guesses = [
        name
        for name in _time_columns(roles)
        if name not in roles.table.uneven and not pa.types.is_nested(roles.table.type_of(name))
    ]
    is_named = roles.has(col.TIME)
    if not (is_named or guesses):
        return keying
    name = roles.found[col.TIME] if is_named else guesses[0]
    read, times = keying.read, _times(roles, is_required=is_named)
    return Keying(
        keying.key,
        lambda records: read(records) | {SERVED_AT: times(records).fill_null(EARLIEST_MICROS)},
        keying.columns | {col.TIME: name},
        guessed_time=None if is_named else name,
    )


def _by(roles: Roles, key: Key, role: str, detail: str | None = None) -> Keying:
    kind, name = roles.expected.types.get(role, "string"), roles.found[role]
    if pa.types.is_list(roles.table.type_of(name)):
        raise roles.refusal(f"{name} holds lists", "Give each example a row of its own")
    values.require_id_type(roles.table.type_of(name), role, roles.table.path)

    def read(records: Records) -> dict[str, pa.Array]:
        ids = values.read_ids(records, role, records.fields[role], kind)
        noun = role.removesuffix("_id")
        records.label = lambda at: f"{noun} {ids[at]}" if ids[at].is_valid else ""
        return {ID: ids}

    return Keying(key, read, {role: name} | ({detail: roles.found[detail]} if detail else {}))


def _with_detail(keying: Keying, detail: Callable[[Records], pa.Array]) -> Keying:
    read = keying.read
    return Keying(keying.key, lambda found: read(found) | {DETAIL: detail(found)}, keying.columns)


def _by_position(roles: Roles, layout: Layout) -> Keying:
    if not {col.SESSION_ID, col.POSITION} <= roles.expected.types.keys():
        problem = "it is keyed by session and position, which the truth lacks"
        raise InputError(problem, "Add session_id and position to the truth", roles.table.path)
    is_session_rec, is_dataset = layout.name == "session-rec", roles.expected.is_dataset

    def position(records: Records) -> pa.Array:
        places = values.read_ids(records, col.POSITION, records.fields[col.POSITION], "long")
        if is_session_rec:  # it numbers a list by the click that it follows
            return pc.add(places, 1)
        records.reject(
            ragged.as_mask(pc.less(places, 1)) & is_dataset,
            lambda at: f"position {places[at]} is no target's: a session's first target is at 1",
            f"Add 1 to every position, or for session-rec's use {setting('layout', 'session-rec')}",
        )
        return places

    return _with_detail(_by(roles, BY_POSITION, col.SESSION_ID, col.POSITION), position)


def _by_goal(roles: Roles) -> Keying:
    goals, kind = roles.expected.goals, roles.expected.types[col.SESSION_ID]

    def number(records: Records, names: pa.Array) -> pa.Array:
        numbers = pc.index_in(pc.utf8_lower(names), pa.array(goals)).cast(pa.int64())
        records.reject(
            ragged.as_mask(numbers.is_null()),
            lambda at: f"there is no goal {quoted(names[at].as_py())}",
            f"Use one of {', '.join(goals)}",
        )
        return numbers

    def joined(records: Records) -> dict[str, pa.Array]:
        """OTTO writes both in one cell: 42_clicks."""
        cells = values.read_text(records, records.fields[SESSION_GOAL]).fill_null("")
        parts = pc.split_pattern(cells, "_", max_splits=1, reverse=True)
        bounds, flat = parts.offsets.to_numpy(), parts.flatten()
        goal = number(records, flat.take(bounds[1:] - 1))
        return {ID: values.read_ids(records, "session", flat.take(bounds[:-1]), kind), DETAIL: goal}

    if roles.has(SESSION_GOAL):
        return Keying(BY_GOAL, joined, {SESSION_GOAL: roles.found[SESSION_GOAL]})
    keying = _by(roles, BY_GOAL, col.SESSION_ID, col.GOAL)
    return _with_detail(keying, lambda r: number(r, values.read_text(r, r.fields[col.GOAL])))


def _served(roles: Roles) -> Keying | None:
    log, time = roles.expected.log, col.TIME if roles.has(col.TIME) else None
    request = plain_name(roles.found.get(REQUEST_ID, ""))
    kept = [name for name in roles.expected.kept if plain_name(name) in (request, "requestid")]
    if request and kept and col.TIME not in roles.reading.columns:
        detail = ASKED_AT if time and log else None
        key = Key(f"served, by {kept[0]}", col.kept(kept[0]), detail, True, is_request=True)
        keying = _by(roles, key, REQUEST_ID, time if log else None)
    elif not time or not roles.has_any(col.SESSION_ID, USER_ID):
        return None
    elif log is None:
        problem = "it is a log of served lists, and the truth has no times to join them by"
        remedy = "Give a dataset prepared from a log with times, or leave the time column out"
        raise InputError(problem, remedy, roles.table.path)
    elif log.user and roles.has(USER_ID):
        keying = _by(roles, BY_USER, USER_ID, time)
    elif roles.has(col.SESSION_ID):
        keying = _by(roles, BY_TIME, col.SESSION_ID, time)
    else:
        return None
    return _with_detail(keying, _times(roles)) if col.TIME in keying.columns else keying


def _times(roles: Roles, *, is_required: bool = True) -> Callable[[Records], pa.Array]:
    given, log = roles.reading.time_format, roles.expected.log
    # Truncating these as the clicks were could move a list from after its target to before it.
    spellings = [given] if given else dict.fromkeys(["iso", log.time_format])
    formats = [log.model_copy(update={"time_format": name}) for name in spellings]

    def read(records: Records) -> pa.Array:
        raw = records.fields[col.TIME]
        times = to_times(raw, formats[-1])
        if times.null_count:
            times = pc.coalesce(times, to_times(raw, formats[0]))

            is_repeated = pc.and_(times.is_null(), to_time_range(raw, formats[-1])[0].is_valid())
            records.reject(
                ragged.as_mask(is_repeated) & is_required,
                lambda at: f"clocks showed the time {quoted(raw[at].as_py())} twice that night",
                "Write the times with their offset from UTC",
            )

        def remedy(at: int) -> str:
            likely, *_ = *likely_formats([as_text(raw.slice(at, 1))[0].as_py()]), "PATTERN"
            return f"Correct it, or give the spelling with {setting('time_format', likely)}"

        records.reject(
            ragged.as_mask(times.is_null()) & is_required,
            lambda at: f"the time {quoted(raw[at].as_py())} is not in {' or '.join(spellings)}",
            remedy,
        )
        return times

    return read
