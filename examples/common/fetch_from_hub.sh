#!/usr/bin/env bash
# Prints the folder of the user's cache that holds these files of a Hugging Face repository, and
# downloads those that it lacks. Safe to interrupt, and to run twice at once.
#
# Usage: fetch_from_hub.sh OWNER/NAME FILE...
#   LULL_CACHE   the cache (default: $XDG_CACHE_HOME/lull or ~/.cache/lull)
#   HF_ENDPOINT  a mirror of Hugging Face
set -euo pipefail

readonly repository=$1
shift
cache=$(realpath -ms "${LULL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lull}")
readonly cache
readonly folder=$cache/models/$repository
readonly endpoint=${HF_ENDPOINT:-https://huggingface.co}

fail() {
  echo "lull: $*" >&2
  exit 1
}

download() {
  local -r url=${endpoint%/}/$repository/resolve/main/$1 part=$cache/models/download.part
  local type meter=--no-progress-meter
  [[ ! -t 2 ]] || meter=--progress-bar
  echo "lull: downloading $1 of $repository (first use only)" >&2
  if ! type=$(curl --fail "$meter" --location --retry 2 --connect-timeout 20 --speed-time 300 \
    --write-out '%{content_type}' --output "$part" "$url"); then
    rm -f "$part"
    fail "could not download $url"
  fi
  # A proxy's sign-in page would otherwise stay in the cache.
  if [[ $type == text/html* || ! -s $part ]]; then
    rm -f "$part"
    fail "$url gave a web page or nothing, not the file"
  fi
  # A rename, so that the file is either whole or absent.
  mkdir -p "$folder"
  mv "$part" "$folder/$1"
}

readonly word='[[:alnum:]][[:alnum:]._-]*'
[[ $repository =~ ^$word/$word$ ]] || fail "a model on Hugging Face is named OWNER/NAME"

for file; do
  [[ ! -e $folder/$file ]] || continue
  if ! mkdir -p "$cache/models" || [[ ! -w $cache/models ]]; then
    fail "cannot write to $cache; set LULL_CACHE to another folder"
  fi
  {
    flock --nonblock 9 || {
      echo "lull: waiting for another download to finish" >&2
      flock 9
    }
    [[ -e $folder/$file ]] || download "$file"
  } 9>"$cache/models/lock"
done
echo "$folder"
