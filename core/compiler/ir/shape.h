// Arithmetic on shapes and indices.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/compiler/ir/module.h"

namespace lithe::ir {

Sym count_elements(std::span<const Sym> shape);
std::optional<std::vector<std::int64_t>> get_static_shape(std::span<const Sym> shape);
Shape to_shape(std::span<const std::int64_t> extents);
std::string to_string(std::span<const Sym> shape);

// A fresh loop index for each axis, or 0 where the extent is 1.
Indices make_indices(std::span<const Sym> shape);
// The extents that such indices run over.
Shape get_extents(std::span<const Sym> indices);

// Writes each x % n of a loop index as x - n * (x / n), so that the digits of an unflattened offset
// cancel when they are summed.
Sym expand_remainders(Sym value);
// Between an index and its row-major offset.
Sym flatten(std::span<const Sym> index, std::span<const Sym> shape);
Indices unflatten(Sym offset, std::span<const Sym> shape);
// The index in `to` of the element at `index` in `from`. The shapes have equal element counts.
Indices reindex(Index index, const Shape& from, const Shape& to);

// The index into a tensor of shape `from` when it is broadcast to `to` and read at `index`.
Indices broadcast_index(Index index, const Shape& to, const Shape& from);

// The product of the extents' estimates, each taken as at least 1.
double estimate_count(std::span<const Sym> shape);

// Concatenates and slices shapes and indices.
std::vector<Sym> join(std::initializer_list<std::vector<Sym>> parts);
std::vector<Sym> slice(std::span<const Sym> list, std::size_t begin, std::size_t end);
// A copy with one entry replaced.
std::vector<Sym> replace_at(std::vector<Sym> list, std::size_t index, Sym entry);

}  // namespace lithe::ir
