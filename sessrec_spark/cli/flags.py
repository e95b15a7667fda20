"""The library's settings, spelled as flags."""

import json
import shlex

from sessrec_spark.core.spelling import Value
from sessrec_spark.core.text import printable

# Where a flag is not its argument's name with dashes.
_FLAGS = {"settings": "set", "parameters": "param", "columns": "column", "ks": "k"}
_FLAGS |= {"models": "model", "variables": "var", "import_split": "import"}


def as_flag(name: str, value: Value) -> str:
    argument, _, key = name.removesuffix("()").partition(".")
    word = _FLAGS.get(argument, argument).replace("_", "-")
    if name.endswith("()"):
        return f"sessrec {word}"
    if value is None or (value is True and not key):
        return f"--{word} {key}".strip()
    text = value if isinstance(value, str) else json.dumps(value)
    between = ":" if argument == "columns" else "="
    return f"--{word} {_for_shell(key + between + text if key else text)}"


def _for_shell(text: str) -> str:
    """Quote a value. A tab or another control character is written in the shell's $'...'."""
    if printable(text) == text:
        return shlex.quote(text)
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{printable(escaped)}'"
