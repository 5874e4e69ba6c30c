#!/usr/bin/env bash
# Writes expected.json, with the peers' packages, which it installs.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
exec "$(tools/conda_env.sh tools/environment.yml)/bin/python" -B -c '
from bench.comparison.toolchain import run_python
run_python("bench/peers/language.txt", "-B", "-m", "tests.models.record")'
