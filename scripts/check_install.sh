#!/usr/bin/env bash
# Install each distribution as a user would, outside the checkout, and use it there: once from a
# wheel that was built from the sdist, and once from a git URL. Set UV_PYTHON to try another Python.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
sandbox=
trap '[ -z "$sandbox" ] || kill "$sandbox"; rm -rf "$scratch"' EXIT
unset DATABASE_URL SETTLEMENT_DATABASE_URL SETTLEMENT_CONFIG VIRTUAL_ENV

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
  venv/bin/settlement-ledger local venv/bin/settlement-ledger | grep -q 'Nothing waits'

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

use_the_ledger() {
  mkdir "$scratch/$1"
  cd "$scratch/$1"
  uv venv --quiet venv
  uv pip install --quiet --compile-bytecode --python venv "$2"
  uv pip freeze --quiet --python venv >packages
  if grep -Ei '^(stripe|typst|starlette|uvicorn|aiohttp|settlement)[= ]' packages; then
    echo "$1: those belong to the full project" >&2
    exit 1
  fi
  venv/bin/python -c 'import settlement.ledger.checkpointer, settlement.ledger.tools'
  venv/bin/python -m settlement.crashtest --trial 1:reply_held -- venv/bin/python -c '
import os, urllib.request as web
web.urlopen(web.Request(os.environ["CRASH_TEST_URL"] + "/a", b"", method="PUT"))' >/dev/null

  # The manual's programs run in this environment. The checkout lends a Postgres and a model.
  uv pip install --quiet --compile-bytecode --python venv langchain-openai
  SETTLEMENT_TEST_BIN=$PWD/venv/bin uv run --quiet --directory "$checkout" \
    pytest --quiet -n0 -m slow tests/tools/test_page.py::test_the_agent_survives_a_kill
  echo "$1: ok, in $(wc -l <packages) packages"
}

uv build --quiet --out-dir "$scratch/dist" "$checkout" # Builds the sdist, then the wheel from it.
use "from a wheel" "$(ls "$scratch"/dist/*.whl)"
use "from git" "git+file://${checkout// /%20}"

uv build --quiet --out-dir "$scratch/small" "$checkout/scripts/ledger-package"
use_the_ledger "the ledger from a wheel" "$(ls "$scratch"/small/*.whl)"
use_the_ledger "the ledger from git" "git+file://${checkout// /%20}#subdirectory=scripts/ledger-package"
