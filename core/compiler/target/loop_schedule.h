// Selects the loop order, the vectorization, the unrolling and the work items of a stage that has
// no contraction.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/compiler/ir/kernel.h"
#include "core/compiler/target/target.h"

namespace lithe::target {

struct ScheduledLoop {
  ir::Sym index;
  int unroll_count = 1;
  bool is_vectorized = false;
  // Whether a partial last step moves back to overlap the previous one, instead of being masked.
  bool has_overlapping_tail = false;
};

// For a stage with a kFiniteOr. After the stores of one iteration, `store` runs for every value of
// `indices` unless all of `tested_values` are finite.
struct Fallback {
  std::vector<ir::Scalar> tested_values;  // one for each of the schedule's stores
  ir::Indices indices;                    // the stage's unrolled indices
  ir::Store store;
};

struct LoopSchedule {
  int lane_count;
  ir::Stores stores;                 // one for each value of the stage's unrolled indices
  std::vector<ScheduledLoop> loops;  // outermost first
  std::optional<Fallback> fallback;
  // The operands that are read in square blocks and transposed in registers.
  std::vector<ir::Scalar> transposed_operands;
  // A work item has one step of each of the first `work_item_shape.size()` loops, except that it
  // has `steps_per_work_item` of the last of them. It runs the remaining loops completely.
  ir::Shape work_item_shape;
  std::int64_t steps_per_work_item = 1;
  ir::Sym iteration_count;
  ir::Sym instructions_per_iteration;

  // The number of index values that one step of the loop covers.
  [[nodiscard]] std::int64_t get_step(const ScheduledLoop& loop) const {
    return loop.unroll_count * (loop.is_vectorized ? lane_count : 1);
  }
};

LoopSchedule select_loop_schedule(const ir::Stage& stage, const Target& target);

// Whether unrolling a short vectorized loop makes guards constant, as in a concatenation.
bool folds_guards_when_unrolled(ir::Scalar value, ir::Sym index, int lane_count);
// The number of vectors of `value` to compute interleaved, to hide the latency of its instructions.
int select_interleave_count(ir::Scalar value);

// Whether a reduction index is short enough to unroll, as that of a pooling window is.
bool is_window_index(ir::Sym index);
// The index of a kReduce to vectorize, if any is long enough.
std::optional<ir::Sym> select_vectorized_index(ir::Scalar reduction);
// The number of independent vector accumulators for each of `reduction_count` reductions that
// share a loop over `extent` elements.
std::size_t select_accumulator_count(ir::Sym extent, std::size_t reduction_count, int lane_count);

}  // namespace lithe::target
