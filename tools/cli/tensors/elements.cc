#include "tools/cli/tensors/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/base/error.h"

namespace lithe {
namespace {

constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();
constexpr Number kInfinity = std::numeric_limits<Number>::infinity();

// A float format of fewer than 32 bits. Its encodings, without the sign bit, increase with
// magnitude.
struct LowPrecisionFloat {
  DType dtype;
  int mantissa_bits;
  int bias;
  std::uint32_t sign_bit;    // 0 for an unsigned format, which has no subnormals
  std::uint32_t max_finite;  // larger encodings are infinity or NaN
  bool has_infinity;         // at max_finite + 1
  std::optional<std::uint32_t> nan;

  [[nodiscard]] Number decode(std::uint32_t encoding) const {
    if (encoding == nan) return kNan;
    if ((encoding & sign_bit) != 0) return -decode(encoding ^ sign_bit);
    if (encoding > max_finite) return has_infinity && encoding == max_finite + 1 ? kInfinity : kNan;
    return decode_magnitude(encoding);
  }

  [[nodiscard]] Number decode_magnitude(std::uint32_t encoding) const {
    const auto exponent = static_cast<int>(encoding >> mantissa_bits);
    const std::uint32_t implicit_bit = 1U << mantissa_bits;
    const bool subnormal = exponent == 0 && sign_bit != 0;
    return std::ldexp(static_cast<double>(encoding % implicit_bit + (subnormal ? 0 : implicit_bit)),
                      exponent + (subnormal ? 1 : 0) - bias - mantissa_bits);
  }

  [[nodiscard]] std::optional<std::uint32_t> encode(Number value) const {
    if (std::isnan(value)) return nan;
    if (value < 0 && sign_bit == 0) return std::nullopt;
    const Number magnitude = std::fabs(value);
    std::uint32_t encoding = 0;
    for (std::uint32_t step = std::bit_floor(max_finite); step != 0; step /= 2) {
      if (encoding + step <= max_finite && decode_magnitude(encoding + step) <= magnitude)
        encoding += step;
    }
    const Number midpoint = (decode_magnitude(encoding) + decode_magnitude(encoding + 1)) / 2;
    if (magnitude > midpoint || (magnitude == midpoint && encoding % 2 == 1)) ++encoding;
    if (encoding > max_finite && !(has_infinity && std::isinf(magnitude))) return std::nullopt;
    return std::signbit(value) && (encoding | sign_bit) != nan ? encoding | sign_bit : encoding;
  }
};

constexpr auto kLowPrecisionFloats = std::to_array<LowPrecisionFloat>({
    {DType::kF16, 10, 15, 0x8000, 0x7bff, true, 0x7e00},
    {DType::kBF16, 7, 127, 0x8000, 0x7f7f, true, 0x7fc0},
    {DType::kF8E4M3FN, 3, 7, 0x80, 0x7e, false, 0x7f},
    {DType::kF8E4M3FNUZ, 3, 8, 0x80, 0x7f, false, 0x80},
    {DType::kF8E5M2, 2, 15, 0x80, 0x7b, true, 0x7e},
    {DType::kF8E5M2FNUZ, 2, 16, 0x80, 0x7f, false, 0x80},
    {DType::kF8E8M0, 0, 127, 0, 0xfe, false, 0xff},
    {DType::kF4E2M1, 1, 1, 0x8, 0x7, false, std::nullopt},
});

const LowPrecisionFloat& get_float_format(DType dtype) {
  return *std::ranges::find(kLowPrecisionFloats, dtype, &LowPrecisionFloat::dtype);
}

std::optional<std::uint64_t> encode(DType dtype, Number value) {
  if (dtype == DType::kF64) return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  if (dtype == DType::kF32) {
    const auto rounded = static_cast<float>(value);
    if (std::isinf(rounded) && !std::isinf(value)) return std::nullopt;
    return std::bit_cast<std::uint32_t>(rounded);
  }
  if (is_float(dtype)) return get_float_format(dtype).encode(value);
  const int bits = dtype == DType::kBool ? 1 : get_info(dtype).bits;
  const Number value_count = std::ldexp(1.0, bits);
  const Number min_value = is_signed(dtype) ? -value_count / 2 : 0;
  if (!(value >= min_value && value < min_value + value_count) || value != std::trunc(value))
    return std::nullopt;
  return static_cast<std::uint64_t>(value < 0 ? value + value_count : value);
}

}  // namespace

Number read_element(const HostTensor& tensor, std::int64_t index) {
  const DTypeInfo& type = get_info(tensor.dtype);
  const std::int64_t width = (type.bits + 7) / 8;
  std::uint64_t encoding = 0;
  std::memcpy(&encoding, &tensor.data.view[index * width], width);
  if (type.dtype == DType::kF32) return std::bit_cast<float>(static_cast<std::uint32_t>(encoding));
  if (type.dtype == DType::kF64) return std::bit_cast<double>(encoding);
  const int unused_bit_count = 64 - type.bits;
  encoding <<= unused_bit_count;
  if (type.kind == DTypeKind::kSigned)
    return static_cast<std::int64_t>(encoding) >> unused_bit_count;
  encoding >>= unused_bit_count;
  return type.kind == DTypeKind::kFloat ? get_float_format(type.dtype).decode(encoding) : encoding;
}

void write_element(DType dtype, Number value, std::byte* element) {
  const std::optional<std::uint64_t> encoding = encode(dtype, value);
  if (!encoding) fail("{} cannot represent {}", get_name(dtype), value);
  std::memcpy(element, &*encoding, get_byte_width(dtype));
}

std::string format_element(const HostTensor& tensor, std::int64_t index) {
  if (tensor.dtype == DType::kString) return fmt::format("\"{}\"", tensor.strings[index]);
  const Number value = read_element(tensor, index);
  if (tensor.dtype == DType::kBool) return value != 0 ? "true" : "false";
  if (is_float(tensor.dtype)) return fmt::format("{:.6g}", static_cast<double>(value));
  return fmt::format("{:.0f}", value);
}

std::string format_type(const HostTensor& tensor) {
  return fmt::format("{}[{}]", get_name(tensor.dtype), fmt::join(tensor.shape, ", "));
}

}  // namespace lithe
