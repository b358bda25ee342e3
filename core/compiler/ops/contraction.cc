#include "core/compiler/ops/contraction.h"

#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

Tensor lower_matmul(const Node& n) { return matmul(n.input(0), n.input(1)); }

Tensor lower_gemm(const Node& n) {
  const auto get_operand = [&](std::size_t index, std::string_view transpose_attribute) {
    const Tensor x = n.input(index, 2);
    return n.get_flag(transpose_attribute) ? transpose(x, {{1, 0}}) : x;
  };
  const auto apply_scale = [&](Scalar x, std::string_view attribute) {
    const double value = n.get_float(attribute, 1);
    if (is_float(x.dtype()) || value == 1) return x * value;
    return cast(cast(x, DType::kF64) * value, x.dtype());
  };
  const Tensor result = matmul(get_operand(0, "transA"), get_operand(1, "transB"));
  if (n.get_float("beta", 1) == 0 || !n.has_input(2)) {
    n.ignore_input(2);
    return elementwise(result, [&](Scalar x) { return apply_scale(x, "alpha"); });
  }
  return elementwise(result, broadcast_to(n.input(2), result.shape()), [&](Scalar x, Scalar c) {
    return apply_scale(x, "alpha") + apply_scale(c, "beta");
  });
}

}  // namespace

Tensor matmul(Tensor a, Tensor b) {
  require_same_dtype(require_number(a), b);
  if (a.rank() == 0 || b.rank() == 0) fail("an operand has rank 0, expected at least 1");
  // Each operand has batch axes, M or N (absent for a vector), and K.
  const std::size_t a_batch_rank = a.rank() - std::min<std::size_t>(a.rank(), 2);
  const std::size_t b_batch_rank = b.rank() - std::min<std::size_t>(b.rank(), 2);
  const Shape a_batch = slice(a.shape(), 0, a_batch_rank);
  const Shape b_batch = slice(b.shape(), 0, b_batch_rank);
  const Shape rows = slice(a.shape(), a_batch_rank, a.rank() - 1);
  const Shape columns = slice(b.shape(), b_batch_rank + 1, b.rank());
  const Sym checked_k =
      require_equal(a.shape().back(), b.shape()[b_batch_rank],
                    "the lhs has {} columns and the rhs has {} rows, expected the same count");
  // A dynamic K is taken from the lhs, so that the attention pass can prove that a preceding
  // softmax covers all of K.
  const Sym k_extent = checked_k.constant() ? checked_k : a.shape().back();
  const Shape batch = broadcast_shapes(a_batch, b_batch);

  return map(join({batch, rows, columns}), [&](Index i) {
    const Indices batch_index = slice(i, 0, batch.size());
    const Indices row = slice(i, batch.size(), batch.size() + rows.size());
    const Indices column = slice(i, batch.size() + rows.size(), i.size());
    return contract(
        {k_extent},
        [&](Index k) { return a[join({broadcast_index(batch_index, batch, a_batch), row, k})]; },
        [&](Index k) {
          return b[join({broadcast_index(batch_index, batch, b_batch), k, column})];
        });
  });
}

OperatorList get_contraction_operators() {
  return {
      {"Gemm", 7, lower_gemm},
      {"MatMul", 1, lower_matmul},
  };
}

}  // namespace lithe::ops
