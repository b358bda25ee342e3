// A contraction's descriptor as the arguments of %contract, such as `(lhs = uint8, k_group = 4)`.
// Fields with their default values are omitted.
#pragma once

#include <span>
#include <string>

#include "core/compiler/ir/contraction.h"
#include "core/compiler/text/syntax.h"

namespace lithe::text {

std::string print_contraction(const ir::Contraction& contraction);
ir::Contraction parse_contraction(std::span<const Syntax> arguments);

}  // namespace lithe::text
