#include "core/compiler/ir/math.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "core/base/error.h"

namespace lithe::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ln 2 in two parts. The first is short, so that its product with any exponent is exact.
struct SplitLn2 {
  double high;
  double low;
};

struct Format {
  DType bits;
  int mantissa_bits;
  int bias;
  SplitLn2 ln2;
};

Format get_format(Scalar x) {
  return x.dtype() == DType::kF32
             ? Format{DType::kI32, 23, 127, {0x1.62e4p-1, 0x1.7f7d1cf79abcap-20}}
             : Format{DType::kI64, 52, 1023, {0x1.62e42feep-1, 0x1.a39ef35793c76p-33}};
}

// Passes a NaN through in one instruction for each bound, unlike `clamp`.
Scalar clamp_keeping_nan(Scalar x, double low, double high) {
  const Scalar raised = select(less(x, low), low, x);
  return select(less(high, raised), high, raised);
}

// x = n ln 2 + remainder, with the remainder at most ln 2 / 2 in magnitude.
struct Reduced {
  Scalar remainder;
  Scalar power;  // 2^n, but 0 below the normal range, and the largest finite value above it
};

Reduced reduce_by_ln2(Scalar x) {
  const Format format = get_format(x);
  // These limits round to the exponent fields of zero and of infinity.
  x = clamp_keeping_nan(x, -format.bias * std::numbers::ln2,
                        (format.bias + 1.25) * std::numbers::ln2);
  // Adding this rounds to an integer, and leaves the exponent field in the low bits.
  const double shifter = std::ldexp(1.5, format.mantissa_bits) + format.bias;
  const Scalar shifted = mul_add(x, std::numbers::log2e, shifter);
  const Scalar n = shifted - shifter;
  const Scalar power = bitcast(bitcast(shifted, format.bits) << format.mantissa_bits, x.dtype());
  // The largest finite value is within 1 ulp of 2^(bias + 1), for which e^x may still be finite.
  const double largest = std::ldexp(2 - std::ldexp(1, -format.mantissa_bits), format.bias);
  return {mul_add(n, -format.ln2.low, mul_add(n, -format.ln2.high, x)),
          select(less(largest, power), largest, power)};
}

// e^r - 1 in float64. The first term omitted is below 2^-57.
Scalar evaluate_expm1(Scalar r) {
  std::vector<double> coefficients{1};
  for (int k = 2; k <= 13; ++k) coefficients.push_back(coefficients.back() / k);
  return r * polynomial(r, coefficients);
}

Scalar expand_exp(Scalar x) {
  const auto [r, power] = reduce_by_ln2(x);
  if (x.dtype() == DType::kF64) return (evaluate_expm1(r) + 1) * power;
  // Minimax for e^r, with a relative error of 9.2e-8.
  constexpr std::array kExp{1.0,         0.999999702,  0.499991477,
                            0.166676372, 0.0418981165, 0.00829029083};
  return polynomial(r, kExp) * power;
}

// With x = 2^e m and s = (m - 1) / (m + 1), ln x = e ln 2 + 2 (s + s^3 / 3 + s^5 / 5 + ...).
Scalar expand_log(Scalar x) {
  const Format format = get_format(x);
  const Scalar subnormal = less(x, std::ldexp(1, 1 - format.bias));
  const Scalar normal = select(subnormal, x * std::ldexp(1, format.mantissa_bits), x);
  // Counting from sqrt(1/2) puts m between that and sqrt(2), and s^2 below 2^-5.
  const Scalar bits = bitcast(normal, format.bits);
  const Scalar origin = bitcast(literal(x.dtype(), std::numbers::sqrt2 / 2), format.bits);
  const Scalar exponent = (bits - origin) >> format.mantissa_bits;
  const Scalar m = bitcast(bits - (exponent << format.mantissa_bits), x.dtype());
  const Scalar scaled = cast(cast(exponent, DType::kI32), x.dtype());
  const Scalar e = select(subnormal, scaled - format.mantissa_bits, scaled);

  std::vector<double> series;
  for (int k = 1; 5 * k < format.mantissa_bits; ++k) series.push_back(2.0 / (2 * k + 1));
  const Scalar f = m - 1;
  const Scalar s = f / (m + 1);
  // 2 s = f - s f, so the rounding error of s touches only the smaller part.
  const Scalar log_m = mul_add(s, mul_add(s * s, polynomial(s * s, series), -f), f);
  const Scalar finite = mul_add(e, format.ln2.high, mul_add(e, format.ln2.low, log_m));
  const Scalar at_most_zero = select(equal(x, 0), literal(x.dtype(), -kInfinity), std::nan(""));
  return select(less(0, x), select(less(x, kInfinity), finite, x), at_most_zero);
}

// x P(x^2) / Q(x^2), for a function that saturates at 1. The quotient is safely above 1 at `end`,
// so large inputs return exactly 1, which GELU needs to return exactly 0.
Scalar evaluate_odd_rational(Scalar x, double end, std::span<const double> p,
                             std::span<const double> q) {
  x = clamp_keeping_nan(x, -end, end);
  return clamp_keeping_nan(x * polynomial(x * x, p) / polynomial(x * x, q), -1, 1);
}

Scalar expand_tanh(Scalar x) {
  if (x.dtype() == DType::kF32) {
    // Minimax up to 8.7, with a relative error of 1.6e-8.
    constexpr std::array kP{1.0, 0.1340321, 0.00352193299, 2.10436629e-05, 1.39619409e-08};
    constexpr std::array kQ{1.0, 0.467365354, 0.0259772036, 0.000332874741, 8.02383795e-07};
    return evaluate_odd_rational(x, 10, kP, kQ);
  }
  const auto [r, power] = reduce_by_ln2(2 * clamp_keeping_nan(x, -20, 20));
  const Scalar expm1 = mul_add(evaluate_expm1(r), power, power - 1);
  return expm1 / (expm1 + 2);
}

// Abramowitz and Stegun's series 7.1.6 near 0, and their continued fraction 7.1.14 further out.
Scalar expand_erf_float64(Scalar x) {
  x = clamp_keeping_nan(x, -6, 6);
  const Scalar a = abs(x);
  const Scalar gaussian = expand_exp(-(x * x)) * std::numbers::inv_sqrtpi;
  std::vector<double> series{2};
  for (int k = 1; k < 36; ++k) series.push_back(series.back() * 2 / (2 * k + 1));

  Scalar numerator = a;
  Scalar denominator = literal(DType::kF64, 1);
  for (int k = 32; k > 0; --k) {
    denominator = std::exchange(numerator, mul_add(a, numerator, denominator * (k / 2.0)));
  }
  const Scalar tail = 1 - gaussian * denominator / numerator;
  return select(less(a, 2.5), x * gaussian * polynomial(x * x, series),
                select(less(x, 0), -tail, tail));
}

Scalar expand_erf(Scalar x) {
  if (x.dtype() == DType::kF64) return expand_erf_float64(x);
  // Minimax up to 3.85, with a relative error of 5.2e-8.
  constexpr std::array kP{1.12837923, 0.16986309, 0.0489175618, 0.00276656193, 0.000215459368};
  constexpr std::array kQ{1.0,           0.483871788,    0.104638122,    0.0127600133,
                          0.00086694042, 2.36743108e-05, -1.28124086e-07};
  return evaluate_odd_rational(x, 4.5, kP, kQ);
}

}  // namespace

Scalar polynomial(Scalar x, std::span<const double> coefficients) {
  Scalar sum = literal(x.dtype(), coefficients.back());
  for (std::size_t k = coefficients.size() - 1; k-- > 0;) sum = mul_add(sum, x, coefficients[k]);
  return sum;
}

Scalar expand_math(ScalarOp op, Scalar x) {
  switch (op) {
    case ScalarOp::kExp:
      return expand_exp(x);
    case ScalarOp::kLog:
      return expand_log(x);
    case ScalarOp::kTanh:
      return expand_tanh(x);
    case ScalarOp::kErf:
      return expand_erf(x);
    default:
      fail_internal("'{}' is not a transcendental function", get_traits(op).mnemonic);
  }
}

}  // namespace lithe::ir
