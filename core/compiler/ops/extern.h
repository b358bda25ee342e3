// Calls of plugins' operators.
#pragma once

#include <string_view>

#include "core/compiler/ops/node.h"

namespace lithe::ops {

// For a node whose operator is not in the table: whether a plugin defines it, and the call.
bool has_plugin_operator(const Node& node);
Values call_plugin_operator(const Node& node);
// Describes the plugins that nearly match the operator, as " (...)", or returns "".
std::string describe_plugin_search(const Node& node);

// Calls the operator `op` of plugins/standard on behalf of `node`, and returns all its outputs.
Values call_standard_operator(const Node& node, std::string_view op, const Values& inputs,
                              Attributes attributes = {});

}  // namespace lithe::ops
