// ONNX Runtime's GroupQueryAttention: attention over a KV cache in which each sequence of the batch
// has its own length.
#include <algorithm>
#include <cstdint>

#include "core/compiler/ops/heads.h"
#include "core/compiler/ops/table.h"
#include "core/compiler/ops/tensors.h"

namespace lithe::ops {
namespace {

enum Input : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,  // seqlens_k
  kTotalLength,
  kCosines,
  kSines,
  kPositionIds,
  kBias,
  kSink,
  kKeyScale,
  kValueScale,
  kQueryNormWeight,
  kKeyNormWeight,
  kQueryLengths,  // query_seqlens
};

// The token counts of one call. The tensors are int64, with one entry for each sequence.
struct Step {
  Sym total_length;      // an upper bound of `lengths`
  Sym is_first_prompt;   // if so, the cache is empty and the sequences may be right-padded
  Tensor lengths;        // the cached token count after the call
  Tensor valid_counts;   // the new token count without padding; null if there is no such input
  Tensor query_offsets;  // the position of the first query
  Tensor key_offsets;    // the position of the first new key
};

// `key_count` is `query_count`, or 0 for a layer that shares another layer's cache.
Step make_step(const Node& n, Sym batch, Sym query_count, Sym key_count) {
  const Sym total_length = require_extent(n.integer_input(kTotalLength));
  const Tensor lengths =
      elementwise(get_per_sequence_input(n, kLastPositions, batch), [&](Scalar last) {
        return checked(less_equal(0, last) & less(last, integer(total_length)), last + 1,
                       "an entry of seqlens_k is outside [0, total_sequence_length)");
      });
  if (n.has_input(kQueryLengths)) {
    require_equal(key_count, query_count,
                  "with query_seqlens, the key length is {}, expected the query length {}");
    const Tensor counts =
        elementwise(get_per_sequence_input(n, kQueryLengths, batch), [&](Scalar count) {
          return checked(less_equal(0, count) & less_equal(count, integer(query_count)), count,
                         "an entry of query_seqlens is outside [0, sequence_length]");
        });
    const Tensor offsets = subtract(lengths, counts);
    return {total_length, 0, lengths, counts, offsets, offsets};
  }
  const Sym is_first_prompt = equal(total_length, query_count);
  const auto get_offsets = [&](Sym starts_at_zero, Sym count) {
    return elementwise(lengths, [&](Scalar length) {
      const Scalar offset =
          select(integer(starts_at_zero, DType::kBool), 0, length - integer(count));
      return checked(less_equal(0, offset), offset,
                     "an entry of seqlens_k is less than sequence_length - 1");
    });
  };
  return {total_length,
          is_first_prompt,
          lengths,
          Tensor(),
          get_offsets(is_first_prompt, query_count),
          get_offsets(logical_and(is_first_prompt, less(0, key_count)), key_count)};
}

// The row of the rotary tables for each query, as [batch, token].
Tensor get_rotary_positions(const Node& n, const Step& step, const Shape& shape) {
  const Tensor ids = n.has_input(kPositionIds) ? n.input(kPositionIds, 2) : Tensor();
  if (ids) {
    const Sym is_complete =
        logical_and(equal(ids.shape()[0], shape[0]), less_equal(shape[1], ids.shape()[1]));
    const Sym has_offset = logical_and(step.is_first_prompt, less(0, count_elements(ids.shape())));
    require(logical_or(is_complete, has_offset),
            "position_ids has the shape [{}, {}], expected [{}, {}]", join({ids.shape(), shape}));
  }
  return map(shape, [&](Index i) {
    const Scalar token = integer(i[1]);
    // A first prompt reads only ids[0, 0], as the offset of all sequences.
    const Scalar position =
        ids ? guard(step.is_first_prompt, cast(ids[{0, 0}], DType::kI64) + token,
                    cast(ids[i], DType::kI64))
            : step.query_offsets[{i[0]}] + token;
    // The position of a padding token may be outside the tables.
    return step.valid_counts ? select(less(token, step.valid_counts[{i[0]}]), position, 0)
                             : position;
  });
}

Tensor rotate_tokens(const Node& n, Tensor x, Tensor positions) {
  positions = slice_axis(positions, 1, 0, x.shape()[2]);
  const Tensor cosines = apply_as(n, "Gather", {n.input(kCosines, 2), positions});
  const Tensor sines = apply_as(n, "Gather", {n.input(kSines, 2), positions});
  return apply_rotation(x, cosines, sines, n.get_flag("rotary_interleaved"));
}

// Applies RMS normalization to each head, if the node has the weights for it.
Tensor normalize_heads(const Node& n, Tensor x, Input weight, std::string_view epsilon_name) {
  const float epsilon = n.get(epsilon_name, n.get("qk_norm_epsilon", 1e-6F));
  if (!n.has_input(kQueryNormWeight) && !n.has_input(kKeyNormWeight)) return x;
  return cast(apply_as(n, "RMSNormalization", {x, n.input(weight, 1)}, {{"epsilon", epsilon}}),
              x.dtype());
}

// The symmetric quantization of the key cache or the value cache.
struct CacheQuantization {
  Tensor scale;              // broadcasts to the cache; null if the cache is not quantized
  DType dtype = DType::kI8;  // uint8 packs two 4-bit values, each biased by 8, low nibble first

  [[nodiscard]] Tensor quantize(Tensor x) const {
    if (!scale) return x;
    const Tensor values = elementwise(cast(x, DType::kF32), scale, [&](Scalar element, Scalar s) {
      // ONNX Runtime multiplies by the reciprocal, and treats a scale of 0 as 1.
      const Scalar scaled = element * select(equal(s, 0), 1, 1 / s);
      if (is_float(dtype)) return cast(clamp(scaled, -448, 448), dtype);
      if (dtype == DType::kI8) return cast(clamp(round(scaled), -128, 127), dtype);
      return cast(clamp(round(scaled), -8, 7) + 8, dtype);
    });
    if (dtype != DType::kU8) return values;
    const Sym head_size = x.shape()[3];
    return map(replace_at(x.shape(), 3, ceil_div(head_size, 2)), [&](Index i) {
      const Sym odd = 2 * i[3] + 1;
      const Scalar high = guard(less(odd, head_size), values[replace_at(i, 3, odd)], 8);
      return values[replace_at(i, 3, 2 * i[3])] | (high << 4);
    });
  }

  [[nodiscard]] Tensor dequantize(Tensor x, Sym head_size) const {
    if (!scale) return x;
    const bool is_packed = dtype == DType::kU8;
    return elementwise(is_packed ? unpack_bits(x, 4, head_size) : x, scale,
                       [&](Scalar value, Scalar s) {
                         return (cast(value, DType::kF32) - (is_packed ? 8 : 0)) * s;
                       });
  }
};

CacheQuantization get_quantization(const Node& n, Tensor tokens, Input past, Input scale_input,
                                   std::string_view type_name) {
  const std::string_view type = n.get_choice(type_name, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  const std::int64_t bit_width = n.get_int("kv_cache_bit_width", 0);
  if (type == "NONE") {
    n.ignore_input(scale_input);
    return {};
  }
  if (bit_width != 4 && bit_width != 8) {
    fail("the attribute 'kv_cache_bit_width' is {}, expected 4 or 8", bit_width);
  }
  const bool is_float8 = n.has_input(past) && n.input(past).dtype() == DType::kF8E4M3FN;
  const Shape shape =
      type == "PER_TENSOR" ? Shape() : Shape{tokens.shape()[1], 1, tokens.shape()[3]};
  return {cast(reshape(require_float(n.input(scale_input), "a cache scale"), shape), DType::kF32),
          bit_width == 4 ? DType::kU8
          : is_float8    ? DType::kF8E4M3FN
                         : DType::kI8};
}

// `length` rows: for each sequence, the first `offsets` rows of `past`, then the valid `tokens`,
// then zeros. `past` and `valid_counts` may be null.
Tensor append_tokens(Tensor past, Tensor tokens, Tensor offsets, Tensor valid_counts, Sym length) {
  const Sym capacity = past ? past.shape()[2] : 0;
  if (past) {
    require_same_dtype(past, tokens);
    require_shape(past, replace_at(tokens.shape(), 2, capacity), "the past");
  }
  const Sym token_count = tokens.shape()[2];
  const Scalar zero = literal(tokens.dtype(), 0);
  return map(replace_at(tokens.shape(), 2, length), [&](Index i) {
    const Sym token =
        i[2] - make_checked_index(offsets[{i[0]}], min(capacity, length - token_count) + 1);
    Scalar appended = tokens[replace_at(i, 2, token)];
    if (valid_counts) appended = select(less(integer(token), valid_counts[{i[0]}]), appended, zero);
    return guard(in_bounds(token, token_count), appended,
                 past ? guard(less(token, 0), past[i], zero) : zero);
  });
}

// With sliding_window_cache, the position of row 0 of a cache that has received `lengths` tokens.
// A full cache evicts capacity - window_size + 1 rows at once.
Tensor count_evicted_tokens(Tensor lengths, Sym capacity, std::int64_t window_size) {
  const Scalar stride = integer(capacity - window_size + 1);
  return elementwise(lengths, [&](Scalar length) {
    return (max(length - integer(capacity), 0) + stride - 1) / stride * stride;
  });
}

struct Cache {
  Tensor present;
  Tensor attended;
  Tensor first_positions;  // of row 0 of `attended` in each sequence; null for 0
};

Cache update_full_cache(Tensor past, Tensor tokens, const Step& step) {
  const Sym length = past ? max(step.total_length, past.shape()[2]) : step.total_length;
  const Tensor present = append_tokens(past, tokens, step.key_offsets, step.valid_counts, length);
  return {present, slice_axis(present, 2, 0, step.total_length), Tensor()};
}

// The queries may need rows that this step evicts, so they attend to a longer staging buffer.
Cache update_windowed_cache(Tensor past, Tensor tokens, const Step& step,
                            std::int64_t window_size) {
  const Sym capacity = past.shape()[2];
  require(less_equal(window_size, capacity),
          "the cache capacity is {}, expected at least local_window_size {}",
          {capacity, window_size});
  require(less(0, tokens.shape()[2]),
          "with sliding_window_cache, the key length is 0, expected at least 1");
  const Tensor old_first = count_evicted_tokens(step.key_offsets, capacity, window_size);
  const Tensor new_first = count_evicted_tokens(step.lengths, capacity, window_size);
  const Sym staged_length = capacity + tokens.shape()[2];
  const Tensor staged = append_tokens(past, tokens, subtract(step.key_offsets, old_first),
                                      step.valid_counts, staged_length);
  const Tensor shifts = subtract(new_first, old_first);
  const Tensor present = map(replace_at(staged.shape(), 2, capacity), [&](Index i) {
    const Sym row = i[2] + make_clamped_index(shifts[{i[0]}], staged_length + 1);
    return guard(less(row, staged_length), staged[replace_at(i, 2, row)],
                 literal(staged.dtype(), 0));
  });
  return {present, staged, old_first};
}

// -1 if attention is not local.
std::int64_t get_window_size(const Node& n) {
  const std::int64_t size = std::max<std::int64_t>(n.get_int("local_window_size", -1), -1);
  if (size >= 0 && !n.get_flag("causal", true)) {
    fail("the attribute 'local_window_size' is {}, expected -1 with causal = 0", size);
  }
  if (size < 1 && n.get_flag("sliding_window_cache")) {
    fail("the attribute 'local_window_size' is {}, expected at least 1 with sliding_window_cache",
         size);
  }
  return std::min(size, kMaxExtent);
}

Cache update_cache(const Node& n, const Step& step, Tensor tokens, Input past_input,
                   const CacheQuantization& quantization) {
  const bool is_windowed = n.get_flag("sliding_window_cache");
  const Tensor past = is_windowed || n.has_input(past_input) ? n.input(past_input, 4) : Tensor();
  const Tensor quantized = quantization.quantize(tokens);
  Cache cache = is_windowed ? update_windowed_cache(past, quantized, step, get_window_size(n))
                            : update_full_cache(past, quantized, step);
  cache.attended = quantization.dequantize(cache.attended, tokens.shape()[3]);
  return cache;
}

// Whether the query attends to the key, at an index of `scores`.
ElementFunction make_visibility(const Node& n, const Step& step, const Shape& scores,
                                Tensor first_positions) {
  const bool is_causal = n.get_flag("causal", true);
  const Tensor last_keys = map({scores[0], scores[2]}, [&](Index i) {
    // A padding query attends to the same keys as the last valid one, so no row is empty.
    Scalar last = step.lengths[{i[0]}] - 1;
    if (is_causal) last = min(step.query_offsets[{i[0]}] + integer(i[1]), last);
    return first_positions ? last - first_positions[{i[0]}] : last;
  });
  return [last_keys, window_size = get_window_size(n)](Index i) {
    const Scalar distance = last_keys[{i[0], i[2]}] - integer(i[3]);
    return window_size < 0 ? less_equal(0, distance)
                           : less_equal(0, distance) & less(distance, integer(window_size));
  };
}

// The bias is indexed by absolute key position, which differs from the row of a windowed cache.
Mask make_bias_mask(Tensor bias, const Step& step, const Shape& scores, Tensor first_positions) {
  if (!first_positions) return make_tensor_mask(bias, scores);
  const Shape absolute = replace_at(scores, 3, step.total_length);
  require_broadcastable(bias, absolute);
  const Shape shape = replace_at(scores, 1, bias.shape()[1] == 1 ? 1 : scores[1]);
  const Tensor columns = map(shape, [&](Index i) {
    const Sym position =
        make_clamped_index(first_positions[{i[0]}] + integer(i[3]), step.total_length);
    return bias[broadcast_index(replace_at(i, 3, position), absolute, bias.shape())];
  });
  return make_tensor_mask(columns, scores);
}

// The query, the key and the value, which may all be packed into the first input.
Values unpack_qkv(const Node& n) {
  const Sym head_count = n.get_positive("num_heads");
  const Sym kv_head_count = n.get_positive("kv_num_heads");
  if (n.has_input(kKey) || n.has_input(kValue)) {
    const Tensor query = split_heads(n.input(kQuery), head_count);
    const Tensor key = split_heads(n.input(kKey), kv_head_count);
    const Tensor value = split_heads(n.input(kValue), kv_head_count);
    const Shape& shape = query.shape();
    require_shape(key, {shape[0], kv_head_count, key.shape()[2], shape[3]}, "the keys");
    require_shape(value, replace_at(key.shape(), 3, value.shape()[3]), "the values");
    require(logical_or(equal(key.shape()[2], shape[2]), equal(key.shape()[2], 0)),
            "the key length is {}, expected 0 or the query length {}", {key.shape()[2], shape[2]});
    return {query, key, value};
  }
  const Tensor packed = split_heads(n.input(kQuery), head_count + 2 * kv_head_count);
  return {slice_axis(packed, 1, 0, head_count), slice_axis(packed, 1, head_count, kv_head_count),
          slice_axis(packed, 1, head_count + kv_head_count, kv_head_count)};
}

// Null if the node does not request it.
Tensor make_qk_output(const Node& n, const AttentionResult& result,
                      const ElementFunction& is_visible) {
  const std::int64_t mode = n.get_int("qk_output", 0);
  if (!n.has_output(3)) return {};
  if (mode != 1 && mode != 2) fail("the attribute 'qk_output' is {}, expected 1 or 2", mode);
  if (n.get_flag("sliding_window_cache")) {
    fail("the output output_qk cannot be combined with sliding_window_cache");
  }
  const auto get_visible_score = [&](Index i) {
    return select(is_visible(i), result.masked[i], 0);
  };
  return cast(mode == 1 ? map(result.masked.shape(), get_visible_score) : result.probabilities,
              result.output.dtype());
}

Values lower_group_query_attention(const Node& n) {
  const Values qkv = unpack_qkv(n);
  Tensor query = normalize_heads(n, qkv[0], kQueryNormWeight, "q_norm_epsilon");
  Tensor key = normalize_heads(n, qkv[1], kKeyNormWeight, "k_norm_epsilon");
  const Shape token_shape{query.shape()[0], query.shape()[2]};
  const Step step = make_step(n, token_shape[0], token_shape[1], key.shape()[2]);
  if (n.get_flag("do_rotary")) {
    const Tensor positions = get_rotary_positions(n, step, token_shape);
    query = rotate_tokens(n, query, positions);
    key = rotate_tokens(n, key, positions);
  } else {
    n.ignore_attributes({"rotary_interleaved"});
    for (const Input input : {kCosines, kSines, kPositionIds}) n.ignore_input(input);
  }
  const Cache keys = update_cache(n, step, key, kPastKey,
                                  get_quantization(n, key, kPastKey, kKeyScale, "k_quant_type"));
  const Cache values =
      update_cache(n, step, qkv[2], kPastValue,
                   get_quantization(n, qkv[2], kPastValue, kValueScale, "v_quant_type"));

  const Shape scores = get_score_shape(query, keys.attended);
  const ElementFunction is_visible = make_visibility(n, step, scores, keys.first_positions);
  AttentionParameters parameters{
      .scale = get_score_scale(n, query),
      .softcap = n.get_float("softcap", 0),
      .masks = {[&](Index i, Scalar score) { return mask_unless(is_visible(i), score); }},
      .sink = n.optional_input(kSink)};
  if (n.has_input(kBias)) {
    parameters.masks.push_back(
        make_bias_mask(n.input(kBias, 4), step, scores, keys.first_positions));
  }
  if (n.has_input(kBias) || get_window_size(n) == 0) parameters.masked_rows = MaskedRows::kZero;
  if (n.get_int("smooth_softmax", 0) == 1 && !parameters.sink) {
    parameters.sink = full({1}, literal(DType::kF32, 0));
  }
  const AttentionResult result =
      compute_attention(query, keys.attended, values.attended, parameters);
  return {merge_heads(result.output), keys.present, values.present,
          make_qk_output(n, result, is_visible)};
}

}  // namespace

OperatorList get_group_query_attention_operators() {
  return {{"GroupQueryAttention", 1, lower_group_query_attention, kMicrosoft}};
}

}  // namespace lithe::ops
