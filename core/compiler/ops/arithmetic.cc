// Elementwise arithmetic, comparisons and logic.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Unary = Scalar (*)(Scalar);
using Binary = Scalar (*)(Scalar, Scalar);
using Requirement = Tensor (*)(Tensor, std::string_view);

Tensor require_bits(Tensor x, std::string_view role) {
  return x.dtype() == DType::kBool ? x : require_integer(x, role);
}

Tensor require_comparable(Tensor x, std::string_view role) {
  return x.dtype() == DType::kBool ? x : require_number(x, role);
}

template <Unary kFunction>
Tensor lower_float_unary(const Node& n) {
  return map_floats(n.input(0), kFunction);
}

template <Unary kFunction, Requirement kRequire = require_number>
Tensor lower_unary(const Node& n) {
  return elementwise(kRequire(n.input(0), "the input"), kFunction);
}

template <Binary kFunction, Requirement kRequire = require_number>
Tensor lower_binary(const Node& n) {
  require_same_dtype(kRequire(n.input(0), "the inputs"), n.input(1));
  return elementwise(n.input(0), n.input(1), kFunction);
}

// Each dynamically broadcast operand adds its own strides to a kernel, and LLVM's time is
// super-linear in them. Materializing each group of more than this many operands leaves a few
// small, identical kernels.
constexpr std::size_t kMaxInlinedOperandCount = 4;

// A balanced tree. A left fold over n dynamic inputs would broadcast n prefixes of their extents,
// at a quadratic cost.
Tensor combine_pairwise(std::span<const Tensor> operands, Binary function) {
  if (operands.size() == 1) return operands[0];
  const std::size_t lhs_count = (operands.size() + 1) / 2;
  const Tensor lhs = combine_pairwise(operands.first(lhs_count), function);
  const Tensor rhs = combine_pairwise(operands.subspan(lhs_count), function);
  const Shape shape = broadcast_shapes(lhs.shape(), rhs.shape());
  Shape result_shape = shape;
  for (Sym& extent : result_shape) {
    const bool is_broadcast =
        extent.atom() != nullptr && extent.atom()->kind == AtomKind::kBroadcast;
    // An opaque extent counts as one operand of the next broadcast.
    if (is_broadcast && operands.size() > kMaxInlinedOperandCount && lhs.shape() != rhs.shape()) {
      extent = make_opaque_extent(extent);
    }
  }
  const auto combine = [&](Index i) {
    return function(lhs[broadcast_index(i, shape, lhs.shape())],
                    rhs[broadcast_index(i, shape, rhs.shape())]);
  };
  return map(result_shape, combine, result_shape == shape ? Layout::kAny : Layout::kFixed);
}

template <Binary kFunction>
Tensor lower_variadic(const Node& n) {
  const Values operands = get_tensor_inputs(n);
  for (const Tensor x : operands) require_same_dtype(require_number(operands[0], "the inputs"), x);
  return combine_pairwise(operands, kFunction);
}

Scalar reciprocal(Scalar x) { return 1 / x; }
Scalar greater(Scalar a, Scalar b) { return less(b, a); }
Scalar greater_equal(Scalar a, Scalar b) { return less_equal(b, a); }
Scalar sign(Scalar x) {
  const Scalar capped = select(less(0, x), 1, x);
  return is_unsigned(x.dtype()) ? capped : select(less(x, 0), -1, capped);
}

Tensor lower_erf(const Node& n) {
  const Tensor x = require_number(n.input(0));
  return cast(map_floats(is_float(x.dtype()) ? x : cast(x, DType::kF64), ir::erf), x.dtype());
}

Tensor lower_mean(const Node& n) {
  return elementwise(lower_variadic<ir::operator+ >(n),
                     [&](Scalar sum) { return sum / n.inputs.size(); });
}

Tensor lower_equal(const Node& n) {
  if (n.input(0).dtype() == DType::kString) return apply_as(n, "StringEqual", n.get_inputs(2));
  return lower_binary<ir::equal, require_comparable>(n);
}

Tensor lower_is_inf(const Node& n) {
  return elementwise(upcast(require_float(n.input(0))), [&](Scalar x) {
    const Scalar false_value = literal(DType::kBool, 0);
    return (n.get_flag("detect_positive", true) ? equal(x, kInfinity) : false_value) |
           (n.get_flag("detect_negative", true) ? equal(x, -kInfinity) : false_value);
  });
}

Tensor lower_mod(const Node& n) {
  const Tensor a = require_number(n.input(0), "the inputs");
  require_same_dtype(a, n.input(1));
  const bool has_dividend_sign = n.get_flag("fmod");
  const auto compute_remainder = [&](Scalar x, Scalar y) {
    if (x.sym() && y.sym() && !has_dividend_sign && y.sym()->range().low > 0) {
      return integer(*x.sym() % *y.sym(), x.dtype());
    }
    const Scalar truncated = is_float(x.dtype()) ? float_remainder(x, y) : x - x / y * y;
    if (has_dividend_sign || is_unsigned(x.dtype())) return truncated;
    return select(~equal(truncated, 0) & (less(truncated, 0) ^ less(y, 0)), truncated + y,
                  truncated);
  };
  return cast(elementwise(upcast(a), upcast(n.input(1)), compute_remainder), a.dtype());
}

Scalar integer_power(Scalar base, Scalar exponent) {
  // For exponents above 63 only the bases -1, 0 and 1 do not overflow, and their powers depend only
  // on the exponent's parity.
  const Scalar count = cast(exponent, DType::kI64);
  const Scalar bits = select(less(count, 0) | less(63, count), 62 + (count & 1), count);
  Scalar result = literal(base.dtype(), 1);
  Scalar square = base;
  for (int bit = 0; bit < 6; ++bit) {
    result = select(equal(bits & (1 << bit), 0), result, result * square);
    square = square * square;
  }
  return select(less(count, 0) & ~equal(abs(base), 1), 0, result);
}

// Rounds results within 1e-14 of an integer, so that truncation does not turn 7.999... into 7.
Scalar truncated_power(Scalar base, Scalar exponent) {
  const Scalar float_power = power(cast(base, DType::kF64), exponent);
  const Scalar is_integral = less(abs(float_power - round(float_power)), abs(float_power) * 1e-14);
  return cast(select(is_integral, round(float_power), float_power), base.dtype());
}

Tensor lower_pow(const Node& n) {
  const Tensor base = require_number(n.input(0), "the base");
  const Tensor exponent = require_number(n.input(1), "the exponent");
  if (is_integer(base.dtype())) {
    return elementwise(base, exponent,
                       is_integer(exponent.dtype()) ? integer_power : truncated_power);
  }
  return elementwise(base, exponent, [&](Scalar x, Scalar y) {
    const Scalar upcast_x = cast(x, get_compute_type(x.dtype()));
    const std::optional<double> constant_exponent = cast(y, DType::kF64).number();
    return cast(
        constant_exponent ? constant_power(upcast_x, *constant_exponent) : power(upcast_x, y),
        x.dtype());
  });
}

Tensor lower_bit_shift(const Node& n) {
  const Tensor x = require_integer(n.input(0), "the inputs");
  require_same_dtype(x, n.input(1));
  const bool is_left = n.get_choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return elementwise(x, n.input(1), [&](Scalar bits, Scalar count) {
    return select(less(count, get_info(x.dtype()).bits), is_left ? bits << count : bits >> count,
                  0);
  });
}

double get_max_finite_value(DType dtype) {
  switch (dtype) {
    case DType::kF16:
      return 65504;
    case DType::kBF16:
      return 0x1.FEp127;
    case DType::kF64:
      return std::numeric_limits<double>::max();
    default:
      return std::numeric_limits<float>::max();
  }
}

Tensor lower_clip(const Node& n) {
  const Tensor x = require_number(n.input(0));
  // An absent bound is the type's lowest or largest finite value, so it clamps an infinity.
  const auto get_bound = [&](std::string_view attribute, std::size_t input,
                             double sign) -> std::optional<Scalar> {
    if (n.has(attribute)) return literal(x.dtype(), n.get<float>(attribute));
    if (n.has_input(input)) {
      require_same_dtype(x, n.input(input));
      return n.scalar_input(input);
    }
    if (!is_float(x.dtype())) return std::nullopt;
    return literal(x.dtype(), sign * get_max_finite_value(x.dtype()));
  };
  const std::optional<Scalar> low = get_bound("min", 1, -1);
  const std::optional<Scalar> high = get_bound("max", 2, 1);
  return elementwise(x, [&](Scalar element) {
    if (low) element = max(element, *low);
    return high ? min(element, *high) : element;
  });
}

Tensor lower_where(const Node& n) {
  if (n.input(0).dtype() != DType::kBool) {
    fail("the element type of the condition is {}, expected bool", get_name(n.input(0).dtype()));
  }
  require_same_dtype(n.input(1), n.input(2));
  return elementwise(n.get_inputs(3), [](Scalars s) { return select(s[0], s[1], s[2]); });
}

}  // namespace

OperatorList get_arithmetic_operators() {
  return {
      {"Abs", 1, lower_unary<ir::abs>},
      {"Acos", 7, lower_float_unary<arccosine>},
      {"Acosh", 9, lower_float_unary<hyperbolic_arccosine>},
      {"Add", 7, lower_binary<ir::operator+ >},
      {"And", 7, lower_binary<ir::operator&, require_bits>},
      {"Asin", 7, lower_float_unary<arcsine>},
      {"Asinh", 9, lower_float_unary<hyperbolic_arcsine>},
      {"Atan", 7, lower_float_unary<arctangent>},
      {"Atanh", 9, lower_float_unary<hyperbolic_arctangent>},
      {"BitShift", 11, lower_bit_shift},
      {"BitwiseAnd", 18, lower_binary<ir::operator&, require_bits>},
      {"BitwiseNot", 18, lower_unary<ir::operator~, require_bits>},
      {"BitwiseOr", 18, lower_binary<ir::operator|, require_bits>},
      {"BitwiseXor", 18, lower_binary<ir::operator^, require_bits>},
      {"Ceil", 1, lower_unary<ceiling, require_float>},
      {"Clip", 1, lower_clip},
      {"Cos", 7, lower_float_unary<cosine>},
      {"Cosh", 9, lower_float_unary<hyperbolic_cosine>},
      {"Div", 7, lower_binary<ir::operator/ >},
      {"Equal", 7, lower_equal},
      {"Erf", 9, lower_erf},
      {"Exp", 1, lower_unary<ir::exp, require_float>},
      {"Floor", 1, lower_unary<ir::floor, require_float>},
      {"Greater", 7, lower_binary<greater>},
      {"GreaterOrEqual", 12, lower_binary<greater_equal>},
      {"IsInf", 10, lower_is_inf},
      {"IsNaN", 9, lower_unary<is_nan, require_float>},
      {"Less", 7, lower_binary<ir::less>},
      {"LessOrEqual", 12, lower_binary<ir::less_equal>},
      {"Log", 1, lower_unary<ir::log, require_float>},
      {"Max", 1, lower_variadic<ir::max>},
      {"Mean", 1, lower_mean},
      {"Min", 1, lower_variadic<ir::min>},
      {"Mod", 10, lower_mod},
      {"Mul", 7, lower_binary<ir::operator*>},
      {"Neg", 1, lower_unary<ir::operator- >},
      {"Not", 1, lower_unary<ir::operator~, require_bits>},
      {"Or", 7, lower_binary<ir::operator|, require_bits>},
      {"Pow", 7, lower_pow},
      {"Reciprocal", 1, lower_unary<reciprocal, require_float>},
      {"Round", 11, lower_unary<ir::round, require_float>},
      {"Sign", 9, lower_unary<sign>},
      {"Sin", 7, lower_float_unary<sine>},
      {"Sinh", 9, lower_float_unary<hyperbolic_sine>},
      {"Sqrt", 1, lower_unary<ir::sqrt, require_float>},
      {"Sub", 7, lower_binary<ir::operator- >},
      {"Sum", 1, lower_variadic<ir::operator+ >},
      {"Tan", 7, lower_float_unary<tangent>},
      {"Tanh", 1, lower_unary<ir::tanh, require_float>},
      {"Where", 9, lower_where},
      {"Xor", 7, lower_binary<ir::operator^, require_bits>},
  };
}

}  // namespace lithe::ops
