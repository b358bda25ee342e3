// The operations of scalar expressions, and one table of their traits.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

// Name, mnemonic, operand count, cost in simple vector instructions, category, operand types, and
// whether it is commutative.
// clang-format off
#define LITHE_SCALAR_OPS(X)                                                                        \
  /* `bits` is a double for a float type, else an int64. */                                        \
  X(Literal,    "literal",     0,  0, Leaf,           Any,     false)                              \
  /* syms[0]. */                                                                                   \
  X(Integer,    "integer",     0,  1, Leaf,           Any,     false)                              \
  /* The element of `tensor` at `syms`. */                                                         \
  X(Load,       "load",        0,  1, Leaf,           Any,     false)                              \
  /* Evaluates only the operand that syms[0] selects. */                                           \
  X(Guard,      "guard",       2,  1, Conditional,    Any,     false)                              \
  /* The second operand. The run fails unless the first is true. */                                \
  X(Checked,    "checked",     2,  2, Conditional,    Any,     false)                              \
  /* The first operand, or the second if the first is not finite. They must be equal up to */      \
  /* rounding where both are finite, since the second may replace a whole unrolled block. */       \
  X(FiniteOr,   "finite_or",   2,  1, Conditional,    Float,   false)                              \
  /* The operand, combined over the indices `syms`. */                                             \
  X(Reduce,     "reduce",      1,  1, Reduction,      Any,     false)                              \
  /* The sum of lhs * rhs over `syms`. */                                                          \
  X(Contract,   "contract",    2,  1, Reduction,      Numeric, false)                              \
  /* The sum of the second operand over `syms`, weighted by the softmax of the first. */           \
  X(Attention,  "attention",   2, 16, Reduction,      Float,   false)                              \
  X(Cast,       "cast",        1,  1, Conversion,     Any,     false)                              \
  X(Bitcast,    "bitcast",     1,  0, Conversion,     Any,     false)                              \
  X(Select,     "select",      3,  1, Arithmetic,     Any,     false)                              \
  X(Add,        "add",         2,  1, Arithmetic,     Numeric, true)                               \
  X(Sub,        "sub",         2,  1, Arithmetic,     Numeric, false)                              \
  X(Mul,        "mul",         2,  1, Arithmetic,     Numeric, true)                               \
  /* Integers round toward zero, and a zero divisor returns 0. */                                  \
  X(Div,        "div",         2,  6, Arithmetic,     Numeric, false)                              \
  /* Rounded once on a CPU with FMA. */                                                            \
  X(MulAdd,     "mul_add",     3,  1, Arithmetic,     Numeric, false)                              \
  /* Both return NaN if either operand is NaN. */                                                  \
  X(Min,        "min",         2,  1, Arithmetic,     Ordered, true)                               \
  X(Max,        "max",         2,  1, Arithmetic,     Ordered, true)                               \
  X(Neg,        "neg",         1,  1, Arithmetic,     Numeric, false)                              \
  X(Abs,        "abs",         1,  1, Arithmetic,     Numeric, false)                              \
  X(Sqrt,       "sqrt",        1,  8, Arithmetic,     Float,   false)                              \
  X(Floor,      "floor",       1,  1, Arithmetic,     Numeric, false)                              \
  /* Ties round to even. */                                                                        \
  X(Round,      "round",       1,  1, Arithmetic,     Numeric, false)                              \
  X(Less,       "less",        2,  1, Comparison,     Ordered, false)                              \
  X(LessEqual,  "less_equal",  2,  1, Comparison,     Ordered, false)                              \
  X(Equal,      "equal",       2,  1, Comparison,     Ordered, true)                               \
  X(And,        "and",         2,  1, Arithmetic,     Bits,    true)                               \
  X(Or,         "or",          2,  1, Arithmetic,     Bits,    true)                               \
  X(Xor,        "xor",         2,  1, Arithmetic,     Bits,    true)                               \
  /* The count is taken modulo the width. A signed right shift is arithmetic. */                   \
  X(ShiftLeft,  "shift_left",  2,  1, Arithmetic,     Integer, false)                              \
  X(ShiftRight, "shift_right", 2,  1, Arithmetic,     Integer, false)                              \
  X(Exp,        "exp",         1, 14, Transcendental, Float,   false)                              \
  X(Log,        "log",         1, 24, Transcendental, Float,   false)                              \
  X(Tanh,       "tanh",        1, 18, Transcendental, Float,   false)                              \
  X(Erf,        "erf",         1, 20, Transcendental, Float,   false)
// clang-format on

namespace lithe::ir {

enum class ScalarOp : std::uint8_t {
#define LITHE_SCALAR_OP(name, ...) k##name,
  LITHE_SCALAR_OPS(LITHE_SCALAR_OP)
#undef LITHE_SCALAR_OP
};

enum class OpCategory : std::uint8_t {
  kLeaf,
  kConditional,  // may skip an operand
  kReduction,    // binds the loop indices `syms`
  kConversion,
  kArithmetic,
  kComparison,
  kTranscendental,  // expanded into arithmetic by math.h
};

enum class OperandTypes : std::uint8_t {
  kAny,
  kOrdered,  // all but strings
  kNumeric,  // floats and integers
  kFloat,
  kInteger,
  kBits,  // integers and bool
};

struct ScalarOpTraits {
  ScalarOp op;
  std::string_view mnemonic;
  std::size_t operand_count;
  int cost;
  OpCategory category;
  OperandTypes operand_types;
  bool is_commutative;
};

inline constexpr std::array kScalarOpTraits{
#define LITHE_SCALAR_OP(name, mnemonic, operand_count, cost, category, types, is_commutative) \
  ScalarOpTraits{                                                                             \
      ScalarOp::k##name,      mnemonic,      operand_count, cost, OpCategory::k##category,    \
      OperandTypes::k##types, is_commutative},
    LITHE_SCALAR_OPS(LITHE_SCALAR_OP)
#undef LITHE_SCALAR_OP
};

constexpr const ScalarOpTraits& get_traits(ScalarOp op) {
  return kScalarOpTraits[std::to_underlying(op)];
}

constexpr bool has_category(ScalarOp op, auto... categories) {
  return ((get_traits(op).category == categories) || ...);
}

constexpr bool binds_indices(ScalarOp op) { return has_category(op, OpCategory::kReduction); }

constexpr bool is_transcendental(ScalarOp op) {
  return has_category(op, OpCategory::kTranscendental);
}

// Whether the result's type follows from the operands' types.
constexpr bool has_inferred_type(ScalarOp op) {
  return has_category(op, OpCategory::kArithmetic, OpCategory::kComparison) ||
         is_transcendental(op);
}

// Whether the result is a function of one evaluation of each operand.
constexpr bool is_elementwise(ScalarOp op) {
  return has_inferred_type(op) || has_category(op, OpCategory::kConversion);
}

}  // namespace lithe::ir
