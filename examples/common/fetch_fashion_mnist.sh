#!/usr/bin/env bash
# Prints the folder of the user's cache that holds Fashion-MNIST (Zalando Research, MIT license).
# The first run takes the files from Debian's package, installed or not, or else from their
# publisher. It needs no root, and is safe to interrupt and to run twice at once.
#
# Usage: fetch_fashion_mnist.sh [SUMS]
#   SUMS                    the files' SHA-256 (default: fashion_mnist.sha256 beside this script)
#   LULL_CACHE              the cache (default: $XDG_CACHE_HOME/lull or ~/.cache/lull)
#   LULL_FASHION_MNIST_URL  a mirror of the publisher's folder, to use as the only source
set -euo pipefail

readonly sums=${1:-$(dirname "${BASH_SOURCE[0]}")/fashion_mnist.sha256}
cache=$(realpath -ms "${LULL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lull}")
readonly cache
readonly folder=$cache/fashion-mnist
readonly work=$folder.part
readonly package=dataset-fashion-mnist
readonly url=${LULL_FASHION_MNIST_URL:-http://fashion-mnist.s3-website.eu-central-1.amazonaws.com}

# The hashes are of the unpacked files, because Debian rewrites the gzip headers.
declare -A hashes
while read -r hash name; do hashes[$name.gz]=$hash; done <"$sums"

say() { echo "lull: $*" >&2; }

is_cached() {
  local name
  for name in "${!hashes[@]}"; do [[ -s $folder/$name ]] || return; done
}

is_intact() {
  local name actual
  for name in "${!hashes[@]}"; do
    if ! actual=$(gzip --decompress <"$work/files/$name" | sha256sum); then
      say "$name is damaged or cut off"
      return 1
    elif [[ ${actual%% *} != "${hashes[$name]}" ]]; then
      say "$name unpacks to SHA-256 ${actual%% *}, not ${hashes[$name]}"
      return 1
    fi
  done
}

# Copies the data files that are among the paths on standard input.
collect() {
  local path
  while read -r path; do
    if [[ $path == *.gz && ${hashes[${path##*/}]:-} ]]; then cp "$path" "$work/files" || return; fi
  done
}

# Each from_* function puts the files in $work/files, or fails.

from_installed_package() {
  dpkg --listfiles "$package" 2>/dev/null | collect
}

from_apt() (
  command -v apt-get >/dev/null && cd "$work" || exit
  say "downloading Debian's package $package (31 MB, first use only)"
  if ! apt-get download "$package" &>apt.log; then
    # The system's package lists may be empty or stale, and only root can update those.
    mkdir -p lists/partial apt-cache
    private=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/apt-cache")
    # One unreachable source fails an update that may still have found the package.
    apt-get "${private[@]}" update &>apt.log || true
    if ! apt-get "${private[@]}" download "$package" &>apt.log; then
      say "apt could not get it: $(tail -n 1 apt.log)"
      exit 1
    fi
  fi
  dpkg --extract "$package"_*.deb unpacked && find "$work/unpacked" -type f | collect
)

from_url() {
  local name
  say "downloading Fashion-MNIST from $url (31 MB, first use only)"
  for name in "${!hashes[@]}"; do
    curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 --speed-time 60 \
      --output "$work/files/$name" "$url/$name" || return
  done
}

fetch() {
  local source sources=(from_installed_package from_apt from_url)
  [[ -z ${LULL_FASHION_MNIST_URL:-} ]] || sources=(from_url)
  trap 'rm -rf "$work"' EXIT
  for source in "${sources[@]}"; do
    rm -rf "$work"
    mkdir -p "$work/files"
    if "$source" && is_intact; then
      # One rename, so that the folder is either whole or absent.
      rm -rf "$folder"
      mv "$work/files" "$folder"
      return
    fi
  done
  say "no source gave an intact copy of Fashion-MNIST"
  exit 1
}

if ! is_cached; then
  if ! mkdir -p "$cache" || [[ ! -w $cache ]]; then
    say "cannot write to $cache; set LULL_CACHE to another folder"
    exit 1
  fi
  exec 9>"$folder.lock"
  flock 9
  if ! is_cached; then fetch >&2; fi
fi
echo "$folder"
