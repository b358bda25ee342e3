// Operations on whole tensors, from which operators are composed.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/compiler/ops/axes.h"
#include "core/compiler/ops/node.h"

namespace lithe::ops {

using Scalars = const std::vector<Scalar>&;

// These throw unless `x` has such an element type. `role` names it in the message: "the indices".
Tensor require_float(Tensor x, std::string_view role = "the input");
Tensor require_integer(Tensor x, std::string_view role = "the input");
Tensor require_number(Tensor x, std::string_view role = "the input");
void require_same_dtype(Tensor a, Tensor b);
// Checks that `x` has `shape`, at compile time or at run time.
void require_shape(Tensor x, const Shape& shape, std::string_view role);
// Checks that `x` broadcasts to exactly `shape`.
void require_broadcastable(Tensor x, const Shape& shape);

// All inputs of `n`, which must be one or more tensors.
Values get_tensor_inputs(const Node& n);

// Applies `function` to each element, with NumPy broadcasting of the operands.
Tensor elementwise(const Values& operands, const std::function<Scalar(Scalars)>& function);
Tensor elementwise(Tensor x, const std::function<Scalar(Scalar)>& function);
Tensor elementwise(Tensor a, Tensor b, const std::function<Scalar(Scalar, Scalar)>& function);
// The same for a float tensor. `function` receives float32 in place of a low-precision type.
Tensor map_floats(Tensor x, const std::function<Scalar(Scalar)>& function);
Tensor cast(Tensor x, DType dtype);
// Casts a float to at least float32, so that intermediates are not rounded, or to float64 if that
// is `min_precision`. Other types are unchanged.
Tensor upcast(Tensor x, DType min_precision = DType::kF32);
Tensor add(Tensor a, Tensor b);
Tensor subtract(Tensor a, Tensor b);
Tensor multiply(Tensor a, Tensor b);
Tensor divide(Tensor a, Tensor b);
Tensor full(const Shape& shape, Scalar value);
// Truncates `number` to an extent. It is read at run time unless it is a compile-time value.
Sym to_extent(Scalar number);
// `extent` as a single atom, which hides its terms from simplification and keeps expressions that
// use it small. It must not be negative.
Sym make_opaque_extent(Sym extent);
// The length of range(start, end, step). Requires a nonzero `step`.
Sym count_steps(Sym start, Sym end, Sym step);
// The elements of a small constant, as doubles.
std::optional<std::vector<double>> get_known_numbers(Tensor x);

// Requires `x` to broadcast to exactly this shape.
Tensor broadcast_to(Tensor x, const Shape& shape);
Tensor transpose(Tensor x, const Permutation& order);
// Moves the axis `source` to the index `destination`, as numpy.moveaxis does.
Tensor move_axis(Tensor x, std::size_t source, std::size_t destination);
Tensor flip(Tensor x, std::size_t axis);
// `count` elements along `axis`, beginning at `start`. The range must be in bounds.
Tensor slice_axis(Tensor x, std::size_t axis, Sym start, Sym count);
// The slice at `index` along `axis`, with that axis removed.
Tensor select_index(Tensor x, std::size_t axis, Sym index);
Tensor unsqueeze(Tensor x, std::size_t axis);
Tensor concat(const Values& parts, std::size_t axis);

// Adds `before[k]` and `after[k]` elements on axis k. A negative count removes elements.
Tensor pad(Tensor x, const std::vector<Sym>& before, const std::vector<Sym>& after, Scalar fill);
// Reshapes `vector` to `rank`, with its elements on `axis` and extent 1 on all other axes.
Tensor align_to_axis(Tensor vector, std::size_t axis, std::size_t rank);
// Unpacks `count` elements of `bits` bits, low bits first, from the last axis of a uint8 tensor.
Tensor unpack_bits(Tensor bytes, int bits, Sym count);

// These reduce along `axes`, which keep extent 1.
Tensor reduce(ScalarOp combiner, Tensor x, const Axes& axes);
Tensor mean(Tensor x, const Axes& axes);
Tensor softmax(Tensor x, const Axes& axes);

}  // namespace lithe::ops
