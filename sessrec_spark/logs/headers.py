"""Which of a delimited log's fields are the protocol's columns."""

from collections.abc import Sequence

from sessrec_spark.errors import InputError
from sessrec_spark.log_format import LogFormat
from sessrec_spark.storage.delimited import Delimited, preamble
from sessrec_spark.storage.records import quoted
from sessrec_spark.storage.text import SEPARATORS, find_columns, find_header, split_line


def recognise(head: Sequence[bytes], log: LogFormat, path: str) -> Delimited:
    """A file's layout: by its header if it has one, otherwise by the protocol's `columns`."""
    separators = [log.separator] if log.separator else SEPARATORS
    header = find_header(head, log.wanted, path, separators)
    if header and len(header.positions) == len(log.wanted):
        top = preamble(head, header)
        return Delimited(header.separator, len(header.names), header.positions, top)
    hint = f"{log.wrong_file_hint}. " if log.wrong_file_hint else ""
    remedy = f"{hint}Check that this is the protocol's file, or describe it in a [reader] table"
    if header:
        absent = [names[0] for key, names in log.wanted.items() if key not in header.positions]
        problem = f"the header has no column {' or '.join(absent)}: {quoted(head[header.line])}"
        raise InputError(problem, remedy, path, f"line {header.line + 1}")
    filled = [(number, line) for number, line in enumerate(head, start=1) if line.strip()]
    if not filled:
        raise InputError("the file is empty, or begins with blank lines only", remedy, path)
    for separator in separators if log.columns else ():
        if any(len(split_line(line, separator)) == len(log.columns) for _, line in filled):
            positions = find_columns(log.columns, log.wanted, path)
            return Delimited(separator, len(log.columns), positions)
    expected = f"a header with {', '.join(names[0] for names in log.wanted.values())}"
    if log.columns:
        expected = f"{len(log.columns)} fields ({', '.join(log.columns)}), or {expected}"
    number, line = filled[0]
    width = max(len(split_line(line, separator)) for separator in separators)
    problem = f"expected {expected}, but found {width} fields: {quoted(line)}"
    raise InputError(problem, remedy, path, f"line {number}")
