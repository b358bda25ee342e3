// Counts the instructions of expressions from the traits table, independently of any target.
#pragma once

#include <span>

#include "core/compiler/ir/module.h"

namespace lithe::ir {

struct MapCost {
  double instruction_count = 0;
  std::size_t node_count = 0;  // a measure of code size
  // Whether a reduction is hoisted so far out that the loops inside it would run on one thread.
  bool is_serial = false;
};

// An estimate for the whole tensor. Each node counts in the outermost loop that has its indices.
MapCost estimate_cost(const Map& map);

// Whether a reduction of `producer` runs more often in `fused`, into which it is inlined, by a
// factor that is not bounded by a constant. Estimates cannot decide that: they equate all dynamic
// extents.
bool multiplies_reduction_work(const Map& producer, const Map& fused);

// The instructions for one evaluation of `values`, without the reductions that are hoisted out.
Sym count_instructions(std::span<const Scalar> values);

}  // namespace lithe::ir
