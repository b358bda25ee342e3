// Turns Maps into the stages of a kernel. Their expressions still refer to the module's values.
#pragma once

#include "core/compiler/ir/module.h"

namespace lithe::lowering {

// For a statement that is a Map or a tiled block.
ir::StageList make_stages(const ir::Statement& statement);

}  // namespace lithe::lowering
