// The sliding-window geometry that convolution and pooling share.
#pragma once

#include <cstdint>
#include <vector>

#include "core/compiler/ops/node.h"

namespace lithe::ops {

struct WindowAxis {
  Sym input;
  Sym taps;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Sym pad_before;
  Sym pad_after;
  Sym output;

  // The dilated kernel extent.
  [[nodiscard]] Sym span() const { return (taps - 1) * dilation + 1; }
};

struct Window {
  std::vector<WindowAxis> axes;

  [[nodiscard]] Shape taps() const;
  [[nodiscard]] Shape output() const;
  // The input index that `tap` reads for the index `output`. It may be out of bounds.
  [[nodiscard]] Indices get_input_index(Index output, Index tap) const;
  // Whether the input index `source` is in bounds, and so not in the padding.
  [[nodiscard]] Sym contains(Index source) const;
};

// The spatial extents of the weights `w`, checked against the node's `kernel_shape`.
Shape get_kernel_shape(const Node& n, Tensor w);

// Reads the node's `strides`, `dilations`, `pads`, `auto_pad` and `ceil_mode`.
Window make_sliding_window(const Node& n, const Shape& input, const Shape& taps);
// For an operator that scatters each input element over a window. Also reads `output_padding` and
// `output_shape`.
Window make_transposed_window(const Node& n, const Shape& input, const Shape& taps);

}  // namespace lithe::ops
