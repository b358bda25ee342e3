#include "core/compiler/ops/heads.h"

#include <limits>

#include "core/compiler/ops/contraction.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Scalar apply_masks(const std::vector<Mask>& masks, Index i, Scalar score) {
  for (const Mask& mask : masks) score = mask(i, score);
  return score;
}

// The maximum over the keys of the masks alone. It has extent 1 on each axis of `scores` that the
// masks do not depend on, so a mask that all heads share is reduced once.
Tensor reduce_masks(const std::vector<Mask>& masks, const Shape& scores, DType dtype) {
  const auto get_bias = [&](Index i) { return apply_masks(masks, i, literal(dtype, 0)); };
  const Indices indices = make_indices(scores);
  const Scalar bias = get_bias(indices);
  Shape shape(scores.size(), 1);
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!indices[axis].constant() && bias.depends_on(indices[axis])) shape[axis] = scores[axis];
  }
  const auto reduce_row = [&](Index i) {
    return reduce(ScalarOp::kMax, {scores[3]},
                  [&](Index k) { return get_bias(replace_at(i, 3, k[0])); });
  };
  // Materializing it leaves its consumer elementwise, to fuse as the attention's epilogue.
  return map(shape, reduce_row, Layout::kFixed);
}

}  // namespace

Tensor split_heads(Tensor x, Sym head_count) {
  if (x.rank() != 3) fail("an input has rank {}, expected 3", x.rank());
  const Shape& s = x.shape();
  require(equal(s[2] % head_count, 0),
          "the hidden size is {}, expected a multiple of the head count {}", {s[2], head_count});
  const Sym head_size = s[2] / head_count;
  return map({s[0], head_count, s[1], head_size},
             [&](Index i) { return x[{i[0], i[2], i[1] * head_size + i[3]}]; });
}

Tensor merge_heads(Tensor x) {
  const Shape& s = x.shape();
  return reshape(transpose(x, {{0, 2, 1, 3}}), {s[0], s[2], s[1] * s[3]});
}

Tensor repeat_heads(Tensor x, Sym head_count) {
  const Sym kv_head_count = x.shape()[1];
  if (kv_head_count == head_count) return x;
  require(logical_and(less(0, kv_head_count), equal(head_count % kv_head_count, 0)),
          "the query head count is {}, expected a multiple of the key and value head count {}",
          {head_count, kv_head_count});
  return map(replace_at(x.shape(), 1, head_count),
             [&](Index i) { return x[replace_at(i, 1, i[1] / (head_count / kv_head_count))]; });
}

Scalar get_score_scale(const Node& n, Tensor query) {
  const DType dtype = query.dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  const double scale = n.get_float("scale", 0);
  return scale != 0 ? literal(dtype, scale) : 1 / sqrt(integer(query.shape()[3], dtype));
}

Tensor get_per_sequence_input(const Node& n, std::size_t input, Sym batch) {
  return cast(reshape(require_integer(n.input(input), "the lengths"), {batch}), DType::kI64);
}

Tensor apply_rotation(Tensor x, Tensor cosines, Tensor sines, bool interleaved) {
  if (cosines.rank() != 3) fail("the cosine table has rank {}, expected 3", cosines.rank());
  const Sym pair_count = cosines.shape()[2];
  require(less_equal(2 * pair_count, x.shape()[3]),
          "the rotary dimension is {}, expected at most the head size {}",
          {2 * pair_count, x.shape()[3]});
  const Shape table{x.shape()[0], x.shape()[2], pair_count};
  cosines = broadcast_to(cast(cosines, x.dtype()), table);
  sines = broadcast_to(cast(sines, x.dtype()), table);
  return map(x.shape(), [&](Index i) {
    const Sym feature = i[3];
    const auto rotate_pair = [&](Sym pair, Sym partner, double sign) {
      const Indices angle{i[0], i[2], pair};
      return x[i] * cosines[angle] + x[replace_at(i, 3, partner)] * sines[angle] * sign;
    };
    const Scalar rotated =
        interleaved
            ? guard(equal(feature % 2, 0), rotate_pair(feature / 2, feature + 1, -1),
                    rotate_pair(feature / 2, feature - 1, 1))
            : guard(less(feature, pair_count), rotate_pair(feature, feature + pair_count, -1),
                    rotate_pair(feature - pair_count, feature - pair_count, 1));
    return guard(less(feature, 2 * pair_count), rotated, x[i]);
  });
}

Scalar mask_unless(Scalar condition, Scalar score) {
  // The specification adds the mask, so a NaN score propagates through it.
  return score + select(condition, literal(score.dtype(), 0), -kInfinity);
}

Mask make_tensor_mask(Tensor mask, const Shape& scores) {
  const bool is_bool = mask.dtype() == DType::kBool;
  require_broadcastable(is_bool ? mask : require_number(mask, "the mask"), scores);
  return [=](Index i, Scalar score) {
    const Scalar element = mask[broadcast_index(i, scores, mask.shape())];
    return is_bool ? mask_unless(element, score) : score + cast(element, score.dtype());
  };
}

Shape get_score_shape(Tensor query, Tensor key) {
  return replace_at(query.shape(), 3, key.shape()[2]);
}

AttentionResult compute_attention(Tensor query, Tensor key, Tensor value,
                                  const AttentionParameters& parameters) {
  const DType dtype = require_float(query).dtype();
  query = upcast(query);
  const Shape scores = get_score_shape(query, key);
  // The keys and the values take the query's extents, so that the matmuls do not broadcast.
  const auto align = [&](Tensor x, Sym head_size, std::string_view role) {
    const Shape shape{scores[0], scores[1], scores[3], head_size};
    x = repeat_heads(cast(x, query.dtype()), scores[1]);
    require_shape(x, shape, role);
    return map(shape, [&](Index i) { return x[i]; });
  };
  key = align(key, query.shape()[3], "the keys");
  value = align(value, value.shape()[3], "the values");

  const Tensor scaled = elementwise(matmul(query, transpose(key, {{0, 1, 3, 2}})),
                                    [&](Scalar score) { return score * parameters.scale; });
  const double cap = parameters.softcap;
  const Tensor capped =
      cap > 0 ? elementwise(scaled, [&](Scalar score) { return tanh(score / cap) * cap; }) : scaled;
  const Tensor masked =
      map(scores, [&](Index i) { return apply_masks(parameters.masks, i, capped[i]); });
  Tensor logits = upcast(masked, parameters.softmax_dtype);
  if (parameters.sink) {
    const Tensor column = align_to_axis(cast(parameters.sink, logits.dtype()), 1, 4);
    logits = concat({logits, broadcast_to(column, replace_at(scores, 3, 1))}, 3);
  }
  Tensor probabilities =
      cast(slice_axis(softmax(logits, Axes::make_single(3, 4)), 3, 0, scores[3]), query.dtype());
  Tensor output = matmul(probabilities, value);
  if (parameters.masked_rows == MaskedRows::kZero) {
    // Selecting after the second matmul preserves the pattern that the attention pass fuses.
    const Tensor max_bias = reduce_masks(parameters.masks, scores, query.dtype());
    const auto zero_if_masked = [](Scalar x, Scalar bias) {
      return select(equal(bias, -kInfinity), 0, x);
    };
    output = elementwise(output, max_bias, zero_if_masked);
    probabilities = elementwise(probabilities, max_bias, zero_if_masked);
  }
  return {cast(output, dtype), scaled, capped, masked, probabilities};
}

}  // namespace lithe::ops
