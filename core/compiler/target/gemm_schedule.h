// Selects the microkernel and the block sizes of a GEMM, as a pure function of its shape.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/compiler/ir/module.h"
#include "core/compiler/target/microkernels.h"

namespace lithe::target {

// For each batch index, result[M, N] = epilogue(lhs[M, K] * rhs[K, N]). A convolution has several
// M and K axes, outermost first.
struct GemmProblem {
  ir::Contraction contraction;
  DType accumulator_type = DType::kF32;
  ir::Shape batch;
  ir::Shape m;
  ir::Sym n;
  ir::Shape k;  // in steps of contraction.k_group elements
  // Whether the lhs and result addresses are linear in the row-major index over `m`.
  bool has_linear_rows = true;
  // Whether a step of K moves the lhs address by the same nonnegative offset in every row.
  bool has_uniform_k_offsets = true;
  std::size_t rhs_node_count = 1;
  std::size_t epilogue_node_count = 1;
};

enum class GemmKind : std::uint8_t {
  kGeneral,
  kSkinny,  // for M of a few rows, where weight bandwidth and FMA latency bound the microkernel
};

// How each K block of the rhs is copied to scratch memory, once for all the tiles of a row block.
enum class RhsStaging : std::uint8_t {
  kNone,
  kDecode,                // converts or dequantizes it to the accumulator type
  kSplitSaturatingSteps,  // replaces each step that would saturate by two steps of half the values
};

struct GemmSchedule {
  const Microkernel* microkernel;
  int lane_count;
  TileShape tile;
  int mc;  // the maximum row count of a work item, a multiple of MR
  // A K block has one index of each K axis before `k_split_axis`, `kc` indices of that axis, and
  // all of the axes after it.
  std::size_t k_split_axis;
  ir::Sym kc;
  ir::Shape k_block_counts;  // for the axes up to and including `k_split_axis`
  // Whether all M axes but the last become batch axes, so that a tile's rows are equally spaced.
  bool batches_outer_rows;
  RhsStaging rhs_staging;
  bool prefetches_rhs;
  // Whether the epilogue runs on the accumulator registers, instead of on scratch memory.
  bool fuses_epilogue;
  ir::Sym condition;  // under which a kSkinny schedule replaces the general one

  [[nodiscard]] int nr() const { return tile.nr_vectors * lane_count; }
};

GemmSchedule select_gemm_schedule(const GemmProblem& problem, const Target& target, GemmKind kind);

// The MR of the tiles that cover the rows left by tiles of `mr` rows.
int get_remainder_mr(int mr);

}  // namespace lithe::target
