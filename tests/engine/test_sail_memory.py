"""A join that is larger than Sail's memory limit."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests import helpers
from tests.conftest import CHECKOUT

JOIN = """
from sessrec_spark.engine.materialising import materialise
from sessrec_spark.engine.session import running

with running(wish="sail") as engine:
    left, right = (engine.spark.range(start, start + 8_000_000, 1, 2) for start in (0, 10))
    joined = left.selectExpr("id", "-id AS a").join(right, "id", "full")
    print(materialise(joined).where("a IS NULL").count())
"""


@pytest.mark.skipif(not find_spec("pysail"), reason="Sail is not installed")
def test_a_stored_join_spills_and_any_other_is_refused_with_a_remedy():
    limit = {"SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE": "120000000"}
    settings = helpers.environment(SAIL_EXECUTION__DEFAULT_PARALLELISM="2", **limit)

    stored, collected = (
        subprocess.run(
            [sys.executable, "-c", code], cwd=CHECKOUT, env=settings, capture_output=True, text=True
        )
        for code in (JOIN, JOIN.replace("materialise(joined)", "joined"))
    )

    assert stored.stdout.strip() == "10", stored.stderr
    assert "InputError: this work does not fit Sail's memory limit" in collected.stderr
