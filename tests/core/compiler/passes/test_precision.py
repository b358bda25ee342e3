"""The precision analysis: where Winograd and fast-math apply, and the results that stay exact."""

import re

import numpy as np
import pytest
from core.compiler.compilation import make_model, make_normal, run_onnxruntime
from numpy.testing import assert_allclose, assert_array_equal

import lithe

SHAPE = "1, 64, 28, 28"
CONV = "Conv<pads = [1, 1, 1, 1]>"
LEARNED_FILTER = make_normal(64, 64, 3, 3)
OPERANDS = {
    "w": LEARNED_FILTER,
    "box": np.ones_like(LEARNED_FILTER),
    "scale": np.ones(64, np.float32),
    "zero": 0.0,
    "epsilon": 1e-6,
    "channel_axis": [1],
    "trip_count": 2,
}


def find_winograd_filters(ir):
    """For each convolution, whether it uses Winograd, which leaves only the channels in K."""
    return [k == "64" for k in re.findall(r"%contract\(.*\) \|k\d+: (.*)\|", ir)]


@pytest.fixture
def find_winograd(compile_program):
    def find(body, *options, **operands):
        model = make_model(SHAPE, body, **OPERANDS | operands)
        return find_winograd_filters(compile_program(model, *options, after="winograd").ir)

    return find


SENSITIVE_CONSUMERS = {
    "divisor": "y = Div(x, c)",
    "reciprocal": "y = Reciprocal(c)",
    "Sqrt": "s = Add(c, epsilon) y = Sqrt(s)",
    "Log": "a = Abs(c) s = Add(a, epsilon) y = Log(s)",
    "Pow": "y = Pow(c, x)",
    "comparison": "y = Greater(c, zero)",
    "step": "g = Greater(c, zero) y = Where(g, x, c)",
    "rounding": "y = Floor(c)",
    "integer cast": "y = Cast<to = 6>(c)",
    "ArgMax": "y = ArgMax<axis = 1>(c)",
    "norm over channels": "n = ReduceL2<keepdims = 1>(c, channel_axis) y = Div(c, n)",
    "behind a pool": "p = MaxPool<kernel_shape = [2, 2]>(c) t = Transpose(p) y = Sign(t)",
    "in a loop": f"""y = Loop(trip_count, , c) <body = body (int64 i, bool go, float[{SHAPE}] a)
        => (bool more, float[{SHAPE}] root) {{ more = Identity(go) root = Sqrt(a) }}>""",
}
INSENSITIVE_CONSUMERS = {
    "dividend": "y = Div(c, x)",
    "Sigmoid": "y = Sigmoid(c)",
    "LeakyRelu": "y = LeakyRelu(c)",
    "Elu": "y = Elu(c)",
    "Gelu": "y = Gelu(c)",
    "Softmax": "y = Softmax<axis = 1>(c)",
    "InstanceNormalization": "y = InstanceNormalization(c, scale, scale)",
    "variance from moments": """p = GlobalMaxPool(c) m = ReduceMean(p, channel_axis) s = Mul(p, p)
        e = ReduceMean(s, channel_axis) q = Mul(m, m) v = Sub(e, q) y = Sqrt(v)""",
    "IsNaN": "y = IsNaN(c)",
}


@pytest.mark.parametrize("name", SENSITIVE_CONSUMERS)
def test_only_the_nearest_convolution_of_a_sensitive_consumer_is_direct(find_winograd, name):
    body = f"b = {CONV}(x, w) r = Relu(b) c = {CONV}(r, w) {SENSITIVE_CONSUMERS[name]}"
    assert find_winograd(body) == [True, False]


@pytest.mark.parametrize("name", INSENSITIVE_CONSUMERS)
def test_insensitive_consumer_keeps_winograd(find_winograd, name):
    assert find_winograd(f"c = {CONV}(x, w) {INSENSITIVE_CONSUMERS[name]}") == [True]


@pytest.mark.parametrize(
    "weights",
    [np.ones_like(LEARNED_FILTER), abs(LEARNED_FILTER), np.rint(LEARNED_FILTER * 200)],
    ids=["box", "same sign", "integers"],
)
def test_designed_filter_is_direct(find_winograd, weights):
    assert find_winograd(f"y = {CONV}(x, w)", w=weights) == [False]


def test_second_nearest_convolution_has_small_tiles(compile_program):
    body = f"a = {CONV}(x, w) b = {CONV}(a, w) c = {CONV}(b, w) y = Floor(c)"
    ir = compile_program(make_model(SHAPE, body, **OPERANDS), after="winograd").ir
    assert re.findall(r"precision = (\w+)", ir) == ["high", "small_tiles"]
    assert ir.count("float32[49, 6, 6, 64] = %map |") == 1


def test_sensitivity_passes_through_a_designed_filter(find_winograd):
    assert find_winograd(f"b = {CONV}(x, w) c = {CONV}(b, box) y = Sqrt(c)") == [False, False]


def test_highest_precision_disables_winograd_and_fast_math(find_winograd, compile_program):
    assert find_winograd(f"y = {CONV}(x, w)", "--precision", "highest") == [False]
    model = make_model("n", "q = Div(x, d) y = Add(q, one)", d=3.0, one=1.0)
    assert "mul_add(" not in compile_program(model, "--precision", "highest", after="fast-math").ir


def test_sensitive_entry_does_not_affect_another(compile_program):
    source = f"""
        const w = Reshape(Sin(Range(0.0, 36864.0, 1.0)), [64, 64, 3, 3]);
        entry main(x: float32[{SHAPE}]) -> float32[{SHAPE}] {{ Conv(x, w, pads = [1, 1, 1, 1]) }}
        entry floor(x: float32[{SHAPE}]) -> float32[{SHAPE}] {{
          Floor(Conv(x, w, pads = [1, 1, 1, 1]))
        }}"""
    ir = compile_program(source, after="assign-precision").ir
    assert re.findall(r"%contract(.*?) \|", ir) == ["(precision = high)", ""]


def make_masked_input():
    x = np.random.default_rng(0).standard_normal((1, 64, 28, 28), np.float32) * 100
    x[:, :, 5:20, 6:19] = 0
    return x


@pytest.mark.parametrize(
    "body",
    [
        f"s = Mul(x, x) c = {CONV}(s, box) e = Add(c, epsilon) y = Sqrt(e)",
        f"c = {CONV}(x, w) s = Sign(c) y = Mul(s, c)",
        f"""a = Abs(x) m = Sign(a) count = {CONV}(m, box) c = {CONV}(x, w)
            e = Add(count, epsilon) q = Div(c, e) valid = Sign(count) y = Mul(q, valid)""",
    ],
    ids=["local norm", "sign", "partial convolution"],
)
def test_exact_zeros_survive(body):
    model, x = make_model(SHAPE, body, **OPERANDS), make_masked_input()
    actual, expected = lithe.jit(model).run({"x": x})["y"], run_onnxruntime(model, x)
    assert_allclose(actual[..., 6:19, 7:18], expected[..., 6:19, 7:18], rtol=1e-6, atol=0)
    assert_allclose(actual, expected, rtol=0, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize(
    ("consumer", "expected"),
    [("Sqrt", [1, 0]), ("Sign", [1, 0]), ("Ceil", [1, 0]), ("Log", [0, -np.inf])],
)
def test_fast_math_keeps_an_exact_zero(consumer, expected):
    model = make_model("n", f"q = Div(x, d) s = Add(q, one) y = {consumer}(s)", d=-255.0, one=1.0)
    assert_array_equal(lithe.jit(model).run({"x": [0, 255]})["y"], expected)
