#include "core/compiler/passes/precision_analysis.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <ranges>

#include "core/compiler/passes/data_flow.h"
#include "core/compiler/passes/filters.h"
#include "core/compiler/passes/passes.h"
#include "core/compiler/passes/value_facts.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

// A divisor of at least this amplifies a tile-relative error by at most 8. The epsilon of a
// normalization does not qualify, but it is enough for errors in the last bits.
constexpr double kMinTileRelativeMargin = 0.125;
constexpr double kMaxContinuityGap = 1e-6;

bool is_float_comparison(Scalar node) {
  return has_category(node->op, OpCategory::kComparison) && is_float(node.operand(0).dtype());
}

// Whether the node is select(x < c, f(x), g(x)) with f(c) = g(c), as a leaky ReLU is.
bool is_continuous_select(Scalar node) {
  if (!node.is(kSelect) || !is_float_comparison(node.operand(0))) return false;
  Scalar x = node.operand(0).operand(0);
  Scalar threshold = node.operand(0).operand(1);
  if (x.is(kLiteral)) std::swap(x, threshold);
  if (!threshold.is(kLiteral)) return false;
  const auto evaluate = [&](Scalar side) {
    const Scalar value = replace(side, x, threshold);
    return value.is(kMul) && value.operand(1).number() == 0 ? 0 : value.number().value_or(NAN);
  };
  const double a = evaluate(node.operand(1));
  return std::abs(a - evaluate(node.operand(2))) <= kMaxContinuityGap * std::max(std::abs(a), 1.0);
}

// Tests for NaN and infinity are insensitive to small errors.
bool tests_finiteness(Scalar comparison) {
  const auto is_infinite = [](Scalar x) { return std::isinf(x.number().value_or(0)); };
  return comparison.operand(0) == comparison.operand(1) ||
         std::ranges::any_of(comparison->operands, is_infinite);
}

// What a consumer needs of a tensor. Through a sum of squares, as in a norm, an error matters only
// relative to the largest element along the summed axes. The other axes are `resolved`.
template <class Axes>
struct Sensitivity {
  Axes resolved;
  bool is_aggregated = false;

  bool operator==(const Sensitivity&) const = default;
};

using TensorSensitivity = Sensitivity<std::bitset<kMaxRank>>;
using NodeSensitivity = Sensitivity<IndexSet>;

bool depends_on_any(Sym value, const IndexSet& indices) {
  return std::ranges::find_first_of(value.indices(), indices) != value.indices().end();
}

IndexSet to_index_set(Index indices) {
  IndexSet set;
  for (const Sym index : indices) set = merge_index_sets(set, index.indices());
  return set;
}

class SensitivityAnalysis {
 public:
  // Sensitivity also propagates through the contractions in `transparent`.
  SensitivityAnalysis(Module& module, ErrorKind kind, const NodeSet& transparent = {})
      : kind_(kind),
        transparent_(transparent),
        facts_(infer_value_facts(module)),
        sources_(find_value_sources(module)) {
    edit_statements(module, [&](const Statement& statement) {
      if (is_kernel(statement.operation)) pending_.push_back(statement.results[0]);
      if (!std::holds_alternative<Extern>(statement.operation)) return;
      for (const Value operand : get_operands(statement)) mark_tensor(operand, kFullSensitivity);
    });
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      if (value->statement != nullptr && is_kernel(value->statement->operation))
        visit_kernel(value);
      if (!sources_.contains(value)) continue;
      for (const Value source : sources_.at(value)) mark_tensor(source, kFullSensitivity);
    }
  }

  NodeSet sensitive_nodes;

 private:
  static constexpr TensorSensitivity kFullSensitivity{~0ULL};

  void mark_tensor(Value value, TensorSensitivity sensitivity) {
    const auto [entry, is_new] = tensors_.emplace(value, sensitivity);
    const TensorSensitivity merged{entry->second.resolved | sensitivity.resolved,
                                   entry->second.is_aggregated && sensitivity.is_aggregated};
    if (std::exchange(entry->second, merged) != merged || is_new) pending_.push_back(value);
  }

  void mark_node(Scalar node, const NodeSensitivity& sensitivity) {
    if (!is_float(node.dtype())) return;
    NodeSensitivity& entry = nodes_.emplace(node, sensitivity).first->second;
    entry = {merge_index_sets(entry.resolved, sensitivity.resolved),
             entry.is_aggregated && sensitivity.is_aggregated};
  }

  [[nodiscard]] bool is_away_from_zero(Scalar value) const {
    const double margin = facts_.at(value).margin.value_or(0);
    return kind_ == ErrorKind::kLastBits ? margin > 0 : margin >= kMinTileRelativeMargin;
  }

  // Marks the operands that the node itself is sensitive to.
  void mark_sensitive_operands(Scalar node, bool is_discontinuous_condition) {
    const auto mark = [&](Scalar operand) { mark_node(operand, {operand->indices}); };
    if (node.is(kDiv) || node.is(kSqrt) || node.is(kLog)) {
      if (!is_away_from_zero(node->operands.back())) mark(node->operands.back());
    } else if (is_float_comparison(node)) {
      if (is_discontinuous_condition && !tests_finiteness(node))
        std::ranges::for_each(node->operands, mark);
    } else if (node.is(kFloor) || node.is(kRound) ||
               (has_category(node->op, OpCategory::kConversion) && !is_float(node.dtype()))) {
      mark(node.operand(0));
    }
  }

  void visit_kernel(Tensor result) {
    const Operation& operation = result->statement->operation;
    const std::vector<Scalar> nodes = collect_nodes(operation).scalars;
    nodes_.clear();
    const auto* map = std::get_if<Map>(&operation);
    if (tensors_.contains(result) && map != nullptr) {
      const TensorSensitivity sensitivity = tensors_.at(result);
      Indices resolved;
      for (const auto [axis, index] : std::views::enumerate(map->get_store_indices())) {
        if (sensitivity.resolved[axis]) resolved.push_back(index);
      }
      mark_node(map->body, {to_index_set(resolved), sensitivity.is_aggregated});
    } else if (tensors_.contains(result)) {
      for (const Scalar node : nodes) mark_node(node, {node->indices});
    }
    // Consumers come first, so each node's sensitivity is complete when it is reached.
    NodeSet discontinuous;
    NodeSet continuous;
    for (const Scalar node : std::views::reverse(nodes)) {
      mark_sensitive_operands(node, discontinuous.contains(node) || !continuous.contains(node));
      for (const Scalar operand : node->operands) {
        if (is_float_comparison(operand))
          (is_continuous_select(node) ? continuous : discontinuous).insert(operand);
      }
      if (nodes_.contains(node)) propagate(node, NodeSensitivity(nodes_.at(node)));
    }
  }

  void propagate(Scalar node, NodeSensitivity sensitivity) {
    if (node.is(kContract)) return propagate_contraction(node, sensitivity);
    sensitive_nodes.insert(node);
    if (node.is(kAttention)) return;
    if (node.is(kLoad)) {
      TensorSensitivity of_tensor{.is_aggregated = sensitivity.is_aggregated};
      for (const auto [axis, index] : std::views::enumerate(node->syms)) {
        of_tensor.resolved[axis] =
            index.indices().empty() || depends_on_any(index, sensitivity.resolved);
      }
      return mark_tensor(Tensor(node->tensor), of_tensor);
    }
    // The square of a sum counts too, as in the variance E[x^2] - E[x]^2.
    sensitivity.is_aggregated |= facts_.at(node).is_sum_of_squares;
    if (node.is(kReduce) && !sensitivity.is_aggregated) {
      sensitivity.resolved = merge_index_sets(sensitivity.resolved, to_index_set(node->syms));
    }
    for (const Scalar operand : node->operands) mark_node(operand, sensitivity);
  }

  // A norm over a convolution's spatial axes, as in GroupNorm, is at the scale of its largest
  // value, and so is insensitive to a tile-relative error.
  void propagate_contraction(Scalar node, const NodeSensitivity& sensitivity) {
    const IndexSet k_indices = to_index_set(node->syms);
    const auto has_resolved_window = [&](Scalar load) {
      return std::ranges::any_of(load->syms, [&](Sym coordinate) {
        return load != node.operand(1) && depends_on_any(coordinate, k_indices) &&
               depends_on_any(coordinate, sensitivity.resolved);
      });
    };
    if (!sensitivity.is_aggregated ||
        std::ranges::any_of(find_nodes(kLoad, node), has_resolved_window)) {
      sensitive_nodes.insert(node);
    }
    const auto is_designed = [](Scalar x) { return classify_filter(x) == FilterKind::kDesigned; };
    if (!transparent_.contains(node) && std::ranges::none_of(node->operands, is_designed)) return;
    for (const Scalar operand : node->operands) mark_node(operand, {operand->indices});
  }

  ErrorKind kind_;
  NodeSet transparent_;
  FactTable facts_;
  ValueMap<std::vector<Value>> sources_;
  ValueMap<TensorSensitivity> tensors_;
  std::vector<Value> pending_;
  std::unordered_map<Scalar, NodeSensitivity, Hash> nodes_;  // of the kernel that is being visited
};

}  // namespace

NodeSet find_sensitive_nodes(Module& module, ErrorKind kind) {
  return SensitivityAnalysis(module, kind).sensitive_nodes;
}

void assign_precision(Module& module, const PassContext& context) {
  if (context.options.precision == Precision::kHighest) return;
  std::vector<std::pair<Map*, Scalar>> convolutions;
  edit_maps(module, [&](Map& map, Tensor /*result*/) {
    for (const Scalar node : find_nodes(kContract, map.body)) {
      // Only a convolution, which has several K indices, has a faster algorithm.
      if (node.dtype() == DType::kF32 && node->syms.size() > 1 &&
          classify_filter(node.operand(1)) == FilterKind::kLearned) {
        convolutions.emplace_back(&map, node);
      }
    }
  });
  if (convolutions.empty()) return;
  const NodeSet nearest = find_sensitive_nodes(module, ErrorKind::kTileRelative);
  const NodeSet second_nearest =
      SensitivityAnalysis(module, ErrorKind::kTileRelative, nearest).sensitive_nodes;
  for (const auto [map, node] : convolutions) {
    if (nearest.contains(node)) continue;
    ScalarNode relaxed = *node;
    relaxed.contraction.precision = second_nearest.contains(node)
                                        ? Contraction::Precision::kSmallTiles
                                        : Contraction::Precision::kHigh;
    map->body = replace(map->body, node, make(relaxed));
  }
}

}  // namespace lithe::passes
