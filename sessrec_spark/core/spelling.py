"""Settings in messages, spelled the way that the reader types them.

The library writes `setting("missing", "miss")`. Python's user reads `missing="miss"`, the command
line's reads `--missing miss`, and a run file's reads `missing = "miss"`.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Value = str | int | float | bool | list[str] | None  # None names the setting alone
Speller = Callable[[str, Value], str]

_MARKED = re.compile("\ue000([^\ue000]*?)\ue001")  # private-use characters


def setting(name: str, value: Value = None) -> str:
    """A setting for use inside a message, under the name that the Python API gives it.

    A protocol's field is `settings.reader.ids`, and a model's parameter `parameters.k`. A function
    of the API, which the shell knows as a command, is `prepare()`.
    """
    return f"\ue000{json.dumps([name, value])}\ue001"


def as_argument(name: str, value: Value) -> str:
    argument, _, key = name.partition(".")
    if value is None:
        return f"{argument}[{json.dumps(key)}]" if key else name
    shown = str(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
    return f"{argument}={{{json.dumps(key)}: {shown}}}" if key else f"{name}={shown}"


_speller: ContextVar[Speller] = ContextVar("speller", default=as_argument)


def spell(message: str) -> str:
    def spelled(found: re.Match[str]) -> str:
        try:
            name, value = json.loads(found[1])
        except (ValueError, TypeError):  # a user's own text holds the marks
            return found[0]
        return _speller.get()(str(name), value)

    return _MARKED.sub(spelled, message)


@contextmanager
def spelled_by(speller: Speller) -> Iterator[None]:
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)
