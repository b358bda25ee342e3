#include "core/base/bytecode.h"

#include <string>

#include "core/base/error.h"

namespace lithe {
namespace {

constexpr std::uint32_t kUnbound = ~0U;

// Removes one operand from the front of a signature.
Instruction::Operand consume_operand(std::string_view& signature) {
  const bool is_list = signature.front() == '*';
  const char letter = signature[is_list ? 1 : 0];
  signature.remove_prefix(is_list ? 2 : 1);
  return {.letter = letter, .is_list = is_list};
}

bool matches_slot(const CodeWriter::Operand& operand, const Instruction::Operand& slot) {
  if (slot.is_list) return std::holds_alternative<Words>(operand);
  if (slot.letter == 'd') return std::holds_alternative<DType>(operand);
  if (slot.letter == 't') return std::holds_alternative<CodeWriter::Label>(operand);
  return std::holds_alternative<std::uint32_t>(operand);
}

}  // namespace

CodeWriter::Label CodeWriter::make_label() {
  label_offsets_.push_back(kUnbound);
  return static_cast<Label>(label_offsets_.size() - 1);
}

void CodeWriter::bind(Label label) {
  label_offsets_[std::to_underlying(label)] = static_cast<std::uint32_t>(code_.size());
}

void CodeWriter::emit(Opcode opcode, std::initializer_list<Operand> operands) {
  std::string_view signature = get_info(opcode).signature;
  bool is_valid = true;
  code_.push_back(static_cast<std::uint32_t>(opcode));
  for (const Operand& operand : operands) {
    is_valid = is_valid && !signature.empty() && matches_slot(operand, consume_operand(signature));
    if (const auto* list = std::get_if<Words>(&operand)) {
      code_.push_back(static_cast<std::uint32_t>(list->size()));
      code_.append_range(*list);
    } else if (const auto* dtype = std::get_if<DType>(&operand)) {
      code_.push_back(static_cast<std::uint32_t>(*dtype));
    } else if (const auto* target = std::get_if<Label>(&operand)) {
      label_uses_.push_back(code_.size());
      code_.push_back(std::to_underlying(*target));
    } else {
      code_.push_back(std::get<std::uint32_t>(operand));
    }
  }
  if (!is_valid || !signature.empty()) {
    fail("{}: the operands do not match the signature `{}`", get_info(opcode).name,
         get_info(opcode).signature);
  }
}

Words CodeWriter::finish() const {
  Words code = code_;
  for (const std::size_t use : label_uses_) {
    code[use] = label_offsets_[code[use]];
    if (code[use] == kUnbound) fail("word {}: the jump target is an unbound label", use);
  }
  return code;
}

std::vector<Instruction> decode(std::span<const std::uint32_t> code) {
  std::vector<Instruction> instructions;
  for (std::size_t next_word = 0; next_word < code.size();) {
    const auto offset = static_cast<std::uint32_t>(next_word);
    const auto consume_words = [&](std::size_t count) {
      if (count > code.size() - next_word) fail("word {}: the instruction is truncated", offset);
      next_word += count;
      return code.subspan(next_word - count, count);
    };
    const std::uint32_t opcode = consume_words(1).front();
    if (opcode >= kOpcodes.size()) fail("word {}: unknown opcode {}", offset, opcode);
    Instruction instruction{.offset = offset, .opcode = static_cast<Opcode>(opcode)};
    std::string_view signature = kOpcodes[opcode].signature;
    instruction.operands.reserve(signature.size());
    while (!signature.empty()) {
      Instruction::Operand operand = consume_operand(signature);
      operand.words = consume_words(operand.is_list ? consume_words(1).front() : 1);
      instruction.operands.push_back(operand);
    }
    instructions.push_back(std::move(instruction));
  }
  return instructions;
}

}  // namespace lithe
