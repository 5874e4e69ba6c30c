# shellcheck shell=bash
# What run and full share. Both work on a bare Linux machine, without root or a GPU.
set -uo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." || exit

passed=0
failed=0
scratch=$(mktemp -d)

finish() {
  rm -rf "$scratch"
  echo "$passed passed, $failed failed"
  exit $((failed > 0))
}

announce() {
  echo "== $1, after $SECONDS s"
}

# check TITLE COMMAND...: counts one check, by its exit status.
check() {
  announce "$1"
  if "${@:2}"; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
}

# run_tests TITLE BAZEL_ARGUMENT...: counts each test.
run_tests() {
  local status=0 counts good bad
  announce "$1"
  ./bazelw test "${@:2}" --keep_going --build_event_json_file="$scratch/events" || status=$?
  counts=$("$python" .ci/count_tests.py "$scratch/events") || counts="0 1"
  read -r good bad <<<"$counts"
  # Bazel can fail outside any test, in a BUILD file or a program that no test needs.
  if ((status != 0 && bad == 0)); then bad=1; fi
  passed=$((passed + good))
  failed=$((failed + bad))
}

if ! prefix=$(tools/conda_env.sh tools/environment.yml); then
  failed=1
  finish
fi
export python=$prefix/bin/python
PATH=$PATH:$prefix/bin # For curl, on a machine that has none.
