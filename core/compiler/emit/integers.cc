#include "core/compiler/emit/integers.h"

#include <algorithm>
#include <limits>

#include "core/base/error.h"
#include "core/compiler/ir/post_order.h"

namespace lithe::emit {
namespace {

using namespace ir;

// Marks a computed register until the number of constants, which come first, is known.
constexpr std::uint32_t kComputedBit = 1U << 31U;

// The last instruction that computes a value. Without an opcode the value equals its one operand.
struct FinalStep {
  std::optional<Opcode> opcode;
  std::vector<Sym> operands;
  bool is_negated = false;
};

// Compares the negative terms with the positive ones: `0 < b - a` is the one instruction `a < b`,
// which also cannot overflow.
FinalStep compare_with_zero(Opcode opcode, Sym value) {
  Sym added;
  Sym subtracted;
  for (const Term& term : value.terms()) {
    const Sym part = Sym::sum({term});
    if (term.coefficient > 0) {
      added = added + part;
    } else {
      subtracted = subtracted - part;
    }
  }
  if (subtracted == 0 && value.offset() != std::numeric_limits<std::int64_t>::min()) {
    return {opcode, {-value.offset(), added}};
  }
  if (opcode == Opcode::kLess && value.offset() == 1 && added != 0) {
    return {Opcode::kLess, {added, subtracted}, true};
  }
  return {opcode, {subtracted, added + value.offset()}};
}

FinalStep find_final_step(const Atom& atom) {
  switch (atom.kind) {
    case AtomKind::kDiv:
      return {Opcode::kDiv, atom.operands};
    case AtomKind::kMin:
      return {Opcode::kMin, atom.operands};
    case AtomKind::kMax:
      return {Opcode::kMax, atom.operands};
    case AtomKind::kMod:
    case AtomKind::kBroadcast:
      return {std::nullopt, {expand(atom)}};
    case AtomKind::kPositive:
      return compare_with_zero(Opcode::kLess, atom.operands[0]);
    case AtomKind::kZero:
      return compare_with_zero(Opcode::kEqual, atom.operands[0]);
    default:
      fail_internal("{} is used where it is not defined", to_string(Sym::of(atom)));
  }
}

// Splits off one operation, so that expressions share their leading terms.
FinalStep find_final_step(Sym value) {
  if (const Atom* atom = value.atom()) return find_final_step(*atom);
  std::vector<Term> terms(std::from_range, value.terms());
  if (value.offset() != 0) {
    const Sym opposite = terms.size() == 1 && terms[0].coefficient == -1 ? 1 - value : value;
    if (opposite.atom() != nullptr && opposite != value && opposite.range().within({0, 1})) {
      return {Opcode::kEqual, {opposite, 0}};
    }
    return {Opcode::kAdd, {value.without_offset(), value.offset()}};
  }
  Term last = terms.back();
  terms.pop_back();
  if (!terms.empty()) return {Opcode::kAdd, {Sym::sum(terms), Sym::sum({last})}};
  if (last.coefficient != 1) {
    return {Opcode::kMul, {Sym::sum({{1, last.factors}}), last.coefficient}};
  }
  const Sym factor = Sym::of(*last.factors.back());
  last.factors.pop_back();
  return {Opcode::kMul, {Sym::sum({last}), factor}};
}

}  // namespace

IntegerWriter::Scope::Scope(IntegerWriter& writer)
    : writer_(writer), computed_(writer.computed_.size()), next_register_(writer.next_register_) {}

IntegerWriter::Scope::~Scope() {
  for (const Sym value : std::span(writer_.computed_).subspan(computed_)) {
    writer_.registers_.erase(value);
  }
  writer_.computed_.resize(computed_);
  writer_.next_register_ = next_register_;
}

std::uint32_t IntegerWriter::operator()(Sym value) {
  if (const auto known = registers_.find(value); known != registers_.end()) return known->second;
  if (const auto constant = value.constant()) {
    constants_.push_back(*constant);
    return registers_[value] = constants_.size() - 1;
  }
  std::vector<FinalStep> steps;
  const auto enter = [&](Sym node, const auto& push) {
    if (node.constant() || registers_.contains(node)) return false;
    std::ranges::for_each(steps.emplace_back(find_final_step(node)).operands, push);
    return true;
  };
  visit_post_order(value, enter, [&](Sym node) {
    const FinalStep& step = steps.back();
    const Words operands = (*this)(step.operands);
    const std::uint32_t reg =
        step.opcode ? emit_binary(*step.opcode, operands[0], operands[1]) : operands[0];
    define(node, step.is_negated ? emit_binary(Opcode::kEqual, reg, (*this)(0)) : reg);
    steps.pop_back();
  });
  return registers_.at(value);
}

Words IntegerWriter::operator()(std::span<const Sym> values) {
  Words registers;
  for (const Sym value : values) registers.push_back((*this)(value));
  return registers;
}

std::uint32_t IntegerWriter::allocate_register() {
  register_count_ = std::max(register_count_, next_register_ + 1);
  return kComputedBit | next_register_++;
}

std::uint32_t IntegerWriter::emit_binary(Opcode opcode, std::uint32_t a, std::uint32_t b) {
  const std::uint32_t result = allocate_register();
  code_.emit(opcode, {result, a, b});
  return result;
}

void IntegerWriter::define(Sym value, std::uint32_t reg) {
  if (registers_.emplace(value, reg).second) computed_.push_back(value);
}

void IntegerWriter::finish(lithe::Function& function) const {
  function.integers = constants_;
  function.integer_registers = constants_.size() + register_count_;
  for (const Instruction& instruction : decode(function.code)) {
    for (const Instruction::Operand& operand : instruction.operands) {
      if (operand.letter != 'i' && operand.letter != 'I') continue;
      for (const std::uint32_t& word : operand.words) {
        if ((word & kComputedBit) == 0) continue;
        function.code[&word - function.code.data()] = constants_.size() + (word ^ kComputedBit);
      }
    }
  }
}

}  // namespace lithe::emit
