"""Times sessrec beside its peers, and checks that all give the same values."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from scripts.benchmark import inputs
from scripts.benchmark.measure import Contender, Values, race

HERE = Path(__file__).parent
SESSREC = [sys.executable, "-m", "sessrec_spark"]


@dataclass(frozen=True)
class Suites:
    folder: Path
    scale: float
    repeats: int

    def long(self) -> None:
        data = inputs.predictions(self.folder, size := self._scaled(10**6), long=True)
        peers = [_scorer(name, data) for name in ("replay", "recommenders", "duckdb")]
        self._race(f"Long table, {size:,} examples", [self._evaluate(data, "--k=20"), *peers], "4g")

    def lists(self) -> None:
        data, tenth = (inputs.predictions(self.folder, self._scaled(n)) for n in (10**7, 10**6))
        names = ("library", "mllib", "mllib_cached", "reading", "duckdb")
        peers = [_scorer(name, data) for name in names]
        contenders = [self._evaluate(data), *peers, self._evaluate(tenth, name="sessrec, a tenth")]
        self._race(f"Lists, {self._scaled(10**7):,} examples", contenders, "4g")

    def models(self) -> None:
        data = inputs.predictions(self.folder, size := self._scaled(10**6))
        more = [f"--predictions=m{n}={data}/lists" for n in range(4)]
        contenders = [self._evaluate(data), self._evaluate(data, *more, name="sessrec, 5 models")]
        self._race(f"Lists, {size:,} examples", contenders, "4g")

    def small(self) -> None:
        data = inputs.predictions(self.folder, 60_000)
        # A dataset also gets segments, coverage and the checks of ids and row order.
        log = inputs.log(self.folder, 480_000)
        making = ["prepare", log, "--protocol=rsc15", "--set=split.test_days=32", "--out=split"]
        self._make(making, ["baseline", "split", "--model=sr", "--out=sr"])
        command = [*SESSREC, "evaluate", "split", "--predictions=sr", "--out=report", "--overwrite"]
        name = f"sessrec, a dataset of {self._counts('split')['test_examples']:,}"
        contenders = [_scorer("bare", data), self._evaluate(data)]
        contenders.append(Contender(name, command, lambda _: {}))
        self._race("Lists, 60,000 examples", contenders, "2g")

    def prepare(self) -> None:
        log, tenth = (inputs.log(self.folder, self._scaled(n)) for n in (33_000_000, 3_300_000))
        command = [sys.executable, HERE / "preparing_peers.py"]
        peers = [
            Contender(name, [*command, name, log, "peer"], _printed, log.name)
            for name in ("pandas", "duckdb")
        ]
        contenders = [
            self._prepare("sessrec", log),
            *peers,
            self._prepare("sessrec, a tenth", tenth),
        ]
        self._race(f"prepare, {self._scaled(33_000_000):,} clicks", contenders, "2g")

    def huge(self) -> None:
        log = inputs.log(self.folder, size := self._scaled(10**8))
        self._race(f"prepare, {size:,} clicks", [self._prepare("sessrec", log)], "2g")

    def skew(self) -> None:
        size = self._scaled(3_300_000)
        log = inputs.log(self.folder, size)
        hot, busy, files, packed = (
            inputs.skewed(self.folder, size, kind) for kind in ("item", "user", "files", "gzip")
        )
        contenders = [
            self._prepare("even", log),
            self._prepare("an item with a third of the clicks", hot),
            self._prepare(
                "a user with a third of the clicks",
                busy,
                "--set=reader.user=session_id",
                "--set=filter.long_sessions=truncate",
            ),
            self._prepare("1,000 files", files),
            self._prepare("one gzip file", packed),
        ]
        contenders[3].same_input_as = contenders[4].same_input_as = log.name
        self._race(f"prepare, {size:,} clicks", contenders, "2g")

    def adaptive(self) -> None:
        log, stream = inputs.log(self.folder, self._scaled(1_150_000)), self.folder / "stream"
        self._make(["prepare", log, "--protocol=rsc15", "--stream", "--out", stream])

        def hit_rate(_: str) -> Values:
            examples = pd.read_parquet(stream / "examples", columns=["example_id", "target"])
            both = examples.merge(pd.read_parquet(self.folder / "replayed"), on="example_id")
            return {
                "hr": sum(t in items for t, items in both[["target", "items"]].values)
                / len(examples)
            }

        ours = [*SESSREC, "adaptive", stream, "--model=ct", "--out=replayed", "--overwrite"]
        plain = Contender(
            "plain Python", [sys.executable, HERE / "plain_replay.py", stream], _printed
        )
        clicks = self._counts("stream")["test_clicks"]
        contenders = [Contender("sessrec", ours, hit_rate), plain]
        self._race(f"adaptive ct, {clicks:,} clicks", contenders, "2g")
        for one in contenders:
            print(f"{one.name}: {clicks / min(one.seconds):,.0f} clicks per second at best")

    def _evaluate(self, data: Path, *options: str, name: str = "sessrec") -> Contender:
        def values(_: str) -> Values:
            rows = pd.read_csv(self.folder / "report/metrics.csv").query("k == 20")
            return dict(zip(rows["metric"], rows["value"], strict=True))

        arguments = [data / "truth", f"--predictions=m={data}/lists", *options, "--out=report"]
        return Contender(name, [*SESSREC, "evaluate", *arguments, "--overwrite"], values, data.name)

    def _prepare(self, name: str, log: Path, *options: str) -> Contender:
        arguments = [log, "--protocol=rsc15", *options, "--out=dataset", "--overwrite"]
        command = [*SESSREC, "prepare", *arguments]
        return Contender(name, command, lambda _: self._counts("dataset"), log.name)

    def _make(self, *commands: list[str | Path]) -> None:
        for arguments in commands:
            command = [*SESSREC, *arguments, "--overwrite"]
            subprocess.run(command, check=True, capture_output=True, cwd=self.folder)

    def _counts(self, dataset: str) -> Values:
        return json.loads((self.folder / dataset / "manifest.json").read_text())["counts"]

    def _race(self, title: str, contenders: list[Contender], heap: str) -> None:
        race(title, contenders, self.repeats, heap, self.folder)

    def _scaled(self, size: int) -> int:
        return round(size * self.scale)


def _scorer(name: str, data: Path) -> Contender:
    command = [sys.executable, HERE / "scoring_peers.py", name, data]
    return Contender(name, command, _printed, data.name)


def _printed(output: str) -> Values:
    return json.loads(output.splitlines()[-1])


def main() -> None:
    usual = ["long", "lists", "models", "small", "prepare", "skew", "adaptive"]
    parser = argparse.ArgumentParser("scripts/benchmark.sh", description=__doc__)
    parser.add_argument(
        "--suite", action="append", choices=[*usual, "huge"], help="default: all but huge"
    )
    parser.add_argument("--quick", action="store_true", help="a twentieth of the sizes, once")
    parser.add_argument("--repeats", type=int, help="default: 3")
    parser.add_argument("--folder", type=Path, help="keep the inputs there; they take about 5 GB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        repeats = options.repeats or (1 if options.quick else 3)
        suites = Suites(folder, 0.05 if options.quick else 1, repeats)
        for name in options.suite or usual:
            getattr(suites, name)()


if __name__ == "__main__":
    main()
