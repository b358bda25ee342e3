// Matmul and convolution, without im2col. A work item is an MC x NR block of the result. For each K
// block, its tiles add to accumulators in scratch memory, which stays in L1. The epilogue then runs
// on those.

#include <algorithm>

#include "core/compiler/codegen/job.h"
#include "core/compiler/codegen/weight_packing.h"
#include "core/compiler/ir/loops.h"
#include "core/compiler/ir/low_precision.h"
#include "core/compiler/target/loop_schedule.h"

namespace lithe::codegen {
namespace {

using target::GemmKind;
using target::GemmSchedule;
using target::RhsStaging;

// A tile consumes a cache line of rhs in 6 cycles, and memory delivers one in 8 to 20. So up to
// this many tiles of a row block each prefetch a part of the next panel.
constexpr int kMaxPrefetchPartCount = 4;

// A K block takes about 10 us.
constexpr int kMaxUnpolledKBlockCount = 256;

// A contraction's operands and loop indices, by their role in the GEMM.
struct GemmOperands {
  Scalar lhs;
  Scalar rhs;
  Indices batch;
  Indices m;
  Sym n;
  Indices k;
};

// A cast of a load, as the load of the int32 that contains its whole K group.
Scalar load_k_group(Scalar operand, Sym group_index) {
  ScalarNode load = *operand.operand(0);
  load.dtype = DType::kI32;
  load.syms = {substitute(load.syms[0], group_index, 0) / get_extent(group_index)};
  return make(load);
}

GemmOperands get_gemm_operands(const Stage& stage, Scalar contraction) {
  const Indices indices = get_loop_indices(stage.indices);
  GemmOperands operands{.lhs = contraction.operand(0),
                        .rhs = contraction.operand(1),
                        .n = indices.back(),
                        .k = contraction->syms};
  if (contraction->contraction.k_group > 1) {
    operands.lhs = load_k_group(operands.lhs, operands.k.back());
    operands.rhs = load_k_group(operands.rhs, operands.k.back());
    operands.k.pop_back();
  }
  for (const Sym index : std::span(indices).first(indices.size() - 1)) {
    (operands.rhs.depends_on(index) ? operands.batch : operands.m).push_back(index);
  }
  return operands;
}

target::GemmProblem describe_problem(const GemmOperands& operands, const Store& store,
                                     Scalar contraction) {
  Indices merged_rows = operands.m;
  Scalars addresses{operands.lhs, integer(store.address)};
  merge_indices(merged_rows, addresses);
  const DType accumulator_type = get_compute_type(contraction.dtype());
  const Scalar accumulator = cast(make_buffer(accumulator_type)[{0}], contraction.dtype());
  return {.contraction = contraction->contraction,
          .accumulator_type = contraction.dtype(),
          .batch = get_extents(operands.batch),
          .m = get_extents(operands.m),
          .n = get_extent(operands.n),
          .k = get_extents(operands.k),
          .has_linear_rows = merged_rows.size() <= 1,
          .has_uniform_k_offsets = has_uniform_k_offsets(operands.lhs, operands.k),
          .rhs_node_count = collect_scalars(operands.rhs).size(),
          .epilogue_node_count =
              collect_scalars(replace(store.value, contraction, accumulator)).size()};
}

class GemmGenerator {
 public:
  GemmGenerator(const Stage& stage, const Target& target, GemmKind kind)
      : contraction_(find_nodes(ScalarOp::kContract, stage.store.value)[0]),
        store_(stage.store),
        operands_(get_gemm_operands(stage, contraction_)),
        schedule_(
            select_gemm_schedule(describe_problem(operands_, store_, contraction_), target, kind)),
        accumulators_(
            make_buffer(get_compute_type(contraction_.dtype()), schedule_.mc * schedule_.nr())) {
    if (schedule_.batches_outer_rows) {
      operands_.m = {operands_.m.back()};
      operands_.batch = get_loop_indices(stage.indices);
      std::erase_if(operands_.batch,
                    [&](Sym x) { return x == operands_.m[0] || x == operands_.n; });
    }
    Scalars lhs{operands_.lhs};
    lhs_rows_ = operands_.m;
    merge_indices(lhs_rows_, lhs);
    operands_.lhs = lhs[0];

    const Indices inner_k = slice(operands_.k, schedule_.k_split_axis + 1, operands_.k.size());
    Sym step_count = schedule_.kc * count_elements(get_extents(inner_k));
    if (schedule_.rhs_staging == RhsStaging::kSplitSaturatingSteps) {
      step_count = 2 * step_count;
      lhs_offsets_ = make_buffer(DType::kI64, step_count);
    }
    if (schedule_.rhs_staging != RhsStaging::kNone) {
      staged_rhs_ = make_buffer(accumulators_.dtype(), step_count * schedule_.nr());
    }
  }

  [[nodiscard]] Job make_job() const {
    const Sym batch_count = count_elements(get_extents(operands_.batch));
    const Sym k = count_elements(get_extents(contraction_->syms));
    const Sym output_count = batch_count * m() * n();
    const Sym input_count = batch_count * (m() * get_extent(contraction_->syms.back()) + k * n());
    std::vector scratch_buffers{accumulators_, staged_rhs_, lhs_offsets_};
    std::erase(scratch_buffers, Tensor());
    return {.lane_count = schedule_.lane_count,
            .work_item_shape =
                join({get_extents(operands_.batch), {row_block_count(), ceil_div(n(), nr())}}),
            .flops = output_count * k * 2,
            .bytes = (input_count + output_count) * get_byte_width(contraction_.dtype()),
            .scratch_buffers = scratch_buffers,
            .emit = [self = *this](Emitter& e, Index work_item) { self.emit(e, work_item); },
            .condition = schedule_.condition};
  }

 private:
  struct ResultBlock {
    Indices batch;
    Sym first_row;
    Sym row_count;
    Sym column_tile;
  };

  [[nodiscard]] Sym m() const { return count_elements(get_extents(operands_.m)); }
  [[nodiscard]] Sym n() const { return get_extent(operands_.n); }
  [[nodiscard]] int mr() const { return schedule_.tile.mr; }
  [[nodiscard]] int nr() const { return schedule_.nr(); }
  [[nodiscard]] int nr_vectors() const { return schedule_.tile.nr_vectors; }
  [[nodiscard]] Sym row_block_count() const { return ceil_div(m(), schedule_.mc); }
  [[nodiscard]] Sym k_block_count() const { return count_elements(schedule_.k_block_counts); }

  void emit(Emitter& e, Index work_item) const {
    const int mc = schedule_.mc;
    const std::size_t batch_rank = operands_.batch.size();
    // With row blocks of equal size, each thread keeps the same rows in its cache across kernels.
    const Sym block_size = e.let(ceil_div(ceil_div(m(), mr()), row_block_count()) * mr(), mc + 1);
    const Sym first_row = work_item[batch_rank] * block_size;
    const ResultBlock block{slice(work_item, 0, batch_rank), first_row,
                            e.let(min(m() - first_row, block_size), mc + 1), work_item.back()};
    if (k_block_count() != 1) {
      // The last tile may extend 3 rows past the block.
      e.loop(min(block.row_count + 3, mc) * nr_vectors(), [&](Sym vector) {
        e.store(
            {accumulators_, vector * e.lane_count() + e.lane(), literal(accumulators_.dtype(), 0)});
      });
    }
    e.loop(k_block_count(), [&](Sym k_block) {
      if (less(kMaxUnpolledKBlockCount, k_block_count()) != 0)
        e.add_work(block.row_count * schedule_.kc);
      emit_k_block(e, block, k_block);
    });
    if (!schedule_.fuses_epilogue) emit_epilogue(e, block);
  }

  void emit_k_block(Emitter& e, const ResultBlock& block, Sym k_block) const {
    const std::size_t split_axis = schedule_.k_split_axis;
    const Indices block_index = emit_unflatten(e, k_block, schedule_.k_block_counts);
    Tile tile{.microkernel = schedule_.microkernel};
    for (const Sym k : std::span(operands_.k).subspan(split_axis)) {
      tile.k_loops.push_back({k, get_extent(k)});
    }
    LoopRange& split = tile.k_loops[0].range;
    const Sym first_step = block_index.back() * schedule_.kc;
    split = {first_step, min(first_step + schedule_.kc, split.end), split.extent};

    const Indices outer = join({operands_.batch, slice(operands_.k, 0, split_axis)});
    const Indices outer_values = join({block.batch, slice(block_index, 0, split_axis)});
    const Scalar rhs = substitute(operands_.rhs, outer, outer_values);
    const Sym n_vectors = ceil_div(n(), e.lane_count());
    for (int v = 0; v < nr_vectors(); ++v) {
      // A last tile that extends past N repeats its last vector.
      Sym vector = block.column_tile * nr_vectors() + v;
      if (n_vectors % nr_vectors() != 0) vector = e.let(min(vector, n_vectors - 1), n_vectors);
      tile.rhs.push_back(substitute(rhs, operands_.n, vector * e.lane_count() + e.lane()));
    }
    Scalar lhs = substitute(operands_.lhs, outer, outer_values);
    if (schedule_.rhs_staging == RhsStaging::kSplitSaturatingSteps) {
      lhs = split_saturating_steps(e, tile, lhs, staged_rhs_, lhs_offsets_);
    } else if (schedule_.rhs_staging == RhsStaging::kDecode) {
      stage_decoded_rhs(e, tile, staged_rhs_);
    }
    for_each_tile(e, block.row_count, mr(), [&](const TileRows& rows) {
      tile.lhs = load_lhs_rows(e, block, rows, lhs);
      if (schedule_.prefetches_rhs) {
        tile.prefetches =
            make_prefetches(e, block, k_block, rhs, tile.k_loops, ceil_div(rows.first, mr()));
      }
      const Scalars accumulators = emit_microkernel(e, tile, accumulators_.dtype());
      if (schedule_.fuses_epilogue) return emit_fused_epilogue(e, block, rows, accumulators);
      store_vectors(e, accumulators, accumulators_, rows.first * nr_vectors(),
                    k_block_count() == 1 ? StoreMode::kOverwrite : StoreMode::kAccumulate);
    });
  }

  // Unflattens the first row's index, and increments it for the others.
  [[nodiscard]] Scalars load_lhs_rows(Emitter& e, const ResultBlock& block, const TileRows& rows,
                                      Scalar lhs) const {
    const Shape shape = get_extents(lhs_rows_);
    Indices row = emit_unflatten(e, block.first_row + rows.first, shape);
    Scalars loads{substitute(lhs, lhs_rows_, row)};
    for (int i = 1; i < rows.count; ++i) {
      row = emit_increment(e, row, shape, less_equal(rows.first + i, rows.last));
      loads.push_back(substitute(lhs, lhs_rows_, row));
    }
    return loads;
  }

  // Loads of the rhs of the next K block or, after the last one, of the next column tile. Each tile
  // prefetches its part of at most two panels.
  [[nodiscard]] Scalars make_prefetches(Emitter& e, const ResultBlock& block, Sym k_block,
                                        Scalar rhs, std::span<const KLoop> k_loops,
                                        Sym tile_index) const {
    const Scalars loads = find_nodes(ScalarOp::kLoad, rhs);
    const auto weights = std::ranges::find_if(loads, [&](Scalar load) {
      return load.depends_on(operands_.n) && load.depends_on(k_loops.front().index) &&
             load.depends_on(k_loops.back().index);
    });
    if (weights == loads.end()) return {};
    const Sym address = (*weights)->syms[0];
    const Sym current = substitute(address, operands_.n, block.column_tile * nr());
    Sym block_start = current;
    for (const KLoop& loop : k_loops)
      block_start = substitute(block_start, loop.index, loop.range.begin);
    const Sym panel_stride =
        substitute(address, operands_.n, kPanelColumnCount) - substitute(address, operands_.n, 0);
    const Sym block_stride = get_stride(address, k_loops[0].index).value_or(0) * schedule_.kc;
    const std::int64_t panel_count = std::max<std::int64_t>(nr() / kPanelColumnCount, 1);
    const Sym next_block_offset = select(less(k_block + 1, k_block_count()), block_stride,
                                         panel_count * panel_stride - k_block * block_stride);

    const std::int64_t panels_per_tile = std::min<std::int64_t>(panel_count, 2);
    const Sym tiles_per_panel = ceil_div(block.row_count, mr()) * panels_per_tile / panel_count;
    const Sym part_count =
        e.let(clamp(tiles_per_panel, 1, kMaxPrefetchPartCount), kMaxPrefetchPartCount + 1);
    const Sym prefetch_stride =
        e.let(ceil_div(kPanelColumnCount, part_count), kPanelColumnCount + 1);
    const Sym part_offset =
        tile_index % part_count * (block_stride / kPanelColumnCount) * prefetch_stride;
    Scalars prefetches;
    for (std::int64_t i = 0; i < panels_per_tile; ++i) {
      const Sym panel = tile_index / part_count * panels_per_tile + i;
      const Sym distance =
          less(panel, panel_count) * (next_block_offset + panel * panel_stride + part_offset);
      ScalarNode load = **weights;
      load.syms = {block_start + e.let(distance, kMaxExtent) +
                   (current - block_start) / kPanelColumnCount * prefetch_stride};
      prefetches.push_back(make(load));
    }
    return prefetches;
  }

  // The batch and M indices of a row of the block.
  [[nodiscard]] Indices get_row_indices(Emitter& e, const ResultBlock& block, Sym row) const {
    return join(
        {block.batch, unflatten(e.let(block.first_row + row, m()), get_extents(operands_.m))});
  }

  [[nodiscard]] Store make_result_store(const ResultBlock& block, Index row_indices, Sym column,
                                        Scalar accumulator) const {
    const Indices from = join({operands_.batch, operands_.m, {operands_.n}});
    const Indices to = join({row_indices, {block.column_tile * nr() + column}});
    const Scalar value =
        replace(store_.value, contraction_, cast(accumulator, contraction_.dtype()));
    return {store_.buffer, substitute(store_.address, from, to), substitute(value, from, to)};
  }

  void emit_fused_epilogue(Emitter& e, const ResultBlock& block, const TileRows& rows,
                           const Scalars& accumulators) const {
    Stores stores;
    for (int row = 0; row < rows.count; ++row) {
      const Indices row_indices = get_row_indices(e, block, rows[row]);
      for (int v = 0; v < nr_vectors(); ++v) {
        stores.push_back(make_result_store(block, row_indices, v * e.lane_count() + e.lane(),
                                           accumulators[stores.size()]));
      }
    }
    e.store(stores);
  }

  void emit_epilogue(Emitter& e, const ResultBlock& block) const {
    const Sym remaining = n() - block.column_tile * nr();
    const Sym column_count = n() % nr() == 0 ? nr() : e.let(min(remaining, nr()), nr() + 1);
    const auto emit_rows = [&](Sym first_row, int row_count) {
      std::vector<Indices> rows(row_count);
      for (int i = 0; i < row_count; ++i) rows[i] = get_row_indices(e, block, first_row + i);
      const auto emit_vector = [&](Sym column) {
        Stores stores;
        for (const auto [i, row] : std::views::enumerate(rows)) {
          stores.push_back(make_result_store(block, row, column,
                                             accumulators_[{(first_row + i) * nr() + column}]));
        }
        e.store(stores);
      };
      e.vector_loop(column_count, emit_vector, n());
    };
    int interleave_count = target::select_interleave_count(store_.value);
    if (interleave_count > schedule_.mc) interleave_count = 1;
    e.loop(block.row_count / interleave_count,
           [&](Sym group) { emit_rows(group * interleave_count, interleave_count); });
    e.loop(block.row_count % interleave_count,
           [&](Sym i) { emit_rows(block.row_count - 1 - i, 1); });
  }

  Scalar contraction_;
  Store store_;
  GemmOperands operands_;
  GemmSchedule schedule_;
  Indices lhs_rows_;  // the M indices of the lhs, merged wherever its address allows
  Tensor accumulators_;
  // Null unless the schedule's RhsStaging needs them.
  Tensor staged_rhs_;
  Tensor lhs_offsets_;
};

}  // namespace

Job make_gemm_job(const Stage& stage, const Target& target, GemmKind kind) {
  return GemmGenerator(stage, target, kind).make_job();
}

}  // namespace lithe::codegen
