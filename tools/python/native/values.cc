#include "tools/python/native/values.h"

#include <fmt/format.h>
#include <nanobind/stl/string_view.h>

#include <unordered_set>

#include "core/base/error.h"

namespace lithe::python {
namespace {

const LitheType& get_field_type(const LitheType& type, std::uint32_t tag, std::size_t field) {
  if (type.kind == LITHE_DATA) return *type.constructors[tag]->fields[field];
  return *type.children[type.kind == LITHE_TUPLE ? field : 0];
}

// A Python object that is being converted, field by field.
struct InputFrame {
  nb::handle object;
  const LitheType* type;
  std::uint32_t tag = 0;
  std::vector<nb::object> fields;
  std::vector<Handle> converted;
};

[[noreturn]] void fail_input(nb::handle input, const InputFrame& value, std::string_view expected) {
  fail("input {}: {} requires {}", nb::repr(input).c_str(), view_of(value.type->text), expected);
}

// Sets `value.tag` from the constructor name in the first field, and removes that field.
const LitheConstructor& find_constructor(InputFrame& value, nb::handle input) {
  std::string_view name;
  const bool named = !value.fields.empty() && nb::try_cast(value.fields.front(), name);
  std::string choices;
  for (value.tag = 0; value.tag < value.type->constructor_count; ++value.tag) {
    const LitheConstructor& constructor = *value.type->constructors[value.tag];
    if (named && view_of(constructor.name) == name) {
      value.fields.erase(value.fields.begin());
      return constructor;
    }
    choices += fmt::format("{}'{}'", value.tag ? ", " : "", view_of(constructor.name));
  }
  fail_input(input, value, "a tuple that starts with one of " + choices);
}

InputFrame make_input_frame(nb::handle object, const LitheType& type, nb::handle input) {
  InputFrame value{object, &type};
  if (type.kind == LITHE_OPTIONAL) {
    if (!object.is_none()) value.fields.push_back(nb::borrow(object));
    return value;
  }
  if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object)) {
    fail_input(input, value,
               fmt::format("a tuple or a list, not {}", nb::inst_name(object).c_str()));
  }
  for (const nb::handle field : object) value.fields.push_back(nb::borrow(field));
  if (type.kind == LITHE_SEQUENCE) return value;
  const std::size_t expected =
      type.kind == LITHE_DATA ? find_constructor(value, input).field_count : type.child_count;
  if (value.fields.size() != expected) {
    fail_input(input, value, fmt::format("{} fields, not {}", expected, value.fields.size()));
  }
  return value;
}

// A runtime value that is being converted, field by field.
struct OutputFrame {
  const LitheValue* value;
  const LitheType* type;
  nb::list converted;
};

nb::object make_python_value(OutputFrame& value) {
  const LitheType& type = *value.type;
  if (type.kind == LITHE_SEQUENCE) return value.converted;
  if (type.kind == LITHE_OPTIONAL) {
    return value.converted.empty() ? nb::none() : nb::object(value.converted[0]);
  }
  if (type.kind == LITHE_DATA) {
    const LitheConstructor& constructor = *type.constructors[lithe_value_tag(value.value)];
    value.converted.insert(0, to_python_text(view_of(constructor.name)));
  }
  return nb::tuple(value.converted);
}

}  // namespace

Handle to_value(nb::handle object, const LitheType& type, nb::handle input,
                BorrowedInputs& borrowed) {
  if (type.kind == LITHE_TENSOR) return to_tensor(object, type.dtype, input, borrowed);
  std::vector<InputFrame> stack;
  // Only data types are recursive, so only their values can form a cycle.
  std::unordered_set<PyObject*> ancestors;
  const auto push_frame = [&](nb::handle field, const LitheType& child_type) {
    stack.push_back(make_input_frame(field, child_type, input));
    if (child_type.kind == LITHE_DATA && !ancestors.insert(field.ptr()).second) {
      fail_input(input, stack.back(), "a value that doesn't contain itself");
    }
  };
  push_frame(object, type);
  while (true) {
    InputFrame& top = stack.back();
    if (const std::size_t next = top.converted.size(); next < top.fields.size()) {
      const LitheType& child_type = get_field_type(*top.type, top.tag, next);
      if (child_type.kind == LITHE_TENSOR) {
        top.converted.push_back(to_tensor(top.fields[next], child_type.dtype, input, borrowed));
      } else {
        push_frame(top.fields[next], child_type);
      }
      continue;
    }
    Handle finished = Handle::tuple(top.converted, top.tag);
    if (top.type->kind == LITHE_DATA) ancestors.erase(top.object.ptr());
    stack.pop_back();
    if (stack.empty()) return finished;
    stack.back().converted.push_back(std::move(finished));
  }
}

nb::object to_object(const LitheValue* value, const LitheType& type) {
  if (type.kind == LITHE_TENSOR) return to_array(value);
  std::vector<OutputFrame> stack{{value, &type}};
  while (true) {
    OutputFrame& top = stack.back();
    const std::size_t next = top.converted.size();
    if (const LitheValue* field = lithe_value_field(top.value, next)) {
      const LitheType& child_type = get_field_type(*top.type, lithe_value_tag(top.value), next);
      if (child_type.kind == LITHE_TENSOR) {
        top.converted.append(to_array(field));
      } else {
        stack.push_back({field, &child_type});
      }
      continue;
    }
    nb::object finished = make_python_value(top);
    stack.pop_back();
    if (stack.empty()) return finished;
    stack.back().converted.append(std::move(finished));
  }
}

}  // namespace lithe::python
