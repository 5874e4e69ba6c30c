#!/usr/bin/env bash
# Prints the folder of the libraries that lull loads at run time, creating it on first use:
#
#   liblull_*        copies of each LIBRARY and of what it needs, under names of lull's own
#   renames          each of their symbols, and its new name
#   libtbb*          unchanged, since a process should have one pool of threads
#   cxx/             the C++ runtime, which the others need newer than many systems have it
#
# conda-forge has no static Abseil or Highway, and a shared one would be displaced by
# whichever a client links. Under other names, neither can take the other's place.
#
# Usage: make_runtime.sh PREFIX LIBRARY...
set -euo pipefail
export LC_ALL=C

here=$(dirname "${BASH_SOURCE[0]}")
readonly here prefix=$1
read -r digest _ < <(cat "$here/make_runtime.sh" "$here/privatize.sh" - <<<"${*:2}" | sha256sum)
readonly runtime=$prefix/lib/lull-${digest:0:12}

# Copies a library, and those of the environment that it needs.
copy_private() {
  local name needed
  name=$("$prefix/bin/patchelf" --print-soname "$prefix/lib/$1")
  [[ ! -e $draft/cxx/$name && ! -e $draft/liblull_${name#lib} ]] || return 0
  cp "$prefix/lib/$1" "$draft/liblull_${name#lib}"
  for needed in $("$prefix/bin/patchelf" --print-needed "$prefix/lib/$1"); do
    if [[ -e $prefix/lib/$needed ]]; then copy_private "$needed"; fi
  done
}

# Leaves out version tags, and what the linker defines in every library.
symbols_of() {
  nm --dynamic --defined-only "$@" | sed -nE 's/^[0-9a-f]+ [^A] (_Z[^@]+|[^_][^@]+).*/\1/p' | sort -u
}

if [[ ! -d $runtime ]]; then
  draft=$(mktemp -d "$runtime.XXXXXX")
  trap 'rm -rf "$draft"' EXIT
  mkdir "$draft/cxx"
  cp "$prefix"/lib/{libstdc++.so.6,libgcc_s.so.1} "$draft/cxx"
  cp "$prefix"/lib/{libtbb.so.12,libtbbmalloc.so.2} "$draft"
  for library in "${@:2}"; do copy_private "lib$library.so"; done
  comm -23 <(symbols_of "$draft"/liblull_*) <(symbols_of "$draft"/cxx/*) |
    sed 's/.*/& &.lull/' >"$draft/renames"
  for library in "$draft"/liblull_*; do
    "$here/privatize.sh" "$prefix/bin/patchelf" "$draft" "$library"
    "$prefix/bin/patchelf" --set-soname "${library##*/}" "$library"
  done
  chmod 755 "$draft"
  # Another build may have got there first.
  mv -T "$draft" "$runtime" 2>/dev/null || [[ -d $runtime ]]
fi
echo "$runtime"
