// ONNX's Attention, and RotaryEmbedding in both domains.
#include <algorithm>
#include <array>

#include "core/compiler/ops/heads.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// `input` as [batch, head, token, feature]. A rank-3 input needs the attribute `head_count_name`.
Tensor get_head_input(const Node& n, std::size_t input, std::string_view head_count_name) {
  if (n.input(0).rank() == 3) return split_heads(n.input(input), n.get_positive(head_count_name));
  const Tensor x = n.input(input, 4);
  if (const std::int64_t head_count = n.get_int(head_count_name, 0); head_count != 0) {
    require_equal(
        x.shape()[1], head_count,
        fmt::format("input {} has {{}} heads, expected {{}} ({})", input, head_count_name));
  }
  return x;
}

Mask make_input_mask(const Node& n, const Shape& scores) {
  Tensor mask = n.input_of_rank_at_least(3, 1);
  if (n.version >= 24) {
    // Keys past the end of the mask are masked out.
    const Shape zeros(mask.rank(), 0);
    const Sym missing_count = require_extent(scores[3] - mask.shape().back());
    mask = pad(mask, zeros, replace_at(zeros, mask.rank() - 1, missing_count),
               identity(ScalarOp::kMax, mask.dtype()));
  }
  return make_tensor_mask(mask, scores);
}

// The maximum distance from a query to its keys on one side, if the attribute sets one.
std::optional<std::int64_t> get_window_size(const Node& n, std::string_view attribute) {
  const std::int64_t size = n.get_int(attribute, -1);
  if (size < -1) fail("the attribute '{}' is {}, expected at least -1", attribute, size);
  return size == -1 ? std::nullopt : std::optional(std::min(size, 2 * kMaxExtent));
}

void add_masks(const Node& n, const Shape& scores, AttentionParameters& parameters) {
  if (n.has_input(4) && n.has_input(6)) fail("nonpad_kv_seqlen cannot be combined with past_key");
  const Tensor lengths = n.has_input(6) ? get_per_sequence_input(n, 6, scores[0]) : Tensor();
  const Sym past_length = n.has_input(4) ? n.input(4).shape()[2] : 0;
  // The query's position among the keys, plus `distance`.
  const auto get_position = [=](Index i, std::int64_t distance) {
    return lengths ? lengths[{i[0]}] + integer(i[2] - scores[2] + distance)
                   : integer(past_length + i[2] + distance);
  };
  const std::optional<std::int64_t> left = get_window_size(n, "left_window_size");
  std::optional<std::int64_t> right = get_window_size(n, "right_window_size");
  if (n.get_flag("is_causal")) right = 0;

  std::vector<Mask>& masks = parameters.masks;
  if (n.has_input(3)) masks.push_back(make_input_mask(n, scores));
  if (left) {
    masks.emplace_back([=](Index i, Scalar score) {
      return mask_unless(less_equal(get_position(i, -*left), integer(i[3])), score);
    });
  }
  if (right) {
    masks.emplace_back([=](Index i, Scalar score) {
      return mask_unless(less_equal(integer(i[3]), get_position(i, *right)), score);
    });
  }
  if (lengths) {
    masks.emplace_back([=](Index i, Scalar score) {
      return mask_unless(less(integer(i[3]), lengths[{i[0]}]), score);
    });
  }
  // Without these, every query attends to key 0.
  if (n.has_input(3) || left || lengths) parameters.masked_rows = MaskedRows::kZero;
}

Values lower_attention(const Node& n) {
  const Tensor query = get_head_input(n, 0, "q_num_heads");
  Tensor key = get_head_input(n, 1, "kv_num_heads");
  Tensor value = get_head_input(n, 2, "kv_num_heads");
  if (n.has_input(4) || n.has_input(5)) {
    key = concat({n.input(4, 4), key}, 2);
    value = concat({n.input(5, 4), value}, 2);
  }
  // Unlike in ONNX Runtime's operators, a scale of 0 does not select the default.
  AttentionParameters parameters{
      .scale = n.has("scale") ? Scalar(n.get<float>("scale")) : get_score_scale(n, query),
      .softcap = n.get_float("softcap", 0),
      .softmax_dtype = n.get_dtype("softmax_precision", DType::kF32)};
  add_masks(n, get_score_shape(query, key), parameters);
  const AttentionResult result = compute_attention(query, key, value, parameters);
  const std::array stages{result.scaled, result.capped, result.masked, result.probabilities};
  const std::int64_t stage = n.get_int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) {
    fail("the attribute 'qk_matmul_output_mode' is {}, expected 0 to 3", stage);
  }
  return {n.input(0).rank() == 3 ? merge_heads(result.output) : result.output, key, value,
          cast(stages[stage], query.dtype())};
}

// The cosine or sine table at `input`, as [batch, token, pair]. If `positions` is null, the input
// has that shape already.
Tensor get_rotary_table(const Node& n, std::size_t input, Tensor positions) {
  const Tensor table =
      positions ? apply_as(n, "Gather", {n.input(input, 2), positions}) : n.input(input, 3);
  const Sym rotary_size = n.get_int("rotary_embedding_dim", 0);
  if (rotary_size == 0) return table;
  require(less_equal(rotary_size / 2, table.shape().back()),
          "rotary_embedding_dim is {}, expected at most twice the table width {}",
          {rotary_size, table.shape().back()});
  return slice_axis(table, table.rank() - 1, 0, require_extent(rotary_size / 2));
}

Tensor lower_rotary_embedding(const Node& n) {
  const bool is_standard = n.domain.empty();
  const std::size_t cosine_input = is_standard ? 1 : 2;
  const bool is_merged = require_float(n.input(0)).rank() == 3;
  const bool has_head_count = n.get_int("num_heads", 0) != 0;
  Tensor x = is_merged ? n.input(0) : n.input(0, 4);
  if (is_merged) {
    const Sym rotary_size = 2 * n.input_of_rank_at_least(cosine_input, 2).shape().back();
    x = split_heads(x, has_head_count ? n.get_positive("num_heads") : x.shape()[2] / rotary_size);
  }
  Tensor positions = is_standard ? n.optional_input(3) : n.input(1);
  if (!is_standard && positions.rank() < 2) {
    const Scalar offset = cast(n.scalar_input(1), DType::kI64);
    positions = map({1, x.shape()[2]}, [&](Index i) { return offset + integer(i[1]); });
  }
  const Tensor cosines = get_rotary_table(n, cosine_input, positions);
  const Tensor sines = get_rotary_table(n, cosine_input + 1, positions);
  const Tensor y = apply_rotation(x, cosines, sines, n.get_flag("interleaved"));
  return is_merged ? merge_heads(y) : y;
}

}  // namespace

OperatorList get_attention_operators() {
  return {
      {"Attention", 23, lower_attention},
      {"RotaryEmbedding", 23, lower_rotary_embedding},
      {"RotaryEmbedding", 1, lower_rotary_embedding, kMicrosoft},
  };
}

}  // namespace lithe::ops
