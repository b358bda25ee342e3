#include "core/compiler/target/loop_schedule.h"

#include <algorithm>

#include "core/compiler/ir/cost.h"
#include "core/compiler/ir/edit.h"
#include "core/compiler/ir/loops.h"

namespace lithe::target {
namespace {

using namespace ir;
using enum ScalarOp;

// Splitting an index by a smaller divisor would leave an inner loop shorter than a vector.
constexpr std::int64_t kMinSplitDivisor = 8;
// A transposed block repeats the body once for each lane, except for the nodes that compute
// indices.
constexpr std::size_t kMaxTransposedNodeCount = 32;
constexpr std::int64_t kMaxUnrolledVectorCount = 8;
constexpr std::int64_t kMaxWindowExtent = 7;
// A reduction along a column reads this many vectors of each row, which the prefetcher can follow.
constexpr int kColumnVectorCount = 8;
// Each transcendental function keeps 3 values live, which leaves 4 of 16 registers for constants.
constexpr int kTranscendentalInterleaveCount = 4;
// Enough to cover the latency of an addition on two ports.
constexpr std::size_t kReductionAccumulatorCount = 4;

Scalar merge_reduction_indices(Scalar body) {
  return Rewriter({.build = [](ScalarNode node) {
    if (node.op == kReduce) merge_indices(node.syms, node.operands);
    return make(std::move(node));
  }})(body);
}

// If an operand is contiguous along an outer loop, moves that loop next to the innermost one.
void select_transposition(Scalar body, LoopSchedule& schedule) {
  Indices addresses;
  for (const Scalar load : find_nodes(kLoad, body)) addresses.append_range(load->syms);
  const std::size_t index_node_count = collect_nodes({}, addresses).scalars.size();
  if (collect_scalars(body).size() - index_node_count > kMaxTransposedNodeCount) return;
  std::vector<ScheduledLoop>& loops = schedule.loops;
  const Sym innermost = loops.back().index;
  const auto is_short = [&](Sym index) {
    return less(get_extent(index), schedule.lane_count) == 1;
  };
  for (auto loop = loops.begin(); loop != loops.end() - 1; ++loop) {
    if (is_short(loop->index) || is_short(innermost)) continue;
    // A guard is one operand, since its loads may be out of bounds without it.
    Rewriter({.before = [&](Scalar node) -> std::optional<Scalar> {
      if (!node.is(kLoad) && !node.is(kGuard)) return std::nullopt;
      if (node.depends_on(loop->index) && is_contiguous(node, loop->index) &&
          !is_contiguous(node, innermost)) {
        schedule.transposed_operands.push_back(node);
      }
      return node;
    }})(body);
    if (schedule.transposed_operands.empty()) continue;
    loop->unroll_count = schedule.lane_count;
    std::rotate(loop, loop + 1, loops.end() - 1);
    return;
  }
}

void select_vectorization(Scalar body, const Target& target, LoopSchedule& schedule) {
  if (schedule.loops.empty()) return;
  ScheduledLoop& innermost = schedule.loops.back();
  const Sym index = innermost.index;
  std::vector<Scalar> reductions = find_nodes(kReduce, body);
  std::erase_if(reductions, [&](Scalar node) { return !node.depends_on(index); });
  const auto is_row_reduction = [&](Scalar node) {
    const std::optional<Sym> reduced = select_vectorized_index(node);
    return reduced && !is_contiguous(node, index) && is_contiguous(node, *reduced);
  };
  if (std::ranges::any_of(reductions, is_row_reduction)) return;

  const Store& store = schedule.stores[0];
  innermost.is_vectorized =
      get_stride(store.address, index) == 1 && !store.condition.depends_on(index);
  if (schedule.stores.size() > 1 || schedule.fallback || !innermost.is_vectorized) return;
  if (reductions.empty()) {
    select_transposition(body, schedule);
    if (schedule.transposed_operands.empty())
      innermost.unroll_count = select_interleave_count(body);
  } else if (!std::ranges::all_of(reductions[0]->syms, is_window_index)) {
    const bool is_narrow = less(get_extent(index), kColumnVectorCount * schedule.lane_count) == 1;
    innermost.unroll_count = is_narrow ? 2 : kColumnVectorCount;
  } else if (schedule.loops.size() > 1) {
    // Adjacent windows overlap, so unrolling them shares their loads.
    schedule.loops[schedule.loops.size() - 2].unroll_count = target.register_count / 4;
  }
}

// On some CPUs a masked store takes as long as 12 plain ones, and each row would have one.
void select_overlapping_tails(Scalar body, LoopSchedule& schedule) {
  const std::span loops(schedule.loops);
  if (loops.size() < 2 || !loops.back().is_vectorized || loops.back().unroll_count > 1) return;
  const std::vector<const Atom*> atoms = collect_nodes(get_values(schedule.stores)).atoms;
  for (ScheduledLoop& loop : loops.last(schedule.transposed_operands.empty() ? 1 : 2)) {
    const auto needs_aligned_index = [&](const Atom* atom) {
      return is_division(*atom) && atom->operands[1].constant() &&
             Sym::of(*atom).depends_on(loop.index);
    };
    loop.has_overlapping_tail = std::ranges::none_of(atoms, needs_aligned_index) &&
                                !folds_guards_when_unrolled(body, loop.index, schedule.lane_count);
  }
}

void select_work_items(Scalar body, LoopSchedule& schedule) {
  const std::span loops(schedule.loops);
  // The loops inside a hoisted reduction stay in one work item, which computes it once.
  std::size_t max_parallel_count = loops.size();
  for (const Scalar node : find_nodes(kReduce, body)) {
    std::size_t depth = loops.size();
    while (depth > 0 && !node.depends_on(loops[depth - 1].index)) --depth;
    max_parallel_count = std::min(max_parallel_count, depth);
  }
  // The estimate of a difference of extents may be negative.
  double instructions = std::max(1.0, estimate(schedule.instructions_per_iteration));
  std::size_t parallel_count = loops.size();
  for (; parallel_count > 0; --parallel_count) {
    const Sym extent = get_extent(loops[parallel_count - 1].index);
    const bool is_small =
        extent.constant() && instructions * estimate(extent) < CostModel::kInstructionsPerWorkItem;
    if (parallel_count <= max_parallel_count && !is_small) break;
    instructions *= std::max(estimate(extent), 1.0);
  }
  for (const ScheduledLoop& loop : loops.first(parallel_count)) {
    const std::int64_t step = schedule.get_step(loop);
    if (&loop == &loops[parallel_count - 1]) {
      schedule.steps_per_work_item += static_cast<std::int64_t>(
          CostModel::kInstructionsPerWorkItem / (instructions * static_cast<double>(step)));
    }
    schedule.work_item_shape.push_back(
        ceil_div(get_extent(loop.index), step * schedule.steps_per_work_item));
  }
}

}  // namespace

LoopSchedule select_loop_schedule(const Stage& stage, const Target& target) {
  const Indices unrolled = get_loop_indices(slice(stage.indices, 0, stage.unrolled_count));
  Indices indices =
      get_loop_indices(slice(stage.indices, stage.unrolled_count, stage.indices.size()));
  std::vector<Scalar> roots{merge_reduction_indices(stage.store.value),
                            integer(stage.store.address), integer(stage.store.condition)};
  if (unrolled.empty()) split_indices(indices, roots, kMinSplitDivisor);
  merge_indices(indices, roots);
  Store store{stage.store.buffer, *roots[1].sym(), roots[0], *roots[2].sym()};

  LoopSchedule schedule{.lane_count = target.lane_count()};
  const std::vector<Scalar> finite_tests = find_nodes(kFiniteOr, store.value);
  if (!finite_tests.empty()) {
    const Scalar test = finite_tests[0];
    schedule.fallback = {.indices = unrolled, .store = store};
    schedule.fallback->store.value = replace(store.value, test, test.operand(1));
    store.value = replace(store.value, test, test.operand(0));
  }
  const Scalar body = store.value;
  const Shape unrolled_shape = get_extents(unrolled);
  for (std::int64_t copy = 0; copy < count_elements(unrolled_shape).offset(); ++copy) {
    const Indices values = unflatten(copy, unrolled_shape);
    schedule.stores.append_range(substitute_stores({store}, unrolled, values));
    if (!schedule.fallback) continue;
    schedule.fallback->tested_values.push_back(
        substitute(finite_tests[0].operand(0), unrolled, values));
  }
  for (const Sym index : indices) schedule.loops.push_back({index});
  schedule.iteration_count = count_elements(get_extents(indices));
  schedule.instructions_per_iteration = count_instructions(get_values(schedule.stores));
  select_vectorization(body, target, schedule);
  select_overlapping_tails(body, schedule);
  select_work_items(body, schedule);
  return schedule;
}

bool folds_guards_when_unrolled(Scalar value, Sym index, int lane_count) {
  const Sym extent = get_extent(index);
  const auto tests_index = [&](Scalar guard) { return guard->syms[0].depends_on(index); };
  return extent.constant() && extent.offset() <= kMaxUnrolledVectorCount * lane_count &&
         std::ranges::any_of(find_nodes(kGuard, value), tests_index);
}

int select_interleave_count(Scalar value) {
  const auto function_count = std::ranges::count_if(
      collect_scalars(value), [](Scalar x) { return is_transcendental(x->op); });
  const bool is_latency_bound = function_count == 1 && get_byte_width(value.dtype()) <= 4;
  return is_latency_bound ? kTranscendentalInterleaveCount : 1;
}

bool is_window_index(Sym index) {
  return get_extent(index).constant() && get_extent(index).offset() <= kMaxWindowExtent;
}

std::optional<Sym> select_vectorized_index(Scalar reduction) {
  std::optional<Sym> best;
  for (const Sym index : reduction->syms) {
    const bool is_better =
        !best || !is_contiguous(reduction, *best) || is_contiguous(reduction, index);
    if (!is_window_index(index) && is_better) best = index;
  }
  return best;
}

std::size_t select_accumulator_count(Sym extent, std::size_t reduction_count, int lane_count) {
  if (less(extent, 2 * kReductionAccumulatorCount * lane_count) == 1) return 1;
  return std::max<std::size_t>(kReductionAccumulatorCount / reduction_count, 1);
}

}  // namespace lithe::target
