#!/usr/bin/env bash
# Runs under "bazel run". It installs ONNX's node tests, PyTorch and ONNX Runtime.
set -euo pipefail

readonly root=$BUILD_WORKSPACE_DIRECTORY
prefix=$("$root/tools/conda_env.sh" "$root/tests/onnx/node_tests.yml")
"$prefix/bin/python" -B -s -m unittest tests.onnx.node_test

prefix=$("$root/tools/conda_env.sh" "$root/bench/peers/models.yml")
find_packages='from bench.comparison.toolchain import packages; print(packages("bench/peers/vision.txt"))'
packages=$(cd "$root" && "$prefix/bin/python" -B -c "$find_packages" | tail -n 1)
PYTHONPATH=$packages exec "$prefix/bin/python" -B -s -m unittest tests.onnx.{export,pytorch,examples}_test
