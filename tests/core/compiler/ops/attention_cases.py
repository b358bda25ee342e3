"""Attention operators in configurations that ONNX's node cases omit."""

import numpy as np
from core.compiler.ops.single_node import (
    I8,
    I32,
    I64,
    U8,
    as_input,
    make_case,
    make_input,
    make_integers,
    make_scales,
    make_weights,
)

PADDING = as_input(I32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]))
PROJECTION = make_input(2, 5, 12), make_weights(12, 48) / 3, make_weights(48)
ANGLES = np.cos(make_weights(16, 8)), np.sin(make_weights(16, 8))
GQA_INPUTS = [
    *("query", "key", "value", "past_key", "past_value", "seqlens_k", "total_sequence_length"),
    *("cos_cache", "sin_cache", "position_ids", "attention_bias", "head_sink", "k_scale"),
    *("v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"),
]


def make_gqa_case(token_count, capacity, lengths, packed=False, outputs="ykv", **parameters):
    """`lengths` has each sequence's token count after the step. `parameters` has the attributes,
    and replaces inputs by name."""
    batch = len(lengths)
    inputs = {
        "query": make_input(batch, token_count, 128 if packed else 64),
        "key": None if packed else make_input(batch, token_count, 32),
        "value": None if packed else make_input(batch, token_count, 32),
        "past_key": make_input(batch, 2, capacity, 16),
        "past_value": make_input(batch, 2, capacity, 16),
        "seqlens_k": as_input(I32(lengths) - 1),
        "total_sequence_length": as_input(I32(max(lengths))),
    }
    if parameters.get("do_rotary"):
        inputs |= {"cos_cache": ANGLES[0], "sin_cache": ANGLES[1]}
    values = [parameters.pop(name, inputs.get(name)) for name in GQA_INPUTS]
    while values[-1] is None:
        values.pop()
    attributes = parameters | {"num_heads": 4, "kv_num_heads": 2}
    return make_case("ms.GroupQueryAttention", *values, outputs=outputs, **attributes)


def make_quantized_gqa_case(bit_width, quant_type):
    dtype, row_bytes, scale_factor = (I8, 16, 1) if bit_width == 8 else (U8, 8, 16)
    scale_shape = (1,) if quant_type == "PER_TENSOR" else (1, 2, 1, 16)
    return make_gqa_case(
        *(1, 5, [4, 5]),
        past_key=as_input(make_integers(dtype, 2, 2, 5, row_bytes)),
        past_value=as_input(make_integers(dtype, 2, 2, 5, row_bytes)),
        k_scale=make_scales(*scale_shape) * scale_factor,
        v_scale=make_scales(*scale_shape) * scale_factor,
        k_quant_type=quant_type,
        v_quant_type=quant_type,
        kv_cache_bit_width=bit_width,
    )


def make_mha_case(query_count, key_count, *other_inputs, **attributes):
    qkv = make_input(2, query_count, 8), make_input(2, key_count, 8), make_input(2, key_count, 8)
    return make_case("ms.MultiHeadAttention", *qkv, *other_inputs, num_heads=2, **attributes)


def make_masked_row_bias(*shape):
    bias = make_weights(*shape)
    bias[..., 1, :] = -np.inf
    return as_input(bias)


def make_onnx_case(query_count, key_count, *other_inputs, **attributes):
    qkv = make_input(2, 4, query_count, 8), *(make_input(2, 2, key_count, 8) for _ in "kv")
    return make_case("Attention", *qkv, *other_inputs, opset=25, **attributes)


LEFT_PADDING = as_input(np.arange(4) >= np.reshape([2, 0], (2, 1, 1, 1)) + np.zeros((4, 1)))
SHARED_PAST = make_input(2, 2, 6, 4), make_input(2, 2, 6, 4), as_input(I32([3]))

ATTENTION = [
    make_onnx_case(4, 4, LEFT_PADDING, is_causal=1),
    make_onnx_case(3, 5, make_masked_row_bias(2, 4, 3, 5), outputs="y--q", qk_matmul_output_mode=3),
    make_onnx_case(3, 6, None, None, None, as_input(I64([5, 2])), is_causal=1),
    make_onnx_case(6, 3, left_window_size=1, right_window_size=1),
    make_case("ms.Attention", *PROJECTION, PADDING, num_heads=2),
    make_case(
        "ms.Attention",
        *PROJECTION,
        as_input(I32([5, 2])),
        num_heads=4,
        qkv_hidden_sizes=[12, 12, 24],
    ),
    make_case(
        "ms.Attention",
        *(*PROJECTION, as_input(I32([5, 4, 0, 2])), None, make_input(1, 2, 5, 5)),
        num_heads=2,
        scale=0.2,
    ),
    make_case(
        "ms.Attention",
        *(*PROJECTION, None, make_input(2, 2, 2, 3, 8)),
        outputs="yp",
        num_heads=2,
        unidirectional=1,
    ),
    make_case(
        "ms.MultiHeadAttention",
        *(make_input(2, 3, 8), make_input(2, 5, 8), make_input(2, 5, 12)),
        *(make_weights(28), PADDING),
        num_heads=2,
    ),
    make_case(
        "ms.MultiHeadAttention",
        *(make_input(2, 3, 8), make_input(2, 2, 5, 4), make_input(2, 2, 5, 4)),
        num_heads=2,
    ),
    make_mha_case(
        *(3, 3, None, None, make_input(2, 2, 3, 7), make_input(2, 2, 4, 4), make_input(2, 2, 4, 4)),
        outputs="ykv",
        unidirectional=1,
    ),
    make_mha_case(1, 5, unidirectional=1),
    make_mha_case(3, 5, None, PADDING, unidirectional=1, mask_filter_value=-2.0),
    make_mha_case(3, 5, None, as_input(I32([4, 2, 0, 3, 6, 0, 5, 10]))),
    make_mha_case(2, 2, None, None, None, *SHARED_PAST, outputs="ykv", unidirectional=1),
    make_mha_case(
        *(1, 1, None, None, None, *SHARED_PAST),
        as_input(I32([[[1, 0, 1, 0, 0, 0], [0, 0, 1, 1, 0, 0]]])),
        outputs="ykv",
    ),
    make_gqa_case(5, 0, [5, 2], outputs="ykvq", qk_output=1, local_window_size=2),
    make_gqa_case(1, 6, [7, 3], packed=True, do_rotary=1, outputs="ykvq", qk_output=2),
    make_gqa_case(5, 0, [5, 5], do_rotary=1, rotary_interleaved=1, local_window_size=2),
    make_gqa_case(1, 6, [7, 7], softcap=2.0, smooth_softmax=1),
    make_gqa_case(4, 0, [4, 3], causal=0, head_sink=make_weights(4)),
    make_gqa_case(3, 0, [3, 3], do_rotary=1, position_ids=as_input(I64([[4, 9, 2], [7, 7, 7]]))),
    make_gqa_case(3, 2, [5], attention_bias=make_masked_row_bias(1, 1, 3, 5)),
    make_gqa_case(3, 2, [5], attention_bias=make_input(1, 4, 3, 5), softcap=3.0),
    make_gqa_case(2, 5, [4], key=make_input(1, 0, 32), value=make_input(1, 0, 32), do_rotary=1),
    make_gqa_case(
        *(6, 4, [13]),
        sliding_window_cache=1,
        local_window_size=4,
        do_rotary=1,
        attention_bias=make_input(1, 4, 6, 13),
    ),
    make_quantized_gqa_case(8, "PER_TENSOR"),
    make_quantized_gqa_case(4, "PER_CHANNEL"),
    make_case("ms.RotaryEmbedding", make_input(2, 3, 32), as_input(I64([4])), *ANGLES),
    make_case(
        "ms.RotaryEmbedding",
        *(make_input(2, 2, 3, 16), as_input(I64([[0, 1, 2], [7, 3, 9]])), *ANGLES),
        interleaved=1,
    ),
    make_case(
        "ms.RotaryEmbedding",
        *(make_input(1, 3, 48), as_input(I64([[0, 1, 2]])), *ANGLES),
        num_heads=2,
        rotary_embedding_dim=16,
    ),
]

# ONNX Runtime leaves part of their outputs uninitialized, or has no CPU kernel for them.
PADDED_CHUNK = make_gqa_case(3, 8, [4, 2, 6], do_rotary=1, query_seqlens=as_input(I32([2, 0, 3])))
NORMALIZED_GQA = make_gqa_case(
    *(3, 0, [3, 3]),
    do_rotary=1,
    q_norm_weight=make_weights(16),
    k_norm_weight=make_weights(16),
    qk_norm_epsilon=0.5,
    k_norm_epsilon=0.25,
)
SHARED_BUFFER = make_case(
    "ms.Attention",
    *PROJECTION,
    as_input(np.tril(np.ones((2, 1, 9, 9), I32))),
    *(make_input(2, 2, 2, 9, 8), None, as_input(I32([3]))),
    outputs="yp",
    num_heads=2,
    past_present_share_buffer=1,
)
