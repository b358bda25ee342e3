// The standard operators, by file. Each implements the ONNX operator of the same name for the
// dtypes and the canonical form that its comment states. The compiler lowers the other forms to
// these.
#pragma once

#include <lithe/plugin.hpp>

#include "plugins/standard/poller.h"

namespace lithe::standard {

using namespace plugin;

inline constexpr const char* kDomain = "lithe";

using Definitions = std::span<const LitheOperator>;

Definitions get_determinant_operators();
Definitions get_fourier_operators();
Definitions get_ngram_operators();
Definitions get_random_operators();
Definitions get_selection_operators();
Definitions get_sorting_operators();
Definitions get_string_cast_operators();
Definitions get_string_operators();

// A shape flattened to [outer, length, inner] around one axis.
struct AxisSplit {
  AxisSplit(std::span<const std::int64_t> shape, std::int64_t signed_axis)
      : axis(signed_axis < 0 ? signed_axis + shape.size() : signed_axis), length(shape[axis]) {
    // Only the extents of an empty tensor can overflow, and then another factor is 0.
    for (const std::uint64_t extent : shape.first(axis)) outer *= extent;
    for (const std::uint64_t extent : shape.subspan(axis + 1)) inner *= extent;
  }

  std::size_t axis;
  std::int64_t outer = 1;
  std::int64_t length;
  std::int64_t inner = 1;
};

}  // namespace lithe::standard
