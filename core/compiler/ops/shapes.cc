// Operators that read or change a tensor's shape, and leave its elements in their order.
#include <algorithm>

#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

DType get_result_dtype(const Node& n) {
  const DType dtype = n.get_dtype("dtype", DType::kI64);
  if (!is_integer(dtype))
    fail("the attribute 'dtype' is {}, expected an integer type", get_name(dtype));
  return dtype;
}

Tensor lower_shape(const Node& n) {
  const Shape& shape = n.input(0).shape();
  const std::int64_t rank = std::ssize(shape);
  const auto get_bound = [&](std::string_view attribute, std::int64_t fallback) {
    const std::int64_t axis = n.get_int(attribute, fallback);
    return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const std::int64_t start = get_bound("start", 0);
  const std::int64_t end = std::max(start, get_bound("end", rank));
  return integers(slice(shape, start, end), {end - start}, get_result_dtype(n));
}

Tensor lower_size(const Node& n) {
  return integers({count_elements(n.input(0).shape())}, {}, get_result_dtype(n));
}

Value lower_identity(const Node& n) { return n.value(0); }

// The product of `shape` divided by that of `divisors`. Canceling equal factors first keeps the
// expression simple, and defines the result for empty tensors.
Sym divide_extents(Shape shape, const Shape& divisors) {
  Sym divisor = 1;
  for (const Sym extent : divisors) {
    const auto match = std::ranges::find(shape, extent);
    if (match == shape.end()) {
      divisor = divisor * extent;
    } else {
      shape.erase(match);
    }
  }
  return divisor == 0 ? 0 : count_elements(shape) / divisor;
}

// Whether `size` may be 0 (copy) or -1 (infer). A size computed from other shapes is treated as a
// plain extent, because testing it would add a condition to every dependent shape.
bool may_be_sentinel(Sym size) {
  return size.constant() || (size.atom() != nullptr && size.atom()->kind == AtomKind::kElement);
}

Tensor lower_reshape(const Node& n) {
  const Tensor x = n.input(0);
  const bool zero_copies = !n.get_flag("allowzero");
  Shape sizes = n.integers_input(1);
  std::vector<Sym> is_inferred(sizes.size());
  Sym inferred_count = 0;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Sym size = sizes[axis];
    if (may_be_sentinel(size)) {
      is_inferred[axis] = equal(size, -1);
      inferred_count = inferred_count + is_inferred[axis];
      if (zero_copies && axis < x.rank()) size = select(equal(size, 0), x.shape()[axis], size);
    }
    sizes[axis] = require_extent(select(is_inferred[axis], 1, size));
  }
  require(less(inferred_count, 2), "the shape has {} entries of -1, expected at most 1",
          {inferred_count});
  const Sym inferred_extent = inferred_count == 0 ? 0 : divide_extents(x.shape(), sizes);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    sizes[axis] = require_extent(select(is_inferred[axis], inferred_extent, sizes[axis]));
    // The min makes a run-time size a single atom, so that the element count does not expand it.
    if (!is_inferred[axis].constant()) sizes[axis] = min(sizes[axis], kMaxExtent);
  }
  return reshape(x, sizes);
}

Tensor lower_flatten(const Node& n) {
  const Tensor x = n.input(0);
  const bool at_end = n.get_int("axis", 1) == std::ssize(x.shape());
  const std::size_t axis = at_end ? x.rank() : n.get_axis("axis", x.rank(), 1);
  return reshape(x, {count_elements(slice(x.shape(), 0, axis)),
                     count_elements(slice(x.shape(), axis, x.rank()))});
}

Tensor lower_squeeze(const Node& n) {
  const Tensor x = n.input(0);
  std::vector<Sym> listed = n.get_list("axes", 1).value_or(std::vector<Sym>());
  if (listed.empty()) {
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] == 1) {
        listed.emplace_back(axis);
      } else {
        require(logical_not(equal(x.shape()[axis], 1)),
                "the dynamic axis {} has size 1, which would change the result's rank; specify the "
                "node's axes, or set the size with --shape",
                {Sym(axis)});
      }
    }
  }
  const Axes axes(listed, x.rank());
  for (const Sym extent : axes.isolate(x.shape())) {
    require(equal(extent, 1), "a squeezed axis has size {}, expected 1", {extent});
  }
  return reshape(x, axes.remove(x.shape()));
}

Tensor lower_unsqueeze(const Node& n) {
  const Tensor x = n.input(0);
  const std::vector<Sym> listed = n.has("axes") ? *n.get_list("axes", 1) : n.integers_input(1);
  if (listed.size() > kMaxRank)
    fail("the axis count is {}, expected at most {}", listed.size(), kMaxRank);
  return reshape(x, Axes(listed, x.rank() + listed.size()).insert(x.shape()));
}

}  // namespace

OperatorList get_shape_operators() {
  return {
      {"Flatten", 1, lower_flatten},     {"Identity", 1, lower_identity},
      {"Reshape", 5, lower_reshape},     {"Shape", 1, lower_shape},
      {"Size", 1, lower_size},           {"Squeeze", 1, lower_squeeze},
      {"Unsqueeze", 1, lower_unsqueeze},
  };
}

}  // namespace lithe::ops
