#include "core/base/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

#include "core/base/error.h"

namespace lithe {
namespace {

std::int64_t multiply_extents(std::int64_t product, std::span<const std::int64_t> shape) {
  const auto is_out_of_range = [](std::int64_t extent) {
    return extent < 0 || extent > kMaxExtent;
  };
  if (std::ranges::any_of(shape, is_out_of_range)) {
    fail("shape [{}] has an extent outside 0 to {}", fmt::join(shape, ", "), kMaxExtent);
  }
  if (std::ranges::contains(shape, 0)) return 0;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(product, extent, &product)) {
      fail("shape [{}] is too large", fmt::join(shape, ", "));
    }
  }
  return product;
}

}  // namespace

Allocation allocate(std::size_t size_bytes) {
  static constexpr std::align_val_t kAlignment{kAlignmentBytes};
  auto* data = static_cast<std::byte*>(::operator new(size_bytes, kAlignment));
  return {{data, [](void* memory) { ::operator delete(memory, kAlignment); }}, {data, size_bytes}};
}

Bytes copy_bytes(std::span<const std::byte> source) {
  const Allocation copy = allocate(source.size());
  std::ranges::copy(source, copy.view.begin());
  return copy.share();
}

std::int64_t count_elements(std::span<const std::int64_t> shape) {
  return multiply_extents(1, shape);
}

std::int64_t compute_size_bytes(DType dtype, std::span<const std::int64_t> shape) {
  return multiply_extents(get_byte_width(dtype), shape);
}

}  // namespace lithe
