// Reads, writes and formats single tensor elements of any numeric dtype.
#pragma once

#include <cstdint>
#include <string>

#include "core/base/tensor.h"

namespace lithe {

// Represents every 64-bit integer and every double exactly, on both x86-64 and AArch64.
using Number = long double;

Number read_element(const HostTensor& tensor, std::int64_t index);
// Rounds to nearest for a float dtype. Fails if `dtype` cannot represent `value`.
void write_element(DType dtype, Number value, std::byte* element);

// Human-readable text. String tensors are supported.
std::string format_element(const HostTensor& tensor, std::int64_t index);
std::string format_type(const HostTensor& tensor);  // "float32[2, 3]"

}  // namespace lithe
