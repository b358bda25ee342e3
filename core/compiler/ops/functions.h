// Elementary functions of a float32 or float64, as expressions over the IR's scalar operations.
#pragma once

#include "core/compiler/ir/scalar.h"

namespace lithe::ops {

using ir::Scalar;

Scalar is_nan(Scalar x);
Scalar ceiling(Scalar x);
Scalar copy_sign(Scalar magnitude, Scalar sign);
// The remainder with the sign of `a`, as C's fmod.
Scalar float_remainder(Scalar a, Scalar b);
// Has the semantics of C's pow.
Scalar power(Scalar base, Scalar exponent);
// Uses multiplications and square roots if `exponent` is a small multiple of 1/4.
Scalar constant_power(Scalar base, double exponent);
Scalar exp_minus_one(Scalar x);
Scalar log_one_plus(Scalar x);

// Accurate for |x| <= 1e8. Beyond that, sine and cosine stay in [-1, 1].
Scalar sine(Scalar x);
Scalar cosine(Scalar x);
Scalar tangent(Scalar x);
Scalar arcsine(Scalar x);
Scalar arccosine(Scalar x);
Scalar arctangent(Scalar x);
Scalar hyperbolic_sine(Scalar x);
Scalar hyperbolic_cosine(Scalar x);
Scalar hyperbolic_arcsine(Scalar x);
Scalar hyperbolic_arccosine(Scalar x);
Scalar hyperbolic_arctangent(Scalar x);

Scalar sigmoid(Scalar x);
Scalar softplus(Scalar x);
Scalar softsign(Scalar x);
Scalar gelu(Scalar x);
Scalar gelu_tanh(Scalar x);
Scalar hard_sigmoid(Scalar x, double alpha, double beta);
Scalar leaky_relu(Scalar x, Scalar slope);
Scalar thresholded_relu(Scalar x, double threshold);
Scalar elu(Scalar x, double alpha);

}  // namespace lithe::ops
