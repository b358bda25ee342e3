#include "core/compiler/codegen/interior.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/compiler/ir/rewrite.h"
#include "core/compiler/ir/shape.h"
#include "core/compiler/target/loop_schedule.h"

namespace lithe::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kMaxBorderWidth = 8;

// The stride of a comparison's operand along `index`. A comparison that reads a tensor has none,
// since it must stay inside its guards.
std::optional<std::int64_t> get_slope(const Atom& test, Sym index) {
  if (test.kind != AtomKind::kPositive || !collect_nodes({}, test.operands).scalars.empty())
    return {};
  const std::optional<Sym> stride = get_stride(test.operands[0], index);
  return stride ? stride->constant() : std::nullopt;
}

// The factors of the guard's condition, if it is a conjunction of comparisons.
std::span<const Atom* const> get_tests(Scalar guard) {
  const Sym condition = guard->syms[0];
  if (condition.offset() != 0 || condition.terms().size() != 1) return {};
  return condition.terms()[0].factors;
}

}  // namespace

Interior find_interior(const std::vector<Scalar>& values, Sym lane) {
  std::unordered_map<const Atom*, Sym> outcomes;
  // Each must be positive. Of those that differ by a constant, only the smallest is kept.
  std::vector<Sym> margins;
  Sym is_uniform = 1;
  const Sym last_lane = get_extent(lane) - 1;
  const auto assume_true = [&](const Atom* test) {
    const std::optional<std::int64_t> slope = get_slope(*test, lane);
    if (!slope || !outcomes.emplace(test, 1).second) return;
    const Sym margin = substitute(test->operands[0], lane, *slope < 0 ? last_lane : 0);
    const auto similar = std::ranges::find(margins, margin.without_offset(), &Sym::without_offset);
    if (similar == margins.end()) return margins.push_back(margin);
    *similar = min(*similar, margin);
  };
  const auto assume_uniform = [&](const Atom* test) {
    if (get_slope(*test, lane).value_or(0) == 0) return;
    const Sym first = substitute(Sym::of(*test), lane, 0);
    if (!outcomes.emplace(test, first).second) return;
    is_uniform = logical_and(is_uniform, equal(first, substitute(Sym::of(*test), lane, last_lane)));
  };
  const auto skip_reductions = [](Scalar node) {
    return binds_indices(node->op) ? std::optional(node) : std::nullopt;
  };
  Rewriter({.before = [&](Scalar node) -> std::optional<Scalar> {
    if (!node.is(ScalarOp::kGuard)) return skip_reductions(node);
    if (get_tests(node).empty()) return node;
    if (node.operand(1).is(ScalarOp::kLiteral)) {
      std::ranges::for_each(get_tests(node), assume_true);
      return node;
    }
    std::ranges::for_each(get_tests(node), assume_uniform);
    return std::nullopt;
  }})(values);

  Interior interior{outcomes.empty() ? 0 : is_uniform, {}};
  for (const Sym margin : margins)
    interior.condition = logical_and(interior.condition, less(0, margin));
  const auto outcome = [&](const Atom& atom) {
    const auto found = outcomes.find(&atom);
    return found == outcomes.end() ? std::nullopt : std::optional(found->second);
  };
  interior.values = Rewriter({.atom = outcome, .before = skip_reductions})(values);
  return interior;
}

std::optional<InteriorRange> find_interior_range(const std::vector<Scalar>& values, Sym index) {
  const std::vector<Scalar> nodes = collect_nodes(values).scalars;
  Indices taps;
  for (const Scalar node : nodes) {
    if (binds_indices(node->op)) taps = join({taps, node->syms});
  }
  if (!std::ranges::all_of(taps, target::is_window_index)) return {};

  const Sym extent = get_extent(index);
  InteriorRange range{0, extent, {}};
  std::unordered_set<const Atom*> removed_tests;
  const auto restrict_range = [&](const Atom* test) {
    const std::int64_t slope = get_slope(*test, index).value_or(0);
    if (slope == 0) return;
    const Sym at_start = substitute(test->operands[0], index, 0);
    Sym margin = at_start;
    for (const Sym tap : taps) {
      const std::optional<std::int64_t> tap_slope = get_slope(*test, tap);
      if (!tap_slope) return;
      margin = substitute(margin, tap, *tap_slope < 0 ? get_extent(tap) - 1 : 0);
    }
    const Sym bound = slope > 0 ? -margin / slope + 1 : ceil_div(margin, -slope);
    const bool is_in_window = margin != at_start;
    if (!is_in_window && less(kMaxBorderWidth, slope > 0 ? bound : extent - bound) != 0) return;
    if (slope > 0) range.begin = max(range.begin, bound);
    if (slope < 0) range.end = min(range.end, bound);
    removed_tests.insert(test);
  };
  for (const Scalar node : nodes) {
    if (node.is(ScalarOp::kGuard)) std::ranges::for_each(get_tests(node), restrict_range);
  }
  if (removed_tests.empty()) return {};
  range.begin = min(range.begin, extent);
  range.end = max(range.end, range.begin);
  range.values = Rewriter({.atom = [&](const Atom& atom) {
    return removed_tests.contains(&atom) ? std::optional(Sym(1)) : std::nullopt;
  }})(values);
  return range;
}

}  // namespace lithe::codegen
