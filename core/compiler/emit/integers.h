// Compiles symbolic integers into integer instructions. Each is computed once in a scope, when
// first needed.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/base/bytecode.h"
#include "core/base/executable.h"
#include "core/compiler/ir/sym.h"

namespace lithe::emit {

class IntegerWriter {
 public:
  // During its lifetime, instructions are on a path that may not be taken.
  class Scope {
   public:
    explicit Scope(IntegerWriter& writer);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    IntegerWriter& writer_;
    std::size_t computed_;
    std::uint32_t next_register_;
  };

  explicit IntegerWriter(CodeWriter& code) : code_(code) {}

  // The register that contains the value. Its dimensions and elements must have been defined.
  std::uint32_t operator()(ir::Sym value);
  Words operator()(std::span<const ir::Sym> values);
  std::uint32_t allocate_register();
  // A fresh register for the result of an instruction with two integer operands.
  std::uint32_t emit_binary(Opcode opcode, std::uint32_t a, std::uint32_t b);
  void define(ir::Sym value, std::uint32_t reg);

  // Sets the function's constants, and renumbers its other integer registers to follow them.
  void finish(Function& function) const;

 private:
  CodeWriter& code_;
  std::vector<std::int64_t> constants_;
  std::unordered_map<ir::Sym, std::uint32_t, ir::Hash> registers_;
  std::vector<ir::Sym> computed_;
  std::uint32_t next_register_ = 0;
  std::uint32_t register_count_ = 0;
};

}  // namespace lithe::emit
