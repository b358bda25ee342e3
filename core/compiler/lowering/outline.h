// Turns statements into kernels, with static extents as constants and dynamic ones as arguments.
#pragma once

#include <map>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::lowering {

// Statements of the same structure share one kernel.
class Outliner {
 public:
  explicit Outliner(std::vector<ir::Kernel>& kernels) : kernels_(kernels) {}

  // For a Map, a Prefix, a Scatter or a tiled block. Appends its kernel, if it is new. The
  // intermediate buffers of sequential tiles become further results of the statement. With
  // `updated`, the call is in place.
  ir::KernelCall outline(ir::Statement& statement, ir::Tensor updated = {});

 private:
  class Renamer;

  std::vector<ir::Kernel>& kernels_;
  std::map<std::vector<std::size_t>, std::uint32_t> kernels_by_structure_;
  // All kernels use the same tensor for a buffer of the same ordinal, dtype and size.
  std::map<std::tuple<std::int64_t, DType, std::size_t>, ir::Tensor> buffers_;
};

}  // namespace lithe::lowering
