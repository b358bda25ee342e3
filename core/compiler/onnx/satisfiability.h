// Rejects a model that would fail on every input because of a branch that failed to compile.
#pragma once

#include "core/compiler/ir/module.h"

namespace lithe::importer {

// An If compiles an ill-typed branch to a run-time check that the branch is not taken. This throws
// that branch's error if the checks of `function` provably contradict each other. The proof
// propagates equalities and bounds, so it is sound but not complete.
void require_satisfiable_checks(const ir::Function& function);

}  // namespace lithe::importer
