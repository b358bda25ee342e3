#include "core/compiler/passes/constant_analysis.h"

namespace lithe::passes {

using namespace ir;

ConstantAnalysis analyze_constants(Module& module) {
  ConstantAnalysis constants;
  // The size of the folded tensors that an expanding one is computed from.
  ValueMap<double> source_bytes;
  edit_statements(module, [&](Statement& statement) {
    if (!is_kernel(statement.operation) || !get_symbols(statement).empty()) return;
    const Tensor result = statement.results[0];
    double bytes = 0;
    bool has_folded_operands = true;
    for (const Value operand : get_operands(statement)) {
      const bool is_folded = constants.is_folded(operand);
      if (!is_folded && !constants.expanding.contains(operand)) return;
      if (operand.dtype() == DType::kString) return;
      bytes += is_folded ? estimate_bytes(operand) : source_bytes[operand];
      has_folded_operands = has_folded_operands && is_folded;
    }
    // A layout that a kernel needs may add padding.
    const auto* map = std::get_if<Map>(&statement.operation);
    const bool is_layout = map != nullptr && map->layout != Layout::kAny &&
                           (map->body.is(ScalarOp::kLoad) || map->body.is(ScalarOp::kGuard)) &&
                           estimate_bytes(result) <= 2 * bytes;
    const bool is_transform = map != nullptr && map->unrolled_count > 0;
    const bool is_compact =
        !is_transform && (estimate_bytes(result) <= bytes + kNegligibleBytes || is_layout);
    if (is_compact && has_folded_operands && result.dtype() != DType::kString) {
      constants.folded.insert(result);
    } else {
      constants.expanding.insert(result);
      source_bytes[result] = bytes;
    }
  });
  return constants;
}

}  // namespace lithe::passes
