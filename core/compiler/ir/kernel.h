// Building and rewriting the parts of outlined kernels.
#pragma once

#include <array>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::ir {

using Stores = std::vector<Store>;

// A kArgument atom. Kernel::integers have the ordinals from 0, and tile indices those below 0.
Sym make_argument(std::int64_t ordinal, Range range);
Sym make_tile_index(std::size_t axis);
// A loop index that is the same Sym wherever its arguments are, so that expressions over such
// indices are equal exactly when their structure is.
Sym make_canonical_index(std::int64_t ordinal, Sym extent, Range range);
// Unlike its hash, these words are equal only for equal Syms.
std::array<std::size_t, 2> get_identity(Sym value);
// A tensor of rank 1.
Tensor make_buffer(DType dtype, Sym element_count = kMaxExtent);

std::vector<Scalar> get_values(const Stores& stores);
Stores replace_values(Stores stores, const std::vector<Scalar>& values);
Stores substitute_stores(Stores stores, Index from, Index to);

// The indices of the axes whose extent is not 1.
Indices get_loop_indices(Indices indices);
// The row-major address of the element at these loop indices.
Sym flatten_loop_indices(Index indices);

}  // namespace lithe::ir
