#include "vm/value.h"

#include <algorithm>
#include <utility>

namespace lithe::vm {
namespace {

LitheValue* allocate_value(std::size_t trailing_bytes) {
  return new (::operator new(sizeof(LitheValue) + trailing_bytes)) LitheValue;
}

LitheValue* allocate_tensor(const LitheTensor& tensor, std::size_t extra_bytes) {
  LitheValue* value = allocate_value(tensor.rank * sizeof(std::int64_t) + extra_bytes);
  auto* extents = reinterpret_cast<std::int64_t*>(value + 1);
  std::copy_n(tensor.shape, tensor.rank, extents);
  value->tensor = tensor;
  value->tensor.shape = extents;
  return value;
}

std::span<const LitheString*> get_strings(const LitheTensor& tensor) {
  return {static_cast<const LitheString**>(tensor.data), static_cast<std::size_t>(tensor.count)};
}

// The layout is the pointers, then the LitheStrings, then the text. No pointer is null, and each
// text is null-terminated.
void copy_strings(const LitheTensor& source, const LitheTensor& target, RunContext& run_context) {
  const std::span<const LitheString*> elements = get_strings(target);
  auto* header = reinterpret_cast<LitheString*>(elements.data() + elements.size());
  auto* text = reinterpret_cast<char*>(header + elements.size());
  for (std::size_t i = 0; i < elements.size(); ++i) {
    const LitheString* element = get_strings(source)[i];
    const LitheString string = element != nullptr ? *element : LitheString{};
    elements[i] = new (header + i) LitheString{string.length, text};
    text = std::copy_n(string.text, string.length, text);
    *text++ = '\0';
    run_context.add_estimated_work(1 + static_cast<std::int64_t>(string.length / 32));
  }
}

// Returns whether the count reached zero. A sole owner skips the atomic decrement.
bool decrement_references(LitheValue* value) {
  return value != nullptr && (value->references.load(std::memory_order_acquire) == 1 ||
                              value->references.fetch_sub(1, std::memory_order_acq_rel) == 1);
}

}  // namespace

LitheValue* make_value(const LitheTensor& tensor) { return allocate_tensor(tensor, 0); }

std::size_t compute_copy_size_bytes(const LitheTensor& tensor, RunContext& run_context) {
  std::size_t bytes = tensor.count * get_byte_width(static_cast<DType>(tensor.dtype));
  if (tensor.dtype != LITHE_STRING) return bytes;
  for (const LitheString* element : get_strings(tensor)) {
    bytes += sizeof(LitheString) + (element != nullptr ? element->length : 0) + 1;
    run_context.add_estimated_work(1);
  }
  return bytes;
}

LitheValue* copy_value(const LitheTensor& tensor, std::size_t size_bytes, RunContext& run_context) {
  std::size_t space = size_bytes + kAlignmentBytes;
  OwnedValue value(allocate_tensor(tensor, space));
  void* data = reinterpret_cast<std::int64_t*>(value.get() + 1) + tensor.rank;
  value->tensor.data = std::align(kAlignmentBytes, size_bytes, data, space);
  if (tensor.dtype == LITHE_STRING) {
    copy_strings(tensor, value->tensor, run_context);
  } else {
    std::copy_n(static_cast<const std::byte*>(tensor.data), size_bytes,
                static_cast<std::byte*>(data));
  }
  return value.release();
}

LitheValue* make_tuple_value(std::uint32_t tag, std::size_t field_count) {
  LitheValue* value = allocate_value(field_count * sizeof(void*));
  value->tag = tag;
  value->field_count = field_count;
  std::ranges::fill(value->fields(), nullptr);
  return value;
}

LitheValue* retain_value(const LitheValue* value) {
  if (value != nullptr) value->references.fetch_add(1, std::memory_order_relaxed);
  return const_cast<LitheValue*>(value);
}

void release_value(LitheValue* value) {
  for (LitheValue* worklist = decrement_references(value) ? value : nullptr; worklist != nullptr;) {
    LitheValue* unreferenced = std::exchange(worklist, worklist->next_unreferenced);
    for (LitheValue* field : unreferenced->fields()) {
      if (decrement_references(field)) field->next_unreferenced = std::exchange(worklist, field);
    }
    unreferenced->~LitheValue();
    ::operator delete(unreferenced);
  }
}

}  // namespace lithe::vm
