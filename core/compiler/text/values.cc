#include "core/compiler/text/values.h"

#include "core/compiler/text/element_expressions.h"

namespace lithe::text {
namespace {

Value pack_tuple(Values fields) {
  const Type type = make_tuple_type(get_types(fields));
  return make_tagged_tuple(type, std::move(fields));
}

Values unpack_tuple(Value tuple) {
  Values fields;
  for (std::int64_t i = 0; i < std::ssize(tuple.type().children); ++i) {
    fields.push_back(field(tuple, i));
  }
  return fields;
}

Tensor coerce_extents(Tensor x, const Type& type, const Syntax& where) {
  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    shape[axis] = type.extents[axis].value_or(shape[axis]);
    require(equal(x.shape()[axis], shape[axis]),
            fmt::format("line {}: axis {} has extent {{}}, expected {{}} (from its type)",
                        where.at.line, axis),
            {x.shape()[axis], shape[axis]});
  }
  return refine_extents(x, shape);
}

}  // namespace

ExpectedTypes get_expected_types(const Syntax& bindings, Environment& names) {
  ExpectedTypes expected;
  for (const Syntax& binding : bindings.children) {
    expected.push_back(binding[0] ? std::optional(parse_type(binding[0], names)) : std::nullopt);
  }
  return expected;
}

std::optional<DType> find_first_dtype(std::span<const Item> items) {
  for (const Item& item : items) {
    const Value* value = std::get_if<Value>(&item);
    if (value != nullptr && *value && value->is_tensor()) return value->dtype();
  }
  return std::nullopt;
}

Value to_value(const Item& item, std::optional<DType> hint) {
  if (const Value* value = std::get_if<Value>(&item)) return *value;
  const bool is_float_hint = hint && is_float(*hint);
  if (const double* number = std::get_if<double>(&item)) {
    return map({}, [&](Index) { return literal(is_float_hint ? *hint : DType::kF32, *number); });
  }
  const Sym number = to_sym(item);
  if (is_float_hint) return map({}, [&](Index) { return integer(number, *hint); });
  return integers({number}, {}, hint && is_integer(*hint) ? *hint : DType::kI64);
}

Value coerce(Value value, const Type& type, const Syntax& where, Environment& names) {
  const Type& actual = value.type();
  if (is_subtype(actual, type)) return value;
  if (value.is_tensor() && find_common_type(actual, type))
    return coerce_extents(value, type, where);
  if (actual.kind == TypeKind::kTuple && find_common_type(actual, type)) {
    const ExpectedTypes fields(type.children.begin(), type.children.end());
    return pack_tuple(coerce_values(unpack_tuple(value), fields, where, names));
  }
  fail_at(where, "expected {}, but found {}", names.describe(type), names.describe(actual));
}

Value coerce_and_bind(Value value, const Syntax& type, Environment& names) {
  if (!type) return value;
  bind_extents(type, value, names);
  return with_location(type, [&] { return coerce(value, parse_type(type, names), type, names); });
}

Values coerce_values(Values values, const ExpectedTypes& expected, const Syntax& where,
                     Environment& names) {
  if (expected.empty()) return {};
  if (values.size() != 1 && expected.size() == 1) {
    values = {pack_tuple(std::move(values))};
  } else if (expected.size() > 1 && values.size() == 1 &&
             values[0].type().kind == TypeKind::kTuple) {
    values = unpack_tuple(values[0]);
  }
  if (values.size() != expected.size()) {
    fail_at(where, "expected {} values, but found {}", expected.size(), values.size());
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (expected[i]) values[i] = coerce(values[i], *expected[i], where, names);
  }
  return values;
}

}  // namespace lithe::text
