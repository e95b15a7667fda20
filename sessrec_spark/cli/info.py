"""`sessrec info` and `sessrec protocols`, and what `prepare` and `import` print."""

import re
from contextlib import ExitStack

import tomli_w

from sessrec_spark.cli import describe
from sessrec_spark.core import console
from sessrec_spark.core.errors import InputError
from sessrec_spark.datasets.manifest import read_manifest
from sessrec_spark.protocols.library import builtin, builtin_names, builtin_settings, builtin_text
from sessrec_spark.storage.files import Storage, join


def info(storage: Storage, path: str, *, in_full: bool = True) -> None:
    manifest = read_manifest(storage, path)
    describe.show_steps(manifest)
    if manifest.kind == "collection":
        folds = {child: read_manifest(storage, join(path, child)) for child in manifest.children}
        describe.show_folds(manifest, folds)
    else:
        describe.show_counts(manifest)
    if (share := manifest.future_share) is not None:
        console.show(f"Train clicks later than the first test target: {share:.1%}\n")
    if in_full:
        if manifest.kind != "collection":
            describe.show_profile(manifest)
        describe.show_origin(manifest)
        for note in manifest.notes:
            console.show(note + "\n")
        _show_checks(path)


def _show_checks(path: str) -> None:
    """The one part that reads the clicks. The rest is of use where no engine can start."""
    from sessrec_spark.datasets.fairness import check
    from sessrec_spark.datasets.store import open_dataset
    from sessrec_spark.engine.session import running

    with ExitStack() as stack:
        try:
            engine = stack.enter_context(running([path]))
        except InputError as error:
            console.warn(f"Whether the dataset is a fair test was not checked: {error}")
            return
        checks = check(engine, open_dataset(engine.storage, path))
    console.show("Is this dataset a fair test?")
    for name, sentence in checks.items():
        console.show(f"- {name}: {sentence}")


def list_protocols() -> None:
    rows = [[name, builtin(name).description] for name in builtin_names()]
    console.show_table(["Protocol", "Description"], rows, labels=2)


def print_protocol(name: str) -> None:
    """The protocol as a whole TOML file, with what it extends filled in, and its remarks."""
    text = builtin_text(name)
    if base := re.search(r'^extends = "(.+)"', text, re.MULTILINE):
        remarks = re.findall(r"^# .*", builtin_text(base[1]) + text, re.MULTILINE)
        settings = {key: value for key, value in builtin_settings(name).items() if key != "name"}
        text = "\n".join([*remarks, tomli_w.dumps(settings)])
    console.show(text.rstrip())
