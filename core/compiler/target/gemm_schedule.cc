#include "core/compiler/target/gemm_schedule.h"

#include <algorithm>

#include "core/compiler/ir/shape.h"

namespace lithe::target {
namespace {

using namespace ir;
using Saturation = Contraction::Saturation;

// With a long K, a row block reuses each rhs panel over many rows. With a short K the epilogue
// dominates, so the block's accumulators should take a small part of L1.
constexpr double kMinLongK = 128;
constexpr int kLongKBlockRowCount = 72;
constexpr int kShortKBlockRowCount = 48;
// Rounding errors grow with KC. A K block's rhs, the next one that is being prefetched, and the lhs
// rows share L2. KC is the same on every target, so that all of them sum in the same order.
constexpr std::int64_t kPreferredKc = 256;
// With a short K, computing an address for each row is significant. Rows of at least this length
// fill enough tiles to be a GEMM of their own.
constexpr double kMinBatchedRowLength = 24;
// For M <= kSkinnyMr the microkernel is bound by weight bandwidth and FMA latency. The hardware
// prefetcher streams two panels a third faster than one, and faster than software prefetching does.
constexpr int kSkinnyMr = 2;
constexpr int kMinSkinnyColumnCount = 2 * kPanelColumnCount;
// Scanning a step for saturating pairs costs as much as the int16 microkernel does for this M.
constexpr int kMinRowCountForSplitting = 8;
// A bias, a residual and a ReLU. Repeating such an epilogue for each accumulator of a tile saves a
// GEMM with a short K a tenth of its time.
constexpr std::size_t kMaxFusedEpilogueNodeCount = 7;
// A load and a conversion, whose latency the multiply-adds hide.
constexpr std::size_t kMaxUnstagedRhsNodeCount = 2;

TileShape select_tile(const Microkernel& microkernel, Sym n_vectors) {
  const TileShape default_tile = microkernel.tiles.front();
  if (!n_vectors.constant()) return default_tile;
  const auto estimate_cost = [&](TileShape tile) {
    return estimate_register_tile_cost(estimate(ceil_div(n_vectors, tile.nr_vectors)),
                                       tile.nr_vectors);
  };
  TileShape best = default_tile;
  for (const TileShape tile : microkernel.tiles) {
    // A tile wider than the default leaves no register free, so it is used only to avoid padding.
    const bool is_eligible =
        tile.nr_vectors <= default_tile.nr_vectors ||
        (n_vectors % tile.nr_vectors == 0 && n_vectors % default_tile.nr_vectors != 0);
    if (is_eligible && estimate_cost(tile) < estimate_cost(best)) best = tile;
  }
  return best;
}

void select_k_blocks(const Shape& k, GemmSchedule& schedule) {
  std::size_t axis = k.size() - 1;
  double inner_step_count = 1;
  for (; axis > 0 && 2 * inner_step_count * estimate(k[axis]) <= kPreferredKc; --axis) {
    inner_step_count *= std::max(estimate(k[axis]), 1.0);
  }
  const Sym extent = k[axis];
  const auto kc = static_cast<std::int64_t>(kPreferredKc / inner_step_count);
  // A static extent is divided evenly, into blocks of up to 1.5 * kc.
  const Sym block_count =
      extent.constant() ? max((extent + kc / 2 - 1) / kc, 1) : ceil_div(extent, kc);
  schedule.k_split_axis = axis;
  schedule.kc = extent.constant() ? ceil_div(extent, block_count) : kc;
  schedule.k_block_counts = join({slice(k, 0, axis), {block_count}});
}

const Microkernel& select_microkernel(const GemmProblem& problem, const Target& target,
                                      GemmKind kind) {
  const Saturation saturation = problem.contraction.saturation;
  const bool can_split = kind == GemmKind::kGeneral && problem.has_uniform_k_offsets;
  const bool is_exact =
      saturation == Saturation::kNone || (saturation == Saturation::kRare && can_split);
  return select_microkernel(problem.contraction, target,
                            is_exact ? Saturating::kAllowed : Saturating::kExcluded);
}

bool splits_saturating_steps(const GemmProblem& problem, const Target& target) {
  return problem.contraction.saturation == Saturation::kRare &&
         select_microkernel(problem, target, GemmKind::kGeneral).saturates();
}

RhsStaging select_rhs_staging(const GemmProblem& problem, const Target& target) {
  if (splits_saturating_steps(problem, target)) return RhsStaging::kSplitSaturatingSteps;
  return problem.rhs_node_count > kMaxUnstagedRhsNodeCount ? RhsStaging::kDecode
                                                           : RhsStaging::kNone;
}

}  // namespace

GemmSchedule select_gemm_schedule(const GemmProblem& problem, const Target& target, GemmKind kind) {
  const bool has_long_k = estimate_count(problem.k) * problem.contraction.k_group >= kMinLongK;
  GemmSchedule schedule{.microkernel = &select_microkernel(problem, target, kind),
                        .lane_count = target.vector_bytes /
                                      std::max<int>(get_byte_width(problem.accumulator_type), 4),
                        .batches_outer_rows = !has_long_k && !problem.has_linear_rows &&
                                              estimate(problem.m.back()) >= kMinBatchedRowLength,
                        .condition = 1};
  schedule.tile = select_tile(*schedule.microkernel, ceil_div(problem.n, schedule.lane_count));
  select_k_blocks(problem.k, schedule);

  if (kind == GemmKind::kSkinny) {
    schedule.tile = {
        kSkinnyMr, std::max(schedule.tile.nr_vectors, kMinSkinnyColumnCount / schedule.lane_count)};
    schedule.mc = kSkinnyMr;
    // An image seldom has so few pixels that a second copy of the code is worth generating.
    const bool is_profitable =
        has_long_k && problem.m.size() <= 2 && estimate(problem.n) >= schedule.nr();
    const int max_m =
        splits_saturating_steps(problem, target) ? kMinRowCountForSplitting : kSkinnyMr;
    schedule.condition = is_profitable ? less_equal(count_elements(problem.m), max_m) : 0;
  } else {
    const int mr = schedule.tile.mr;
    schedule.mc = (has_long_k ? kLongKBlockRowCount : kShortKBlockRowCount) / mr * mr;
    schedule.rhs_staging = select_rhs_staging(problem, target);
    // Each rhs vector lane covers 4 bytes.
    const double rhs_bytes = estimate_count(join({problem.batch, problem.k, {problem.n}})) * 4;
    schedule.prefetches_rhs =
        schedule.rhs_staging != RhsStaging::kSplitSaturatingSteps &&
        rhs_bytes > static_cast<double>(CostModel{target.caches}.get_max_resident_rhs_bytes());
  }
  schedule.fuses_epilogue = count_elements(schedule.k_block_counts) == 1 &&
                            problem.n % schedule.nr() == 0 &&
                            problem.epilogue_node_count <= kMaxFusedEpilogueNodeCount;
  return schedule;
}

// Two FMA ports with a latency of 4 cycles need 8 accumulators, so with two vectors for each row,
// fewer than 4 rows take as long as 4.
int get_remainder_mr(int mr) { return mr > 2 ? 4 : 1; }

}  // namespace lithe::target
