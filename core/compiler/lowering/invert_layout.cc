#include "core/compiler/lowering/invert_layout.h"

#include <algorithm>
#include <ranges>

#include "core/compiler/ir/edit.h"

namespace lithe::lowering {
namespace {

using namespace ir;
using enum ScalarOp;

// Whether applying the node's operation to its result restores its first operand.
bool is_reversible(Scalar node) {
  if (node.is(kXor)) return node.operand(1).is(kLiteral);
  return node.is(kBitcast) && is_integer(node.dtype()) && is_integer(node.operand(0).dtype()) &&
         get_info(node.dtype()).bits == get_info(node.operand(0).dtype()).bits;
}

// If `coordinate` is a mixed-radix number whose digits are indices of the copy, and it covers the
// extent of `source_index`, sets each of those entries of `digits` as a function of `source_index`.
bool extract_digits(Sym coordinate, Sym source_index, Index copy_indices, Indices& digits) {
  std::vector<Term> terms(std::from_range, coordinate.terms());
  std::ranges::sort(terms, {}, &Term::coefficient);
  Sym radix = 1;
  for (const Term& term : terms) {
    const Sym index = Sym::of(*term.factors[0]);
    const auto axis = std::ranges::find(copy_indices, index) - copy_indices.begin();
    if (term.factors.size() != 1 || term.coefficient != radix || axis == std::ssize(copy_indices) ||
        digits[axis] != 0) {
      return false;
    }
    digits[axis] = source_index / radix % get_extent(index);
    radix = radix * get_extent(index);
  }
  return coordinate.offset() == 0 && less(source_index, radix) == 1;
}

}  // namespace

std::optional<Map> invert_layout(const Map& map, Tensor copy, Tensor source) {
  std::vector<Scalar> steps;
  Indices conditions;
  Scalar load = map.body;
  for (; load.is(kGuard) || is_reversible(load); load = load.operand(0)) {
    load.is(kGuard) ? conditions.push_back(load->syms[0]) : steps.push_back(load);
  }
  if (load->tensor != source.node()) return std::nullopt;

  const Indices source_indices = make_indices(source.shape());
  Indices digits(map.indices.size());
  for (const auto [coordinate, index] : std::views::zip(load->syms, source_indices)) {
    if (!extract_digits(coordinate, index, map.indices, digits)) return std::nullopt;
  }
  // With each remainder expanded, the digits of a padding's test sum to the source's index.
  Indices expanded_digits;
  for (const Sym digit : digits) expanded_digits.push_back(expand_remainders(digit));
  for (const Sym condition : conditions) {
    if (substitute(condition, map.indices, expanded_digits) != 1) return std::nullopt;
  }
  Scalar element = copy[digits];
  for (const Scalar step : steps) {
    element = step.is(kXor) ? element ^ step.operand(1) : bitcast(element, step.operand(0).dtype());
  }
  return Map{source_indices, element};
}

}  // namespace lithe::lowering
