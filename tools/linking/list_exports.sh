#!/usr/bin/env bash
# Prints a version script that exports what the public headers declare, and nothing else.
#
# Linkers disagree on patterns with exceptions, so it lists whole symbols: those in NAMESPACE whose
# every name occurs in a header. In lull::internal, the header must also define the class or declare
# the function, so that a class that it only points to stays hidden.
#
# Usage: list_exports.sh NM NAMESPACE HEADER... -- ARCHIVE...
set -euo pipefail
export LC_ALL=C

readonly nm=$1
namespace=
for part in ${2//::/ }; do namespace+=${#part}$part; done
shift 2
headers=()
while [[ $1 != -- ]]; do
  headers+=("$1")
  shift
done
shift

declare -A mentioned declared
code=$(sed 's,//.*,,' "${headers[@]}")
while read -r word; do mentioned[$word]=1; done < <(grep -oE '\w+' <<<"$code" | sort -u)
while read -r word; do declared[$word]=1; done < <(
  grep -oE '\w+(\(| [{:=])' <<<"$code" | grep -oE '\w+' | sort -u
)

# Takes what follows the namespace in a mangled name: names, each after its length.
is_public() {
  local rest=$1 name outer=
  while [[ $rest =~ ^[0-9]+ ]]; do
    name=${rest:${#BASH_REMATCH[0]}:BASH_REMATCH[0]}
    rest=${rest:${#BASH_REMATCH[0]}+${#name}}
    [[ -v mentioned[$name] ]] || return 1
    [[ $outer != internal || -v declared[$name] ]] || return 1
    outer=$name
  done
}

# Functions and variables, their types' tables, and the static variables of inline functions.
readonly opening="^_Z(T[VIS]|Z|GVZ?)?N[KRO]*$namespace"
readonly layers="4absl|3hwy|5Xbyak|3tbb|(${namespace}|S[0-9A-Z]*_)(5graph|7kernels|9scheduler)"

echo '{ global:'
"$nm" --defined-only --extern-only --portability "$@" | cut -d' ' -f1 |
  grep -E "$opening|^_ZN5cling10printValue" | grep -vE "$layers" | sort -u |
  while read -r symbol; do
    if [[ ! $symbol =~ $opening(.*) ]] || is_public "${BASH_REMATCH[2]}"; then echo "$symbol;"; fi
  done
echo 'local: *; };'
