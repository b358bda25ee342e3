// What the libFuzzer targets share. tools/fuzz.sh builds and runs them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lithe {

// Each target defines this. It may reject the input only by throwing an Error.
void fuzz_one_input(std::span<const std::byte> input);

}  // namespace lithe
