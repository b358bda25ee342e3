// Immutable tensors in host memory: weights, attributes and the contents of tensor files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/dtype.h"

namespace lithe {

inline constexpr std::size_t kAlignmentBytes = 64;
inline constexpr std::size_t kMaxRank = 32;
inline constexpr std::int64_t kMaxExtent = std::int64_t{1} << 48;

// A byte range with shared ownership of its backing storage: an allocation, a mapping or a protobuf
// message.
struct Bytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> view;
};

// Uninitialized memory aligned to kAlignmentBytes, to be filled and then shared as Bytes.
struct Allocation {
  std::shared_ptr<void> owner;
  std::span<std::byte> view;

  [[nodiscard]] Bytes share() const { return {owner, view}; }
};

Allocation allocate(std::size_t size_bytes);
Bytes copy_bytes(std::span<const std::byte> source);

// Row-major elements. A string tensor uses `strings` instead of `data`.
struct HostTensor {
  DType dtype = DType::kF32;
  std::vector<std::int64_t> shape;
  Bytes data;
  std::vector<std::string> strings;
};

// Both throw on an extent outside [0, kMaxExtent] or on overflow.
std::int64_t count_elements(std::span<const std::int64_t> shape);
std::int64_t compute_size_bytes(DType dtype, std::span<const std::int64_t> shape);

}  // namespace lithe
