#include "core/compiler/ir/loops.h"

#include <algorithm>

#include "core/compiler/ir/rewrite.h"
#include "core/compiler/ir/shape.h"

namespace lithe::ir {
namespace {

// A constant that divides the index's extent, and by which the body divides the index.
std::optional<Sym> find_divisor(Sym index, std::span<const Scalar> bodies,
                                std::int64_t min_divisor) {
  if (index.constant()) return std::nullopt;
  for (const Atom* atom : collect_nodes(bodies).atoms) {
    if (!is_division(*atom)) continue;
    const Sym divisor = atom->operands[1];
    const bool is_proper = divisor.constant() >= min_divisor && divisor != get_extent(index);
    if (is_proper && atom->operands[0] == index && get_extent(index) % divisor == 0) return divisor;
  }
  return std::nullopt;
}

}  // namespace

void split_indices(Indices& indices, std::vector<Scalar>& bodies, std::int64_t min_divisor) {
  for (std::size_t axis = 0; axis < indices.size() && indices.size() < kMaxRank;) {
    const Sym index = indices[axis];
    const std::optional<Sym> divisor = find_divisor(index, bodies, min_divisor);
    if (!divisor) {
      ++axis;
      continue;
    }
    const Indices parts{make_index(get_extent(index) / *divisor), make_index(*divisor)};
    bodies = substitute(bodies, index, parts[0] * *divisor + parts[1]);
    indices = join({slice(indices, 0, axis), parts, slice(indices, axis + 1, indices.size())});
  }
}

void merge_indices(Indices& indices, std::vector<Scalar>& bodies) {
  for (std::size_t inner = indices.size(); inner-- > 1;) {
    const Indices pair = slice(indices, inner - 1, inner + 1);
    const Sym width = get_extent(pair[1]);
    // With the pair written as (q, m - width * q), q must cancel.
    const Sym merged = make_index(get_extent(pair[0]) * width);
    const Sym quotient = intern({.kind = AtomKind::kIndex,
                                 .operands = {get_extent(pair[0])},
                                 .ordinal = merged.atom()->ordinal,
                                 .range = {}});
    const std::vector<Scalar> candidates =
        substitute(bodies, pair, Indices{quotient, merged - width * quotient});
    if (std::ranges::any_of(candidates, [&](Scalar x) { return x.depends_on(quotient); })) continue;
    bodies = candidates;
    indices[inner - 1] = merged;
    indices.erase(indices.begin() + static_cast<std::ptrdiff_t>(inner));
  }
}

}  // namespace lithe::ir
