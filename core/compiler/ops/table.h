// The operator table. Each family's file ends with its entries:
//
//   OperatorList get_movement_operators() {
//     return {
//         {"Transpose", 1, lower_transpose},
//         {"Trilu", 1, lower_trilu, kMicrosoft},
//     };
//   }
//
// and table.cc lists the families.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/compiler/ops/node.h"

namespace lithe::ops {

// The maximum supported opset of the default domain.
inline constexpr std::int64_t kMaxOpset = 27;
// The domain of ONNX Runtime's extensions.
inline constexpr std::string_view kMicrosoft = "com.microsoft";

struct Operator {
  std::string_view name;
  std::int64_t since;  // the minimum opset of `domain` that `function` supports
  std::variant<Value (*)(const Node&), Values (*)(const Node&)> function;
  std::string_view domain = {};
};

using OperatorList = std::vector<Operator>;

// The node is invalid for all inputs, so an enclosing If does not defer this error to run time.
class UnreadParameterError : public Error {
 public:
  using Error::Error;
};

// All entries, sorted by domain and name.
const OperatorList& get_operators();
// Null when the table has no such operator.
const Operator* find_operator(std::string_view domain, std::string_view name);

// Whether the table or a plugin has the node's operator. Does not access the node's inputs.
bool is_supported(const Node& node);
// Describes the operator for the list of unsupported operators.
std::string describe_unsupported(const Node& node);
// Appends the node's computation to the current block, and returns its outputs. Compile-time and
// run-time errors contain the node's label. Throws UnreadParameterError if the operator did not
// read one of the node's attributes or inputs.
Values apply(const Node& node);
// Lowers `delegate`, a modified copy of the node being applied, as an operator of the table.
Values apply_delegate(const Node& delegate);
// Lowers the default-domain operator `op` on behalf of `node`, and returns its first output.
Value apply_as(const Node& node, std::string_view op, Values inputs, Attributes attributes = {});

}  // namespace lithe::ops
