#!/usr/bin/env bash
# Runs under "bazel run". Arguments: words, one of which a case's name must hold.
set -euo pipefail

prefix=$("$BUILD_WORKSPACE_DIRECTORY/tools/conda_env.sh" "$BUILD_WORKSPACE_DIRECTORY/bench/peers/libtorch.yml")
exec "$prefix/bin/python" -B tests/differential/compare.py tests/differential/libcases.so "$@"
