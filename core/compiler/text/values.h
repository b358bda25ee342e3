// Converts the results of expressions to the count and the types that their context expects.
#pragma once

#include <optional>
#include <vector>

#include "core/compiler/text/environment.h"

namespace lithe::text {

// An entry for each value, with its type if that is declared.
using ExpectedTypes = std::vector<std::optional<Type>>;

// The types that a tuple of names declares.
ExpectedTypes get_expected_types(const Syntax& bindings, Environment& names);

// The dtype of the first item that is a tensor.
std::optional<DType> find_first_dtype(std::span<const Item> items);
// A number takes the hinted type if that can represent it, and else is an int64 or a float32.
Value to_value(const Item& item, std::optional<DType> hint = {});
// Converts `value` to `type`. Extents that may differ are checked when the program runs.
Value coerce(Value value, const Type& type, const Syntax& where, Environment& names);
// The same for a type as written, whose unbound names are bound to the value's extents.
Value coerce_and_bind(Value value, const Syntax& type, Environment& names);
// Packs several values into one tuple, or unpacks one into several, and coerces each.
Values coerce_values(Values values, const ExpectedTypes& expected, const Syntax& where,
                     Environment& names);

}  // namespace lithe::text
