#include "core/compiler/codegen/microkernel.h"

#include <ranges>

#include "core/compiler/target/gemm_schedule.h"

namespace lithe::codegen {
namespace {

using target::MicrokernelEmitter;

constexpr std::int64_t kMaxUnrolledKStepCount = 4;

Scalars emit_accumulation(Emitter& e, const Tile& tile, DType accumulator_type) {
  const std::size_t mr = tile.lhs.size();
  const std::size_t nr_vectors = tile.rhs.size();
  Scalars operands;
  for (const Scalar x : tile.lhs) operands.push_back(cast(x, accumulator_type));
  for (const Scalar x : tile.rhs) operands.push_back(cast(x, accumulator_type));
  operands.append_range(tile.prefetches);
  const auto accumulate = [&](const Scalars& values, Scalars accumulators) {
    for (const Scalar load : std::span(values).subspan(mr + nr_vectors)) e.prefetch(load);
    for (auto [i, accumulator] : std::views::enumerate(accumulators)) {
      const Scalar lhs = values[i / nr_vectors];
      const Scalar rhs = values[mr + i % nr_vectors];
      accumulator = tile.microkernel->emitter == MicrokernelEmitter::kMulAdd
                        ? mul_add(lhs, rhs, accumulator)
                        : e.accumulate(*tile.microkernel, accumulator, lhs, rhs);
    }
    return accumulators;
  };
  const Scalars zeros(mr * nr_vectors, literal(accumulator_type, 0));
  return emit_k_loops(e, tile.k_loops, operands, zeros, Emitter::Carried::kVectors, accumulate);
}

}  // namespace

void for_each_tile(Emitter& e, Sym row_count, int mr,
                   const std::function<void(const TileRows&)>& body) {
  const int remainder_mr = target::get_remainder_mr(mr);
  // Otherwise LLVM may keep another loop's constants in registers, and spill the accumulators.
  e.clobber_vector_registers();
  Sym full_tile_count = mr == remainder_mr ? 0 : row_count / mr;
  // With MR = 6, 6 + 1 and 6 + 2 rows are faster as 4 + 4, and 6 + 5 as 4 + 4 + 4.
  if (mr % remainder_mr != 0) {
    full_tile_count = max(full_tile_count - less((row_count % mr + 3) % 4, 2), 0);
  }
  e.loop(full_tile_count, [&](Sym tile) { body({tile * mr, mr, tile * mr + mr}); });
  const Sym covered = full_tile_count * mr;
  e.loop(ceil_div(row_count - covered, remainder_mr), [&](Sym tile) {
    const Sym first = covered + tile * remainder_mr;
    body({first, remainder_mr, remainder_mr == 1 ? first : row_count - 1});
  });
}

Scalars emit_k_loops(Emitter& e, std::span<const KLoop> loops, const Scalars& operands,
                     Scalars carried, Emitter::Carried kind, const KStep& step) {
  if (loops.empty()) return step(operands, carried);
  e.hoist(operands);
  const auto emit_iteration = [&](Sym k, const Scalars& current) {
    return emit_k_loops(e, loops.subspan(1), substitute(operands, loops[0].index, k), current, kind,
                        step);
  };
  const LoopRange& range = loops[0].range;
  const std::optional<std::int64_t> trip_count = (range.end - range.begin).constant();
  if (loops.size() > 1 || !trip_count || *trip_count > kMaxUnrolledKStepCount) {
    return e.loop(range, carried, kind, emit_iteration);
  }
  for (std::int64_t k = 0; k < *trip_count; ++k) carried = emit_iteration(range.begin + k, carried);
  return carried;
}

Scalars emit_microkernel(Emitter& e, const Tile& tile, DType accumulator_type) {
  if (tile.microkernel->emitter != MicrokernelEmitter::kSignedDot) {
    return emit_accumulation(e, tile, accumulator_type);
  }
  // The instruction is signed, so lhs is biased by -128. An extra all-zero lhs row computes
  // -128 * sum(rhs), which is subtracted from each accumulator.
  Tile extended = tile;
  extended.lhs.push_back(integer(0, accumulator_type));
  Scalars accumulators = emit_accumulation(e, extended, accumulator_type);
  const Scalars biases(std::from_range, std::span(accumulators).last(tile.rhs.size()));
  accumulators.resize(accumulators.size() - biases.size());
  for (auto [i, accumulator] : std::views::enumerate(accumulators)) {
    accumulator = accumulator - biases[i % biases.size()];
  }
  return accumulators;
}

void store_vectors(Emitter& e, const Scalars& vectors, Tensor buffer, Sym first_vector,
                   StoreMode mode) {
  Stores stores;
  for (const auto [i, vector] : std::views::enumerate(vectors)) {
    // Adding the earlier K blocks' sum last, instead of starting from it, reduces rounding errors.
    const Sym address = (first_vector + i) * e.lane_count() + e.lane();
    stores.push_back(
        {buffer, address, mode == StoreMode::kAccumulate ? buffer[{address}] + vector : vector});
  }
  e.store(stores);
}

}  // namespace lithe::codegen
