// SplitMix64's output function: each bit of the result depends on every bit of the argument.
#pragma once

#include <cstdint>

namespace lithe::standard {

inline std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
  return bits ^ bits >> 31U;
}

}  // namespace lithe::standard
