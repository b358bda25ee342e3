// Operators that generate a tensor from attributes or scalar inputs.
#include <cmath>

#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

template <class T>
Tensor make_constant(DType dtype, const std::vector<T>& elements, Ints shape) {
  if constexpr (std::is_same_v<T, std::string>) {
    return constant({dtype, std::move(shape), {}, elements});
  } else {
    return constant({dtype, std::move(shape), copy_bytes(std::as_bytes(std::span(elements)))});
  }
}

// Reads the scalar `attribute` or its plural form. Returns null if the node has neither.
template <class T>
Tensor find_constant_attribute(const Node& n, const std::string& attribute, DType dtype) {
  if (n.has(attribute)) return make_constant<T>(dtype, {n.get<T>(attribute)}, {});
  if (!n.has(attribute + "s")) return {};
  const auto elements = n.get<std::vector<T>>(attribute + "s");
  return make_constant(dtype, elements, {std::ssize(elements)});
}

Tensor lower_constant(const Node& n) {
  if (const Tensor x = find_constant_attribute<std::int64_t>(n, "value_int", DType::kI64)) return x;
  if (const Tensor x = find_constant_attribute<float>(n, "value_float", DType::kF32)) return x;
  if (const Tensor x = find_constant_attribute<std::string>(n, "value_string", DType::kString))
    return x;
  return constant(n.get<HostTensor>(n.has("sparse_value") ? "sparse_value" : "value"));
}

Tensor lower_constant_of_shape(const Node& n) {
  const Shape shape = n.shape_input(0);
  if (!n.has("value")) return full(shape, literal(DType::kF32, 0));
  return full(shape, reshape(constant(n.get<HostTensor>("value")), {})[{}]);
}

Tensor lower_range(const Node& n) {
  const DType dtype = require_number(n.input(0), "the bounds").dtype();
  require_same_dtype(n.input(0), n.input(1));
  require_same_dtype(n.input(0), n.input(2));
  // Floats are computed in float64, which satisfies every `stash_type`.
  n.ignore_attributes({"stash_type"});
  if (is_integer(dtype)) {
    const Sym start = n.integer_input(0);
    const Sym step = n.integer_input(2);
    const Sym limit = n.integer_input(1);
    if (!get_known_elements(n.input(0)) || !get_known_elements(n.input(1))) {
      // Halving the bounds keeps the check itself from overflowing.
      constexpr std::int64_t kMaxHalfDistance = std::int64_t{1} << 61;
      const Sym half = limit / 2 - start / 2;
      require(logical_and(less(-kMaxHalfDistance, half), less(half, kMaxHalfDistance)),
              "start {} and limit {} differ by 2^62 or more", {start, limit});
    }
    return map({count_steps(start, limit, step)},
               [&](Index i) { return integer(start + i[0] * step, dtype); });
  }
  const auto get_double = [&](std::size_t input) {
    return cast(n.scalar_input(input), DType::kF64);
  };
  const Scalar step =
      checked(~equal(get_double(2), 0), get_double(2), "the step is 0, expected a nonzero value");
  const Scalar steps = (get_double(1) - get_double(0)) / step;
  return map({to_extent(max(ceiling(steps), 0))}, [&](Index i) {
    return cast(mul_add(cast(integer(i[0]), DType::kF64), get_double(2), get_double(0)), dtype);
  });
}

Tensor lower_eye_like(const Node& n) {
  const Tensor x = n.input(0, 2);
  const DType dtype = n.get_dtype("dtype", x.dtype());
  if (dtype == DType::kString) fail("the result type is string, expected a numeric type or bool");
  return map(x.shape(), [&](Index i) {
    return cast(integer(equal(i[1] - i[0], n.get_int("k", 0)), DType::kBool), dtype);
  });
}

Tensor lower_one_hot(const Node& n) {
  const Tensor classes = cast(require_number(n.input(0), "the indices"), DType::kI64);
  require_number(n.input(1), "the depth");
  const Sym depth = to_extent(n.scalar_input(1));
  const Tensor values = n.input(2);
  require_shape(values, {2}, "the values");
  const std::size_t axis = n.get_axis("axis", classes.rank() + 1, -1);
  const Tensor class_indices = unsqueeze(classes, axis);
  return map(replace_at(class_indices.shape(), axis, depth), [&](Index i) {
    const Scalar class_index = class_indices[replace_at(i, axis, 0)];
    const Scalar wrapped = select(less(class_index, 0), class_index + integer(depth), class_index);
    return select(equal(wrapped, integer(i[axis])), values[{1}], values[{0}]);
  });
}

}  // namespace

OperatorList get_generation_operators() {
  return {
      {"Constant", 1, lower_constant}, {"ConstantOfShape", 9, lower_constant_of_shape},
      {"EyeLike", 9, lower_eye_like},  {"OneHot", 9, lower_one_hot},
      {"Range", 11, lower_range},
  };
}

}  // namespace lithe::ops
