#include "core/compiler/ops/functions.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "core/compiler/ir/math.h"

namespace lithe::ops {
namespace {

using ir::cast;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kHalfPi = std::numbers::pi / 2;

bool is_double(Scalar x) { return x.dtype() == DType::kF64; }

Scalar has_sign_bit(Scalar x) {
  return less(bitcast(x, is_double(x) ? DType::kI64 : DType::kI32), 0);
}

// The Taylor series first! * (1 / first! - z / (first + 2)! + ...), truncated for z <= (pi / 4)^2.
Scalar evaluate_alternating_series(Scalar z, int first) {
  std::vector<double> coefficients{1};
  for (int k = first + 2; k <= (is_double(z) ? 17 : 9); k += 2) {
    coefficients.push_back(-coefficients.back() / (k * (k - 1)));
  }
  return ir::polynomial(z, coefficients);
}

// sin(x + quadrant_offset * pi / 2).
Scalar compute_shifted_sine(Scalar x, int quadrant_offset) {
  const Scalar angle = cast(x, DType::kF64);
  const Scalar n = round(angle * (1 / kHalfPi));
  Scalar remainder = angle;
  // Cody-Waite reduction: each part of pi / 2 has few enough bits that n * part is exact.
  for (const double part : {0x1.921fb5p+0, 0x1.110b46p-26, 0x1.1a62633145c07p-54}) {
    remainder = mul_add(n, -part, remainder);
  }
  const Scalar r = cast(clamp(remainder, -1, 1), x.dtype());
  const Scalar quadrant = cast(n - 4 * floor(n * 0.25), DType::kI32) + quadrant_offset;
  const Scalar value = select(equal(quadrant & 1, 0), r * evaluate_alternating_series(r * r, 1),
                              evaluate_alternating_series(r * r, 0));
  return select(equal(quadrant & 2, 0), value, -value);
}

// e^|x| / 2, without intermediate overflow.
Scalar compute_half_exp(Scalar x) {
  const Scalar root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}

// For |x| above this, x^2 + 1 rounds to x^2 in every float type.
constexpr double kAsymptoticThreshold = 0x1p28;

}  // namespace

Scalar is_nan(Scalar x) { return ~equal(x, x); }

Scalar ceiling(Scalar x) { return -floor(-x); }

Scalar copy_sign(Scalar magnitude, Scalar sign) {
  return select(has_sign_bit(sign), -magnitude, magnitude);
}

Scalar float_remainder(Scalar a, Scalar b) {
  const Scalar divisor = abs(cast(b, DType::kF64));
  Scalar remainder = abs(cast(a, DType::kF64));
  // Each iteration is exact and removes 52 bits of the quotient, so 6 cover the float32 range.
  for (int step = 0; step < 6; ++step)
    remainder = mul_add(-floor(remainder / divisor), divisor, remainder);
  return select(less(abs(a), abs(b)), a, copy_sign(cast(remainder, a.dtype()), a));
}

Scalar power(Scalar base, Scalar exponent) {
  // The error of log(x) is amplified by y * log(x), so a float32 result needs float64 precision.
  const Scalar x = cast(base, DType::kF64);
  const Scalar y = cast(exponent, DType::kF64);
  const Scalar is_one = equal(y, 0) | equal(x, 1) | (equal(x, -1) & equal(abs(y), kInfinity));
  const Scalar magnitude = exp(y * log(abs(x)));
  const Scalar is_integral = equal(floor(y), y);
  const Scalar is_odd = is_integral & ~equal(floor(y * 0.5), y * 0.5);
  const Scalar is_undefined = ~is_integral & less(x, 0) & less(-kInfinity, x);
  const Scalar result =
      select(is_undefined, std::nan(""), select(is_odd, copy_sign(magnitude, x), magnitude));
  return cast(select(is_one, 1, result), base.dtype());
}

Scalar constant_power(Scalar base, double exponent) {
  constexpr double kMaxUnrolledExponent = 16;
  if (!(std::abs(exponent) <= kMaxUnrolledExponent) || std::floor(4 * exponent) != 4 * exponent) {
    return power(base, ir::literal(DType::kF64, exponent));
  }
  if (exponent < 0) return 1 / constant_power(base, -exponent);
  if (exponent == 0) return ir::literal(base.dtype(), 1);
  if (exponent == 1) return base;
  if (std::floor(exponent) != exponent) return constant_power(sqrt(base), 2 * exponent);
  const Scalar even_power = constant_power(base * base, std::floor(exponent / 2));
  return std::fmod(exponent, 2) == 0 ? even_power : even_power * base;
}

// This product has no cancellation near 0.
Scalar exp_minus_one(Scalar x) { return tanh(x * 0.5) * (exp(x) + 1); }

Scalar log_one_plus(Scalar x) {
  const Scalar sum = 1 + x;
  // The second term compensates for the rounding error of `sum`.
  const Scalar corrected = log(sum) + (x - (sum - 1)) / sum;
  return select(less(abs(x), 1), corrected, log(sum));
}

Scalar sine(Scalar x) { return compute_shifted_sine(x, 0); }

Scalar cosine(Scalar x) { return compute_shifted_sine(x, 1); }

Scalar tangent(Scalar x) { return sine(x) / cosine(x); }

Scalar arcsine(Scalar x) { return arctangent(x / sqrt((1 - x) * (1 + x))); }

Scalar arccosine(Scalar x) { return 2 * arctangent(sqrt((1 - x) / (1 + x))); }

Scalar arctangent(Scalar x) {
  // Subtracting pi / 4 or pi / 2 from the angle reduces the argument to |t| <= tan(pi / 8), so that
  // t^2 <= 2^-2.5.
  const Scalar a = abs(x);
  const Scalar is_large = less(std::numbers::sqrt2 + 1, a);
  const Scalar is_small = less(a, std::numbers::sqrt2 - 1);
  const Scalar t = select(is_large, -1, select(is_small, a, a - 1)) /
                   select(is_large, a, select(is_small, 1, a + 1));
  std::vector<double> series(is_double(x) ? 20 : 9);
  for (int k = 0; k < std::ssize(series); ++k) series[k] = (k % 2 == 0 ? 1.0 : -1.0) / (2 * k + 1);
  const Scalar remainder = t * ir::polynomial(t * t, series);
  return copy_sign(
      select(is_small, remainder, select(is_large, remainder + kHalfPi, remainder + kHalfPi / 2)),
      x);
}

Scalar hyperbolic_sine(Scalar x) { return tanh(x) * hyperbolic_cosine(x); }

Scalar hyperbolic_cosine(Scalar x) { return compute_half_exp(x) + 0.25 / compute_half_exp(x); }

Scalar hyperbolic_arcsine(Scalar x) {
  const Scalar a = abs(x);
  const Scalar exact_form = log_one_plus(a + a * a / (1 + sqrt(mul_add(a, a, 1))));
  return copy_sign(select(less(a, kAsymptoticThreshold), exact_form, log(a) + std::numbers::ln2),
                   x);
}

Scalar hyperbolic_arccosine(Scalar x) {
  const Scalar exact_form = log_one_plus(x - 1 + sqrt(x - 1) * sqrt(x + 1));
  return select(less(x, kAsymptoticThreshold), exact_form, log(x) + std::numbers::ln2);
}

Scalar hyperbolic_arctangent(Scalar x) {
  return copy_sign(0.5 * log_one_plus(2 * abs(x) / (1 - abs(x))), x);
}

Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }

Scalar softplus(Scalar x) { return max(x, 0) + log_one_plus(exp(-abs(x))); }

Scalar softsign(Scalar x) { return x / (1 + abs(x)); }

Scalar gelu(Scalar x) { return x * mul_add(erf(x * (std::numbers::sqrt2 / 2)), 0.5, 0.5); }

// (1 + tanh(u)) / 2 = sigmoid(2 u), which needs fewer operations and has no cancellation for u < 0.
Scalar gelu_tanh(Scalar x) {
  const double scale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / (1 + exp(x * mul_add(x * x, 0.044715 * scale, scale)));
}

Scalar hard_sigmoid(Scalar x, double alpha, double beta) {
  return clamp(mul_add(x, alpha, beta), 0, 1);
}

Scalar leaky_relu(Scalar x, Scalar slope) { return select(less(x, 0), x * slope, x); }

Scalar thresholded_relu(Scalar x, double threshold) { return select(less(threshold, x), x, 0); }

Scalar elu(Scalar x, double alpha) { return select(less(x, 0), alpha * exp_minus_one(x), x); }

}  // namespace lithe::ops
