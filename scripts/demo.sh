#!/usr/bin/env bash
# Installs what is needed, and runs `sessrec demo` with the same arguments.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
require_java
install ""
exec sessrec demo "$@"
