#include "core/compiler/text/element_expressions.h"

#include <algorithm>
#include <numeric>

#include "core/compiler/text/contractions.h"
#include "core/compiler/text/literals.h"

namespace lithe::text {
namespace {

using Kind = Syntax::Kind;

Scalar parse_scalar(const Syntax& syntax, Environment& names);

std::vector<Sym> parse_syms(std::span<const Syntax> list, Environment& names) {
  std::vector<Sym> values;
  for (const Syntax& item : list) values.push_back(parse_sym(item, names));
  return values;
}

bool is_call_with_arity(const Syntax& syntax, std::string_view name, std::size_t arity) {
  if (!syntax.is_call_of(name)) return false;
  if (syntax.rest().size() != arity)
    fail("{} has {} arguments, expected {}", name, syntax.rest().size(), arity);
  return true;
}

Sym parse_integer_call(const Syntax& call, Environment& names) {
  if (is_call_with_arity(call, "element", 2)) {
    const std::vector<Sym> elements = read_elements(find_tensor(call[1], names));
    const auto index = static_cast<std::size_t>(parse_integer(call[2]));
    if (index >= elements.size())
      fail("element index is {}, expected below {}", index, elements.size());
    return elements[index];
  }
  if (is_call_with_arity(call, "read", 2)) {
    const Scalar value = cast(parse_scalar(call[1], names), DType::kI64);
    return read_index(value, parse_sym(call[2], names));
  }
  const std::vector<Sym> x = parse_syms(call.rest(), names);
  if (is_call_with_arity(call, "int", 1)) return x[0];
  if (is_call_with_arity(call, "min", 2)) return min(x[0], x[1]);
  if (is_call_with_arity(call, "max", 2)) return max(x[0], x[1]);
  if (call.is_call_of("broadcast")) {
    return std::accumulate(x.begin(), x.end(), Sym(1), broadcast_extents);
  }
  fail("expected one of the integer functions min, max, broadcast and element");
}

Scalar parse_reduction(const Syntax& syntax, Environment& names) {
  const auto* traits = std::ranges::find(kScalarOpTraits, syntax.text, &ScalarOpTraits::mnemonic);
  if (traits == kScalarOpTraits.end() || !binds_indices(traits->op) ||
      syntax.children.size() != 2 ||
      (traits->op == ScalarOp::kReduce && syntax[0].children.size() != 1) ||
      (traits->op == ScalarOp::kAttention && !syntax[0].children.empty())) {
    fail("expected %reduce(combiner), %contract or %attention, with one region");
  }
  Region region = parse_region(syntax[1], traits->operand_count, names);
  ScalarNode node{.op = traits->op,
                  .dtype = region.values.back().dtype(),
                  .operands = std::move(region.values),
                  .syms = std::move(region.indices)};
  if (node.op == ScalarOp::kReduce) node.combiner = parse_combiner(syntax[0][0]);
  if (node.op == ScalarOp::kContract) node.contraction = parse_contraction(syntax[0].children);
  return make(std::move(node));
}

Scalar parse_scalar_call(const Syntax& call, Environment& names) {
  const auto operand = [&](std::size_t index) { return parse_scalar(call[index], names); };
  if (call.is_call_of("int")) return integer(parse_sym(call, names));
  if (const std::optional<DType> dtype = match_dtype(call[0]);
      dtype && is_call_with_arity(call, call[0].text, 1)) {
    if (call[1].is_call_of("int")) return integer(parse_sym(call[1], names), *dtype);
    const bool is_literal = call[1].kind == Kind::kNumber || call[1].kind == Kind::kSymbol;
    return is_literal ? parse_element(call[1], *dtype) : cast(operand(1), *dtype);
  }
  if (is_call_with_arity(call, "bitcast", 2)) {
    if (!match_dtype(call[2])) fail_at(call[2], "expected a dtype");
    return bitcast(operand(1), *match_dtype(call[2]));
  }
  if (is_call_with_arity(call, "guard", 3)) {
    const Sym condition = parse_sym(call[1], names);
    const Scalar if_true = operand(2);
    return guard(condition, if_true, operand(3));
  }
  if (is_call_with_arity(call, "checked", 3)) {
    const Scalar condition = operand(1);
    if (call[3].kind == Kind::kString) return checked(condition, operand(2), call[3].text);
    // In a kernel, an error code replaces the message.
    const Scalar value = operand(2);
    return make({.op = ScalarOp::kChecked,
                 .dtype = value.dtype(),
                 .operands = {condition, value},
                 .bits = static_cast<std::uint64_t>(parse_integer(call[3]))});
  }
  for (const ScalarOpTraits& traits : kScalarOpTraits) {
    const bool is_function = has_inferred_type(traits.op) || traits.op == ScalarOp::kFiniteOr;
    if (!is_function || !is_call_with_arity(call, traits.mnemonic, traits.operand_count)) continue;
    std::vector<Scalar> operands;
    for (const Syntax& argument : call.rest()) operands.push_back(parse_scalar(argument, names));
    return make(traits.op, std::move(operands));
  }
  fail("'{}' is not an element function", call[0].text);
}

Scalar parse_scalar(const Syntax& syntax, Environment& names) {
  return with_location(syntax, [&]() -> Scalar {
    if (syntax.kind == Kind::kNumber) return *parse_element(syntax, DType::kF64).number();
    if (syntax.kind == Kind::kCall) return parse_scalar_call(syntax, names);
    if (syntax.kind == Kind::kPrimitive) return parse_reduction(syntax, names);
    if (syntax.kind == Kind::kIndex) {
      const Tensor tensor = find_tensor(syntax[0], names);
      if (syntax.rest().size() != tensor.rank()) {
        fail("'{}' is read with {} indices, expected {} (its rank)", syntax[0].text,
             syntax.rest().size(), tensor.rank());
      }
      return tensor[parse_syms(syntax.rest(), names)];
    }
    if (syntax.kind == Kind::kName) {
      const Item item = names.item(syntax);
      return std::holds_alternative<Scalar>(item) ? std::get<Scalar>(item) : integer(to_sym(item));
    }
    if (syntax.kind == Kind::kOperation && syntax.children.size() == 2) {
      const Scalar a = parse_scalar(syntax[0], names);
      const Scalar b = parse_scalar(syntax[1], names);
      if (syntax.text == "+") return a + b;
      if (syntax.text == "-") return a - b;
      if (syntax.text == "*") return a * b;
      if (syntax.text == "/") return a / b;
    }
    fail("expected an element expression");
  });
}

bool is_unbound_name(const Syntax& extent, Environment& names) {
  return extent.kind == Kind::kName && !names.find(extent.text);
}

Type parse_tensor_type(DType dtype, std::span<const Syntax> extents, Environment& names) {
  if (extents.size() == 1 && extents[0].is_symbol("*")) return {.dtype = dtype, .any_rank = true};
  Type type{.dtype = dtype};
  for (const Syntax& extent : extents) {
    const bool is_dynamic = extent.is_symbol("?") || is_unbound_name(extent, names);
    type.extents.push_back(is_dynamic ? std::nullopt : std::optional(parse_sym(extent, names)));
  }
  return type;
}

Type parse_any_type(const Syntax& syntax, Environment& names) {
  if (syntax.kind == Kind::kTuple) return make_tuple_type(parse_types(syntax, names));
  if (syntax.kind == Kind::kFunction && syntax[1] && !syntax[2]) {
    // A closure's type is valid in any function, so it cannot name the dimensions of this one.
    return erase_newer_extents(
        make_closure_type(parse_types(syntax[0], names), parse_types(syntax[1], names)), 0);
  }
  if (const auto found = names.program.data_types.find(syntax.text);
      syntax.kind == Kind::kName && found != names.program.data_types.end()) {
    return {.kind = TypeKind::kData, .data_type = found->second};
  }
  if (syntax.kind == Kind::kIndex) {
    if (const auto dtype = match_dtype(syntax[0])) {
      return parse_tensor_type(*dtype, syntax.rest(), names);
    }
    const std::string& container = syntax[0].text;
    if ((container == "sequence" || container == "optional") && syntax.children.size() == 2) {
      Type type{.kind = container == "sequence" ? TypeKind::kSequence : TypeKind::kOptional};
      const Syntax& element = syntax[1];
      if (is_call_with_arity(element, "no", 1) && match_dtype(element[1])) {
        type.dtype = *match_dtype(element[1]);
      } else {
        type.children = {with_location(element, [&] { return parse_any_type(element, names); })};
      }
      return type;
    }
  }
  fail("expected a type, such as float32[n, 4], int64[], a tuple, a function or a data type");
}

}  // namespace

Tensor find_tensor(const Syntax& name, Environment& names) {
  const Item item = names.item(name);
  const Value* value = std::get_if<Value>(&item);
  if (value == nullptr || !value->is_tensor()) fail_at(name, "'{}' is not a tensor", name.text);
  return *value;
}

Sym to_sym(const Item& item) {
  if (const Sym* sym = std::get_if<Sym>(&item)) return *sym;
  const Value* value = std::get_if<Value>(&item);
  if (value == nullptr || !value->is_tensor() || count_elements(value->shape()) != 1) {
    fail("expected one integer");
  }
  return read_elements(*value)[0];
}

std::optional<Sym> apply_integer_operator(std::string_view symbol, Sym a, Sym b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "//") return a / b;
  if (symbol == "%") return a % b;
  if (symbol == "<") return less(a, b);
  if (symbol == "==") return equal(a, b);
  return std::nullopt;
}

Sym parse_sym(const Syntax& syntax, Environment& names) {
  return with_location(syntax, [&]() -> Sym {
    if (syntax.kind == Kind::kNumber) return parse_integer(syntax);
    if (syntax.kind == Kind::kName) return to_sym(names.item(syntax));
    if (syntax.kind == Kind::kCall) return parse_integer_call(syntax, names);
    if (syntax.kind == Kind::kOperation) {
      std::vector<Sym> x = parse_syms(syntax.children, names);
      if (x.size() == 1) x.insert(x.begin(), 0);
      if (const std::optional<Sym> result = apply_integer_operator(syntax.text, x[0], x[1])) {
        return *result;
      }
    }
    fail("expected an integer expression");
  });
}

Type parse_type(const Syntax& syntax, Environment& names) {
  return with_location(syntax, [&] {
    Type type = parse_any_type(syntax, names);
    if (type.any_rank) fail("only the elements of a sequence or an optional may have any rank");
    return type;
  });
}

std::vector<Type> parse_types(const Syntax& list, Environment& names) {
  std::vector<Type> types;
  for (const Syntax& item : list.items()) {
    types.push_back(parse_type(item.kind == Kind::kBinding ? item[0] : item, names));
  }
  return types;
}

void bind_extents(const Syntax& type, Value value, Environment& names) {
  if (type.kind != Kind::kIndex || !match_dtype(type[0]) || type.rest().size() != value.rank()) {
    return;
  }
  for (std::size_t axis = 0; axis < value.rank(); ++axis) {
    const Syntax& extent = type.rest()[axis];
    if (is_unbound_name(extent, names)) names.bind(extent.text, value.shape()[axis]);
    if (extent.kind != Kind::kName) continue;
    value->dimension_names.resize(value.rank());
    if (value->dimension_names[axis].empty()) value->dimension_names[axis] = extent.text;
  }
}

Region parse_region(const Syntax& region, std::size_t value_count, Environment& names) {
  Environment inner = names.nested();
  Region result;
  for (const Syntax& index : region[0].children) {
    const Sym extent = parse_sym(index[0], names);
    result.indices.push_back(extent == 1 ? 0 : make_index(extent));
    inner.bind(index.text, result.indices.back());
  }
  const std::span lines(region[1].children);
  for (const Syntax& let : lines.first(lines.size() - 1)) {
    if (let[0].children.size() != 1)
      fail_at(let, "expected one name in an element expression's let");
    inner.bind(let[0][0].text, let[1].is_call_of("int") ? Item(parse_sym(let[1], inner))
                                                        : Item(parse_scalar(let[1], inner)));
  }
  const std::span items = lines.back().items();
  if (items.size() < value_count)
    fail_at(lines.back(), "the region has {} results, expected at least {}", items.size(),
            value_count);
  for (const Syntax& item : items.first(value_count)) {
    const Scalar value = parse_scalar(item, inner);
    result.values.push_back(cast(value, value.dtype()));
  }
  result.trailing_integers = parse_syms(items.subspan(value_count), inner);
  return result;
}

ScalarOp parse_combiner(const Syntax& name) {
  for (const ScalarOp op : {ScalarOp::kAdd, ScalarOp::kMul, ScalarOp::kMin, ScalarOp::kMax}) {
    if (name.text == get_traits(op).mnemonic) return op;
  }
  fail_at(name, "expected add, mul, min or max");
}

}  // namespace lithe::text
