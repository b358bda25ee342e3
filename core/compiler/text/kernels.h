// Parses an outlined kernel, as the printer writes it:
//
//   kernel kernel0(b0: float32, b1: float32, a0: range(0, 4096)) {
//     %store(b0, 0) |i0: a0| { (exp(b1[i0]), i0, 1) };
//   }
#pragma once

#include "core/compiler/text/environment.h"

namespace lithe::text {

ir::Kernel parse_kernel(const Syntax& declaration, Program& program);

}  // namespace lithe::text
