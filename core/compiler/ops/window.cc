#include "core/compiler/ops/window.h"

#include <algorithm>
#include <string_view>

namespace lithe::ops {
namespace {

Ints get_list_attribute(const Node& n, std::string_view name, std::size_t length,
                        std::int64_t min_value) {
  Ints values = n.get<Ints>(name, Ints(length, min_value));
  if (values.size() != length) {
    fail("the attribute '{}' has {} entries, expected {}", name, values.size(), length);
  }
  for (const std::int64_t value : values) {
    if (value < min_value || value > kMaxExtent) {
      fail("the attribute '{}' contains {}, expected {} to {}", name, value, min_value, kMaxExtent);
    }
  }
  return values;
}

std::string_view get_auto_pad(const Node& n) {
  if (n.get<std::string>("auto_pad", "").empty()) return "NOTSET";
  return n.get_choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

// Sets all fields except the output extents and automatic padding.
Window make_declared_window(const Node& n, const Shape& input, const Shape& taps) {
  const std::size_t rank = input.size();
  if (taps.size() != rank) {
    fail("the kernel has {} axes, expected {} (the spatial rank of the input)", taps.size(), rank);
  }
  const Ints strides = get_list_attribute(n, "strides", rank, 1);
  const Ints dilations = get_list_attribute(n, "dilations", rank, 1);
  const Ints pads =
      get_auto_pad(n) == "NOTSET" ? get_list_attribute(n, "pads", 2 * rank, 0) : Ints(2 * rank);
  // Some exporters write `pads` together with an `auto_pad`, which overrides it.
  n.ignore_attributes({"pads"});
  Window window;
  for (std::size_t a = 0; a < rank; ++a) {
    require(less(0, taps[a]), "the kernel has size {}, expected at least 1", {taps[a]});
    window.axes.push_back({input[a], taps[a], strides[a], dilations[a], pads[a], pads[rank + a]});
  }
  return window;
}

void split_padding(WindowAxis& axis, Sym total, bool is_remainder_after) {
  axis.pad_before = is_remainder_after ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.pad_before;
}

}  // namespace

Shape Window::taps() const {
  Shape shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.taps);
  return shape;
}

Shape Window::output() const {
  Shape shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.output);
  return shape;
}

Indices Window::get_input_index(Index output, Index tap) const {
  Indices index;
  for (std::size_t a = 0; a < axes.size(); ++a) {
    index.push_back(output[a] * axes[a].stride + tap[a] * axes[a].dilation - axes[a].pad_before);
  }
  return index;
}

Sym Window::contains(Index source) const {
  Sym is_inside = 1;
  for (std::size_t a = 0; a < axes.size(); ++a) {
    is_inside = logical_and(is_inside, in_bounds(source[a], axes[a].input));
  }
  return is_inside;
}

Shape get_kernel_shape(const Node& n, Tensor w) {
  Shape taps = slice(w.shape(), 2, w.rank());
  const Ints declared = n.get<Ints>("kernel_shape", {});
  for (std::size_t a = 0; a < std::min(declared.size(), taps.size()); ++a) {
    taps[a] = require_equal(taps[a], declared[a],
                            "the weights have kernel size {}, expected {} from kernel_shape");
  }
  return taps;
}

Window make_sliding_window(const Node& n, const Shape& input, const Shape& taps) {
  Window window = make_declared_window(n, input, taps);
  const std::string_view mode = get_auto_pad(n);
  const bool rounds_up = n.get_flag("ceil_mode") && mode == "NOTSET";
  for (WindowAxis& axis : window.axes) {
    if (mode.starts_with("SAME")) {
      axis.output = ceil_div(axis.input, axis.stride);
      const Sym covered = (axis.output - 1) * axis.stride + axis.span();
      split_padding(axis, max(covered - axis.input, 0), mode == "SAME_UPPER");
      continue;
    }
    const Sym padded = axis.input + axis.pad_before + axis.pad_after;
    axis.output = (padded - axis.span()) / axis.stride + 1;
    if (rounds_up) {
      // The last window may extend past the end, but must not start in the end padding.
      axis.output = min(ceil_div(padded - axis.span(), axis.stride) + 1,
                        ceil_div(axis.input + axis.pad_before, axis.stride));
    }
    require(less(-equal(axis.input, 0), axis.output),
            "the padded input has size {}, expected at least the window size {}",
            {padded, axis.span()});
    axis.output = max(axis.output, 0);
  }
  return window;
}

Window make_transposed_window(const Node& n, const Shape& input, const Shape& taps) {
  Window window = make_declared_window(n, input, taps);
  const std::size_t rank = input.size();
  const std::string_view mode = get_auto_pad(n);
  const Ints output_padding = get_list_attribute(n, "output_padding", rank, 0);
  // Some exporters include the batch and channel extents.
  const Ints requested_shape = n.get<Ints>("output_shape", {});
  if (!requested_shape.empty() && requested_shape.size() != rank &&
      requested_shape.size() != rank + 2) {
    fail("the attribute 'output_shape' has {} entries, expected {}", requested_shape.size(), rank);
  }
  for (std::size_t a = 0; a < rank; ++a) {
    WindowAxis& axis = window.axes[a];
    const Sym full_extent = (axis.input - 1) * axis.stride + axis.span() + output_padding[a];
    if (requested_shape.empty() && !mode.starts_with("SAME")) {
      axis.output = require_extent(full_extent - axis.pad_before - axis.pad_after);
      continue;
    }
    axis.output = requested_shape.empty()
                      ? axis.input * axis.stride
                      : require_extent(requested_shape[requested_shape.size() - rank + a]);
    split_padding(axis, max(full_extent - axis.output, 0), mode == "SAME_UPPER");
  }
  return window;
}

}  // namespace lithe::ops
