#!/bin/bash
# Runs the runtime's GoogleTest programs under ASan with UBSan and under TSan, and the compiler
# under ASan with UBSan on a sample of models. Needs the build that tools/build.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."

for preset in address thread; do
  cmake --preset "$preset"
  cmake --build --preset "$preset" --parallel "$(nproc)"
  ctest --preset "$preset" --parallel "$(nproc)"
done
.venv/bin/pytest --quiet --numprocesses "$(nproc)" -m sanitized
