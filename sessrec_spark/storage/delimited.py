"""Lines of CSV and its kin, split into fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark import ragged
from sessrec_spark.storage.records import Records, quoted
from sessrec_spark.storage.text import Header, split_line

_REMEDY = "Correct the line: each record takes one line, and a field with a separator needs quotes"


@dataclass(frozen=True)
class Delimited:
    separator: str
    width: int
    positions: dict[str, int]
    preamble: tuple[bytes, ...] = ()  # the header, and the title above it

    def split(self, lines: pa.Array) -> Records:
        line = np.flatnonzero(~self._is_ignored(lines))
        ignored = len(lines) - len(line)
        lines = lines.take(line) if ignored else lines
        parts = self._parts(lines)
        widths = ragged.lengths(parts)
        is_misfit = widths != self.width
        starts, cells = ragged.offsets(widths)[:-1], ragged.flat(parts)
        fields = {
            column: _trim(cells.take(pa.array(starts + position, mask=is_misfit)))
            for column, position in self.positions.items()
        }

        def describe(at: int) -> str:
            found = f"{widths[at]} fields where {self.width} belong"
            return (
                f"{found if widths[at] else 'a quote is never closed'}: {quoted(lines[at].as_py())}"
            )

        records = Records(fields, line, ignored)
        records.reject(is_misfit, describe, _REMEDY)
        return records

    def _is_ignored(self, lines: pa.Array) -> ragged.Mask:
        blank = f'^[ \t"{re.escape(self.separator)}]*$'
        is_ignored = pc.match_substring_regex(lines, blank)
        for text in self.preamble:
            is_ignored = pc.or_(is_ignored, pc.equal(lines, text))
        return ragged.as_mask(is_ignored)

    def _parts(self, lines: pa.Array) -> pa.ListArray:
        if not _holds(lines, b'"'):
            return pc.split_pattern(lines, self.separator)
        return pa.array(
            map(self._unquote, lines.to_pylist()), pa.list_(pa.binary()), size=len(lines)
        )

    def _unquote(self, line: bytes) -> list[bytes]:
        # A field that opens a quote and never closes it swallows this mark.
        *fields, mark = split_line(line + f"{self.separator}$".encode(), self.separator)
        return [field.encode(errors="surrogateescape") for field in fields] if mark == "$" else []


def _holds(values: pa.Array, byte: bytes) -> bool:
    """Whether the byte may be in any value: one scan of their buffer, not a test of each."""
    content = values.buffers()[2]
    return content is not None and bool((np.frombuffer(content, np.uint8) == byte[0]).any())


def _trim(cells: pa.Array) -> pa.Array:
    if not _holds(cells, b" ") and not _holds(cells, b"\t"):
        return cells
    return pc.ascii_trim(cells.view(pa.string()), " \t").view(pa.binary())


def preamble(head: Sequence[bytes], header: Header) -> tuple[bytes, ...]:
    """The header's line, and the title above it."""
    above = [line for line in head[: header.line] if not _is_record(line, header)]
    return (*above, head[header.line])


def _is_record(line: bytes, header: Header) -> bool:
    """Whether a line above the header looks like data, which must not be dropped as a title."""
    fields = [field for field in split_line(line, header.separator) if field]
    is_full = len(fields) == len(header.names)
    return len(fields) >= 3 and any((one[0] if is_full else one).isdigit() for one in fields)
