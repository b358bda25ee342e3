"""The float64 run is accurate, and decides where an engine differs from ONNX Runtime."""

import math

import numpy as np
import onnx
import pytest

import onnx_text
from bench import inputs, patterns
from bench.float64_reference import load_float64
from bench.output_comparison import Reference


@pytest.fixture
def save_model(tmp_path):
    def save(model):
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.mark.parametrize(
    ("node", "weight_shape"),
    [
        ("Conv", (5, 4, 3, 2)),
        ("Conv<pads=[1,0,2,3], strides=[2,3], dilations=[2,1], group=2>", (6, 2, 3, 4)),
        ('Conv<auto_pad="SAME_UPPER", strides=[2,3]>', (2, 4, 4, 5)),
        ('Conv<auto_pad="SAME_LOWER", strides=[2,1]>', (2, 4, 4, 2)),
        ("ConvTranspose", (4, 5, 3, 2)),
        ("ConvTranspose<pads=[1,0,2,1], strides=[2,3], dilations=[2,1], group=2>", (4, 3, 3, 4)),
        ("ConvTranspose<strides=[2,3], output_padding=[1,2]>", (4, 2, 3, 3)),
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2,2]>', (4, 2, 3, 5)),
        ("ConvTranspose<strides=[2,2], output_shape=[18,20]>", (4, 2, 3, 5)),
    ],
)
def test_convolution_matches_onnxruntime(save_model, node, weight_shape):
    channels = weight_shape[1] * (1 + ("group" in node)) if "Transpose" in node else weight_shape[0]
    weights, bias = patterns.make_weights(*weight_shape), patterns.make_weights(channels)
    pattern = patterns.make_pattern("", f"y = {node}(x, w, b)", x="2x4x9x10", w=weights, b=bias)
    model, feed = pattern.build()
    path = save_model(model)
    (actual,), (expected,) = load_float64(path)(feed), Reference(path).run(feed)
    np.testing.assert_allclose(actual, expected.astype(np.float64), atol=1e-5, strict=True)


def test_constants_casts_and_subgraphs_use_float64(save_model):
    graph = """(float[1] x, bool condition) => (float[1] y) <float[1] two = {2}> {
      three = Constant<value_float=3.0>()
      divisor = Mul(two, three)
      y = If(condition) <
        then_branch = a () => (float[1] e) { q = Div(x, divisor)  c = Cast<to=1>(q)  e = Erf(c) },
        else_branch = b () => (float[1] g) { g = Identity(x) }>
    }"""
    run = load_float64(save_model(onnx_text.parse_graph(graph)))
    (y,) = run({"x": np.ones(1, np.float32), "condition": np.array(True)})
    assert y[0] == pytest.approx(math.erf(1 / 6), rel=1e-14)


@pytest.mark.parametrize(
    ("result", "is_accepted"), [(1, True), (0.3, True), (-0.5, False), (2.5, False)]
)
def test_float64_decides_where_float32_cancels(save_model, result, is_accepted):
    graph = "(float[1] x, float[1] c) => (float[1] y) { s = Add(x, c)  y = Sub(s, c) }"
    # ONNX Runtime gives 0, and the float64 run 1.
    job = inputs.make_single_run_job({"x": np.float32([1]), "c": np.float32([1e9])})
    reference = Reference(save_model(onnx_text.parse_graph(graph)))
    assert (reference.find_mismatch(job, [np.float32([result])]) is None) == is_accepted
