// Common subexpression elimination for the Maps that will be folded or computed at load time.
#pragma once

#include "core/compiler/lowering/lowering.h"

namespace lithe::lowering {

// Whether a constant Map that is too large to store is computed at load, rather than in each run.
bool is_computed_at_load(const Map& map);

// Makes kernels read the first of several equal Maps, such as the packed forms of a shared weight.
// That Map may be in another block, so the module is valid again only once it is hoisted.
void deduplicate_constants(Module& module, const ConstantAnalysis& constants);

}  // namespace lithe::lowering
