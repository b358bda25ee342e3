#!/bin/bash
# Checks for GCC 16 and CMake 4.4, and installs the Debian packages that a build needs.
# With --dev, also the test tools, and the Python packages into .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  ninja-build ccache pkg-config
  llvm-22-dev liblld-22-dev zlib1g-dev
  libflatbuffers-dev flatbuffers-compiler 'libboost-dev (>= 1.81) | libboost1.81-dev'
  libzstd-dev libxxhash-dev nettle-dev libfmt-dev
  libonnx-dev libprotobuf-dev protobuf-compiler libprotozero-dev
  libcli11-dev nlohmann-json3-dev libminizip-dev libre2-dev
  python3-dev python3-venv
)
dev_packages=(
  git make ca-certificates clang-22 libclang-rt-22-dev clang-format-22 clang-tidy-22
  libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev zstd
  qemu-user
)

case "${1-}" in
  '') ;;
  --dev) packages+=("${dev_packages[@]}") ;;
  *) echo "usage: $0 [--dev]" >&2; exit 2 ;;
esac

# Distributions package older versions of these two, so installing them would not help.
require_version() {
  local name=$1 required=$2 found
  found=$("${@:3}" 2>/dev/null | grep -Eo -m 1 '[0-9]+(\.[0-9]+)+' | head -n 1) || true
  if ! printf '%s\n' "$required" "$found" | sort --version-sort --check=silent; then
    echo "$0: $name $required or newer is required, but '$3' is ${found:-not installed}" >&2
    exit 1
  fi
}
require_version GCC 16 "${CXX:-c++}" -dumpfullversion
require_version CMake 4.4 cmake --version

# A simulation needs no privileges, so a machine that has everything is never asked for them.
satisfy=(apt-get satisfy --yes --quiet --no-install-recommends "${packages[@]}")
if ! plan=$("${satisfy[@]}" --simulate 2>&1) || grep -q '^Inst ' <<<"$plan"; then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update --quiet
  "${as_root[@]}" "${satisfy[@]}"
fi

if [[ ${1-} == --dev ]] && ! cmp --silent tools/requirements.txt .venv/requirements.txt; then
  python3 -m venv .venv
  .venv/bin/pip install --quiet --requirement tools/requirements.txt
  # It would bring a second OpenCV that needs a display's libraries, and refuses Python 3.13.
  .venv/bin/pip install --quiet --no-deps --ignore-requires-python rapidocr-onnxruntime==1.4.4
  cp tools/requirements.txt .venv/requirements.txt
fi
