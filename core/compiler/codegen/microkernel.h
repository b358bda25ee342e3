// Emits a row of the microkernel table: the K loop that accumulates one MR x NR register tile.
#pragma once

#include <functional>
#include <vector>

#include "core/compiler/codegen/emitter.h"

namespace lithe::codegen {

// The consecutive rows of one tile. A tile that extends past the last row repeats that row.
struct TileRows {
  Sym first;
  int count;
  Sym last;

  [[nodiscard]] Sym operator[](std::int64_t i) const { return min(first + i, last); }
};

// Covers `row_count` rows with tiles of `mr` rows and of get_remainder_mr(mr) rows. The last tile
// extends at most 3 rows past the end.
void for_each_tile(Emitter& e, Sym row_count, int mr,
                   const std::function<void(const TileRows&)>& body);

struct KLoop {
  Sym index;
  LoopRange range;
};

// With a K group, each operand is an int32 that contains the group's four bytes.
struct Tile {
  const target::Microkernel* microkernel;
  Scalars lhs;  // one for each row, equal in all lanes
  Scalars rhs;  // one for each vector
  std::vector<KLoop> k_loops;
  Scalars prefetches;  // loads for a later tile, whose addresses are prefetched at each step of K
};

// Emits the loops, and calls `step` with the operands at each step of K and the carried values.
using KStep = std::function<Scalars(const Scalars& operands, const Scalars& carried)>;
Scalars emit_k_loops(Emitter& e, std::span<const KLoop> loops, const Scalars& operands,
                     Scalars carried, Emitter::Carried kind, const KStep& step);

// Returns the accumulators, in row-major order.
Scalars emit_microkernel(Emitter& e, const Tile& tile, DType accumulator_type);

enum class StoreMode : std::uint8_t { kOverwrite, kAccumulate };
// Stores consecutive vectors of `buffer`, from the vector with the index `first_vector`.
void store_vectors(Emitter& e, const Scalars& vectors, Tensor buffer, Sym first_vector,
                   StoreMode mode);

}  // namespace lithe::codegen
