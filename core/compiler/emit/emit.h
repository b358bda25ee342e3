// From the IR to bytecode.
#pragma once

#include "core/base/executable.h"
#include "core/compiler/ir/module.h"

namespace lithe::emit {

// Everything but the kernels themselves. The module must be outlined.
Executable emit_executable(const ir::Module& module);

}  // namespace lithe::emit
