#include <algorithm>
#include <cmath>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"
#include "core/compiler/passes/precision_analysis.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

// A literal so near 1 that merging it with another neither overflows nor underflows.
std::optional<double> get_safe_factor(Scalar value) {
  const std::optional<double> number = value.number();
  return number && std::abs(*number) > 0x1p-20 && std::abs(*number) < 0x1p20 ? number
                                                                             : std::nullopt;
}

class FastMathRewriter {
 public:
  explicit FastMathRewriter(const NodeSet& sensitive) : sensitive_(sensitive) {}

  // Rewrites the nodes operands first. A contraction's operands must stay plain loads.
  Scalar rewrite(Scalar body) {
    for (const Scalar node : collect_scalars(body)) {
      for (const Scalar operand : node->operands) ++use_counts_[operand];
    }
    const auto enter = [&](Scalar node, const auto& push) {
      if (results_.contains(node)) return false;
      if (!node.is(kContract)) std::ranges::for_each(node->operands, push);
      return true;
    };
    visit_post_order(body, enter, [&](Scalar node) {
      ScalarNode rebuilt = *node;
      if (!node.is(kContract)) {
        for (Scalar& operand : rebuilt.operands) operand = results_.at(operand);
      }
      const bool is_eligible = node.dtype() == DType::kF32 && !sensitive_.contains(node);
      const Scalar result = is_eligible ? simplify(make(rebuilt)) : make(rebuilt);
      use_counts_[result] = std::max(use_counts_[result], use_counts_[node]);
      results_.emplace(node, result);
    });
    return results_.at(body);
  }

 private:
  bool has_one_use(Scalar node, ScalarOp op) { return node.is(op) && use_counts_[node] <= 1; }

  // Whether `node` is 1 / y, computed once for each element of `factor`.
  bool is_reciprocal(Scalar node, Scalar factor) {
    return has_one_use(node, kDiv) && node.operand(0).number() == 1 &&
           node->indices == factor->indices;
  }

  Scalar scale(Scalar x, double factor) {
    const bool has_factor = has_one_use(x, kMul) || has_one_use(x, kMulAdd);
    if (has_factor && get_safe_factor(x.operand(1))) {
      if (x.is(kMul)) return x.operand(0) * (x.operand(1) * factor);
      if (x.operand(2).number()) {
        return mul_add(x.operand(0), x.operand(1) * factor, x.operand(2) * factor);
      }
    }
    return x * factor;
  }

  Scalar simplify(Scalar node) {
    if (node->operands.size() != 2) return node;
    const Scalar a = node.operand(0);
    const Scalar b = node.operand(1);
    if (node.is(kMul) && get_safe_factor(b)) return scale(a, *get_safe_factor(b));
    if (node.is(kDiv) && get_safe_factor(b)) return scale(a, 1 / *get_safe_factor(b));
    // The reciprocal of a square root neither overflows nor underflows.
    if (node.is(kDiv) && b.is(kSqrt) && b->indices.size() < a->indices.size()) return a * (1 / b);
    // As in x * sigmoid(x).
    if (node.is(kMul) && is_reciprocal(b, a)) return a / b.operand(1);
    if (node.is(kMul) && is_reciprocal(a, b)) return b / a.operand(1);
    if (!node.is(kAdd)) return node;
    if (has_one_use(a, kMul)) return mul_add(a.operand(0), a.operand(1), b);
    if (has_one_use(b, kMul)) return mul_add(b.operand(0), b.operand(1), a);
    return node;
  }

  const NodeSet& sensitive_;
  std::unordered_map<Scalar, int, Hash> use_counts_;
  std::unordered_map<Scalar, Scalar, Hash> results_;
};

}  // namespace

void apply_fast_math(Module& module, const PassContext& context) {
  if (context.options.precision == Precision::kHighest) return;
  const NodeSet sensitive = find_sensitive_nodes(module, ErrorKind::kLastBits);
  edit_maps(module, [&](Map& map, Tensor /*result*/) {
    map.body = FastMathRewriter(sensitive).rewrite(map.body);
  });
}

}  // namespace lithe::passes
