#!/usr/bin/env bash
# Prints the prefix of the conda-forge environment that FILE describes, creating it in the user's
# cache on first use. Safe to interrupt, and to run twice at once.
#
# Usage: conda_env.sh FILE
#   LULL_CACHE           where environments live (default: $XDG_CACHE_HOME/lull or ~/.cache/lull)
#   LULL_MICROMAMBA_URL  a mirror of micromamba's release folder, used when no installer is on PATH
set -euo pipefail

readonly spec=$1
cache=$(realpath -ms "${LULL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lull}")
readonly cache
readonly release=${LULL_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0}

fail() {
  echo "lull: $*" >&2
  exit 1
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 2 --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$2" "$1"
  else
    fail "set-up needs one of micromamba, mamba, conda, curl and wget on PATH"
  fi || fail "could not download $1"
}

fetch_micromamba() {
  local -r binary=$cache/micromamba
  if [[ ! -x $binary ]]; then
    local name=micromamba-linux-64 expected actual
    [[ $(uname -m) != aarch64 ]] || name=micromamba-linux-aarch64
    download "$release/$name" "$binary.part"
    download "$release/$name.sha256" "$binary.sha256"
    read -r expected _ <"$binary.sha256" || true
    read -r actual _ < <(sha256sum "$binary.part")
    if [[ $actual != "$expected" ]]; then
      rm -f "$binary.part"
      fail "$release/$name has SHA-256 $actual, but its publisher lists $expected"
    fi
    chmod +x "$binary.part"
    mv "$binary.part" "$binary"
  fi
  echo "$binary"
}

# Arguments: the installer and the prefix.
create() {
  case ${1##*/} in
    micromamba)
      MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} \
        "$1" create --yes --prefix "$2" --file "$spec"
      ;;
    *)
      CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
        "$1" env create --prefix "$2" --file "$spec"
      ;;
  esac
}

read -r digest _ < <(sha256sum "$spec")
readonly prefix=$cache/env-${digest:0:12}

# An environment cannot be moved once made, so a marker written last says that it is whole.
if [[ ! -e $prefix/.complete ]]; then
  if ! mkdir -p "$cache" || [[ ! -w $cache ]]; then
    fail "cannot write to $cache; set LULL_CACHE to another folder"
  fi
  exec 9>"$cache/lock"
  flock --nonblock 9 || {
    echo "lull: waiting for another set-up to finish" >&2
    flock 9
  }
  if [[ ! -e $prefix/.complete ]]; then
    echo "lull: installing ${spec##*/} into $prefix (first use only)" >&2
    rm -rf "$prefix"
    installer=$(command -v micromamba || command -v mamba || command -v conda || fetch_micromamba)
    # A log, because micromamba's --quiet hides its errors too.
    if ! create "$installer" "$prefix" </dev/null &>"$prefix.log"; then
      tail -n 20 "$prefix.log" >&2
      fail "could not install ${spec##*/}; the whole log is $prefix.log"
    fi
    touch "$prefix/.complete"
  fi
fi
echo "$prefix"
