"""A dataset as the files that the papers' code loads: SR-GNN's, GRU4Rec's and RecBole's."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sessrec_spark.core import columns as col
from sessrec_spark.core import console, ragged
from sessrec_spark.core.errors import InputError
from sessrec_spark.core.ragged import Integers
from sessrec_spark.core.spelling import setting
from sessrec_spark.datasets import sessions as ses
from sessrec_spark.datasets.exporting.sides import ExportedSide
from sessrec_spark.datasets.pickles import dump_lists
from sessrec_spark.datasets.store import Dataset

_USE_SRGNN = setting("format", "srgnn")
_TIME_STEP = 10  # microseconds; far more than is lost when seconds since 1970 are read as floats
# RecBole splits a prefix at spaces, and reads its files with pandas, for which these are blanks.
_NO_TOKEN = r"\s|^(|NA|N/A|n/a|#N/A|<NA>|-?NaN|-?nan|NULL|null|None|\[PAD\])$"
_RECBOLE_YAML = """\
# Give RecBole this file as --config_files, and the name of its folder as --dataset.
data_path: .  # the folder's parent
benchmark_filename: [{parts}]
USER_ID_FIELD: session_id
ITEM_ID_FIELD: item_id
load_col:
  inter: [session_id, item_id_list, item_id]
alias_of_item_id: [item_id_list]
MAX_ITEM_LIST_LENGTH: {longest}
train_neg_sample_args: ~
metrics: [Hit, MRR, NDCG]
topk: [{k}]
valid_metric: MRR@{k}
"""
_RECBOLE_UNVALIDATED = "eval_step: 0  # there is no validation split, so nothing stops training\n"


def _sides(dataset: Dataset, train_name: str) -> dict[str, ExportedSide]:
    """By file name. The validation split's two have the names that GRU4Rec gave them."""
    sides = {train_name: ExportedSide(dataset, "train"), "test": ExportedSide(dataset, "test")}
    if validation := dataset.validation:
        sides["train_tr"] = ExportedSide(validation, "train")
        sides["train_valid"] = ExportedSide(validation, "test")
    return sides


def write_srgnn(dataset: Dataset, folder: Path) -> None:
    item_ids = ragged.whole(dataset.numbering[col.ITEM_ID])
    if unseen := len(dataset.all_items) - dataset.counts.items:
        console.warn(f"{unseen:,} test items are not in train; they get the last numbers.")

    def number(items: pa.Array | pa.ChunkedArray) -> pa.Array:
        return ragged.whole(pc.add(pc.index_in(items, item_ids), 1))

    sides = _sides(dataset, "train")
    for name, side in sides.items():
        with (folder / f"{name}.txt").open("wb") as file:
            prefixes = (rows[col.PREFIX].to_pylist() for rows in side.examples(number))
            targets = (rows[col.TARGET].to_pylist() for rows in side.examples(number))
            dump_lists(file, prefixes, targets)
    with (folder / "all_train_seq.txt").open("wb") as file:
        dump_lists(file, (rows[ses.ITEMS].to_pylist() for rows in sides["train"].sessions(number)))
    numbers = {col.ITEM_ID: item_ids.to_pandas(), col.ITEM_INDEX: np.arange(1, len(item_ids) + 1)}
    _write_table(folder / "item_map.tsv", list(numbers), [pd.DataFrame(numbers)])


def write_gru4rec(dataset: Dataset, folder: Path) -> None:
    sides = _sides(dataset, "train_full")
    for side in sides.values():
        _require_every_click_tested(side.dataset)
    header = ["SessionId", "ItemId", "Time"]
    renumbers = not all(_fit_int32(rows) for side in sides.values() for rows in side.clicks())
    if renumbers:
        header.append("OriginalSessionId")
        console.warn(
            "GRU4Rec reads session ids as 32-bit integers, so the sessions are numbered in order. "
            "Their own ids are in the column OriginalSessionId."
        )
    for name, side in sides.items():
        first = side.dataset.counts.train_sessions if side.name == "test" else 0
        parts = (_gru4rec_rows(clicks, first if renumbers else None) for clicks in side.clicks())
        _write_table(folder / f"{name}.tsv", header, parts)


def write_recbole(dataset: Dataset, folder: Path) -> None:
    """RecBole's benchmark files. Its train file must not hold the validation examples."""
    validation, longest = dataset.validation, 1
    sides = {"train": ExportedSide(validation or dataset, "train")}
    sides |= {"valid": ExportedSide(validation, "test")} if validation else {}
    sides["test"] = ExportedSide(dataset, "test")
    header = ["session_id:token", "item_id_list:token_seq", "item_id:token"]

    def inter_rows(side: ExportedSide) -> Iterator[pd.DataFrame]:
        """RecBole takes each row for a user of its own, so the id column holds the row's number."""
        nonlocal longest
        written = 0
        for rows in side.examples(_as_tokens):
            ids, prefixes = np.arange(len(rows)) + written, pc.binary_join(rows[col.PREFIX], " ")
            yield pa.table([ids, prefixes, rows[col.TARGET]], header).to_pandas()
            written += len(rows)
            longest = ragged.lengths(rows[col.PREFIX]).max(initial=longest)

    for name, side in sides.items():
        _write_table(folder / f"{folder.name}.{name}.inter", header, inter_rows(side))
    settings = _RECBOLE_YAML.format(
        parts="train, valid, test" if validation else "train, train, test",  # it insists on three
        longest=longest,
        k=min(20, dataset.counts.items),
    )
    settings += "" if validation else _RECBOLE_UNVALIDATED
    (folder / f"{folder.name}.yaml").write_text(settings, encoding="utf-8")


WRITERS = {"srgnn": write_srgnn, "gru4rec": write_gru4rec, "recbole": write_recbole}


def _require_every_click_tested(dataset: Dataset) -> None:
    counts = dataset.counts
    if (theirs := counts.test_clicks - counts.test_sessions) != counts.test_examples:
        problem = (
            f"GRU4Rec's files hold whole sessions, so its evaluator would score {theirs:,} "
            f"examples where the dataset has {counts.test_examples:,}"
        )
        remedy = f"Use {_USE_SRGNN} or recbole, whose files hold the examples themselves"
        raise InputError(problem, remedy, dataset.path)


def _fit_int32(clicks: pa.Table) -> bool:
    """Whether the session ids come back as they are from 32-bit integers."""
    ids = clicks[col.SESSION_ID]
    try:
        return ids.cast(pa.int32()).cast(ids.type).equals(ids)
    except pa.ArrowInvalid:
        return False


def _gru4rec_rows(clicks: pa.Table, first_number: int | None) -> pd.DataFrame:
    times, indexes = clicks[col.TIME].cast(pa.int64()), clicks[col.SESSION_INDEX].to_numpy()
    if times.null_count:  # the code needs some time, to order sessions and their clicks by
        seconds = indexes * 1000.0 + clicks[col.POSITION].to_numpy()
    else:
        seconds = _strictly_rising(times.to_numpy(), indexes) / 1e6
    rows = clicks.select([col.SESSION_ID, col.ITEM_ID]).to_pandas().assign(time=seconds)
    if first_number is None:
        return rows
    return rows.assign(original=rows[col.SESSION_ID], **{col.SESSION_ID: indexes + first_number})


def _strictly_rising(times: Integers, sessions: Integers) -> Integers:
    """Move each click that is not later than the one before it, since GRU4Rec sorts by time."""
    steps = np.arange(len(times)) * _TIME_STEP
    return pd.Series(times - steps).groupby(sessions).cummax().to_numpy() + steps


def _as_tokens(items: pa.Array | pa.ChunkedArray) -> pa.Array:
    tokens = ragged.whole(items.cast(pa.string()))
    for token in tokens.filter(pc.match_substring_regex(tokens, _NO_TOKEN))[:1].to_pylist():
        problem = f"RecBole would take the item id {token!r} for none, or split it at a space"
        raise InputError(problem, f"Use {_USE_SRGNN}, which numbers the items")
    return tokens


def _write_table(path: Path, header: list[str], parts: Iterable[pd.DataFrame]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerow(header)
        for part in parts:
            part.to_csv(file, sep="\t", header=False, index=False, lineterminator="\n")
