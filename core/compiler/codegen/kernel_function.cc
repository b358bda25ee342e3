#include "core/compiler/codegen/kernel_function.h"

#include <algorithm>
#include <ranges>

#include "core/compiler/codegen/job.h"

namespace lithe::codegen {
namespace {

using target::GemmKind;

// Unflattens the first work item's index, and increments it for the others.
void emit_work_items(Emitter& e, const Job& job, const LoopRange& range) {
  const auto to_scalars = [](Index index) {
    return Scalars(std::from_range,
                   index | std::views::transform([](Sym x) { return integer(x); }));
  };
  e.loop(range, to_scalars(unflatten(range.begin, job.work_item_shape)), Emitter::Carried::kScalars,
         [&](Sym /*offset*/, const Scalars& carried) {
           Indices work_item;
           for (const auto [digit, extent] : std::views::zip(carried, job.work_item_shape)) {
             work_item.push_back(e.let(read_index(digit, extent), extent));
           }
           job.emit(e, work_item);
           return to_scalars(emit_increment(e, work_item, job.work_item_shape, 1));
         });
}

Job make_general_job(const Stage& stage, const Target& target) {
  if (!has_contraction(stage.store.value)) return make_loop_nest_job(stage, target);
  return make_gemm_job(stage, target, GemmKind::kGeneral);
}

// For a contraction, a skinny job and a general one, whose conditions exclude each other.
std::vector<Job> make_stage_jobs(const Stage& stage, const Target& target) {
  if (!has_contraction(stage.store.value)) return {make_loop_nest_job(stage, target)};
  const bool is_attention = contains_op(ScalarOp::kAttention, stage.store.value);
  const auto make_job = is_attention ? make_attention_job : make_gemm_job;
  std::vector jobs{make_job(stage, target, GemmKind::kSkinny),
                   make_job(stage, target, GemmKind::kGeneral)};
  jobs[1].condition = logical_not(jobs[0].condition);
  std::erase_if(jobs, [](const Job& job) { return job.condition == 0; });
  return jobs;
}

// A work item is one row tile, for which each stage runs all of its own work items.
Job make_parallel_tiles_job(const StageList& list, const Target& target) {
  std::vector<Job> stage_jobs;
  Job job{.work_item_shape = list.tile_counts};
  const auto sum_over_tiles = [&](Sym cost) {
    const Indices first_tile(list.tile_indices.size());
    return substitute(cost, list.tile_indices, first_tile) * job.work_item_count();
  };
  for (const Stage& stage : list.stages) {
    const Job& stage_job = stage_jobs.emplace_back(make_general_job(stage, target));
    job.lane_count = stage_job.lane_count;
    job.flops = job.flops + sum_over_tiles(stage_job.flops);
    job.bytes = job.bytes + sum_over_tiles(stage_job.bytes) / std::ssize(list.stages);
    job.scratch_buffers.append_range(stage_job.scratch_buffers);
    if (&stage != &list.stages.back()) job.scratch_buffers.push_back(stage.store.buffer);
  }
  job.emit = [stage_jobs, tile_indices = list.tile_indices](Emitter& e, Index tile) {
    for (const auto [atom, index] : std::views::zip(tile_indices, tile))
      e.bind(atom, e.value(index));
    for (const Job& stage_job : stage_jobs)
      emit_work_items(e, stage_job, stage_job.work_item_count());
  };
  return job;
}

// The row tiles that the kernel's function iterates over, running all of its jobs for each one.
const StageList* find_sequential_tiles(const Kernel& kernel) {
  const auto* list = std::get_if<StageList>(&kernel.body);
  const bool is_sequential = list != nullptr && list->stages.size() > 1 &&
                             std::ranges::contains(kernel.buffers, list->stages[0].store.buffer);
  return is_sequential ? list : nullptr;
}

std::vector<Job> make_jobs(const Kernel& kernel, const Target& target) {
  const Tensor result = kernel.buffers[0];
  if (const auto* prefix = std::get_if<Prefix>(&kernel.body)) {
    return {make_prefix_job(*prefix, result, target)};
  }
  if (const auto* scatter = std::get_if<Scatter>(&kernel.body)) {
    const Map& base = scatter->base;
    if (base.body.is(ScalarOp::kLoad) && Tensor(base.body->tensor) == result) {
      return {make_scatter_job(*scatter, result, target)};
    }
    const Stage copy{base.indices, 0, {result, flatten_loop_indices(base.indices), base.body}};
    return {make_general_job(copy, target), make_scatter_job(*scatter, result, target)};
  }
  const auto& list = std::get<StageList>(kernel.body);
  if (list.stages.size() > 1 && find_sequential_tiles(kernel) == nullptr) {
    return {make_parallel_tiles_job(list, target)};
  }
  std::vector<Job> jobs;
  for (const Stage& stage : list.stages) {
    for (Job& job : make_stage_jobs(stage, target)) {
      job.result = stage.store.buffer;
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

// The byte offset of each scratch buffer, and then the total size.
std::vector<Sym> compute_scratch_offsets(const Job& job) {
  std::vector<Sym> offsets{0};
  for (const Tensor buffer : job.scratch_buffers) {
    const Sym size_bytes = buffer.shape()[0] * get_byte_width(buffer.dtype());
    offsets.push_back(offsets.back() + ceil_div(size_bytes, kAlignmentBytes) * kAlignmentBytes);
  }
  return offsets;
}

void bind_integers(Emitter& e, Index atoms, const Arguments& arguments) {
  for (const auto [atom, value] : std::views::zip(atoms, arguments.integers)) e.bind(atom, value);
}

Reg define_task(VectorBuilder& builder, const Kernel& kernel, Index tile_indices, const Job& job) {
  const Tensor result = job.result ? job.result : kernel.buffers[0];
  const auto emit_body = [&](const Arguments& arguments) {
    Emitter e(builder, job.lane_count);
    bind_integers(e, join({kernel.integers, tile_indices}), arguments);
    for (const auto [buffer, base] : std::views::zip(kernel.buffers, arguments.buffers)) {
      e.bind(buffer, base, buffer == result ? Access::kWritable : Access::kReadOnly);
    }
    const Memory scratch{arguments.scratch, DType::kU8, Access::kWritable};
    for (const auto [buffer, offset] :
         std::views::zip(job.scratch_buffers, compute_scratch_offsets(job))) {
      e.bind(buffer, builder.offset(scratch, e.value(offset)).base, Access::kWritable);
    }
    const Sym limit = Range().high;
    const Sym begin = e.make_bound_index(arguments.begin, limit);
    emit_work_items(e, job, {begin, e.make_bound_index(arguments.end, limit), limit});
  };
  return builder.define_task(kernel.buffers.size(), kernel.integers.size(), tile_indices.size(),
                             emit_body);
}

}  // namespace

void define_kernel(VectorBuilder& builder, const Kernel& kernel, std::size_t kernel_index) {
  const std::vector<Job> jobs = make_jobs(kernel, builder.target());
  const StageList* tiles = find_sequential_tiles(kernel);
  const Indices tile_indices = tiles == nullptr ? Indices() : tiles->tile_indices;
  const Shape tile_counts = tiles == nullptr ? Shape() : tiles->tile_counts;
  Regs tasks;
  for (const Job& job : jobs) tasks.push_back(define_task(builder, kernel, tile_indices, job));
  builder.define_kernel(kernel_index, kernel.integers.size(), [&](const Arguments& arguments) {
    Emitter e(builder, jobs[0].lane_count);
    bind_integers(e, kernel.integers, arguments);
    e.loop(count_elements(tile_counts), [&](Sym tile) {
      Regs tile_values;
      for (const auto [atom, index] : std::views::zip(tile_indices, unflatten(tile, tile_counts))) {
        e.bind(atom, tile_values.emplace_back(e.value(index)));
      }
      for (const auto [job, task] : std::views::zip(jobs, tasks)) {
        e.when(job.condition, [&] {
          builder.run_job(
              task, tile_values,
              {e.value(job.work_item_count()), e.value(compute_scratch_offsets(job).back()),
               e.value(job.flops), e.value(job.bytes)});
        });
      }
    });
  });
}

}  // namespace lithe::codegen
