"""Finding a protocol by name or by file, and resolving what it extends."""

from collections.abc import Mapping
from importlib import resources
from typing import Any

from sessrec_spark.errors import InputError
from sessrec_spark.protocols.definition import Protocol
from sessrec_spark.settings import merge, parse_toml, suggest, validate
from sessrec_spark.storage.filesystem import Storage, name_of

_BUILTIN = resources.files("sessrec_spark.protocols") / "builtin"


def builtin_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUILTIN.iterdir() if file.is_file())


def builtin_text(name: str) -> str:
    if name not in builtin_names():
        problem = f"there is no built-in protocol {name!r} ({suggest(name, builtin_names())})"
        raise InputError(problem, "Give a name from sessrec protocols, or a path ending in .toml")
    return (_BUILTIN / f"{name}.toml").read_text(encoding="utf-8")


def builtin(name: str) -> Protocol:
    return validate(Protocol, builtin_settings(name), name)


def builtin_settings(name: str) -> dict[str, Any]:
    return _resolve(parse_toml(builtin_text(name).encode(), name), name)


def is_file(reference: str) -> bool:
    return reference.lower().endswith(".toml")


def load_protocol(storage: Storage, reference: str, changes: Mapping[str, Any]) -> Protocol:
    """A built-in protocol or a TOML file, with `changes` laid over it."""
    if is_file(reference):
        stem = name_of(reference)[: -len(".toml")]
        settings = _resolve(parse_toml(storage.read_bytes(reference), reference), stem)
    else:
        settings = builtin_settings(reference)
    return validate(Protocol, _overlay(settings, changes), reference)


def _resolve(settings: dict[str, Any], name: str) -> dict[str, Any]:
    base = settings.pop("extends", None)
    inherited = builtin_settings(str(base)) if base is not None else {}
    return _overlay(inherited | {"name": name, "description": ""}, settings)


def _overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over `base`, less the inherited keys that would contradict them."""
    merged = merge(base, changes)
    if isinstance(split := changes.get("split"), dict):
        outdated = {"test_seconds"} if "test_days" in split else set()
        if split.get("by", kind := base.get("split", {}).get("by")) != kind:
            outdated |= {"test_share", "test_from", "test_until", "train_days"}
        stale = outdated - split.keys()
        merged["split"] = {key: value for key, value in merged["split"].items() if key not in stale}
    return merged
