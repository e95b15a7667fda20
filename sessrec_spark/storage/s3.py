"""Reaching S3, and reading an output there while it is being put in place (see commits.py)."""

import os
import time
from collections.abc import Iterable
from functools import cache

from pyarrow import fs

from sessrec_spark.core.errors import InputError

# For this long, a folder that had no commit file is taken to have none still.
TRUSTED_SECONDS = 0.5

_without_commit: dict[str, float] = {}  # when each was last seen so


def bucket_of(path: str) -> tuple[fs.FileSystem, str]:
    """The file system of an s3:// path, set up from AWS's usual variables, and the key in it."""
    key = path.partition("://")[2].rstrip("/")
    bucket = key.partition("/")[0]
    if "@" in bucket:
        remedy = "Take them out, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        raise InputError("an s3:// path holds credentials", remedy)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return _connect(bucket, endpoint, region), key


@cache
def _connect(bucket: str, endpoint: str | None, region: str | None) -> fs.FileSystem:
    region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket))
    if endpoint:
        # Sail's own reader would otherwise ask Amazon for the region, and refuse plain HTTP.
        os.environ.setdefault("AWS_REGION", region)
        os.environ.setdefault("AWS_ALLOW_HTTP", str(endpoint.startswith("http://")).lower())
    return fs.S3FileSystem(region=region, endpoint_override=endpoint)


def commit_file(folder: str) -> str:
    """While this file exists, it names the folder that holds the content of `folder`."""
    parent, _, name = folder.rpartition("/")
    return f"{parent}/.{name}.commit"


def committed_key(system: fs.FileSystem, key: str) -> str:
    """Where the content of `key` is, which is elsewhere while a folder above it is replaced."""
    folder, *names = key.split("/")
    for name in names:
        folder += f"/{name}"
        if time.monotonic() - _without_commit.get(folder, -TRUSTED_SECONDS) < TRUSTED_SECONDS:
            continue
        asked = time.monotonic()
        try:
            with system.open_input_stream(commit_file(folder)) as content:
                folder = content.read().decode().removeprefix("s3://")
        except OSError:  # it is absent, or above the keys that we may read
            _without_commit[folder] = asked
    return folder


def note_listing(keys: Iterable[str]) -> None:
    """A folder's listing shows which of its children have no commit file, without a call each."""
    listed = set(keys)
    plain = [key for key in listed if commit_file(key) not in listed]
    _without_commit.update(dict.fromkeys(plain, time.monotonic()))
