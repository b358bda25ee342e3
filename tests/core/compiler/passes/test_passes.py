"""The target-independent passes, observed in the artifact's kernel calls, size and memory use."""

import math
import re

import numpy as np
import pytest
from core.compiler.compilation import make_int8, make_normal
from core.compiler.optimization_cases import ATTENTION
from numpy.testing import assert_allclose


def test_layer_norm_is_one_kernel(compile_nodes):
    weights = {"scale": make_normal(384), "bias": make_normal(384)}
    result = compile_nodes("n, 384", "y = LayerNormalization(x, scale, bias)", **weights)
    assert len(result.list_kernel_calls()) == 1
    decomposed = """mean = ReduceMean(x, last) centered = Sub(x, mean) square = Pow(centered, two)
        variance = ReduceMean(square, last) padded = Add(variance, epsilon) deviation = Sqrt(padded)
        unit = Div(centered, deviation) scaled = Mul(unit, scale) y = Add(scaled, bias)"""
    result = compile_nodes("n, 384", decomposed, last=[-1], two=2.0, epsilon=1e-5, **weights)
    assert len(result.list_kernel_calls()) == 1


def test_bias_and_gelu_fuse_into_matmul(compile_nodes):
    body = """p = MatMul(x, w) h = Add(p, b) scaled = Div(h, root) e = Erf(scaled)
        gate = Add(e, one) gated = Mul(h, gate) y = Mul(gated, half)"""
    weights = {"w": make_normal(64, 100), "b": make_normal(100)}
    result = compile_nodes("b, n, 64", body, root=2**0.5, one=1.0, half=0.5, **weights)
    assert len(result.list_kernel_calls()) == 1


def test_residual_add_fuses_into_producer_matmul(compile_nodes):
    body = """p = MatMul(x, u) first = Add(p, x) q = MatMul(first, v) second = Add(q, x)
        r = MatMul(x, w) third = Add(r, x) both = Add(second, third) y = Relu(both)"""
    result = compile_nodes("n, 64", body, **dict.fromkeys("uvw", make_normal(64, 64)))
    assert [re.findall(r"'(\w+)'", call) for call in result.list_kernel_calls()] == [
        ["p", "first"],
        ["q", "second"],
        ["r", "third", "both", "y"],
    ]


def test_attention_is_one_kernel_and_stores_no_scores(compile_nodes):
    body = ATTENTION.replace("y =", "mixed =") + " y = Transpose<perm = [0, 2, 1, 3]>(mixed)"
    result = compile_nodes("b, n, 2, 16", body, scale=0.25)
    assert len(result.list_kernel_calls()) == 1
    # The scores would take 8 MB.
    result.load().run({"x": make_normal(1, 1000, 2, 16)}, memory_limit=1 << 20)


@pytest.mark.parametrize("token_count", [256, 257, 321, 383])
def test_attention_over_a_long_sequence(compile_nodes, token_count):
    x = make_normal(2, token_count, 3, 20) * 100
    q = x.transpose(0, 2, 1, 3).astype(np.float64)
    weights = np.exp(q @ q.swapaxes(2, 3) / 8)
    y = compile_nodes("b, n, 3, 20", ATTENTION, scale=0.125).load().run({"x": x})["y"]
    assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ q, rtol=0, atol=1e-5)


def test_attention_that_zeroes_masked_rows_stores_no_scores(compile_nodes):
    body = """k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, k) first = Slice(x, start, end, last)
        mask = Greater(first, zero) masked = Where(mask, s, lowest) p = Softmax<axis = -1>(masked)
        is_nan = IsNaN(p) weights = Where(is_nan, zero, p) y = MatMul(weights, x)"""
    result = compile_nodes("b, n, 16", body, start=[0], end=[1], last=[2], zero=0.0, lowest=-np.inf)
    x = make_normal(1, 1000, 16)
    x[0, 5, 3] = np.inf
    y = result.load().run({"x": x}, memory_limit=1 << 20)["y"][0, x[0, :, 0] <= 0]
    assert np.isnan(y[:, 3]).all()
    assert not np.delete(y, 3, axis=1).any()


def test_convolutions_change_layout_only_at_the_ends_and_share_kernels(compile_nodes):
    def compile_layers(count):
        body = " ".join(f"c{k} = Conv(r{k}, w, b) r{k + 1} = Relu(c{k})" for k in range(count))
        body = f"r0 = Identity(x) {body} y = Identity(r{count})"
        return compile_nodes("1, 32, h, w", body, w=make_normal(32, 32, 1, 1), b=make_normal(32))

    short, long = compile_layers(3), compile_layers(9)
    assert len(long.list_kernel_calls()) <= 9 + 2
    assert len(long.list_kernel_calls()) - len(short.list_kernel_calls()) == 6
    assert long.summary["kernel_count"] == short.summary["kernel_count"]


def test_views_and_shape_arithmetic_need_no_kernel(compile_nodes):
    body = """shape = Shape(x) first = Gather(shape, zero) twice = Mul(first, two)
        new = Concat<axis = 0>(twice, inferred) flat = Reshape(x, new)
        transposed = Transpose(flat) y = Transpose(transposed)"""
    assert compile_nodes("n, 6", body, zero=[0], two=[2], inferred=[-1]).list_kernel_calls() == []


def test_dead_and_constant_nodes_do_not_run(compile_nodes):
    body = "unused = MatMul(x, w) t = Tanh(w) u = MatMul(t, w) y = MatMul(x, u)"
    result = compile_nodes("n, 128", body, w=make_normal(128, 128))
    assert result.list_kernel_calls() == ["MatMul 'y'"]
    assert result.weight_bytes <= 128 * 128 * 4


def test_one_hot_matmul_stores_no_one_hot_matrix(compile_nodes):
    body = """indices = Cast<to = 7>(x) one_hot = Equal(indices, iota) h = Cast<to = 1>(one_hot)
        y = MatMul(h, w)"""
    result = compile_nodes("n, 1", body, iota=np.arange(256), w=make_normal(256, 8))
    # The one-hot matrix would take 4 MB.
    result.load().run({"x": make_normal(4096, 1)}, memory_limit=1 << 20)


@pytest.mark.parametrize(
    ("shape", "node", "weight_shape", "axis"),
    [
        ("n, 24", "y = MatMul(a, b)", (24, 20), 1),
        ("n, 24", "y = Gemm<transB = 1>(a, b)", (20, 24), 0),
        ("n, 24", 'y = Einsum<equation = "mk,nk->mn">(a, b)', (20, 24), 0),
        ("n, 8, h, w_", "y = Conv<pads = [1, 1, 1, 1]>(a, b)", (20, 8, 3, 3), 0),
        ("n, 3, h, w_", "y = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(a, b)", (20, 3, 3, 3), 0),
    ],
)
def test_dequantized_operands_multiply_as_int8(compile_nodes, shape, node, weight_shape, axis):
    body = f"""q = QuantizeLinear(x, x_scale, zero_point)
        a = DequantizeLinear(q, x_scale, zero_point)
        b = DequantizeLinear<axis = {axis}>(w, w_scale) {node}"""
    weights = {"w": make_int8(*weight_shape), "w_scale": abs(make_normal(20))}
    result = compile_nodes(shape, body, x_scale=0.05, zero_point=np.uint8(120), **weights)
    assert "k_group = 4" in result.print_ir("pack")


def test_scale_that_varies_along_k_stays_in_float32(compile_nodes):
    body = """q = QuantizeLinear(x, x_scale) a = DequantizeLinear(q, x_scale)
        b = DequantizeLinear<axis = 0>(w, w_scale) y = MatMul(a, b)"""
    weights = {"w": make_int8(24, 20), "w_scale": abs(make_normal(24))}
    assert "uint8, rhs" not in compile_nodes("n, 24", body, x_scale=0.05, **weights).print_ir(
        "pack"
    )


def test_exact_quotient_stays_exact_before_floor(compile_nodes):
    model = compile_nodes("n", "q = Div(x, d) y = Floor(q)", d=41.0).load()
    integers = np.arange(1000, dtype=np.float32)
    assert model.run({"x": integers * 41})["y"].tolist() == integers.tolist()


@pytest.mark.parametrize(
    "consumer",
    [
        "y = Mul(mean, x)",
        "s = Shape(x) y = Expand(mean, s)",
        "g = Greater(x, zero) y = Where(g, mean, x)",
        "a = Abs(x) f = Min(a, zero) i = Cast<to = 7>(f) y = Gather<axis = 2>(mean, i)",
        "a = Add(mean, x) y = Softmax(a)",
        "a = Mul(mean, x) y = CumSum(a, one)",
    ],
    ids=["broadcast", "Expand", "Where", "Gather", "Softmax", "CumSum"],
)
def test_reduction_is_not_repeated_a_dynamic_number_of_times(compile_nodes, consumer):
    body = f"h = Tanh(x) mean = ReduceMean(h, axes) {consumer}"
    compilation = compile_nodes("b, n, 8", body, axes=[1], zero=0.0, one=1)
    maps = compilation.print_ir("encode-weights").split("%map")
    (reduction,) = (text for text in maps if "tanh(" in text)
    assert ": n" not in reduction.split("{")[0]


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("length", "pads"), [(36, [0, 0]), (83, [0, 0]), (83, [41, 7])])
def test_long_window_is_split(compile_nodes, operator, length, pads):
    body = f"y = {operator}<kernel_shape = [{length}], pads = {pads}>(x)"
    ir = compile_nodes("n, 3, 301", body).print_ir("split-reductions")
    assert max(map(int, re.findall(r"%reduce.* \|k\d+: (\d+)\|", ir))) == math.isqrt(length)
