// A float16 or bfloat16 model is computed in float32 from its inputs and weights to its outputs.
// Each Map gets a float32 copy for other Maps to read, and itself becomes the rounding of that
// copy, which is dead unless the 16-bit tensor is needed. Casts inside an expression still round.

#include <algorithm>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

bool is_16_bit_float(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

class Promoter {
 public:
  void promote(Map& map, Tensor result) {
    if (!is_16_bit_float(result.dtype())) {
      map.body = promote_expression(map.body);
    } else if (!only_moves_16_bit_data(map.body)) {
      Map promoted = map;
      promoted.body = map.body.is(kCast)
                          ? cast(promote_expression(map.body.operand(0)), DType::kF32)
                          : promote_expression(map.body);
      const Tensor copy = float32_copies_[result] = append_map(promoted);
      redefine(result, [&](Index i) { return cast(copy[i], result.dtype()); });
    }
  }

 private:
  // Views of weights, and KV caches, stay at half the size.
  [[nodiscard]] bool only_moves_16_bit_data(Scalar body) const {
    const auto only_moves = [](Scalar x) {
      return !is_16_bit_float(x.dtype()) || x.is(kGuard) || has_category(x->op, OpCategory::kLeaf);
    };
    const auto is_16_bit_load = [&](Scalar load) {
      return is_16_bit_float(load.dtype()) && !float32_copies_.contains(Tensor(load->tensor));
    };
    return std::ranges::all_of(collect_scalars(body), only_moves) &&
           std::ranges::any_of(find_nodes(kLoad, body), is_16_bit_load);
  }

  Scalar promote_expression(Scalar value) {
    const auto promote_bitcast = [&](Scalar x) -> std::optional<Scalar> {
      if (!x.is(kBitcast) || !is_16_bit_float(x.operand(0).dtype())) return std::nullopt;
      const Scalar reinterpreted =
          bitcast(cast(promote_expression(x.operand(0)), x.operand(0).dtype()), x.dtype());
      return is_16_bit_float(x.dtype()) ? cast(reinterpreted, DType::kF32) : reinterpreted;
    };
    const auto build = [&](ScalarNode node) {
      if (!is_16_bit_float(node.dtype)) return make(std::move(node));
      const Tensor source(node.tensor);
      if (source && float32_copies_.contains(source)) return float32_copies_.at(source)[node.syms];
      if (node.op == kLoad || node.op == kCast || node.op == kBitcast) {
        return cast(make(std::move(node)), DType::kF32);
      }
      node.dtype = DType::kF32;
      return make(std::move(node));
    };
    const std::vector<Scalar> nodes = collect_scalars(value);
    if (std::ranges::none_of(nodes, is_16_bit_float, &Scalar::dtype)) return value;
    return Rewriter({.before = promote_bitcast, .build = build})(value);
  }

  ValueMap<Tensor> float32_copies_;
};

}  // namespace

void promote_to_float32(Module& module, const PassContext& /*context*/) {
  Promoter promoter;
  edit_maps(module, [&](Map& map, Tensor result) { promoter.promote(map, result); });
}

}  // namespace lithe::passes
