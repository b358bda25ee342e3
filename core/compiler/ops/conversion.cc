#include "core/compiler/ops/conversion.h"

#include <algorithm>
#include <limits>

#include "core/compiler/ir/low_precision.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

std::optional<double> get_float8_max(DType dtype) {
  switch (dtype) {
    case DType::kF8E4M3FN:
      return 448;
    case DType::kF8E4M3FNUZ:
      return 240;
    case DType::kF8E5M2:
    case DType::kF8E5M2FNUZ:
      return 57344;
    default:
      return std::nullopt;
  }
}

// Rounds a float32 to a power of two that float8_e8m0 represents.
Scalar to_power_of_two(const Node& n, Scalar x) {
  constexpr double kMinValue = 0x1p-127;
  constexpr int kMantissaMask = 0x7fffff;
  if (n.get_flag("saturate", true)) x = clamp(abs(x), kMinValue, 0x1p127);
  const std::string_view mode = n.get_choice("round_mode", {"up", "down", "nearest"});
  const int carry = mode == "up" ? kMantissaMask : mode == "nearest" ? kMantissaMask / 2 + 1 : 0;
  const Scalar rounded = bitcast((bitcast(x, DType::kI32) + carry) & ~kMantissaMask, DType::kF32);
  return select(less(kMinValue, x) & less(x, std::numeric_limits<double>::infinity()),
                max(rounded, kMinValue), select(equal(x, kMinValue), x, 0));
}

// Keeps shape values symbolic across a cast to int32 or int64. Returns null for other casts.
Tensor convert_shape(Tensor x, DType dtype) {
  if (!is_integer(x.dtype()) || (dtype != DType::kI32 && dtype != DType::kI64)) return {};
  const std::optional<std::vector<Sym>> elements = get_known_elements(x);
  const auto is_out_of_range = [&](Sym element) {
    return element.constant() && !element.range().within(get_range(dtype));
  };
  if (!elements || std::ranges::any_of(*elements, is_out_of_range)) return {};
  return integers(*elements, x.shape(), dtype);
}

Tensor convert_tensor(const Node& n, DType dtype) {
  const Tensor x = n.input(0);
  // These apply only to conversions to float8 types.
  n.ignore_attributes({"round_mode", "saturate"});
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kString || dtype == DType::kString) {
    return apply_as(n, "StringCast", {x}, {{"to", static_cast<std::int64_t>(dtype)}});
  }
  if (const Tensor shape = convert_shape(x, dtype)) return shape;
  return elementwise(x, [&](Scalar element) { return convert(n, element, dtype); });
}

Tensor lower_cast(const Node& n) { return convert_tensor(n, n.get_dtype("to")); }

Tensor lower_cast_like(const Node& n) { return convert_tensor(n, n.input(1).dtype()); }

Tensor lower_bit_cast(const Node& n) {
  const DType from = n.input(0).dtype();
  const DType to = n.get_dtype("to");
  if (from == DType::kString || to == DType::kString || get_info(from).bits != get_info(to).bits) {
    fail("cannot reinterpret {} as {}: expected numeric types of the same bit width",
         get_name(from), get_name(to));
  }
  return elementwise(n.input(0), [&](Scalar x) {
    if (from == DType::kBool) x = cast(x, DType::kU8);
    return to == DType::kBool ? cast(bitcast(x, DType::kU8), to) : bitcast(x, to);
  });
}

}  // namespace

Scalar convert(const Node& n, Scalar x, DType dtype) {
  if (dtype == DType::kF8E8M0) return cast(to_power_of_two(n, cast(x, DType::kF32)), dtype);
  if (const std::optional<double> max_value = get_float8_max(dtype);
      max_value && n.get_flag("saturate", true)) {
    const Scalar upcast_x = cast(x, DType::kF32);
    const Scalar saturated = clamp(upcast_x, -*max_value, *max_value);
    const bool infinity_is_nan =
        n.version < 24 && (dtype == DType::kF8E4M3FNUZ || dtype == DType::kF8E5M2FNUZ);
    const Scalar is_infinite = equal(abs(upcast_x), std::numeric_limits<double>::infinity());
    return cast(infinity_is_nan ? select(is_infinite, upcast_x, saturated) : saturated, dtype);
  }
  // A float outside the range of an 8- or 16-bit integer wraps, as in NumPy and ONNX Runtime.
  if (is_float(x.dtype()) && is_integer(dtype) && get_info(dtype).bits < 32)
    x = cast(x, DType::kI32);
  // Fusion may elide the final rounding of an expression. The round trip preserves an explicit
  // Cast.
  if (is_float(dtype)) x = cast(cast(x, dtype), get_compute_type(dtype));
  return cast(x, dtype);
}

OperatorList get_conversion_operators() {
  return {
      {"BitCast", 26, lower_bit_cast},
      {"Cast", 1, lower_cast},
      {"CastLike", 15, lower_cast_like},
  };
}

}  // namespace lithe::ops
