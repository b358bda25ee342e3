"""How weights are stored: in their own dtype, once, and without what can be derived at load."""

import numpy as np
import onnx
import pytest
from core.compiler.compilation import make_int8, make_normal

import onnx_text

INT8_WEIGHTS = make_int8(256, 512)
TOKEN_IDS = "a = Abs(x) ids = Cast<to = 7>(a)"


@pytest.mark.parametrize(
    ("decoding", "weights"),
    [
        ("w = Cast<to = 1>(stored)", {"stored": make_normal(256, 512, dtype=np.float16)}),
        (
            "w = DequantizeLinear(stored, scale)",
            {"stored": INT8_WEIGHTS, "scale": make_normal(512)},
        ),
    ],
    ids=["float16", "int8"],
)
def test_low_precision_weights_keep_their_size(compile_nodes, decoding, weights):
    result = compile_nodes("n, 256", f"{decoding} y = MatMul(x, w)", **weights)
    assert result.weight_bytes < 1.1 * weights["stored"].nbytes
    assert result.list_kernel_calls("initializer") == []
    result.load().run({"x": make_normal(2, 256)}, memory_limit=INT8_WEIGHTS.size)


@pytest.mark.parametrize("channel_count", [3, 16])
def test_convolution_with_per_channel_zero_points_uses_int8(compile_program, channel_count):
    body = "y = ConvInteger<pads = [1, 1, 1, 1]>(x, w, , zero_points)"
    signature = f"(uint8[n, {channel_count}, h, w_] x) => (int32[n, 256, h, w_] y)"
    model = onnx_text.parse_graph(f"{signature} {{ {body} }}")
    weights = [make_int8(256, channel_count, 3, 3), make_int8(256)]
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, ["w", "zero_points"]))
    assert "lhs = uint8, rhs = int8, k_group = 4" in compile_program(model, after="pack").ir


def test_matmul_of_constants_is_computed_once(compile_nodes):
    body = "column = Transpose(row) large = MatMul(column, row) y = Add(x, large)"
    assert len(compile_nodes("512, 512", body, row=make_normal(2, 512)).list_kernel_calls()) == 1


@pytest.mark.parametrize(
    "source",
    [
        "large = ConstantOfShape<value = float[1] {3}>(shape)",
        "large = Expand(row, shape)",
        "column = Transpose(row) large = MatMul(column, row)",
    ],
)
@pytest.mark.parametrize("consumer", ["Add", "MatMul"])
def test_folding_never_grows_the_artifact(compile_nodes, source, consumer):
    body = f"{source} y = {consumer}(x, large)"
    result = compile_nodes("512, 512", body, shape=[512, 512], row=make_normal(1, 512))
    assert result.weight_bytes < 512 * 512 * 4 / 10


def test_tied_embedding_is_stored_once(compile_nodes):
    body = f"{TOKEN_IDS} rows = Gather(table, ids) head = Transpose(table) y = MatMul(rows, head)"
    table = make_normal(1000, 64)
    result = compile_nodes("n", body, table=table)
    assert result.weight_bytes < 1.1 * table.nbytes
    assert result.list_kernel_calls("initializer") == []


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("width", [128, 126])
@pytest.mark.parametrize(
    "body",
    [
        """rows = Gather(table, ids) r = DequantizeLinear(rows, scale)
        q, s, z = DynamicQuantizeLinear(r) head = Transpose(table) p = MatMulInteger(q, head, z)
        y = Cast<to = 1>(p)""",
        """t = DequantizeLinear(table, scale) r = Gather(t, ids) head = Transpose(t)
        y = MatMul(r, head)""",
        """t = DequantizeLinear(table, scale) r = Gather(t, ids) q = QuantizeLinear(r, scale)
        d = DequantizeLinear(q, scale) y = Gemm<transB = 1>(d, t)""",
    ],
    ids=["integer", "weight-only", "qdq"],
)
def test_tied_int8_embedding_is_stored_once(compile_nodes, dtype, width, body):
    table = (make_int8(1001, width, limit=32) + (32 if dtype == np.uint8 else 0)).astype(dtype)
    result = compile_nodes("n", f"{TOKEN_IDS} {body}", table=table, scale=0.125)
    assert result.weight_bytes < 1.1 * table.nbytes
    assert result.list_kernel_calls("initializer") == []


@pytest.mark.parametrize(
    "body",
    [
        "h = MatMul(x, w) t = Transpose(w) y = MatMul(h, t)",
        "h = MatMul(x, w) y = Add(h, w)",
        "h = MatMul(x, w) y = MatMul(w, h)",
    ],
)
def test_second_layout_of_a_weight_is_derived_at_load(compile_nodes, body):
    w = make_normal(200, 200)
    result = compile_nodes("200, 200", body, w=w)
    assert result.weight_bytes < 1.1 * w.nbytes
    assert len(result.list_kernel_calls("initializer")) == 1


def test_slices_of_a_weight_are_stored_packed(compile_nodes):
    body = """u, v = Split<axis = 1, num_outputs = 2>(w) a = MatMul(x, u) b = MatMul(x, v)
        y = Mul(a, b)"""
    w = make_normal(128, 256)
    result = compile_nodes("n, 128", body, w=w)
    assert result.weight_bytes < 1.1 * w.nbytes
    assert result.list_kernel_calls("initializer") == []


@pytest.mark.parametrize(
    "between",
    ["r = Relu(c)", "r = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(c)"],
    ids=["same size", "smaller"],
)
@pytest.mark.parametrize("channel_count", [32, 64])
def test_shared_convolution_weight_is_expanded_once_at_load(compile_nodes, between, channel_count):
    convolve = "Conv<pads = [1, 1, 1, 1]>"
    w = make_normal(channel_count, channel_count, 3, 3)
    body = f"c = {convolve}(x, w) {between} y = {convolve}(r, w)"
    result = compile_nodes(f"1, {channel_count}, 56, 56", body, w=w)
    assert result.weight_bytes < 1.1 * w.nbytes
    assert len(result.list_kernel_calls("initializer")) == 1
