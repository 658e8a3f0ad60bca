#!/usr/bin/env bash
# Install Settlement as a user would, outside the checkout, and use it there: once from a wheel
# that was built from the sdist, and once from a git URL. Set UV_PYTHON to try another Python.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
sandbox=
trap '[ -z "$sandbox" ] || kill "$sandbox"; rm -rf "$scratch"' EXIT
unset SETTLEMENT_DATABASE_URL SETTLEMENT_CONFIG VIRTUAL_ENV

use() {
  mkdir "$scratch/$1"
  cd "$scratch/$1"
  uv venv --quiet venv
  uv pip install --quiet --compile-bytecode --python venv "$2"
  local settlement=$PWD/venv/bin/settlement

  "$settlement" --version
  "$settlement" demo >/dev/null
  "$settlement" drill --at confirm.reply_held >/dev/null
  "$settlement" init --config starter/settlement.toml

  "$settlement" demo --files month >/dev/null
  "$settlement" sandbox >month/.env 2>/dev/null &
  sandbox=$!
  cd month
  "$settlement" init
  for kind in accounts subscriptions usage adjustments notes; do
    "$settlement" import $kind $kind.csv >/dev/null
  done
  for _ in $(seq 100); do grep -q SETTLEMENT_MODEL .env || sleep 0.2; done
  # The sample has bills that wait for approval, which is exit 3.
  "$settlement" run 2026-09 --json >run.json || [ $? = 3 ]
  grep -q '"receipt": "sent"' run.json
  grep -rq application/pdf ../.settlement-sandbox
  kill "$sandbox"
  sandbox=
  echo "$1: ok"
}

uv build --quiet --out-dir "$scratch/dist" "$checkout" # Builds the sdist, then the wheel from it.
use "from a wheel" "$(ls "$scratch"/dist/*.whl)"
use "from git" "git+file://${checkout// /%20}"
