// Folds constants by running the kernels that would otherwise compute them at run time.
#pragma once

#include <span>

#include "core/compiler/ir/module.h"

namespace lithe {

// Replaces the operation of each statement, in order, by a Constant. A statement whose kernel
// fails, or whose operand did, is left unchanged, so that it fails only in a run that reaches it.
void evaluate_constants(std::span<ir::Statement* const> statements, ir::Module& module);

}  // namespace lithe
