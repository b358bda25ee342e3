// Selects the microkernel and the block sizes of an attention kernel.
#pragma once

#include <cstdint>

#include "core/compiler/ir/sym.h"
#include "core/compiler/target/gemm_schedule.h"

namespace lithe::target {

// Both GEMMs are transposed: N runs along the queries, and M along the keys or the features.
struct AttentionSchedule {
  const Microkernel* microkernel;
  int lane_count;
  TileShape tile;
  std::int64_t key_block_size;
  // The number of query tiles in a work item. They share each block of keys and values.
  ir::Sym query_tile_count;
  ir::Sym condition;  // under which a kSkinny schedule replaces the general one

  [[nodiscard]] int nr() const { return tile.nr_vectors * lane_count; }
};

AttentionSchedule select_attention_schedule(ir::Sym query_count, ir::Sym key_count,
                                            const Target& target, GemmKind kind);

}  // namespace lithe::target
