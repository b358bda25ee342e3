#include "core/compiler/emit/tables.h"

#include <fmt/format.h>

#include "schema/opcodes.h"

namespace lithe::emit {

Tables::Tables(Executable& executable, std::span<const ir::Value> constants,
               std::span<const ir::Value> derived_constants)
    : executable_(executable) {
  for (const ir::Value value : constants) {
    constants_.emplace(value, executable.constants.size());
    executable.constants.push_back(value.defined_by<ir::Constant>()->tensor);
  }
  for (const ir::Value value : derived_constants) {
    constants_.emplace(value, constants.size() + executable.derived_constants++);
  }
}

std::uint32_t Tables::get_constant(ir::Value value) const {
  return kConstantBit | constants_.at(value);
}

std::uint32_t Tables::add_message(const std::string& text) {
  const auto [entry, is_new] = messages_.emplace(text, executable_.messages.size());
  if (is_new) executable_.messages.push_back(text);
  return entry->second;
}

std::uint32_t Tables::add_kernel_site(const ir::KernelCall& call,
                                      std::span<const std::string> origins) {
  executable_.kernel_sites.push_back(
      {call.kernel, fmt::to_string(fmt::join(origins, ", ")), call.error_messages});
  return executable_.kernel_sites.size() - 1;
}

std::uint32_t Tables::add_operator_site(const OperatorSite& site) {
  executable_.operator_sites.push_back(site);
  return executable_.operator_sites.size() - 1;
}

}  // namespace lithe::emit
