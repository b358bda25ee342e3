"""Invalid values at run time raise an error that names the node, and the model works afterwards."""

import numpy as np
import onnx.numpy_helper
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import lithe
from onnx_text import parse_graph

LOWEST, HIGHEST = -(2**63), 2**63 - 1
X = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
INVALID_INDICES = [3, -4, 2**31, 2**32, LOWEST, HIGHEST]


def make_int64_arrays(*rows):
    return [np.array(row, np.int64) for row in rows]


def make_index_arrays(shape):
    """Valid indices, and then arrays with one invalid element, in a full vector or in the tail."""
    arrays = [np.zeros(shape, np.int64) for _ in range(len(INVALID_INDICES) + 1)]
    for k, index in enumerate(INVALID_INDICES):
        arrays[k + 1].flat[-(k % 2)] = index
    return arrays


# The type of the operand `k`, the nodes, and a valid value of `k` followed by invalid ones. The
# error must name the node whose result is `bad`.
CASES = {
    "gather": ("[m]", "bad = Gather(x, k)", make_index_arrays(37)),
    "gather fused": ("[m]", "bad = Gather(x, k) y = ReduceSum(bad)", make_index_arrays(37)),
    "gather in a matmul": (
        "[m]",
        "bad = Gather(x, k) y = Gemm<transB = 1>(x, bad)",
        make_index_arrays(37),
    ),
    "gather elements": ("[m, 4]", "bad = GatherElements(x, k)", make_index_arrays((9, 4))),
    "gather elements, too wide": (
        "[m, p]",
        "bad = GatherElements(x, k)",
        make_int64_arrays([[0] * 4], [[0] * 5]),
    ),
    "gather nd": ("[m, 1]", "bad = GatherND(x, k)", make_index_arrays((37, 1))),
    "scatter elements": (
        "[3, 4]",
        'bad = ScatterElements<reduction = "add">(x, k, x)',
        make_index_arrays((3, 4)),
    ),
    "scatter nd": (
        "[3, 1]",
        'bad = ScatterND<reduction = "add">(x, k, x)',
        make_index_arrays((3, 1)),
    ),
    "scatter, too few updates": (
        "[m, 1]",
        "bad = ScatterND(x, k, x)",
        make_int64_arrays([[2], [1], [0]], [[0]] * 4),
    ),
    "reshape": (
        "[2]",
        "bad = Reshape(x, k)",
        make_int64_arrays(
            [2, -1], [5, -1], [-1, -1], [-2, -6], [2, 7], [2**62 + 3, 4], [LOWEST, 2]
        ),
    ),
    "expand": (
        "[3]",
        "bad = Expand(x, k)",
        make_int64_arrays([2, 3, 1], [-2, 3, 4], [1, 2, 4], [2**62, 3, 4], [HIGHEST, 1, 1]),
    ),
    "tile": (
        "[2]",
        "bad = Tile(x, k)",
        make_int64_arrays([2, 3], [-1, 1], [2**40, 2**40], [HIGHEST, 1]),
    ),
    "constant of shape": (
        "[2]",
        "bad = ConstantOfShape(k)",
        make_int64_arrays([2, 3], [-1, 3], [-1, -1], [2**32, 2**32], [2**62, 0]),
    ),
    "pad": (
        "[4]",
        "bad = Pad(x, k)",
        make_int64_arrays([1, 0, 0, 2], [-4, 0, 0, 0], [HIGHEST, 0, HIGHEST, 0], [LOWEST, 0, 0, 0]),
    ),
    "slice": (
        "[1]",
        "a = Constant<value_ints = [0]>() b = Shape<end = 1>(x) bad = Slice(x, a, b, a, k)",
        make_int64_arrays([2], [0]),
    ),
    "split": (
        "[2]",
        "bad, y = Split(x, k)",
        make_int64_arrays([1, 2], [2, 2], [-1, 4], [HIGHEST, HIGHEST]),
    ),
    "range": (
        "",
        "a = Constant<value_int = 0>() b = Constant<value_int = 9>() bad = Range(a, b, k)",
        make_int64_arrays(2, 0),
    ),
    "range, too long": (
        "",
        "a = Constant<value_int = -9>() b = Constant<value_int = 1>() bad = Range(a, k, b)",
        make_int64_arrays(2, HIGHEST, 2**61),
    ),
    "top k": ("[1]", "bad, y = TopK(x, k)", make_int64_arrays([2], [5], [-1])),
    "axis": ("[1]", "bad = ReduceSum(x, k)", make_int64_arrays([1], [2], [-3], [LOWEST])),
    "divide": (
        "[m]",
        "bad = Div(k, k)",
        make_int64_arrays([1] * 37, [1] * 36 + [0], [0] + [1] * 36),
    ),
    "remainder": ("[m]", "bad = Mod(k, k)", make_int64_arrays([3] * 37, [1] * 36 + [0])),
    "divide a shape": (
        "[m]",
        "a = Shape(x) b = Shape(k) bad = Div(a, b)",
        make_int64_arrays([1, 1], []),
    ),
    "broadcast": (
        "[m]",
        "a = Cast<to = 1>(k) bad = Add(x, a)",
        make_int64_arrays([1], [1, 2], [], [1] * 5),
    ),
    "matmul": (
        "[m]",
        "a = Cast<to = 1>(k) bad = MatMul(x, a)",
        make_int64_arrays([1] * 4, [1], [1] * 5),
    ),
    "window": (
        "[1, 1, m]",
        "a = Cast<to = 1>(k) bad = MaxPool<kernel_shape = [3]>(a)",
        make_int64_arrays([[[1] * 4]], [[[1]]]),
    ),
}


def make_model(operand, body):
    output = "y" if " y = " in body else "bad"
    proto = parse_graph(f"(float[n, 4] x, int64{operand} k) => (float {output}) {{ {body} }}")
    proto.graph.output[0].ClearField("type")
    return proto


@pytest.mark.parametrize("name", CASES)
def test_an_error_names_the_node(name):
    operand, body, (valid, *invalid) = CASES[name]
    proto = make_model(operand, body)
    (expected,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(
        None, {"x": X, "k": valid}
    )
    compiled = lithe.jit(proto)
    for value in invalid:
        with pytest.raises(lithe.Error, match="'bad'"):
            compiled.run({"x": X, "k": value})
        assert_allclose(*compiled.run({"x": X, "k": valid}).values(), expected)


@pytest.mark.parametrize("name", CASES)
def test_invalid_constants_name_the_node(name):
    operand, body, (_, *invalid) = CASES[name]
    for value in invalid:
        proto = make_model(operand, body)
        proto.graph.input.pop()
        proto.graph.initializer.append(onnx.numpy_helper.from_array(value, "k"))
        with pytest.raises(lithe.Error, match="'bad'"):
            lithe.jit(proto).run({"x": X})


def test_error_on_a_worker_thread():
    compiled = lithe.jit(make_model("[m]", "bad = Gather(x, k)"), threads=3)
    valid, *invalid = make_index_arrays(1_000_000)
    for value in invalid:
        with pytest.raises(lithe.Error, match="Gather 'bad': an index is out of range"):
            compiled.run({"x": X, "k": value})
    assert_allclose(compiled.run({"x": X, "k": valid})["bad"], X[valid])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_minimum_integer_divided_by_minus_one_wraps(dtype):
    text = f"({dtype}[n] a, {dtype}[n] b) => ({dtype}[n] q, {dtype}[n] r)"
    compiled = lithe.jit(parse_graph(text + "{ q = Div(a, b) r = Mod(a, b) }"))
    lowest = np.iinfo(dtype).min
    y = compiled.run({"a": [lowest], "b": [-1]})
    assert (y["q"], y["r"]) == (lowest, 0)


def test_gather_from_an_empty_axis_is_an_error():
    compiled = lithe.jit(make_model("[m]", "bad = Gather(x, k)"))
    with pytest.raises(lithe.Error, match="'bad'"):
        compiled.run({"x": X[:0], "k": [0]})
    assert compiled.run({"x": X[:0], "k": np.int64([])})["bad"].shape == (0, 4)
