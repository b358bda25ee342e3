// Resize and Upsample. Every mode is separable, so axes are resized one after another.
#include <algorithm>
#include <cmath>

#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/interpolation.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// Coordinates are float32, as in ONNX Runtime, so that both round to the same index.
Scalar to_float(Sym number) { return cast(integer(number), DType::kF32); }

// The parameters of one resized axis.
struct ResizeAxis {
  std::size_t axis = 0;
  Sym input_extent;
  Sym output_extent;
  Scalar scale;
  Scalar length;  // of the output, before truncation to `output_extent`
  // The region of interest for tf_crop_and_resize, in normalized coordinates.
  Scalar start = literal(DType::kF32, 0);
  Scalar end = literal(DType::kF32, 1);
  // Whether the axis is copied unchanged, which may be known only at run time.
  Scalar is_identity = literal(DType::kBool, 0);
};

std::string_view get_coordinate_mode(const Node& n) {
  if (n.version < 11 || n.op == "Upsample") return "asymmetric";
  return n.get_choice("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

Scalar transform_coordinate(const Node& n, const ResizeAxis& s, Sym index) {
  const std::string_view mode = get_coordinate_mode(n);
  const Scalar x = to_float(index);
  const Scalar last = to_float(s.input_extent - 1);
  const Scalar has_span = integer(less(1, s.output_extent), DType::kBool);
  const Scalar last_output = to_float(s.output_extent - 1);
  if (mode == "asymmetric") return x / s.scale;
  if (mode == "align_corners") return select(has_span, x * last / last_output, 0);
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5) / s.scale;
  if (mode == "tf_crop_and_resize") {
    return select(has_span, s.start * last + x * (s.end - s.start) * last / last_output,
                  0.5 * (s.start + s.end) * last);
  }
  const Scalar center = (x + 0.5) / s.scale - 0.5;
  if (mode == "pytorch_half_pixel") return select(has_span, center, 0);
  if (mode == "half_pixel") return center;
  return center + to_float(s.input_extent) * 0.5 * (1 - to_float(s.output_extent) / s.length);
}

// The input coordinate of the output `index`.
Scalar compute_source_coordinate(const Node& n, const ResizeAxis& s, Sym index) {
  return select(s.is_identity, to_float(index), transform_coordinate(n, s, index));
}

std::string_view get_nearest_mode(const Node& n) {
  if (n.version < 11 || n.op == "Upsample") return "floor";
  return n.get_choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

// The integer scale, if nearest-neighbor resizing repeats each element that many times.
std::optional<std::int64_t> find_repeat_factor(const Node& n, const ResizeAxis& s) {
  const std::optional<double> scale = s.scale.number();
  if (!scale || *scale < 1 || *scale > kMaxExtent || *scale != std::floor(*scale)) return {};
  const std::string_view mode = get_coordinate_mode(n);
  const bool rounds_down = mode == "asymmetric" || mode == "tf_half_pixel_for_nn";
  const bool is_centered = mode == "half_pixel" || mode == "pytorch_half_pixel";
  const bool repeats = (rounds_down && get_nearest_mode(n) == "floor") ||
                       (is_centered && get_nearest_mode(n).starts_with("round"));
  return repeats ? std::optional<std::int64_t>(*scale) : std::nullopt;
}

// Input indices, materialized once for all rows of the output.
Tensor make_index_table(const ResizeAxis& s, const Shape& shape,
                        const ElementFunction& coordinate) {
  const auto index = [&](Index i) {
    return cast(clamp(coordinate(i), 0, to_float(s.input_extent - 1)), DType::kI32);
  };
  return map(shape, index, Layout::kFixed);
}

Tensor resize_nearest(const Node& n, Tensor x, const ResizeAxis& s) {
  const Shape shape = replace_at(x.shape(), s.axis, s.output_extent);
  if (const std::optional<std::int64_t> factor = find_repeat_factor(n, s)) {
    return map(shape, [&](Index i) { return x[replace_at(i, s.axis, i[s.axis] / *factor)]; });
  }
  const std::string_view mode = get_nearest_mode(n);
  const Tensor sources = make_index_table(s, {s.output_extent}, [&](Index i) {
    const Scalar coordinate_value = compute_source_coordinate(n, s, i[0]);
    // Opset 10 does not specify the rounding. ONNX Runtime rounds up when it downsamples.
    if (n.version < 11)
      return select(less(s.scale, 1), ceiling(coordinate_value), floor(coordinate_value));
    if (mode == "floor") return floor(coordinate_value);
    if (mode == "ceil") return ceiling(coordinate_value);
    // Float32 error can move a tie, so a fraction this close to 0.5 is one, as in ONNX Runtime.
    constexpr double kTieTolerance = 1e-6;
    const Scalar excess = coordinate_value - floor(coordinate_value) - 0.5;
    const Scalar rounds_up = mode == "round_prefer_ceil" ? less(-kTieTolerance, excess)
                                                         : less_equal(kTieTolerance, excess);
    return floor(coordinate_value) + cast(rounds_up, DType::kF32);
  });
  return map(shape, [&](Index i) {
    return x[replace_at(i, s.axis, make_clamped_index(sources[{i[s.axis]}], s.input_extent))];
  });
}

Scalar sum_over_taps(Sym taps, const std::function<Scalar(Sym)>& term) {
  if (!taps.constant() || *taps.constant() > 4) {
    return reduce(ScalarOp::kAdd, {taps}, [&](Index r) { return term(r[0]); });
  }
  Scalar sum = term(0);
  for (std::int64_t tap = 1; tap < *taps.constant(); ++tap) sum = sum + term(tap);
  return sum;
}

Tensor interpolate(const Node& n, Tensor x, const ResizeAxis& s, bool cubic) {
  const bool antialias = n.get_flag("antialias");
  const bool exclude_outside = n.get_flag("exclude_outside");
  // Antialiasing scales the kernel's support by the downsampling factor.
  const Scalar compression =
      antialias ? select(s.is_identity, 1, min(s.scale, 1)) : literal(DType::kF32, 1);
  const Sym radius = to_extent(ceiling((cubic ? 2 : 1) / compression));
  const Shape table{2 * radius, s.output_extent};
  const auto get_neighbor = [&](Index i) {
    return floor(compute_source_coordinate(n, s, i[1])) + to_float(i[0] + 1 - radius);
  };
  const auto weight = [&](Index i) {
    const Scalar coordinate_value = get_neighbor(i);
    const Scalar distance =
        (coordinate_value - compute_source_coordinate(n, s, i[1])) * compression;
    const Scalar kernel_value =
        cubic ? compute_cubic_weight(distance, n.get_float("cubic_coeff_a", -0.75F))
              : compute_linear_weight(distance);
    return exclude_outside ? select(less(coordinate_value, 0) |
                                        less(to_float(s.input_extent - 1), coordinate_value),
                                    0, kernel_value)
                           : kernel_value;
  };
  Tensor weights = map(table, weight, Layout::kFixed);
  if (antialias || exclude_outside) {
    weights = divide(weights, reduce(ScalarOp::kAdd, weights, Axes::make_single(0, 2)));
  }
  const Tensor sources = make_index_table(s, table, get_neighbor);
  return map(replace_at(x.shape(), s.axis, s.output_extent), [&](Index i) {
    return sum_over_taps(table[0], [&](Sym tap) {
      const Indices entry{tap, i[s.axis]};
      const Scalar term =
          cast(weights[entry], x.dtype()) *
          x[replace_at(i, s.axis, make_clamped_index(sources[entry], s.input_extent))];
      // On an unchanged axis, such as the batch, a weight of 0 must not propagate a neighbor's NaN.
      return select(s.is_identity & integer(logical_not(equal(tap, radius - 1)), DType::kBool), 0,
                    term);
    });
  });
}

void set_scale(ResizeAxis& s, Scalar scale) {
  const std::optional<double> constant_scale = scale.number();
  if (constant_scale && !(*constant_scale > 0))
    fail("a scale is {}, expected a positive value", *constant_scale);
  s.scale = constant_scale ? scale : checked(less(0, scale), scale, "a scale is not positive");
  s.length = s.scale * to_float(s.input_extent);
  // For a multiple of 1/64, the output extent stays a symbolic expression of the input extent.
  constexpr std::int64_t kDenominator = 64;
  if (constant_scale && *constant_scale < 1 << 20 &&
      std::fmod(*constant_scale * kDenominator, 1) == 0) {
    s.output_extent =
        s.input_extent * static_cast<std::int64_t>(*constant_scale * kDenominator) / kDenominator;
  } else {
    s.output_extent = to_extent(s.length);
  }
}

std::string_view get_aspect_ratio_policy(const Node& n) {
  return n.get_choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
}

void set_sizes(const Node& n, std::vector<ResizeAxis>& axes, const Shape& sizes) {
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    ResizeAxis& s = axes[k];
    s.output_extent = sizes[k];
    s.length = to_float(s.output_extent);
    const Sym factor = s.output_extent == s.input_extent ? 1
                       : s.input_extent == 0             ? 0
                                                         : s.output_extent / s.input_extent;
    s.scale = factor.constant() && factor * s.input_extent == s.output_extent
                  ? to_float(factor)
                  : s.length / to_float(s.input_extent);
  }
  const std::string_view policy = get_aspect_ratio_policy(n);
  if (policy == "stretch" || axes.empty()) return;
  Scalar scale = axes[0].scale;
  for (const ResizeAxis& s : axes) {
    scale = policy == "not_larger" ? min(scale, s.scale) : max(scale, s.scale);
  }
  for (ResizeAxis& s : axes) {
    s.scale = scale;
    s.length = scale * to_float(s.input_extent);
    s.output_extent = to_extent(s.length + 0.5);
  }
}

// In opset 11 these inputs are required, so an empty tensor denotes an omitted one.
bool has_nonempty_input(const Node& n, std::size_t input) {
  return n.has_input(input) && count_elements(n.input(input).shape()) != 0;
}

Tensor get_float_list_input(const Node& n, std::size_t input, std::size_t count,
                            std::string_view role) {
  require_shape(require_float(n.input(input), role), {Sym(count)}, role);
  return cast(n.input(input), DType::kF32);
}

std::vector<ResizeAxis> get_resize_axes(const Node& n) {
  const Tensor x = n.input(0);
  std::vector<ResizeAxis> axes;
  const Ints listed = n.get("axes", Ints());
  const std::size_t count = listed.empty() ? x.rank() : Axes(to_shape(listed), x.rank()).size();
  for (std::size_t k = 0; k < count; ++k) {
    const std::size_t axis = listed.empty() ? k : normalize_axis(listed[k], x.rank());
    axes.push_back({.axis = axis, .input_extent = x.shape()[axis]});
  }
  if (n.has("scales")) {
    const auto scales = n.get<std::vector<float>>("scales");
    if (scales.size() != count)
      fail("the attribute 'scales' has {} entries, expected {}", scales.size(), count);
    for (std::size_t k = 0; k < count; ++k) set_scale(axes[k], literal(DType::kF32, scales[k]));
  } else if (has_nonempty_input(n, 3)) {
    if (n.has_input(2)) {
      require_equal(count_elements(n.input(2).shape()), 0,
                    "with sizes, the scale count is {}, expected {}");
    }
    require_shape(n.input(3), {Sym(count)}, "the sizes");
    set_sizes(n, axes, n.shape_input(3));
  } else {
    const Tensor scales =
        get_float_list_input(n, n.inputs.size() == 2 ? 1 : 2, count, "the scales");
    for (std::size_t k = 0; k < count; ++k) set_scale(axes[k], scales[{Sym(k)}]);
  }
  if (get_coordinate_mode(n) == "tf_crop_and_resize") {
    const Tensor region = get_float_list_input(n, 1, 2 * count, "the region");
    for (std::size_t k = 0; k < count; ++k) {
      axes[k].start = region[{Sym(k)}];
      axes[k].end = region[{Sym(k + count)}];
    }
  } else if (n.inputs.size() > 2) {
    n.ignore_input(1);
  }
  return axes;
}

// An axis is unchanged if its scale is 1 and it is not cropped. As in ONNX Runtime, all axes are
// unchanged if the output has the input's shape, as for a scale of 1.1 on 5 elements.
void mark_identity_axes(const Node& n, std::vector<ResizeAxis>& axes) {
  const bool has_sizes = has_nonempty_input(n, 3);
  const bool has_exact_scales = has_sizes && get_aspect_ratio_policy(n) == "stretch";
  Sym keeps_shape = has_exact_scales || get_coordinate_mode(n) == "tf_crop_and_resize" ? 0 : 1;
  for (const ResizeAxis& s : axes) {
    const double scale = s.scale.number().value_or(1);
    const bool changes_extent = scale >= 2 || (scale < 1 && !has_sizes);
    keeps_shape =
        changes_extent ? 0 : logical_and(keeps_shape, equal(s.output_extent, s.input_extent));
  }
  for (ResizeAxis& s : axes) {
    const Scalar has_unit_scale = equal(s.scale, 1) & equal(s.start, 0) & equal(s.end, 1);
    s.is_identity = has_unit_scale.number() == 1
                        ? has_unit_scale
                        : has_unit_scale | integer(keeps_shape, DType::kBool);
  }
}

Tensor extrapolate(const Node& n, Tensor x, const std::vector<ResizeAxis>& axes) {
  const Scalar fill = literal(x.dtype(), n.get_float("extrapolation_value", 0));
  return map(x.shape(), [&](Index i) {
    Scalar element = x[i];
    for (const ResizeAxis& s : axes) {
      const Scalar coordinate_value = compute_source_coordinate(n, s, i[s.axis]);
      element =
          select(less(coordinate_value, 0) | less(to_float(s.input_extent - 1), coordinate_value),
                 fill, element);
    }
    return element;
  });
}

Tensor lower_resize(const Node& n) {
  const DType dtype = n.input(0).dtype();
  const std::string_view mode = n.get_choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  if (n.version >= 11 && n.op == "Resize") {
    // Each of these applies to some modes only, and exporters write them for all.
    n.ignore_attributes({"antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value",
                         "keep_aspect_ratio_policy", "nearest_mode"});
  }
  std::vector<ResizeAxis> axes = get_resize_axes(n);
  mark_identity_axes(n, axes);
  std::erase_if(axes, [](const ResizeAxis& s) { return s.is_identity.number() == 1; });
  // The last axis needs gathers, so it is resized while the row count is smallest: first when
  // upsampling, last when downsampling.
  if (!axes.empty() && !(axes[0].scale.number().value_or(1) < 1)) std::ranges::reverse(axes);
  Tensor x = n.input(0);
  if (mode != "nearest") x = cast(require_number(x), dtype == DType::kF64 ? dtype : DType::kF32);
  for (const ResizeAxis& s : axes) {
    require(logical_or(less(0, s.input_extent), equal(s.output_extent, 0)),
            "cannot resize an empty axis to size {}", {s.output_extent});
    x = mode == "nearest" ? resize_nearest(n, x, s) : interpolate(n, x, s, mode == "cubic");
  }
  if (get_coordinate_mode(n) == "tf_crop_and_resize") x = extrapolate(n, x, axes);
  return cast(is_integer(dtype) && is_float(x.dtype()) ? elementwise(x, ir::round) : x, dtype);
}

}  // namespace

OperatorList get_resize_operators() {
  return {
      {"Resize", 10, lower_resize},
      {"Upsample", 7, lower_resize},
  };
}

}  // namespace lithe::ops
