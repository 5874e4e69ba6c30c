#!/usr/bin/env bash
# Runs a module of Python tests with the pinned interpreter, which bazelw names in LULL_PREFIX.
set -euo pipefail
export PATH=${LULL_PREFIX:+$LULL_PREFIX/bin:$LULL_PREFIX/x86_64-conda-linux-gnu/bin:}$PATH
unset XML_OUTPUT_FILE # Or the GoogleTest programs that a test starts all write Bazel's report at once.
export UCX_MEM_EVENTS=no # Or each program that links MPI spends 0.4 s hooking mmap, for RDMA.
exec python3 -B -m unittest "$@"
