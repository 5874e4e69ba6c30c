#!/usr/bin/env bash
# Runs every shape and runner on a tiny grid, and checks the JSON and the handling of bad flags.
set -euo pipefail
export PATH=${LULL_PREFIX:+$LULL_PREFIX/bin:}$PATH

"$1" --tasks=16,50 --task_ns=0,10000,100000000 --rounds=1 --ms=0 --json="$TEST_TMPDIR/grid.json"
python3 -B bench/scheduler/check_grid.py "$TEST_TMPDIR/grid.json"

for flag in --shape=ring --tasks=3 --threads=0 --runner= --rounds=x --json=/missing/x --unknown; do
  if "$1" --tasks=16 "$flag" 2>"$TEST_TMPDIR/error"; then
    echo "$flag was accepted" >&2
    exit 1
  fi
  grep "^scheduler: " "$TEST_TMPDIR/error"
done
