// The transcendental functions, as polynomials over plain arithmetic. Kernels and constant folding
// both use these, so a kernel imports nothing and a folded program matches an unfolded one.
#pragma once

#include <span>

#include "core/compiler/ir/scalar.h"

namespace lithe::ir {

// kExp, kLog, kTanh or kErf of a float32 or float64, using none of those four operations. The
// error is below 8 ulp in float32 and 32 in float64. exp returns 0 for a result below 0.7 times
// the smallest normal value, since subnormals would slow down its consumers.
Scalar expand_math(ScalarOp op, Scalar x);

// The polynomial with these coefficients, from the constant term up.
Scalar polynomial(Scalar x, std::span<const double> coefficients);

}  // namespace lithe::ir
