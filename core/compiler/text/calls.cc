#include "core/compiler/text/calls.h"

#include <algorithm>

#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/expressions.h"
#include "core/compiler/text/library.h"
#include "core/compiler/text/literals.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;

// The types without their dynamic extents, so that they are valid in every function.
std::vector<Type> erase_dynamic_extents(std::vector<Type> types) {
  for (Type& type : types) type = erase_newer_extents(std::move(type), 0);
  return types;
}

std::vector<Type> parse_parameter_types(const Syntax& function, Environment& names) {
  // Placeholders represent the parameters, since a later type may mention an earlier one's extents.
  Environment inner = names.nested();
  std::vector<Type> types;
  for (const Syntax& parameter : function[0].children) {
    if (parameter.kind != Kind::kBinding || !parameter[0] || parameter[1]) {
      fail_at(parameter, "a parameter is written as 'name: type'");
    }
    types.push_back(parse_type(parameter[0], inner));
    const Value placeholder = with_location(parameter, [&] { return make_value(types.back()); });
    bind_extents(parameter[0], placeholder, inner);
    inner.bind(parameter.text, placeholder);
  }
  return erase_dynamic_extents(std::move(types));
}

std::vector<Type> parse_result_types(const Syntax& function, Environment& names) {
  return function[1] ? parse_types(function[1], names) : std::vector<Type>();
}

void apply_shape_option(Type& type, const Syntax& parameter, const CompileOptions& options) {
  const auto found = options.shapes.find(parameter.text);
  if (found == options.shapes.end()) return;
  if (type.kind != TypeKind::kTensor || type.extents.size() != found->second.size()) {
    fail_at(parameter, "--shape for '{}' has rank {}, but its type is {}", parameter.text,
            found->second.size(), to_string(type));
  }
  type.extents.assign(found->second.begin(), found->second.end());
}

// Without declared results, a closure returns its body's value and a named function returns none.
ir::Function lower_body(const Syntax& syntax, std::span<const Type> parameters,
                        Environment& names) {
  ir::Function function{.name = syntax.text};
  function.body = make_block(parameters, [&](const Values& values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Syntax& parameter = syntax[0][i];
      values[i]->name = parameter.text;
      names.bind(parameter.text, coerce_and_bind(values[i], parameter[0], names));
    }
    function.result_types = parse_result_types(syntax, names);
    const ExpectedTypes declared(function.result_types.begin(), function.result_types.end());
    return lower(syntax[2], syntax[1] || !syntax.text.empty() ? declared : ExpectedTypes(1), names);
  });
  return function;
}

void expect_arguments(const Syntax& call, std::size_t count) {
  if (call.rest().size() == count) return;
  fail("expected {} arguments, but found {}", count, call.rest().size());
}

Values lower_arguments(const Syntax& call, std::span<const Type> types, Environment& names) {
  expect_arguments(call, types.size());
  Values arguments;
  for (std::size_t i = 0; i < types.size(); ++i) {
    arguments.push_back(lower(call.rest()[i], {types[i]}, names)[0]);
  }
  return arguments;
}

Value make_function_value(const Program::Function& function, Program& program) {
  Environment names(program);
  const Syntax& syntax = *function.syntax;
  const std::vector<Type> parameters = parse_parameter_types(syntax, names);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Value placeholder = make_value(parameters[i]);
    bind_extents(syntax[0][i][0], placeholder, names);
    names.bind(syntax[0][i].text, placeholder);
  }
  return make_closure(
      make_closure_type(parameters, erase_dynamic_extents(parse_result_types(syntax, names))),
      function.index, {});
}

// The results' extents follow from the arguments', through the function's signature.
Values call_function(const Program::Function& function, const Syntax& syntax, Environment& names) {
  const Value closure = make_function_value(function, names.program);
  const std::span types(closure.type().children);
  const Values arguments = lower_arguments(syntax, types.first(types.size() - 1), names);
  Environment signature(names.program);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Syntax& parameter = (*function.syntax)[0][i];
    bind_extents(parameter[0], arguments[i], signature);
    signature.bind(parameter.text, arguments[i]);
  }
  return call(closure, arguments, parse_result_types(*function.syntax, signature));
}

Values call_closure(const Syntax& syntax, Environment& names) {
  const Value closure = to_value(lower_item(syntax[0], names));
  if (closure.type().kind != TypeKind::kClosure) {
    fail("expected a function, but found {}", names.describe(closure.type()));
  }
  const std::span types(closure.type().children);
  return call(closure, lower_arguments(syntax, types.first(types.size() - 1), names),
              types.back().children);
}

Value construct(Program::Constructor constructor, const Syntax& call, Environment& names) {
  const DataType& type = names.program.module.data_types[constructor.data_type];
  std::vector<Type> fields;
  for (const ValueType& field : type.constructors[constructor.tag].fields) {
    fields.push_back(from_value_type(field));
  }
  return make_tagged_tuple({.kind = TypeKind::kData, .data_type = constructor.data_type},
                           lower_arguments(call, fields, names), constructor.tag);
}

// The first name of `a.b.c`, if the syntax has that form.
const Syntax* find_root_name(const Syntax& syntax) {
  if (syntax.kind == Kind::kMember) return find_root_name(syntax[0]);
  return syntax.kind == Kind::kName ? &syntax : nullptr;
}

}  // namespace

ir::Function lower_function(const Syntax& syntax, Environment& names) {
  Environment inner = names.nested();
  std::vector<Type> parameters = parse_parameter_types(syntax, names);
  if (syntax.kind != Kind::kEntry) return lower_body(syntax, parameters, inner);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    apply_shape_option(parameters[i], syntax[0][i], names.program.options);
  }
  ir::Function function = lower_body(syntax, parameters, inner);
  function.is_entry = true;
  if (!syntax[1]) fail_at(syntax, "an entry must declare its results");
  const std::span results = syntax[1].items();
  for (const Syntax& result : results) {
    const std::string number =
        results.size() == 1 ? "" : std::to_string(function.result_names.size());
    function.result_names.push_back(result.kind == Kind::kBinding ? result.text
                                                                  : "output" + number);
  }
  return function;
}

Value lower_closure(const Syntax& syntax, Environment& names) {
  Program& program = names.program;
  if (!syntax[2]) fail("expected a value, but found a type");
  if (program.functions.empty()) fail("a constant cannot use functions");
  std::vector<Item> captured;
  Values parameters;
  Environment inner = names.nested([&](const Item& item) -> Item {
    const Value* value = std::get_if<Value>(&item);
    const Sym* number = std::get_if<Sym>(&item);
    if (value == nullptr && (number == nullptr || number->constant())) return item;
    if (value != nullptr && value->defined_by<Constant>() != nullptr) return item;
    captured.push_back(item);
    const Type type = value != nullptr ? value->type() : make_tensor_type(DType::kI64, {});
    const Value parameter = parameters.emplace_back(make_value(erase_newer_extents(type, 0)));
    if (value != nullptr) return parameter;
    return intern(
        {.kind = AtomKind::kElement, .source = parameter.node(), .range = number->range()});
  });
  const std::vector<Type> own_parameters = parse_parameter_types(syntax, inner);
  ir::Function function = lower_body(syntax, own_parameters, inner);
  function.result_types =
      erase_dynamic_extents(syntax[1] ? function.result_types : get_types(function.body.results));
  function.body.parameters.insert(function.body.parameters.begin(), parameters.begin(),
                                  parameters.end());
  const auto index = static_cast<std::uint32_t>(program.module.functions.size());
  function.name = fmt::format("closure{}", index);
  while (program.functions.contains(function.name)) function.name += '_';

  Values captures;
  for (const Item& item : captured) captures.push_back(to_value(item));
  const Type type = make_closure_type(own_parameters, function.result_types);
  program.module.functions.push_back(std::move(function));
  return make_closure(type, index, std::move(captures));
}

Item lower_name(const Syntax& name, Environment& names) {
  Program& program = names.program;
  if (names.find(name.text)) return names.item(name);
  if (const auto found = program.functions.find(name.text); found != program.functions.end()) {
    return make_function_value(found->second, program);
  }
  const auto found = program.constructors.find(name.text);
  if (found == program.constructors.end()) return names.item(name);
  return construct(found->second, {Kind::kCall, name.at, "", {name}}, names);
}

Values lower_call(const Syntax& call, std::size_t result_count, Environment& names) {
  if (is_tensor_literal(call)) return {constant(parse_tensor(call))};
  const Syntax* root = find_root_name(call[0]);
  if (root == nullptr || names.find(root->text)) return call_closure(call, names);
  const Program& program = names.program;
  if (root == &call[0]) {
    if (const auto found = program.functions.find(root->text); found != program.functions.end()) {
      return call_function(found->second, call, names);
    }
    if (const auto found = program.constructors.find(root->text);
        found != program.constructors.end()) {
      return {construct(found->second, call, names)};
    }
  }
  return call_library(call, result_count, names);
}

}  // namespace lithe::text
