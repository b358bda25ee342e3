// Splitting and merging the loops around expressions, without changing the order of their elements.
#pragma once

#include "core/compiler/ir/module.h"

namespace lithe::ir {

// Splits each index that the bodies divide by a constant of at least `min_divisor` into a
// quotient and a remainder, which makes their addresses linear.
void split_indices(Indices& indices, std::vector<Scalar>& bodies, std::int64_t min_divisor);
// Merges adjacent indices wherever the bodies use only their row-major offset. Their loads
// must be flat.
void merge_indices(Indices& indices, std::vector<Scalar>& bodies);

}  // namespace lithe::ir
