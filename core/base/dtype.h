// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lithe {

// Numbered as ONNX's TensorProto.DataType.
enum class DType : std::uint8_t {
  kF32 = 1,
  kU8 = 2,
  kI8 = 3,
  kU16 = 4,
  kI16 = 5,
  kI32 = 6,
  kI64 = 7,
  kString = 8,
  kBool = 9,
  kF16 = 10,
  kF64 = 11,
  kU32 = 12,
  kU64 = 13,
  kBF16 = 16,
  kF8E4M3FN = 17,
  kF8E4M3FNUZ = 18,
  kF8E5M2 = 19,
  kF8E5M2FNUZ = 20,
  kU4 = 21,
  kI4 = 22,
  kF4E2M1 = 23,
  kF8E8M0 = 24,
  kU2 = 25,
  kI2 = 26,
};

enum class DTypeKind : std::uint8_t { kBool, kSigned, kUnsigned, kFloat, kString };

struct DTypeInfo {
  DType dtype;
  std::string_view name;  // the name in NumPy and ml_dtypes
  DTypeKind kind;
  int bits;
};

const DTypeInfo& get_info(DType dtype);
std::optional<DType> find_dtype_by_code(std::int64_t code);
std::optional<DType> find_dtype_by_name(std::string_view name);

inline std::string_view get_name(DType dtype) { return get_info(dtype).name; }
// A sub-byte element occupies the low bits of one byte, as in ml_dtypes. Packed weights are stored
// as uint8 and unpacked in the kernel.
inline std::int64_t get_byte_width(DType dtype) { return (get_info(dtype).bits + 7) / 8; }
inline bool is_float(DType dtype) { return get_info(dtype).kind == DTypeKind::kFloat; }
inline bool is_signed(DType dtype) { return get_info(dtype).kind == DTypeKind::kSigned; }
inline bool is_unsigned(DType dtype) { return get_info(dtype).kind == DTypeKind::kUnsigned; }
inline bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

}  // namespace lithe
