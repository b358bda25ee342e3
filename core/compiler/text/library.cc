#include "core/compiler/text/library.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"
#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/expressions.h"
#include "core/compiler/text/literals.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;
using ops::Node;

// Runs an operator on a node's inputs and attributes, and returns the outputs that the node
// requests.
Values call_as(std::string_view op, Node node) {
  node.op = op;
  Values results = ops::apply(node);
  results.resize(std::min(results.size(), node.outputs.size()));
  return results;
}

Values topk(Node n) {
  const std::string_view returns = n.get_choice("returns", {"both", "values", "indices"});
  n.outputs = {true, true};
  const Values both = call_as("TopK", std::move(n));
  return returns == "both" ? both : Values{both[returns == "values" ? 0 : 1]};
}

template <int kValue>
Values fill_with(const Node& n) {
  return {ops::full(n.shape_input(0), literal(n.get_dtype("dtype", DType::kF32), kValue))};
}

Values full(const Node& n) {
  const Scalar value = n.scalar_input(1);
  return {ops::full(n.shape_input(0), cast(value, n.get_dtype("dtype", value.dtype())))};
}

Values broadcast_to(const Node& n) { return {ops::broadcast_to(n.input(0), n.shape_input(1))}; }

// Unlike in ONNX, a 0 is an extent like any other.
Values reshape_as_numpy(Node n) {
  n.attributes["allowzero"] = std::int64_t{1};
  return call_as("Reshape", n);
}

Values arange(Node n) {
  if (!n.has_input(1)) n.inputs = {Value(), n.input(0), n.inputs[2]};
  const DType dtype = n.input(1).dtype();
  if (!n.has_input(0)) n.inputs[0] = ops::full({}, literal(dtype, 0));
  if (!n.has_input(2)) n.inputs[2] = ops::full({}, literal(dtype, 1));
  return call_as("Range", n);
}

Values append(const Node& n) { return {append_rows(n.value(0), n.value(1))}; }

// A function of the language. Its arguments may be passed in this order, or by name.
struct Builtin {
  std::string_view name;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> attributes;
  std::variant<std::string_view, std::function<Values(const Node&)>> definition;
};

const std::vector<Builtin>& get_builtins() {
  using namespace std::string_view_literals;
  static const std::vector<Builtin> kBuiltins{
      {"append", {"x", "rows"}, {}, append},
      {"arange", {"start", "stop", "step"}, {}, arange},
      {"broadcast_to", {"x", "shape"}, {}, broadcast_to},
      {"compress", {"x", "condition"}, {"axis"}, "Compress"sv},
      {"full", {"shape", "value"}, {"dtype"}, full},
      {"ndarray_size", {"x"}, {"dtype"}, "Size"sv},
      {"non_max_suppression",
       {"boxes", "scores", "max_per_class", "iou_threshold", "score_threshold"},
       {"center_point_box"},
       "NonMaxSuppression"sv},
      {"nonzero", {"x"}, {}, "NonZero"sv},
      {"ones", {"shape"}, {"dtype"}, fill_with<1>},
      {"reshape", {"x", "shape"}, {}, reshape_as_numpy},
      {"shape_of", {"x"}, {"dtype"}, "Shape"sv},
      {"slice", {"x", "starts", "ends", "axes", "steps"}, {}, "Slice"sv},
      {"tile", {"x", "repeats"}, {}, "Tile"sv},
      {"topk", {"x", "k"}, {"axis", "largest", "sorted", "dtype", "returns"}, topk},
      {"unique", {"x"}, {"axis", "sorted"}, "Unique"sv},
      {"zeros", {"shape"}, {"dtype"}, fill_with<0>},
  };
  return kBuiltins;
}

Node make_node(const Syntax& where, std::string_view op, std::size_t result_count,
               Environment& names) {
  return {.op = std::string(op),
          .name = fmt::format("line {}", where.at.line),
          .version = ops::kMaxOpset,
          .outputs = std::vector<bool>(std::max<std::size_t>(result_count, 1), true),
          .options = &names.program.options};
}

// A fraction takes the type of the first tensor, where that is a float. An integer is an int64.
Values to_inputs(std::span<const Item> items) {
  Values inputs;
  for (const Item& item : items) {
    inputs.push_back(to_value(
        item, std::holds_alternative<double>(item) ? find_first_dtype(items) : std::nullopt));
  }
  return inputs;
}

Item lower_input(const Syntax& argument, Environment& names) {
  return argument.is_symbol("_") ? Item(Value()) : lower_item(argument, names);
}

Values call_builtin(const Builtin& builtin, const Syntax& call, Node node, Environment& names) {
  std::vector<std::string_view> parameters = builtin.inputs;
  parameters.insert(parameters.end(), builtin.attributes.begin(), builtin.attributes.end());
  std::vector<Item> items(builtin.inputs.size());
  for (const Syntax& argument : call.rest()) {
    const bool is_named = argument.kind == Kind::kBinding;
    const std::size_t index =
        is_named ? std::ranges::find(parameters, argument.text) - parameters.begin()
                 : &argument - call.rest().data();
    if (index >= parameters.size()) {
      fail_at(argument, "the arguments of {} are: {}", builtin.name, fmt::join(parameters, ", "));
    }
    const Syntax& value = is_named ? argument[1] : argument;
    if (index < items.size()) {
      items[index] = lower_input(value, names);
    } else {
      node.attributes[std::string(parameters[index])] = parse_attribute(value);
    }
  }
  node.inputs = to_inputs(items);
  if (const auto* op = std::get_if<std::string_view>(&builtin.definition)) {
    return call_as(*op, std::move(node));
  }
  const OriginScope origin(node.get_label());
  return std::get<1>(builtin.definition)(node);
}

std::string format_dotted_name(const Syntax& name) {
  return name.kind == Kind::kMember ? format_dotted_name(name[0]) + "." + name.text : name.text;
}

Values call_operator(const Syntax& call, Node node, Environment& names) {
  if (call[0].kind == Kind::kMember) {
    node.domain = format_dotted_name(call[0][0]);
    node.version = 1;
  }
  std::vector<Item> items;
  for (const Syntax& argument : call.rest()) {
    if (argument.kind != Kind::kBinding) {
      items.push_back(lower_input(argument, names));
    } else if (argument.text == "opset") {
      node.version = parse_integer(argument[1]);
    } else {
      node.attributes[argument.text] = parse_attribute(argument[1]);
    }
  }
  if (!ops::is_supported(node)) {
    fail("'{}' is not a function, a constructor or an operator", format_dotted_name(call[0]));
  }
  node.inputs = to_inputs(items);
  return call_as(call[0].text, std::move(node));
}

Tensor convert(const Syntax& call, DType dtype, Environment& names) {
  if (call.rest().size() != 1)
    fail("a conversion has {} arguments, expected 1", call.rest().size());
  if (call[1].kind == Kind::kNumber && dtype != DType::kString) {
    return ops::full({}, parse_element(call[1], dtype));
  }
  Node node = make_node(call, "Cast", 1, names);
  node.inputs = {to_value(lower_item(call[1], names, dtype), dtype)};
  node.attributes["to"] = static_cast<std::int64_t>(dtype);
  return ops::apply(node)[0];
}

// `require(condition, "message", integers...)`
void lower_require(const Syntax& call, Environment& names) {
  if (call.rest().size() < 2) fail("expected require(condition, message, integers...)");
  const Sym condition = read_condition(to_value(lower_item(call[1], names)));
  std::vector<Sym> arguments;
  for (const Syntax& argument : call.rest().subspan(2)) {
    arguments.push_back(to_sym(lower_item(argument, names)));
  }
  const OriginScope origin(fmt::format("line {}", call.at.line));
  if (condition == 0) {
    // The program may never reach this, so it is not a compile error.
    ir::append(Check{0, fmt::format("line {}: {}", call.at.line, parse_string(call[2])), arguments},
               {});
  } else {
    require(condition, parse_string(call[2]), std::move(arguments));
  }
}

}  // namespace

Values call_library(const Syntax& call, std::size_t result_count, Environment& names) {
  if (const std::optional<DType> dtype = match_dtype(call[0])) {
    return {convert(call, *dtype, names)};
  }
  if (call.is_call_of("int")) return {to_value(parse_sym(call, names))};
  if (call.is_call_of("require")) {
    lower_require(call, names);
    return {};
  }
  Node node = make_node(call, call[0].text, result_count, names);
  for (const Builtin& builtin : get_builtins()) {
    if (call.is_call_of(builtin.name)) return call_builtin(builtin, call, std::move(node), names);
  }
  return call_operator(call, std::move(node), names);
}

Value apply_operator(std::string_view name, Values inputs, const Syntax& where,
                     Environment& names) {
  Node node = make_node(where, name, 1, names);
  node.inputs = std::move(inputs);
  return ops::apply(node)[0];
}

Value apply_symbol(const Syntax& operation, Values operands, Environment& names) {
  static const ByName<std::string_view> kOperators{{"+", "Add"},
                                                   {"-", "Sub"},
                                                   {"*", "Mul"},
                                                   {"/", "Div"},
                                                   {"%", "Mod"},
                                                   {"==", "Equal"},
                                                   {"!=", "Equal"},
                                                   {"<", "Less"},
                                                   {"<=", "LessOrEqual"},
                                                   {">", "Greater"},
                                                   {">=", "GreaterOrEqual"},
                                                   {"and", "And"},
                                                   {"or", "Or"},
                                                   {"not", "Not"}};
  const bool negates = operation.text == "-" && operands.size() == 1;
  const Value result = apply_operator(negates ? "Neg" : kOperators.at(operation.text),
                                      std::move(operands), operation, names);
  return operation.text == "!=" ? apply_operator("Not", {result}, operation, names) : result;
}

Tensor stack(Values parts, std::optional<DType> dtype) {
  if (parts.empty()) return ops::full({0}, literal(dtype.value_or(DType::kI64), 0));
  for (Value& part : parts) {
    if (!part.is_tensor()) fail("list item type is {}, expected a tensor", to_string(part.type()));
    part = ops::unsqueeze(part, 0);
  }
  return ops::concat(parts, 0);
}

}  // namespace lithe::text
