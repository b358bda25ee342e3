"""Attention options that need more than a direct comparison with ONNX Runtime."""

import numpy as np
import pytest
from core.compiler.ops.attention_cases import (
    LEFT_PADDING,
    NORMALIZED_GQA,
    PADDED_CHUNK,
    PROJECTION,
    SHARED_BUFFER,
    make_gqa_case,
    make_mha_case,
    make_onnx_case,
)
from core.compiler.ops.single_node import (
    I32,
    I64,
    as_input,
    build_model,
    get_feed,
    make_case,
    make_input,
    run_lithe,
    run_onnxruntime,
)
from numpy.testing import assert_allclose, assert_array_equal

import lithe

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("node", "values", "opset"),
    [
        make_onnx_case(4, 4, LEFT_PADDING, is_causal=1),
        make_onnx_case(
            4, 6, make_input(4, 6), None, None, as_input(I64([5, 2])), left_window_size=1
        ),
        make_mha_case(4, 5, None, as_input(I32([5, 3])), unidirectional=1),
        make_gqa_case(3, 2, [5], attention_bias=make_input(1, 1, 3, 5)),
        make_gqa_case(3, 4, [9], sliding_window_cache=1, local_window_size=3),
    ],
)
def test_masked_attention_is_fused(node, values, opset, cli, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(build_model(node, values, opset, dynamic=False))
    output = tmp_path / "m.lithe"
    printed = cli("compile", path, "-o", output, "--target", "host", "--print-after", "attention")
    assert "%attention" in printed.stdout


def test_only_fully_masked_rows_hide_a_nan():
    node, values, opset = make_onnx_case(4, 4, LEFT_PADDING, is_causal=1).values
    values["in0"][0, 0] = np.nan
    (y,) = run_lithe(node, values, opset)
    assert_array_equal(y[0, 0, :2], 0)
    assert np.isnan(y[0, 0, 2:]).all()


def test_padded_chunk_matches_onnxruntime_on_its_valid_rows():
    y, *caches = run_lithe(*PADDED_CHUNK.values)
    expected_y, *expected_caches = run_onnxruntime(*PADDED_CHUNK.values)
    assert np.isfinite(y).all()
    for sequence, (valid_count, length) in enumerate([(2, 4), (0, 2), (3, 6)]):
        assert_allclose(y[sequence, :valid_count], expected_y[sequence, :valid_count], atol=1e-5)
        for cache, expected in zip(caches, expected_caches, strict=True):
            assert_allclose(cache[sequence, :, :length], expected[sequence, :, :length], atol=1e-5)


def test_windowed_cache_matches_onnxruntime_over_many_steps():
    capacity, window_size = 6, 4
    parameters = {"sliding_window_cache": 1, "local_window_size": window_size}
    compiled = lithe.jit(
        build_model(*make_gqa_case(1, capacity, [1], **parameters).values, dynamic=True)
    )
    length = 0
    for token_count in (2, 1, 3, 1, 1, 8, 1, 1, 2):
        length += token_count
        node, values, opset = make_gqa_case(token_count, capacity, [length], **parameters).values
        y, key, value = compiled.run(get_feed(values)).values()
        expected_y, expected_key, expected_value = run_onnxruntime(node, values, opset)
        # ONNX Runtime leaves the rows after these uninitialized.
        row_count = length
        while row_count > capacity:
            row_count -= capacity - window_size + 1
        assert_allclose(y, expected_y, atol=1e-5)
        assert_array_equal(key[:, :, :row_count], expected_key[:, :, :row_count])
        assert_array_equal(value[:, :, :row_count], expected_value[:, :, :row_count])
        parameters |= {"past_key": as_input(key), "past_value": as_input(value)}


def test_qk_norm_precedes_the_rotation():
    values = NORMALIZED_GQA.values[1]

    def normalize(x, weight, epsilon):
        heads = x.reshape(2, 3, -1, 16)
        rms = np.sqrt(np.mean(heads**2, -1, keepdims=True) + epsilon)
        return (heads / rms * weight).reshape(x.shape)

    reference = make_gqa_case(
        *(3, 0, [3, 3]),
        do_rotary=1,
        query=normalize(values["in0"], values["in14"], 0.5),
        key=normalize(values["in1"], values["in15"], 0.25),
        value=values["in2"],
    )
    outputs = run_lithe(*NORMALIZED_GQA.values), run_onnxruntime(*reference.values)
    for actual, expected in zip(*outputs, strict=True):
        assert_allclose(actual, expected, atol=1e-5)


def test_shared_buffer_and_rank_4_mask_equal_a_causal_step():
    past = SHARED_BUFFER.values[1]["in4"]
    inputs = *PROJECTION, None, past[..., :3, :]
    reference = make_case("ms.Attention", *inputs, outputs="yp", num_heads=2, unidirectional=1)
    y, present = run_lithe(*SHARED_BUFFER.values)
    expected_y, expected_present = run_onnxruntime(*reference.values)
    assert_allclose(y, expected_y, atol=1e-5)
    assert_allclose(present[..., :8, :], expected_present, atol=1e-5)
    assert_array_equal(present[..., 8:, :], past[..., 8:, :])


def test_do_rotary_equals_a_separate_rotary_embedding():
    x, weights, bias = PROJECTION
    query, key, value = (as_input(part.copy()) for part in np.split(x @ weights + bias, 3, -1))
    angles = np.float32(np.arange(5)[:, None] / 10000 ** (np.arange(0, 4, 2) / 4))

    def rotate(tokens):
        inputs = tokens, as_input(I64([0])), np.cos(angles), np.sin(angles)
        case = make_case("ms.RotaryEmbedding", *inputs, num_heads=2, rotary_embedding_dim=4)
        return as_input(run_onnxruntime(*case.values)[0])

    reference = make_case("ms.MultiHeadAttention", rotate(query), rotate(key), value, num_heads=2)
    case = make_case("ms.Attention", *PROJECTION, num_heads=2, do_rotary=1, rotary_embedding_dim=4)
    assert_allclose(run_lithe(*case.values)[0], run_onnxruntime(*reference.values)[0], atol=1e-5)
