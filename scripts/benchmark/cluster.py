"""The cluster that the contenders are submitted to: two workers, each of one core and 2 GB."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_SCRIPT = Path(__file__).parents[1] / "cluster.sh"


@dataclass(frozen=True)
class Cluster:
    master: str
    daemons: list[int]  # their process ids

    @property
    def submit(self) -> list[str]:
        """What takes the place of `python` in a command."""
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.executor.memory": "2g",
            "spark.executor.extraJavaOptions": "-XX:+UseParallelGC",
            "spark.executorEnv.PYTHONPATH": os.environ["SESSREC_PEERS"],
            "spark.pyspark.python": sys.executable,
            "spark.sql.shuffle.partitions": 16,
            "spark.ui.enabled": "false",
            "spark.log.level": "WARN",
        }
        options = (f"--conf={key}={value}" for key, value in settings.items())
        return ["spark-submit", f"--master={self.master}", *options]


@contextmanager
def standalone_cluster(home: Path) -> Iterator[Cluster]:
    master = subprocess.check_output([_SCRIPT, "start", home], text=True).strip()
    try:
        yield Cluster(master, list(map(int, (home / "pids").read_text().split())))
    finally:
        subprocess.run([_SCRIPT, "stop", home], check=True)
