// Statements as the printer writes them, such as `let y: float32[n] = %map |i: n| { x[i] };`. Each
// becomes exactly one statement of the IR, with the types that it declares.
#pragma once

#include <array>
#include <string_view>

#include "core/compiler/text/environment.h"

namespace lithe::text {

// In the order of Control::Kind, and of Layout.
inline constexpr auto kControlNames = std::to_array<std::string_view>(
    {"if", "match", "for", "while", "call", "closure", "tuple", "field", "length", "splice",
     "append", "parallel_tiles", "sequential_tiles"});
inline constexpr auto kLayoutNames = std::to_array<std::string_view>({"free", "keep_layout"});

Operation parse_operation(const Syntax& primitive, std::span<const Type> result_types,
                          Environment& names);
// Appends the statement and binds its names.
void lower_primitive(const Syntax& let, Environment& names);

}  // namespace lithe::text
