"""The failures that a user can act on. Anything else is a bug, and keeps its traceback."""

from sessrec_spark.core.printable import printable, printable_lines
from sessrec_spark.core.spelling import spell


class InputError(Exception):
    """A fault in a file or an argument that its owner can fix. Commands exit with 2."""

    def __init__(
        self, problem: str, remedy: str, path: str | None = None, place: str | None = None
    ) -> None:
        # `args` keeps the settings unspelled, so that a worker's error is spelled by the driver.
        super().__init__(problem, remedy, path, place)
        self.problem, self.remedy = spell(problem), spell(remedy)
        self.path, self.place = path, place

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self.args

    def __str__(self) -> str:
        where = ", ".join(part for part in (self.path, self.place) if part)
        message = printable_lines(f"{self.problem}. {self.remedy}.")
        return f"{printable(where)}: {message}" if where else message


class GateFailed(Exception):
    """A quality gate did not hold; the report is written. Commands exit with 3."""


def exit_code(error: BaseException) -> int:
    """An `OSError` that names a file is bad input too: a path, a permission or a full disk."""
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.filename):
        return 2
    return 3 if isinstance(error, GateFailed) else 1


def quoted(value: object) -> str:
    """A user's value for a message: in quotes, and short."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")
