// Encodes and decodes instructions according to the table in schema/opcodes.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/dtype.h"
#include "schema/opcodes.h"

namespace lithe {

using Words = std::vector<std::uint32_t>;

// Builds one function's code:
//
//   const CodeWriter::Label done = code.make_label();
//   code.emit(Opcode::kJumpIfNot, {condition, done});
//   code.emit(Opcode::kAlloc, {result, DType::kF32, Words{rows, columns}});
//   code.bind(done);
class CodeWriter {
 public:
  enum class Label : std::uint32_t {};
  // Words for a list, a DType for `d`, a Label for `t`, and a single word for any other letter.
  using Operand = std::variant<std::uint32_t, DType, Label, Words>;

  Label make_label();
  // Binds `label` to the offset of the next instruction.
  void bind(Label label);
  // Throws unless `operands` match the signature of `opcode`.
  void emit(Opcode opcode, std::initializer_list<Operand> operands);
  // Resolves the jump targets. Throws if a referenced label is unbound.
  [[nodiscard]] Words finish() const;

 private:
  Words code_;
  Words label_offsets_;
  std::vector<std::size_t> label_uses_;
};

struct Instruction {
  struct Operand {
    char letter;
    bool is_list;
    std::span<const std::uint32_t> words;  // a single word unless `is_list`
  };

  std::uint32_t offset;
  Opcode opcode;
  std::vector<Operand> operands;
};

// Throws on an unknown opcode or a truncated instruction. The result points into `code`.
std::vector<Instruction> decode(std::span<const std::uint32_t> code);

inline const OpcodeInfo& get_info(Opcode opcode) { return kOpcodes[std::to_underlying(opcode)]; }

}  // namespace lithe
