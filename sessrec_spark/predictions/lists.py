"""A ranked list in one cell of text, or across columns, as an array."""

import ast
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import ragged
from sessrec_spark.core.errors import InputError, quoted
from sessrec_spark.core.spelling import setting
from sessrec_spark.engine.blocks import Block
from sessrec_spark.predictions.values import is_text, read_text, renest, sizes_of
from sessrec_spark.readers.records import Records, as_text
from sessrec_spark.readers.tables import Table
from sessrec_spark.readers.text import plain_name

WIDE_ITEM = r"(|item|itemid|rec|reco|recommendation|pred|prediction|top|rank)(\d+)"
WIDE_SCORE = r"(score)(\d+)"

_SEPARATORS = (",", ";", "|", "\t")
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_SCALAR = rf"(?:np|numpy)\.\w+\(({_STRING}|[^)]*)\)"
_LITERAL = r"(?s)^(\[.*\]|\(.*\))$"
# Postgres writes no space after a comma. Python does, and its braces are a set, which has no order.
_POSTGRES_ENTRY = r"""(?:"(?:[^"\\]|\\.)*"|[^\s"'{},][^\s"{},]*)"""
_OTHER_LITERALS = (
    rf"^\{{((?:{_POSTGRES_ENTRY}(?:,{_POSTGRES_ENTRY})*)?)\}}$",
    r"(?s)^c\((.*)\)$",  # R
    r"^(?:character|integer|numeric)\(0\)()$",
    rf"^((?:{_STRING})(?:[\s,]+(?:{_STRING}))+)$",  # quoted ids without brackets
)
# A list that is cut off, nested or without order, or some object as it prints itself.
_UNREADABLE = (
    r"^([\[({]|(c|Row|array|tensor|[lL]ist|(frozen)?set|dict_keys"
    r"|Array|WrappedArray|ArraySeq|ArrayBuffer|Seq|Vector)\(|(?i:array)\["
    r"""|[^()\[\]'"]*[)\]][\s,;|]*[(\[])"""  # the inside of (a, 0.9), (b, 0.5)
)
# Ids and scores in turn, as in a 0.9 b 0.5.
_ALTERNATING = r"^([^\s,;|.]+[\s,;|]+-?0\.\d+([eE][+-]?\d+)?([\s,;|]+|$))+$"
_UNREAD = "..."  # NumPy prints this for the entries that it leaves out
_BEFORE_COMMA = re.compile(rf"""\s*({_STRING}|[^,'"\s][^,]*?|)\s*,""")
_BEFORE_SPACE = re.compile(rf"""({_STRING}|[^'"\s]\S*)\s+""")
_NULLS = ("None", "null", "NULL", "nan", "NaN", "NA", "<NA>")


def wide_columns(table: Table, pattern: str) -> list[str]:
    """The columns named like item_1, item_2..., by their numbers."""
    matches = ((re.fullmatch(pattern, plain_name(name)), name) for name in table.schema.names)
    found = sorted((int(match[2]), match[1], name) for match, name in matches if match)
    numbers, names = [number for number, _, _ in found], [name for _, _, name in found]
    is_run = numbers in (list(range(len(found))), list(range(1, len(found) + 1)))
    if not is_run or len({stem for _, stem, _ in found}) > 1:
        problem = f"the numbered columns {', '.join(names)} are not one run from 0 or 1"
        raise InputError(problem, "Keep one column for each rank", table.path)
    return names


def across(cells: Sequence[pa.Array]) -> pa.ListArray:
    """A short list leaves its last columns empty; an empty one before its end stays a null."""
    kinds = {cell.type for cell in cells} - {pa.null()}
    kind = pa.int64() if all(map(pa.types.is_integer, kinds)) else pa.float64()
    kind = pa.binary() if pa.binary() in kinds else pa.string() if pa.string() in kinds else kind
    width, rows = len(cells), len(cells[0])
    stacked = pa.concat_arrays([cell.cast(kind, safe=False) for cell in cells])
    flat = stacked.take(np.arange(width * rows).reshape(width, rows).T.ravel())
    is_empty = flat.is_null(nan_is_null=True)
    if is_text(kind):
        is_empty = pc.or_(is_empty, pc.is_in(flat, pa.array(["", "NaN", "nan"], kind)))
    sizes = (~ragged.as_mask(is_empty).reshape(rows, width) * np.arange(1, width + 1)).max(axis=1)
    is_listed = (np.arange(width) < sizes[:, None]).ravel()
    return ragged.nest(pc.if_else(is_empty, None, flat).filter(is_listed), sizes)


def split_cells(
    records: Records, raw: pa.Array, separator: str | None, *, numbers: bool
) -> pa.Array:
    """Read delimited strings, or list literals as Python, NumPy, JSON, Postgres or R does."""
    cells = read_text(records, raw)
    text = pc.utf8_trim_whitespace(cells)
    if numbers and separator is None and not _holds(text, b"[](){},;|'\"."):
        return _without_blanks(pc.ascii_split_whitespace(text), text)
    if _holds(text, b"("):
        text = pc.replace_substring_regex(text, _NUMPY_SCALAR, r"\1")
    text = _in_brackets(text)
    is_literal = pc.match_substring_regex(text, _LITERAL)
    inner = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, 1, -1))
    inside = pc.if_else(is_literal, pc.utf8_rtrim(inner, ", "), text)
    if numbers:
        between = _escaped(separator) if separator else r"\s*[,;|]\s*|\s+"
        parts = pc.split_pattern_regex(pc.replace_substring_regex(inside, "['\"]", ""), between)
    else:
        plain = pc.split_pattern_regex(inside, rf"\s*{_escaped(separator or ' ')}\s*")
        literals = map(_text_literal, pc.if_else(is_literal, inside, None).to_pylist())
        parts = pc.if_else(is_literal, pa.array(literals, plain.type, size=len(plain)), plain)
    parts = _without_blanks(parts, inside)
    has_hole = ragged.as_mask(pc.equal(parts.flatten(), _UNREAD))
    is_unread = ragged.count_each(has_hole, sizes_of(parts)) > 0
    is_unread |= ragged.as_mask(pc.match_substring_regex(inside, _UNREADABLE))
    if not numbers:
        is_unread |= ragged.as_mask(pc.match_substring_regex(inside, _ALTERNATING))
    records.reject(
        is_unread,
        lambda at: f"{quoted(cells[at].as_py())} is not a whole list of plain ids",
        "Write it like 4 8 15 or [4, 8, 15], best first",
    )
    return parts


def find_separator(table: Table, column: str) -> str:
    """What stands between text ids, which may themselves hold spaces or punctuation."""

    def used(records: Records) -> Block:
        text = _in_brackets(pc.utf8_trim_whitespace(as_text(records.fields["cells"])))
        plain = text.filter(pc.invert(pc.match_substring_regex(text, _LITERAL)))
        found = [one for one in _SEPARATORS if pc.any(pc.match_substring(plain, one)).as_py()]
        return Block(pa.table({"used": pa.array(found, pa.string())}))

    blocks = table.select({"cells": column}).read(used)
    seen = {one for found in blocks.collect(lambda b: b.rows["used"].to_pylist()) for one in found}
    if len(seen) > 1:
        problem = f"its lists hold both {' and '.join(map(repr, sorted(seen)))}"
        raise InputError(
            problem, f"Say which parts the ids with {setting('list_separator')}", table.path
        )
    return seen.pop() if seen else " "


def _in_brackets(text: pa.Array) -> pa.Array:
    """Rewrite the lists of Postgres and R as [a, b]."""
    for pattern in _OTHER_LITERALS if _holds(text, b"{('\"") else ():
        text = pc.replace_substring_regex(text, pattern, r"[\1]")
    return text


def _text_literal(inside: str | None) -> list[str] | None:
    """Return the text ids between a list's brackets, with "" for a null."""
    if inside is None:
        return None
    rest, count = _BEFORE_COMMA.subn("", f"{inside},")
    if count > 1 and not rest:
        entries = _BEFORE_COMMA.findall(f"{inside},")
    elif not _BEFORE_SPACE.sub("", f"{inside} "):
        entries = _BEFORE_SPACE.findall(f"{inside} ")
    else:
        return [_UNREAD]
    bare = [one for one in entries if not one.startswith(("'", '"')) and one not in _NULLS]
    if bare and inside.startswith("'"):  # such as ['a', 0.9]
        return [_UNREAD]
    try:
        return list(map(_unquoted, entries))
    except (ValueError, SyntaxError):
        return [_UNREAD]


def _unquoted(entry: str) -> str:
    if not entry.startswith(("'", '"')):
        return "" if entry in _NULLS else entry
    if "\\" not in entry:
        return entry[1:-1]
    # JSON writes a rare character as two halves.
    return ast.literal_eval(entry).encode("utf-16", "surrogatepass").decode("utf-16")


def _without_blanks(parts: pa.Array, text: pa.Array) -> pa.Array:
    """Splitting an empty cell gives one empty id, where there is none."""
    is_blank = pc.equal(text, "")
    if pc.any(is_blank).as_py():
        parts = pc.if_else(is_blank, pa.scalar([], parts.type), parts)
    return renest(parts.flatten(), parts)


def _holds(text: pa.Array, characters: bytes) -> bool:
    """Whether any may be in any value: a scan of their buffer, not a test of each."""
    content = bytes(text.buffers()[2] or b"")
    return any(character in content for character in characters)


def _escaped(separator: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in separator)
