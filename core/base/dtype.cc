#include "core/base/dtype.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace lithe {
namespace {

using enum DType;
using Kind = DTypeKind;

constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {kF32, "float32", Kind::kFloat, 32},
    {kU8, "uint8", Kind::kUnsigned, 8},
    {kI8, "int8", Kind::kSigned, 8},
    {kU16, "uint16", Kind::kUnsigned, 16},
    {kI16, "int16", Kind::kSigned, 16},
    {kI32, "int32", Kind::kSigned, 32},
    {kI64, "int64", Kind::kSigned, 64},
    {kString, "string", Kind::kString, 64},
    {kBool, "bool", Kind::kBool, 8},
    {kF16, "float16", Kind::kFloat, 16},
    {kF64, "float64", Kind::kFloat, 64},
    {kU32, "uint32", Kind::kUnsigned, 32},
    {kU64, "uint64", Kind::kUnsigned, 64},
    {kBF16, "bfloat16", Kind::kFloat, 16},
    {kF8E4M3FN, "float8_e4m3fn", Kind::kFloat, 8},
    {kF8E4M3FNUZ, "float8_e4m3fnuz", Kind::kFloat, 8},
    {kF8E5M2, "float8_e5m2", Kind::kFloat, 8},
    {kF8E5M2FNUZ, "float8_e5m2fnuz", Kind::kFloat, 8},
    {kU4, "uint4", Kind::kUnsigned, 4},
    {kI4, "int4", Kind::kSigned, 4},
    {kF4E2M1, "float4_e2m1fn", Kind::kFloat, 4},
    {kF8E8M0, "float8_e8m0fnu", Kind::kFloat, 8},
    {kU2, "uint2", Kind::kUnsigned, 2},
    {kI2, "int2", Kind::kSigned, 2},
});

constexpr auto kByCode = [] {
  std::array<DTypeInfo, static_cast<std::size_t>(kDTypes.back().dtype) + 1> table;
  table.fill(kDTypes.front());  // for the unassigned codes
  for (const DTypeInfo& row : kDTypes) table[static_cast<std::size_t>(row.dtype)] = row;
  return table;
}();

template <class Predicate>
std::optional<DType> find_dtype(Predicate matches) {
  const auto* row = std::ranges::find_if(kDTypes, matches);
  return row == kDTypes.end() ? std::nullopt : std::optional(row->dtype);
}

}  // namespace

const DTypeInfo& get_info(DType dtype) { return kByCode[static_cast<std::size_t>(dtype)]; }

std::optional<DType> find_dtype_by_code(std::int64_t code) {
  return find_dtype([&](const DTypeInfo& row) { return static_cast<int>(row.dtype) == code; });
}

std::optional<DType> find_dtype_by_name(std::string_view name) {
  return find_dtype([&](const DTypeInfo& row) { return row.name == name; });
}

}  // namespace lithe
