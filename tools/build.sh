#!/bin/bash
# Sets the machine up for development, and builds everything in build/. Arguments name targets.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/setup.sh --dev
cmake --preset development
cmake --build --preset development --parallel "$(nproc)" --target "${@:-all}"
