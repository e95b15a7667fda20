"""A count of some things, with the first few by name for a message."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core.text import printable

_SHOWN = 5


@dataclass(frozen=True)
class Names:
    """Short names come first, as small numbers do, however the things were spread over blocks."""

    count: int = 0
    first: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: pa.Array) -> "Names":
        if not len(names):
            return cls()
        text = pc.unique(names.cast(pa.string()))
        table = pa.table({"length": pc.utf8_length(text), "text": text})
        order = pc.select_k_unstable(
            table, _SHOWN + 1, [("length", "ascending"), ("text", "ascending")]
        )
        return cls(len(names), tuple(text.take(order).to_pylist()))

    def __add__(self, other: "Names") -> "Names":
        names = sorted({*self.first, *other.first}, key=lambda name: (len(name), name))
        return Names(self.count + other.count, tuple(names[: _SHOWN + 1]))

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        shown = ", ".join(map(printable, self.first[:_SHOWN]))
        return f"{shown}, ..." if len(self.first) > _SHOWN else shown
