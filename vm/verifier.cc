#include "vm/verifier.h"

#include <algorithm>

#include "core/base/bytecode.h"
#include "core/base/error.h"

namespace lithe {
namespace {

// With both banks at this size, a frame is 64 MiB.
constexpr std::uint32_t kMaxRegisters = 1U << 22U;

void require_index(std::size_t index, std::size_t count, std::string_view what) {
  if (index >= count) fail("{} {} is out of range: the count is {}", what, index, count);
}

void require_equal(std::size_t actual, std::size_t expected, std::string_view what) {
  if (actual != expected) fail("{} count is {}, expected {}", what, actual, expected);
}

class FunctionVerifier {
 public:
  FunctionVerifier(const Executable& executable, const Function& function)
      : executable_(executable), function_(function) {}

  void verify() {
    if (std::max(function_.integer_registers, function_.object_registers) > kMaxRegisters) {
      fail("it has more than {} registers in a bank", kMaxRegisters);
    }
    if (function_.parameter_count > function_.object_registers ||
        function_.integers.size() > function_.integer_registers) {
      fail("it has more parameters or integers than registers");
    }
    code_ = decode(function_.code);
    constexpr std::array kTerminators{Opcode::kReturn, Opcode::kTailCall, Opcode::kJump};
    if (code_.empty() || !std::ranges::contains(kTerminators, code_.back().opcode)) {
      fail("the last instruction is not a terminator");
    }
    for (const Instruction& instruction : code_) {
      try {
        for (const Instruction::Operand& operand : instruction.operands) {
          for (const std::uint32_t word : operand.words) verify_operand(operand.letter, word);
        }
        verify_lists(instruction);
      } catch (const Error& error) {
        fail("word {}: {}: {}", instruction.offset, get_info(instruction.opcode).name,
             error.what());
      }
    }
  }

 private:
  void verify_operand(char letter, std::uint32_t word) const {
    if (letter == 'a' && word == kAbsent) return;
    if ((letter == 'o' || letter == 'a') && (word & kConstantBit) != 0) {
      require_index(word & ~kConstantBit,
                    executable_.constants.size() + executable_.derived_constants, "constant");
      return;
    }
    switch (letter) {
      case 'I':
        if (word < function_.integers.size()) fail("integer register {} is constant", word);
        [[fallthrough]];
      case 'i':
        return require_index(word, function_.integer_registers, "integer register");
      case 'O':
      case 'o':
      case 'a':
        return require_index(word, function_.object_registers, "object register");
      case 'f':
        return require_index(word, executable_.functions.size(), "function");
      case 'm':
        return require_index(word, executable_.messages.size(), "message");
      case 'k':
        return require_index(word, executable_.kernel_sites.size(), "kernel call site");
      case 'x':
        return require_index(word, executable_.operator_sites.size(), "operator call site");
      case 't':
        if (!std::ranges::binary_search(code_, word, {}, &Instruction::offset)) {
          fail("no instruction starts at word {}", word);
        }
        return;
      case 'd':
        if (!find_dtype_by_code(word)) fail("dtype {} is not valid", word);
        return;
      default:
        return;
    }
  }

  // Checks the list lengths, which an opcode's signature cannot express.
  void verify_lists(const Instruction& instruction) const {
    const auto words = [&](std::size_t operand) { return instruction.operands[operand].words; };
    const auto require_rank = [&](std::size_t operand) {
      if (words(operand).size() > kMaxRank)
        fail("rank is {}, expected at most {}", words(operand).size(), kMaxRank);
    };
    switch (instruction.opcode) {
      case Opcode::kFromInts:
      case Opcode::kAlloc:
        return require_rank(2);
      case Opcode::kView:
        return require_rank(4);
      case Opcode::kKernel:
        return require_equal(words(2).size(), words(1).size(), "offset");
      case Opcode::kMove:
        return require_equal(words(1).size(), words(0).size(), "source");
      case Opcode::kOperator:
        return require_equal(words(2).size(),
                             executable_.operator_sites[words(0)[0]].outputs.size(), "result");
      case Opcode::kClosure:
        if (words(2).size() > executable_.functions[words(1)[0]].parameter_count) {
          fail("the capture count exceeds the parameter count");
        }
        return;
      default:
        return;
    }
  }

  const Executable& executable_;
  const Function& function_;
  std::vector<Instruction> code_;
};

void verify_type(const ValueType& type, const Executable& executable) {
  using Kind = ValueType::Kind;
  if (type.kind == Kind::kData) {
    require_index(type.data_type, executable.data_types.size(), "data type");
  }
  if (type.kind == Kind::kSequence || type.kind == Kind::kOptional) {
    require_equal(type.children.size(), 1, "element type");
  }
  for (const ValueType& child : type.children) verify_type(child, executable);
}

void verify_tables(const Executable& executable) {
  const auto require_parameters = [&](std::uint32_t function, std::size_t count) {
    require_index(function, executable.functions.size(), "function");
    require_equal(executable.functions[function].parameter_count, count, "parameter");
  };
  if (executable.entries.empty()) fail("there is no entry");
  for (const Entry& entry : executable.entries) {
    require_parameters(entry.function, entry.inputs.size());
    for (const Port& port : entry.inputs) verify_type(port.type, executable);
    for (const Port& port : entry.outputs) verify_type(port.type, executable);
  }
  for (const DataType& data_type : executable.data_types) {
    for (const Constructor& constructor : data_type.constructors) {
      for (const ValueType& field : constructor.fields) verify_type(field, executable);
    }
  }
  if (executable.initializer) require_parameters(*executable.initializer, 0);
  if (executable.derived_constants > (executable.initializer ? kMaxRegisters : 0)) {
    fail("derived_constants is {}, which exceeds the initializer's possible result count",
         executable.derived_constants);
  }
  for (const KernelSite& site : executable.kernel_sites) {
    require_index(site.kernel, executable.kernel_count, "kernel");
  }
  for (const OperatorSite& site : executable.operator_sites) {
    for (const ValueType& output : site.outputs) {
      if (output.kind != ValueType::Kind::kTensor || !output.children.empty()) {
        fail("an operator's output type is not a tensor");
      }
    }
  }
}

}  // namespace

void verify_bytecode(const Executable& executable) {
  const Function* current = nullptr;
  try {
    verify_tables(executable);
    for (const Function& function : executable.functions) {
      current = &function;
      FunctionVerifier(executable, function).verify();
    }
  } catch (const Error& error) {
    fail("invalid bytecode: {}{}", current ? fmt::format("function '{}': ", current->name) : "",
         error.what());
  }
}

}  // namespace lithe
