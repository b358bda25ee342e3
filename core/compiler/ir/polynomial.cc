// The canonical form of a Sym: interning, sums and products.

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/base/error.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/post_order.h"

namespace lithe::ir {
namespace {

constexpr Range kUnbounded;
constexpr Range kBoolean{0, 1};
constinit const IndexSet kNoIndices;
// Far above the term count of any real extent or index.
constexpr std::size_t kMaxTerms = 4096;
// Each statement traverses its extents, so deeper nesting would make compile time quadratic.
constexpr int kMaxDepth = 1000;
// Large compared with filter sizes and strides, so that padding is negligible, and below the
// lengths at which models truncate their inputs.
constexpr double kDefaultExtentEstimate = 256;

bool is_older(const Atom* a, const Atom* b) { return a->id < b->id; }

// Graded order, highest first, which makes polynomial division terminate.
bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, is_older);
}

[[noreturn]] void fail_with_overflow() { fail("an extent or an index overflows int64"); }

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail_with_overflow();
  return a;
}

std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail_with_overflow();
  return a;
}

bool is_infinite(std::int64_t bound) { return bound == kUnbounded.low || bound == kUnbounded.high; }

std::int64_t multiply_bounds(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t product = 0;
  if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? kUnbounded.high : kUnbounded.low;
}

std::int64_t add_bounds(std::int64_t a, std::int64_t b, std::int64_t infinity) {
  if (a == infinity || b == infinity || __builtin_add_overflow(a, b, &a)) return infinity;
  return a;
}

Range operator+(Range a, Range b) {
  return {add_bounds(a.low, b.low, kUnbounded.low), add_bounds(a.high, b.high, kUnbounded.high)};
}

Range operator*(Range a, Range b) {
  const auto [low, high] =
      std::minmax({multiply_bounds(a.low, b.low), multiply_bounds(a.low, b.high),
                   multiply_bounds(a.high, b.low), multiply_bounds(a.high, b.high)});
  return {low, high};
}

std::vector<Term> get_all_terms(Sym value) {
  std::vector<Term> terms(std::from_range, value.terms());
  if (value.offset() != 0) terms.push_back({value.offset(), {}});
  return terms;
}

Term multiply_terms(const Term& a, const Term& b) {
  Term result{checked_mul(a.coefficient, b.coefficient), {}};
  std::ranges::merge(a.factors, b.factors, std::back_inserter(result.factors), is_older);
  const auto is_repeated_condition = [](const Atom* x, const Atom* y) {
    return x == y && x->range.within(kBoolean);
  };
  result.factors.erase(std::ranges::unique(result.factors, is_repeated_condition).begin(),
                       result.factors.end());
  return result;
}

// The depth along the newest operands, which is where a sequence of nodes deepens an expression.
int compute_depth(const Atom& atom) {
  const Atom* newest = nullptr;
  for (const Sym operand : atom.operands) {
    for (const Term& term : operand.terms()) {
      if (newest == nullptr || is_older(newest, term.factors.back())) newest = term.factors.back();
    }
  }
  return newest == nullptr ? 0 : 1 + newest->depth;
}

double estimate(const Atom& atom) {
  std::vector<double> x(atom.operands.size());
  std::ranges::transform(atom.operands, x.begin(), [](Sym operand) { return estimate(operand); });
  switch (atom.kind) {
    case AtomKind::kDiv:
      return x[1] == 0 ? 0 : std::floor(x[0] / x[1]);
    case AtomKind::kMod:
      return x[1] == 0 ? 0 : x[0] - x[1] * std::floor(x[0] / x[1]);
    case AtomKind::kMin:
      return std::ranges::min(x);
    case AtomKind::kMax:
    case AtomKind::kBroadcast:
      return std::ranges::max(x);
    case AtomKind::kPositive:
      return x[0] > 0 ? 1 : 0;
    case AtomKind::kZero:
      return x[0] == 0 ? 1 : 0;
    default:
      return std::min(kDefaultExtentEstimate, static_cast<double>(atom.range.high));
  }
}

}  // namespace

Sym Sym::of(const Atom& atom) { return sum({{1, {&atom}}}); }

Sym Sym::sum(std::vector<Term> terms) {
  if (terms.size() > kMaxTerms)
    fail("an extent or an index has {} terms, expected at most {}", terms.size(), kMaxTerms);
  std::ranges::sort(terms, precedes);
  Polynomial polynomial;
  std::int64_t offset = 0;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!polynomial.terms.empty() && polynomial.terms.back().factors == term.factors) {
      std::int64_t& coefficient = polynomial.terms.back().coefficient;
      coefficient = checked_add(coefficient, term.coefficient);
    } else {
      polynomial.terms.push_back(std::move(term));
    }
  }
  std::erase_if(polynomial.terms, [](const Term& term) { return term.coefficient == 0; });
  if (polynomial.terms.empty()) return offset;

  auto& interned = Context::current().polynomials;
  if (const auto found = interned.find(polynomial); found != interned.end()) {
    return {&*found, offset};
  }
  polynomial.range = {0, 0};
  for (const Term& term : polynomial.terms) {
    Range range{term.coefficient, term.coefficient};
    for (const Atom* factor : term.factors) {
      range = range * factor->range;
      polynomial.indices = merge_index_sets(polynomial.indices, factor->indices);
    }
    polynomial.range = polynomial.range + range;
  }
  polynomial.id = static_cast<std::uint32_t>(interned.size() + 1);
  return {&*interned.insert(std::move(polynomial)).first, offset};
}

std::span<const Term> Sym::terms() const {
  return polynomial_ == nullptr ? std::span<const Term>() : polynomial_->terms;
}

const Atom* Sym::atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0] : nullptr;
}

Range Sym::range() const {
  const Range offset{offset_, offset_};
  return polynomial_ == nullptr ? offset : polynomial_->range + offset;
}

const IndexSet& Sym::indices() const {
  return polynomial_ == nullptr ? kNoIndices : polynomial_->indices;
}

bool Sym::depends_on(Sym index) const { return std::ranges::contains(indices(), index.atom()); }

std::size_t Sym::hash() const {
  const std::size_t id = polynomial_ == nullptr ? 0 : polynomial_->id;
  return (id << 32U) + static_cast<std::size_t>(offset_);
}

Sym intern(Atom atom) {
  auto& interned = Context::current().atoms;
  if (const auto found = interned.find(atom); found != interned.end()) return Sym::of(*found);
  atom.depth = compute_depth(atom);
  if (atom.depth > kMaxDepth) fail("an extent expression is nested more than {} deep", kMaxDepth);
  atom.indices = atom.scalar == nullptr ? IndexSet() : atom.scalar->indices;
  for (const Sym operand : atom.operands)
    atom.indices = merge_index_sets(atom.indices, operand.indices());
  atom.region_depth = atom.scalar == nullptr ? 0 : atom.scalar->region_depth + 1;
  for_each_operand_atom(atom, [&](const Atom* operand) {
    atom.region_depth = std::max(atom.region_depth, operand->region_depth);
  });
  atom.estimate = estimate(atom);
  atom.id = static_cast<std::uint32_t>(interned.size() + 1);
  const Atom& stored = *interned.insert(std::move(atom)).first;
  // An index depends on itself. That needs its final address, and is no part of its key.
  if (stored.kind == AtomKind::kIndex) const_cast<Atom&>(stored).indices = {&stored};
  return Sym::of(stored);
}

Sym make_index(Sym extent) {
  return intern({.kind = AtomKind::kIndex,
                 .operands = {extent},
                 .ordinal = static_cast<std::int64_t>(Context::current().atoms.size()),
                 .range = {0, std::max<std::int64_t>(extent.range().high, 1) - 1}});
}

Sym operator+(Sym a, Sym b) {
  if (a.constant()) std::swap(a, b);
  if (b.constant()) return {a.polynomial_, checked_add(a.offset_, b.offset_)};
  std::vector<Term> terms = get_all_terms(a);
  terms.append_range(get_all_terms(b));
  return Sym::sum(std::move(terms));
}

Sym operator-(Sym a) { return a * -1; }

Sym operator-(Sym a, Sym b) { return a + -b; }

Sym operator*(Sym a, Sym b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  const std::vector<Term> rhs_terms = get_all_terms(b);
  for (const Term& x : get_all_terms(a)) {
    for (const Term& y : rhs_terms) terms.push_back(multiply_terms(x, y));
  }
  return Sym::sum(std::move(terms));
}

std::optional<Sym> get_stride(Sym value, Sym index) {
  const Atom* index_atom = index.atom();
  std::vector<Term> stride;
  for (Term term : value.terms()) {
    const auto occurrence = std::ranges::find(term.factors, index_atom);
    const bool is_multiple = occurrence != term.factors.end();
    if (is_multiple) term.factors.erase(occurrence);
    for (const Atom* factor : term.factors) {
      if (factor == index_atom || std::ranges::contains(factor->indices, index_atom))
        return std::nullopt;
    }
    if (is_multiple) stride.push_back(std::move(term));
  }
  return Sym::sum(std::move(stride));
}

IndexSet merge_index_sets(const IndexSet& a, const IndexSet& b) {
  IndexSet result;
  std::ranges::set_union(a, b, std::back_inserter(result), is_older);
  return result;
}

double estimate(Sym value) {
  auto total = static_cast<double>(value.offset());
  for (const Term& term : value.terms()) {
    auto part = static_cast<double>(term.coefficient);
    for (const Atom* factor : term.factors) part *= factor->estimate;
    total += part;
  }
  return total;
}

}  // namespace lithe::ir
