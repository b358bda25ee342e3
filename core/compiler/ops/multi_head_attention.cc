// ONNX Runtime's Attention and MultiHeadAttention, which share their masks and caches.
#include <cmath>
#include <limits>

#include "core/compiler/ops/functions.h"
#include "core/compiler/ops/heads.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

// The keys or the values of one step.
struct Cache {
  Tensor present;
  Tensor attended;  // the valid prefix of `present`
};

// Appends `tokens` to `past`, which may be null. With a `shared_length`, `past` is a fixed-size
// buffer with that many valid tokens, and the present has its shape.
Cache update_cache(Tensor past, Tensor tokens, std::optional<Sym> shared_length) {
  if (!past) return {tokens, tokens};
  if (!shared_length) {
    const Tensor present = concat({past, tokens}, 2);
    return {present, present};
  }
  const Sym token_count = tokens.shape()[2];
  const Sym capacity = past.shape()[2];
  const Sym total_length = *shared_length + token_count;
  require_same_dtype(past, tokens);
  require_shape(past, replace_at(tokens.shape(), 2, capacity), "the past");
  require(less_equal(total_length, capacity),
          "the total sequence length is {}, expected at most the cache capacity {}",
          {total_length, capacity});
  const Tensor present = map(replace_at(tokens.shape(), 2, capacity), [&](Index i) {
    const Sym token = i[2] - *shared_length;
    return guard(in_bounds(token, token_count), tokens[replace_at(i, 2, token)], past[i]);
  });
  return {present, slice_axis(present, 2, 0, total_length)};
}

// For a rank-1 `mask`, whether each key is valid, as [batch, 1, 1, key]. The mask starts with the
// end index of each sequence. It continues with the start indices, or with 2 * batch + 2 offsets
// that only GPU kernels use, or not at all.
Tensor expand_index_mask(Tensor mask, const Shape& scores) {
  const Sym batch = scores[0];
  const Sym size = mask.shape()[0];
  const Sym has_starts = equal(size, 2 * batch);
  require(logical_or(has_starts, logical_or(equal(size, batch), equal(size, 3 * batch + 2))),
          "the mask has {} entries, expected B, 2 * B or 3 * B + 2 for the batch size B = {}",
          {size, batch});
  return map({batch, 1, 1, scores[3]}, [&](Index i) {
    const Scalar start = guard(has_starts, mask[{batch + i[0]}], 0);
    return less_equal(start, integer(i[3])) & less(integer(i[3]), mask[{i[0]}]);
  });
}

// For a `mask` of flags, whether each key is valid, in a shape that broadcasts to `scores`.
Tensor expand_flag_mask(Tensor mask, const Shape& scores, Sym past_length) {
  if (mask.rank() == 4) {
    // [batch, 1, max_length, max_length], indexed by absolute positions.
    const Sym max_length = min(mask.shape()[2], mask.shape()[3]);
    const Sym total_length = max(past_length + scores[2], scores[3]);
    require(less_equal(total_length, max_length),
            "the total sequence length is {}, expected at most the mask size {}",
            {total_length, max_length});
    mask = slice_axis(slice_axis(mask, 2, past_length, scores[2]), 3, 0, scores[3]);
  } else {
    mask = unsqueeze(mask.rank() == 2 ? unsqueeze(mask, 1) : mask, 1);
  }
  return elementwise(mask, [](Scalar flag) { return less(0, flag); });
}

// `padding_input` is the index of the key padding mask. Input 5 is the attention bias.
AttentionResult compute_masked_attention(const Node& n, Tensor query, Tensor key, Tensor value,
                                         std::size_t padding_input, Sym past_length) {
  const Shape scores = get_score_shape(query, key);
  AttentionParameters parameters{.scale = get_score_scale(n, query)};
  const double filter_value = n.get_float("mask_filter_value", -10000);
  Mask padding = [](Index, Scalar score) { return score; };
  if (n.has_input(padding_input)) {
    const Tensor mask = cast(require_integer(n.input(padding_input), "the mask"), DType::kI64);
    const Tensor is_valid = mask.rank() == 1 ? expand_index_mask(mask, scores)
                                             : expand_flag_mask(mask, scores, past_length);
    const auto to_bias = [&](Scalar flag) {
      return select(flag, literal(DType::kF32, 0), filter_value);
    };
    padding = make_tensor_mask(elementwise(is_valid, to_bias), scores);
  }
  if (n.get_flag("unidirectional")) {
    // As in ONNX Runtime, a future key gets the lowest finite value in place of its padding bias,
    // and the last query attends to all keys, even if there are more new keys than queries.
    parameters.masks.emplace_back([=](Index i, Scalar score) {
      const Sym extra_key_count = max(scores[3] - past_length - scores[2], 0);
      const Sym last_key = past_length + i[2] + equal(i[2], scores[2] - 1) * extra_key_count;
      return score + select(integer(less_equal(i[3], last_key), DType::kBool),
                            padding(i, literal(score.dtype(), 0)),
                            std::numeric_limits<float>::lowest());
    });
  } else {
    parameters.masks.push_back(padding);
  }
  if (n.has_input(5)) parameters.masks.push_back(make_tensor_mask(n.input(5), scores));
  return compute_attention(query, key, value, parameters);
}

// GPT-NeoX's rotary embedding: pair p of the token at position t rotates by
// t / 10000^(2 p / rotary_size).
Tensor apply_neox_rotation(Tensor x, Sym rotary_size, Sym past_length) {
  const Tensor angles = map({1, x.shape()[2], require_extent(rotary_size / 2)}, [&](Index i) {
    const Scalar exponent = integer(2 * i[2], DType::kF64) / integer(rotary_size, DType::kF64);
    return integer(past_length + i[1], DType::kF64) * exp(exponent * -std::log(10000.0));
  });
  return apply_rotation(x, elementwise(angles, cosine), elementwise(angles, sine), false);
}

// The query, the key and the value, from Attention's merged projection.
Values project_qkv(const Node& n) {
  Tensor projected = apply_as(n, "MatMul", {n.input(0, 3), n.input(1, 2)});
  if (n.has_input(2)) projected = add(projected, n.input(2, 1));
  const Sym width = projected.shape()[2];
  const Shape sizes =
      n.has("qkv_hidden_sizes") ? to_shape(n.get<Ints>("qkv_hidden_sizes")) : Shape(3, width / 3);
  if (sizes.size() != 3) {
    fail("the attribute 'qkv_hidden_sizes' has {} entries, expected 3", sizes.size());
  }
  require_equal(sizes[0] + sizes[1] + sizes[2], width,
                "the sum of the hidden sizes is {}, expected the weights' column count {}");
  Values parts;
  Sym start = 0;
  for (const Sym size : sizes) {
    parts.push_back(split_heads(slice_axis(projected, 2, start, require_extent(size)),
                                n.get_positive("num_heads")));
    start = start + size;
  }
  return parts;
}

Values lower_projected_attention(const Node& n) {
  Values qkv = project_qkv(n);
  const Tensor past = n.has_input(4) ? n.input(4, 5) : Tensor();
  if (past) require_equal(past.shape()[0], 2, "axis 0 of the past has size {}, expected {}");
  std::optional<Sym> shared_length;
  if (n.get_flag("past_present_share_buffer") && past) {
    shared_length = require_extent(n.integer_input(6));
  } else {
    n.ignore_input(6);
  }
  const Sym past_length = shared_length.value_or(past ? past.shape()[3] : 0);
  const std::int64_t rotary_size = n.get_int("rotary_embedding_dim", 0);
  if (n.get_flag("do_rotary")) {
    for (Tensor& x : std::span(qkv).first(2)) {
      x = apply_neox_rotation(x, rotary_size == 0 ? x.shape()[3] : rotary_size, past_length);
    }
  }
  const Cache key = update_cache(past ? select_index(past, 0, 0) : past, qkv[1], shared_length);
  const Cache value = update_cache(past ? select_index(past, 0, 1) : past, qkv[2], shared_length);
  const Tensor output = merge_heads(
      compute_masked_attention(n, qkv[0], key.attended, value.attended, 3, past_length).output);
  if (!n.has_output(1)) return {output};
  return {output, concat({unsqueeze(key.present, 0), unsqueeze(value.present, 0)}, 0)};
}

// The query, the key and the value of MultiHeadAttention, which may be packed into 1 or 2 inputs.
Values unpack_qkv(const Node& n) {
  const Sym head_count = n.get_positive("num_heads");
  Values parts;
  Sym bias_start = 0;
  for (std::size_t input = 0; parts.size() < 3; ++input) {
    const Tensor x = n.input(input);
    const std::int64_t part_count = x.rank() == 5 ? 3 - input : 1;
    if (x.rank() == 5) {
      require_equal(x.shape()[3], part_count, "axis 3 of a packed input has size {}, expected {}");
    }
    for (std::int64_t k = 0; k < part_count; ++k) {
      Tensor part = x.rank() == 5   ? transpose(select_index(x, 3, k), {{0, 2, 1, 3}})
                    : x.rank() == 4 ? x
                                    : split_heads(x, head_count);
      // A rank-4 key or value already includes its bias.
      if (n.has_input(3) && x.rank() != 4) {
        const Tensor bias = n.input(3, 1);
        const Sym size = head_count * part.shape()[3];
        require(less_equal(bias_start + size, bias.shape()[0]),
                "the bias has {} entries, expected at least {}",
                {bias.shape()[0], bias_start + size});
        part = add(
            part, reshape(slice_axis(bias, 0, bias_start, size), {head_count, 1, part.shape()[3]}));
        bias_start = bias_start + size;
      }
      parts.push_back(part);
    }
  }
  return parts;
}

// For beam search: `indirection`, of shape [batch, beam, token], has the beam that stores each of
// the first `past_length` tokens of `x`, whose axis 0 is batch * beam.
Tensor gather_beams(Tensor x, Tensor indirection, Sym past_length) {
  const Shape& shape = require_integer(indirection, "cache_indirection").shape();
  const Sym beam_count = shape[1];
  require_equal(shape[0] * beam_count, x.shape()[0],
                "cache_indirection has {} sequences, expected {}");
  require(less_equal(past_length, shape[2]),
          "past_sequence_length is {}, expected at most the length {} of cache_indirection",
          {past_length, shape[2]});
  return map(x.shape(), [&](Index i) {
    const Sym batch = i[0] / beam_count;
    const Sym beam = make_checked_index(indirection[{batch, i[0] % beam_count, i[2]}], beam_count);
    return guard(less(i[2], past_length), x[replace_at(i, 0, batch * beam_count + beam)], x[i]);
  });
}

Values lower_multi_head_attention(const Node& n) {
  const Values qkv = unpack_qkv(n);
  const bool has_past = n.has_input(6) || n.has_input(7);
  std::optional<Sym> shared_length;
  if (!has_past) {
    // Without a past, as in cross attention, there is no cache for these to index.
    n.ignore_input(8);
    n.ignore_input(9);
  } else if (n.has_input(8)) {
    shared_length = require_extent(n.integer_input(8));
  }
  const Sym past_length = shared_length.value_or(has_past ? n.input(6, 4).shape()[2] : 0);
  const auto get_cache = [&](std::size_t past_input, Tensor tokens) {
    Cache cache = update_cache(has_past ? n.input(past_input, 4) : Tensor(), tokens, shared_length);
    if (shared_length && n.has_input(9)) {
      cache.attended = gather_beams(cache.attended, n.input(9, 3), past_length);
    }
    return cache;
  };
  const Cache key = get_cache(6, qkv[1]);
  const Cache value = get_cache(7, qkv[2]);
  const AttentionResult result =
      compute_masked_attention(n, qkv[0], key.attended, value.attended, 4, past_length);
  return {merge_heads(result.output), key.present, value.present,
          cast(result.masked, key.present.dtype())};
}

}  // namespace

OperatorList get_multi_head_attention_operators() {
  return {
      {"Attention", 1, lower_projected_attention, kMicrosoft},
      {"MultiHeadAttention", 1, lower_multi_head_attention, kMicrosoft},
  };
}

}  // namespace lithe::ops
