// Conversion between element types, by ONNX's rules.
#pragma once

#include "core/compiler/ops/node.h"

namespace lithe::ops {

// Reads the node's `saturate` and `round_mode` attributes.
Scalar convert(const Node& n, Scalar x, DType dtype);

}  // namespace lithe::ops
