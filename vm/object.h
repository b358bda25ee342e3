// The contents of object registers. An object either belongs to one run, so that its reference
// count needs no atomics, or is permanent and immutable.
#pragma once

#include <lithe/lithe.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/base/dtype.h"
#include "vm/heap.h"
#include "vm/run_context.h"

namespace lithe::vm {

using Shape = std::span<const std::int64_t>;

struct Object {
  enum class Kind : std::uint8_t { kTensor, kTuple, kClosure };

  union {
    std::size_t references;  // 0 for a permanent object
    Object* next_unreferenced;
  };
  Kind kind;
};

// A tensor that belongs to a run is followed in memory by its extents.
struct Tensor : Object {
  LitheTensor view;
  std::size_t size_bytes;
  std::size_t block_bytes;  // nonzero when `view.data` is a block that this tensor frees
  Tensor* base;             // the tensor that this one is a view of; never itself a view

  [[nodiscard]] DType dtype() const { return static_cast<DType>(view.dtype); }
  [[nodiscard]] Shape shape() const { return {view.shape, view.rank}; }
  [[nodiscard]] std::byte* bytes() const { return static_cast<std::byte*>(view.data); }
  std::int64_t* own_extents() { return reinterpret_cast<std::int64_t*>(this + 1); }
};

// A tuple, or a closure, whose tag is its function. It is followed by its fields.
struct Tuple : Object {
  std::uint32_t tag;
  std::size_t count;
  std::size_t capacity;
  LitheValue* exported;  // the corresponding output value, once exported

  std::span<Object*> fields() { return {reinterpret_cast<Object**>(this + 1), count}; }
};

template <class T>
T* retain(T* object) {
  if (object->references != 0) ++object->references;
  return object;
}

// Creates and frees the objects of one run. The caller owns a new object's single reference.
class ObjectAllocator {
 public:
  ObjectAllocator(Heap& heap, RunContext& run_context) : heap_(heap), run_context_(run_context) {}

  Heap& heap() { return heap_; }

  // Creates a tensor without data. Its extents are not validated.
  Tensor* make_placeholder(DType dtype, Shape shape);
  // Allocates uninitialized data for a placeholder, with `extra_capacity_bytes` to grow into.
  void allocate_data(Tensor& tensor, std::size_t extra_capacity_bytes = 0);
  Tensor* make_tensor(DType dtype, Shape shape, std::size_t extra_capacity_bytes = 0);
  // A tensor over memory that outlives the run.
  Tensor* make_borrowed_tensor(DType dtype, Shape shape, void* data);
  Tensor* make_view(Tensor& source, std::int64_t offset_bytes, DType dtype, Shape shape);
  // Its fields are null.
  Tuple* make_tuple(Object::Kind kind, std::uint32_t tag, std::size_t count, std::size_t capacity);

  // Kernels copy strings as raw pointers, so strings are not reference-counted and live until the
  // run ends.
  const LitheString* make_string(std::string_view text);
  void free_strings();

  // Accepts null.
  void release(Object* object) {
    if (decrement_references(object)) destroy(object);
  }

 private:
  struct StringBlock {
    StringBlock* previous;
    std::size_t size_bytes;
    std::size_t used_bytes;
  };

  // Decrements the reference count, and returns whether it reached zero.
  static bool decrement_references(Object* object) {
    return object != nullptr && object->references != 0 && --object->references == 0;
  }
  void destroy(Object* object);

  Heap& heap_;
  RunContext& run_context_;
  StringBlock* strings_ = nullptr;
};

}  // namespace lithe::vm
