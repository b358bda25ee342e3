// The primitives that operators are written in. Each appends to the current block.
//
// An operator need not avoid intermediate tensors: a Map that only moves or combines elements is
// fused into its consumers, and small results of constants and shapes are folded immediately.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/compiler/ir/module.h"
#include "core/compiler/ir/shape.h"

namespace lithe::ir {

using ElementFunction = std::function<Scalar(Index)>;

// During its lifetime, new statements are appended to `block`.
class BlockScope {
 public:
  explicit BlockScope(Block& block);
  ~BlockScope();
  BlockScope(const BlockScope&) = delete;
  BlockScope& operator=(const BlockScope&) = delete;
};

// During its lifetime, new statements and their run-time errors name this node, such as "Conv
// 'stem'".
class OriginScope {
 public:
  explicit OriginScope(std::string origin);
  ~OriginScope();
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;

 private:
  std::string outer_;
};

Type make_tensor_type(DType dtype, const Shape& shape);
// A parameter. A tensor's absent extents become its own kDimension atoms.
Value make_value(Type type);
// Appends a statement, with results as from `make_value`.
Statement& append(Operation operation, std::span<const Type> results);

Tensor constant(HostTensor tensor);
// A tensor of known elements. The run fails if one is out of range for `dtype`.
Tensor integers(std::vector<Sym> elements, const Shape& shape, DType dtype = DType::kI64);

Tensor map(const Shape& shape, const ElementFunction& element, Layout layout = Layout::kAny);
// Combines `term` over every index of `extents` with kAdd, kMul, kMin or kMax. Use it as a Map's
// body, or wrap it only in arithmetic: the passes decide where to fuse it.
Scalar reduce(ScalarOp combiner, const Shape& extents, const ElementFunction& term);
// The sum of `lhs * rhs` over `k_extents`, on a GEMM microkernel. Both operands are plain elements
// of tensors, possibly cast. The Map's last axis should index only `rhs`.
Scalar contract(const Shape& k_extents, const ElementFunction& lhs, const ElementFunction& rhs);
// Fails the run unless the number of elements stays the same.
Tensor reshape(Tensor x, const Shape& shape);
Tensor prefix(ScalarOp combiner, Tensor x, std::size_t axis);
// `base`, with updates[i] replacing or combining with the element at get_target(i), in order.
Tensor scatter(Tensor base, Tensor updates, const std::function<Indices(Index)>& get_target,
               std::optional<ScalarOp> combiner);

// Fails at compile time if `condition` is constant 0, else checks it at run time. Each `{}` in
// `message` is replaced by an argument, and the current node's name is prepended.
void require(Sym condition, std::string_view message, std::vector<Sym> arguments = {});
// Escapes text for use in such a message.
std::string escape_braces(std::string_view text);
// Requires two extents to be equal, and returns the simpler one. The message has two `{}`.
Sym require_equal(Sym a, Sym b, std::string_view message);
// Requires a number to be a valid extent, and returns it in a form that is known to be one.
Sym require_extent(Sym value);
// Requires the shapes to broadcast together, as in NumPy.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// The elements of an integer or bool tensor of static shape, if constants and shapes determine
// them.
std::optional<std::vector<Sym>> get_known_elements(Tensor x);
// The same, with a symbol that is read at run time for each unknown element. Fails if the shape is
// not static.
std::vector<Sym> read_elements(Tensor x);

}  // namespace lithe::ir
