// The descriptor of a kContract node. One pass sets each field. The printer, the schedule
// selection and the code generator read it, instead of matching patterns in the operands.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/dtype.h"

namespace lithe::ir {

// The width of a packed rhs panel on every target, so that all targets share one copy.
inline constexpr std::int64_t kPanelColumnCount = 16;

// x86's pmaddubsw adds two uint8 * int8 products with int16 saturation. It is exact if the two int8
// values sum to at most this in magnitude: 255 * 128 < 2^15.
inline constexpr int kMaxUnsaturatedPairSum = 128;

struct Contraction {
  enum class RhsLayout : std::uint8_t {
    kStrided,  // any index expression
    kPanels,   // each load reads [batch][N / 16][K / k_group][16][k_group], zero-padded along N
  };

  // How many pairs of int8 rhs values exceed kMaxUnsaturatedPairSum.
  enum class Saturation : std::uint8_t { kFrequent, kRare, kNone };

  enum class Precision : std::uint8_t {
    kHighest,  // multiply-adds in the accumulator type, in any order
    // Also Winograd's algorithm, whose error is relative to the largest value in a tile. With tiles
    // of 4 points, it is about as large as that of kHighest.
    kSmallTiles,
    kHigh,  // also with larger tiles
  };

  // If set, the operand is a load of this type, cast to the accumulator type, which is the node's.
  std::optional<DType> lhs_type;
  std::optional<DType> rhs_type;
  // If above 1, the last K index has this extent, and each such group of elements is contiguous and
  // aligned in both operands.
  int k_group = 1;
  RhsLayout rhs_layout = RhsLayout::kStrided;
  Saturation saturation = Saturation::kFrequent;
  Precision precision = Precision::kHighest;

  bool operator==(const Contraction&) const = default;
};

}  // namespace lithe::ir
