// What the structure of a float expression implies about its values.
#pragma once

#include <optional>
#include <unordered_map>

#include "core/compiler/ir/module.h"

namespace lithe::passes {

struct ValueFacts {
  // Present if the value is computed from nonnegative terms, and so without cancellation. An error
  // in the expression's inputs changes it by a fraction of at most error / margin. The margin is
  // the value's lower bound, except that it is 1 for exp(x), whose relative error is the error of
  // x.
  std::optional<double> margin;
  bool is_sum_of_squares = false;
};

using FactTable = std::unordered_map<ir::Scalar, ValueFacts, ir::Hash>;

// For every scalar node in the module's kernels.
FactTable infer_value_facts(ir::Module& module);

}  // namespace lithe::passes
