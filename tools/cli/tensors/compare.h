// Compares an actual tensor with an expected one.
#pragma once

#include "core/base/tensor.h"

namespace lithe {

// Floats may differ by `tolerance` times the largest finite magnitude in `expected`, and NaN equals
// NaN. Other types must be equal. Returns the maximum difference, or fails and reports its index.
double check_tensors_match(const HostTensor& actual, const HostTensor& expected, double tolerance);

}  // namespace lithe
