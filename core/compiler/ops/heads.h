// The steps that attention operators share, on tensors of shape [batch, head, token, feature].
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/compiler/ops/node.h"

namespace lithe::ops {

// These convert from and to the shape [batch, token, head * feature].
Tensor split_heads(Tensor x, Sym head_count);
Tensor merge_heads(Tensor x);
// Repeats each head of `x`, so that the result has `head_count` heads.
Tensor repeat_heads(Tensor x, Sym head_count);
// The node's `scale`, or 1 / sqrt(feature count) if that is absent or 0.
Scalar get_score_scale(const Node& n, Tensor query);
// The integer `input`, which has one entry for each of `batch` sequences, as int64.
Tensor get_per_sequence_input(const Node& n, std::size_t input, Sym batch);

// Rotates pairs of the leading features. The tables broadcast to [batch, token, pair].
Tensor apply_rotation(Tensor x, Tensor cosines, Tensor sines, bool interleaved);

// Maps the score at [batch, head, query, key] to the masked score.
using Mask = std::function<Scalar(Index, Scalar score)>;
// Adds -inf to `score` unless `condition` is true.
Scalar mask_unless(Scalar condition, Scalar score);
// `mask` broadcasts to `scores`. It is added, or, if it is bool, masks out the keys where it is
// false.
Mask make_tensor_mask(Tensor mask, const Shape& scores);

Shape get_score_shape(Tensor query, Tensor key);

// The result for a query whose masks are -inf for every key.
enum class MaskedRows : std::uint8_t {
  kNaN,   // as a plain softmax; also for masks that cannot produce such a row
  kZero,  // costs a reduction over the masks
};

struct AttentionParameters {
  Scalar scale;
  double softcap = 0;  // disabled unless positive
  std::vector<Mask> masks;
  MaskedRows masked_rows = MaskedRows::kNaN;
  // Null, or an extra logit for each head that enters only the softmax's denominator.
  Tensor sink;
  DType softmax_dtype = DType::kF32;  // a lower bound on the precision
};

struct AttentionResult {
  Tensor output;
  // The scores after each step.
  Tensor scaled;
  Tensor capped;
  Tensor masked;
  Tensor probabilities;
};

AttentionResult compute_attention(Tensor query, Tensor key, Tensor value,
                                  const AttentionParameters& parameters);

}  // namespace lithe::ops
