#!/bin/bash
# Sets up and builds, then compiles a small model once and runs the saved file at two shapes.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/setup.sh
cmake --preset release
cmake --build --preset release --parallel "$(nproc)"

lithe() {
  echo -e "\n\$ build/bin/lithe $*"
  build/bin/lithe "$@"
}

lithe compile docs/examples/attention.lir -o build/attention.lithe
lithe inspect build/attention.lithe
lithe run build/attention.lithe --input 'ids=[[0,1,4]]'
lithe run build/attention.lithe --input 'ids=[[0,1,4,0,3],[2,5,5,3,2]]'
