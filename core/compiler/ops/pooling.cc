// Pooling, and the transposed window operators MaxUnpool and Col2Im.
#include <algorithm>

#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"
#include "core/compiler/ops/window.h"

namespace lithe::ops {
namespace {

// The [batch, channel] part and the spatial part of a shape or an index.
Shape get_leading(const Shape& shape) { return slice(shape, 0, 2); }
Shape get_spatial(const Shape& shape) { return slice(shape, 2, shape.size()); }
Axes get_spatial_axes(Tensor x) { return Axes::make_range(2, x.rank(), x.rank()); }

Tensor get_image_input(const Node& n) { return require_number(n.input_of_rank_at_least(0, 2)); }

Window make_pool_window(const Node& n) {
  return make_sliding_window(n, get_spatial(get_image_input(n).shape()),
                             to_shape(n.get<Ints>("kernel_shape")));
}

// Reduces `term` over the in-bounds taps of each window.
Tensor pool(ScalarOp combiner, Tensor x, const Window& window,
            const std::function<Scalar(Index output, Index source)>& term) {
  return map(join({get_leading(x.shape()), window.output()}), [&](Index i) {
    return reduce(combiner, window.taps(), [&](Index tap) {
      const Indices source = window.get_input_index(get_spatial(i), tap);
      const Scalar element = term(i, join({get_leading(i), source}));
      return guard(window.contains(source), element, identity(combiner, element.dtype()));
    });
  });
}

Tensor pool(ScalarOp combiner, Tensor x, const Window& window) {
  return pool(combiner, x, window, [&](Index, Index source) { return x[source]; });
}

Indices reverse_indices(Indices list) {
  std::ranges::reverse(list);
  return list;
}

Values lower_max_pool(const Node& n) {
  const Tensor x = get_image_input(n);
  const Window window = make_pool_window(n);
  const Tensor y = pool(ScalarOp::kMax, x, window);
  const bool is_column_major = n.get_flag("storage_order");
  if (!n.has_output(1)) return {y};
  const Tensor indices = pool(ScalarOp::kMin, x, window, [&](Index i, Index source) {
    return select(equal(x[source], y[i]) | is_nan(x[source]), integer(flatten(source, x.shape())),
                  identity(ScalarOp::kMin, DType::kI64));
  });
  if (!is_column_major) return {y, indices};
  const auto to_column_major = [&](Scalar index) {
    const Indices unflattened =
        unflatten(make_clamped_index(index, count_elements(x.shape())), x.shape());
    return integer(
        flatten(join({get_leading(unflattened), reverse_indices(get_spatial(unflattened))}),
                join({get_leading(x.shape()), reverse_indices(get_spatial(x.shape()))})));
  };
  return {y, elementwise(indices, to_column_major)};
}

// The divisor of the average along `axis`, at the index `output`.
Sym count_averaged_taps(const Node& n, const WindowAxis& axis, Sym output) {
  const bool includes_padding = n.get_flag("count_include_pad");
  const bool is_padded = axis.pad_before != 0 || axis.pad_after != 0;
  if ((includes_padding || !is_padded) && !n.get_flag("ceil_mode")) return axis.taps;
  const Sym start = output * axis.stride - axis.pad_before;
  const Sym end = axis.input + (includes_padding ? axis.pad_after : 0);
  const Sym skipped = includes_padding ? 0 : ceil_div(max(-start, 0), axis.dilation);
  return min(axis.taps, ceil_div(end - start, axis.dilation)) - skipped;
}

Tensor lower_average_pool(const Node& n) {
  const Tensor x = require_float(get_image_input(n));
  const Window window = make_pool_window(n);
  const Tensor sums = pool(ScalarOp::kAdd, upcast(x), window);
  return map(sums.shape(), [&](Index i) {
    Scalar count = literal(sums.dtype(), 1);
    for (std::size_t a = 0; a < window.axes.size(); ++a) {
      count = count * integer(count_averaged_taps(n, window.axes[a], i[2 + a]), sums.dtype());
    }
    return cast(sums[i] / count, x.dtype());
  });
}

Tensor compute_p_norm(const Node& n, const std::function<Tensor(Tensor powers)>& sum) {
  const Tensor x = require_float(get_image_input(n));
  const double p = n.version < 2 ? n.get_float("p", 2) : n.get_positive("p", 2);
  const Tensor powers = elementwise(upcast(x), [&](Scalar v) { return constant_power(abs(v), p); });
  return elementwise(sum(powers),
                     [&](Scalar v) { return cast(constant_power(v, 1 / p), x.dtype()); });
}

Tensor lower_lp_pool(const Node& n) {
  return compute_p_norm(
      n, [&](Tensor powers) { return pool(ScalarOp::kAdd, powers, make_pool_window(n)); });
}

Tensor lower_global_lp_pool(const Node& n) {
  return compute_p_norm(n, [](Tensor x) { return reduce(ScalarOp::kAdd, x, get_spatial_axes(x)); });
}

Tensor lower_global_average_pool(const Node& n) {
  return mean(get_image_input(n), get_spatial_axes(get_image_input(n)));
}

Tensor lower_global_max_pool(const Node& n) {
  return reduce(ScalarOp::kMax, get_image_input(n), get_spatial_axes(get_image_input(n)));
}

// The indices are flat offsets into the result, whose shape input 2 may override.
Tensor lower_max_unpool(const Node& n) {
  const Tensor x = get_image_input(n);
  const Tensor indices = require_integer(n.input(1), "the indices");
  require_shape(indices, x.shape(), "the indices");
  const Window window =
      make_transposed_window(n, get_spatial(x.shape()), to_shape(n.get<Ints>("kernel_shape")));
  if (n.has_input(2)) require_shape(n.input(2), {Sym(x.rank())}, "the output shape");
  const Shape shape =
      n.has_input(2) ? n.shape_input(2) : join({get_leading(x.shape()), window.output()});
  const Sym count = count_elements(shape);
  const auto get_offset = [&](Index i) { return Indices{make_checked_index(indices[i], count)}; };
  return reshape(scatter(full({count}, literal(x.dtype(), 0)), x, get_offset, std::nullopt), shape);
}

Tensor lower_col2im(const Node& n) {
  const Tensor x = require_number(n.input(0, 3));
  const Shape image = n.shape_input(1);
  const Window window = make_sliding_window(n, image, n.shape_input(2));
  const Sym taps = count_elements(window.taps());
  const Sym channels = x.shape()[1] / taps;
  require_shape(x, {x.shape()[0], channels * taps, count_elements(window.output())}, "the input");
  return map(join({{x.shape()[0], channels}, image}), [&](Index i) {
    return reduce(ScalarOp::kAdd, window.taps(), [&](Index tap) {
      Indices block;
      Sym is_covered = 1;
      for (std::size_t a = 0; a < image.size(); ++a) {
        const WindowAxis& axis = window.axes[a];
        const Sym offset = i[2 + a] + axis.pad_before - tap[a] * axis.dilation;
        block.push_back(offset / axis.stride);
        is_covered = logical_and(is_covered, logical_and(equal(offset % axis.stride, 0),
                                                         in_bounds(block.back(), axis.output)));
      }
      const Sym row = i[1] * taps + flatten(tap, window.taps());
      return guard(is_covered, x[{i[0], row, flatten(block, window.output())}], 0);
    });
  });
}

}  // namespace

OperatorList get_pooling_operators() {
  return {
      {"AveragePool", 1, lower_average_pool},
      {"Col2Im", 18, lower_col2im},
      {"GlobalAveragePool", 1, lower_global_average_pool},
      {"GlobalLpPool", 1, lower_global_lp_pool},
      {"GlobalMaxPool", 1, lower_global_max_pool},
      {"LpPool", 2, lower_lp_pool},
      {"MaxPool", 1, lower_max_pool},
      {"MaxUnpool", 9, lower_max_unpool},
  };
}

}  // namespace lithe::ops
