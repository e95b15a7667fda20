#!/usr/bin/env bash
# Runs the tests on Spark 3.5, with ANSI mode off as is its default, in an environment of its own.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
require_java
VENV=${VENV:-$PWD/.venv-spark35} install "[test]" "pyspark[connect]==3.5.*" setuptools
SESSREC_TEST_ANSI=${SESSREC_TEST_ANSI:-false} exec python -m pytest "$@"
