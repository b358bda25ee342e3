// The cost model: the cache sizes, the block sizes that follow from them, and the costs that
// lowering and schedule selection compare. Instruction counts come from ir/cost.h.
#pragma once

#include <cstdint>

namespace lithe::target {

// For one core. The defaults are Zen 3's, and no larger than those of current server cores.
struct CacheSizes {
  std::int64_t l1_bytes = 32 << 10;
  std::int64_t l2_bytes = 512 << 10;
};

// A convolution of one image, with its filter split into sub-filters of which each is transformed.
struct WinogradProblem {
  double tile_count;
  double point_count;  // of a transformed tile
  int transformed_axis_count;
  double k;                       // input channels times sub-filters
  double input_vector_count;      // 64-byte vectors that cover K
  double panel_count;             // that cover N
  double gathered_element_count;  // to make the channels contiguous
  bool expands_weights;           // false if another convolution has expanded them
};

struct CostModel {
  CacheSizes caches;

  // Scalar instructions: about 500 cycles, compared with 40 to start a work item.
  static constexpr double kInstructionsPerWorkItem = 16384;
  // Below this M, packing an rhs that is not constant costs more than the GEMM.
  static constexpr std::int64_t kMinRowCountForPacking = 3;
  // A step of an int8 microkernel has 32 rhs pairs, and runs twice if one would saturate. At this
  // fraction that is a quarter of the steps, and as slow as the microkernel that never saturates.
  static constexpr double kMaxRareSaturationFraction = 0.009;
  // The intermediates of one sequential tile: enough rows to occupy many threads, within a shared
  // L3.
  static constexpr std::int64_t kSequentialTileBytes = 16 << 20;
  // Addresses that differ by a multiple of this map to a few sets of the L1 cache.
  static constexpr std::int64_t kCacheAliasingBytes = 512;

  // A smaller rhs is still in L2 from the previous row block, and needs no prefetching.
  [[nodiscard]] std::int64_t get_max_resident_rhs_bytes() const { return caches.l2_bytes / 2; }
  // Every row tile of a fused group reads all the weights, which must stay mostly in L2.
  [[nodiscard]] std::int64_t get_max_fused_weight_bytes() const { return caches.l2_bytes * 5 / 4; }
  // The first intermediate of a row tile shares L2 with those weights.
  [[nodiscard]] std::int64_t get_gemm_row_tile_bytes() const { return caches.l2_bytes * 3 / 16; }
  // Without weights, a row tile shares L1 with its input and its output.
  [[nodiscard]] std::int64_t get_elementwise_row_tile_bytes() const { return caches.l1_bytes / 8; }
  // The range of a scatter's result that stays in L1 while it is updated.
  [[nodiscard]] std::int64_t get_scatter_block_bytes() const { return caches.l1_bytes / 4; }
};

// The relative time to cover N with register tiles that are `nr_vectors` wide.
double estimate_register_tile_cost(double tile_count, int nr_vectors);
// In multiply-adds of 64-byte vectors.
double estimate_winograd_cost(const WinogradProblem& problem);
// The cost below which Winograd's algorithm replaces a direct convolution of this cost.
double get_winograd_threshold(double direct_cost);

}  // namespace lithe::target
