# shellcheck shell=bash
# What the examples share. Each works in examples/data, and removes what it started when it ends.
#   JOIND_BIN  a joind binary to use in the place of a fresh build
#   JOIND_URL  a running server to use in the place of a new one
set -euo pipefail
[[ -z ${JOIND_BIN:-} ]] || JOIND_BIN=$(realpath "$JOIND_BIN")
caller=$PWD
project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
started=()
features=
flags=(--listen 127.0.0.1:0 --data-dir "$scratch/data")
cd "$project/examples/data"

stop() {
  if ((${#started[@]})); then kill "${started[@]}" 2>/dev/null || true; fi
  wait
  rm -rf "$scratch"
}
trap stop EXIT

build() {
  [[ -z ${JOIND_BIN:-} ]] || return 0
  JOIND_BIN=$(cd "$project" && cargo build --locked --message-format json-render-diagnostics --features "$features" |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
}

# start NAME TEXT ARGUMENTS: runs joind in the background, until its log has TEXT.
start() {
  : >"$scratch/$1.log"
  "$JOIND_BIN" "${@:3}" 2>>"$scratch/$1.log" &
  started+=($!)
  until grep -q "$2" "$scratch/$1.log"; do
    kill -0 $! 2>/dev/null || { cat "$scratch/$1.log" >&2 && exit 1; }
    sleep 0.1
  done
}

# Sets JOIND_URL to a new server on a free port.
serve() {
  [[ -z ${JOIND_URL:-} ]] || return 0
  build
  start service '"listening"' serve "${flags[@]}"
  JOIND_URL=$(sed -n 's/.*"url":"\([^"]*\)".*/\1/p' "$scratch/service.log")
}

# api PATH [CURL FLAGS]
api() {
  local status
  status=$(curl -sS --noproxy 127.0.0.1,localhost -o "$scratch/answer" -w '%{http_code}' "${@:2}" "$JOIND_URL/v1/$1")
  if ((status >= 400)); then cat "$scratch/answer" >&2 && echo >&2 && return 1; fi
  cat "$scratch/answer"
}

# upload FILE NAME[?OPTIONS]
upload() {
  api "datasets/$2" -T "$1" >/dev/null
}

# Submits the job on standard input, waits for it, and prints its id.
submit() {
  api 'jobs?wait=60' --data-binary @- | cut -d '"' -f 4
}

# keep PATH FILE: downloads into the directory from which the example was run.
keep() {
  api "$1" >"$caller/$2"
}
