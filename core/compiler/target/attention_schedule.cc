#include "core/compiler/target/attention_schedule.h"

#include <algorithm>

namespace lithe::target {
namespace {

// The scores of a block take 64 keys * 64 queries * 4 bytes = 16 KiB on the widest target.
constexpr std::int64_t kKeyBlockSize = 64;
// More keys and values than this exceed the cache, so each block then serves several query tiles.
constexpr std::int64_t kMaxCachedKeyCount = 256;
constexpr int kMaxQueriesPerWorkItem = 64;
// Head sizes are nearly always a multiple of 8.
constexpr int kMaxMr = 8;

}  // namespace

AttentionSchedule select_attention_schedule(ir::Sym query_count, ir::Sym key_count,
                                            const Target& target, GemmKind kind) {
  const Microkernel& microkernel = select_microkernel({}, target);
  // A wide tile reads each key and value less often, but few queries would leave its lanes empty.
  const bool is_skinny = kind == GemmKind::kSkinny;
  const TileShape tile = is_skinny ? microkernel.tiles.back() : microkernel.tiles.front();
  const int nr = tile.nr_vectors * target.lane_count();
  const int max_tile_count = is_skinny ? 1 : kMaxQueriesPerWorkItem / nr;
  return {
      .microkernel = &microkernel,
      .lane_count = target.lane_count(),
      .tile = {std::min(tile.mr, kMaxMr), tile.nr_vectors},
      .key_block_size = kKeyBlockSize,
      .query_tile_count = ir::select(ir::less(kMaxCachedKeyCount, key_count), max_tile_count, 1),
      .condition = is_skinny ? ir::less_equal(query_count, nr) : 1};
}

}  // namespace lithe::target
