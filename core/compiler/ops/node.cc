#include "core/compiler/ops/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// In the order of Attribute's alternatives.
constexpr std::array<std::string_view, std::variant_size_v<Attribute>> kAttributeKinds{
    "an integer",         "a float",          "a string",         "a tensor",
    "a list of integers", "a list of floats", "a list of strings"};

}  // namespace

std::size_t normalize_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

std::vector<Sym> Permutation::apply(const std::vector<Sym>& source) const {
  std::vector<Sym> result(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) result[i] = source[order[i]];
  return result;
}

std::vector<Sym> Permutation::apply_inverse(const std::vector<Sym>& result) const {
  std::vector<Sym> source(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) source[order[i]] = result[i];
  return source;
}

std::string Node::get_label() const { return name.empty() ? op : fmt::format("{} '{}'", op, name); }

bool Node::has_input(std::size_t index) const { return index < inputs.size() && inputs[index]; }

bool Node::has_output(std::size_t index) const { return index < outputs.size() && outputs[index]; }

Value Node::value(std::size_t index) const {
  if (!has_input(index)) fail("input {} is missing", index);
  read_set->inputs.insert(index);
  return inputs[index];
}

Tensor Node::input(std::size_t index) const {
  if (!value(index).is_tensor()) fail("input {} is not a tensor", index);
  return inputs[index];
}

Tensor Node::input(std::size_t index, std::size_t rank) const {
  const Tensor x = input(index);
  if (x.rank() != rank) fail("input {} has rank {}, expected {}", index, x.rank(), rank);
  return x;
}

Tensor Node::input_of_rank_at_least(std::size_t index, std::size_t rank) const {
  const Tensor x = input(index);
  if (x.rank() < rank) {
    fail("input {} has rank {}, expected at least {}", index, x.rank(), rank);
  }
  return x;
}

Tensor Node::optional_input(std::size_t index) const {
  return has_input(index) ? input(index) : Tensor();
}

Scalar Node::scalar_input(std::size_t index) const {
  const Tensor x = input(index);
  const Sym count = count_elements(x.shape());
  require(equal(count, 1), "input {} has {} elements, expected 1", {Sym(index), count});
  return x[Indices(x.rank())];
}

std::vector<Sym> Node::integers_input(std::size_t index, std::int64_t max_length) const {
  const Tensor x = require_integer(input(index), fmt::format("input {}", index));
  const std::optional<std::int64_t> count = count_elements(x.shape()).constant();
  if (!count) {
    fail("the length of input {} is dynamic, expected a static length; set it with --shape", index);
  }
  if (*count > max_length) {
    fail("input {} has {} elements, expected at most {}", index, *count, max_length);
  }
  return read_elements(x);
}

Sym Node::integer_input(std::size_t index) const {
  require_integer(input(index), fmt::format("input {}", index));
  const Scalar element = scalar_input(index);
  return read_elements(get_static_shape(input(index).shape()) ? input(index)
                                                              : full({}, element))[0];
}

Shape Node::shape_input(std::size_t index) const {
  Shape shape = integers_input(index);
  const bool is_data = !get_known_elements(input(index));
  Sym count = 1;
  for (Sym& extent : shape) {
    extent = require_extent(extent);
    if (!is_data) continue;
    require(less_equal(extent, kMaxExtent / max(count, 1)),
            "the shape has at least {} * {} elements, expected at most {}",
            {count, extent, kMaxExtent});
    count = count * extent;
  }
  return shape;
}

std::optional<std::vector<Sym>> Node::get_list(std::string_view attribute, std::size_t index,
                                               std::int64_t max_length) const {
  if (has(attribute)) return to_shape(get<Ints>(attribute));
  if (has_input(index)) return integers_input(index, max_length);
  return std::nullopt;
}

bool Node::has(std::string_view attribute) const { return attributes.contains(attribute); }

template <class T>
T Node::get(std::string_view attribute) const {
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) fail("the attribute '{}' is missing", attribute);
  read_set->attributes.emplace(attribute);
  if (const T* result = std::get_if<T>(&found->second)) return *result;
  if constexpr (std::is_same_v<T, float>) {
    if (const auto* integer_value = std::get_if<std::int64_t>(&found->second))
      return *integer_value;
  }
  fail("the attribute '{}' is {}, expected {}", attribute, kAttributeKinds[found->second.index()],
       kAttributeKinds[Attribute(T{}).index()]);
}

template std::int64_t Node::get(std::string_view) const;
template float Node::get(std::string_view) const;
template std::string Node::get(std::string_view) const;
template HostTensor Node::get(std::string_view) const;
template Ints Node::get(std::string_view) const;
template std::vector<float> Node::get(std::string_view) const;
template std::vector<std::string> Node::get(std::string_view) const;

std::int64_t Node::get_int(std::string_view attribute, std::int64_t fallback) const {
  return get(attribute, fallback);
}

std::int64_t Node::get_positive(std::string_view attribute,
                                std::optional<std::int64_t> fallback) const {
  const auto number = fallback ? get(attribute, *fallback) : get<std::int64_t>(attribute);
  if (number < 1 || number > kMaxExtent) {
    fail("the attribute '{}' is {}, expected 1 to {}", attribute, number, kMaxExtent);
  }
  return number;
}

double Node::get_float(std::string_view attribute, float fallback) const {
  return get(attribute, fallback);
}

bool Node::get_flag(std::string_view attribute, bool fallback) const {
  return get_int(attribute, fallback ? 1 : 0) != 0;
}

std::string_view Node::get_choice(std::string_view attribute,
                                  std::initializer_list<std::string_view> choices) const {
  const std::string text = get(attribute, std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    fail("the attribute '{}' is '{}', expected one of: {}", attribute, text,
         fmt::join(choices, ", "));
  }
  return *found;
}

DType Node::get_dtype(std::string_view attribute, std::optional<DType> fallback) const {
  const auto found = attributes.find(attribute);
  if (found != attributes.end() && std::holds_alternative<std::string>(found->second)) {
    const auto text = get<std::string>(attribute);
    if (const std::optional<DType> dtype_by_name = find_dtype_by_name(text)) return *dtype_by_name;
    fail("the attribute '{}' is '{}', expected the name of an element type", attribute, text);
  }
  if (fallback && get_int(attribute, 0) == 0) return *fallback;
  const auto code = get<std::int64_t>(attribute);
  if (const std::optional<DType> dtype_by_code = find_dtype_by_code(code)) return *dtype_by_code;
  fail("the attribute '{}' is {}, expected the code of a supported element type", attribute, code);
}

std::size_t Node::get_axis(std::string_view attribute, std::size_t rank,
                           std::optional<std::int64_t> fallback) const {
  return normalize_axis(fallback ? get(attribute, *fallback) : get<std::int64_t>(attribute), rank);
}

Permutation Node::get_permutation(std::string_view attribute, std::size_t rank) const {
  Permutation reversal{std::vector<std::size_t>(rank)};
  std::iota(reversal.order.rbegin(), reversal.order.rend(), 0);
  if (!has(attribute)) return reversal;
  const auto axes = get<Ints>(attribute);
  Permutation permutation;
  for (const std::int64_t axis : axes) permutation.order.push_back(normalize_axis(axis, rank));
  if (!std::ranges::is_permutation(permutation.order, reversal.order)) {
    fail("the attribute '{}' is [{}], expected a permutation of {} axes", attribute,
         fmt::join(axes, ", "), rank);
  }
  return permutation;
}

const Graph& Node::get_graph(std::string_view attribute) const {
  const auto found = graphs.find(attribute);
  if (found == graphs.end()) fail("the graph attribute '{}' is missing", attribute);
  read_set->attributes.emplace(attribute);
  return found->second;
}

Values Node::get_inputs(std::size_t count) const {
  Values values;
  for (std::size_t index = 0; index < std::min(count, inputs.size()); ++index) {
    values.push_back(has_input(index) ? value(index) : Value());
  }
  return values;
}

Attributes Node::get_attributes(std::initializer_list<std::string_view> names) const {
  Attributes subset;
  for (const std::string_view attribute : names) {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) continue;
    read_set->attributes.emplace(attribute);
    subset.insert(*found);
  }
  return subset;
}

void Node::ignore_input(std::size_t index) const { read_set->inputs.insert(index); }

void Node::ignore_attributes(std::initializer_list<std::string_view> names) const {
  for (const std::string_view attribute : names) read_set->attributes.emplace(attribute);
}

}  // namespace lithe::ops
