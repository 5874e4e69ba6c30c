#!/usr/bin/env bash
# Prints the path of a bazelrc that replaces what Bazel would download for any C++ workspace, from
# WORKSPACE and from MODULE.bazel alike.
#
# Usage: stand_ins.sh PREFIX
set -euo pipefail

readonly prefix=$1
script=$(readlink -f "${BASH_SOURCE[0]}")
readonly script offline=${script%/*}/offline
read -r digest _ < <(cat "$script" - <<<"$offline" | sha256sum)
readonly folder=$prefix/share/stand-ins-${digest:0:12}

# Arguments: the module's name, and further lines of its MODULE.bazel.
module() {
  mkdir -p "$draft/$1"
  printf '%s\n' "module(name = \"$1\")" "${@:2}" >"$draft/$1/MODULE.bazel"
  echo "common \"--override_module=$1=$folder/$1\""
}

if [[ ! -d $folder ]]; then
  draft=$folder.$$.$RANDOM # Containers repeat process ids.
  trap 'rm -rf "$draft"' EXIT
  mkdir -p "$draft"
  # Bazel carries this one, but not as a module.
  cp -r "$prefix"/share/bazel/install/*/platforms "$draft"
  {
    for name in rules_cc rules_shell; do
      echo "common \"--override_repository=$name=$offline/$name\""
      echo "common \"--override_module=$name=$offline/$name\""
    done
    echo "common \"--override_repository=rules_java_builtin=$offline/rules_java\""
    echo "common --lockfile_mode=off" # Or the workspace would record the stand-ins.
    echo "common --noincompatible_sandbox_hermetic_tmp" # Or a local lull there is out of sight.
    module platforms 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'
    for name in apple_support buildozer protobuf rules_{java,license,proto,python} zlib; do
      module "$name"
    done
  } >"$draft/bazelrc"
  # Another run may have got there first.
  mv -T "$draft" "$folder" 2>/dev/null || [[ -d $folder ]]
fi
echo "$folder/bazelrc"
