// Copies a K block of the rhs to scratch memory, once for all the tiles of a row block. See
// target::RhsStaging.
#pragma once

#include "core/compiler/codegen/microkernel.h"

namespace lithe::codegen {

// Evaluates the tile's rhs for its whole K range into `staged_rhs`, and makes the tile read that.
void stage_decoded_rhs(Emitter& e, Tile& tile, Tensor staged_rhs);

// Whether a step of K moves the address of `lhs` by the same nonnegative offset in every row.
bool has_uniform_k_offsets(Scalar lhs, Index k_indices);

// Replaces each step of K that would saturate by two steps with half the rhs values. The tile then
// iterates over a list of up to twice as many steps, with their rhs in `staged_rhs` and their lhs
// offsets in `lhs_offsets`. Returns `lhs` for that list; it must have uniform K offsets.
Scalar split_saturating_steps(Emitter& e, Tile& tile, Scalar lhs, Tensor staged_rhs,
                              Tensor lhs_offsets);

}  // namespace lithe::codegen
