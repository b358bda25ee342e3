#include "core/compiler/ir/kernel.h"

#include <ranges>

#include "core/compiler/ir/build.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {

Sym make_argument(std::int64_t ordinal, Range range) {
  return intern({.kind = AtomKind::kArgument, .ordinal = ordinal, .range = range});
}

Sym make_tile_index(std::size_t axis) {
  return make_argument(-1 - static_cast<std::int64_t>(axis), {0, kMaxExtent});
}

// The indices of `make_index` have the nonnegative ordinals.
Sym make_canonical_index(std::int64_t ordinal, Sym extent, Range range) {
  return intern(
      {.kind = AtomKind::kIndex, .operands = {extent}, .ordinal = -1 - ordinal, .range = range});
}

std::array<std::size_t, 2> get_identity(Sym value) {
  return {value.without_offset().hash(), static_cast<std::size_t>(value.offset())};
}

Tensor make_buffer(DType dtype, Sym element_count) {
  return make_value(make_tensor_type(dtype, {element_count}));
}

std::vector<Scalar> get_values(const Stores& stores) {
  return {std::from_range, stores | std::views::transform(&Store::value)};
}

Stores replace_values(Stores stores, const std::vector<Scalar>& values) {
  for (auto [store, value] : std::views::zip(stores, values)) store.value = value;
  return stores;
}

Stores substitute_stores(Stores stores, Index from, Index to) {
  const std::vector<Scalar> values = substitute(get_values(stores), from, to);
  for (Store& store : stores) {
    store.address = substitute(store.address, from, to);
    store.condition = substitute(store.condition, from, to);
  }
  return replace_values(std::move(stores), values);
}

Indices get_loop_indices(Indices indices) {
  std::erase_if(indices, [](Sym index) { return index.constant().has_value(); });
  return indices;
}

Sym flatten_loop_indices(Index indices) { return flatten(indices, get_extents(indices)); }

}  // namespace lithe::ir
