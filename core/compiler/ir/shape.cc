#include "core/compiler/ir/shape.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {
namespace {

// Rejects a rank that the operator did not check itself.
void require_axes(std::span<const Sym> list, std::size_t count) {
  if (list.size() < count) fail("tensor rank is {}, expected at least {}", list.size(), count);
}

}  // namespace

Sym count_elements(std::span<const Sym> shape) {
  Sym count = 1;
  for (const Sym extent : shape) count = count * extent;
  return count;
}

std::optional<std::vector<std::int64_t>> get_static_shape(std::span<const Sym> shape) {
  std::vector<std::int64_t> extents;
  for (const Sym extent : shape) {
    if (!extent.constant()) return std::nullopt;
    extents.push_back(extent.offset());
  }
  return extents;
}

Shape to_shape(std::span<const std::int64_t> extents) { return {extents.begin(), extents.end()}; }

std::string to_string(std::span<const Sym> shape) {
  std::vector<std::string> extents;
  for (const Sym extent : shape) extents.push_back(to_string(extent));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

Indices make_indices(std::span<const Sym> shape) {
  Indices indices;
  for (const Sym extent : shape) indices.push_back(extent == 1 ? 0 : make_index(extent));
  return indices;
}

Shape get_extents(std::span<const Sym> indices) {
  Shape shape;
  for (const Sym index : indices) shape.push_back(index.constant() ? 1 : get_extent(index));
  return shape;
}

Sym expand_remainders(Sym value) {
  return Rewriter({.atom = [](const Atom& atom) {
    return atom.kind == AtomKind::kMod && !atom.indices.empty() ? expand(atom) : Sym::of(atom);
  }})(value);
}

Sym flatten(std::span<const Sym> index, std::span<const Sym> shape) {
  Sym offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + index[axis];
  }
  return expand_remainders(offset);
}

Indices unflatten(Sym offset, std::span<const Sym> shape) {
  Indices index(shape.size());
  const auto outermost = std::ranges::find_if(shape, [](Sym extent) { return extent != 1; });
  Sym stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const Sym quotient = offset / stride;
    index[axis] = &shape[axis] == &*outermost ? quotient : quotient % shape[axis];
    stride = stride * shape[axis];
  }
  return index;
}

Indices reindex(Index index, const Shape& from, const Shape& to) {
  // An unchanged trailing axis keeps its index, however the other axes match.
  if (from.size() > 1 && to.size() > 1 && from.back() == to.back() && to.back().constant() > 0) {
    const auto drop_last = [](const Shape& list) { return slice(list, 0, list.size() - 1); };
    return join({reindex(drop_last(index), drop_last(from), drop_last(to)), {index.back()}});
  }
  // Match the shortest runs of axes with equal products, so that an axis which the reshape does not
  // change keeps its plain index.
  Indices result;
  std::size_t begin = 0;
  while (result.size() < to.size()) {
    const std::size_t to_begin = result.size();
    std::size_t from_end = from.size();
    std::size_t to_end = to.size();
    for (std::size_t end = to.size() - 1; end > to_begin; --end) {
      const Sym count = count_elements(slice(to, to_begin, end));
      for (std::size_t match = from.size() + 1; match-- > begin;) {
        if (count != 0 && count_elements(slice(from, begin, match)) == count) {
          from_end = match;
          to_end = end;
        }
      }
    }
    const Sym offset = flatten(slice(index, begin, from_end), slice(from, begin, from_end));
    result = join({result, unflatten(offset, slice(to, to_begin, to_end))});
    begin = from_end;
  }
  return result;
}

Indices broadcast_index(Index index, const Shape& to, const Shape& from) {
  Indices result;
  const std::size_t skipped = to.size() - from.size();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const Sym result_index = index[skipped + axis];
    result.push_back(from[axis] == to[skipped + axis] ? result_index
                                                      : result_index * less(1, from[axis]));
  }
  return result;
}

double estimate_count(std::span<const Sym> shape) {
  double count = 1;
  for (const Sym extent : shape) count *= std::max(estimate(extent), 1.0);
  return count;
}

std::vector<Sym> join(std::initializer_list<std::vector<Sym>> parts) {
  std::vector<Sym> joined;
  for (const std::vector<Sym>& part : parts) joined.append_range(part);
  return joined;
}

std::vector<Sym> slice(std::span<const Sym> list, std::size_t begin, std::size_t end) {
  require_axes(list, std::max(begin, end));
  const std::span<const Sym> part = list.subspan(begin, end - begin);
  return {part.begin(), part.end()};
}

std::vector<Sym> replace_at(std::vector<Sym> list, std::size_t index, Sym entry) {
  require_axes(list, index + 1);
  list[index] = entry;
  return list;
}

}  // namespace lithe::ir
