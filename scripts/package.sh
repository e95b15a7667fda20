#!/usr/bin/env bash
# Builds what spark-submit ships:  package.sh [--all] [FOLDER], by default in dist/
#   sessrec_spark.zip    the package, for --py-files
#   environment.tar.gz   its dependencies, for --archives
#   environment.txt      their versions
# The archive lacks PySpark. Without --all it also lacks Optuna and Typst, which only a driver needs,
# to tune and to write figure files.
# Run it with the driver's Python, which PYTHON may name: the archive gets the versions installed
# there. That Python's version and platform must be those of the cluster's nodes.
set -euo pipefail
left_out="pyspark optuna typst"
if [[ ${1:-} == --all ]]; then left_out=pyspark && shift; fi
out=$(mkdir -p "${1:-dist}" && cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pip() { "$python" -m pip --disable-pip-version-check "$@"; }

# Workers import from a wheel only if it is called .zip.
pip wheel --quiet --no-deps --wheel-dir "$work" .
cp "$work"/*.whl "$out/sessrec_spark.zip"

"$python" - "$left_out" >"$work/requirements.txt" <<'PYTHON'
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    needed = tomllib.load(file)["project"]["dependencies"]
left_out = tuple(sys.argv[1].split())
print(*(line for line in needed if not line.startswith(left_out)), "setuptools", sep="\n")
PYTHON
pip list --format=freeze --exclude-editable >"$work/installed.txt"
pip install --quiet --no-warn-conflicts --no-compile --target "$work/environment" \
    --requirement "$work/requirements.txt" --constraint "$work/installed.txt"
pip list --format=freeze --path "$work/environment" >"$out/environment.txt"

# No job needs the libraries' own tests, their C headers, or Arrow's network client.
cd "$work/environment"
find numba pandas pyarrow scipy -type d -name tests -prune -exec rm -r {} +
rm -rf bin pyarrow/{include,src} pyarrow/*flight*
"$python" -m compileall -qq -j 0 . || true # YARN unpacks it read-only
tar -cf - . | gzip >"$out/environment.tar.gz"
echo "Wrote $out/sessrec_spark.zip and $out/environment.tar.gz"
