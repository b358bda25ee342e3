#!/bin/bash
# Builds the runtime and the `lithe` command for AArch64 into BUILD_DIRECTORY, on a Debian x86-64
# machine. Debian's cross compiler lacks the C++23 library, so micromamba installs conda-forge's.
# Debian's arm64 libraries are unpacked into BUILD_DIRECTORY/sysroot, for `qemu-aarch64 -L`.
set -euo pipefail
source_directory=$(realpath "$(dirname "$0")/..")
export LITHE_CROSS_DIRECTORY
LITHE_CROSS_DIRECTORY=$(realpath --canonicalize-missing "${1:?usage: $0 BUILD_DIRECTORY}")
mkdir -p "$LITHE_CROSS_DIRECTORY"
cd "$LITHE_CROSS_DIRECTORY"

if [[ ! -d toolchain ]]; then
  micromamba create --yes --quiet --prefix "$PWD/toolchain" --channel conda-forge \
    'gxx_impl_linux-aarch64>=15'
fi

if [[ ! -d sysroot ]]; then
  mkdir -p apt/{lists/partial,unpacked}
  apt=(--quiet -o APT::Architecture=arm64 -o APT::Architectures::=arm64
       -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::status=/dev/null
       -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User="$(id -un)")
  cd apt
  apt-get "${apt[@]}" update
  development=(libc6-dev linux-libc-dev libzstd-dev libxxhash-dev nettle-dev libgmp-dev libfmt-dev
               libminizip-dev zlib1g-dev libre2-dev)
  # The names of the shared libraries' packages contain their versions.
  mapfile -t shared < <(apt-cache "${apt[@]}" depends "${development[@]}" |
    awk '$1 == "Depends:" && $2 ~ /^(lib|zlib).*[0-9]/ && $2 !~ /-dev$/ { print $2 }' | sort -u)
  apt-get "${apt[@]}" download "${development[@]}" "${shared[@]}"
  for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
  # An absolute link would resolve outside the sysroot.
  find unpacked -type l -lname '/*' -printf '%l %p\n' | while read -r target link; do
    ln --symbolic --force --relative "unpacked$target" "$link"
  done
  cp -P ../toolchain/lib/gcc/aarch64-conda-linux-gnu/*/lib{stdc++,gcc_s}.so.* \
    unpacked/usr/lib/aarch64-linux-gnu
  mv unpacked ../sysroot
fi

export LITHE_BOOST_DIRECTORY
LITHE_BOOST_DIRECTORY=$(echo /usr/lib/x86_64-linux-gnu/cmake/Boost-*)
cd "$source_directory"
cmake --preset aarch64
cmake --build --preset aarch64 --parallel "$(nproc)"
