#!/usr/bin/env bash
# Runs a module of Python tests with the pinned interpreter, which bazelw names in LULL_PREFIX.
set -euo pipefail
export PATH=${LULL_PREFIX:+$LULL_PREFIX/bin:}$PATH
exec python3 -B -m unittest "$@"
