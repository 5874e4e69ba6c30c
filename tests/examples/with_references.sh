#!/usr/bin/env bash
# Runs Python under "bazel run", with transformers and timm or another ENVIRONMENT, which it installs.
set -euo pipefail

prefix=$("$BUILD_WORKSPACE_DIRECTORY/tools/conda_env.sh" "$BUILD_WORKSPACE_DIRECTORY/${ENVIRONMENT:-bench/peers/models.yml}")
exec "$prefix/bin/python" -B -s "$@"
