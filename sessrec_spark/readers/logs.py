"""An open log: its typed clicks, and the account of what was read."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting, spell
from sessrec_spark.core.tally import Tally
from sessrec_spark.engine.blocks import Blocks
from sessrec_spark.engine.session import Engine
from sessrec_spark.readers.clicks import DayCounts, EventCounts, to_clicks
from sessrec_spark.readers.columnar import open_columnar
from sessrec_spark.readers.delimited import split_line
from sessrec_spark.readers.json_lines import JsonLines, key_names
from sessrec_spark.readers.listing import READ_ALL_DAYS, Listing, list_files
from sessrec_spark.readers.log_format import LogFormat
from sessrec_spark.readers.log_layout import layout, recognised, split_sequences
from sessrec_spark.readers.log_tables import catalog_source, lake_source, typed_source
from sessrec_spark.readers.partitions import Window, start_of
from sessrec_spark.readers.scan import scan_text
from sessrec_spark.readers.selection import Choice, ValueCounts
from sessrec_spark.readers.sources import Convert, RowCounts, Source, Splitter, WithConstants
from sessrec_spark.readers.summary import InputSummary, by_date, counted
from sessrec_spark.readers.tables import open_object
from sessrec_spark.readers.text import find_columns, plain_name, read_heads
from sessrec_spark.storage.files import CATALOG_PREFIX

_STRAY_SHARE = 0.01  # of a log's rows may be ahead of their partition because a clock is wrong
_FLAGS = ({"true", "t", "yes", "y", "1"}, {"false", "f", "no", "n", "0"})


@dataclass(frozen=True)
class Log:
    source: Source
    format: LogFormat  # as the files turned out to be
    column_names: tuple[str, ...]  # all that the log has, read or not; dotted where nested
    head: bytes = b""  # the first lines of the first file, if that is text

    @property
    def has_order(self) -> bool:
        """A Spark DataFrame, and a table of a catalog or lake, has no file order."""
        return bool(self.source.unit)

    @property
    def inputs(self) -> list[str]:
        """The paths that an output must not replace."""
        listing = self.source.listing
        return self.source.names if listing.files or listing.version is not None else []

    def clicks(self) -> Blocks:
        """The good rows. Their tally is what `dropped`, `notes` and `summary` take."""
        return self.source.read(self._convert)

    def bad_rows(self) -> Blocks:
        return self.source.bad_rows(self._convert)

    def first_fault(self, way_out: str) -> InputError:
        return self.source.first_fault(self._convert, way_out)

    def check_head(self, way_out: str) -> None:
        """Refuse a log whose first lines are already bad, before the rest is read."""
        if self.head:
            to_clicks(records := self.source.splitters[0](self.head), self.format)
            for at in np.flatnonzero(records.is_bad).tolist():
                (problem, remedy), place = records.explain(at), f"line {records.line[at] + 1}"
                raise InputError(problem, remedy + way_out, self.source.names[0], place)

    def dropped(self, tally: Tally) -> dict[str, int]:
        """The rows that each step of the reader dropped, in order. None has dropped 0."""
        steps = {"Skip bad rows": tally[RowCounts].bad}
        for choice, keeps in self.format.row_rules:
            name = f"{'Keep' if keeps else 'Drop'} rows by {choice.column}"
            steps[name] = tally[EventCounts].by_rule[choice.role]
        steps["Drop events of other types"] = tally[EventCounts].others
        return {name: rows for name, rows in steps.items() if rows}

    def summary(self, tally: Tally) -> InputSummary:
        """Refuses a log that was not read whole, or that spells a value of a setting otherwise."""
        log, values, days = self.format, tally[ValueCounts], tally[DayCounts]
        if choice := log.event_choice:
            self._refuse_misspelt(choice, choice.absent(values), values, "events")
        for rule, keeps in log.row_rules:
            key = f"{'keep_rows' if keeps else 'drop_rows'}.{rule.column}"
            self._refuse_misspelt(rule, _spelt_otherwise(rule, values), values, key)
        if self.source.listing.is_cut_daily and days.early > _STRAY_SHARE * days.rows.total():
            problem = (
                f"its date partitions hold several days each ({counted(days.early, 'row')} came "
                "more than a day after theirs), so the earlier ones may hold rows of the split"
            )
            raise InputError(problem, f"Read them all with {READ_ALL_DAYS}", self.source.path)
        files = Counter(sorted(str(day) for day in self.source.listing.days if day))
        return replace(
            self.source.summary(tally),
            rows_per_day=by_date(days.rows),
            files_per_day=dict(files),
            late_rows=days.late.total(),
            late_per_day=by_date(days.late),
            bad_per_day=by_date(days.bad),
        )

    def notes(self, tally: Tally) -> list[str]:
        """Warnings on skipped files, and on settings that had no effect."""
        log, values, notes = self.format, tally[ValueCounts], self.summary(tally).notes
        for choice in filter(None, [log.event_choice, *(rule for rule, _ in log.row_rules)]):
            absent = (choice.describe_absent(value, values) for value in choice.absent(values))
            notes += [f"{note[0].upper()}{note[1:]}." for note in absent]
        blank = (name for name in log.keep if not tally[EventCounts].filled[name])
        notes += [f"No row has a value in the kept column {quoted(name)}." for name in blank]
        if log.user and "session" in log.model_fields_set:
            session, user = setting("settings.reader.session"), setting("settings.reader.user")
            notes.append(f"{session} has no effect: under {user}, sessions are cut at gaps.")
        if not log.has_times:
            notes.append("The log has no times, so events are taken in file order.")
        return [spell(note) for note in notes]

    def _refuse_misspelt(
        self, choice: Choice, meant: dict[str, str | None], values: ValueCounts, key: str
    ) -> None:
        for absent, near in meant.items():
            if near:
                names = [near if name == absent else name for name in choice.values]
                remedy = f"Use {setting(f'settings.reader.{key}', names)}"
                remedy += f", or leave {quoted(absent)} out"
                raise InputError(choice.describe_absent(absent, values), remedy, self.source.path)

    @property
    def _convert(self) -> Convert:
        zone = self.format.time_zone
        starts = [start_of(day, zone) if day else None for day in self.source.listing.days]
        return partial(to_clicks, log=self.format, day_starts=starts)


def _spelt_otherwise(rule: Choice, values: ValueCounts) -> dict[str, str | None]:
    """Return the log's spelling of each value that a rule names and no row has, if it has one."""
    named = {value.lower() for value in rule.values}
    others = {value for role, value in values.rows if role == rule.role} - named
    meant = {}
    for absent, near in rule.absent(values).items():
        twins = [word for words in _FLAGS if absent.lower() in words for word in words & others]
        # `inactive` is no misspelling of `active`, nor `internal` of `external`.
        is_typo = near is not None and near[:1] == absent[:1].lower()
        meant[absent] = near if is_typo else min(twins, default=None)
    return meant


def open_log(
    engine: Engine, raw: Sequence[str] | Any, log: LogFormat, window: Window | None = None
) -> Log:
    """`raw` is a list of paths, or a table. Partitions outside `window` are not read."""
    if not isinstance(raw, list | tuple):
        return _typed_log(typed_source(open_object(engine, raw, "the log"), log), log)
    path = ", ".join(raw)
    if log.format in ("table", "delta", "iceberg") or path.startswith(CATALOG_PREFIX):
        if len(raw) != 1:
            raise InputError("a log is one table, not several", "Join them in a view", path)
        is_in_catalog = log.format == "table" or path.startswith(CATALOG_PREFIX)
        open_source = catalog_source if is_in_catalog else lake_source
        return _typed_log(open_source(engine, path, log, window), log)
    listing = list_files(engine.storage, raw, window, log.time_zone)
    if log.format in ("parquet", "orc"):
        return _typed_log(typed_source(open_columnar(engine, path, listing, log.format), log), log)
    return _open_text(engine, path, listing, log)


def _typed_log(source: Source, log: LogFormat) -> Log:
    return Log(source, log, source.column_names)


def _open_text(engine: Engine, path: str, listing: Listing, log: LogFormat) -> Log:
    listing, heads = read_heads(engine.storage, listing)
    log = recognised(log, heads[0], listing.files[0].path)
    splitters, title_lines, column_names = [], 0, list[str]()
    for head, file, values in zip(heads, listing.files, listing.partitions, strict=True):
        in_folders = _in_folders(values, head, log, file.path)
        wanted = {role: names for role, names in log.wanted.items() if role not in in_folders}
        split: Splitter = (
            JsonLines(wanted, log.nested) if log.format == "jsonl" else split_sequences
        )
        if log.format == "csv":
            split = delimited = layout(head, log, wanted, file.path)
            title_lines += delimited.title_lines
            header = delimited.preamble[-1:]
            column_names += split_line(header[0], delimited.separator) if header else log.columns
        elif log.format == "jsonl":
            column_names += key_names(head, log.nested)
        column_names += values
        splitters.append(WithConstants(split, in_folders))
    scan = scan_text(engine, listing.files)
    source = Source(engine, path, listing, scan, splitters, "line", title_lines)
    return Log(source, log, tuple(dict.fromkeys(column_names)), b"\n".join(heads[0]))


def _in_folders(
    values: dict[str, str | None], head: list[bytes], log: LogFormat, path: str
) -> dict[str, str | None]:
    """The wanted columns that a text file lacks and its folders' names hold, by role."""
    names = list(values)
    if not (found := find_columns(names, log.wanted, path)):
        return {}
    words = re.findall(r"[\w ]+", b"\n".join(head).decode(errors="replace"))
    own = find_columns(list({*map(plain_name, [*words, *log.columns])}), log.wanted, path)
    return {role: values[names[at]] for role, at in found.items() if role not in own}
