// NumPy's .npy format.
#pragma once

#include <optional>
#include <string>

#include "core/base/tensor.h"

namespace lithe {

bool is_npy(std::span<const std::byte> contents);

// Accepts every header version, either byte order, and C or Fortran order. NumPy saves extension
// dtypes such as bfloat16 as void elements, which are interpreted as `expected`.
HostTensor parse_npy(const Bytes& contents, std::optional<DType> expected);

// The file is the header, then the data.
struct NpyFile {
  std::string header;
  Bytes data;
};

NpyFile format_npy(const HostTensor& tensor);

}  // namespace lithe
