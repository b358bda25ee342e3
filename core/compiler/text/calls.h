// The functions, closures and constructors of a text program, and calls of them.
#pragma once

#include "core/compiler/text/environment.h"

namespace lithe::text {

// A declared function. `--shape` applies to the parameters of an entry.
ir::Function lower_function(const Syntax& syntax, Environment& names);
Value lower_closure(const Syntax& syntax, Environment& names);

// A variable, a constant, a function or a constructor without fields.
Item lower_name(const Syntax& name, Environment& names);
// Only an operator uses `result_count`.
Values lower_call(const Syntax& call, std::size_t result_count, Environment& names);

}  // namespace lithe::text
