// Copies a kernel into another Context.
#pragma once

#include "core/compiler/ir/module.h"

namespace lithe::ir {

// Builds the copy in the current Context, which should be empty, and only reads the original's. The
// order of terms follows the order in which atoms are created, and this creates them in an order
// that depends only on their structure. So kernels that print the same compile to the same code.
Kernel clone_kernel(const Kernel& kernel);

}  // namespace lithe::ir
