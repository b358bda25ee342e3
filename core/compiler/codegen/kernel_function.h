// Emits one kernel: a task function for each of its jobs, and the function that runs those jobs.
#pragma once

#include "core/compiler/codegen/vector.h"
#include "core/compiler/ir/module.h"

namespace lithe::codegen {

void define_kernel(VectorBuilder& builder, const ir::Kernel& kernel, std::size_t kernel_index);

}  // namespace lithe::codegen
