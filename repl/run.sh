#!/usr/bin/env bash
# Starts lull-repl on what Bazel has built, with the pinned cling, in the user's folder.
set -euo pipefail

export PATH="@PREFIX@/bin:$PATH" # Bazel fills it in.

# The repository's folder has another name in a client's build.
runfiles=$0.runfiles
[[ -d $runfiles ]] || runfiles=$RUNFILES_DIR
launchers=("$runfiles"/*/repl/lull-repl)
root=$(cd "${launchers[0]%/repl/lull-repl}" && pwd)
export LULL_REPL_INCLUDE=$root LULL_REPL_LIBRARY=$root/liblull.so LULL_REPL_SHARE=$root/repl
cd "${BUILD_WORKING_DIRECTORY:-.}"
exec "$root/repl/lull-repl" "$@"
