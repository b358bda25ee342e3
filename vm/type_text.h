// Formats types for messages and signatures, and matches tensors against types.
#pragma once

#include <lithe/plugin.h>

#include <span>
#include <string>

#include "core/base/executable.h"

namespace lithe {

// "float32[batch, 3]", "(int64[], sequence<float32[...]>)", or a data type's name.
std::string to_text(const ValueType& type, std::span<const DataType> data_types);
std::string to_text(const LitheTensor& tensor);

inline bool matches_type(const LitheTensor& tensor, const ValueType& type) {
  if (tensor.dtype != static_cast<int>(type.dtype)) return false;
  if (type.any_rank) return true;
  if (tensor.rank != type.shape.size()) return false;
  for (std::size_t axis = 0; axis < tensor.rank; ++axis) {
    if (type.shape[axis].extent.value_or(tensor.shape[axis]) != tensor.shape[axis]) return false;
  }
  return true;
}

}  // namespace lithe
