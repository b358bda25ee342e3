// The loop nest of a stage without a contraction, including the reductions inside it.

#include <algorithm>

#include "core/compiler/codegen/interior.h"
#include "core/compiler/codegen/job.h"
#include "core/compiler/target/loop_schedule.h"

namespace lithe::codegen {
namespace {

using target::LoopSchedule;
using target::ScheduledLoop;

// Emits one work item.
class LoopNestGenerator {
 public:
  LoopNestGenerator(Emitter& e, const LoopSchedule& schedule, Index work_item)
      : e_(e), schedule_(schedule), work_item_(work_item) {}

  void emit_loops(const Stores& stores) {
    const std::size_t depth = step_origins_.size();
    if (depth == schedule_.loops.size()) return emit_stores(stores);
    e_.hoist(get_values(stores));

    const ScheduledLoop& loop = schedule_.loops[depth];
    const Sym extent = get_extent(loop.index);
    const bool peels_borders = loop.is_vectorized && loop.has_overlapping_tail &&
                               schedule_.transposed_operands.empty() && !schedule_.fallback;
    const std::optional<InteriorRange> interior =
        peels_borders ? find_interior_range(get_values(stores), loop.index) : std::nullopt;
    if (!interior) return emit_steps(stores, 0, extent);
    const Sym begin = e_.let(interior->begin, extent + 1);
    const Sym length = e_.let(interior->end - interior->begin, extent + 1);
    emit_steps(replace_values(stores, interior->values), begin, length);
    // The first work item of the row computes both borders, with scalars.
    e_.when(depth < work_item_.size() ? equal(work_item_[depth], 0) : 1, [&] {
      e_.loop({0, extent - length, extent}, [&](Sym i) {
        const Sym index = e_.let(i + less_equal(begin, i) * length, extent);
        e_.store(substitute_stores(stores, {loop.index}, {index}));
      });
    });
  }

 private:
  // Emits the inner loops for `copy_count` consecutive vectors or scalars of the current loop.
  void emit_step(const Stores& stores, Sym origin, Sym offset, int copy_count) {
    const ScheduledLoop& loop = schedule_.loops[step_origins_.size()];
    Stores copies;
    for (int copy = 0; copy < copy_count; ++copy) {
      const Sym within_step = loop.is_vectorized ? copy * e_.lane_count() + e_.lane() : copy;
      copies.append_range(substitute_stores(stores, {loop.index}, {origin + offset + within_step}));
    }
    step_origins_.push_back(origin + offset);
    emit_loops(copies);
    step_origins_.pop_back();
  }

  // Covers the work item's part of the `length` values of the current loop's index from `origin`.
  void emit_steps(const Stores& stores, Sym origin, Sym length) {
    const std::size_t depth = step_origins_.size();
    const ScheduledLoop& loop = schedule_.loops[depth];
    const std::int64_t step = schedule_.get_step(loop);
    const bool overlaps = loop.has_overlapping_tail && length % step != 0;
    const Sym full_step_count =
        overlaps ? ceil_div(length, step) * less_equal(step, length) : length / step;
    const auto emit_full_step = [&](Sym i) {
      const Sym offset =
          overlaps ? e_.let(min(i * step, length - step), length - step + 1) : i * step;
      if (loop.is_vectorized && stores.size() > schedule_.stores.size()) transpose_block(offset);
      emit_step(stores, origin, offset, loop.unroll_count);
    };

    Sym is_last_work_item = 1;
    if (depth < work_item_.size() && schedule_.work_item_shape[depth] != 1) {
      const std::int64_t step_count =
          depth + 1 == work_item_.size() ? schedule_.steps_per_work_item : 1;
      const Sym first = work_item_[depth] * step_count;
      const Sym end = step * step_count == 1 ? first + 1 : min(first + step_count, full_step_count);
      e_.loop({first, end, full_step_count}, emit_full_step);
      is_last_work_item = less(full_step_count, first + step_count);
    } else if (loop.is_vectorized && full_step_count.constant() &&
               target::folds_guards_when_unrolled(stores[0].value, loop.index, e_.lane_count())) {
      for (std::int64_t i = 0; i < full_step_count.offset(); ++i) emit_full_step(i);
    } else {
      e_.polling_loop(full_step_count, emit_full_step);
    }

    const Sym has_tail = overlaps ? less(length, step) : is_last_work_item;
    if (length % step == 0 || has_tail == 0) return;
    e_.when(has_tail, [&] {
      const std::int64_t width = step / loop.unroll_count;
      const Sym end = ceil_div(length, width);
      const bool needs_mask = loop.is_vectorized && length % width != 0;
      e_.loop({overlaps ? 0 : full_step_count * loop.unroll_count, end, end}, [&](Sym i) {
        e_.mask_lanes(needs_mask ? length - i * width : e_.lane_count(),
                      [&] { emit_step(stores, origin, i * width, 1); });
      });
    });
  }

  [[nodiscard]] Indices get_scheduled_indices() const {
    return {std::from_range, schedule_.loops | std::views::transform(&ScheduledLoop::index)};
  }

  // The sum of the tested values is not finite if any of them is not.
  void emit_stores_with_fallback(const Stores& stores, const target::Fallback& fallback) {
    Indices values = step_origins_;
    if (!values.empty() && schedule_.loops.back().is_vectorized)
      values.back() = values.back() + e_.lane();
    const Scalars tested = substitute(fallback.tested_values, get_scheduled_indices(), values);
    Scalar sum;
    e_.store(stores, [&](std::size_t index) {
      sum = e_.let(index == 0 ? tested[0] : sum + tested[index]);
      if (index + 1 < stores.size()) return;
      e_.when(e_.reduce_any_lane(~equal(sum - sum, 0)), [&] {
        const Shape shape = get_extents(fallback.indices);
        e_.loop(count_elements(shape), [&](Sym offset) {
          e_.store(substitute_stores({fallback.store},
                                     join({get_scheduled_indices(), fallback.indices}),
                                     join({values, emit_unflatten(e_, offset, shape)})));
        });
      });
    });
  }

  void emit_stores(const Stores& stores) {
    if (schedule_.fallback) return emit_stores_with_fallback(stores, *schedule_.fallback);
    if (e_.is_masked() || !schedule_.transposed_operands.empty()) return e_.store(stores);
    const Interior interior = find_interior(get_values(stores), e_.lane());
    e_.when(
        interior.condition, [&] { e_.store(replace_values(stores, interior.values)); },
        [&] { e_.store(stores); });
  }

  // Loads a square block of each transposed operand by columns, and caches its rows.
  void transpose_block(Sym first_column) {
    const Indices indices = get_scheduled_indices();
    const auto get_block_element = [&](Scalar operand, Sym row, Sym column) {
      const Indices outer =
          replace_at(step_origins_, step_origins_.size() - 1, step_origins_.back() + row);
      return substitute(operand, indices, join({outer, {first_column + column}}));
    };
    for (const Scalar operand : schedule_.transposed_operands) {
      Scalars columns;
      for (int column = 0; column < e_.lane_count(); ++column) {
        columns.push_back(get_block_element(operand, e_.lane(), column));
      }
      for (const auto [row, vector] : std::views::enumerate(e_.transpose(columns))) {
        e_.assume(get_block_element(operand, row, e_.lane()), vector);
      }
    }
  }

  Emitter& e_;
  const LoopSchedule& schedule_;
  Index work_item_;
  Indices step_origins_;  // for each enclosing loop, the first index of its current step
};

}  // namespace

Job make_loop_nest_job(const Stage& stage, const Target& target) {
  const LoopSchedule schedule = select_loop_schedule(stage, target);
  const Sym bytes_per_iteration =
      2 * std::ssize(schedule.stores) * get_byte_width(stage.store.buffer.dtype());
  return {.lane_count = schedule.lane_count,
          .work_item_shape = schedule.work_item_shape,
          .flops = schedule.iteration_count * schedule.instructions_per_iteration,
          .bytes = schedule.iteration_count * bytes_per_iteration,
          .emit =
              [schedule](Emitter& e, Index work_item) {
                LoopNestGenerator(e, schedule, work_item).emit_loops(schedule.stores);
              },
          .has_work = less(0, schedule.iteration_count)};
}

}  // namespace lithe::codegen
