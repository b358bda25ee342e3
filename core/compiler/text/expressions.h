// Turns the expressions of a text program into statements of the current block.
#pragma once

#include <optional>

#include "core/compiler/text/environment.h"
#include "core/compiler/text/values.h"

namespace lithe::text {

Values lower(const Syntax& expression, const ExpectedTypes& expected, Environment& names);
// One value, except that a number is left as it is. The hint types the numbers in a list.
Item lower_item(const Syntax& expression, Environment& names, std::optional<DType> hint = {});
// Evaluates a `let`, and binds its names.
void lower_let(const Syntax& let, Environment& names);

}  // namespace lithe::text
