"""`rsc15` by other tools:  python preparing_peers.py dataframes|pandas|duckdb LOG OUT

Each writes the train and test clicks of the main and the validation split, and prints its counts.
"""

import json
import os
import sys
from pathlib import Path

sys.path.append(os.environ["SESSREC_PEERS"])


def dataframes(log, out):
    """Windows over single clicks, as one would write it without this project."""
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from sessrec_spark.engine.session import running

    def stored(clicks, name):
        clicks.write.parquet(str(out / name), mode="overwrite")
        return clicks.sparkSession.read.parquet(str(out / name))

    def not_alone(clicks):
        return clicks.withColumn("n", F.count("*").over(session)).where("n > 1").drop("n")

    def split(clicks, name):
        is_train = F.col("end") < clicks.agg(F.max("end") - F.expr("interval 24 hours")).first()[0]
        train = stored(clicks.where(is_train), f"{name}-train")
        items = stored(train.groupBy("item").count(), f"{name}-items")
        known = clicks.where(~is_train).join(F.broadcast(items), "item", "left_semi")
        return train, stored(not_alone(known), f"{name}-test"), items

    with running() as engine:
        session = Window.partitionBy("session")
        rows = engine.spark.read.csv(
            log, "session long, time timestamp, item long, category string"
        )
        clicks = stored(not_alone(rows.drop("category")), "clicks")
        common = clicks.groupBy("item").count().where("count >= 5")
        clicks = not_alone(clicks.join(F.broadcast(common), "item", "left_semi"))
        position = F.row_number().over(session.orderBy("time")) - 1
        clicks = clicks.withColumns({"position": position, "end": F.max("time").over(session)})
        train, test, items = split(stored(clicks, "filtered"), "main")
        split(train, "validation")
        in_train = train.agg(F.count("*"), F.count_if(F.col("position") == 0)).first()
        in_test = test.agg(F.count("*"), F.count_distinct("session")).first()
        return *in_train, *in_test, items.count()


def pandas(log, out):
    import pandas as pd
    from pyarrow import csv

    def frequent(clicks, column, minimum):
        return clicks[clicks.groupby(column, sort=False)[column].transform("size") >= minimum]

    def split(clicks, name):
        is_test = clicks["end"] >= clicks["end"].max() - pd.Timedelta(days=1)
        train, test = clicks[~is_test], clicks[is_test]
        items = train["item"].value_counts(sort=False)
        test = frequent(test[test["item"].isin(items.index)], "session", 2)
        for side, rows in (("train", train), ("test", test)):
            sessions = rows.groupby("session", sort=False)
            numbered = rows.assign(index=sessions.ngroup(), position=sessions.cumcount())
            numbered.drop(columns="end").to_parquet(out / f"{name}-{side}.parquet", index=False)
        items.to_frame().to_parquet(out / f"{name}-items.parquet")
        return train, test, items

    names = ["session", "time", "item"]
    reading = csv.ReadOptions(column_names=[*names, "category"])
    wanted = csv.ConvertOptions(include_columns=names)
    clicks = csv.read_csv(log, reading, convert_options=wanted).to_pandas()
    clicks = frequent(frequent(frequent(clicks, "session", 2), "item", 5), "session", 2)
    clicks = clicks.sort_values(["session", "time"])
    clicks["end"] = clicks.groupby("session", sort=False)["time"].transform("max")
    train, test, items = split(clicks, "main")
    split(train, "validation")
    return len(train), train["session"].nunique(), len(test), test["session"].nunique(), len(items)


def duckdb(log, out):
    from duckdb import sql

    def frequent(table, column, minimum):
        common = f"select {column} from {table} group by all having count(*) >= {minimum}"
        return f"from {table} where {column} in ({common})"

    rows = f"read_csv('{log}', names = ['session', 'time', 'item'])"
    sql(f"create table a as select session, time, item from {rows}")
    sql(f"""create table clicks as
        with b as ({frequent("a", "session", 2)}), c as ({frequent("b", "item", 5)})
        from c join (select session, max(time) ended from c group by all having count(*) > 1)
        using (session)""")
    for name, source in (("main", "clicks"), ("validation", "main_train")):
        cut = f"(select max(ended) - interval 24 hours from {source})"
        sql(f"create view {name}_train as from {source} where ended < {cut}")
        sql(f"""create table {name}_test as with known as (from {source} where ended >= {cut}
            and item in (select item from {name}_train)) {frequent("known", "session", 2)}""")
        for side in ("train", "test"):
            position = "row_number() over (partition by session order by time) - 1"
            rows = sql(f"select session, time, item, {position} from {name}_{side}")
            rows.write_parquet(str(out / f"{name}-{side}.parquet"))
    sides = [f"(select count(*), count(distinct session) from main_{s})" for s in ("train", "test")]
    return sql(
        f"from {', '.join(sides)}, (select count(distinct item) from main_train)"
    ).fetchall()[0]


if __name__ == "__main__":
    Path(sys.argv[3]).mkdir(exist_ok=True)
    counts = globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
    names = ["train_clicks", "train_sessions", "test_clicks", "test_sessions", "items"]
    print(json.dumps(dict(zip(names, map(int, counts), strict=True))))
