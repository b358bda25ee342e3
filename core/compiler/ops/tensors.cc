#include "core/compiler/ops/tensors.h"

#include "core/compiler/ir/low_precision.h"

namespace lithe::ops {
namespace {

// Enough for any list of per-axis parameters.
constexpr std::int64_t kMaxKnownNumberCount = 2 * kMaxRank;

constexpr std::size_t kMaxOffsetTermCount = 4;

Tensor require_kind(Tensor x, bool has_kind, std::string_view role, std::string_view kind) {
  if (!has_kind) fail("the element type of {} is {}, expected {}", role, get_name(x.dtype()), kind);
  return x;
}

// Loads the element at `i` from the part that contains it, by binary search. Part k begins at
// `starts[k]` on `axis`.
Scalar load_from_parts(std::span<const Tensor> parts, std::span<const Sym> starts, std::size_t axis,
                       Index i) {
  if (parts.size() == 1) return parts[0][replace_at(i, axis, i[axis] - starts[0])];
  const std::size_t half = parts.size() / 2;
  const Scalar from_first_half = load_from_parts(parts.first(half), starts.first(half), axis, i);
  const Scalar from_second_half =
      load_from_parts(parts.subspan(half), starts.subspan(half), axis, i);
  return guard(less(i[axis], starts[half]), from_first_half, from_second_half);
}

}  // namespace

Tensor require_float(Tensor x, std::string_view role) {
  return require_kind(x, is_float(x.dtype()), role, "a float type");
}

Tensor require_integer(Tensor x, std::string_view role) {
  return require_kind(x, is_integer(x.dtype()), role, "an integer type");
}

Tensor require_number(Tensor x, std::string_view role) {
  return require_kind(x, is_float(x.dtype()) || is_integer(x.dtype()), role, "a numeric type");
}

void require_same_dtype(Tensor a, Tensor b) {
  if (a.dtype() != b.dtype()) {
    fail("the inputs have element types {} and {}, expected the same type", get_name(a.dtype()),
         get_name(b.dtype()));
  }
}

void require_shape(Tensor x, const Shape& shape, std::string_view role) {
  if (x.rank() != shape.size())
    fail("the rank of {} is {}, expected {}", role, x.rank(), shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require_equal(x.shape()[axis], shape[axis],
                  fmt::format("axis {} of {} has size {{}}, expected {{}}", axis, role));
  }
}

Values get_tensor_inputs(const Node& n) {
  Values inputs{n.input(0)};
  for (std::size_t k = 1; k < n.inputs.size(); ++k) inputs.push_back(n.input(k));
  return inputs;
}

Tensor elementwise(const Values& operands, const std::function<Scalar(Scalars)>& function) {
  Shape shape;
  for (const Tensor x : operands) shape = broadcast_shapes(shape, x.shape());
  return map(shape, [&](Index i) {
    std::vector<Scalar> elements;
    for (const Tensor x : operands) elements.push_back(x[broadcast_index(i, shape, x.shape())]);
    return function(elements);
  });
}

Tensor elementwise(Tensor x, const std::function<Scalar(Scalar)>& function) {
  return map(x.shape(), [&](Index i) { return function(x[i]); });
}

Tensor elementwise(Tensor a, Tensor b, const std::function<Scalar(Scalar, Scalar)>& function) {
  return elementwise({a, b}, [&](Scalars s) { return function(s[0], s[1]); });
}

Tensor map_floats(Tensor x, const std::function<Scalar(Scalar)>& function) {
  return elementwise(require_float(x), [&](Scalar element) {
    return cast(function(cast(element, get_compute_type(x.dtype()))), x.dtype());
  });
}

Tensor cast(Tensor x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kString || dtype == DType::kString) {
    fail("cannot convert {} to {}", get_name(x.dtype()), get_name(dtype));
  }
  return elementwise(x, [&](Scalar element) { return cast(element, dtype); });
}

Tensor upcast(Tensor x, DType min_precision) {
  if (!is_float(x.dtype())) return x;
  return cast(x, min_precision == DType::kF64 ? min_precision : get_compute_type(x.dtype()));
}

Tensor add(Tensor a, Tensor b) {
  require_same_dtype(a, b);
  return elementwise(a, b, std::plus());
}

Tensor subtract(Tensor a, Tensor b) {
  require_same_dtype(a, b);
  return elementwise(a, b, std::minus());
}

Tensor multiply(Tensor a, Tensor b) {
  require_same_dtype(a, b);
  return elementwise(a, b, std::multiplies());
}

Tensor divide(Tensor a, Tensor b) {
  require_same_dtype(a, b);
  return elementwise(a, b, std::divides());
}

Tensor full(const Shape& shape, Scalar value) {
  return map(shape, [&](Index) { return value; });
}

Sym to_extent(Scalar number) {
  return require_extent(read_elements(full({}, cast(number, DType::kI64)))[0]);
}

Sym make_opaque_extent(Sym extent) {
  return intern({.kind = AtomKind::kMax, .operands = {extent, 0}, .range = {0, kMaxExtent}});
}

Sym count_steps(Sym start, Sym end, Sym step) {
  require(logical_not(equal(step, 0)), "the step is 0, expected a nonzero value");
  const Sym distance = select(less(0, step), end - start, start - end);
  return require_extent(ceil_div(max(distance, 0), max(step, -step)));
}

std::optional<std::vector<double>> get_known_numbers(Tensor x) {
  const std::optional<std::int64_t> count = count_elements(x.shape()).constant();
  if (!count || *count > kMaxKnownNumberCount || x.dtype() == DType::kString) return std::nullopt;
  std::vector<double> numbers;
  for (std::int64_t k = 0; k < *count; ++k) {
    const std::optional<double> number = cast(x[unflatten(k, x.shape())], DType::kF64).number();
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

void require_broadcastable(Tensor x, const Shape& shape) {
  if (x.rank() > shape.size()) fail("cannot broadcast rank {} to rank {}", x.rank(), shape.size());
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    const Sym from = x.shape()[axis];
    const Sym to = shape[shape.size() - x.rank() + axis];
    require(logical_or(equal(from, 1), equal(from, to)), "cannot broadcast size {} to {}",
            {from, to});
  }
}

Tensor broadcast_to(Tensor x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require_broadcastable(x, shape);
  return map(shape, [&](Index i) { return x[broadcast_index(i, shape, x.shape())]; });
}

Tensor transpose(Tensor x, const Permutation& order) {
  return map(order.apply(x.shape()), [&](Index i) { return x[order.apply_inverse(i)]; });
}

Tensor move_axis(Tensor x, std::size_t source, std::size_t destination) {
  Permutation permutation;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    if (axis != source) permutation.order.push_back(axis);
  }
  permutation.order.insert(permutation.order.begin() + destination, source);
  return transpose(x, permutation);
}

Tensor flip(Tensor x, std::size_t axis) {
  return map(x.shape(),
             [&](Index i) { return x[replace_at(i, axis, x.shape()[axis] - 1 - i[axis])]; });
}

Tensor slice_axis(Tensor x, std::size_t axis, Sym start, Sym count) {
  if (start == 0 && count == x.shape()[axis]) return x;
  return map(replace_at(x.shape(), axis, count),
             [&](Index i) { return x[replace_at(i, axis, i[axis] + start)]; });
}

Tensor select_index(Tensor x, std::size_t axis, Sym index) {
  return map(Axes::make_single(axis, x.rank()).remove(x.shape()), [&](Index i) {
    return x[join({slice(i, 0, axis), {index}, slice(i, axis, i.size())})];
  });
}

Tensor unsqueeze(Tensor x, std::size_t axis) {
  return reshape(x, Axes::make_single(axis, x.rank() + 1).insert(x.shape()));
}

Tensor concat(const Values& parts, std::size_t axis) {
  Shape shape = replace_at(parts[0].shape(), axis, 0);
  Values nonempty_parts;
  std::vector<Sym> starts;
  for (const Tensor part : parts) {
    require_same_dtype(parts[0], part);
    if (part.rank() != shape.size()) {
      fail("the inputs have ranks {} and {}, expected the same rank", shape.size(), part.rank());
    }
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other == axis) continue;
      shape[other] = require_equal(
          shape[other], part.shape()[other],
          fmt::format("the inputs have sizes {{}} and {{}} on axis {}, expected the same size",
                      other));
    }
    if (part.shape()[axis] == 0) continue;
    nonempty_parts.push_back(part);
    starts.push_back(shape[axis]);
    shape[axis] = shape[axis] + part.shape()[axis];
    // Otherwise the k-th start has k terms, and the kernel's size is quadratic in the part count.
    if (shape[axis].terms().size() > kMaxOffsetTermCount)
      shape[axis] = make_opaque_extent(shape[axis]);
  }
  if (nonempty_parts.size() <= 1) return nonempty_parts.empty() ? parts[0] : nonempty_parts[0];
  // Concatenating in groups bounds the size of each kernel.
  constexpr std::ptrdiff_t kMaxPartCount = 64;
  if (std::ssize(nonempty_parts) > kMaxPartCount) {
    Values groups;
    for (auto first = nonempty_parts.begin(); first != nonempty_parts.end();) {
      const auto last = std::ranges::next(first, kMaxPartCount, nonempty_parts.end());
      groups.push_back(concat({first, last}, axis));
      first = last;
    }
    return concat(groups, axis);
  }
  return map(shape, [&](Index i) { return load_from_parts(nonempty_parts, starts, axis, i); });
}

Tensor pad(Tensor x, const std::vector<Sym>& before, const std::vector<Sym>& after, Scalar fill) {
  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = require_extent(shape[axis] + before[axis] + after[axis]);
  }
  return map(shape, [&](Index i) {
    Indices source = i;
    Sym is_inside = 1;
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
      source[axis] = i[axis] - before[axis];
      if (before[axis] != 0) is_inside = logical_and(is_inside, less_equal(0, source[axis]));
      if (after[axis] != 0) is_inside = logical_and(is_inside, less(source[axis], x.shape()[axis]));
    }
    return guard(is_inside, x[source], fill);
  });
}

Tensor align_to_axis(Tensor vector, std::size_t axis, std::size_t rank) {
  return reshape(vector, replace_at(Shape(rank, 1), axis, count_elements(vector.shape())));
}

Tensor unpack_bits(Tensor bytes, int bits, Sym count) {
  const std::size_t last = bytes.rank() - 1;
  const int per_byte = 8 / bits;
  return map(replace_at(bytes.shape(), last, count), [&](Index i) {
    const Scalar byte = bytes[replace_at(i, last, i[last] / per_byte)];
    if (per_byte == 1) return byte;
    return (byte >> integer(i[last] % per_byte * bits, DType::kU8)) & ((1 << bits) - 1);
  });
}

Tensor reduce(ScalarOp combiner, Tensor x, const Axes& axes) {
  if (axes.size() == 0) return x;
  const Shape extents = axes.isolate(x.shape());
  return map(axes.collapse(x.shape()), [&](Index i) {
    return reduce(combiner, extents, [&](Index r) {
      // On each axis, one of `i` and `r` is a loop index and the other is 0.
      Indices source = i;
      for (std::size_t axis = 0; axis < source.size(); ++axis)
        source[axis] = source[axis] + r[axis];
      return x[source];
    });
  });
}

Tensor mean(Tensor x, const Axes& axes) {
  const Sym count = count_elements(axes.isolate(x.shape()));
  return elementwise(reduce(ScalarOp::kAdd, upcast(x), axes), [&](Scalar sum) {
    return cast(sum / cast(integer(count), sum.dtype()), x.dtype());
  });
}

// passes/attention.cc matches exactly this sequence of operations.
Tensor softmax(Tensor x, const Axes& axes) {
  const Tensor upcast_x = upcast(x);
  const Tensor shifted = subtract(upcast_x, reduce(ScalarOp::kMax, upcast_x, axes));
  const Tensor exponentials = elementwise(shifted, ir::exp);
  // The sum is at least 1, so its reciprocal is safe.
  const Tensor scale =
      elementwise(reduce(ScalarOp::kAdd, exponentials, axes), [](Scalar sum) { return 1 / sum; });
  return cast(multiply(exponentials, scale), x.dtype());
}

}  // namespace lithe::ops
