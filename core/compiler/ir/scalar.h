// Scalar expressions, which compute one element of a tensor. They are immutable, interned and
// simplified as they are built.
//
// Floats narrower than 32 bits are computed in float32, and rounded only by a cast or when stored.
// Integer arithmetic wraps. Operands have one type, which a plain C++ number adopts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/dtype.h"
#include "core/compiler/ir/contraction.h"
#include "core/compiler/ir/scalar_op.h"
#include "core/compiler/ir/sym.h"

namespace lithe::ir {

class Scalar {
 public:
  // A number that adopts the type of the other operands, or float64 if they have none.
  Scalar(double value = 0);  // NOLINT(google-explicit-constructor)
  static Scalar of(const ScalarNode& node) { return Scalar(&node, {}); }

  const ScalarNode* operator->() const { return node_; }
  const ScalarNode& operator*() const { return *node_; }
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] bool is(ScalarOp op) const;
  [[nodiscard]] Scalar operand(std::size_t index) const;
  [[nodiscard]] bool depends_on(Sym index) const;
  // The value of a literal.
  [[nodiscard]] std::optional<double> number() const;
  // The value of an integer or bool that needs no tensor's contents.
  [[nodiscard]] std::optional<Sym> sym() const;
  [[nodiscard]] std::size_t hash() const;

  bool operator==(const Scalar&) const = default;

 private:
  Scalar(const ScalarNode* node, std::nullptr_t) : node_(node) {}

  const ScalarNode* node_;
};

struct ScalarNode {
  ScalarOp op = ScalarOp::kLiteral;
  DType dtype = DType::kF32;
  std::vector<Scalar> operands;
  std::vector<Sym> syms;
  ValueNode* tensor = nullptr;
  std::uint64_t bits = 0;              // kLiteral; for kChecked in a kernel, the error code
  ScalarOp combiner = ScalarOp::kAdd;  // kReduce: kAdd, kMul, kMin or kMax
  bool adopts_type = false;            // kLiteral
  Contraction contraction;             // kContract
  std::string message;                 // kChecked

  // Filled in by `make`.
  IndexSet indices;      // the free loop indices
  int region_depth = 0;  // of the guards, checks, reductions and indirect loads within it
  std::uint32_t id = 0;
};

// The simplest expression with the node's meaning. Everything below calls this.
Scalar make(ScalarNode node);
// For the operations whose type follows from their operands; see `has_inferred_type`.
Scalar make(ScalarOp op, std::vector<Scalar> operands);

Scalar literal(DType dtype, double value);
// Wraps to the type. The zero of kString is the empty string.
Scalar integer(Sym value, DType dtype = DType::kI64);
// The neutral element of a combiner: for kMax, minus infinity or the lowest integer.
Scalar identity(ScalarOp combiner, DType dtype);
// The values of an integer or bool type, clamped to the range of int64.
Range get_range(DType dtype);

// Floats become integers towards zero, saturating, with NaN as 0. Anything nonzero becomes true.
Scalar cast(Scalar value, DType dtype);
Scalar bitcast(Scalar value, DType dtype);

// Only the chosen operand is evaluated, so the other may read out of bounds.
Scalar guard(Sym condition, Scalar if_true, Scalar if_false);
// Fails the run with the current node's name and `message`, unless `condition` is true.
Scalar checked(Scalar condition, Scalar value, std::string_view message);
// An index computed from tensors' contents. The run fails unless 0 <= value < extent.
Sym make_checked_index(Scalar value, Sym extent);
// The same, clamped instead. The extent must be positive.
Sym make_clamped_index(Scalar value, Sym extent);
// The same, for an int64 that is already known to be in range.
Sym read_index(Scalar value, Sym extent);

Scalar operator+(Scalar a, Scalar b);
Scalar operator-(Scalar a, Scalar b);
Scalar operator*(Scalar a, Scalar b);
// Integer division by zero fails the run.
Scalar operator/(Scalar a, Scalar b);
Scalar operator-(Scalar a);
Scalar operator&(Scalar a, Scalar b);
Scalar operator|(Scalar a, Scalar b);
Scalar operator^(Scalar a, Scalar b);
Scalar operator<<(Scalar a, Scalar count);
Scalar operator>>(Scalar a, Scalar count);
// Logical for bool, bitwise for integers.
Scalar operator~(Scalar a);
Scalar mul_add(Scalar a, Scalar b, Scalar c);
Scalar select(Scalar condition, Scalar if_true, Scalar if_false);
Scalar min(Scalar a, Scalar b);
Scalar max(Scalar a, Scalar b);
Scalar clamp(Scalar value, Scalar low, Scalar high);
Scalar less(Scalar a, Scalar b);
Scalar less_equal(Scalar a, Scalar b);
Scalar equal(Scalar a, Scalar b);
Scalar abs(Scalar a);
Scalar sqrt(Scalar a);
Scalar floor(Scalar a);
Scalar round(Scalar a);
Scalar exp(Scalar a);
Scalar log(Scalar a);
Scalar tanh(Scalar a);
Scalar erf(Scalar a);

}  // namespace lithe::ir
