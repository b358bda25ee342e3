// Symbolic integers and the arithmetic on shapes, against plain integers.

#include "core/compiler/ir/sym.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "core/base/error.h"
#include "core/compiler/ir/build.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/rewrite.h"

namespace lithe::ir {
namespace {

using Int = std::int64_t;
using Ints = std::vector<Int>;
// The values of the leaf atoms.
using Point = std::map<const Atom*, Int>;

Int generate(Int low, Int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

template <class List>
auto generate(const List& list) {
  return list[generate(0, std::ssize(list) - 1)];
}

Int floor_divide(Int a, Int b) {
  return b == 0 ? 0 : static_cast<Int>(std::floor(static_cast<long double>(a) / b));
}

Int remainder(Int a, Int b) { return a - b * floor_divide(a, b); }

Int evaluate(Sym value, const Point& point);

Int evaluate(const Atom& atom, const Point& point) {
  if (point.contains(&atom)) return point.at(&atom);
  Ints x;
  for (const Sym operand : atom.operands) x.push_back(evaluate(operand, point));
  switch (atom.kind) {
    case AtomKind::kDiv:
      return floor_divide(x[0], x[1]);
    case AtomKind::kMod:
      return remainder(x[0], x[1]);
    case AtomKind::kMin:
      return std::ranges::min(x);
    case AtomKind::kMax:
      return std::ranges::max(x);
    case AtomKind::kBroadcast:
      return std::ranges::min(x) == 0 ? 0 : std::ranges::max(x);
    case AtomKind::kPositive:
      return x[0] > 0 ? 1 : 0;
    default:
      return x.at(0) == 0 ? 1 : 0;
  }
}

Int evaluate(Sym value, const Point& point) {
  Int total = value.offset();
  for (const Term& term : value.terms()) {
    Int product = term.coefficient;
    for (const Atom* factor : term.factors) product *= evaluate(*factor, point);
    total += product;
  }
  return total;
}

Ints evaluate(const std::vector<Sym>& values, const Point& point) {
  Ints numbers;
  for (const Sym value : values) numbers.push_back(evaluate(value, point));
  return numbers;
}

Sym make_dimension() { return make_value({.extents = {std::nullopt}}).shape()[0]; }

struct Operator {
  std::function<Sym(Sym, Sym)> symbolic;
  std::function<Int(Int, Int)> plain;
  bool divides = false;
};

std::vector<Operator> make_operators() {
  return {
      {std::plus(), std::plus()},
      {std::plus(), std::plus()},
      {std::minus(), std::minus()},
      {std::multiplies(), std::multiplies()},
      {std::multiplies(), std::multiplies()},
      {std::divides(), floor_divide, true},
      {std::divides(), floor_divide, true},
      {std::modulus(), remainder, true},
      {ceil_div, [](Int a, Int b) { return -floor_divide(-a, b); }, true},
      {[](Sym a, Sym b) { return min(a, b); }, std::ranges::min},
      {[](Sym a, Sym b) { return max(a, b); }, std::ranges::max},
      {[](Sym a, Sym b) { return less(a, b); }, std::less()},
      {[](Sym a, Sym b) { return less_equal(a, b); }, std::less_equal()},
      {[](Sym a, Sym b) { return logical_not(equal(a, b)); }, std::not_equal_to()},
      {in_bounds, [](Int a, Int b) { return a >= 0 && a < b; }},
      {[](Sym a, Sym b) { return logical_or(equal(a, b), logical_and(less(a, 2), less(0, b))); },
       [](Int a, Int b) { return a == b || (a < 2 && b > 0); }},
      {[](Sym a, Sym b) { return select(less(a, 3), a, b); },
       [](Int a, Int b) { return a < 3 ? a : b; }},
  };
}

// Random expressions over dimensions, a signed element and loop indices, each with its true value
// at some points. It has none where it divides by zero.
class RandomExpressions {
 public:
  struct Expression {
    Sym sym;
    std::vector<std::optional<Int>> values;
  };

  RandomExpressions() : points(kPointCount) {
    const Sym n =
        add_variable(make_dimension(), [](const Point&) { return generate(1, generate(1, 40)); });
    add_variable(make_dimension(), [](const Point&) { return generate(0, generate(0, 40)); });
    add_variable(read_elements(make_value({.dtype = DType::kI32}))[0],
                 [](const Point&) { return generate(-9, 9); });
    for (const Sym extent : {n, Sym(generate(2, 16)), (n + 3) / 4}) {
      const auto below = [&](const Point& point) {
        return generate(0, evaluate(extent, point) - 1);
      };
      indices.push_back(add_variable(make_index(extent), below));
    }
    const std::vector<Operator> table = make_operators();
    for (int step = 0; step < kStepCount; ++step)
      combine(generate(table), generate_operand(), generate_operand());
  }

  Context context;
  std::vector<Point> points;
  std::vector<Expression> all;
  Indices indices;

 private:
  static constexpr std::size_t kPointCount = 12;
  static constexpr int kStepCount = 40;

  Sym add_variable(Sym variable, const std::function<Int(const Point&)>& choose) {
    all.push_back({variable, {}});
    for (Point& point : points)
      all.back().values.emplace_back(point[variable.atom()] = choose(point));
    return variable;
  }

  [[nodiscard]] Expression generate_operand() const {
    if (generate(0, 2) != 0) return generate(all);
    const Int number = generate(Ints{-4, -2, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 16});
    return {number, std::vector<std::optional<Int>>(kPointCount, number)};
  }

  void combine(const Operator& op, const Expression& a, const Expression& b) {
    constexpr std::size_t kMaxTermCount = 12;
    constexpr Int kMaxMagnitude = 1 << 14;
    Expression result{op.symbolic(a.sym, b.sym), {}};
    for (std::size_t p = 0; p < kPointCount; ++p) {
      const bool exists = a.values[p] && b.values[p] && !(op.divides && b.values[p] == 0);
      const Int value = exists ? op.plain(a.values[p].value_or(0), b.values[p].value_or(0)) : 0;
      if (std::abs(value) > kMaxMagnitude) return;
      result.values.push_back(exists ? std::optional(value) : std::nullopt);
    }
    if (result.sym.terms().size() <= kMaxTermCount) all.push_back(result);
  }
};

void for_each_value(const RandomExpressions& expressions,
                    const std::function<void(Sym, const Point&, Int value)>& check) {
  for (const auto& [sym, values] : expressions.all) {
    for (std::size_t p = 0; p < values.size(); ++p) {
      if (const std::optional<Int> value = values[p]) check(sym, expressions.points[p], *value);
    }
  }
}

void expect(bool is_true, Sym expression) {
  if (!is_true) RC_FAIL(to_string(expression));
}

TEST(Sym, SimplifiedExpressionsKeepTheirValuesAndStayInTheirRanges) {
  EXPECT_TRUE(rc::check([] {
    for_each_value(RandomExpressions(), [](Sym sym, const Point& point, Int value) {
      expect(evaluate(sym, point) == value, sym);
      expect(Range{value, value}.within(sym.range()), sym);
    });
  }));
}

TEST(Sym, WhatIsProvedIsTrue) {
  EXPECT_TRUE(rc::check([] {
    for_each_value(RandomExpressions(), [](Sym sym, const Point& /*point*/, Int value) {
      expect(!provably_nonnegative(sym - value - 1), sym);
      expect(!provably_nonnegative(value - sym - 1), sym);
    });
  }));
}

TEST(Sym, SubstitutionAndStridesMatchEvaluation) {
  EXPECT_TRUE(rc::check([] {
    const RandomExpressions expressions;
    const Sym index = generate(expressions.indices);
    for_each_value(expressions, [&](Sym sym, const Point& point, Int value) {
      expect(evaluate(substitute(sym, index, evaluate(index, point)), point) == value, sym);
      expect(evaluate(flatten(Indices{sym}, Shape{1}), point) == value, sym);
      if (const std::optional<Sym> stride = get_stride(sym, index)) {
        expect(!stride->depends_on(index) && !(sym - *stride * index).depends_on(index), sym);
      }
    });
  }));
}

TEST(Sym, ProvesWhatKernelsRelyOn) {
  const Context context;
  const Sym n = make_dimension();
  const Sym m = make_dimension();
  const Sym i = make_index(n);
  const Sym j = make_index(m);
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ((i * m + j) / m, i);
  EXPECT_EQ((i * m + j) % m, j);
  EXPECT_EQ(in_bounds(i * m + j, n * m), 1);
  EXPECT_EQ(6 * n * m / (2 * n), 3 * m);
  EXPECT_EQ((n / 2) / 4, n / 8);
  EXPECT_EQ(min(i, n), i);
  EXPECT_EQ(in_bounds(i - 1, n), less(0, i));
}

TEST(Sym, AnOverflowingCoefficientIsAnError) {
  const Context context;
  const Sym huge = make_dimension() * (Int{1} << 62);
  EXPECT_THROW(huge * 2, Error);
  EXPECT_THROW(huge + huge, Error);
}

TEST(Sym, ZeroBroadcastsWithOneToZero) {
  const Context context;
  const Shape extents{make_dimension(), make_dimension()};
  const Sym result = broadcast_extents(extents[0], extents[1]);
  for (const auto& [a, b, expected] :
       std::to_array<std::array<Int, 3>>({{0, 1, 0}, {1, 0, 0}, {1, 5, 5}, {5, 5, 5}, {1, 1, 1}})) {
    EXPECT_EQ(substitute(result, extents, Shape{a, b}), expected);
    EXPECT_EQ(substitute(expand(*result.atom()), extents, Shape{a, b}), expected);
  }
}

Int get_offset(const Ints& shape, const Ints& index) {
  Int offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    RC_ASSERT(index[axis] >= 0 && index[axis] < shape[axis]);
    offset = offset * shape[axis] + index[axis];
  }
  return offset;
}

void assign_random_values(const Indices& indices, Point& point) {
  for (const Sym index : indices) {
    if (!index.constant())
      point[index.atom()] = generate(0, evaluate(get_extent(index), point) - 1);
  }
}

TEST(Shape, ReshapingKeepsTheRowMajorOffset) {
  EXPECT_TRUE(rc::check([] {
    const Context context;
    const Sym n = make_dimension();
    const Sym m = make_dimension();
    Shape from(generate(1, 4), 1);
    Shape to(generate(1, 4), 1);
    for (Int factors = generate(0, 5); factors > 0; --factors) {
      const Sym factor = generate(Shape{2, 3, 4, 16, n, m, n + 1, (m + 1) / 2});
      for (Sym* extent :
           {&from[generate(0, std::ssize(from) - 1)], &to[generate(0, std::ssize(to) - 1)]}) {
        *extent = *extent * factor;
      }
    }
    const Indices index = make_indices(from);
    const Indices moved = reindex(index, from, to);
    const Indices returned = unflatten(flatten(moved, to), from);
    for (int trial = 0; trial < 10; ++trial) {
      Point point{{n.atom(), generate(1, 5)}, {m.atom(), generate(1, 5)}};
      assign_random_values(index, point);
      const Int offset = get_offset(evaluate(from, point), evaluate(index, point));
      RC_ASSERT(get_offset(evaluate(to, point), evaluate(moved, point)) == offset);
      RC_ASSERT(evaluate(flatten(moved, to), point) == offset);
      RC_ASSERT(evaluate(returned, point) == evaluate(index, point));
    }
  }));
}

TEST(Shape, DynamicExtentOfOneIsReadAtIndexZero) {
  const Context context;
  const Shape extents{make_dimension(), make_dimension()};
  const Shape result_shape{7, broadcast_extents(extents[0], extents[1])};
  const Indices index = make_indices(result_shape);
  const Indices read = broadcast_index(index, result_shape, {extents[0]});
  for (const Int extent : {1, 4}) {
    const Point point{{extents[0].atom(), extent}, {extents[1].atom(), 4}, {index[1].atom(), 3}};
    EXPECT_EQ(evaluate(read, point), Ints{extent - 1});
  }
}

}  // namespace
}  // namespace lithe::ir
