#include "vm/integers.h"

#include "core/base/dtype.h"

namespace lithe::vm {
namespace {

// Sign- or zero-extends the low `type.bits` bits of `raw`.
std::int64_t extend(std::uint64_t raw, const DTypeInfo& type) {
  const unsigned unused = 64 - type.bits;
  return type.kind == DTypeKind::kSigned ? static_cast<std::int64_t>(raw << unused) >> unused
                                         : static_cast<std::int64_t>(raw << unused >> unused);
}

// Calls `visit` with a pointer to the element as an unsigned integer of the same width.
template <class Visitor>
auto visit_element(const LitheTensor& tensor, const DTypeInfo& type, std::int64_t index,
                   Visitor visit) {
  if (type.kind == DTypeKind::kFloat || type.kind == DTypeKind::kString) {
    fail("tensor dtype is {}, expected an integer or bool dtype", type.name);
  }
  if (index < 0 || index >= tensor.count) {
    fail("element index {} is out of range for a tensor of {} elements", index, tensor.count);
  }
  if (type.bits == 64) return visit(static_cast<std::uint64_t*>(tensor.data) + index);
  if (type.bits == 32) return visit(static_cast<std::uint32_t*>(tensor.data) + index);
  if (type.bits == 16) return visit(static_cast<std::uint16_t*>(tensor.data) + index);
  return visit(static_cast<std::uint8_t*>(tensor.data) + index);
}

}  // namespace

void fail_overflow(std::int64_t left, char op, std::int64_t right) {
  fail("{} {} {} does not fit in 64 bits", left, op, right);
}

std::int64_t read_integer(const LitheTensor& tensor, std::int64_t index) {
  const DTypeInfo& type = get_info(static_cast<DType>(tensor.dtype));
  const std::uint64_t raw =
      visit_element(tensor, type, index, [](auto* element) -> std::uint64_t { return *element; });
  if (type.kind == DTypeKind::kBool) return static_cast<int>(raw != 0);
  const std::int64_t value = extend(raw, type);
  if (value < 0 && type.kind == DTypeKind::kUnsigned) fail("{} does not fit in int64", raw);
  return value;
}

void write_integer(const LitheTensor& tensor, std::int64_t index, std::int64_t value) {
  const DTypeInfo& type = get_info(static_cast<DType>(tensor.dtype));
  if (type.kind == DTypeKind::kBool) value = static_cast<int>(value != 0);
  if (extend(value, type) != value || (value < 0 && type.kind == DTypeKind::kUnsigned)) {
    fail("{} does not fit in {}", value, type.name);
  }
  const std::uint64_t raw = value & (~std::uint64_t{0} >> (64 - type.bits));
  visit_element(tensor, type, index, [&](auto* element) { *element = raw; });
}

}  // namespace lithe::vm
