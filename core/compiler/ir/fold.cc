#include "core/compiler/ir/fold.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ir/math.h"

namespace lithe::ir {
namespace {

using enum ScalarOp;

double get_real(Scalar value) { return std::bit_cast<double>(value->bits); }

Scalar make_bool(bool value) { return make_literal_from_bits(DType::kBool, value ? 1 : 0); }

Scalar saturate(double value, DType dtype) {
  const int bits = get_info(dtype).bits;
  const int magnitude_bits = is_signed(dtype) ? bits - 1 : bits;
  const double limit = std::ldexp(1.0, magnitude_bits);
  const std::uint64_t highest = ~std::uint64_t{0} >> static_cast<unsigned>(64 - magnitude_bits);
  if (std::isnan(value)) return make_literal_from_bits(dtype, 0);
  if (value >= limit) return make_literal_from_bits(dtype, highest);
  if (value >= 0) return make_literal_from_bits(dtype, static_cast<std::uint64_t>(value));
  const double lowest = is_signed(dtype) ? -limit : 0;
  return make_literal_from_bits(dtype, static_cast<std::int64_t>(std::max(value, lowest)));
}

Scalar fold_cast(Scalar x, DType to) {
  const DType from = x.dtype();
  if (to == DType::kBool) return make_bool(is_float(from) ? get_real(x) != 0 : x->bits != 0);
  if (!is_float(to)) {
    return is_float(from) ? cast(saturate(get_real(x), get_compute_type(to)), to)
                          : make_literal_from_bits(to, x->bits);
  }
  const auto convert = [&](auto number) {
    return to == DType::kF64 ? static_cast<double>(number) : static_cast<float>(number);
  };
  const double value = is_float(from)    ? convert(get_real(x))
                       : is_signed(from) ? convert(static_cast<std::int64_t>(x->bits))
                                         : convert(x->bits);
  if (get_compute_type(to) == to) return literal(to, value);
  return literal(to, get_real(decode(encode(literal(DType::kF32, value), to), to)));
}

std::uint64_t get_stored_bits(Scalar x) {
  const DType dtype = x.dtype();
  if (dtype == DType::kF32) return std::bit_cast<std::uint32_t>(static_cast<float>(get_real(x)));
  if (get_compute_type(dtype) == dtype) return x->bits;
  return encode(cast(x, get_compute_type(dtype)), dtype)->bits;
}

Scalar make_from_stored_bits(DType dtype, std::uint64_t bits) {
  if (dtype == DType::kF64) return literal(dtype, std::bit_cast<double>(bits));
  if (dtype == DType::kF32) {
    return literal(dtype, std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  if (!is_float(dtype)) return make_literal_from_bits(dtype, bits);
  return literal(dtype,
                 get_real(decode(make_literal_from_bits(get_storage_type(dtype), bits), dtype)));
}

Scalar fold_floats(const ScalarNode& node) {
  const DType dtype = node.operands[0].dtype();
  const double a = get_real(node.operands[0]);
  const double b = get_real(node.operands.back());
  // A float32 sum, product, quotient or root computed in double is still correctly rounded.
  const auto result = [&](double value) { return literal(dtype, value); };
  switch (node.op) {
    case kAdd:
      return result(a + b);
    case kSub:
      return result(a - b);
    case kMul:
      return result(a * b);
    case kDiv:
      return result(a / b);
    case kMulAdd:
      return result(std::fma(a, get_real(node.operands[1]), b));
    case kMin:
      return result(a < b || std::isnan(a) ? a : b);
    case kMax:
      return result(a > b || std::isnan(a) ? a : b);
    case kNeg:
      return result(-a);
    case kAbs:
      return result(std::abs(a));
    case kSqrt:
      return result(std::sqrt(a));
    case kFloor:
      return result(std::floor(a));
    case kRound:
      return result(std::nearbyint(a));
    case kLess:
      return make_bool(a < b);
    case kLessEqual:
      return make_bool(a <= b);
    case kEqual:
      return make_bool(a == b);
    default:
      return result(get_real(expand_math(node.op, literal(get_compute_type(dtype), a))));
  }
}

Scalar fold_integers(const ScalarNode& node) {
  const DType dtype = node.operands[0].dtype();
  const std::uint64_t a = node.operands[0]->bits;
  const std::uint64_t b = node.operands.back()->bits;
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  const bool a_is_less = is_signed(dtype) ? signed_a < signed_b : a < b;
  const std::uint64_t count = b % static_cast<std::uint64_t>(get_byte_width(dtype) * 8);
  const auto result = [&](std::uint64_t bits) { return make_literal_from_bits(dtype, bits); };
  switch (node.op) {
    case kAdd:
      return result(a + b);
    case kSub:
      return result(a - b);
    case kMul:
      return result(a * b);
    case kDiv:
      if (b == 0 || !is_signed(dtype)) return result(b == 0 ? 0 : a / b);
      return result(signed_b == -1 ? -a : signed_a / signed_b);
    case kMulAdd:
      return result(a * node.operands[1]->bits + b);
    case kMin:
      return result(a_is_less ? a : b);
    case kMax:
      return result(a_is_less ? b : a);
    case kNeg:
      return result(-a);
    case kAbs:
      return result(is_signed(dtype) && signed_a < 0 ? -a : a);
    case kLess:
      return make_bool(a_is_less);
    case kLessEqual:
      return make_bool(a_is_less || a == b);
    case kEqual:
      return make_bool(a == b);
    case kAnd:
      return result(a & b);
    case kOr:
      return result(a | b);
    case kXor:
      return result(a ^ b);
    case kShiftLeft:
      return result(a << count);
    case kShiftRight:
      return result(is_signed(dtype) && signed_a < 0 ? ~(~a >> count) : a >> count);
    default:
      return result(a);
  }
}

}  // namespace

Scalar make_literal_from_bits(DType dtype, std::uint64_t bits) {
  const auto unused = static_cast<unsigned>(64 - get_info(dtype).bits);
  bits = bits << unused;
  const bool negative = is_signed(dtype) && static_cast<std::int64_t>(bits) < 0;
  bits = negative ? ~(~bits >> unused) : bits >> unused;
  if (dtype == DType::kBool) bits = bits == 0 ? 0 : 1;
  return make({.op = kLiteral, .dtype = dtype, .bits = bits});
}

Scalar fold(const ScalarNode& node) {
  const Scalar first = node.operands[0];
  if (node.op == kCast) return fold_cast(first, node.dtype);
  if (node.op == kBitcast) return make_from_stored_bits(node.dtype, get_stored_bits(first));
  return is_float(first.dtype()) ? fold_floats(node) : fold_integers(node);
}

Scalar read_element(const HostTensor& tensor, std::int64_t index) {
  const std::int64_t width = get_byte_width(tensor.dtype);
  std::uint64_t bits = 0;
  std::memcpy(&bits, tensor.data.view.data() + index * width, width);
  return make_from_stored_bits(tensor.dtype, bits);
}

void write_element(Scalar value, std::span<std::byte> elements, std::int64_t index) {
  const std::int64_t width = get_byte_width(value.dtype());
  const std::uint64_t bits = get_stored_bits(value);
  std::memcpy(elements.data() + index * width, &bits, width);
}

}  // namespace lithe::ir
