// The executable's tables, which instructions refer to by index.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>

#include "core/base/executable.h"
#include "core/compiler/ir/module.h"

namespace lithe::emit {

class Tables {
 public:
  Tables(Executable& executable, std::span<const ir::Value> constants,
         std::span<const ir::Value> derived_constants);

  // The operand that refers to a constant, stored or derived.
  [[nodiscard]] std::uint32_t get_constant(ir::Value value) const;
  std::uint32_t add_message(const std::string& text);
  std::uint32_t add_kernel_site(const ir::KernelCall& call, std::span<const std::string> origins);
  std::uint32_t add_operator_site(const OperatorSite& site);

 private:
  Executable& executable_;
  std::unordered_map<ir::Value, std::uint32_t, ir::Hash> constants_;
  std::unordered_map<std::string, std::uint32_t> messages_;
};

}  // namespace lithe::emit
