// Numbers, constant tensors and attributes, to and from text.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/compiler/text/environment.h"

namespace lithe::text {

std::optional<DType> match_dtype(const Syntax& syntax);
// An integer as a Sym, and any other number as a double.
Item parse_number(const Syntax& number);
std::int64_t parse_integer(const Syntax& number);
const std::string& parse_string(const Syntax& string);

// A number, `true` or `false`, exactly. Fails if an integer type cannot represent it.
Scalar parse_element(const Syntax& syntax, DType dtype);
std::string print_element(Scalar literal);

// Whether the syntax has the form `float32[2](0.5, 1)`.
bool is_tensor_literal(const Syntax& syntax);
HostTensor parse_tensor(const Syntax& syntax);
std::string print_tensor(const HostTensor& tensor);

Attribute parse_attribute(const Syntax& syntax);
std::string print_attribute(const Attribute& attribute);

}  // namespace lithe::text
