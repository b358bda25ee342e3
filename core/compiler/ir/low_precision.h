// Types that CPUs store but don't compute in: floats below 32 bits and integers below 8.
#pragma once

#include "core/compiler/ir/scalar.h"

namespace lithe::ir {

// float32 for a low-precision float, int8 or uint8 for a sub-byte integer, else the type itself.
DType get_compute_type(DType dtype);
// uint8 or uint16 for a low-precision type, else the type itself.
DType get_storage_type(DType dtype);

// From get_storage_type(dtype) to get_compute_type(dtype), exactly.
Scalar decode(Scalar stored, DType dtype);
// The reverse. Floats round to the nearest even and overflow to infinity, or to NaN where the type
// has no infinity, or to the largest value where it has neither. Integers wrap.
Scalar encode(Scalar value, DType dtype);

}  // namespace lithe::ir
