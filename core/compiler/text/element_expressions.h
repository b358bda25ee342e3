// Parses the parts of a text program that create no statement: types, symbolic integers and element
// expressions.
#pragma once

#include <span>
#include <vector>

#include "core/compiler/text/environment.h"

namespace lithe::text {

Tensor find_tensor(const Syntax& name, Environment& names);
// An integer, or an integer or bool tensor of one element.
Sym to_sym(const Item& item);
// `a symbol b`, if integers have such an operation.
std::optional<Sym> apply_integer_operator(std::string_view symbol, Sym a, Sym b);
Sym parse_sym(const Syntax& syntax, Environment& names);

// An extent that is an unbound name is dynamic, like `?`.
Type parse_type(const Syntax& syntax, Environment& names);
// The types of a function's parameters or results, which may have names.
std::vector<Type> parse_types(const Syntax& list, Environment& names);
// Binds such names to the extents of `value`.
void bind_extents(const Syntax& type, Value value, Environment& names);

// The region of a %map or a reduction: `|i: 4, j: n| { ... (values..., integers...) }`.
struct Region {
  Indices indices;
  std::vector<Scalar> values;
  Indices trailing_integers;
};
Region parse_region(const Syntax& region, std::size_t value_count, Environment& names);
ScalarOp parse_combiner(const Syntax& name);

}  // namespace lithe::text
