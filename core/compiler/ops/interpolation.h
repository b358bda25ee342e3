// Interpolation kernels: the weight of a sample as a function of its distance.
#pragma once

#include "core/compiler/ir/scalar.h"

namespace lithe::ops {

inline ir::Scalar compute_linear_weight(ir::Scalar distance) { return max(1 - abs(distance), 0); }

// Keys's cubic convolution kernel, whose slope at distance 1 is `a`.
inline ir::Scalar compute_cubic_weight(ir::Scalar distance, double a) {
  const ir::Scalar d = abs(distance);
  return select(less_equal(d, 1), mul_add(mul_add(d, a + 2, -(a + 3)), d * d, 1),
                select(less(d, 2), a * (d - 1) * (d - 2) * (d - 2), 0));
}

}  // namespace lithe::ops
