"""Running contenders in turn, each as a whole process, and checking that they agree."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from scripts.benchmark.cluster import Cluster
from sessrec_spark.core import console

Values = dict[str, float]


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[object]
    values: Callable[[str], Values]  # its results, given what it printed
    input: str = ""  # contenders with the same input must agree in the values that they share
    engine: str = "sail"  # or "cluster", or "spark" for its local mode
    source: Path | None = None  # the folder that holds sessrec_spark, if not this checkout


@dataclass(frozen=True)
class Race:
    title: str
    contenders: Sequence[Contender]


@dataclass
class Result:
    name: str
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    values: Values = field(default_factory=dict)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def run(race: Race, repeats: int, folder: Path, cluster: Cluster | None) -> list[Result]:
    results = [Result(one.name) for one in race.contenders]
    agreed: dict[tuple[str, str], float] = {}
    for _ in range(repeats):
        for one, result in zip(race.contenders, results, strict=True):
            result.values = one.values(_run_once(one, result, folder, cluster))
            print(f"{one.name}: {result.seconds[-1]:.1f} s, {result.values}", file=sys.stderr)
            for name, value in result.values.items():
                known = agreed.setdefault((one.input, name), value)
                if not abs(value - known) <= 1e-9:
                    raise SystemExit(f"{one.name} gives {name} = {value}, and another {known}")
    return results


def show(race: Race, results: Sequence[Result]) -> None:
    """A ratio is a time over that of sessrec's first row on an engine."""
    firsts: dict[str, float] = {}
    for one, result in zip(race.contenders, results, strict=True):
        if one.name.startswith("sessrec"):
            firsts.setdefault(f"Over {one.engine.title()}", result.median)
    rows = [
        [
            result.name,
            f"{result.median:.1f}",
            f"{min(result.seconds):.1f} to {max(result.seconds):.1f}",
            *(f"{result.median / first:.2f}" for first in firsts.values()),
            f"{result.peak_bytes / 2**30:.1f}",
        ]
        for result in results
    ]
    header = [race.title, "Median s", "Range", *firsts, "Peak GB"]
    console.show_table(header, rows)


def _run_once(contender: Contender, result: Result, folder: Path, cluster: Cluster | None) -> str:
    command, engine, daemons = list(map(str, contender.command)), contender.engine, []
    if cluster and engine == "cluster":
        command, engine, daemons = [*cluster.submit, *command[1:]], "spark", cluster.daemons
    heap = "2g" if daemons else "4g"  # of Spark's driver
    environment = os.environ | {"SPARK_DRIVER_MEMORY": heap, "SESSREC_ENGINE": engine}
    if contender.source:
        environment["PYTHONPATH"] = str(contender.source)
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=out, stderr=err, env=environment, cwd=folder)
        while process.poll() is None:
            held = sum(map(_resident_bytes, [process.pid, *daemons]))
            result.peak_bytes = max(result.peak_bytes, held)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        result.seconds.append(time.monotonic() - started)
        out.seek(0), err.seek(0)
        if code := process.returncode:
            raise SystemExit(
                f"{contender.name} exited with {code}:\n{(out.read() + err.read())[-3000:]}"
            )
        return out.read()


def _resident_bytes(pid: int) -> int:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
    return 0
