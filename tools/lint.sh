#!/bin/bash
# Runs every linter on every file, warnings as errors. Needs the build that tools/build.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."

list_files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

.venv/bin/ruff format --check --quiet
.venv/bin/ruff check --quiet
.venv/bin/mypy
list_files '*.c' '*.cc' '*.h' '*.hpp' | xargs -0 clang-format-22 --dry-run --Werror
# Each file reports how many warnings it suppressed in system headers, which is only noise.
list_files '*.c' '*.cc' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build --quiet \
  --extra-arg=-Wno-error 2>&1 | sed '/^[0-9]* warnings\? generated\.$/d'
