#!/usr/bin/env bash
# Runs every shape and runner on a tiny grid, and checks the output and the handling of bad flags.
set -euo pipefail
export PATH=${LULL_PREFIX:+$LULL_PREFIX/bin:}$PATH

# A relative path starts where "bazel run" was called.
BUILD_WORKING_DIRECTORY=$TEST_TMPDIR "$1" --benchmark_out=grid.json \
  --benchmark_filter='^idle|^build.*/tasks:(16|128)/|/tasks:(16|128)/task_ns:(0|10000)/' \
  --benchmark_repetitions=2 --benchmark_min_time=2x >"$TEST_TMPDIR/grid.txt"

one=--benchmark_filter=run/fan/tasks:16/task_ns:0/threads:1/lull/
"$1" "$one" --benchmark_repetitions=1 --benchmark_format=json 2>&1 >"$TEST_TMPDIR/one.json" |
  grep -E '^(met|missed): bytes'
python3 -B -m bench.scheduler.check_grid "$TEST_TMPDIR"

# Cells with over a second of work are left out.
lengths=$("$1" --benchmark_list_tests --benchmark_filter='run/fan/tasks:1048576/.*:1/lull/' | cut -d/ -f4)
[[ $lengths == $'task_ns:0\ntask_ns:100' ]]

for flag in --benchmark_{filter=ring,repetitions=x,out=/missing/x} --unknown; do
  if "$1" "$one" "$flag" 2>"$TEST_TMPDIR/error"; then
    echo "$flag was accepted" >&2
    exit 1
  fi
  grep -F -e "${flag#*=}" "$TEST_TMPDIR/error"
done
