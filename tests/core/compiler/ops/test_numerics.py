"""The accuracy of elementary functions and low-precision conversions, compared with NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

import lithe.backend
from onnx_text import parse_graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan]


def run_node(op, *inputs, **attributes):
    node = helper.make_node(op, [f"x{k}" for k in range(len(inputs))], ["y"], **attributes)
    return lithe.backend.run_node(node, inputs, threads=1)[0]


def make_samples(dtype, max_magnitude=np.inf):
    info = np.finfo(dtype)
    magnitudes = np.exp2(np.linspace(info.minexp, info.maxexp - 1e-3, 20_001))
    x = np.concatenate(
        [magnitudes, -magnitudes, np.linspace(-12, 12, 50_001), np.linspace(-1, 1, 9_999)]
    )
    return np.concatenate(
        [x[abs(x) < max_magnitude], np.linspace(-720, 720, 9_999), SPECIAL]
    ).astype(dtype)


def assert_within_ulps(actual, exact, ulps):
    info = np.finfo(actual.dtype)
    expected = exact.astype(actual.dtype)
    assert_allclose(actual, expected, rtol=ulps * info.eps, atol=1.5 * info.smallest_normal)


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Log": np.log,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tan": np.tan,
    "Tanh": np.tanh,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions(op, dtype):
    x = make_samples(dtype, 1e8 if op in ("Sin", "Cos", "Tan") else np.inf)
    assert_within_ulps(run_node(op, x), FUNCTIONS[op](x.astype(np.float64)), ulps=8)


def test_logarithms_of_subnormals():
    x = np.exp2(np.linspace(-149, -120, 1000)).astype(np.float32)
    assert_within_ulps(run_node("Log", x), np.log(x.astype(np.float64)), ulps=2)


@pytest.mark.parametrize("op", ["Tanh", "Erf"])
def test_saturation_is_exact(op):
    y = run_node(op, make_samples(np.float32))
    assert np.nanmax(abs(y)) == 1
    assert_array_equal(abs(y[abs(make_samples(np.float32)) >= 10]), 1)


@pytest.mark.parametrize(("op", "exact"), [("Pow", np.power), ("Mod", np.fmod)])
def test_functions_of_two_floats(op, exact):
    values = np.float32([*SPECIAL, 2, -2, 3, -3, 0.5, -0.5, 0.1, 7.3, -19.9, 1e-30, 1e30, 3e38])
    a, b = np.meshgrid(values, values)
    actual = run_node(op, a, b, **({"fmod": 1} if op == "Mod" else {}))
    assert_within_ulps(actual, exact(a.astype(np.float64), b.astype(np.float64)), ulps=1)


def test_integer_powers_are_exact():
    base, exponent = np.int64([3, -7, 2, -1, 0, 5, -1]), np.int64([39, 21, 62, 1001, 0, -1, -3])
    assert run_node("Pow", base, exponent).tolist() == [3**39, (-7) ** 21, 2**62, -1, 1, 0, -1]


LOW_PRECISION_FLOATS = [
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
    ml_dtypes.float4_e2m1fn,
]


@pytest.mark.parametrize("dtype", [np.dtype(t) for t in LOW_PRECISION_FLOATS], ids=str)
def test_low_precision_casts_of_every_value_and_tie(dtype):
    bit_patterns = np.arange(2 ** ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}")
    exact = bit_patterns.view(dtype).astype(np.float32)
    assert_array_equal(run_node("Cast", bit_patterns.view(dtype), to=1), exact)

    values = np.unique(exact[np.isfinite(exact)]).astype(np.float64)
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    y = run_node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype), saturate=0)
    assert_array_equal(y.astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(("name", "code"), [("float16", 10), ("bfloat16", 16)])
def test_16_bit_floats_round_only_at_casts_and_outputs(name, code):
    proto = parse_graph(f"""({name}[n] x, float[n] x32)
        => ({name}[n] y, {name}[n] z, float[n] cast) {{
      square = Mul(x, x)
      y = Sub(square, x)
      z = Concat<axis = 0>(x, square)
      x16 = Cast<to = {code}>(x32)
      cast = Cast<to = 1>(x16)
    }}""")
    x32 = np.linspace(0.5, 1.5, 101, dtype=np.float32)
    x = x32.astype(name)
    exact = x.astype(np.float32)
    y, z, cast = lithe.backend.run_model(proto, [x, x32])
    assert_array_equal(y, (exact * exact - exact).astype(name))
    assert_array_equal(z, np.concatenate([x, x * x]))
    assert_array_equal(cast, exact)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
@pytest.mark.parametrize("size", [1, 2, 17])
def test_pads_longer_than_the_axis(mode, size):
    x = np.arange(size, dtype=np.float32)
    assert_array_equal(
        run_node("Pad", x, np.int64([40, size]), mode=mode), np.pad(x, (40, size), mode)
    )


def test_max_pool_propagates_nan_from_any_tap():
    x = np.where(np.eye(3, 4), np.nan, 1).astype(np.float32)[None]
    y = run_node("MaxPool", x, kernel_shape=[3])
    assert_array_equal(y[0], [[np.nan, 1], [np.nan, np.nan], [np.nan, np.nan]])


def test_conv_transpose_propagates_infinity_only_within_its_window():
    x, w = np.float32([[[1, np.inf, 1]]]), np.ones((1, 1, 3), np.float32)
    assert_array_equal(
        run_node("ConvTranspose", x, w, strides=[2])[0, 0], [1, 1, *[np.inf] * 3, 1, 1]
    )


def test_a_reduction_over_a_difference_of_sizes():
    source = """entry main(x: float32[m, n]) -> float32[m] {
      ReduceSum(Tanh(slice(x, [-1], [-13], [1], [-1])), [1], keepdims = 0)
    }"""
    y = lithe.jit(source.encode(), format="lir").run({"x": np.full((49, 24), 99, np.float32)})
    assert y["output"].tolist() == [12] * 49


def test_nan_propagates_through_a_causal_mask():
    x = np.ones((1, 1, 2, 1), np.float32)
    keys = np.float32([1, np.nan]).reshape(x.shape)
    assert np.isnan(run_node("Attention", x, keys, x, is_causal=1)).all()


@pytest.mark.parametrize(("shape", "axis"), [((1, 20_000_000), 1), ((3_000_000, 9), 0)])
def test_long_sum_does_not_lose_small_terms(shape, axis):
    proto = parse_graph(f"""(float[a, b] x) => (float[?] y) {{
      axes = Constant<value_ints = [{axis}]>()
      y = ReduceSum<keepdims = 0>(x, axes)
    }}""")
    y = lithe.jit(proto).run({"x": np.full(shape, 0.1, np.float32)})["y"]
    np.testing.assert_allclose(y, 0.1 * shape[axis], rtol=1e-4)


@pytest.mark.parametrize("reduction", ["min", "max"])
@pytest.mark.parametrize("op", ["ScatterElements", "ScatterND"])
def test_scattered_nan_matches_the_reference(op, reduction):
    columns = np.float32([1, 2, np.nan]), np.int64([0, 1, 1, 2]), np.float32([np.nan, np.nan, 5, 7])
    inputs = [column[:, None] for column in columns]
    node = helper.make_node(op, ["x", "i", "u"], ["y"], reduction=reduction)
    (expected,) = ReferenceEvaluator(node).run(None, dict(zip("xiu", inputs, strict=True)))
    assert_array_equal(run_node(op, *inputs, reduction=reduction), expected)


def test_the_mean_of_64_bit_integers_is_exact():
    rows = [[2**63 - 1, 2**63 - 2, 2**63 - 4], [-(2**63), -(2**63) + 5, 3], [7, -3, 0], [-7, 3, 0]]
    expected = [abs(sum(row)) // 3 * (1 if sum(row) > 0 else -1) for row in rows]
    proto = parse_graph(
        "(int64[4, 3] x) => (int64[4] y) { y = ReduceMean <axes = [1], keepdims = 0> (x) }", 13
    )
    assert lithe.jit(proto).run({"x": np.int64(rows)})["y"].tolist() == expected


def test_batch_norm_with_spatial_0_and_per_channel_parameters():
    # The last axis has as many elements as there are channels, so the vectors broadcast to it too.
    x = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
    parameters = scale, bias, mean, variance = np.float32([[2, 3], [5, 7], [1, 4], [4, 16]])
    proto = parse_graph(
        """(float[1, 2, 2, 2] x, float[2] s, float[2] b, float[2] m, float[2] v) => (float[] y) {
      y = BatchNormalization <spatial = 0, epsilon = 0.0> (x, s, b, m, v)
    }""",
        7,
    )
    (y,) = lithe.backend.run_model(proto, [x, *parameters])
    assert_allclose(y.T[..., 0], (x.T[..., 0] - mean) / np.sqrt(variance) * scale + bias, rtol=1e-6)


def test_stash_type_selects_float64_statistics():
    # The squares overflow float32.
    x, scale = np.float32([[3e20, -4e20]]), np.ones(2, np.float32)
    y = run_node("RMSNormalization", x, scale, stash_type=11)
    assert_allclose(y, np.float32([[3, -4]]) / np.sqrt(12.5), rtol=1e-6)


def test_softmax_precision_selects_float64():
    query = np.ones((1, 1, 1, 1), np.float32)
    keys = np.linspace(-20, 0, 64, dtype=np.float32).reshape(1, 1, 64, 1) + np.float32(0.1)
    node = helper.make_node(
        "Attention",
        ["q", "k", "v"],
        ["y", "", "", "p"],
        softmax_precision=11,
        qk_matmul_output_mode=3,
    )
    probabilities = lithe.backend.run_node(node, [query, keys, keys])[-1]
    exponentials = np.exp(keys.ravel().astype(np.float64))
    assert_array_equal(probabilities.ravel(), np.float32(exponentials / exponentials.sum()))
