#!/usr/bin/env bash
# Builds what spark-submit ships, in dist/ or the given folder:
#   sessrec_spark.zip    the package, for --py-files
#   environment.tar.gz   its dependencies but PySpark, for --archives
# Run it with the Python version, and on the platform, that the cluster's nodes have.
set -euo pipefail
out=$(mkdir -p "${1:-dist}" && cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }

# Workers import from a wheel only if it is called .zip.
pip wheel --no-deps --wheel-dir "$work" .
cp "$work"/*.whl "$out/sessrec_spark.zip"

"$python" - >"$work/requirements.txt" <<'PYTHON'
import tomllib
with open("pyproject.toml", "rb") as file:
    needed = tomllib.load(file)["project"]["dependencies"]
print(*(line for line in needed if not line.startswith("pyspark")), "setuptools", sep="\n")
PYTHON
pip install --no-warn-conflicts --target "$work/environment" --requirement "$work/requirements.txt"
tar -C "$work/environment" -cf - . | gzip -1 >"$out/environment.tar.gz"
echo "Wrote $out/sessrec_spark.zip and $out/environment.tar.gz"
