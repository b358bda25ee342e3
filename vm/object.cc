#include "vm/object.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/error.h"

namespace lithe::vm {
namespace {

constexpr std::size_t kStringBlockBytes = 16 << 10;
constexpr std::size_t kClearedBytesPerPoll = 1 << 20;

struct TensorSize {
  std::int64_t count;
  std::size_t size_bytes;
};

TensorSize compute_tensor_size(DType dtype, Shape shape) {
  std::int64_t count = 1;
  std::int64_t bytes = 0;
  bool needs_full_check = false;
  for (const std::int64_t extent : shape) {
    needs_full_check |=
        __builtin_mul_overflow(count, extent, &count) || extent < 0 || extent > kMaxExtent;
  }
  needs_full_check |= __builtin_mul_overflow(count, get_byte_width(dtype), &bytes);
  // compute_size_bytes throws with the reason, unless a zero extent makes the overflow harmless.
  if (needs_full_check) bytes = compute_size_bytes(dtype, shape);
  return {count, static_cast<std::size_t>(bytes)};
}

std::size_t get_tensor_header_bytes(std::size_t rank) {
  return sizeof(Tensor) + rank * sizeof(std::int64_t);
}

std::size_t get_tuple_bytes(std::size_t capacity) {
  return sizeof(Tuple) + capacity * sizeof(void*);
}

}  // namespace

Tensor* ObjectAllocator::make_placeholder(DType dtype, Shape shape) {
  void* memory = heap_.allocate(get_tensor_header_bytes(shape.size()));
  auto* tensor = new (memory) Tensor;
  tensor->references = 1;
  tensor->kind = Object::Kind::kTensor;
  tensor->view = {.size = sizeof(LitheTensor),
                  .dtype = static_cast<std::int32_t>(dtype),
                  .rank = static_cast<std::uint32_t>(shape.size()),
                  .shape = tensor->own_extents()};
  tensor->size_bytes = 0;
  tensor->block_bytes = 0;
  tensor->base = nullptr;
  std::ranges::copy(shape, tensor->own_extents());
  return tensor;
}

void ObjectAllocator::allocate_data(Tensor& tensor, std::size_t extra_capacity_bytes) {
  const auto [count, size_bytes] = compute_tensor_size(tensor.dtype(), tensor.shape());
  const std::size_t block_bytes = std::max<std::size_t>(size_bytes + extra_capacity_bytes, 1);
  tensor.view.data = heap_.allocate(block_bytes);
  tensor.view.count = count;
  tensor.size_bytes = size_bytes;
  tensor.block_bytes = block_bytes;
  // Unwritten elements must be valid strings, and null is the empty string.
  for (std::size_t offset = 0; tensor.dtype() == DType::kString && offset < size_bytes;) {
    const std::size_t length = std::min(size_bytes - offset, kClearedBytesPerPoll);
    run_context_.add_estimated_work(static_cast<std::int64_t>(length / 32));
    std::memset(tensor.bytes() + offset, 0, length);
    offset += length;
  }
}

Tensor* ObjectAllocator::make_tensor(DType dtype, Shape shape, std::size_t extra_capacity_bytes) {
  Tensor* tensor = make_placeholder(dtype, shape);
  try {
    allocate_data(*tensor, extra_capacity_bytes);
  } catch (...) {
    release(tensor);
    throw;
  }
  return tensor;
}

Tensor* ObjectAllocator::make_borrowed_tensor(DType dtype, Shape shape, void* data) {
  const auto [count, size_bytes] = compute_tensor_size(dtype, shape);
  Tensor* tensor = make_placeholder(dtype, shape);
  tensor->view.data = data;
  tensor->view.count = count;
  tensor->size_bytes = size_bytes;
  return tensor;
}

Tensor* ObjectAllocator::make_view(Tensor& source, std::int64_t offset_bytes, DType dtype,
                                   Shape shape) {
  Tensor* tensor = make_borrowed_tensor(dtype, shape, source.view.data);
  const std::size_t size_bytes = tensor->size_bytes;
  if (size_bytes == 0) return tensor;
  if (size_bytes > source.size_bytes ||
      static_cast<std::size_t>(offset_bytes) > source.size_bytes - size_bytes) {
    release(tensor);
    fail("a view of {} bytes at offset {} is out of range for a tensor of {} bytes", size_bytes,
         offset_bytes, source.size_bytes);
  }
  tensor->view.data = source.bytes() + offset_bytes;
  tensor->base = retain(source.base != nullptr ? source.base : &source);
  return tensor;
}

Tuple* ObjectAllocator::make_tuple(Object::Kind kind, std::uint32_t tag, std::size_t count,
                                   std::size_t capacity) {
  auto* tuple = new (heap_.allocate(get_tuple_bytes(capacity)))
      Tuple{{{1}, kind}, tag, count, capacity, nullptr};
  std::ranges::fill(tuple->fields(), nullptr);
  return tuple;
}

const LitheString* ObjectAllocator::make_string(std::string_view text) {
  constexpr std::size_t kAlign = alignof(LitheString);
  const std::size_t required_bytes =
      sizeof(LitheString) + (text.size() + kAlign - 1) / kAlign * kAlign;
  if (strings_ == nullptr || strings_->size_bytes - strings_->used_bytes < required_bytes) {
    const std::size_t size_bytes =
        std::max(kStringBlockBytes, sizeof(StringBlock) + required_bytes);
    strings_ =
        new (heap_.allocate(size_bytes)) StringBlock{strings_, size_bytes, sizeof(StringBlock)};
  }
  char* address = reinterpret_cast<char*>(strings_) + strings_->used_bytes;
  strings_->used_bytes += required_bytes;
  std::ranges::copy(text, address + sizeof(LitheString));
  return new (address) LitheString{text.size(), address + sizeof(LitheString)};
}

void ObjectAllocator::free_strings() {
  while (strings_ != nullptr) {
    StringBlock* block = std::exchange(strings_, strings_->previous);
    heap_.free(block, block->size_bytes);
  }
}

// Uses an intrusive worklist, since recursion would overflow the stack on deeply nested tuples.
void ObjectAllocator::destroy(Object* object) {
  Object* worklist = nullptr;
  const auto release_child = [&](Object* child) {
    if (decrement_references(child)) child->next_unreferenced = std::exchange(worklist, child);
  };
  for (;;) {
    if (object->kind == Object::Kind::kTensor) {
      auto* tensor = static_cast<Tensor*>(object);
      release_child(tensor->base);
      if (tensor->block_bytes != 0) heap_.free(tensor->view.data, tensor->block_bytes);
      heap_.free(tensor, get_tensor_header_bytes(tensor->view.rank));
    } else {
      auto* tuple = static_cast<Tuple*>(object);
      for (Object* field : tuple->fields()) release_child(field);
      heap_.free(tuple, get_tuple_bytes(tuple->capacity));
    }
    if (worklist == nullptr) return;
    object = std::exchange(worklist, worklist->next_unreferenced);
  }
}

}  // namespace lithe::vm
