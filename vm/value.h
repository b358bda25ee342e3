// The values of the C API. Unlike a run's objects, threads may share them.
#pragma once

#include <lithe/lithe.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "vm/heap.h"
#include "vm/run_context.h"

// A single allocation: this struct, then a tuple's fields, or a tensor's extents and any inline
// data.
struct LitheValue {
  mutable std::atomic<std::size_t> references = 1;
  LitheValue* next_unreferenced = nullptr;
  std::uint32_t tag = 0;
  std::size_t field_count = 0;
  LitheTensor tensor{};  // its size is 0 in a tuple
  lithe::Heap::DetachedBlock memory;

  [[nodiscard]] bool is_tensor() const { return tensor.size != 0; }
  [[nodiscard]] std::span<LitheValue*> fields() const {
    return {reinterpret_cast<LitheValue**>(const_cast<LitheValue*>(this) + 1), field_count};
  }
};

namespace lithe::vm {

// Creates a tensor value that aliases `tensor`'s data.
LitheValue* make_value(const LitheTensor& tensor);
// Returns the `size_bytes` argument of `copy_value`: the size of the elements, plus any string
// contents.
std::size_t compute_copy_size_bytes(const LitheTensor& tensor, RunContext& run_context);
LitheValue* copy_value(const LitheTensor& tensor, std::size_t size_bytes, RunContext& run_context);
// Its fields are null.
LitheValue* make_tuple_value(std::uint32_t tag, std::size_t field_count);

// Both accept null.
LitheValue* retain_value(const LitheValue* value);
void release_value(LitheValue* value);

struct ValueReleaser {
  void operator()(LitheValue* value) const { release_value(value); }
};
using OwnedValue = std::unique_ptr<LitheValue, ValueReleaser>;

}  // namespace lithe::vm
