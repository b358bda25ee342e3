#!/bin/bash
# Runs libFuzzer targets under ASan and UBSan, each for SECONDS (by default 900).
# Corpora and findings stay in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-900}
targets=("${@:2}")
((${#targets[@]})) || targets=(artifact onnx lir tensor_files)

tools/build.sh
cmake --preset fuzz
cmake --build --preset fuzz --parallel "$(nproc)" --target "${targets[@]/#/fuzz_}"
PYTHONPATH=tests:build/python .venv/bin/python tests/fuzz/seeds.py build/fuzz/corpus
# An input may ask for any amount of memory, and must then get an error.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=1024
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -I TARGET \
  build/fuzz/bin/fuzz_TARGET build/fuzz/corpus/TARGET -artifact_prefix=build/fuzz/TARGET- \
  -max_total_time="$seconds" -timeout=30 -rss_limit_mb=6144 -malloc_limit_mb=1000000000 \
  -verbosity=0 -print_final_stats=1
