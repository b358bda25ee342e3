#include "core/compiler/ir/low_precision.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace lithe::ir {
namespace {

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr int kF32Infinity = 0x7f800000;
constexpr int kF32NaN = 0x7fc00000;

// A sign, an exponent and a mantissa. The encodings below omit the sign, except that types with
// no negative zero use its encoding for NaN.
struct Minifloat {
  DType dtype;
  int mantissa_bits;
  int bias;
  int largest;
  int overflow;
  int nan;

  [[nodiscard]] int sign_bit_index() const { return get_info(dtype).bits - 1; }
  [[nodiscard]] int sign() const { return 1 << sign_bit_index(); }
  [[nodiscard]] bool has_negative_zero() const { return nan != sign(); }
  [[nodiscard]] bool has_infinity() const { return overflow != largest && overflow != nan; }
  [[nodiscard]] int shift() const { return kF32MantissaBits - mantissa_bits; }
  [[nodiscard]] int rebias() const { return (kF32Bias - bias) << kF32MantissaBits; }
  [[nodiscard]] double smallest() const { return std::ldexp(1, 1 - bias - mantissa_bits); }
};

constexpr std::array<Minifloat, 7> kMinifloats{{
    {DType::kF16, 10, 15, 0x7bff, 0x7c00, 0x7e00},
    {DType::kBF16, 7, 127, 0x7f7f, 0x7f80, 0x7fc0},
    {DType::kF8E4M3FN, 3, 7, 0x7e, 0x7f, 0x7f},
    {DType::kF8E4M3FNUZ, 3, 8, 0x7f, 0x80, 0x80},
    {DType::kF8E5M2, 2, 15, 0x7b, 0x7c, 0x7e},
    {DType::kF8E5M2FNUZ, 2, 16, 0x7f, 0x80, 0x80},
    {DType::kF4E2M1, 1, 1, 0x7, 0x7, 0x8},
}};

const Minifloat& get_minifloat(DType dtype) {
  return *std::ranges::find(kMinifloats, dtype, &Minifloat::dtype);
}

Scalar get_bits(Scalar x) { return bitcast(x, DType::kI32); }

// The bits of the float32 with the same value.
Scalar decode_minifloat(Scalar encoding, const Minifloat& type) {
  if (type.bias == kF32Bias) return encoding << type.shift();
  const Scalar magnitude = encoding & (type.sign() - 1);
  Scalar bits = select(less(magnitude, 1 << type.mantissa_bits),
                       get_bits(cast(magnitude, DType::kF32) * type.smallest()),
                       (magnitude << type.shift()) + type.rebias());
  if (type.has_negative_zero()) {
    bits = select(less(type.largest, magnitude), kF32NaN, bits);
  } else if (type.overflow == type.nan) {
    bits = select(equal(encoding, type.nan), kF32NaN, bits);
  }
  if (type.has_infinity()) bits = select(equal(magnitude, type.overflow), kF32Infinity, bits);
  return bits | ((encoding >> type.sign_bit_index()) << 31);
}

Scalar encode_minifloat(Scalar x, const Minifloat& type) {
  const Scalar magnitude = get_bits(abs(x));
  const Scalar odd = (magnitude >> type.shift()) & 1;
  Scalar encoding =
      (magnitude + ((1 << (type.shift() - 1)) - 1 - type.rebias()) + odd) >> type.shift();
  if (type.bias != kF32Bias) {
    // Adding this value produces the spacing of the subnormals, so the addition does the rounding.
    const Scalar anchor = literal(DType::kF32, std::ldexp(type.smallest(), kF32MantissaBits));
    encoding = select(less(abs(x), std::ldexp(1, 1 - type.bias)),
                      get_bits(abs(x) + anchor) - get_bits(anchor), encoding);
  }
  encoding = select(less(kF32Infinity, magnitude), type.nan, min(encoding, type.overflow));
  const Scalar with_sign = encoding | ((get_bits(x) >> 31) & type.sign());
  const bool has_one_zero = !type.has_negative_zero() && type.overflow == type.nan;
  return has_one_zero ? select(equal(encoding, 0), encoding, with_sign) : with_sign;
}

// float8_e8m0 is float32's exponent field alone, with 0 for 2^-127 and 255 for NaN.
constexpr int kHalfOfMantissa = 1 << (kF32MantissaBits - 1);

Scalar decode_exponent(Scalar encoding) {
  return select(equal(encoding, 255), kF32NaN, max(encoding << kF32MantissaBits, kHalfOfMantissa));
}

Scalar encode_exponent(Scalar x) {
  const Scalar magnitude = min(get_bits(abs(x)), kF32Infinity);
  const Scalar nearest = (magnitude + kHalfOfMantissa) >> kF32MantissaBits;
  return select(less(0, x), select(less(kHalfOfMantissa, magnitude), nearest, 0), 255);
}

}  // namespace

DType get_compute_type(DType dtype) {
  if (is_float(dtype)) return get_info(dtype).bits < 32 ? DType::kF32 : dtype;
  if (!is_integer(dtype) || get_info(dtype).bits >= 8) return dtype;
  return is_signed(dtype) ? DType::kI8 : DType::kU8;
}

DType get_storage_type(DType dtype) {
  if (get_compute_type(dtype) == dtype) return dtype;
  return get_info(dtype).bits > 8 ? DType::kU16 : DType::kU8;
}

Scalar decode(Scalar stored, DType dtype) {
  if (get_compute_type(dtype) == dtype) return stored;
  if (is_integer(dtype)) {
    const int unused_bit_count = 8 - get_info(dtype).bits;
    return (cast(stored, get_compute_type(dtype)) << unused_bit_count) >> unused_bit_count;
  }
  const Scalar encoding = cast(stored, DType::kI32);
  return bitcast(dtype == DType::kF8E8M0 ? decode_exponent(encoding)
                                         : decode_minifloat(encoding, get_minifloat(dtype)),
                 DType::kF32);
}

Scalar encode(Scalar value, DType dtype) {
  if (get_compute_type(dtype) == dtype) return value;
  if (is_integer(dtype)) return cast(value, DType::kU8) & ((1 << get_info(dtype).bits) - 1);
  return cast(dtype == DType::kF8E8M0 ? encode_exponent(value)
                                      : encode_minifloat(value, get_minifloat(dtype)),
              get_storage_type(dtype));
}

}  // namespace lithe::ir
