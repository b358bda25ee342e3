// The data flow that does not pass through kernels.
#pragma once

#include "core/compiler/ir/edit.h"

namespace lithe::passes {

// For each result of a Reshape or a Control, and each parameter of a block or a function, the
// values whose contents it may have.
ir::ValueMap<std::vector<ir::Value>> find_value_sources(ir::Module& module);

}  // namespace lithe::passes
