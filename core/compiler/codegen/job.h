// The generators. Each turns a part of a kernel into a job of independent work items, following the
// schedule that target/ selects for it.
#pragma once

#include <functional>
#include <ranges>
#include <vector>

#include "core/compiler/codegen/emitter.h"
#include "core/compiler/ir/edit.h"
#include "core/compiler/target/gemm_schedule.h"

namespace lithe::codegen {

struct Job {
  int lane_count;
  Shape work_item_shape;
  Sym flops;
  Sym bytes;
  std::vector<Tensor> scratch_buffers;  // for each thread
  std::function<void(Emitter&, Index work_item)> emit;
  Sym has_work = 1;   // if 0, there are no work items, whatever their shape
  Sym condition = 1;  // under which the job runs
  Tensor result;      // the one buffer of the kernel that it writes; null for the first

  [[nodiscard]] Sym work_item_count() const { return count_elements(work_item_shape) * has_work; }
};

Job make_loop_nest_job(const Stage& stage, const Target& target);
// For a stage that contains a kContract, or a kAttention.
Job make_gemm_job(const Stage& stage, const Target& target, target::GemmKind kind);
Job make_attention_job(const Stage& stage, const Target& target, target::GemmKind kind);
Job make_prefix_job(const Prefix& prefix, Tensor result, const Target& target);
// Applies the updates to a result that already contains the base.
Job make_scatter_job(const Scatter& scatter, Tensor result, const Target& target);

// Computes the index in `shape` of a row-major offset.
inline Indices emit_unflatten(Emitter& e, Sym offset, const Shape& shape) {
  Indices index = unflatten(offset, shape);
  for (auto [digit, extent] : std::views::zip(index, shape)) digit = e.let(digit, extent);
  return index;
}

// Adds `step`, which is 0 or 1, to an index in `shape`, without dividing.
inline Indices emit_increment(Emitter& e, Indices index, const Shape& shape, Sym step) {
  for (std::size_t axis = index.size(); axis-- > 1;) {
    if (shape[axis] == 1) continue;
    const Sym next = index[axis] + step;
    step = e.let(equal(next, shape[axis]), 2);
    index[axis] = e.let(next - step * shape[axis], shape[axis]);
  }
  if (!index.empty()) index[0] = index[0] + step;
  return index;
}

}  // namespace lithe::codegen
