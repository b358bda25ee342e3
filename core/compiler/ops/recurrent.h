// The LSTM, for its quantized variant.
#pragma once

#include "core/compiler/ops/node.h"

namespace lithe::ops {

// Lowers an LSTM that applies `transform_lhs` to the input and the hidden state before each matmul.
Values lower_lstm_with_transform(const Node& n, Tensor (*transform_lhs)(Tensor));

}  // namespace lithe::ops
