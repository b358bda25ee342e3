// Matrix multiplication.
#pragma once

#include "core/compiler/ops/table.h"

namespace lithe::ops {

// Has the semantics of numpy.matmul.
Tensor matmul(Tensor a, Tensor b);

}  // namespace lithe::ops
