// The built-in names of a text program: every operator that the ONNX importer has,
// symbols for the common ones, and the shape functions.
#pragma once

#include <string_view>

#include "core/compiler/text/environment.h"

namespace lithe::text {

Values call_library(const Syntax& call, std::size_t result_count, Environment& names);
Value apply_operator(std::string_view name, Values inputs, const Syntax& where, Environment& names);
// An operation such as `a + b` or `not a`.
Value apply_symbol(const Syntax& operation, Values operands, Environment& names);
// The tensors along a new first axis. The dtype is that of an empty list.
Tensor stack(Values parts, std::optional<DType> dtype);

}  // namespace lithe::text
