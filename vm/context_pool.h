// The process's idle execution contexts. All models share them, so the memory cached for runs grows
// with the number of concurrent runs, not with the number of models.
#pragma once

#include <memory>

#include "vm/execution_context.h"

namespace lithe::vm {

struct ContextReleaser {
  void operator()(ExecutionContext* context) const;
};
// Returns its context to the pool when destroyed.
using PooledContext = std::unique_ptr<ExecutionContext, ContextReleaser>;

// Takes an idle context, or creates one.
PooledContext acquire_context();

// Returns the memory of the idle contexts to the system.
void free_idle_contexts();

}  // namespace lithe::vm
