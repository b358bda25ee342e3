// Symbolic integers: the one type for dimensions, indices and conditions on them.
//
// A Sym is a polynomial over atoms, kept in a canonical form and interned, so `==` is cheap and
// means "structurally equal". A condition is a Sym whose value is 0 or 1.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lithe::ir {

struct Atom;
struct Polynomial;
struct ScalarNode;
struct ValueNode;

// Inclusive bounds. The limits of int64 represent infinity.
struct Range {
  std::int64_t low = std::numeric_limits<std::int64_t>::min();
  std::int64_t high = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool within(Range outer) const { return low >= outer.low && high <= outer.high; }
  bool operator==(const Range&) const = default;
};

struct Term {
  std::int64_t coefficient = 1;
  std::vector<const Atom*> factors;  // in order of creation; none for the constant term

  bool operator==(const Term&) const = default;
};

// Loop indices, in order of creation.
using IndexSet = std::vector<const Atom*>;

class Sym {
 public:
  Sym(std::int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  static Sym of(const Atom& atom);
  static Sym sum(std::vector<Term> terms);

  [[nodiscard]] std::optional<std::int64_t> constant() const {
    return polynomial_ == nullptr ? std::optional(offset_) : std::nullopt;
  }
  // The value is the sum of the terms, none of which is constant, and the offset.
  [[nodiscard]] std::span<const Term> terms() const;
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] Sym without_offset() const { return {polynomial_, 0}; }
  // The atom, if this is exactly one atom.
  [[nodiscard]] const Atom* atom() const;
  [[nodiscard]] Range range() const;
  [[nodiscard]] const IndexSet& indices() const;
  [[nodiscard]] bool depends_on(Sym index) const;
  [[nodiscard]] std::size_t hash() const;

  bool operator==(const Sym&) const = default;
  friend Sym operator+(Sym a, Sym b);

 private:
  Sym(const Polynomial* polynomial, std::int64_t offset)
      : polynomial_(polynomial), offset_(offset) {}

  const Polynomial* polynomial_ = nullptr;
  std::int64_t offset_;
};

enum class AtomKind : std::uint8_t {
  kDimension,  // axis `ordinal` of the tensor `source`
  kElement,    // the element at the flat index `ordinal` of the integer tensor `source`
  kArgument,   // integer argument `ordinal` of a kernel
  kIndex,      // a loop index, from 0 to below its operand
  kRead,       // `scalar`, computed inside a kernel and known to be from 0 to below the operand
  kDiv,
  kMod,
  kMin,
  kMax,
  kBroadcast,  // the extent that all the operands broadcast to
  kPositive,   // whether the operand is above 0
  kZero,       // whether the operand is 0
};

struct Atom {
  AtomKind kind = AtomKind::kIndex;
  std::vector<Sym> operands;
  ValueNode* source = nullptr;
  const ScalarNode* scalar = nullptr;
  std::int64_t ordinal = 0;
  Range range;

  // Filled in by `intern`.
  IndexSet indices;
  double estimate = 0;
  int depth = 0;
  int region_depth = 0;  // as in ScalarNode
  std::uint32_t id = 0;
};

inline bool is_division(const Atom& atom) {
  return atom.kind == AtomKind::kDiv || atom.kind == AtomKind::kMod;
}

inline bool is_comparison(const Atom& atom) {
  return atom.kind == AtomKind::kPositive || atom.kind == AtomKind::kZero;
}

// The one atom with these contents, without any simplification.
Sym intern(Atom atom);

Sym make_index(Sym extent);
inline Sym get_extent(Sym index) { return index.atom()->operands[0]; }

// Arithmetic fails if a coefficient overflows. Division rounds down, the remainder has the
// divisor's sign, and both are unspecified, but do not trap, for a zero divisor.
Sym operator+(Sym a, Sym b);
Sym operator-(Sym a, Sym b);
Sym operator-(Sym a);
Sym operator*(Sym a, Sym b);
Sym operator/(Sym a, Sym b);
Sym operator%(Sym a, Sym b);
Sym ceil_div(Sym a, Sym b);
Sym min(Sym a, Sym b);
Sym max(Sym a, Sym b);
Sym clamp(Sym value, Sym low, Sym high);
// Assumes that the extents are equal or that one is 1.
Sym broadcast_extents(Sym a, Sym b);

Sym less(Sym a, Sym b);
Sym less_equal(Sym a, Sym b);
Sym equal(Sym a, Sym b);
Sym logical_not(Sym condition);
Sym logical_and(Sym a, Sym b);
Sym logical_or(Sym a, Sym b);
Sym select(Sym condition, Sym if_true, Sym if_false);
// Whether 0 <= index < extent.
Sym in_bounds(Sym index, Sym extent);

// True only if `value` >= 0 for every value of its atoms.
bool provably_nonnegative(Sym value);

// The value if every dynamic extent had the default estimate. Only for comparing costs.
double estimate(Sym value);

// An atom of the same kind over other operands, simplified.
Sym rebuild(const Atom& atom, std::span<const Sym> operands);
// A kMod or kBroadcast atom in terms of the other kinds.
Sym expand(const Atom& atom);

// The stride, if `value` is `stride * index + remainder` and neither depends on the index.
std::optional<Sym> get_stride(Sym value, Sym index);

IndexSet merge_index_sets(const IndexSet& a, const IndexSet& b);

// A human-readable expression that uses the model's dimension names.
std::string to_string(Sym value);

struct Hash {
  template <class T>
  std::size_t operator()(const T& value) const {
    return value.hash();
  }
};

}  // namespace lithe::ir
