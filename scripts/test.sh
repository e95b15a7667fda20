#!/usr/bin/env bash
# Installs what is needed, and runs pytest with the same arguments: every test on Sail, and then
# the conformance set on Spark. SESSREC_ENGINE=sail or spark runs every test on that engine alone.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
install "[sail,test]"
if [[ ${SESSREC_ENGINE:-auto} != auto ]]; then
    if [[ $SESSREC_ENGINE == spark ]]; then require_java; fi
    exec python -m pytest "$@"
fi

# The arguments may select tests for one of the two runs alone. Pytest then exits with 5.
no_tests=5 sail=0 spark=0
SESSREC_ENGINE=sail python -m pytest --numprocesses=auto "$@" || sail=$?
((sail == 0 || sail == no_tests)) || exit "$sail"
if [[ -n ${CI:-} ]]; then require_java; fi
if ! find_java; then
    echo "The conformance set did not run on Spark, which needs Java $JAVAS." >&2
    exit "$sail"
fi
SESSREC_ENGINE=spark python -m pytest --conformance "$@" || spark=$?
exit $((spark == no_tests ? sail : spark))
