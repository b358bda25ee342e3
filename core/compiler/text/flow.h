// The branches and loops of a text program.
#pragma once

#include "core/compiler/text/environment.h"
#include "core/compiler/text/values.h"

namespace lithe::text {

Values lower_if(const Syntax& syntax, const ExpectedTypes& expected, Environment& names);
Values lower_match(const Syntax& syntax, const ExpectedTypes& expected, Environment& names);
// Returns the last state of a `for` or a `while`.
Values lower_loop(const Syntax& syntax, Environment& names);

}  // namespace lithe::text
