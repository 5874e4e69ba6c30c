#!/usr/bin/env bash
# Edits a shared library so that it uses the renamed libraries of make_runtime.sh.
#
# Usage: privatize.sh PATCHELF RUNTIME LIBRARY
set -euo pipefail

readonly patchelf=$1 runtime=$2 library=$3
replacements=()
for needed in $("$patchelf" --print-needed "$library"); do
  if [[ -e $runtime/liblull_${needed#lib} ]]; then
    replacements+=(--replace-needed "$needed" "liblull_${needed#lib}")
  fi
done
"$patchelf" --rename-dynamic-symbols "$runtime/renames" "$library"
"$patchelf" "${replacements[@]}" "$library"
