"""Each operation on blocks against plain Python, as one machine runs it and as a cluster does."""

import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from sessrec_spark import InputError
from sessrec_spark.core.tally import Tally
from sessrec_spark.engine.block_files import write_and_collect
from sessrec_spark.engine.blocks import Block, Blocks, _whole_blocks, collect_table
from sessrec_spark.engine.exchange import pieces
from sessrec_spark.engine.session import running
from sessrec_spark.engine.shipping import raising_task_errors
from sessrec_spark.readers.sources import RowCounts

ROWS = pa.table({"id": np.arange(500), "group": np.random.default_rng(0).zipf(1.5, 500) % 40})
PAIRS = sorted(zip(*ROWS.to_pydict().values(), strict=True))


@pytest.fixture(params=["spool", pytest.param("shuffle", marks=pytest.mark.conformance)])
def on(request, configure):
    configure({"spark.sessrec.spool": str(request.param == "spool").lower()})
    return request.getfixturevalue("engine")


@pytest.fixture
def blocks(on):
    parts = [ROWS[:200], ROWS[:0], ROWS[200:450], ROWS[450:]]
    made = Blocks.of(on, parts)
    return made.transform(lambda b: replace(b, tally=Tally(RowCounts(records=len(b.rows) + 1))))


def pairs(tables):
    return [(row["id"], row["group"]) for table in tables for row in table.to_pylist()]


def test_grouping_keeps_each_row_and_count_once_and_a_group_together(blocks):
    found = blocks.group_by("group", 3).collect(lambda block: block)

    assert sorted(pairs(block.rows for block in found)) == PAIRS
    homes = Counter(group for block in found for group in set(block.rows["group"].to_pylist()))
    assert set(homes.values()) == {1}
    assert sum(block.tally[RowCounts].records for block in found) == 504


def test_tallies_are_the_same_before_and_after_caching(blocks):
    for one in (blocks, blocks.cache()):
        records = {key: tally[RowCounts].records for key, tally in one.tallies().items()}
        assert records == {0: 201, 1: 1, 2: 251, 3: 51}


def test_ordering_holds_across_blocks(blocks):
    found = [block.rows for block in blocks.order_by("group", "id").to_driver()]

    assert len(found) > 1
    assert pairs(found) == sorted(PAIRS, key=lambda pair: pair[::-1])


def test_rows_meet_the_block_of_their_key(on, blocks):
    index = Blocks.of(on, [pa.table({"name": [name]}) for name in "ab"])
    index = replace(index, count=3)

    def route(rows):
        return rows["group"].to_numpy() % 3

    def named(block, names):
        name = names["name"][0].as_py() if names else "none"
        return Block(block.rows.append_column("name", [[name] * len(block.rows)]), block.key)

    zipped = blocks.regroup(route, 3).zip(
        [index], lambda two: named(two[0], two[1] and two[1].rows)
    )
    for joined in (zipped, blocks.look_up(index, route, named)):
        rows = [row for part in joined.collect(lambda b: b.rows.to_pylist()) for row in part]
        expected = [(id_, group, ["a", "b", "none"][group % 3]) for id_, group in PAIRS]
        assert sorted(tuple(row.values()) for row in rows) == expected


def test_blocks_come_whole_through_a_frame_in_small_batches(configure, blocks):
    configure({"spark.sql.execution.arrow.maxRecordsPerBatch": 7})
    grouped = blocks.regroup(lambda rows: rows["id"].to_numpy() // 200, 3).cache()

    passed = grouped.through_frame(ROWS.schema, lambda f: f.withColumn("group", -F.col("group")))

    found = passed.summarise(lambda block: block.rows)
    assert {key: len(rows) for key, rows in found.items()} == {0: 200, 1: 200, 2: 100}
    assert sorted(pairs(found.values())) == [(id_, -group) for id_, group in PAIRS]


def test_rows_are_written_and_kept_once_each(on, blocks, tmp_path):
    sizes = write_and_collect(
        blocks, str(tmp_path / "out"), ROWS.schema, lambda b: [b.rows], lambda b: len(b.rows)
    )
    kept = blocks.keep(lambda block: [block.rows], ROWS.schema)

    assert sizes == [200, 0, 250, 50]
    assert sorted(pairs([pq.read_table(tmp_path / "out")])) == PAIRS
    assert sorted(pairs([collect_table(on, kept)])) == PAIRS


def test_a_refusal_in_a_task_reaches_the_caller_as_it_was(blocks):
    error = InputError('a "quoted" café', "Try again", "log.csv", "line 3")

    def refuse(_):
        raise error

    with pytest.raises(InputError) as raised:
        blocks.map(refuse).group_by("id", 2).tally()
    assert str(raised.value) == str(error)


def test_a_users_text_in_an_error_is_never_unpickled():
    text = f"SESSREC_ERROR:{pickle.dumps(InputError('a', 'b')).hex()};"

    with pytest.raises(ValueError, match=text), raising_task_errors():
        raise ValueError(text)


def test_two_blocks_of_one_key_are_never_taken_for_one(engine):
    twice = Blocks.of(engine, [ROWS]).expand(lambda block: [block.rows, block.rows])

    with pytest.raises(AssertionError, match="several blocks"):
        twice.summarise(lambda block: len(block.rows))


@pytest.mark.parametrize(
    ("keys", "rows", "message"),
    [([0, 0], [1, 0], "order"), ([0, 1], [0, 1], "order"), ([0], [0], "cut a block")],
)
def test_a_block_that_the_engine_reordered_or_cut_is_noticed(keys, rows, message):
    piece = pa.table({"_key": keys, "_row": rows, "_size": [2] * len(rows)})

    with pytest.raises(AssertionError, match=message):
        list(_whole_blocks(iter([Block(piece)])))


@pytest.mark.parametrize("keys", [[0, 0, 1, 2], [2, 2, 0, 1], [1, 0, 1, 0], [299, 43, 299, 0]])
def test_a_block_gives_one_piece_for_each_key_in_the_order_of_its_rows(keys):
    found = list(pieces(Block(ROWS[:4]), lambda _: np.array(keys), 300))

    assert sorted((piece.key, piece.rows["id"].to_pylist()) for piece in found) == [
        (key, [row for row in range(4) if keys[row] == key]) for key in sorted(set(keys))
    ]


def test_a_worker_lets_go_of_the_blocks_that_it_has_sent(engine):
    rows, count = 20_000, 50

    def noise_beside_bytes_held(_):
        for seed in range(count):
            noise = pa.array(np.random.default_rng(seed).integers(0, 2**63, rows).tolist())
            yield pa.table({"noise": noise, "held": np.full(rows, pa.total_allocated_bytes())})

    made = Blocks.of(engine, [pa.table({"one": [1]})]).expand(noise_beside_bytes_held)
    (held,) = made.group_by("noise", 1).collect(lambda block: np.unique(block.rows["held"]))
    assert np.ptp(held) < count * rows * 8 / 4


def test_one_machine_deletes_the_blocks_that_nothing_needs(spark, monkeypatch, tmp_path):
    def copies_on_disk():
        return sum(file.stat().st_size for file in tmp_path.rglob("*")) // rows.nbytes

    rows = pa.table({"id": np.arange(100_000)})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with running() as engine:
        blocks = Blocks.of(engine, [rows])
        for _ in range(3):
            blocks = blocks.group_by("id", 2).map(lambda rows: rows).cache()
        assert sum(blocks.collect(lambda block: len(block.rows))) == len(rows)
        assert copies_on_disk() == 1

        frame = blocks.to_frame(lambda block: [block.rows], rows.schema)
        del blocks
        assert collect_table(engine, frame).sort_by("id") == rows
