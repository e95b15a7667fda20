"""Metrics at 20 by other tools:  python scoring_peers.py NAME TRUTH PREDICTIONS"""

import json
import os
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

sys.path.append(os.environ["SESSREC_PEERS"])

OTTO_WEIGHTS = {"clicks": 0.1, "carts": 0.3, "orders": 0.6}
_UNTIL_EXIT = ExitStack()


def session():
    """On the very settings that sessrec gives itself, so that only the evaluators differ."""
    from sessrec_spark.engine.session import running

    return _UNTIL_EXIT.enter_context(running()).spark


def read(paths):
    spark = session()
    return [spark.read.parquet(path) for path in paths]


def replay(paths):
    from replay.metrics import MRR, HitRate, OfflineMetrics

    truth, rows = read(paths)
    both = OfflineMetrics([HitRate(20), MRR(20)], query_column="example_id", rating_column="score")
    found = both(rows, truth.selectExpr("example_id", "target as item_id"))
    return {"hr": found["HitRate@20"], "mrr": found["MRR@20"]}


def recommenders(paths):
    from recommenders.evaluation.spark_evaluation import SparkRankingEvaluation

    truth, rows = read(paths)
    # Past this many groups Spark sorts, and Recommenders' `collect_list` may lose a list's order.
    rows.sparkSession.conf.set("spark.sql.objectHashAggregate.sortBased.fallbackThreshold", 2**30)
    evaluation = SparkRankingEvaluation(
        truth.selectExpr("example_id", "target as item_id", "1.0 as rating"),
        rows,
        k=20,
        col_user="example_id",
        col_item="item_id",
        col_prediction="score",
    )
    # With one relevant item, recall is the hit rate and average precision the reciprocal rank.
    return {"hr": evaluation.recall_at_k(), "mrr": evaluation.map_at_k()}


def mllib(paths):
    from pyspark.ml.evaluation import RankingEvaluator

    truth, lists = read(paths)
    pairs = lists.join(truth.hint("shuffle_hash"), "example_id").selectExpr(
        "cast(items as array<double>) as prediction", "array(double(target)) as label"
    )
    names = {"hr": "recallAtK", "mrr": "meanAveragePrecisionAtK"}
    return {key: RankingEvaluator(metricName=n, k=20).evaluate(pairs) for key, n in names.items()}


def dataframes(paths):
    truth, lists = read(paths)
    ranks = truth.join(lists, "example_id").selectExpr("array_position(items, target) as r")
    means = "avg(int(r > 0)) as hr", "avg(if(r > 0, 1 / r, 0)) as mrr"
    return ranks.selectExpr(*means).first().asDict()


def duckdb(paths):
    import duckdb

    examples = f"{paths[0]}/examples"  # of a dataset
    folders = examples if Path(examples).is_dir() else paths[0], paths[1]
    truth, lists = (duckdb.read_parquet(f"{folder}/*.parquet") for folder in folders)
    truth.create_view("truth"), lists.create_view("lists")
    ranks = "select list_position(items, target) r from truth left join lists using (example_id)"
    if "score" in lists.columns:
        ranks = """
            with own as (select example_id, score from truth join lists using (example_id)
                         where item_id = target),
            above as (select example_id, count(*) r from lists join own using (example_id)
                      where lists.score >= own.score group by all)
            select r from truth left join above using (example_id)"""
    means = f"select count(r) / count(*), sum(1 / r) / count(*) from ({ranks})"
    return dict(zip(["hr", "mrr"], duckdb.sql(means).fetchall()[0], strict=True))


def otto_python(paths):
    lists, hits, possible = {}, Counter(), Counter()
    with Path(paths[1]).open() as submission:
        next(submission)
        for line in submission:
            key, items = line.split(",")
            lists[key] = [int(item) for item in items.split()[:20]]
    with Path(paths[0]).open() as labels:
        for row in map(json.loads, labels):
            for goal, wanted in row["labels"].items():
                targets = {wanted} if goal == "clicks" else set(wanted)
                hits[goal] += len(targets.intersection(lists[f"{row['session']}_{goal}"]))
                possible[goal] += min(len(targets), 20)
    return {"otto_score": sum(w * hits[goal] / possible[goal] for goal, w in OTTO_WEIGHTS.items())}


def otto_duckdb(paths):
    import duckdb

    recalls = duckdb.sql(f"""
        with labels as (select session, unnest(labels) from read_json('{paths[0]}')),
        truth as (select session, unnest(['clicks', 'carts', 'orders']) goal,
                  unnest([list_filter([clicks], lambda c: c is not null), carts, orders]) targets
                  from labels)
        select goal, sum(len(list_intersect(targets, string_split(labels, ' ')::bigint[])))
                     / sum(least(len(targets), 20))
        from truth join read_csv('{paths[1]}') on session_type = session || '_' || goal
        where len(targets) > 0 group by goal""").fetchall()
    return {"otto_score": sum(OTTO_WEIGHTS[goal] * recall for goal, recall in recalls)}


if __name__ == "__main__":
    with _UNTIL_EXIT:
        print(json.dumps(globals()[sys.argv[1]](sys.argv[2:])))
