#include "core/compiler/emit/emit.h"

#include "core/compiler/emit/function.h"
#include "core/compiler/emit/tables.h"
#include "core/compiler/emit/uses.h"
#include "core/compiler/ir/types.h"

namespace lithe::emit {
namespace {

Port make_port(std::string name, ir::Value value) {
  Port port{std::move(name), ir::to_value_type(value.type())};
  for (std::size_t axis = 0; axis < value.rank(); ++axis) {
    Dimension& dimension = port.type.shape[axis];
    dimension.extent = value.shape()[axis].constant();
    if (!dimension.extent) dimension.name = to_string(value.shape()[axis]);
  }
  return port;
}

Entry make_entry(const ir::Function& function, std::uint32_t index) {
  Entry entry{.name = function.name, .function = index};
  for (const ir::Value parameter : function.body.parameters) {
    entry.inputs.push_back(make_port(parameter->name, parameter));
  }
  for (std::size_t i = 0; i < function.body.results.size(); ++i) {
    entry.outputs.push_back(make_port(function.result_names[i], function.body.results[i]));
  }
  return entry;
}

}  // namespace

Executable emit_executable(const ir::Module& module) {
  Executable executable{.data_types = module.data_types,
                        .kernel_count = static_cast<std::uint32_t>(module.kernels.size()),
                        .metadata = module.metadata};
  const Uses uses(module);
  Tables tables(executable, uses.constants(), module.initializer.results);
  for (const ir::Function& function : module.functions) {
    if (function.is_entry) {
      executable.entries.push_back(make_entry(function, executable.functions.size()));
    }
    executable.functions.push_back(emit_function(function.name, function.body, uses, tables));
  }
  if (!module.initializer.results.empty()) {
    executable.initializer = executable.functions.size();
    executable.functions.push_back(emit_function("initializer", module.initializer, uses, tables));
  }
  return executable;
}

}  // namespace lithe::emit
