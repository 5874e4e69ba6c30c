#!/usr/bin/env bash
# Usage: run.sh faulty|sound PROGRAM. A faulty one must fail with a program of a few statements.
set -uo pipefail

if [[ $1 == sound ]]; then LULL_TEST_SEED=1000000 LULL_TEST_PROGRAMS=600 exec "$2"; fi
unset XML_OUTPUT_FILE # The failure is expected, so it stays out of Bazel's report.
# The programs must find the fault by its values, with no help from the verifier.
report=$(LULL_VERIFY=0 "$2" 2>&1)
echo "$report"
[[ $report =~ disagrees\;\ shrunk\ from\ [0-9]+\ to\ [0-9]\ statements ]]
