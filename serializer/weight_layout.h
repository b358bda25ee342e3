// Assigns every tensor of an executable an offset in the weights segment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "core/base/executable.h"

namespace lithe {

// Contiguous tensors of one dtype, which are compressed together.
struct WeightGroup {
  Bytes data;
  std::size_t element_bytes = 1;
};

using WeightOffsets = std::unordered_map<const HostTensor*, std::uint64_t>;

// The segment is the concatenation of the groups, each zero-padded to a multiple of
// kAlignmentBytes.
struct WeightLayout {
  std::vector<WeightGroup> groups;
  WeightOffsets offsets;
};

// Tensors with equal bytes share an offset. A large tensor is its own group and is not copied.
// Small tensors are concatenated into one group per dtype.
WeightLayout lay_out_weights(const Executable& executable);

}  // namespace lithe
