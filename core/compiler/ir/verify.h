// Checks the invariants that every pass must preserve.
#pragma once

#include "core/compiler/ir/module.h"

namespace lithe::ir {

// Fails unless the statement has the operands and results that its operation requires, and binds
// each of its loop indices.
void verify(const Statement& statement);
// The same for every statement and kernel. Also, each value must be defined once, before its uses.
void verify(const Module& module);

}  // namespace lithe::ir
