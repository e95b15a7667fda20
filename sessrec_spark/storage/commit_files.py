"""Reading an output in an object store while it is being put in place (see commits.py)."""

import re
import time
from collections.abc import Iterable
from typing import Any

# For this long, a folder that had no commit file is taken to have none still.
TRUSTED_SECONDS = 0.5

_DENIED = re.compile(r"access.?denied|forbidden|not authorized|authorization|: 403\b", re.I)
_without_commit: dict[str, float] = {}  # when each was last seen so


def commit_file(folder: str) -> str:
    """Return the file that, while it exists, names the folder with the content of `folder`."""
    parent, _, name = folder.rpartition("/")
    return f"{parent}/.{name}.commit"


def committed_path(system: Any, path: str) -> str:
    """Return where the content of `path` is: elsewhere, while a folder above it is replaced.

    `path` is in the terms of `system`, and so starts with a bucket or with a scheme.
    """
    scheme = re.match(r"(\w+://)?", path)[0]  # type: ignore[index]
    folder, *names = path.removeprefix(scheme).rstrip("/").split("/")
    folder = scheme + folder
    for name in names:
        folder += f"/{name}"
        if time.monotonic() - _without_commit.get(folder, -TRUSTED_SECONDS) < TRUSTED_SECONDS:
            continue
        asked = time.monotonic()
        try:
            with system.open_input_file(commit_file(folder)) as content:
                folder = scheme + content.read().decode().partition("://")[2]
        except OSError as error:
            # We may have no right to the keys above our own. Any other failure may hide a commit.
            if not isinstance(error, FileNotFoundError) and not _DENIED.search(str(error)):
                raise
            _without_commit[folder] = asked
    return folder


def note_listing(paths: Iterable[str]) -> None:
    """Learn from a folder's listing which children have no commit file, without a call for each."""
    listed = set(paths)
    plain = [path for path in listed if commit_file(path) not in listed]
    _without_commit.update(dict.fromkeys(plain, time.monotonic()))
