#!/bin/bash
# Sets up, builds, and runs the linters, GoogleTest, the sanitizers and the Python tests.
#   --quick  runs only GoogleTest and the Python tests that are not marked `slow`
#   --full   runs whole sweeps instead of their fixed samples, and the tests marked `full`
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
  '' | --quick | --full) ;;
  *) echo "usage: $0 [--quick | --full]" >&2; exit 2 ;;
esac

run_step() {
  echo "== $1, at $((SECONDS / 60)) min $((SECONDS % 60)) s"
  "${@:2}"
}

run_step build tools/build.sh
if [[ $* == --full ]]; then
  run_step 'packages for --full' \
    .venv/bin/pip install --quiet --requirement tools/requirements-full.txt
fi
run_step GoogleTest ctest --preset development --parallel "$(nproc)"
if [[ $* != --quick ]]; then
  run_step linters tools/lint.sh
  run_step sanitizers tools/sanitize.sh
fi
run_step pytest \
  .venv/bin/pytest --quiet --numprocesses "$(nproc)" --dist worksteal --durations 10 "$@"
