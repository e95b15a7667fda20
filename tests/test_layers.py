"""Rules about the source that the import contracts cannot state."""

import re
import subprocess
import sys
from fnmatch import fnmatch

import pytest

from tests.conftest import CHECKOUT

PACKAGE = CHECKOUT / "sessrec_spark"


def lines_with(pattern, files):
    return [
        f"{file.relative_to(PACKAGE)}: {line.strip()}"
        for file in files
        for line in file.read_text().splitlines()
        if re.search(pattern, line)
    ]


@pytest.mark.parametrize(
    "pattern",
    [
        r"sparkContext|SparkContext|\._jvm\b",
        r"""name (==|!=|in|not in) \W?["'](sail|spark|connect)""",
    ],
)
def test_only_the_engine_package_knows_where_we_run(pattern):
    inside = {*(PACKAGE / "engine").rglob("*.py"), PACKAGE / "storage/hadoop.py"}

    assert lines_with(pattern, inside)
    assert lines_with(pattern, set(PACKAGE.rglob("*.py")) - inside) == []


def test_nothing_goes_row_by_row_or_through_one_partition():
    pattern = r"\bF\.udf\b|\.rdd\b|partitionBy\(\)|Window\.(?!partitionBy\()\w+\(|accumulator\("

    assert lines_with(pattern, PACKAGE.rglob("*.py")) == []


def test_help_waits_for_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sessrec_spark", "--help"]

    log = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True).stderr

    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"pyspark", "pysail", "scipy", "typst", "numba", "optuna"}


def test_no_column_goes_where_pyspark_3_takes_only_a_constant():
    pattern = r"\bF\.array_(position|remove)\((?!.*, (0|True)\))"

    assert lines_with(pattern, PACKAGE.rglob("*.py")) == []


def test_git_ignores_no_file_of_the_package():
    """A wheel leaves such files out, and ruff does not look at them."""
    patterns = (CHECKOUT / ".gitignore").read_text().split()
    names = {part for file in CHECKOUT.glob("sessrec_spark/**/*.py") for part in file.parts[-3:]}

    assert not [name for name in names for one in patterns if fnmatch(name, one.rstrip("/"))]
