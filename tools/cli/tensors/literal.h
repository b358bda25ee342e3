// Tensor literals in command-line arguments.
#pragma once

#include <string_view>

#include "core/base/tensor.h"

namespace lithe {

// Parses a JSON value (`16000`, `[[1, 2], [3, 4]]`, `true`, `["a", "b"]`), `nan` or `inf`, a bare
// string, or one of `zeros:SHAPE`, `ones:SHAPE` and `random:SHAPE`. Random floats lie in [-1, 1),
// random integers are 0 or 1, and the seed is fixed.
HostTensor parse_literal(std::string_view text, DType dtype);

}  // namespace lithe
