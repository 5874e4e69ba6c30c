#!/usr/bin/env bash
# Prints a GoogleTest source with one case for each ```cpp block of the given Markdown files.
#
# A block is the body of a function, under "using namespace lull" and the common standard headers.
# One that has a line starting with "int main()" is a whole program instead. A case fails if it
# throws, and compiler errors name the Markdown file's line.
set -euo pipefail

readonly opening='^[[:space:]]*```cpp[[:space:]]*$' closing='^[[:space:]]*```[[:space:]]*$'
cases=0

fail() {
  echo "extract_examples: $*" >&2
  exit 1
}

# Arguments: the file, the number of the block's first line, and the block's lines.
print_case() {
  local -r file=$1 start=$2 name=${1//[^[:alnum:]]/_}_line_$2
  local line body="#line $start \"$file\""$'\n' is_program=false
  for line in "${@:3}"; do
    if [[ $line =~ ^[[:space:]]*#include ]]; then
      printf '#line %d "%s"\n%s\n' "$start" "$file" "$line"
      line=
    elif [[ $line == 'int main()'* ]]; then
      # Unlike int, auto lets the function end without a return, as main may.
      line="auto run()${line#'int main()'}"
      is_program=true
    fi
    body+=$line$'\n'
  done
  if $is_program; then
    printf 'namespace %s {\n%s}\nTEST(Docs, %s) { %s::run(); }\n' "$name" "$body" "$name" "$name"
  else
    printf 'TEST(Docs, %s) {\nusing namespace lull;\n%s}\n' "$name" "$body"
  fi
  cases=$((cases + 1))
}

printf '#include <%s>\n' algorithm array cassert cmath complex cstdint cstdio functional iostream map \
  string thread utility vector gtest/gtest.h
echo '#include "lull/lull.h"'
# An example may name a value only to show it.
printf '#pragma GCC diagnostic ignored "-Wunused-%s"\n' variable but-set-variable

for file; do
  number=0 start=0 block=()
  while IFS= read -r line || [[ $line ]]; do
    number=$((number + 1))
    if ((start == 0)); then
      if [[ $line =~ $opening ]]; then start=$((number + 1)) block=(); fi
    elif [[ $line =~ $closing ]]; then
      print_case "${file#./}" "$start" "${block[@]}"
      start=0
    else
      block+=("$line")
    fi
  done <"$file"
  ((start == 0)) || fail "$file:$((start - 1)): this block is never closed"
done
((cases > 0)) || fail "found no cpp block in $*"
