"""Each suite makes its inputs, and says who races on them."""

import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from scripts.benchmark import inputs
from scripts.benchmark.contenders import SESSREC, Evaluation, Preparation, manifest, ours, script
from scripts.benchmark.measure import Race, Values

USUAL = ["lists", "prepare", "long", "served", "small", "models", "otto", "limits"]
SLOW = ["huge_lists", "huge"]


@dataclass(frozen=True)
class Suites:
    folder: Path
    scale: float

    def lists(self) -> Race:
        work = self._lists(size := self._scaled(10**7))
        peers = [
            work.peer("MLlib on the cluster", "mllib", "cluster"),
            work.peer("Plain DataFrames on the cluster", "dataframes", "cluster"),
            work.peer("MLlib in local mode", "mllib", "spark"),
            work.peer("DuckDB", "duckdb"),
        ]
        return Race(f"evaluate, {size:,} lists", [*work.ours(), *peers, *work.floors()])

    def prepare(self) -> Race:
        work = self._log(size := self._scaled(33_000_000))
        peers = [work.peer("Plain DataFrames on the cluster", "dataframes", "cluster")]
        peers += [work.peer("pandas", "pandas"), work.peer("DuckDB", "duckdb")]
        return Race(f"prepare, {size:,} clicks", [*work.ours(), *peers, *work.floors()])

    def long(self) -> Race:
        work = self._lists(size := self._scaled(10**6), long=True)
        names = {"Recommenders": "recommenders", "RePlay": "replay"}
        peers = [work.peer(f"{name} on the cluster", names[name], "cluster") for name in names]
        contenders = [*work.ours("--k=20"), *peers, work.peer("DuckDB", "duckdb"), *work.floors()]
        return Race(f"evaluate, a long table of {size:,} examples", contenders)

    def served(self) -> Race:
        """A dataset also gets segments, coverage and the checks of alignment."""
        made = self._with_baseline(inputs.log(self.folder, self._scaled(33_000_000)), test_days=80)
        both = inputs.served(made.truth, made.lists)
        keyed, served = (Evaluation(made.truth, both / name) for name in ("by-example", "by-time"))
        contenders = keyed.ours("--missing=miss", remark="by example")
        contenders += served.ours("--missing=miss", remark="by session and time")
        size = manifest(keyed.truth)["counts"]["test_examples"]
        return Race(f"evaluate, a dataset of {size:,} examples", contenders)

    def small(self) -> Race:
        contenders = self._lists(60_000).ours(remark="60,000 lists")
        contenders += ours(["demo"], self.folder / "demo", lambda _: {}, remark="the demo")
        return Race("Small work", contenders)

    def models(self) -> Race:
        log, out = inputs.log(self.folder, self._scaled(1_150_000)), self.folder / "predicted"
        stream = self._made(f"stream-of-{log.stem}", "prepare", log, "--protocol=rsc15", "--stream")
        dataset = self._made(f"split-of-{log.stem}", "prepare", log, "--protocol=rsc15")

        def hit_rate(of: Path, _: str) -> Values:
            examples = pd.read_parquet(of / "examples", columns=["example_id", "target"])
            both = examples.merge(pd.read_parquet(out), on="example_id")[["target", "items"]]
            return {"hr": sum(target in items for target, items in both.values) / len(examples)}

        contenders = []
        for command, data, model in (
            ("baseline", dataset, "sr"),
            ("baseline", dataset, "vsknn"),
            ("adaptive", stream, "ct"),
        ):
            arguments, values = [command, data, f"--model={model}"], partial(hit_rate, data)
            contenders += ours(arguments, out, values, model, f"{command} {model}")
        contenders.append(script("Plain Python, adaptive ct", "plain_replay", [stream], "ct"))
        tuning = ["tune", dataset, "--model=vsknn", "--trials=5"]
        contenders += ours(tuning, self.folder / "tuned", lambda _: {}, remark="tune vsknn")
        return Race(f"Models, on {self._scaled(1_150_000):,} clicks", contenders)

    def otto(self) -> Race:
        data = inputs.otto(self.folder, size := self._scaled(1_700_000))
        work = Evaluation(data / "test_labels.jsonl", data / "submission.csv")
        peers = [work.peer("Plain Python", "otto_python"), work.peer("DuckDB", "otto_duckdb")]
        contenders = [*work.ours("--k=20"), *peers, *work.floors()]
        return Race(f"evaluate, an OTTO submission for {size:,} sessions", contenders)

    def limits(self) -> Race:
        """Inputs of awkward shapes. A third of the clicks is just within a session's limit."""
        even = self._log(clicks := self._scaled(2_900_000))
        hot, endless, files, packed = (
            inputs.skewed(self.folder, clicks, kind)
            for kind in ("item", "session", "files", "gzip")
        )
        catalog = Preparation(inputs.many_items(self.folder, items := self._scaled(2_000_000)))
        cut_short = "--set=filter.long_sessions=truncate", '--set=filter.allow=["spanning-session"]'
        every_item = "--set=filter.min_item_clicks=1"
        of_catalog = self._with_baseline(catalog.log, 7, every_item)
        one = self._lists(examples := self._scaled(200_000))
        others = [f"--predictions=m{number}={one.lists}" for number in range(19)]
        contenders = [
            *even.ours(remark=f"{clicks:,} clicks"),
            *Preparation(files, even.log).ours(remark="in 1,000 files"),
            *Preparation(packed, even.log).ours(remark="in one gzip file"),
            *Preparation(hot).ours(remark="a third of them on one item"),
            *Preparation(endless).ours(*cut_short, remark="a third of them in one session"),
            *catalog.ours(every_item, remark=f"prepare with {items:,} items"),
            *of_catalog.ours(remark=f"evaluate with {items:,} items"),
            *one.ours(*others, remark=f"20 models of {examples:,} lists"),
            *self._lists(examples, 1000).ours("--k=20", "--k=1000", remark="lists of 1,000 items"),
        ]
        return Race("Limits", contenders)

    def huge_lists(self) -> Race:
        work = self._lists(size := self._scaled(10**8))
        return Race(f"evaluate, {size:,} lists", [*work.ours(), work.peer("DuckDB", "duckdb")])

    def huge(self) -> Race:
        work = self._log(size := self._scaled(10**8))
        return Race(f"prepare, {size:,} clicks", [*work.ours(), work.peer("DuckDB", "duckdb")])

    def _lists(self, examples: int, top: int = inputs.TOP, *, long: bool = False) -> Evaluation:
        data = inputs.predictions(self.folder, examples, top, long=long)
        return Evaluation(data / "truth", data / "lists")

    def _log(self, clicks: int) -> Preparation:
        return Preparation(inputs.log(self.folder, clicks))

    def _with_baseline(self, log: Path, test_days: int, *more: str) -> Evaluation:
        options = "--protocol=rsc15", f"--set=split.test_days={test_days}", *more
        dataset = self._made(f"split-{test_days}-of-{log.stem}", "prepare", log, *options)
        return Evaluation(
            dataset, self._made(f"sr-{dataset.name}", "baseline", dataset, "--model=sr")
        )

    def _made(self, name: str, *arguments: object) -> Path:
        if not (out := self.folder / name).exists():
            command = [*SESSREC, *map(str, arguments), f"--out={out}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return out

    def _scaled(self, size: int) -> int:
        return round(size * self.scale)
