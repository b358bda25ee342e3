// Fusion is inlining: a consumer's loads of a Map's result are replaced by that Map's body.

#include <algorithm>
#include <ranges>

#include "core/compiler/ir/cost.h"
#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/constant_analysis.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

using enum ScalarOp;

// Bounds the size of a kernel, and with it the time to fuse a long sequence of Maps.
constexpr std::size_t kMaxNodeCount = 256;
// The instructions for storing an element and loading it in another kernel.
constexpr double kRoundTripCost = 5;
// Calling a kernel costs as much as the round trips of this many elements.
constexpr double kKernelCallElementCount = 1024;

enum class Recomputation : std::uint8_t { kForbidden, kAllowed };

// Whether the Map reads each element of `source` only at the address of its own element.
bool reads_in_place(const Map& map, Tensor result, Tensor source) {
  if (count_elements(result.shape()) != count_elements(source.shape())) return false;
  return std::ranges::all_of(find_nodes(kLoad, map.body), [&](Scalar load) {
    return load->tensor != source.node() ||
           get_address(load) == flatten(map.indices, result.shape());
  });
}

bool is_elementwise(const Map& map) {
  return map.unrolled_count == 0 && std::ranges::none_of(collect_scalars(map.body), [](Scalar x) {
           return binds_indices(x->op) || x.is(kGuard);
         });
}

// For each contraction, and each Map that could join the epilogue of one, the contraction's index
// in the block. Of several the last is the root, since the Map's other inputs are ready by then.
ValueMap<std::ptrdiff_t> find_fusion_roots(const Block& block, Consumers& consumers) {
  ValueMap<std::ptrdiff_t> roots;
  for (const auto [index, statement] : std::views::enumerate(block.statements)) {
    const auto* map = std::get_if<Map>(&statement->operation);
    if (map == nullptr) continue;
    const Tensor result = statement->results[0];
    if (has_contraction(map->body)) roots[result] = index;
    if (!is_elementwise(*map)) continue;
    for (const Value source : get_operands(*statement)) {
      if (roots.contains(source) && consumers[source].size() == 1 &&
          reads_in_place(*map, result, source)) {
        const std::ptrdiff_t root = roots[source];
        roots[result] = std::max(roots[result], root);
      }
    }
  }
  return roots;
}

class Fuser {
 public:
  Fuser(Module& module, Recomputation recomputation)
      : consumers_(find_consumers(module)),
        constants_(analyze_constants(module)),
        allows_recomputation_(recomputation == Recomputation::kAllowed) {}

  // In reverse order, so that a sequence and its diamonds are fused into their last statement.
  void fuse(Block& block) {
    const std::unordered_set<Statement*> local(std::from_range, block.statements);
    if (!allows_recomputation_) roots_ = find_fusion_roots(block, consumers_);
    for (Statement* statement : std::views::reverse(block.statements)) {
      const auto* map = std::get_if<Map>(&statement->operation);
      if (map == nullptr || map->layout != Layout::kAny || has_contraction(map->body)) continue;
      const Tensor source = statement->results[0];
      const std::vector<Statement*> consumers = consumers_[source];
      // A function of the indices alone is repeated in every consumer.
      const bool is_generated = !contains_op(kLoad, map->body);
      if (!is_generated && (consumers.size() != 1 || !local.contains(consumers[0]))) continue;
      std::size_t fused_count = 0;
      for (Statement* consumer : consumers) {
        fused_count += consumer != nullptr && try_inline(*consumer, source) ? 1 : 0;
      }
      if (fused_count == 1 && !is_generated) transfer_operands(*statement, *consumers[0]);
    }
  }

 private:
  [[nodiscard]] bool can_inline(const Map& consumer, Tensor result, Tensor source) const {
    if (has_contraction(consumer.body) || consumer.unrolled_count > 0) return false;
    if (constants_.is_folded(source) && !constants_.is_folded(result)) return false;
    // The loop nest cannot hoist a reduction out of a guard.
    if (contains_op(kGuard, consumer.body) &&
        contains_op(kReduce, source.defined_by<Map>()->body)) {
      return false;
    }
    if (allows_recomputation_) return true;
    // A padded copy is fused only after its input has had the chance to become an epilogue.
    const bool is_padded_copy = consumer.layout != Layout::kAny && consumer.body.is(kGuard);
    return !is_padded_copy && !has_different_fusion_root(source, result);
  }

  bool try_inline(Statement& consumer, Tensor source) {
    Map* map = std::get_if<Map>(&consumer.operation);
    if (map == nullptr || !can_inline(*map, consumer.results[0], source)) return false;
    Map fused = *map;
    fused.body = inline_loads(map->body, [&](Tensor tensor) { return tensor == source; });
    const MapCost before = estimate_cost(*map);
    const MapCost after = estimate_cost(fused);
    double budget =
        before.instruction_count + estimate_cost(*source.defined_by<Map>()).instruction_count;
    if (allows_recomputation_) {
      budget += kRoundTripCost * (estimate_count(source.shape()) + kKernelCallElementCount);
    }
    if (after.instruction_count > budget || (after.is_serial && !before.is_serial) ||
        after.node_count > std::max(kMaxNodeCount, before.node_count) ||
        multiplies_reduction_work(*source.defined_by<Map>(), fused)) {
      return false;
    }
    *map = fused;
    inherit_origins(consumer, *source->statement);
    return true;
  }

  // In a sum of branches, each branch is the epilogue of its own contraction, whose inputs are then
  // still in cache.
  [[nodiscard]] bool has_different_fusion_root(Tensor source, Tensor result) const {
    return roots_.contains(source) && roots_.contains(result) &&
           roots_.at(source) != roots_.at(result);
  }

  void transfer_operands(Statement& from, Statement& to) {
    for (const Value operand : get_operands(from)) {
      std::vector<Statement*>& consumers = consumers_[operand];
      std::erase(consumers, &from);
      if (!std::ranges::contains(consumers, &to)) consumers.push_back(&to);
    }
  }

  Consumers consumers_;
  ValueMap<std::ptrdiff_t> roots_;
  ConstantAnalysis constants_;
  bool allows_recomputation_;
};

void fuse_maps(Module& module, Recomputation recomputation) {
  Fuser fuser(module, recomputation);
  for_each_block(module, [&](Block& block) { fuser.fuse(block); });
}

// Computes `result` in the loops of `source`, and redefines it as a view of that.
void fuse_epilogue(const Map& map, Tensor result, Tensor source) {
  Map fused = *source.defined_by<Map>();
  const Scalar accumulated = fused.body;
  const Scalar epilogue = get_element(map, reindex(fused.indices, source.shape(), result.shape()));
  fused.body = Rewriter({.before = [&](Scalar node) {
    return node->tensor == source.node() ? std::optional(accumulated) : std::nullopt;
  }})(epilogue);
  const Tensor stored = append_map(fused);
  inherit_origins(*stored->statement, *result->statement);
  inherit_origins(*stored->statement, *source->statement);
  redefine(result, [&](Index i) { return stored[reindex(i, result.shape(), stored.shape())]; });
}

}  // namespace

void fuse_elementwise(Module& module, const PassContext& /*context*/) {
  fuse_maps(module, Recomputation::kForbidden);
}

void fuse_with_recompute(Module& module, const PassContext& /*context*/) {
  fuse_maps(module, Recomputation::kAllowed);
}

void fuse_epilogues(Module& module, const PassContext& /*context*/) {
  Consumers consumers = find_consumers(module);
  std::unordered_map<const Statement*, const Block*> parents;
  for_each_block(module, [&](Block& block) {
    for (const Statement* statement : block.statements) parents[statement] = &block;
  });
  edit_maps(module, [&](Map& map, Tensor result) {
    if (map.body.is(kLoad) || !is_elementwise(map)) return;
    // The last candidate, since the Map's other inputs are ready by the time that it runs.
    for (const Value source : std::views::reverse(get_operands(*result->statement))) {
      const Map* producer = source.defined_by<Map>();
      if (producer != nullptr && has_contraction(producer->body) && consumers[source].size() == 1 &&
          parents[source->statement] == parents[result->statement] &&
          reads_in_place(map, result, source)) {
        return fuse_epilogue(Map(map), result, source);
      }
    }
  });
  inline_views(module);
}

}  // namespace lithe::passes
