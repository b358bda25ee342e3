// Calls plugins' operators on a run's tensors.
#pragma once

#include <lithe/plugin.h>

#include <span>
#include <string>
#include <vector>

#include "core/base/executable.h"
#include "core/plugin_host/operator.h"
#include "vm/object.h"

namespace lithe::vm {

class OperatorCaller : private LitheCall {
 public:
  OperatorCaller(ObjectAllocator& objects, const LitheThreads& threads);

  // An argument may be null. This object owns the results until `clear`, which must be called even
  // after an error. There are at least as many results as `site.outputs`.
  std::span<Tensor* const> call(const PreparedOperator& op, const OperatorSite& site,
                                std::span<Object* const> arguments);
  void clear();

 private:
  class IntegerAlgebra;

  void* allocate_dynamic_output(std::size_t output, const std::int64_t* shape);

  ObjectAllocator& objects_;
  ExceptionTrap trap_;
  // These keep their capacity between calls.
  std::vector<LitheShape> shapes_;
  std::vector<const LitheShape*> shape_pointers_;
  std::vector<const LitheTensor*> input_views_;
  std::vector<Tensor*> results_;
  std::vector<const LitheTensor*> result_views_;
  std::vector<std::span<std::byte>> scratch_blocks_;
};

}  // namespace lithe::vm
