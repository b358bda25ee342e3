#include <algorithm>
#include <cmath>

#include "core/compiler/ir/edit.h"
#include "core/compiler/passes/passes.h"

namespace lithe::passes {
namespace {

// A reduction this long amortizes a second kernel, and each of its chunks a work item.
constexpr double kMinLongReductionLength = 1 << 12;
constexpr std::int64_t kChunkLength = 1 << 13;
// The same where each step reduces a vector of results.
constexpr std::int64_t kColumnChunkLength = 64;
constexpr std::int64_t kMinSplitWindowLength = 32;

// Leaves `outer` to a second reduction over a new tensor of partial results.
Scalar reduce_in_two_steps(const Map& map, ScalarNode reduction, Sym outer, Scalar partial,
                           bool is_columnwise) {
  Indices indices = map.indices;
  const auto innermost =
      is_columnwise ? std::ranges::find(indices, *find_innermost_index(map)) : indices.end();
  indices.insert(innermost, outer);
  const Tensor partials = append_map({indices, partial, Layout::kFixed});
  reduction.syms = {outer};
  reduction.operands = {partials[indices]};
  return make(reduction);
}

// A window of W elements that slides by one becomes sqrt(W) adjacent windows of sqrt(W) elements,
// which neighboring results share.
std::optional<Scalar> split_sliding_window(const Map& map, Scalar reduction) {
  const Sym tap = reduction->syms[0];
  const std::int64_t length = get_extent(tap).constant().value_or(0);
  if (reduction->syms.size() > 1 || length < kMinSplitWindowLength) return std::nullopt;
  const Scalar term = reduction.operand(0);
  const auto axis = std::ranges::find_if(map.indices, [&](Sym index) {
    // The term must be a function of index + tap.
    return term.depends_on(index) && estimate(get_extent(index)) >= static_cast<double>(length) &&
           substitute(term, Indices{index, tap}, Indices{index + 1, tap - 1}) == term;
  });
  if (axis == map.indices.end()) return std::nullopt;

  const auto part_length = static_cast<std::int64_t>(std::sqrt(length));
  const std::int64_t part_count = length / part_length;
  const auto reduce_window = [&](Sym start, std::int64_t size) {
    return reduce(reduction->combiner, {size}, [&](Index k) {
      return substitute(term, Indices{*axis, tap}, Indices{start, k[0]});
    });
  };
  const Sym result_count = get_extent(*axis);
  Indices indices = map.indices;
  Sym& start = indices[axis - map.indices.begin()];
  start = make_index(result_count + less(0, result_count) * (part_count - 1) * part_length);
  const Tensor parts = append_map({indices, reduce_window(start, part_length), Layout::kFixed});
  const Scalar total = reduce(reduction->combiner, {part_count}, [&](Index k) {
    start = *axis + k[0] * part_length;
    return parts[indices];
  });
  const std::int64_t remainder = length % part_length;
  if (remainder == 0) return total;
  return make(reduction->combiner, {total, reduce_window(*axis + length - remainder, remainder)});
}

void split_reduction(Map& map, Tensor /*result*/) {
  const Scalar reduction = map.body;
  if (!reduction.is(ScalarOp::kReduce)) return;
  if (const std::optional<Scalar> split = split_sliding_window(map, reduction)) {
    map.body = *split;
    return;
  }
  if (contains_op(ScalarOp::kGuard, reduction)) return;
  const Shape extents = get_extents(reduction->syms);
  const std::optional<Sym> innermost = find_innermost_index(map);
  const bool is_columnwise =
      innermost && reduction.depends_on(*innermost) && is_contiguous(reduction, *innermost);
  const double length = estimate_count(extents);
  ScalarNode partial = *reduction;
  const Sym first = reduction->syms[0];

  // A columnwise reduction touches a cache line of each row. Reducing the inner axes first keeps
  // those lines in cache.
  if (reduction->syms.size() > 1) {
    const bool is_window = get_static_shape(extents) && length < kMinLongReductionLength / 4;
    if (is_window || (!is_columnwise && innermost) || reduction.dtype() == DType::kF16) return;
    partial.syms.erase(partial.syms.begin());
    map.body = reduce_in_two_steps(map, *reduction, first, make(partial), is_columnwise);
    return;
  }
  const std::int64_t chunk = is_columnwise ? kColumnChunkLength : kChunkLength;
  const bool is_long = extents[0].constant() && length >= static_cast<double>(4 * chunk);
  if (!is_long || (!is_columnwise && innermost) || extents[0] % chunk != 0) return;
  const Sym outer = make_index(extents[0] / chunk);
  partial.syms = {make_index(chunk)};
  partial.operands = {substitute(reduction.operand(0), first, outer * chunk + partial.syms[0])};
  map.body = reduce_in_two_steps(map, *reduction, outer, make(partial), is_columnwise);
}

}  // namespace

void split_reductions(Module& module, const PassContext& /*context*/) {
  edit_maps(module, split_reduction);
}

}  // namespace lithe::passes
