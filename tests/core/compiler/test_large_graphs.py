"""Long and wide graphs compile within limits of stack, memory and CPU time that are in proportion
to their size. At 50,000 nodes, anything quadratic in a pass would be far outside them."""

import re
import resource

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx.helper import make_empty_tensor_value_info, make_graph, make_node

import lithe
from onnx_text import parse_graph

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8)
STACK_BYTES = 1 << 20


def make_row(k):
    return np.full(8, k % 7 + 1, np.float32)


class Graph:
    def __init__(self):
        self.nodes, self.weights = [], []

    def __call__(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.add_weight(x) for x in inputs]
        self.nodes.append(make_node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def add_weight(self, array):
        self.weights.append(
            onnx.numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def make_model(self, output):
        x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 8])
        graph = make_graph(
            self.nodes, "g", [x], [make_empty_tensor_value_info(output)], self.weights
        )
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])


def elementwise_chain(g, node_count):
    y = "x"
    for _ in range(node_count // 2):
        y = g("Add", g("Neg", y), "x")
    return y, X * (1 - node_count // 2 % 2)


def layers(g, node_count):
    y = "x"
    for k in range(node_count // 2):
        y = g("Relu", g("MatMul", y, np.roll(np.eye(8, dtype=np.float32), k % 2, 1)))
    return y, np.roll(np.maximum(X, 0), node_count // 4, 1)


def views(g, node_count):
    y = "x"
    for _ in range(node_count // 2):
        y = g("Transpose", g("Transpose", y))
    return y, X


def shape_arithmetic(g, node_count):
    y = shape = g("Shape", "x")
    for _ in range(node_count // 2):
        y = g("Mod", g("Add", y, shape), [1009])
    return y, np.int64(X.shape) * (node_count // 2 + 1) % 1009


def wide_concat(g, node_count):
    parts = [g("Mul", "x", make_row(k)) for k in range(node_count)]
    return g("Concat", *parts, axis=1), np.concatenate(
        [X * make_row(k) for k in range(node_count)], 1
    )


def wide_maximum(g, node_count):
    return g("Max", *(g("Add", "x", make_row(k)) for k in range(node_count // 2))), X + 7


@pytest.mark.slow
@pytest.mark.parametrize(
    "build", [elementwise_chain, layers, views, shape_arithmetic, wide_concat, wide_maximum]
)
def test_cost_is_in_proportion_to_size(build, full, cli, tmp_path):
    node_count = 50_000 if full or build in (layers, views) else 5000
    graph = Graph()
    output, expected = build(graph, node_count)
    onnx.save(graph.make_model(output), tmp_path / "m.onnx")

    def set_limits():
        seconds = 20 + node_count // 500
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
        resource.setrlimit(resource.RLIMIT_DATA, ((1 << 30) + node_count * 50_000,) * 2)

    artifact = tmp_path / "m.lithe"
    cli("compile", tmp_path / "m.onnx", "-o", artifact, "--target", "host", preexec_fn=set_limits)
    assert_allclose(lithe.load(artifact).run({"x": X})[output], expected, atol=1e-6)


def limit_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES // 4, STACK_BYTES // 4))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("definition", "result", "expected"),
    [
        ("x[i] - v{}", "v20000", X[0] * 0),
        ("int((v{} + i) % 1009)", "float32(v900)", np.arange(8) * 900 % 1009),
    ],
    ids=["element", "index"],
)
def test_deep_expression_compiles_and_prints(cli, tmp_path, definition, result, expected):
    depth = int(re.search(r"v(\d+)", result)[1])
    first = "int(0)" if definition.startswith("int") else "float32(0.0)"
    lets = "".join(f"let v{k + 1} = {definition.format(k)};" for k in range(depth))
    body = f"let y: float32[n] = %map |i: n| {{ let v0 = {first}; {lets} {result} }}; y"
    (tmp_path / "m.lir").write_text(f"entry main(x: float32[n]) -> (y: float32[n]) {{ {body} }}")
    options = ["-o", tmp_path / "m.lithe", "--target", "host", "--print-after", "outline"]
    cli("compile", tmp_path / "m.lir", *options, preexec_fn=limit_stack)
    assert_allclose(lithe.load(tmp_path / "m.lithe").run({"x": X[0]})["y"], expected)


def test_extent_nested_too_deeply_is_rejected():
    graph, y = Graph(), "x"
    for _ in range(2000):
        y = graph("Slice", y, [0], [-1], [0])
    with pytest.raises(lithe.Error, match=r"Slice .* nested more than 1000 deep"):
        lithe.jit(graph.make_model(y))


def test_reshape_to_many_axes_at_run_time():
    text = "(float[a, b, c] x, int64[8] shape) => (float[] y) { y = Reshape(x, shape) }"
    x = X.reshape(2, 3, 4)
    y = lithe.jit(parse_graph(text)).run({"x": x, "shape": [0, 1, 1, -1, 1, 2, 1, 2]})["y"]
    assert y.tolist() == x.reshape(2, 1, 1, 3, 1, 2, 1, 2).tolist()
