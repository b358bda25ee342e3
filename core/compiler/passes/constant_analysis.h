// Finds the tensors that are the same on every run.
#pragma once

#include "core/compiler/ir/edit.h"

namespace lithe::passes {

struct ConstantAnalysis {
  // No larger than their sources, so they can be folded at compile time and stored.
  ir::ValueSet folded;
  // Larger than their sources, as dequantized weights are, so they are computed at load or run
  // time.
  ir::ValueSet expanding;

  [[nodiscard]] bool is_folded(ir::Value value) const {
    return value.defined_by<ir::Constant>() != nullptr || folded.contains(value);
  }
  [[nodiscard]] bool is_constant(ir::Value value) const {
    return is_folded(value) || expanding.contains(value);
  }
};

ConstantAnalysis analyze_constants(ir::Module& module);

// A tensor of at most this size is stored, whatever it is computed from.
inline constexpr double kNegligibleBytes = 16 << 10;

}  // namespace lithe::passes
