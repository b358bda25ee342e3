#include "core/compiler/ops/axes.h"

#include <algorithm>

#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// With run-time axes an extent is a sum of conditional terms, and a product of such sums has
// exponentially many terms.
Shape make_opaque(Shape shape) {
  const auto is_conditional = [](const Term& term) {
    return std::ranges::any_of(term.factors,
                               [](const Atom* x) { return x->kind >= AtomKind::kPositive; });
  };
  for (Sym& extent : shape) {
    if (std::ranges::none_of(extent.terms(), is_conditional)) continue;
    extent = make_opaque_extent(extent);
  }
  return shape;
}

}  // namespace

Axes::Axes(const std::vector<Sym>& axes, std::size_t rank) : rank_(rank) {
  if (axes.size() > rank)
    fail("the axis count is {}, expected at most the rank {}", axes.size(), rank);
  const Sym count = rank;
  for (const Sym axis : axes) {
    require(logical_and(less_equal(-count, axis), less(axis, count)),
            "axis {} is out of range for rank {}", {axis, count});
    const Sym index = select(less(axis, 0), axis + count, axis);
    for (const Sym earlier : axes_) {
      require(logical_not(equal(index, earlier)), "axis {} is listed twice", {index});
    }
    axes_.push_back(index);
  }
}

Axes Axes::make_range(std::size_t begin, std::size_t end, std::size_t rank) {
  std::vector<Sym> axes;
  for (std::size_t axis = begin; axis < end; ++axis) axes.emplace_back(axis);
  return {axes, rank};
}

Axes Axes::make_single(std::size_t axis, std::size_t rank) {
  return make_range(axis, axis + 1, rank);
}

Sym Axes::contains(std::size_t axis) const {
  if (size() == rank_) return 1;
  Sym count = 0;
  for (const Sym member : axes_) count = count + equal(member, axis);
  return less(0, count);
}

std::vector<Sym> Axes::distribute(std::span<const Sym> values, std::vector<Sym> defaults) const {
  if (values.size() != size())
    fail("the value count is {}, expected {} (one for each axis)", values.size(), size());
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    for (std::size_t k = 0; k < size(); ++k) {
      defaults[axis] = select(equal(axes_[k], axis), values[k], defaults[axis]);
    }
  }
  return defaults;
}

Shape Axes::collapse(const Shape& shape) const {
  Shape result;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    result.push_back(select(contains(axis), 1, shape[axis]));
  }
  return is_known() ? result : make_opaque(result);
}

Shape Axes::isolate(const Shape& shape) const {
  Shape result;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    result.push_back(select(contains(axis), shape[axis], 1));
  }
  return is_known() ? result : make_opaque(result);
}

Sym Axes::is_remaining_at(std::size_t axis, std::size_t index) const {
  Sym removed_before = 0;
  for (const Sym member : axes_) removed_before = removed_before + less(member, axis);
  return logical_and(logical_not(contains(axis)), equal(removed_before + index, axis));
}

Shape Axes::remove(const Shape& shape) const {
  Shape result(rank_ - size());
  for (std::size_t index = 0; index < result.size(); ++index) {
    for (std::size_t axis = index; axis <= index + size(); ++axis) {
      result[index] = result[index] + is_remaining_at(axis, index) * shape[axis];
    }
  }
  return is_known() ? result : make_opaque(result);
}

Shape Axes::insert(const Shape& shape) const {
  Shape result;
  for (std::size_t axis = 0; axis < rank_; ++axis) result.push_back(contains(axis));
  for (std::size_t index = 0; index < shape.size(); ++index) {
    for (std::size_t axis = index; axis <= index + size(); ++axis) {
      result[axis] = result[axis] + is_remaining_at(axis, index) * shape[index];
    }
  }
  return is_known() ? result : make_opaque(result);
}

Shape flatten_around_axis(const Shape& shape, Sym axis) {
  const Axes axis_set({axis}, shape.size());
  Shape before;
  Shape after;
  Sym axis_seen = 0;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    after.push_back(select(less(0, axis_seen), shape[k], 1));
    axis_seen = axis_seen + axis_set.contains(k);
    before.push_back(select(less(0, axis_seen), 1, shape[k]));
  }
  const auto product = [&](const Shape& part) {
    return count_elements(axis_set.is_known() ? part : make_opaque(part));
  };
  return {product(before), count_elements(axis_set.isolate(shape)), product(after)};
}

}  // namespace lithe::ops
