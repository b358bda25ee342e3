#include "core/compiler/text/flow.h"

#include <algorithm>

#include "core/compiler/text/element_expressions.h"
#include "core/compiler/text/expressions.h"

namespace lithe::text {
namespace {

Tensor lower_condition(const Syntax& condition, Environment& names) {
  return lower(condition, {make_tensor_type(DType::kBool, {})}, names)[0];
}

void bind_all(const Syntax& bindings, std::span<const Value> values, Environment& names) {
  for (std::size_t i = 0; i < bindings.children.size(); ++i) {
    names.bind(bindings[i].text, coerce_and_bind(values[i], bindings[i][0], names));
  }
}

// The arm for each constructor.
std::vector<const Syntax*> find_arms(const Syntax& syntax, const DataType& type) {
  const std::vector<Constructor>& constructors = type.constructors;
  std::vector<const Syntax*> arms(constructors.size());
  for (const Syntax& arm : syntax.rest()) {
    if (arm[0].is_symbol("_")) {
      if (!arm[1].children.empty()) fail_at(arm, "'_' has no fields");
      std::ranges::replace(arms, nullptr, &arm);
      continue;
    }
    const auto named = std::ranges::find(constructors, arm[0].text, &Constructor::name);
    if (named == constructors.end()) {
      fail_at(arm, "{} has no constructor '{}'", type.name, arm[0].text);
    }
    if (named->fields.size() != arm[1].children.size()) {
      fail_at(arm, "{} has {} fields, but the pattern has {}", named->name, named->fields.size(),
              arm[1].children.size());
    }
    if (std::exchange(arms[named - constructors.begin()], &arm) != nullptr) {
      fail_at(arm, "an earlier arm already matches {}", named->name);
    }
  }
  if (const auto missing = std::ranges::find(arms, nullptr); missing != arms.end()) {
    fail("no arm matches {}", constructors[missing - arms.begin()].name);
  }
  return arms;
}

}  // namespace

Values lower_if(const Syntax& syntax, const ExpectedTypes& expected, Environment& names) {
  const Sym condition = read_condition(lower_condition(syntax[0], names));
  if (const std::optional<bool> taken = find_known_condition(condition)) {
    return lower(syntax[*taken ? 1 : 2], expected, names);
  }
  Block if_true = make_branch(condition, [&] { return lower(syntax[1], expected, names); });
  Block if_false =
      make_branch(logical_not(condition), [&] { return lower(syntax[2], expected, names); });
  return branch(condition, std::move(if_true), std::move(if_false));
}

Values lower_match(const Syntax& syntax, const ExpectedTypes& expected, Environment& names) {
  const Value subject = to_value(lower_item(syntax[0], names));
  if (subject.type().kind != TypeKind::kData) {
    fail_at(syntax[0], "expected a data type, but found {}", names.describe(subject.type()));
  }
  const DataType& type = names.program.module.data_types[subject.type().data_type];
  std::vector<Block> blocks;
  for (const Syntax* arm : find_arms(syntax, type)) {
    std::vector<Type> fields;
    for (const ValueType& field : type.constructors[blocks.size()].fields) {
      fields.push_back(from_value_type(field));
    }
    blocks.push_back(make_block(fields, [&](const Values& values) {
      Environment inner = names.nested();
      bind_all((*arm)[1], values, inner);
      return lower((*arm)[2], expected, inner);
    }));
  }
  return match(subject, std::move(blocks));
}

Values lower_loop(const Syntax& syntax, Environment& names) {
  const Syntax& variables = syntax[1];
  ExpectedTypes expected = get_expected_types(variables, names);
  Loop header;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!variables[i][1]) fail_at(variables[i], "'{}' needs an initial value", variables[i].text);
    header.state.push_back(lower(variables[i][1], {expected[i]}, names)[0]);
    header.state_types.push_back(expected[i].value_or(header.state[i].type()));
    // Numbers in the body take the types of the initial values. Extents may change.
    if (expected[i] || !header.state[i].is_tensor()) continue;
    expected[i] = Type{.dtype = header.state[i].dtype(),
                       .extents = std::vector<std::optional<Sym>>(header.state[i].rank())};
  }
  const auto lower_iteration = [&](std::span<const Value> state, std::optional<Sym> counter) {
    Environment inner = names.nested();
    if (counter) inner.bind(syntax.text, *counter);
    bind_all(variables, state, inner);
    return lower(syntax[2], expected, inner);
  };
  if (syntax.kind == Syntax::Kind::kFor) {
    header.trip_count =
        with_location(syntax[0], [&] { return to_sym(lower_item(syntax[0], names)); });
    return loop(header,
                [&](Sym counter, const Values& state) { return lower_iteration(state, counter); });
  }

  // The condition is computed before the first iteration and at the end of each. It is the first
  // value of the state.
  const auto prepend_condition = [&](Values state) {
    Environment inner = names.nested();
    bind_all(variables, state, inner);
    state.insert(state.begin(), lower_condition(syntax[0], inner));
    return state;
  };
  header.kind = Control::Kind::kWhile;
  header.trip_count = Range().high;
  header.state = prepend_condition(header.state);
  header.state_types.insert(header.state_types.begin(), header.state[0].type());
  const Values last = loop(header, [&](Sym, const Values& state) {
    return prepend_condition(lower_iteration(std::span(state).subspan(1), {}));
  });
  return {last.begin() + 1, last.end()};
}

}  // namespace lithe::text
