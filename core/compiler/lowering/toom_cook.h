// Winograd's minimal filtering, F(m, r): m outputs of an r-tap filter from m + r - 1 products.
//
//   outputs = transform_outputs(transform_weights(taps) * transform_inputs(inputs))
//
// The transforms are Toom and Cook's: they evaluate polynomials at 0, at pairs of points ±p and at
// infinity, and interpolate. So m + r - 1 must be even, and it is at most 8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/compiler/ir/scalar.h"

namespace lithe::lowering {

inline constexpr std::int64_t kMaxWinogradPointCount = 8;

std::vector<ir::Scalar> transform_inputs(const std::vector<ir::Scalar>& inputs);
std::vector<ir::Scalar> transform_weights(const std::vector<ir::Scalar>& taps,
                                          std::size_t point_count);
std::vector<ir::Scalar> transform_outputs(const std::vector<ir::Scalar>& products,
                                          std::size_t output_count);

}  // namespace lithe::lowering
