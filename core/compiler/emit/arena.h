// Packs buffers of symbolic size into one allocation.
//
// Estimated sizes decide only which buffer lies above which. Each offset is an expression of the
// actual sizes, so two buffers that are live together don't overlap at any shape.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/compiler/ir/sym.h"

namespace lithe::emit {

struct Buffer {
  ir::Sym size_bytes;
  // The steps that write it and that last read it.
  std::size_t first = 0;
  std::size_t last = 0;
};

struct ArenaLayout {
  std::vector<ir::Sym> offsets_bytes;  // multiples of kAlignmentBytes
  ir::Sym size_bytes;
};

// Takes time quadratic in the number of buffers, with a small factor.
ArenaLayout lay_out_arena(std::span<const Buffer> buffers);

}  // namespace lithe::emit
