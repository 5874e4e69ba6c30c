#!/usr/bin/env bash
# Writes lull.tar.gz: the given files, the libraries that they load, and those libraries' licences.
#
# Usage: make_package.sh OUTPUT PREFIX RUNTIME STRIP {FOLDER/ FILE...}...
# shellcheck disable=SC2016 # The loader expands $ORIGIN.
set -euo pipefail
export LC_ALL=C

readonly output=$1 prefix=$2 runtime=$3 strip=$4
readonly patchelf=$prefix/bin/patchelf
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
readonly root=$stage/lull licences=$stage/lull/share/licenses

# Prints the folder from which conda installed a file of the environment.
package_of() {
  local record folder
  record=$(grep -lF "\"$1\"" "$prefix"/conda-meta/*.json)
  folder=$(sed -nE 's/.*"extracted_package_dir": "([^"]+)".*/\1/p' "$record")
  if [[ ! -d $folder/info/licenses ]]; then
    echo "lull: the licence of $1 has left conda's cache. Remove $prefix to fetch it again." >&2
    exit 1
  fi
  echo "$folder"
}

add_licence_of() {
  local folder name
  folder=$(package_of "$1")
  name=${folder##*/}
  cp -rLT "$folder/info/licenses" "$licences/${name%-*}"
}

for argument in "${@:5}"; do
  if [[ $argument == */ ]]; then
    folder=$root/$argument
    mkdir -p "$folder"
  else
    cp "$argument" "$folder"
  fi
done

mkdir -p "$root/lib/lull" "$licences/gcc"
cp -r "$runtime"/{lib*,cxx} "$root/lib/lull"
chmod -R u+w,go=rX "$root"
"$strip" --strip-unneeded "$root"/lib/lull/cxx/*
"$patchelf" --set-rpath '$ORIGIN/lull:$ORIGIN/lull/cxx' "$root/lib/liblull.so"
for part in "$root"/lib/liblull_*.so; do
  "$patchelf" --set-rpath '$ORIGIN:$ORIGIN/lull:$ORIGIN/lull/cxx' "$part"
  "$patchelf" --add-needed liblull.so "$part"
done

# OpenSSL, libcurl and Kerberos would look for their settings where conda installed them. The new
# path is as long, and cannot exist.
nowhere=$(printf '%-*.*s' ${#prefix} ${#prefix} /dev/null/ | tr ' ' _)
sed -i "s|${prefix//[^[:alnum:]]/.}|$nowhere|g" "$root"/lib/lull/liblull_*

for library in "$runtime"/lib*; do
  name=${library##*/}
  # FreeType's licence comes with its headers.
  [[ $name == liblull_freetype* ]] || add_licence_of "lib/${name/#liblull_/lib}"
done
add_licence_of include/freetype2/ft2build.h
add_licence_of include/xbyak/xbyak.h
add_licence_of include/openblas_config.h
add_licence_of include/dlpack/dlpack.h
add_licence_of include/nlohmann/json.hpp
add_licence_of fonts/DejaVuSans.ttf
# GCC's packages carry their exception to the GPL, but not the GPL's text.
gpl=$(package_of bin/patchelf)/info/licenses/COPYING
cp "$gpl" "$prefix/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION" "$licences/gcc"

tar --create --gzip --file "$output" --directory "$stage" \
  --sort=name --mtime=2000-01-01Z --owner=0 --group=0 --numeric-owner lull
