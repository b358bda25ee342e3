// Sequences and optionals. If a sequence's elements are known at compile time, these operators
// forward them and generate no code.
#include <algorithm>

#include "core/compiler/ir/control.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// A split into at most this many parts is unrolled, so that each part fuses with its consumers.
constexpr std::int64_t kMaxUnrolledPartCount = 64;

Value get_sequence_input(const Node& n) {
  const Value x = n.value(0);
  if (x.type().kind != TypeKind::kSequence) {
    fail("the input has type {}, expected a sequence", to_string(x.type()));
  }
  return x;
}

// Maps an `index` that may be negative to [0, limit), in a sequence of `count` elements.
Sym normalize_index(Sym index, Sym count, Sym limit) {
  const Sym normalized = index + less(index, 0) * count;
  require(in_bounds(normalized, limit), "position {} is out of range for a sequence of length {}",
          {index, count});
  return normalized;
}

Value append_element(Value sequence, Value element) {
  return splice(sequence, length(sequence), 0, {element});
}

Value lower_sequence_empty(const Node& n) {
  return make_container(TypeKind::kSequence, {}, n.get_dtype("dtype", DType::kF32));
}

Value lower_sequence_construct(const Node& n) {
  Values elements;
  for (std::size_t i = 0; i < n.inputs.size(); ++i) elements.push_back(n.value(i));
  return make_container(TypeKind::kSequence, std::move(elements));
}

Value lower_sequence_length(const Node& n) { return integers({length(get_sequence_input(n))}, {}); }

Value lower_sequence_at(const Node& n) {
  const Sym count = length(get_sequence_input(n));
  return field(n.value(0), normalize_index(n.integer_input(1), count, count));
}

Value lower_sequence_insert(const Node& n) {
  if (!n.has_input(2)) return append_element(get_sequence_input(n), n.value(1));
  const Sym count = length(get_sequence_input(n));
  return splice(n.value(0), normalize_index(n.integer_input(2), count, count + 1), 0, {n.value(1)});
}

Value lower_sequence_erase(const Node& n) {
  const Sym count = length(get_sequence_input(n));
  const Sym index = n.has_input(1) ? n.integer_input(1) : -1;
  return splice(n.value(0), normalize_index(index, count, count), 1, {});
}

Values lower_sequence_map(const Node& n) {
  const Sym count = length(get_sequence_input(n));
  const auto is_sequence = [](Value x) { return x.type().kind == TypeKind::kSequence; };
  for (std::size_t i = 1; i < n.inputs.size(); ++i) {
    if (!is_sequence(n.value(i))) continue;
    require_equal(count, length(n.value(i)),
                  "the sequences have lengths {} and {}, expected the same length");
  }
  const Values empty(n.outputs.size(), make_container(TypeKind::kSequence, {}));
  return loop({.trip_count = count, .state = empty}, [&](Sym iteration, Values outputs) {
    Values arguments = n.inputs;
    for (Value& x : arguments) x = is_sequence(x) ? field(x, iteration) : x;
    const Values results = n.get_graph("body").import(arguments);
    if (results.size() != outputs.size()) {
      fail("the body returns {} values, expected {} (one for each output)", results.size(),
           outputs.size());
    }
    std::ranges::transform(outputs, results, outputs.begin(), append_element);
    return outputs;
  });
}

// Splits `x` along `axis` into `count` consecutive parts, whose sizes `get_part_size` returns.
Value split_into_sequence(Tensor x, std::size_t axis, Sym count, bool keep_axis,
                          const std::function<Sym(Sym part, Sym start)>& get_part_size) {
  const Sym extent = x.shape()[axis];
  const auto add_part = [&](Value parts, Sym part, Sym& start) {
    const Sym size = require_extent(get_part_size(part, start));
    require(less_equal(size, extent - start), "the sum of the split sizes exceeds the axis size {}",
            {extent});
    const Tensor part_tensor =
        keep_axis ? slice_axis(x, axis, start, size) : select_index(x, axis, start);
    start = start + size;
    return append_element(parts, part_tensor);
  };
  Value parts = make_container(TypeKind::kSequence, {}, x.dtype());
  Sym end = 0;
  if (count.constant() && count.offset() <= kMaxUnrolledPartCount) {
    for (std::int64_t part = 0; part < count.offset(); ++part) parts = add_part(parts, part, end);
  } else {
    const Values final_state = loop({.trip_count = count, .state = {parts, integers({0}, {})}},
                                    [&](Sym part, const Values& state) {
                                      Sym start = read_elements(state[1])[0];
                                      const Value extended = add_part(state[0], part, start);
                                      return Values{extended, integers({start}, {})};
                                    });
    parts = final_state[0];
    end = read_elements(final_state[1])[0];
  }
  require_equal(end, extent, "the sum of the split sizes is {}, expected the axis size {}");
  return parts;
}

Value lower_split_to_sequence(const Node& n) {
  const Tensor x = n.input(0);
  const std::size_t axis = n.get_axis("axis", x.rank(), 0);
  const Sym extent = x.shape()[axis];
  const bool keeps_axis = n.get_flag("keepdims", true);
  if (!n.has_input(1) || n.input(1).rank() == 0) {
    const Sym size = n.has_input(1) ? n.integer_input(1) : 1;
    // The specification ignores `keepdims` if there is a `split`. PyTorch exports unbind as
    // split = 1 with keepdims = 0, and relies on ONNX Runtime, which removes the axis.
    if (size == 1 || (!keeps_axis && !size.constant())) {
      require(equal(size, 1), "the split size is {}, expected 1 with keepdims = 0", {size});
      return split_into_sequence(x, axis, extent, keeps_axis, [](Sym, Sym) { return Sym(1); });
    }
    require(less(0, size), "the split size is {}, expected at least 1", {size});
    return split_into_sequence(x, axis, ceil_div(extent, size), true,
                               [&](Sym, Sym start) { return min(size, extent - start); });
  }
  const Tensor sizes = n.input(1, 1);
  return split_into_sequence(x, axis, sizes.shape()[0], true, [&](Sym part, Sym) {
    return read_elements(select_index(sizes, 0, part))[0];
  });
}

Value lower_concat_from_sequence(const Node& n) {
  const Value sequence = get_sequence_input(n);
  const bool new_axis = n.get_flag("new_axis");
  const auto prepare_element = [&](Value x) {
    if (!x.is_tensor())
      fail("the sequence elements have type {}, expected tensors", to_string(x.type()));
    return new_axis ? unsqueeze(x, n.get_axis("axis", x.rank() + 1)) : x;
  };
  const Sym count = length(sequence);
  require(less(0, count), "the sequence is empty, expected at least 1 element");
  if (std::optional<Values> parts = get_known_fields(sequence)) {
    std::ranges::transform(*parts, parts->begin(), prepare_element);
    return concat(*parts, n.get_axis("axis", parts->front().rank()));
  }
  // The loop concatenates along axis 0, so `axis` is swapped with axis 0 and back.
  const auto swap_axes = [&](Tensor x) {
    Permutation order;
    for (std::size_t axis = 0; axis < x.rank(); ++axis) order.order.push_back(axis);
    std::swap(order.order[n.get_axis("axis", x.rank())], order.order[0]);
    return transpose(x, order);
  };
  return swap_axes(loop({.trip_count = count}, [&](Sym iteration, const Values&) {
    return Values{swap_axes(prepare_element(field(sequence, iteration)))};
  })[0]);
}

Value lower_optional(const Node& n) {
  // Only an empty optional needs `type`.
  n.ignore_attributes({"type"});
  if (n.has_input(0)) return make_container(TypeKind::kOptional, {n.value(0)});
  const auto declared = n.types.find("type");
  return make_container(TypeKind::kOptional, {},
                        declared == n.types.end() ? DType::kF32 : declared->second.dtype);
}

// These two also accept a non-optional value, which counts as present.
Value lower_optional_has_element(const Node& n) {
  const bool is_optional = n.has_input(0) && n.value(0).type().kind == TypeKind::kOptional;
  return integers({is_optional ? less(0, length(n.value(0))) : Sym(n.has_input(0) ? 1 : 0)}, {},
                  DType::kBool);
}

Value lower_optional_get_element(const Node& n) {
  const Value x = n.value(0);
  if (x.type().kind != TypeKind::kOptional) return x;
  require(less(0, length(x)), "the optional is empty");
  return field(x, 0);
}

}  // namespace

OperatorList get_container_operators() {
  return {
      {"ConcatFromSequence", 11, lower_concat_from_sequence},
      {"Optional", 15, lower_optional},
      {"OptionalGetElement", 15, lower_optional_get_element},
      {"OptionalHasElement", 15, lower_optional_has_element},
      {"SequenceAt", 11, lower_sequence_at},
      {"SequenceConstruct", 11, lower_sequence_construct},
      {"SequenceEmpty", 11, lower_sequence_empty},
      {"SequenceErase", 11, lower_sequence_erase},
      {"SequenceInsert", 11, lower_sequence_insert},
      {"SequenceLength", 11, lower_sequence_length},
      {"SequenceMap", 17, lower_sequence_map},
      {"SplitToSequence", 11, lower_split_to_sequence},
  };
}

}  // namespace lithe::ops
