#include "core/compiler/text/expressions.h"

#include <algorithm>

#include "core/compiler/text/calls.h"
#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/flow.h"
#include "core/compiler/text/library.h"
#include "core/compiler/text/literals.h"
#include "core/compiler/text/primitives.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;

std::vector<Item> lower_items(std::span<const Syntax> list, Environment& names,
                              std::optional<DType> hint) {
  std::vector<Item> items;
  for (const Syntax& item : list) items.push_back(lower_item(item, names, hint));
  return items;
}

// Numbers take the type of the tensors among them.
Values to_values(std::span<const Item> items, std::optional<DType> hint) {
  const auto is_real = [](const Item& item) { return std::holds_alternative<double>(item); };
  if (find_first_dtype(items)) {
    hint = find_first_dtype(items);
  } else if (std::ranges::any_of(items, is_real) && !(hint && is_float(*hint))) {
    hint = DType::kF32;
  }
  Values values;
  for (const Item& item : items) values.push_back(to_value(item, hint));
  return values;
}

Item lower_operation(const Syntax& syntax, Environment& names) {
  std::vector<Item> items = lower_items(syntax.children, names, {});
  const Sym* a = std::get_if<Sym>(&items.front());
  const Sym* b = std::get_if<Sym>(&items.back());
  const std::string& symbol = syntax.text;
  if (a != nullptr && b != nullptr && (symbol == "+" || symbol == "-" || symbol == "*")) {
    return *apply_integer_operator(symbol, items.size() == 1 ? 0 : *a, *b);
  }
  if (symbol == "//") {
    const Sym divisor = to_sym(items[1]);
    require(logical_not(equal(divisor, 0)),
            fmt::format("line {}: division by zero", syntax.at.line));
    return to_sym(items[0]) / divisor;
  }
  return apply_symbol(syntax, to_values(items, {}), names);
}

Value lower_member(const Syntax& syntax, Environment& names) {
  const Value tuple = to_value(lower_item(syntax[0], names));
  const auto field_index =
      static_cast<std::size_t>(parse_integer({Kind::kNumber, syntax.at, syntax.text}));
  if (tuple.type().kind != TypeKind::kTuple || field_index >= tuple.type().children.size()) {
    fail("{} has no field {}", names.describe(tuple.type()), field_index);
  }
  return field(tuple, static_cast<std::int64_t>(field_index));
}

Value lower_index(const Syntax& syntax, Environment& names) {
  Value x = to_value(lower_item(syntax[0], names));
  for (const Syntax& index : syntax.rest()) {
    const Values operands{x, to_value(lower_item(index, names))};
    x = apply_operator(x.is_tensor() ? "Gather" : "SequenceAt", operands, syntax, names);
  }
  return x;
}

Values lower_block(const Syntax& block, const ExpectedTypes& expected, Environment& names) {
  Environment inner = names.nested();
  const std::span lines(block.children);
  for (const Syntax& let : lines.first(lines.size() - 1)) lower_let(let, inner);
  return lower(lines.back(), expected, inner);
}

Values lower_tuple(const Syntax& tuple, const ExpectedTypes& expected, Environment& names) {
  const std::size_t count = tuple.children.size();
  const bool is_unpacked = count > 1 && count == expected.size();
  ExpectedTypes fields = is_unpacked ? expected : ExpectedTypes(count);
  if (expected.size() == 1 && expected[0] && expected[0]->children.size() == count) {
    fields.assign(expected[0]->children.begin(), expected[0]->children.end());
  }
  Values values;
  for (std::size_t i = 0; i < count; ++i) values.push_back(lower(tuple[i], {fields[i]}, names)[0]);
  if (count == 1) values = {make_tagged_tuple(make_tuple_type(get_types(values)), values)};
  return values;
}

// Returns as many values as the expression has. Branches and blocks propagate the expected types,
// so that no check follows a call in tail field_index.
Values lower_without_coercion(const Syntax& syntax, const ExpectedTypes& expected,
                              Environment& names) {
  switch (syntax.kind) {
    case Kind::kBlock:
      return lower_block(syntax, expected, names);
    case Kind::kTuple:
      return lower_tuple(syntax, expected, names);
    case Kind::kIf:
      return lower_if(syntax, expected, names);
    case Kind::kMatch:
      return lower_match(syntax, expected, names);
    case Kind::kFor:
    case Kind::kWhile:
      return lower_loop(syntax, names);
    case Kind::kCall:
      return lower_call(syntax, expected.size(), names);
    default:
      break;
  }
  const bool has_type = expected.size() == 1 && expected[0];
  const std::optional<DType> hint = has_type ? std::optional(expected[0]->dtype) : std::nullopt;
  return {to_value(lower_item(syntax, names, hint), hint)};
}

}  // namespace

Values lower(const Syntax& expression, const ExpectedTypes& expected, Environment& names) {
  return with_location(expression, [&] {
    return coerce_values(lower_without_coercion(expression, expected, names), expected, expression,
                         names);
  });
}

Item lower_item(const Syntax& expression, Environment& names, std::optional<DType> hint) {
  return with_location(expression, [&]() -> Item {
    switch (expression.kind) {
      case Kind::kNumber:
        return parse_number(expression);
      case Kind::kString:
        return constant({.dtype = DType::kString, .strings = {expression.text}});
      case Kind::kName:
        return lower_name(expression, names);
      case Kind::kOperation:
        return lower_operation(expression, names);
      case Kind::kList:
        return stack(to_values(lower_items(expression.children, names, hint), hint), hint);
      case Kind::kMember:
        return lower_member(expression, names);
      case Kind::kIndex:
        return lower_index(expression, names);
      case Kind::kFunction:
        return lower_closure(expression, names);
      case Kind::kPrimitive:
        fail("a primitive must be a whole statement");
      case Kind::kSymbol:
        if (expression.text == "true" || expression.text == "false") {
          return integers({expression.text == "true" ? 1 : 0}, {}, DType::kBool);
        }
        [[fallthrough]];
      case Kind::kNone:
      case Kind::kBinding:
        fail("expected a value");
      default:
        if (expression.is_call_of("int")) return parse_sym(expression, names);
        return lower(expression, ExpectedTypes(1), names)[0];
    }
  });
}

void lower_let(const Syntax& let, Environment& names) {
  if (let[1].kind == Kind::kPrimitive) return lower_primitive(let, names);
  const std::vector<Syntax>& bindings = let[0].children;
  if (bindings.size() == 1 && !bindings[0][0]) {
    return names.bind(bindings[0].text, lower_item(let[1], names));
  }
  const Values values = lower(let[1], get_expected_types(let[0], names), names);
  for (std::size_t i = 0; i < values.size(); ++i) {
    names.bind(bindings[i].text, coerce_and_bind(values[i], bindings[i][0], names));
  }
}

}  // namespace lithe::text
