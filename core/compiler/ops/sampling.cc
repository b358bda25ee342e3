// Operators that interpolate an image at coordinates read from a tensor.
#include <array>

#include "core/compiler/ir/control.h"
#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/interpolation.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"
#include "core/compiler/ops/window.h"

namespace lithe::ops {
namespace {

struct Sampler {
  enum class Padding : std::uint8_t { kZero, kEdge, kReflectAtCenters, kReflectAtBorders };

  Tensor image;
  int taps = 2;  // along each axis: 1 for nearest, 2 for linear and 4 for cubic
  Padding padding_rule = Padding::kZero;
  ScalarOp combiner = ScalarOp::kAdd;

  // Interpolates at the coordinates `point` of the axes that follow the `leading` indices.
  [[nodiscard]] Scalar sample(Index leading, std::span<const Scalar> point,
                              Scalar weight = 1) const {
    if (point.empty()) return image[leading] * weight;
    const Sym extent = image.shape()[leading.size()];
    require(less(0, extent), "a spatial axis has size 0, expected at least 1");
    const Scalar size = integer(extent, point[0].dtype());
    std::optional<Scalar> total;
    for (int tap = 0; tap < taps; ++tap) {
      const int offset = tap + 1 - taps / 2;
      const Scalar pixel = taps == 1 ? round(point[0]) : floor(point[0]) + offset;
      const Scalar distance = pixel - point[0];
      const Scalar tap_weight = taps == 1   ? weight
                                : taps == 2 ? weight * compute_linear_weight(distance)
                                            : weight * compute_cubic_weight(distance, -0.75);
      const Sym index = make_clamped_index(cast(reflect(pixel, size), DType::kI32), extent);
      Scalar term = sample(join({leading, {index}}), point.subspan(1), tap_weight);
      if (padding_rule == Padding::kZero)
        term = select(less_equal(0, pixel) & less(pixel, size), term, 0);
      total = total ? make(combiner, {*total, term}) : term;
    }
    return *total;
  }

  [[nodiscard]] Scalar reflect(Scalar pixel, Scalar size) const {
    if (padding_rule == Padding::kZero || padding_rule == Padding::kEdge) return pixel;
    const bool at_borders = padding_rule == Padding::kReflectAtBorders;
    const Scalar period = at_borders ? 2 * size : max(2 * (size - 1), 1);
    const Scalar phase = pixel - floor(pixel / period) * period;
    return min(phase, period - phase - (at_borders ? 1 : 0));
  }
};

// The expression size is exponential in the spatial rank.
constexpr std::size_t kMaxSpatialRank = 4;

Tensor get_image_input(const Node& n) {
  const Tensor x = require_number(n.input_of_rank_at_least(0, 3));
  if (x.rank() > 2 + kMaxSpatialRank) {
    fail("the input has {} spatial axes, expected at most {}", x.rank() - 2, kMaxSpatialRank);
  }
  return cast(x, x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
}

Tensor lower_grid_sample(const Node& n) {
  using enum Sampler::Padding;
  const Tensor x = get_image_input(n);
  const std::size_t rank = x.rank() - 2;
  const Tensor grid = cast(require_float(n.input(1, x.rank()), "the grid"), x.dtype());
  const Shape points = slice(grid.shape(), 1, rank + 1);
  require_shape(grid, join({{x.shape()[0]}, points, {Sym(rank)}}), "the grid");
  const bool aligns_corners = n.get_flag("align_corners");
  const auto mode = n.get_choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const auto padding = n.get_choice("padding_mode", {"zeros", "border", "reflection"});
  Sampler sampler{x, mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : 4};
  if (padding == "border") sampler.padding_rule = kEdge;
  if (padding == "reflection")
    sampler.padding_rule = aligns_corners ? kReflectAtCenters : kReflectAtBorders;

  return map(join({slice(x.shape(), 0, 2), points}), [&](Index i) {
    std::vector<Scalar> point;
    for (std::size_t a = 0; a < rank; ++a) {
      // Grid coordinates are in [-1, 1], with the last axis first.
      const Scalar shifted = grid[join({{i[0]}, slice(i, 2, i.size()), {Sym(rank - 1 - a)}})] + 1;
      const Scalar size = integer(x.shape()[2 + a], x.dtype());
      point.push_back(aligns_corners ? shifted * 0.5 * (size - 1) : (shifted * size - 1) * 0.5);
    }
    return cast(sampler.sample(slice(i, 0, 2), point), n.input(0).dtype());
  });
}

Tensor lower_affine_grid(const Node& n) {
  const Tensor theta = upcast(require_float(n.input(0, 3)));
  const Shape size = n.shape_input(1);
  if (size.size() != 4 && size.size() != 5)
    fail("the size has {} entries, expected 4 or 5", size.size());
  const std::int64_t rank = std::ssize(size) - 2;
  require_shape(theta, {size[0], rank, rank + 1}, "theta");
  return map(join({{size[0]}, slice(size, 2, size.size()), {rank}}), [&](Index i) {
    Scalar sum = theta[{i[0], i.back(), rank}];
    for (std::int64_t a = 0; a < rank; ++a) {
      const Scalar twice = integer(2 * i[rank - a], theta.dtype());
      const Scalar extent = integer(size[rank + 1 - a], theta.dtype());
      const Scalar unit =
          n.get_flag("align_corners") ? twice / max(extent - 1, 1) : (twice + 1) / extent;
      sum = mul_add(unit - 1, theta[{i[0], i.back(), a}], sum);
    }
    return cast(sum, n.input(0).dtype());
  });
}

// Builds a result of `shape`, [region, channel, bin row, bin column], in a loop over the regions.
// `count_samples` returns a region's sample count per bin along the axis 0 (y) or 1 (x). Kernel
// loops need uniform extents, so one kernel would sample all regions on the largest grid.
Tensor map_regions(const Shape& shape,
                   const std::function<Scalar(Sym region, int axis)>& count_samples,
                   const std::function<Scalar(Index, const Shape& grid)>& element) {
  const Tensor grids = map({shape[0], 2}, [&](Index i) {
    const Scalar is_y = integer(equal(i[1], 0), DType::kBool);
    return cast(select(is_y, count_samples(i[0], 0), count_samples(i[0], 1)), DType::kI64);
  });
  const auto build_region = [&](Sym region, const Values&) {
    Shape grid = read_elements(select_index(grids, 0, region));
    for (Sym& extent : grid) extent = require_extent(extent);
    return Values{map(slice(shape, 1, shape.size()),
                      [&](Index i) { return element(join({{region}, i}), grid); })};
  };
  return refine_extents(make_stacking_loop(shape[0], {}, build_region)[0], shape);
}

Tensor lower_roi_align(const Node& n) {
  const Tensor x = get_image_input(n);
  const Tensor regions = cast(require_float(n.input(1, 2), "the regions"), x.dtype());
  const Sym count = regions.shape()[0];
  require_shape(regions, {count, 4}, "the regions");
  require_shape(require_integer(n.input(2), "the batch indices"), {count}, "the batch indices");
  const Shape bins{n.get_positive("output_height", 1), n.get_positive("output_width", 1)};
  const bool is_half_pixel =
      n.version >= 16 && n.get_choice("coordinate_transformation_mode",
                                      {"half_pixel", "output_half_pixel"}) == "half_pixel";
  // A region is x1, y1, x2, y2, and axis 0 is y.
  const auto get_corner = [&](Sym region, std::int64_t entry) {
    return regions[{region, entry}] * n.get_float("spatial_scale", 1) - (is_half_pixel ? 0.5 : 0);
  };
  const auto get_bin_size = [&](Sym region, int a) {
    const Scalar size = get_corner(region, 3 - a) - get_corner(region, 1 - a);
    return (is_half_pixel ? size : max(size, 1)) / integer(bins[a], x.dtype());
  };
  const bool averages = n.get_choice("mode", {"avg", "max"}) == "avg";
  const ScalarOp combiner = averages ? ScalarOp::kAdd : ScalarOp::kMax;
  const Sampler sampler{x, 2, Sampler::Padding::kEdge, combiner};

  const auto pool_bin = [&](Index i, const Shape& grid) {
    const Scalar total = reduce(combiner, grid, [&](Index g) {
      std::array<Scalar, 2> point;
      Scalar is_inside = literal(DType::kBool, 1);
      for (const int a : {0, 1}) {
        const Scalar size = integer(x.shape()[2 + a], x.dtype());
        const Scalar bin_size = get_bin_size(i[0], a);
        const Scalar coordinate =
            get_corner(i[0], 1 - a) + integer(i[2 + a], x.dtype()) * bin_size +
            (integer(g[a], x.dtype()) + 0.5) * bin_size / integer(grid[a], x.dtype());
        is_inside = is_inside & less_equal(-1, coordinate) & less_equal(coordinate, size);
        point[a] = clamp(coordinate, 0, size - 1);
      }
      const Sym batch = make_checked_index(n.input(2)[{i[0]}], x.shape()[0]);
      return select(is_inside, sampler.sample({batch, i[1]}, point), 0);
    });
    // An empty region has no samples, and its result is 0.
    const Sym sample_count = count_elements(grid);
    const Scalar result = averages ? total / integer(sample_count, x.dtype()) : total;
    return cast(select(integer(less(0, sample_count), DType::kBool), result, 0),
                n.input(0).dtype());
  };
  const Shape shape = join({{count, n.input(0, 4).shape()[1]}, bins});
  if (const std::int64_t ratio = n.get_int("sampling_ratio", 0); ratio > 0) {
    return map(shape, [&](Index i) { return pool_bin(i, {ratio, ratio}); });
  }
  const auto count_samples = [&](Sym region, int a) {
    return max(ceiling(get_bin_size(region, a)), 0);
  };
  return map_regions(shape, count_samples, pool_bin);
}

Tensor lower_max_roi_pool(const Node& n) {
  const Tensor x = require_float(n.input(0, 4));
  const Tensor regions = cast(require_float(n.input(1, 2), "the regions"), DType::kF32);
  const Sym count = regions.shape()[0];
  require_shape(regions, {count, 5}, "the regions");
  Shape bins = to_shape(n.get<Ints>("pooled_shape"));
  if (bins.size() != 2)
    fail("the attribute 'pooled_shape' has {} entries, expected 2", bins.size());
  for (const int a : {0, 1}) {
    bins[a] = require_extent(bins[a]);
    require(less(0, x.shape()[2 + a]), "a spatial axis has size 0, expected at least 1");
  }
  // A region is batch, x1, y1, x2, y2, with both corners included.
  const auto get_corner = [&](Sym region, std::int64_t entry) {
    const Scalar scaled = regions[{region, entry}] * n.get_float("spatial_scale", 1);
    return copy_sign(floor(abs(scaled) + 0.5), scaled);
  };
  const auto get_bin_size = [&](Sym region, int a) {
    return max(get_corner(region, 4 - a) - get_corner(region, 2 - a) + 1, 1) /
           integer(bins[a], DType::kF32);
  };
  const auto get_edge = [&](Index i, int a, bool is_end) {
    const Scalar offset = integer(i[2 + a] + (is_end ? 1 : 0), DType::kF32) * get_bin_size(i[0], a);
    return clamp((is_end ? ceiling(offset) : floor(offset)) + get_corner(i[0], 2 - a), 0,
                 integer(x.shape()[2 + a], DType::kF32));
  };
  // Rounding both edges outward widens a bin by less than 2.
  const auto count_samples = [&](Sym region, int a) {
    return min(get_bin_size(region, a) + 2, integer(x.shape()[2 + a], DType::kF32));
  };
  const auto pool_bin = [&](Index i, const Shape& grid) {
    const Scalar maximum = reduce(ScalarOp::kMax, grid, [&](Index step) {
      Indices source{make_checked_index(regions[{i[0], 0}], x.shape()[0]), i[1]};
      // Past the end of a bin, its last pixel repeats.
      for (const int a : {0, 1}) {
        const Scalar pixel = get_edge(i, a, false) + integer(step[a], DType::kF32);
        source.push_back(
            make_clamped_index(min(pixel, get_edge(i, a, true) - 1), x.shape()[2 + a]));
      }
      return x[source];
    });
    const auto is_nonempty = [&](int a) {
      return less(get_edge(i, a, false), get_edge(i, a, true));
    };
    return select(is_nonempty(0) & is_nonempty(1), maximum, 0);
  };
  return map_regions(join({{count, x.shape()[1]}, bins}), count_samples, pool_bin);
}

Tensor lower_deform_conv(const Node& n) {
  const Tensor x = get_image_input(n);
  const Tensor w = cast(n.input(1, x.rank()), x.dtype());
  const std::int64_t rank = std::ssize(x.shape()) - 2;
  const Window window =
      make_sliding_window(n, slice(x.shape(), 2, x.rank()), get_kernel_shape(n, w));
  const Sym groups = n.get_positive("group", 1);
  const Sym offset_groups = n.get_positive("offset_group", 1);
  const Sym taps = count_elements(window.taps());
  const Sym batch = x.shape()[0];
  const Sym channels =
      require_equal(x.shape()[1], w.shape()[1] * groups,
                    "the input channel count is {}, expected {} from the weight shape");
  require(logical_and(equal(channels % offset_groups, 0), equal(w.shape()[0] % groups, 0)),
          "the channel counts are {} and {}, expected multiples of offset_group {} and group {}",
          {channels, w.shape()[0], offset_groups, groups});
  const Tensor offsets = cast(n.input(2), x.dtype());
  require_shape(offsets, join({{batch, offset_groups * taps * rank}, window.output()}),
                "the offsets");
  const Shape mask_shape = join({{batch, offset_groups * taps}, window.output()});
  const Tensor mask =
      n.has_input(4) ? cast(n.input(4), x.dtype()) : full(mask_shape, literal(x.dtype(), 1));
  require_shape(mask, mask_shape, "the mask");

  const Tensor columns = map(join({{batch, channels, taps}, window.output()}), [&](Index i) {
    const Indices output = slice(i, 3, i.size());
    const Indices undeformed = window.get_input_index(output, unflatten(i[2], window.taps()));
    const Sym row = i[1] / (channels / offset_groups) * taps + i[2];
    std::vector<Scalar> point(rank);
    for (std::int64_t a = 0; a < rank; ++a) {
      point[a] =
          integer(undeformed[a], x.dtype()) + offsets[join({{i[0], row * rank + a}, output})];
    }
    return Sampler{x}.sample({i[0], i[1]}, point) * mask[join({{i[0], row}, output})];
  });
  const Tensor y = map(join({{batch, w.shape()[0]}, window.output()}), [&](Index i) {
    const Sym first = i[1] / (w.shape()[0] / groups) * w.shape()[1];
    return reduce(ScalarOp::kAdd, slice(w.shape(), 1, w.rank()), [&](Index k) {
      const Sym tap = flatten(slice(k, 1, k.size()), window.taps());
      return w[join({{i[1]}, k})] *
             columns[join({{i[0], first + k[0], tap}, slice(i, 2, i.size())})];
    });
  });
  if (!n.has_input(3)) return cast(y, n.input(0).dtype());
  require_shape(n.input(3), {w.shape()[0]}, "the bias");
  return cast(add(y, align_to_axis(cast(n.input(3), x.dtype()), 1, y.rank())), n.input(0).dtype());
}

}  // namespace

OperatorList get_sampling_operators() {
  return {
      {"AffineGrid", 20, lower_affine_grid}, {"DeformConv", 19, lower_deform_conv},
      {"GridSample", 16, lower_grid_sample}, {"MaxRoiPool", 1, lower_max_roi_pool},
      {"RoiAlign", 10, lower_roi_align},     {"GridSample", 1, lower_grid_sample, kMicrosoft},
  };
}

}  // namespace lithe::ops
