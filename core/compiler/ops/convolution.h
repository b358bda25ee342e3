// Convolutions. They compute in channels-last layout and return a view in ONNX's channels-first
// order, which needs no copy if the consumer is channels-last too.
#pragma once

#include "core/compiler/ops/table.h"

namespace lithe::ops {

// Adds no bias. Reads the node's `group` and window attributes.
Tensor convolve(const Node& n, Tensor x, Tensor w);

}  // namespace lithe::ops
