// Finds the values whose small errors a later operation would turn into large ones.
//
// A divisor, Sqrt, Log, a comparison, a rounding and a plugin operator are sensitive: 0 and -1e-7,
// or 3 and 2.9999998, have different results there. Sensitivity propagates to their operands,
// through tensors, control flow and calls, up to the nearest contractions. It stops at those, since
// their rounding errors are already inexact, unless their filter is not learned.
#pragma once

#include <unordered_set>

#include "core/compiler/ir/module.h"

namespace lithe::passes {

enum class ErrorKind : std::uint8_t {
  kLastBits,      // of fast-math rewrites: a few ulp of each operation's own operands
  kTileRelative,  // of Winograd's algorithm: relative to the largest value in a tile
};

using NodeSet = std::unordered_set<ir::Scalar, ir::Hash>;

// The float nodes that must not have errors of this kind.
NodeSet find_sensitive_nodes(ir::Module& module, ErrorKind kind);

}  // namespace lithe::passes
