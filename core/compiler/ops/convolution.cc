#include "core/compiler/ops/convolution.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/compiler/ops/tensors.h"
#include "core/compiler/ops/window.h"

namespace lithe::ops {
namespace {

// With fewer channels than this, channels-last layout leaves most vector lanes unused.
constexpr std::int64_t kMinChannelsLastCount = 8;
constexpr std::int64_t kVectorLaneCount = 16;

Shape get_spatial(const Shape& shape) { return slice(shape, 2, shape.size()); }
// The spatial part of a channels-last shape or index.
Shape get_channels_last_spatial(const Shape& shape) { return slice(shape, 1, shape.size() - 1); }

// The region of `x` with `extents` at `origin`, in channels-last layout, zero-padded.
Tensor pad_channels_last(Tensor x, const Indices& origin, const Shape& extents) {
  const Sym channels = x.shape()[1];
  const auto element = [&](Index i) {
    Indices source{i[0], i.back()};
    Sym is_inside = 1;
    for (std::size_t a = 0; a < origin.size(); ++a) {
      source.push_back(origin[a] + i[a + 1]);
      is_inside = logical_and(is_inside, in_bounds(source.back(), x.shape()[a + 2]));
    }
    return guard(is_inside, x[source], 0);
  };
  return map(join({{x.shape()[0]}, extents, {channels}}), element,
             less(channels, kMinChannelsLastCount) == 1 ? Layout::kAny : Layout::kFixed);
}

Tensor view_channels_last(Tensor x) {
  return map(join({{x.shape()[0]}, get_spatial(x.shape()), {x.shape()[1]}}),
             [&](Index i) { return x[join({{i[0], i.back()}, get_channels_last_spatial(i)})]; });
}

// `y` has the shape [batch, spatial..., group, channel].
Tensor view_channels_first(Tensor y) {
  const Shape channels = slice(y.shape(), y.rank() - 2, y.rank());
  return map(join({{y.shape()[0], count_elements(channels)}, slice(y.shape(), 1, y.rank() - 2)}),
             [&](Index i) { return y[join({{i[0]}, get_spatial(i), unflatten(i[1], channels)})]; });
}

void check_operands(Tensor x, Tensor w) {
  require_same_dtype(require_number(x), w);
  if (x.rank() < 3 || w.rank() != x.rank()) {
    fail("the input has rank {} and the weights have rank {}, expected the same rank of at least 3",
         x.rank(), w.rank());
  }
}

Sym divide_channels(Sym channels, std::int64_t groups) {
  require(equal(channels % groups, 0),
          "the channel count is {}, expected a multiple of the group count {}", {channels, groups});
  return channels / groups;
}

// Each output channel reads one input channel, so K is too small for the GEMM microkernel.
Tensor convolve_depthwise(Tensor x, Tensor w, const Window& window, Sym multiplier) {
  const Sym channels = w.shape()[0];
  // A graph input keeps its channels-first layout if an output row fills a vector.
  const bool keeps_layout =
      x->statement == nullptr && estimate(window.output().back()) >= kVectorLaneCount;
  const Tensor image =
      keeps_layout ? view_channels_last(x)
                   : pad_channels_last(x, Indices(window.axes.size()), get_spatial(x.shape()));
  const auto weight = [&](Index i) { return w[join({{i.back(), 0}, slice(i, 0, i.size() - 1)})]; };
  const Tensor weights = map(join({window.taps(), {channels}}), weight, Layout::kFixed);
  const Tensor y = map(join({{x.shape()[0]}, window.output(), {channels}}), [&](Index i) {
    return reduce(ScalarOp::kAdd, window.taps(), [&](Index tap) {
      const Indices source = window.get_input_index(get_channels_last_spatial(i), tap);
      const Scalar pixel = image[join({{i[0]}, source, {i.back() / multiplier}})];
      return guard(window.contains(source), pixel, 0) * weights[join({tap, {i.back()}})];
    });
  });
  return map(join({{x.shape()[0], channels}, window.output()}),
             [&](Index i) { return y[join({{i[0]}, get_spatial(i), {i[1]}})]; });
}

Tensor add_bias(const Node& n, Tensor y) {
  if (!n.has_input(2)) return y;
  const Tensor bias = n.input(2, 1);
  require_equal(bias.shape()[0], y.shape()[1],
                "the bias has {} channels, expected {} (the output channel count)");
  return map(y.shape(), [&](Index i) { return y[i] + bias[{i[1]}]; });
}

Tensor lower_conv(const Node& n) { return add_bias(n, convolve(n, n.input(0), n.input(1))); }

// Sub-pixel decomposition: output index p = q * stride + r uses only the taps r, r + stride, ...,
// so each phase r is an ordinary convolution over q. Requires the same tap count in all phases.
Tensor convolve_phases(Tensor x, Tensor w, const Window& window, std::int64_t groups) {
  const Sym input_channels = w.shape()[0] / groups;
  const Sym output_channels = w.shape()[1];
  const std::size_t rank = window.axes.size();

  Shape strides;
  Shape taps;
  Shape phase_extents;
  Indices origin;
  Shape extents;
  for (const WindowAxis& axis : window.axes) {
    strides.push_back(axis.stride);
    taps.push_back(axis.taps / axis.stride);
    phase_extents.push_back(ceil_div(axis.pad_before % axis.stride + axis.output, axis.stride));
    origin.push_back(axis.pad_before / axis.stride - taps.back() + 1);
    extents.push_back(phase_extents.back() + taps.back() - 1);
  }
  const Tensor image = pad_channels_last(x, origin, extents);
  // The GEMM's N dimension combines the last axis' phases with the channels, which stores the
  // result in output order. It includes the phases of all axes if they fit in one vector.
  const std::size_t outer_rank =
      less(kVectorLaneCount, count_elements(strides) * output_channels) == 0 ? 0 : rank - 1;
  const Shape columns = join({slice(strides, outer_rank, rank), {output_channels}});
  const auto interleave = [&](const Indices& q, const Indices& r, Sym column) {
    Indices interleaved;
    for (std::size_t a = 0; a < rank; ++a) {
      interleaved.push_back(q[a]);
      interleaved.push_back(a < outer_rank ? r[a] : r.back());
    }
    interleaved.back() = column;
    return interleaved;
  };

  const auto weight = [&](Index i) {
    const Indices column = unflatten(i.back(), columns);
    const Indices phase = join({slice(i, 1, 1 + outer_rank), column});
    Indices source{i[0] * input_channels + i[i.size() - 2], column.back()};
    for (std::size_t a = 0; a < rank; ++a) {
      source.push_back((taps[a] - 1 - i[1 + outer_rank + a]) * strides[a] + phase[a]);
    }
    return w[source];
  };
  const Tensor weights = map(join({{groups},
                                   slice(strides, 0, outer_rank),
                                   taps,
                                   {input_channels, count_elements(columns)}}),
                             weight);

  const Shape phased_shape =
      interleave(phase_extents, join({strides, {1}}), count_elements(columns));
  const Tensor phased = map(join({{x.shape()[0], groups}, phased_shape}), [&](Index i) {
    Indices phase;
    for (std::size_t a = 0; a < outer_rank; ++a) phase.push_back(i[3 + 2 * a]);
    const auto pixel = [&](Index k) {
      Indices source{i[0]};
      for (std::size_t a = 0; a < rank; ++a) source.push_back(i[2 + 2 * a] + k[a]);
      return image[join({source, {i[1] * input_channels + k.back()}})];
    };
    return contract(join({taps, {input_channels}}), pixel,
                    [&](Index k) { return weights[join({{i[1]}, phase, k, {i.back()}})]; });
  });
  return map(join({{x.shape()[0], output_channels * groups}, window.output()}), [&](Index i) {
    Indices q;
    Indices r;
    for (std::size_t a = 0; a < rank; ++a) {
      const Sym padded_index = i[2 + a] + window.axes[a].pad_before % strides[a];
      q.push_back(padded_index / strides[a]);
      r.push_back(padded_index % strides[a]);
    }
    const Sym column =
        flatten(join({slice(r, outer_rank, rank), {i[1] % output_channels}}), columns);
    return phased[join({{i[0], i[1] / output_channels}, interleave(q, join({r, {0}}), column)})];
  });
}

// A GEMM multiplies each input pixel by every tap, and col2im sums the terms of each output.
Tensor convolve_by_col2im(Tensor x, Tensor w, const Window& window, std::int64_t groups) {
  const Sym input_channels = w.shape()[0] / groups;
  const Sym output_channels = w.shape()[1];
  const std::size_t rank = window.axes.size();
  const Shape columns = join({window.taps(), {output_channels}});
  const Tensor image = pad_channels_last(x, Indices(rank), get_spatial(x.shape()));
  const Shape pixels = slice(image.shape(), 0, rank + 1);
  const Tensor tap_products = map(join({pixels, {groups, count_elements(columns)}}), [&](Index i) {
    const Sym first = i[rank + 1] * input_channels;
    const Indices column = unflatten(i.back(), columns);
    return contract(
        {input_channels},
        [&](Index k) { return image[join({slice(i, 0, rank + 1), {first + k[0]}})]; },
        [&](Index k) { return w[join({{first + k[0], column.back()}, slice(column, 0, rank)})]; });
  });
  Shape overlap_counts;
  for (const WindowAxis& axis : window.axes)
    overlap_counts.push_back(ceil_div(axis.span(), axis.stride));
  const Tensor y =
      map(join({{x.shape()[0]}, window.output(), {groups, output_channels}}), [&](Index i) {
        return reduce(ScalarOp::kAdd, overlap_counts, [&](Index overlap) {
          Indices source;
          Indices tap;
          Sym contributes = 1;
          for (std::size_t a = 0; a < rank; ++a) {
            const WindowAxis& axis = window.axes[a];
            const Sym padded_index = i[1 + a] + axis.pad_before;
            const Sym offset = padded_index % axis.stride + overlap[a] * axis.stride;
            source.push_back(padded_index / axis.stride - overlap[a]);
            tap.push_back(offset / axis.dilation);
            contributes = logical_and(contributes, logical_and(less(offset, axis.span()),
                                                               equal(offset % axis.dilation, 0)));
          }
          const Sym column = flatten(join({tap, {i.back()}}), columns);
          return guard(logical_and(contributes, window.contains(source)),
                       tap_products[join({{i[0]}, source, {i[rank + 1], column}})], 0);
        });
      });
  return view_channels_first(y);
}

bool is_finite_constant(Tensor x) {
  const Constant* source = x.defined_by<Constant>();
  if (source == nullptr || x.dtype() != DType::kF32) return false;
  const std::span<const std::byte> bytes = source->tensor.data.view;
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    float element = 0;
    std::memcpy(&element, &bytes[offset], sizeof element);
    if (!std::isfinite(element)) return false;
  }
  return true;
}

Tensor lower_conv_transpose(const Node& n) {
  const Tensor x = n.input(0);
  const Tensor w = n.input(1);
  check_operands(x, w);
  const std::int64_t groups = n.get_positive("group", 1);
  divide_channels(require_equal(x.shape()[1], w.shape()[0],
                                "the input channel count is {}, expected {} from the weight shape"),
                  groups);
  const Window window = make_transposed_window(n, get_spatial(x.shape()), get_kernel_shape(n, w));
  const bool has_uniform_phases = std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.taps % axis.stride == 0;
  });
  // The phase decomposition multiplies the weights by zero padding, so they must be finite.
  const bool uses_phases = has_uniform_phases && is_finite_constant(w);
  return add_bias(n, (uses_phases ? convolve_phases : convolve_by_col2im)(x, w, window, groups));
}

}  // namespace

Tensor convolve(const Node& n, Tensor x, Tensor w) {
  check_operands(x, w);
  const std::int64_t groups = n.get_positive("group", 1);
  const Sym input_channels = w.shape()[1];
  const Sym output_channels = divide_channels(w.shape()[0], groups);
  require_equal(x.shape()[1], input_channels * groups,
                "the input channel count is {}, expected {} from the weight shape");
  const Window window = make_sliding_window(n, get_spatial(x.shape()), get_kernel_shape(n, w));
  if (input_channels == 1 && groups > 1) return convolve_depthwise(x, w, window, output_channels);

  Indices origin;
  Shape extents;
  for (const WindowAxis& axis : window.axes) {
    origin.push_back(-axis.pad_before);
    extents.push_back(axis.pad_before + axis.input + axis.pad_after);
  }
  const Tensor image = pad_channels_last(x, origin, extents);
  const std::size_t rank = origin.size();
  const Tensor y =
      map(join({{x.shape()[0]}, window.output(), {groups, output_channels}}), [&](Index i) {
        const Sym group = i[rank + 1];
        const auto pixel = [&](Index k) {
          Indices source = window.get_input_index(slice(i, 1, rank + 1), k);
          for (std::size_t a = 0; a < rank; ++a) source[a] = source[a] - origin[a];
          return image[join({{i[0]}, source, {group * input_channels + k.back()}})];
        };
        return contract(join({window.taps(), {input_channels}}), pixel, [&](Index k) {
          return w[join({{group * output_channels + i.back(), k.back()}, slice(k, 0, rank)})];
        });
      });
  return view_channels_first(y);
}

OperatorList get_convolution_operators() {
  return {
      {"Conv", 1, lower_conv},
      {"ConvTranspose", 1, lower_conv_transpose},
  };
}

}  // namespace lithe::ops
