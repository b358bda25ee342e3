// A set of axes whose members may be known only at run time.
//
// Ranks are static, so membership of an axis is a symbolic condition. An operator that is written
// with these conditions needs no separate static form, because they fold for constant axes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/compiler/ops/node.h"

namespace lithe::ops {

class Axes {
 public:
  // Requires distinct axes in [-rank, rank).
  Axes(const std::vector<Sym>& axes, std::size_t rank);
  // The axes in [begin, end).
  static Axes make_range(std::size_t begin, std::size_t end, std::size_t rank);
  static Axes make_single(std::size_t axis, std::size_t rank);

  [[nodiscard]] std::size_t size() const { return axes_.size(); }
  [[nodiscard]] bool is_known() const { return get_static_shape(axes_).has_value(); }
  [[nodiscard]] Sym contains(std::size_t axis) const;
  // Returns `defaults`, which has an entry for every axis, with the entry of the k-th member
  // replaced by `values[k]`.
  [[nodiscard]] std::vector<Sym> distribute(std::span<const Sym> values,
                                            std::vector<Sym> defaults) const;
  // `collapse` sets the members' extents to 1, and `isolate` sets all other extents to 1.
  [[nodiscard]] Shape collapse(const Shape& shape) const;
  [[nodiscard]] Shape isolate(const Shape& shape) const;
  // `remove` drops the members from `shape`, and `insert` adds them with extent 1.
  [[nodiscard]] Shape remove(const Shape& shape) const;
  [[nodiscard]] Shape insert(const Shape& shape) const;

 private:
  // Whether `axis` has this `index` among the axes that are not members.
  [[nodiscard]] Sym is_remaining_at(std::size_t axis, std::size_t index) const;

  std::vector<Sym> axes_;
  std::size_t rank_;
};

// Returns [product of the extents before `axis`, extent of `axis`, product of those after it].
Shape flatten_around_axis(const Shape& shape, Sym axis);

}  // namespace lithe::ops
