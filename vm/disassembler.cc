#include "vm/disassembler.h"

#include <fmt/format.h>

#include <vector>

#include "core/base/bytecode.h"
#include "vm/verifier.h"

namespace lithe {
namespace {

// Escapes newlines and control characters in user-provided text.
std::string quote_text(std::string_view text) { return fmt::format("{:?}", text); }

std::string format_operand(const Executable& executable, const Function& function, char letter,
                           std::uint32_t word) {
  switch (letter) {
    case 'I':
    case 'i':
      return word < function.integers.size() ? std::to_string(function.integers[word])
                                             : fmt::format("i{}", word);
    case 'O':
    case 'o':
    case 'a':
      if (word == kAbsent) return "_";
      return fmt::format("{}{}", (word & kConstantBit) != 0 ? 'c' : 'o', word & ~kConstantBit);
    case 't':
      return fmt::format("@{}", word);
    case 'f':
      return quote_text(executable.functions[word].name);
    case 'm':
      return quote_text(executable.messages[word]);
    case 'k':
      return fmt::format("k{} {}", executable.kernel_sites[word].kernel,
                         quote_text(executable.kernel_sites[word].nodes));
    case 'x': {
      const OperatorSite& site = executable.operator_sites[word];
      return quote_text(site.domain + "." + site.name);
    }
    case 'd':
      return std::string(get_name(static_cast<DType>(word)));
    default:
      return std::to_string(word);
  }
}

std::string format_instruction(const Executable& executable, const Function& function,
                               const Instruction& instruction) {
  std::vector<std::string> operands;
  for (const auto& [letter, is_list, words] : instruction.operands) {
    std::vector<std::string> items;
    for (const std::uint32_t word : words) {
      items.push_back(format_operand(executable, function, letter, word));
    }
    operands.push_back(is_list ? fmt::format("[{}]", fmt::join(items, ", ")) : items.front());
  }
  return fmt::format("{:6}  {:<9} {}\n", instruction.offset, get_info(instruction.opcode).name,
                     fmt::join(operands, ", "));
}

}  // namespace

std::string disassemble(const Executable& executable) {
  verify_bytecode(executable);
  std::string text;
  for (const Function& function : executable.functions) {
    text +=
        fmt::format("{}function {}: {} parameters, {} object and {} integer registers\n",
                    text.empty() ? "" : "\n", quote_text(function.name), function.parameter_count,
                    function.object_registers, function.integer_registers);
    for (const Instruction& instruction : decode(function.code)) {
      text += format_instruction(executable, function, instruction);
    }
  }
  return text;
}

}  // namespace lithe
