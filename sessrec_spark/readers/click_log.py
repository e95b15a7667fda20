"""An open log: its typed clicks, and the account of what was read."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting, spell
from sessrec_spark.core.tally import Tally
from sessrec_spark.engine.blocks import Blocks
from sessrec_spark.readers.clicks import DayCounts, EventCounts, to_clicks
from sessrec_spark.readers.listing import READ_ALL_DAYS
from sessrec_spark.readers.log_format import LogFormat
from sessrec_spark.readers.partitions import start_of
from sessrec_spark.readers.selection import Choice, ValueCounts
from sessrec_spark.readers.sources import Convert, RowCounts, Source
from sessrec_spark.readers.summary import InputSummary, by_date, counted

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
