#!/usr/bin/env bash
# Installs what is needed, and runs pytest with the same arguments.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
require_java
install "[test]"
exec python -m pytest "$@"
