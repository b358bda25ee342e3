// The operations on Syms that aren't polynomial, and the proofs that simplify them.

#include "core/compiler/ir/sym.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <numeric>

#include "core/compiler/ir/module.h"

namespace lithe::ir {
namespace {

constexpr Range kUnbounded;
constexpr Range kBoolean{0, 1};
// Proofs and common factors are tried only on coefficients whose intermediate results cannot
// overflow.
constexpr Range kOverflowSafe{-(std::int64_t{1} << 40), std::int64_t{1} << 40};
constexpr int kMaxProofDepth = 6;

std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
  return a / b - static_cast<std::int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

bool is_overflow_safe(Sym value) {
  const auto fits = [](std::int64_t number) { return Range{number, number}.within(kOverflowSafe); };
  return fits(value.offset()) && std::ranges::all_of(value.terms(), fits, &Term::coefficient);
}

// Upper or lower bounds of the atom.
std::vector<Sym> find_bounds(const Atom& atom, bool is_upper) {
  const std::vector<Sym>& x = atom.operands;
  switch (atom.kind) {
    case AtomKind::kIndex:
    case AtomKind::kRead:
      return {is_upper ? x[0] - 1 : 0};
    case AtomKind::kMod:
      if (atom.range.low >= 0) return {is_upper ? x[1] - 1 : 0};
      break;
    case AtomKind::kDiv:
      if (is_upper && atom.range.low >= 0 && x[1].range().low >= 0) return {x[0]};
      break;
    case AtomKind::kMin:
      if (is_upper) return x;
      break;
    case AtomKind::kMax:
      if (!is_upper) return x;
      break;
    default:
      break;
  }
  return {};
}

// Replaces one atom at a time, newest first, by a bound that can only lower the value.
bool prove_nonnegative(Sym value, int depth) {
  if (value.range().low >= 0) return true;
  if (value.range().high < 0 || depth == 0 || !is_overflow_safe(value)) return false;
  const Atom* newest = nullptr;
  std::vector<Sym> bounds;
  Sym weight;
  for (const Term& term : value.terms()) {
    for (const Atom* atom : term.factors) {
      if (atom->operands.empty() || (newest != nullptr && atom->id <= newest->id)) continue;
      const std::optional<Sym> stride = get_stride(value, Sym::of(*atom));
      if (!stride || (stride->range().low < 0 && stride->range().high > 0)) continue;
      std::vector<Sym> found = find_bounds(*atom, stride->range().high <= 0);
      if (found.empty()) continue;
      newest = atom;
      bounds = std::move(found);
      weight = *stride;
    }
  }
  return std::ranges::any_of(bounds, [&](Sym bound) {
    const bool is_safe =
        is_overflow_safe(bound) && std::abs(estimate(weight) * estimate(bound)) < 0x1p60;
    return is_safe && prove_nonnegative(value + weight * (bound - Sym::of(*newest)), depth - 1);
  });
}

bool provably_at_most(Sym a, Sym b) {
  if (a == b || a.range().high <= b.range().low) return true;
  return is_overflow_safe(a) && is_overflow_safe(b) && provably_nonnegative(b - a);
}

struct Division {
  Sym quotient;
  Sym remainder;
};

// Polynomial division: removes the terms of `a` that are multiples of `b`.
Division divide_terms(Sym a, Sym b) {
  const Term lead = b.constant() ? Term{b.offset(), {}} : b.terms()[0];
  const auto by_id = [](const Atom* x, const Atom* y) { return x->id < y->id; };
  const auto divisible = [&](const Term& term) {
    return term.coefficient % lead.coefficient == 0 &&
           std::ranges::includes(term.factors, lead.factors, by_id);
  };
  Division result{0, a};
  for (std::size_t steps = 2 * a.terms().size(); steps > 0; --steps) {
    const auto term = std::ranges::find_if(result.remainder.terms(), divisible);
    if (term == result.remainder.terms().end()) break;
    Term part{term->coefficient / lead.coefficient, {}};
    std::ranges::set_difference(term->factors, lead.factors, std::back_inserter(part.factors),
                                by_id);
    const Sym multiple = Sym::sum({part});
    result = {result.quotient + multiple, result.remainder - multiple * b};
  }
  if (b.constant()) {
    const Sym multiples = floor_divide(result.remainder.offset(), b.offset());
    result = {result.quotient + multiples, result.remainder - multiples * b};
  }
  return result;
}

// floor(a / b), if it is a constant.
std::optional<Sym> find_constant_quotient(Sym a, Sym b) {
  if (a == 0) return 0;
  const Range range = a.range();
  if (b.constant() && range.within(kOverflowSafe)) {
    const std::int64_t low = floor_divide(range.low, b.offset());
    if (low == floor_divide(range.high, b.offset())) return low;
  }
  if (provably_nonnegative(a) && provably_at_most(a + 1, b)) return 0;
  return std::nullopt;
}

struct Factored {
  std::int64_t factor;
  Division parts;
};

// Writes `a` as factor * quotient + remainder, with a factor of `b` and 0 <= remainder < factor.
std::optional<Factored> find_common_factor(Sym a, Sym b) {
  if (!b.constant() || !is_overflow_safe(a)) return std::nullopt;
  for (const Term& term : a.terms()) {
    const std::int64_t factor = std::gcd(term.coefficient, b.offset());
    if (factor == 1) continue;
    const Division parts = divide_terms(a, factor);
    if (parts.remainder.range().within({0, factor - 1})) return Factored{factor, parts};
  }
  return std::nullopt;
}

Range compute_quotient_range(Range a, Range b) {
  if (b.low < 0) return kUnbounded;
  const std::int64_t smallest = std::max<std::int64_t>(b.low, 1);
  const auto bound = [&](std::int64_t x, std::int64_t divisor) {
    return x == kUnbounded.low || x == kUnbounded.high ? x : floor_divide(x, divisor);
  };
  Range range{bound(a.low, a.low < 0 ? smallest : std::max(b.high, smallest)),
              a.high < 0 && b.low != b.high ? 0 : bound(a.high, smallest)};
  if (b.low == 0) range.low = std::min<std::int64_t>(range.low, 0);
  return range;
}

// A total order that depends only on the order in which atoms were created.
bool precedes(Sym a, Sym b) {
  const auto term_precedes = [](const Term& x, const Term& y) {
    if (x.factors == y.factors) return x.coefficient < y.coefficient;
    return std::ranges::lexicographical_compare(x.factors, y.factors, {}, &Atom::id, &Atom::id);
  };
  if (a.without_offset() == b.without_offset()) return a.offset() < b.offset();
  return std::ranges::lexicographical_compare(a.terms(), b.terms(), term_precedes);
}

Sym intern_commutative(AtomKind kind, std::vector<Sym> operands, Range range) {
  std::ranges::sort(operands, precedes);
  operands.erase(std::ranges::unique(operands).begin(), operands.end());
  return intern({.kind = kind, .operands = std::move(operands), .range = range});
}

std::int64_t compute_coefficient_gcd(Sym value) {
  std::int64_t factor = 0;
  for (const Term& term : value.terms()) factor = std::gcd(factor, term.coefficient);
  return factor;
}

Sym make_positive_test(Sym value) {
  if (value.range().within(kBoolean)) return value;
  if (provably_at_most(1, value)) return 1;
  if (provably_at_most(value, 0)) return 0;
  if (is_overflow_safe(value)) value = (value - 1) / compute_coefficient_gcd(value) + 1;
  if (value.range().within(kBoolean)) return value;
  return intern({.kind = AtomKind::kPositive, .operands = {value}, .range = kBoolean});
}

Sym make_zero_test(Sym value) {
  if (value.range().within(kBoolean)) return 1 - value;
  if (value.range().within({-1, 0})) return 1 + value;
  if (provably_at_most(1, value) || provably_at_most(value, -1)) return 0;
  if (value.terms()[0].coefficient < 0 && is_overflow_safe(value)) value = -value;
  return intern({.kind = AtomKind::kZero, .operands = {value}, .range = kBoolean});
}

std::string to_string(const Atom& atom, int depth);

std::string to_string(Sym value, int depth) {
  std::string text;
  const auto add = [&](std::int64_t coefficient, const std::vector<std::string>& factors) {
    const std::string digits = fmt::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
    if (coefficient < 0 || !text.empty()) text += coefficient < 0 ? "-" : "+";
    if (factors.empty() || digits != "1") text += factors.empty() ? digits : digits + "*";
    text += fmt::format("{}", fmt::join(factors, "*"));
  };
  for (const Term& term : value.terms()) {
    std::vector<std::string> factors;
    factors.reserve(term.factors.size());
    for (const Atom* atom : term.factors) factors.push_back(to_string(*atom, depth));
    add(term.coefficient, factors);
  }
  if (value.offset() != 0 || text.empty()) add(value.offset(), {});
  return text;
}

std::string to_string(const Atom& atom, int depth) {
  const auto axis = static_cast<std::size_t>(atom.ordinal);
  if (atom.kind == AtomKind::kDimension) {
    const std::vector<std::string>& names = atom.source->dimension_names;
    if (axis < names.size() && !names[axis].empty()) return names[axis];
    if (!atom.source->name.empty()) return fmt::format("{}.shape[{}]", atom.source->name, axis);
  }
  if (atom.kind == AtomKind::kIndex) return fmt::format("i{}", atom.id);
  if (atom.operands.empty() || atom.kind == AtomKind::kRead || depth == 0) return "?";
  std::vector<std::string> x;
  for (const Sym operand : atom.operands) {
    const bool is_atomic = operand.atom() != nullptr || operand.constant() || !is_division(atom);
    x.push_back(
        fmt::format(fmt::runtime(is_atomic ? "{}" : "({})"), to_string(operand, depth - 1)));
  }
  switch (atom.kind) {
    case AtomKind::kDiv:
      return fmt::format("({}/{})", x[0], x[1]);
    case AtomKind::kMod:
      return fmt::format("({}%{})", x[0], x[1]);
    case AtomKind::kPositive:
      return fmt::format("({}>0)", x[0]);
    case AtomKind::kZero:
      return fmt::format("({}==0)", x[0]);
    case AtomKind::kBroadcast:
      // Dimensions that share a name are meant to be equal.
      std::ranges::sort(x);
      x.erase(std::ranges::unique(x).begin(), x.end());
      return x.size() == 1 ? x[0] : fmt::format("broadcast({})", fmt::join(x, ","));
    default:
      return fmt::format("{}({},{})", atom.kind == AtomKind::kMin ? "min" : "max", x[0], x[1]);
  }
}

}  // namespace

bool provably_nonnegative(Sym value) { return prove_nonnegative(value, kMaxProofDepth); }

Sym operator/(Sym a, Sym b) {
  if (b == 0) return 0;
  if (b == 1) return a;
  if (b.range().high < 0) return -a / -b;
  if (const std::optional<Sym> quotient = find_constant_quotient(a, b)) return *quotient;
  const auto [exact_part, remainder] = divide_terms(a, b);
  if (const std::optional<Sym> quotient = find_constant_quotient(remainder, b))
    return exact_part + *quotient;
  if (const std::optional<Factored> factored = find_common_factor(remainder, b)) {
    return exact_part + factored->parts.quotient / (b / factored->factor);
  }
  const Atom* inner = remainder.without_offset().atom();
  if (inner != nullptr && inner->kind == AtomKind::kDiv && b.range().low >= 0) {
    const Sym first = inner->operands[1];
    if (first.range().low >= 0 && estimate(first) * estimate(b) < 0x1p40) {
      return exact_part + (inner->operands[0] + first * remainder.offset()) / (first * b);
    }
  }
  return exact_part + intern({.kind = AtomKind::kDiv,
                              .operands = {remainder, b},
                              .range = compute_quotient_range(remainder.range(), b.range())});
}

Sym operator%(Sym a, Sym b) {
  if (b == 0) return a;
  if (b.range().high < 0) return -(-a % -b);
  if (const std::optional<Sym> quotient = find_constant_quotient(a, b)) return a - *quotient * b;
  const Sym remainder = divide_terms(a, b).remainder;
  if (const std::optional<Sym> quotient = find_constant_quotient(remainder, b))
    return remainder - *quotient * b;
  if (const std::optional<Factored> factored = find_common_factor(remainder, b)) {
    const auto [factor, parts] = *factored;
    return factor * (parts.quotient % (b / factor)) + parts.remainder;
  }
  const Range divisor = b.range();
  return intern({.kind = AtomKind::kMod,
                 .operands = {remainder, b},
                 .range = divisor.low >= 0 ? Range{0, divisor.high - 1} : kUnbounded});
}

Sym ceil_div(Sym a, Sym b) { return b.range().low >= 0 ? (a + b - 1) / b : -(-a / b); }

Sym min(Sym a, Sym b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  const Range x = a.range();
  const Range y = b.range();
  return intern_commutative(AtomKind::kMin, {a, b},
                            {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Sym max(Sym a, Sym b) {
  if (provably_at_most(a, b)) return b;
  if (provably_at_most(b, a)) return a;
  const Range x = a.range();
  const Range y = b.range();
  return intern_commutative(AtomKind::kMax, {a, b},
                            {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Sym clamp(Sym value, Sym low, Sym high) { return min(max(value, low), high); }

Sym broadcast_extents(Sym a, Sym b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.constant()) return b;
  if (a.constant()) return a;
  std::vector<Sym> members;
  for (const Sym extent : {a, b}) {
    const Atom* atom = extent.atom();
    if (atom != nullptr && atom->kind == AtomKind::kBroadcast) {
      members.insert(members.end(), atom->operands.begin(), atom->operands.end());
    } else {
      members.push_back(extent);
    }
  }
  return intern_commutative(AtomKind::kBroadcast, members,
                            {0, std::max(a.range().high, b.range().high)});
}

Sym less(Sym a, Sym b) {
  if (a.range().high < b.range().low) return 1;
  if (a.range().low >= b.range().high) return 0;
  return make_positive_test(b - a);
}

Sym less_equal(Sym a, Sym b) { return logical_not(less(b, a)); }

Sym equal(Sym a, Sym b) {
  if (a == b) return 1;
  if (a.range().high < b.range().low || b.range().high < a.range().low) return 0;
  return make_zero_test(a - b);
}

Sym logical_not(Sym condition) {
  const Atom* atom = condition.atom();
  if (atom != nullptr && atom->kind == AtomKind::kPositive && is_overflow_safe(atom->operands[0])) {
    return make_positive_test(1 - atom->operands[0]);
  }
  return 1 - condition;
}

Sym logical_and(Sym a, Sym b) {
  // A product of sums would grow exponentially with the number of conditions.
  const auto is_product = [](Sym x) { return x.offset() == 0 && x.terms().size() == 1; };
  return is_product(a) && is_product(b) ? a * b : min(a, b);
}

Sym logical_or(Sym a, Sym b) { return max(a, b); }

Sym select(Sym condition, Sym if_true, Sym if_false) {
  if (condition.constant()) return condition == 0 ? if_false : if_true;
  if (is_overflow_safe(if_true) && is_overflow_safe(if_false))
    return if_false + condition * (if_true - if_false);
  return condition * if_true + make_zero_test(condition * 2) * if_false;
}

Sym in_bounds(Sym index, Sym extent) { return logical_and(less(-1, index), less(index, extent)); }

Sym rebuild(const Atom& atom, std::span<const Sym> operands) {
  switch (atom.kind) {
    case AtomKind::kDiv:
      return operands[0] / operands[1];
    case AtomKind::kMod:
      return operands[0] % operands[1];
    case AtomKind::kMin:
      return min(operands[0], operands[1]);
    case AtomKind::kMax:
      return max(operands[0], operands[1]);
    case AtomKind::kBroadcast:
      return std::accumulate(operands.begin(), operands.end(), Sym(1), broadcast_extents);
    case AtomKind::kPositive:
      return make_positive_test(operands[0]);
    case AtomKind::kZero:
      return make_zero_test(operands[0]);
    default:
      return Sym::of(atom);
  }
}

Sym expand(const Atom& atom) {
  const std::vector<Sym>& x = atom.operands;
  if (atom.kind == AtomKind::kMod) return x[0] - x[1] * (x[0] / x[1]);
  assert(atom.kind == AtomKind::kBroadcast);
  Sym smallest = x[0];
  Sym largest = x[0];
  for (const Sym extent : x) {
    smallest = min(smallest, extent);
    largest = max(largest, extent);
  }
  return largest * make_positive_test(smallest);
}

std::string to_string(Sym value) {
  constexpr int kMaxPrintedDepth = 5;
  return to_string(value, kMaxPrintedDepth);
}

}  // namespace lithe::ir
