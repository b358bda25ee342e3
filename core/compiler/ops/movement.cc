// Data movement operators whose source indices are functions of shapes.
#include <algorithm>

#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

Scalar make_zero(DType dtype) { return literal(dtype, 0); }

Axes get_axes_or_leading(const std::optional<std::vector<Sym>>& listed, std::size_t count,
                         std::size_t rank) {
  return listed ? Axes(*listed, rank) : Axes::make_range(0, count, rank);
}

Tensor lower_transpose(const Node& n) {
  return transpose(n.input(0), n.get_permutation("perm", n.input(0).rank()));
}

Tensor lower_concat(const Node& n) {
  return concat(get_tensor_inputs(n), n.get_axis("axis", n.input(0).rank()));
}

Values lower_split(const Node& n) {
  const Tensor x = n.input(0);
  const std::size_t axis = n.get_axis("axis", x.rank(), 0);
  const Sym extent = x.shape()[axis];
  const std::int64_t count = std::ssize(n.outputs);
  if (count == 0 || n.get_int("num_outputs", count) != count) {
    fail("the node has {} outputs, expected {}", count, n.get_int("num_outputs", 1));
  }
  std::vector<Sym> sizes =
      n.get_list("split", 1, std::ssize(n.outputs)).value_or(std::vector<Sym>());
  if (sizes.empty()) {
    // From opset 18 the last part may be smaller.
    sizes.assign(count, n.version < 18 ? extent / count : ceil_div(extent, count));
    if (n.version >= 18) sizes.back() = extent - sizes[0] * (count - 1);
  }
  if (std::ssize(sizes) != count)
    fail("the split has {} sizes, expected {} (one for each output)", sizes.size(), count);
  std::vector<Sym> starts{0};
  for (Sym& size : sizes) {
    size = require_extent(size);
    starts.push_back(starts.back() + size);
  }
  require_equal(starts.back(), extent,
                "the sum of the split sizes is {}, expected the axis size {}");
  Values parts;
  for (std::int64_t k = 0; k < count; ++k)
    parts.push_back(slice_axis(x, axis, starts[k], sizes[k]));
  return parts;
}

// Clamps bounds and steps to a range in which arithmetic cannot overflow and slices are unchanged.
std::vector<Sym> clamp_magnitudes(std::vector<Sym> numbers) {
  for (Sym& number : numbers) {
    const bool is_runtime_value =
        number.atom() != nullptr && number.atom()->kind == AtomKind::kElement;
    if (is_runtime_value || number.constant())
      number = clamp(number, -2 * kMaxExtent, 2 * kMaxExtent);
  }
  return numbers;
}

// Converts a negative `bound` to an index from the start, and clamps it to [low, high].
Sym normalize_slice_bound(Sym bound, Sym extent, Sym low, Sym high) {
  // Exporters write "to the end" as any bound of at least this value. Treating it as the end gives
  // the result the input's extent, where min(extent, bound) would block later simplification.
  constexpr std::int64_t kMinEndSentinel = 1'000'000'000;
  if (bound.constant() >= kMinEndSentinel && !extent.constant()) {
    if (*bound.constant() < kMaxExtent) {
      require(less_equal(extent, bound),
              "the axis has size {}, expected at most {}, the bound that denotes its end",
              {extent, bound});
    }
    return high;
  }
  return min(max(select(less(bound, 0), bound + extent, bound), low), high);
}

// Slice's `starts` or `ends` input, whose length is dynamic, extended to `count` entries with
// `filler`.
std::vector<Sym> read_dynamic_bounds(Tensor list, std::size_t count, Sym filler) {
  const Sym length = list.shape()[0];
  require(less_equal(length, count), "the bound count is {}, expected at most {}",
          {length, Sym(count)});
  return read_elements(map({Sym(count)}, [&](Index i) {
    return guard(less(i[0], length), cast(list[i], DType::kI64), integer(filler));
  }));
}

Tensor lower_slice(const Node& n) {
  const Tensor x = n.input(0);
  const auto get_bounds = [&](std::string_view attribute, std::size_t input, Sym filler) {
    if (n.has(attribute)) return clamp_magnitudes(*n.get_list(attribute, input));
    if (get_static_shape(n.input(input).shape())) return clamp_magnitudes(n.integers_input(input));
    const Tensor list = require_integer(n.input(input, 1), "the bounds");
    // Without `axes`, the axes past the end of the list are not sliced.
    const std::optional<std::vector<Sym>> listed_axes = n.get_list("axes", 3);
    require_shape(list, listed_axes ? Shape{Sym(listed_axes->size())} : n.input(1).shape(),
                  "the bounds");
    const Sym start_count = count_elements(n.input(1).shape());
    const std::size_t count =
        listed_axes ? listed_axes->size() : start_count.constant().value_or(x.rank());
    return clamp_magnitudes(read_dynamic_bounds(list, count, filler));
  };
  const std::vector<Sym> listed_starts = get_bounds("starts", 1, 0);
  const Axes axes = get_axes_or_leading(n.get_list("axes", 3), listed_starts.size(), x.rank());
  std::vector<Sym> starts = axes.distribute(listed_starts, Shape(x.rank(), 0));
  const std::vector<Sym> ends = axes.distribute(get_bounds("ends", 2, kMaxExtent), x.shape());
  std::vector<Sym> steps(x.rank(), 1);
  if (n.has_input(4)) steps = axes.distribute(get_bounds("steps", 4, 1), steps);

  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (axes.contains(axis) == 0) continue;
    const Sym extent = shape[axis];
    const Sym is_backward = less(steps[axis], 0);
    starts[axis] = normalize_slice_bound(starts[axis], extent, 0, extent - is_backward);
    const Sym end = normalize_slice_bound(ends[axis], extent, -is_backward, extent - is_backward);
    shape[axis] = count_steps(starts[axis], end, steps[axis]);
  }
  return map(shape, [&](Index i) {
    Indices source = starts;
    for (std::size_t axis = 0; axis < source.size(); ++axis)
      source[axis] = source[axis] + i[axis] * steps[axis];
    return x[source];
  });
}

// Maps an `index` outside [0, extent) to the element that the padding `mode` copies.
Sym map_padding_index(std::string_view mode, Sym index, Sym extent) {
  if (mode == "edge") return clamp(index, 0, extent - 1);
  if (mode == "wrap") return index % extent;
  const Sym period = max(2 * (extent - 1), 1);
  const Sym phase = (max(index, 0) + max(-index, 0)) % period;
  return min(phase, period - phase);
}

enum class Nesting : std::uint8_t { kOuter, kInnermost };

// Pads `axis` in edge, reflect or wrap `mode`, after cropping by any negative pad.
Tensor pad_axis_from_data(Tensor x, std::size_t axis, Sym before, Sym after, std::string_view mode,
                          Nesting nesting) {
  const Sym crop_before = max(-before, 0);
  const Sym kept_extent = require_extent(x.shape()[axis] - crop_before - max(-after, 0));
  const Sym padded_extent = require_extent(x.shape()[axis] + before + after);
  require(logical_or(less(0, kept_extent), equal(padded_extent, 0)),
          "the axis is empty, expected at least 1 element in edge, reflect or wrap mode");
  return map(replace_at(x.shape(), axis, padded_extent), [&](Index i) {
    const Sym index = i[axis] - max(before, 0);
    const auto load_at = [&](Sym source) { return x[replace_at(i, axis, crop_before + source)]; };
    if (nesting == Nesting::kOuter) return load_at(map_padding_index(mode, index, kept_extent));
    // Fast path: a pad shorter than the axis needs no modulo and no gather.
    const auto border = [&](Sym width, Sym reflected, Sym edge, Sym wrapped) {
      if (mode == "edge") return load_at(edge);
      return guard(less(width, kept_extent), load_at(mode == "wrap" ? wrapped : reflected),
                   load_at(map_padding_index(mode, index, kept_extent)));
    };
    const Scalar interior_or_after =
        guard(less(index, kept_extent), load_at(index),
              border(after, 2 * (kept_extent - 1) - index, kept_extent - 1, index - kept_extent));
    return guard(less_equal(0, index), interior_or_after,
                 border(before, -index, 0, index + kept_extent));
  });
}

Tensor lower_pad(const Node& n) {
  Tensor x = n.input(0);
  const std::vector<Sym> pads =
      clamp_magnitudes(n.has("pads") ? *n.get_list("pads", 1) : n.integers_input(1));
  const Axes axes = get_axes_or_leading(n.get_list("axes", 3), x.rank(), x.rank());
  if (pads.size() != 2 * axes.size()) {
    fail("the pad count is {}, expected 2 for each of {} axes", pads.size(), axes.size());
  }
  const Shape zeros(x.rank(), 0);
  const std::vector<Sym> before = axes.distribute(slice(pads, 0, axes.size()), zeros);
  const std::vector<Sym> after = axes.distribute(slice(pads, axes.size(), pads.size()), zeros);
  const std::string_view mode = n.get_choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") {
    if (!n.has_input(2)) return pad(x, before, after, literal(x.dtype(), n.get_float("value", 0)));
    require_same_dtype(x, n.input(2));
    return pad(x, before, after, n.scalar_input(2));
  }
  n.ignore_attributes({"value"});
  n.ignore_input(2);
  std::vector<std::size_t> padded_axes;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] != 0 || after[axis] != 0) padded_axes.push_back(axis);
  }
  for (const std::size_t axis : padded_axes) {
    x = pad_axis_from_data(x, axis, before[axis], after[axis], mode,
                           axis == padded_axes.back() ? Nesting::kInnermost : Nesting::kOuter);
  }
  return x;
}

Tensor lower_center_crop_pad(const Node& n) {
  const Tensor x = n.input(0);
  const Axes axes = get_axes_or_leading(n.get_list("axes", 2), x.rank(), x.rank());
  const Shape shape = axes.distribute(n.shape_input(1), x.shape());
  std::vector<Sym> before;
  std::vector<Sym> after;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const Sym growth = shape[axis] - x.shape()[axis];
    before.push_back(max(growth, 0) / 2 - max(-growth, 0) / 2);
    after.push_back(growth - before.back());
  }
  return pad(x, before, after, make_zero(x.dtype()));
}

Tensor lower_expand(const Node& n) {
  const Tensor x = n.input(0);
  const Shape shape = broadcast_shapes(x.shape(), n.shape_input(1));
  if (shape == x.shape()) return x;
  return map(shape, [&](Index i) { return x[broadcast_index(i, shape, x.shape())]; });
}

// As in NumPy, the shorter of the shape and the repeats is extended with leading ones.
Tensor lower_tile(const Node& n) {
  const Tensor x = n.input(0);
  const Shape listed_repeats = n.shape_input(1);
  const std::size_t rank = std::max(x.rank(), listed_repeats.size());
  const Shape repeats = join({Shape(rank - listed_repeats.size(), 1), listed_repeats});
  const Shape extents = join({Shape(rank - x.rank(), 1), x.shape()});
  Shape shape;
  for (std::size_t k = 0; k < rank; ++k) shape.push_back(require_extent(repeats[k] * extents[k]));
  return map(shape, [&](Index i) {
    Indices source;
    for (std::size_t k = rank - x.rank(); k < rank; ++k) {
      source.push_back(repeats[k] == 1 || extents[k] == 0 ? i[k] : i[k] % extents[k]);
    }
    return x[source];
  });
}

Sym divide_evenly(Sym extent, Sym parts) {
  require(equal(extent % parts, 0), "an axis has size {}, expected a multiple of {}",
          {extent, parts});
  return extent / parts;
}

Tensor lower_depth_to_space(const Node& n) {
  const Tensor x = n.input(0, 4);
  const Sym block = n.get_positive("blocksize");
  const Shape& s = x.shape();
  const Sym channels = divide_evenly(s[1], block * block);
  const Tensor blocks =
      n.get_choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {s[0], block, block, channels, s[2], s[3]}), {{0, 3, 4, 1, 5, 2}})
          : transpose(reshape(x, {s[0], channels, block, block, s[2], s[3]}), {{0, 1, 4, 2, 5, 3}});
  return reshape(blocks, {s[0], channels, s[2] * block, s[3] * block});
}

Tensor lower_space_to_depth(const Node& n) {
  const Tensor x = n.input(0, 4);
  const Sym block = n.get_positive("blocksize");
  const Shape& s = x.shape();
  const Sym height = divide_evenly(s[2], block);
  const Sym width = divide_evenly(s[3], block);
  const Tensor blocks = reshape(x, {s[0], s[1], height, block, width, block});
  return reshape(transpose(blocks, {{0, 3, 5, 1, 2, 4}}),
                 {s[0], s[1] * block * block, height, width});
}

Tensor lower_trilu(const Node& n) {
  const Tensor x = n.input_of_rank_at_least(0, 2);
  const Sym diagonal = n.has_input(1) ? clamp_magnitudes({n.integer_input(1)})[0] : 0;
  const bool is_upper = n.get_flag("upper", true);
  return map(x.shape(), [&](Index i) {
    const Sym offset = i[x.rank() - 1] - i[x.rank() - 2];
    const Sym is_kept = is_upper ? less_equal(diagonal, offset) : less_equal(offset, diagonal);
    return select(integer(is_kept, DType::kBool), x[i], make_zero(x.dtype()));
  });
}

}  // namespace

OperatorList get_movement_operators() {
  return {
      {"CenterCropPad", 18, lower_center_crop_pad},
      {"Concat", 4, lower_concat},
      {"DepthToSpace", 1, lower_depth_to_space},
      {"Expand", 8, lower_expand},
      {"Pad", 2, lower_pad},
      {"Slice", 1, lower_slice},
      {"SpaceToDepth", 1, lower_space_to_depth},
      {"Split", 2, lower_split},
      {"Tile", 6, lower_tile},
      {"Transpose", 1, lower_transpose},
      {"Trilu", 14, lower_trilu},
      {"Trilu", 1, lower_trilu, kMicrosoft},
  };
}

}  // namespace lithe::ops
