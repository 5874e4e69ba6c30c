#!/usr/bin/env bash
# Runs under "bazel run". Arguments: those of Python's unittest.
set -euo pipefail

prefix=$("$BUILD_WORKSPACE_DIRECTORY/tools/conda_env.sh" "$BUILD_WORKSPACE_DIRECTORY/tests/differential/files.yml")
exec "$prefix/bin/python" -B tests/differential/files.py "$@"
