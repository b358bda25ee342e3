#include "core/compiler/ir/cost.h"

#include <algorithm>
#include <ranges>

#include "core/compiler/ir/edit.h"

namespace lithe::ir {
namespace {

constexpr double kGatherCost = 8;
// A guard between two expressions becomes several basic blocks.
constexpr std::size_t kBranchNodeCount = 10;
// The maximum number of elements in one work item.
constexpr double kMaxSerialElementCount = 1 << 16;

struct ReductionWork {
  Indices indices;  // which identify the reduction, since inlining keeps them
  Sym term_count;   // the product of the dynamic extents of its loops and of those around it
};

std::vector<ReductionWork> measure_reductions(const Map& map) {
  struct Loop {
    std::size_t depth = 0;
    Sym trip_count = 1;
  };
  std::unordered_map<const Atom*, Loop> loops;
  const auto nest = [&](Loop outer, Index indices) {
    for (const Sym index : indices) {
      if (index.constant()) continue;
      const Sym extent = get_extent(index);
      outer = loops[index.atom()] = {outer.depth + 1,
                                     outer.trip_count * (extent.constant() ? 1 : extent)};
    }
    return outer;
  };
  std::vector<ReductionWork> reductions;
  const std::vector<Scalar> nodes = find_nodes(ScalarOp::kReduce, map.body);
  if (!nodes.empty()) nest({}, map.indices);
  for (const Scalar node : std::views::reverse(nodes)) {
    Loop innermost;
    for (const Atom* index : node->indices) {
      if (loops[index].depth > innermost.depth) innermost = loops[index];
    }
    reductions.push_back({node->syms, nest(innermost, node->syms).trip_count});
  }
  return reductions;
}

}  // namespace

MapCost estimate_cost(const Map& map) {
  // For each index, how many times the body of its loop runs.
  std::unordered_map<const Atom*, double> trip_counts;
  double element_count = 1;
  for (const Sym index : map.indices) {
    if (index.constant()) continue;
    element_count *= estimate_count(get_extents({&index, 1}));
    trip_counts[index.atom()] = element_count;
  }
  const std::optional<Sym> innermost = find_innermost_index(map);
  const std::vector<Scalar> nodes = collect_scalars(map.body);
  MapCost cost{.node_count = nodes.size()};
  for (const Scalar node : std::views::reverse(nodes)) {
    const auto loop =
        std::ranges::max_element(node->indices, {}, [&](auto* i) { return trip_counts[i]; });
    double count = loop == node->indices.end() ? 1 : trip_counts[*loop];
    double node_cost = get_traits(node->op).cost;
    if (node.is(ScalarOp::kGuard) && !node.operand(1).is(ScalarOp::kLiteral)) {
      cost.node_count += kBranchNodeCount;
    }
    if (binds_indices(node->op)) {
      const double length = estimate_count(get_extents(node->syms));
      cost.is_serial |= element_count / count > kMaxSerialElementCount ||
                        (count < element_count && length > kMaxSerialElementCount);
      for (const Sym index : node->syms) {
        count *= estimate_count(get_extents({&index, 1}));
        trip_counts[index.atom()] = count;
      }
    } else if (node.is(ScalarOp::kLoad) && loop != node->indices.end()) {
      const bool is_in_reduction = !std::ranges::contains(map.indices, Sym::of(**loop));
      const bool is_vector_load = !innermost || is_contiguous(node, *innermost) ||
                                  (is_in_reduction && is_contiguous(node, Sym::of(**loop)));
      if (!is_vector_load) node_cost = kGatherCost;
    }
    cost.instruction_count += count * node_cost;
  }
  return cost;
}

bool multiplies_reduction_work(const Map& producer, const Map& fused) {
  const std::vector<ReductionWork> original = measure_reductions(producer);
  if (original.empty()) return false;
  return std::ranges::any_of(measure_reductions(fused), [&](const ReductionWork& work) {
    const auto before = std::ranges::find(original, work.indices, &ReductionWork::indices);
    if (before == original.end() || work.term_count.constant()) return false;
    return before->term_count * work.term_count.terms()[0].coefficient % work.term_count != 0;
  });
}

Sym count_instructions(std::span<const Scalar> values) {
  Sym total = 1;
  std::unordered_map<const Atom*, Sym> trip_counts;
  const std::vector<Scalar> nodes = collect_nodes(values).scalars;
  for (const Scalar node : std::views::reverse(nodes)) {
    Sym count = 1;
    for (const Atom* index : node->indices) {
      if (trip_counts.contains(index)) count = count * trip_counts[index];
    }
    if (node.is(ScalarOp::kReduce) && node->indices.size() >= values[0]->indices.size()) {
      for (const Sym index : node->syms) trip_counts[index.atom()] = get_extent(index);
    }
    total = total + count * get_traits(node->op).cost;
  }
  return total;
}

}  // namespace lithe::ir
