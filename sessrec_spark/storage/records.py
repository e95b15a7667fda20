"""A run of a file's records, split into fields, and what is wrong with each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sessrec_spark.ragged import Integers, Mask


@dataclass(frozen=True)
class Fault:
    where: Mask
    describe: Callable[[int], str]
    remedy: str


@dataclass
class Records:
    fields: dict[str, pa.Array]
    line: Integers  # the input row that each record came from; a JSON line may hold many
    ignored: int = 0  # blank lines, headers and titles
    faults: list[Fault] = field(default_factory=list)

    def reject(self, where: Mask, describe: Callable[[int], str], remedy: str) -> None:
        if where.any():
            self.faults.append(Fault(where, describe, remedy))

    @property
    def is_bad(self) -> Mask:
        bad = np.zeros(len(self.line), bool)
        for fault in self.faults:
            bad |= fault.where
        return bad

    def explain(self, index: int) -> tuple[str, str]:
        """The first problem found in a bad record, and its remedy."""
        fault = next(fault for fault in self.faults if fault.where[index])
        return fault.describe(index), fault.remedy


def quoted(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def as_text(raw: pa.Array) -> pa.Array:
    """Bytes that are not UTF-8 become null: replacing them could merge two ids."""
    with suppress(pa.ArrowInvalid):
        return raw.cast(pa.string())
    decoded = ((value, value and value.decode(errors="replace")) for value in raw.to_pylist())
    exact = [text if text and text.encode() == value else None for value, text in decoded]
    return pa.array(exact, pa.string())
