"""Differential tests against ONNX Runtime, and the exactness of integer contractions."""

import platform

import numpy as np
import pytest
from core.compiler.ops.single_node import (
    I8,
    I32,
    U8,
    F,
    as_input,
    build_model,
    make_case,
    make_integers,
    run_lithe,
    run_onnxruntime,
)
from onnx import numpy_helper

import lithe
from core.compiler.ops import operator_cases
from onnx_text import parse_graph


@pytest.mark.parametrize(
    "dynamic", [pytest.param(False, marks=pytest.mark.slow), True], ids=["static", "dynamic"]
)
@pytest.mark.parametrize(("node", "values", "opset"), operator_cases.ALL)
def test_matches_onnxruntime(node, values, opset, dynamic):
    outputs = run_lithe(node, values, opset, dynamic), run_onnxruntime(node, values, opset)
    for actual, expected in zip(*outputs, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        # Clamped infinities would make the tolerance meaningless.
        scale = (
            abs(expected[abs(expected) < 1e30]).max(initial=0) if expected.dtype.kind == "f" else 0
        )
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * scale)


@pytest.mark.parametrize("weight_type", [U8, I8])
@pytest.mark.parametrize("input_type", [U8, I8])
@pytest.mark.parametrize(
    ("rows", "k_extent", "radius"),
    [(7, 301, 128), (7, 300, 128), (7, 300, 65), (7, 300, 64), (1, 300, 64)],
)
def test_integer_contractions_are_exact(input_type, weight_type, rows, k_extent, radius):
    # x86 uses vpmaddubsw for weights within 64 of the midpoint. It would saturate on larger ones.
    midpoint = np.iinfo(weight_type).min + 128
    low, high = midpoint - radius, midpoint + min(radius, 127)
    a, b = (
        make_integers(input_type, rows, k_extent),
        make_integers(weight_type, k_extent, 35).clip(low, high),
    )
    a[0], b[:, 0], b[:, 1] = np.iinfo(input_type).max, high, low
    a_zero, b_zero = input_type(np.iinfo(input_type).min), make_integers(weight_type, 35)
    expected = (a.astype(I32) - a_zero) @ (b.astype(I32) - b_zero)

    matmul = make_case("MatMulInteger", as_input(a), b, a_zero, b_zero)
    (y,) = lithe.jit(build_model(*matmul.values, dynamic=True)).run({"in0": a}).values()
    np.testing.assert_array_equal(y, expected)

    image = np.ascontiguousarray(a.T[None])
    convolution = make_case("ConvInteger", as_input(image), b.T[..., None], a_zero, b_zero)
    (y,) = lithe.jit(build_model(*convolution.values, dynamic=True)).run({"in0": image}).values()
    np.testing.assert_array_equal(y[0].T, expected)


# x86-64-v2 uses the saturating pmaddubsw, even if the host has VNNI.
@pytest.mark.parametrize("target", ["host", "x86-64-v2"][: 1 + (platform.machine() == "x86_64")])
@pytest.mark.parametrize("channels", [3, 32, 130])
def test_rare_large_weights_do_not_saturate(channels, target, tmp_path):
    image, w = (
        make_integers(U8, 2, channels, 6, 7) | 128,
        make_integers(I8, 35, channels, 3, 3, limit=30),
    )
    w[::9, :2, 1, 1], w[1::9, -3:, 2, 2] = 127, -128
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(I32) - 3, (3, 3), (2, 3))
    expected = np.einsum("nchwij,mcij->nmhw", windows, w.astype(I32))
    proto = build_model(*make_case("ConvInteger", as_input(image), w, U8(3)).values, dynamic=True)
    lithe.compile(proto, tmp_path / "m.lithe", target=target)
    (y,) = lithe.load(tmp_path / "m.lithe").run({"in0": image}).values()
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(("op", "axis"), [("MatMul", 1), ("Conv", 0)])
def test_qdq_contractions_use_integer_arithmetic(op, axis):
    # The accumulators exceed 2^24, so a float32 contraction would round at many steps, not once.
    a, b = make_integers(U8, 5, 9000) | 128, make_integers(I8, 9000, 19, limit=128) & 63 | 64
    scale = np.exp2(-np.arange(19, dtype=F))
    expected = (a.astype(I32) @ b.astype(I32)).astype(F) * scale / 2
    if op == "Conv":
        a, b, expected = a[..., None], b.T[..., None], expected[..., None]
    proto = parse_graph(f"""(uint8{list(a.shape)} a) => (float[] y) <float half = {{0.5}}> {{
      x = DequantizeLinear(a, half)
      w = DequantizeLinear<axis = {axis}>(b, scale)
      y = {op}(x, w)
    }}""")
    proto.graph.initializer.extend(map(numpy_helper.from_array, [b, scale], ["b", "scale"]))
    np.testing.assert_array_equal(lithe.jit(proto).run({"a": a})["y"], expected)


def test_integer_matmul_with_many_rows_and_few_columns():
    a, b = make_integers(U8, 768, 16), make_integers(I8, 16, 5)
    matmul = make_case("MatMulInteger", as_input(a), b)
    (y,) = lithe.jit(build_model(*matmul.values, dynamic=True)).run({"in0": a}).values()
    np.testing.assert_array_equal(y, a.astype(I32) @ b.astype(I32))
