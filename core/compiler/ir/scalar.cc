#include "core/compiler/ir/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/error.h"
#include "core/compiler/ir/context.h"
#include "core/compiler/ir/fold.h"

namespace lithe::ir {
namespace {

using enum ScalarOp;

// Converts plain numbers to the type of the other operands, which must all have one type.
DType unify_types(std::span<Scalar> operands) {
  const auto typed = std::ranges::find_if(operands, [](Scalar x) { return !x->adopts_type; });
  const DType dtype = typed == operands.end() ? DType::kF64 : typed->dtype();
  for (Scalar& operand : operands) {
    if (operand->adopts_type) operand = literal(dtype, std::bit_cast<double>(operand->bits));
    if (operand.dtype() != dtype) {
      fail("operand types are {} and {}, expected one type", get_name(dtype),
           get_name(operand.dtype()));
    }
  }
  return dtype;
}

bool contains(OperandTypes types, DType dtype) {
  switch (types) {
    case OperandTypes::kAny:
      return true;
    case OperandTypes::kOrdered:
      return dtype != DType::kString;
    case OperandTypes::kNumeric:
      return is_float(dtype) || is_integer(dtype);
    case OperandTypes::kFloat:
      return is_float(dtype);
    case OperandTypes::kInteger:
      return is_integer(dtype);
    case OperandTypes::kBits:
      return is_integer(dtype) || dtype == DType::kBool;
  }
  std::unreachable();
}

void check_condition(Scalar condition) {
  if (condition.dtype() != DType::kBool) {
    fail("condition type is {}, expected bool", get_name(condition.dtype()));
  }
}

}  // namespace

Scalar::Scalar(double value)
    : Scalar(make({.op = kLiteral,
                   .dtype = DType::kF64,
                   .bits = std::bit_cast<std::uint64_t>(value),
                   .adopts_type = true})) {}

DType Scalar::dtype() const { return node_->dtype; }

bool Scalar::is(ScalarOp op) const { return node_->op == op; }

Scalar Scalar::operand(std::size_t index) const { return node_->operands[index]; }

bool Scalar::depends_on(Sym index) const {
  return std::ranges::contains(node_->indices, index.atom());
}

std::optional<double> Scalar::number() const {
  if (!is(kLiteral)) return std::nullopt;
  if (is_float(dtype())) return std::bit_cast<double>(node_->bits);
  return is_signed(dtype()) ? static_cast<double>(static_cast<std::int64_t>(node_->bits))
                            : static_cast<double>(node_->bits);
}

std::optional<Sym> Scalar::sym() const {
  if (is(kInteger)) return node_->syms[0];
  if (!is(kLiteral) || is_float(dtype()) || dtype() == DType::kString) return std::nullopt;
  const auto value = static_cast<std::int64_t>(node_->bits);
  return value >= 0 || is_signed(dtype()) ? std::optional<Sym>(value) : std::nullopt;
}

std::size_t Scalar::hash() const { return node_->id; }

Scalar make(ScalarOp op, std::vector<Scalar> operands) {
  if (op == kSelect) check_condition(operands[0]);
  const DType dtype = unify_types(std::span(operands).subspan(op == kSelect ? 1 : 0));
  if (!contains(get_traits(op).operand_types, dtype))
    fail("{} is not defined for {}", get_traits(op).mnemonic, get_name(dtype));
  if ((op == kFloor || op == kRound) && !is_float(dtype)) return operands[0];
  const bool compares = has_category(op, OpCategory::kComparison);
  return make(
      {.op = op, .dtype = compares ? DType::kBool : dtype, .operands = std::move(operands)});
}

Scalar literal(DType dtype, double value) {
  if (dtype == DType::kString) return make_literal_from_bits(dtype, 0);
  if (!is_float(dtype)) {
    // Small numbers wrap, so that -1 is all ones in an unsigned type.
    return std::abs(value) < 0x1p62
               ? make_literal_from_bits(dtype, static_cast<std::int64_t>(value))
               : cast(literal(DType::kF64, value), dtype);
  }
  if (dtype != DType::kF64) value = static_cast<float>(value);
  return make({.op = kLiteral, .dtype = dtype, .bits = std::bit_cast<std::uint64_t>(value)});
}

Scalar integer(Sym value, DType dtype) {
  if (is_float(dtype)) return cast(integer(value), dtype);
  return make({.op = kInteger, .dtype = dtype, .syms = {value}});
}

Scalar identity(ScalarOp combiner, DType dtype) {
  if (combiner == kAdd || combiner == kMul) return literal(dtype, combiner == kMul ? 1 : 0);
  if (is_float(dtype)) return literal(dtype, combiner == kMin ? INFINITY : -INFINITY);
  if (dtype == DType::kU64 && combiner == kMin) return literal(dtype, -1);
  return integer(combiner == kMin ? get_range(dtype).high : get_range(dtype).low, dtype);
}

Range get_range(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const int magnitude_bits = std::min(get_info(dtype).bits - (is_signed(dtype) ? 1 : 0), 63);
  const std::int64_t high = Range().high >> (63 - magnitude_bits);
  return {is_signed(dtype) ? -high - 1 : 0, high};
}

Scalar cast(Scalar value, DType dtype) {
  if (value->adopts_type) value = literal(DType::kF64, std::bit_cast<double>(value->bits));
  if ((value.dtype() == DType::kString) != (dtype == DType::kString)) {
    fail("cannot cast {} to {} in an element expression", get_name(value.dtype()), get_name(dtype));
  }
  return make({.op = kCast, .dtype = dtype, .operands = {value}});
}

Scalar bitcast(Scalar value, DType dtype) {
  const bool is_string = value.dtype() == DType::kString || dtype == DType::kString;
  if (get_byte_width(value.dtype()) != get_byte_width(dtype) || is_string) {
    fail("cannot bitcast {} to {}: expected two numeric types of one width",
         get_name(value.dtype()), get_name(dtype));
  }
  return make({.op = kBitcast, .dtype = dtype, .operands = {value}});
}

Scalar guard(Sym condition, Scalar if_true, Scalar if_false) {
  std::vector<Scalar> operands{if_true, if_false};
  const DType dtype = unify_types(operands);
  return make({.op = kGuard, .dtype = dtype, .operands = operands, .syms = {condition}});
}

Scalar checked(Scalar condition, Scalar value, std::string_view message) {
  check_condition(condition);
  const std::string& origin = Context::current().origin;
  return make(
      {.op = kChecked,
       .dtype = value.dtype(),
       .operands = {condition, value},
       .message = origin.empty() ? std::string(message) : fmt::format("{}: {}", origin, message)});
}

Sym read_index(Scalar value, Sym extent) {
  if (const std::optional<Sym> known = value.sym()) return *known;
  return intern({.kind = AtomKind::kRead,
                 .operands = {extent},
                 .scalar = &*value,
                 .range = {0, std::max<std::int64_t>(extent.range().high, 1) - 1}});
}

Sym make_checked_index(Scalar value, Sym extent) {
  const Scalar index = cast(value, DType::kI64);
  const Scalar valid = less_equal(0, index) & less(index, integer(extent));
  const std::string message =
      fmt::format("an index is out of range for an axis of size {}", to_string(extent));
  return read_index(checked(valid, index, message), extent);
}

Sym make_clamped_index(Scalar value, Sym extent) {
  return read_index(clamp(cast(value, DType::kI64), 0, integer(extent - 1)), extent);
}

Scalar operator/(Scalar a, Scalar b) {
  std::vector<Scalar> operands{a, b};
  if (is_integer(unify_types(operands))) {
    operands[1] = checked(~equal(operands[1], 0), operands[1], "integer division by zero");
  }
  return make(kDiv, operands);
}

Scalar operator+(Scalar a, Scalar b) { return make(kAdd, {a, b}); }
Scalar operator-(Scalar a, Scalar b) { return make(kSub, {a, b}); }
Scalar operator*(Scalar a, Scalar b) { return make(kMul, {a, b}); }
Scalar operator-(Scalar a) { return make(kNeg, {a}); }
Scalar operator&(Scalar a, Scalar b) { return make(kAnd, {a, b}); }
Scalar operator|(Scalar a, Scalar b) { return make(kOr, {a, b}); }
Scalar operator^(Scalar a, Scalar b) { return make(kXor, {a, b}); }
Scalar operator<<(Scalar a, Scalar count) { return make(kShiftLeft, {a, count}); }
Scalar operator>>(Scalar a, Scalar count) { return make(kShiftRight, {a, count}); }
Scalar operator~(Scalar a) { return a ^ -1; }
Scalar mul_add(Scalar a, Scalar b, Scalar c) { return make(kMulAdd, {a, b, c}); }
Scalar select(Scalar condition, Scalar if_true, Scalar if_false) {
  return make(kSelect, {condition, if_true, if_false});
}
Scalar min(Scalar a, Scalar b) { return make(kMin, {a, b}); }
Scalar max(Scalar a, Scalar b) { return make(kMax, {a, b}); }
Scalar clamp(Scalar value, Scalar low, Scalar high) { return min(max(value, low), high); }
Scalar less(Scalar a, Scalar b) { return make(kLess, {a, b}); }
Scalar less_equal(Scalar a, Scalar b) { return make(kLessEqual, {a, b}); }
Scalar equal(Scalar a, Scalar b) { return make(kEqual, {a, b}); }
Scalar abs(Scalar a) { return make(kAbs, {a}); }
Scalar sqrt(Scalar a) { return make(kSqrt, {a}); }
Scalar floor(Scalar a) { return make(kFloor, {a}); }
Scalar round(Scalar a) { return make(kRound, {a}); }
Scalar exp(Scalar a) { return make(kExp, {a}); }
Scalar log(Scalar a) { return make(kLog, {a}); }
Scalar tanh(Scalar a) { return make(kTanh, {a}); }
Scalar erf(Scalar a) { return make(kErf, {a}); }

}  // namespace lithe::ir
