"""The commands that race: ours on each engine, the peers, and the engines' own floors."""

import compileall
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from scripts.benchmark.measure import Contender, Values

SESSREC = [sys.executable, "-m", "sessrec_spark"]
ENGINES = {"sail": "Sail", "cluster": "the cluster"}
CHECKOUT = Path(__file__).parents[2]
RELEASE = "16d72c1"  # the commit that races on Sail as well
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Evaluation:
    truth: Path
    lists: Path

    @property
    def out(self) -> Path:
        return self.lists.with_name(f"report-of-{self.lists.stem}")

    def ours(self, *options: str, remark: str = "") -> list[Contender]:
        arguments = ["evaluate", self.truth, f"--predictions=m={self.lists}", *options]
        return ours(arguments, self.out, self._metrics, str(self.truth), remark)

    def peer(self, name: str, function: str, engine: str = "sail") -> Contender:
        return script(name, "scoring_peers", [function, self.truth, self.lists], self.truth, engine)

    def floors(self) -> list[Contender]:
        return _floors(self.out, self.truth, self.lists)

    def _metrics(self, _: str) -> Values:
        rows = pd.read_csv(self.out / "metrics.csv").query("k == 20")
        return dict(zip(rows["metric"], rows["value"], strict=True))


@dataclass(frozen=True)
class Preparation:
    log: Path
    same_clicks_as: Path | None = None

    @property
    def out(self) -> Path:
        return self.log.with_name(f"dataset-of-{self.log.name}")

    def ours(self, *options: str, remark: str = "") -> list[Contender]:
        arguments = ["prepare", self.log, "--protocol=rsc15", *options]
        clicks = str(self.same_clicks_as or self.log)
        return ours(arguments, self.out, self._counts_and_fingerprints, clicks, remark)

    def peer(self, name: str, function: str, engine: str = "sail") -> Contender:
        arguments = [function, self.log, self.log.with_name("peer")]
        return script(name, "preparing_peers", arguments, self.log, engine)

    def floors(self) -> list[Contender]:
        return _floors(self.out, self.log)

    def _counts_and_fingerprints(self, _: str) -> Values:
        found = manifest(self.out)
        return found["counts"] | {name: int(found[name], 16) for name in ("split_id", "train_id")}


def ours(arguments, out, values, input="", remark="") -> list[Contender]:
    """One command on each engine, and the release's on Sail."""
    job, remark = f"jobs/{arguments[0]}.py", f", {remark}" * bool(remark)
    flags = [*arguments[1:], f"--out={out}", "--overwrite"]
    runners = [(f"sessrec on {title}", engine, CHECKOUT) for engine, title in ENGINES.items()]
    runners.insert(0, (f"Release {RELEASE} on Sail", "sail", _release()))
    return [
        Contender(name + remark, [sys.executable, source / job, *flags], values, input, on, source)
        for name, on, source in runners
    ]


def _release() -> Path:
    if not (source := Path(os.environ["SESSREC_PEERS"], RELEASE)).exists():
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE])
        source.mkdir()
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        compileall.compile_dir(source / "sessrec_spark", quiet=1)
    return source


def script(name, module, arguments, input="", engine="sail") -> Contender:
    """One of this folder's scripts, which prints its values as a line of JSON."""

    def values(out: str) -> Values:
        return json.loads([line for line in out.splitlines() if line.startswith("{")][-1])

    command = [sys.executable, _HERE / f"{module}.py", *arguments]
    return Contender(name, command, values, str(input), engine)


def manifest(dataset: Path) -> dict:
    return json.loads((dataset / "manifest.json").read_text())


def _floors(out: Path, *inputs: Path) -> list[Contender]:
    return [script(f"Floor of {ENGINES[e]}", "floor", [out, *inputs], engine=e) for e in ENGINES]
