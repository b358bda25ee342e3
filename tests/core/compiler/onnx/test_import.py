"""The importer, on exporter quirks and on malformed files."""

import json
import struct

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import lithe
from onnx_text import parse_graph

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
WEIGHTED = "(float[n, 3] x) => (float[n, 3] y) { y = Mul(x, w) }"


def run_model(proto, shapes=None, **inputs):
    return list(lithe.jit(proto, threads=1, shapes=shapes).run(inputs).values())


def assert_rejected(source, message):
    with pytest.raises(lithe.Error, match=message):
        lithe.jit(source)


def make_model_with_weights(weights, graph=WEIGHTED):
    proto = parse_graph(graph)
    proto.graph.initializer.append(weights)
    return proto


HEADER = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b"hello, world\n", "is not an ONNX model$"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS"),
        (struct.pack("<Q", len(HEADER)) + HEADER + bytes(4), "safetensors"),
        (b"PK\x03\x04" + bytes(40), "PyTorch checkpoint"),
        (b"<!DOCTYPE html><html></html>", "web page"),
    ],
)
def test_error_identifies_other_file_formats(tmp_path, contents, message):
    path = tmp_path / "m.onnx"
    path.write_bytes(contents)
    assert_rejected(path, f"m.onnx' .*{message}")


def test_every_truncation_is_rejected():
    serialized = make_model_with_weights(numpy_helper.from_array(X[0], "w")).SerializeToString()
    for length in range(1, len(serialized)):
        assert_rejected(serialized[:length], "truncated")


def test_one_message_lists_all_unsupported_operators():
    proto = parse_graph(
        """(float[2] x, bool c) => (float[2] y) {
          a = Frob(x)
          b = Frob(a)
          s = Add(a, b)
          y = If(c) <then_branch = t () => (float[2] p) { p = acme.Twiddle(s) },
                     else_branch = e () => (float[2] q) { q = Identity(s) }>
        }""",
        opset=6,
    )
    assert_rejected(
        proto,
        r"Add in opset 6 \(.* from opset 7\): 1 node\n  Frob: 2 nodes\n  acme.Twiddle: 1 node",
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z)", "the value 'z' is undefined"),
        ("y = Add(x, a) a = Abs(y)", "depends on itself"),
        ("y = Abs(x) y = Neg(x)", "two nodes .* define the value 'y'"),
        ("y = Add(x)", "Add 'y': input 1 is missing"),
        ("y, z = Abs(x)", "Abs 'y': the operator has no output 1"),
        ("y = Concat(x, x)", "Concat 'y': the attribute 'axis' is missing"),
        ('y = Concat<axis = "a">(x, x)', "'axis' is a string, expected an integer"),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ("y = Transpose<perm = [0, 0]>(x)", "expected a permutation of 2 axes"),
        ('y = Gelu<approximate = "fast">(x)', "expected one of: none, tanh"),
        ("i = Cast<to = 7>(x) y = Add(x, i)", "float32 and int64, expected the same type"),
    ],
)
def test_error_identifies_the_malformed_node(body, message):
    assert_rejected(parse_graph(f"(float[2, 3] x) => (float[2, 3] y) {{ {body} }}"), message)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Attention(x, x, x, , row, row)", "input 4 has rank 1"),
        (
            "y = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>"
            "(tokens, tokens, tokens, past, row, last, last)",
            "input 4 has rank 1",
        ),
        ("y = ReduceSum<keepdims = 0>(row, axes)", "axis count is 2, expected at most the rank 1"),
    ],
)
def test_too_few_axes(body, message):
    inputs = "float[1, 1, 2, 4] x, float[1, 2, 4] tokens, float[1, 1, 2, 4] past, float[4] row"
    assert_rejected(
        parse_graph(f"({inputs}, int32[1] last, int64[2] axes) => (float y) {{ {body} }}", 23),
        message,
    )


def test_future_opset_is_rejected():
    assert_rejected(
        parse_graph("(float x) => (float y) { y = Abs(x) }", opset=99),
        "opset 99, expected at most 27",
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"dims": [3], "raw_data": bytes(8)},
            "'w': the tensor has 8 bytes of data, expected 12",
        ),
        ({"dims": [3], "float_data": [1]}, "4 bytes of data"),
        ({"dims": [-3]}, "-3 is not a valid size"),
        ({"dims": [2**40, 2**40]}, "initializer 'w'"),
        ({"dims": [3], "data_type": TensorProto.COMPLEX64}, "complex"),
    ],
)
def test_error_identifies_the_malformed_initializer(fields, message):
    assert_rejected(
        make_model_with_weights(TensorProto(**{"name": "w", "data_type": 1} | fields)), message
    )


def test_exporter_quirks():
    proto = parse_graph("""(float[a, a] x, float[3] w, float[5] unused)
        => (float[9] y, float x, float w) {
      y = Mul(later, w)
      later = Neg(x)
    }""")
    proto.graph.initializer.append(numpy_helper.from_array(X[1], "w"))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    proto.opset_import.append(helper.make_opsetid("never.used", 3))
    proto.opset_import[0].domain = "ai.onnx"
    y, x, w = run_model(proto, x=X, unused=np.zeros(5, np.float32))
    assert_array_equal(y, -X * X[1])
    assert_array_equal(x, X)
    assert_array_equal(w, X[1])


def test_same_named_dimensions_may_differ():
    assert_array_equal(
        run_model(parse_graph("(float[n, n] x) => (float[n, n] y) { y = Transpose(x) }"), x=X)[0],
        X.T,
    )


HEADS = """(float[batch, 12] x, float[batch] other) => (float[batch, 3, 4] y) {
  rows = Shape(other)
  rest = Constant<value_ints = [-1, 4]>()
  shape = Concat<axis = 0>(rows, rest)
  heads = Reshape(x, shape)
  y = Transpose<perm = [1, 0, 2]>(heads)
}"""


@pytest.mark.parametrize("rows", [2, 1, 3])
def test_dim_param_specialization_accepts_unequal_extents(rows):
    x = np.arange(24, dtype=np.float32).reshape(2, 12)
    (y,) = run_model(parse_graph(HEADS), x=x, other=np.zeros(rows, np.float32))
    assert_array_equal(y, x.reshape(rows, -1, 4).swapaxes(0, 1))


def test_dim_param_specialization_yields_static_extents(cli, tmp_path):
    (tmp_path / "m.onnx").write_bytes(parse_graph(HEADS).SerializeToString())
    printed = cli(
        "compile", tmp_path / "m.onnx", "-o", tmp_path / "m", "--print-after", "fast-math"
    )
    assert "float32[3, batch, 4]" in printed.stdout


def test_names_may_contain_any_text():
    name = '{0} %s "ü"\n../$(x)'
    node = helper.make_node("Gather", [name, "i"], [name * 2], name=name)
    value = helper.make_tensor_value_info
    inputs = [value(name, TensorProto.FLOAT, [name, 3]), value("i", TensorProto.INT64, [])]
    graph = helper.make_graph([node], name, inputs, [helper.make_empty_tensor_value_info(name * 2)])
    compiled = lithe.jit(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]))
    assert_array_equal(compiled.run({name: X, "i": np.array(-1)})[name * 2], X[-1])
    with pytest.raises(lithe.Error) as error:
        compiled.run({name: X, "i": np.array(2)})
    assert f"Gather '{name}'" in str(error.value)


def test_an_input_without_a_rank_needs_a_shape():
    proto = parse_graph("(float[] x) => (float[] y) { y = Abs(x) }")
    assert_rejected(proto, "input 'x'.*--shape")
    assert_array_equal(run_model(proto, shapes={"x": "?x3"}, x=X)[0], abs(X))
    with pytest.raises(lithe.Error, match="--shape names 'z', but the model's inputs are: x"):
        lithe.jit(proto, shapes={"x": "3", "z": "3"})


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", "float4_e2m1fn", "bfloat16"])
@pytest.mark.parametrize("shape", [(3, 5), (40, 8)])
@pytest.mark.parametrize("raw", [False, True])
def test_low_precision_constants(name, shape, raw):
    weights = np.random.default_rng(0).integers(-8, 16, shape).astype(getattr(ml_dtypes, name))
    tensor = numpy_helper.from_array(weights, "w")
    if not raw:
        tensor = helper.make_tensor("w", tensor.data_type, shape, weights)
    graph = "(float x) => (float[a, b] y) { v = Cast<to = 1>(w) y = Mul(x, v) }"
    (y,) = run_model(make_model_with_weights(tensor, graph), x=np.float32(2))
    assert_array_equal(y, 2 * weights.astype(np.float32))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    proto = parse_graph(WEIGHTED)
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    proto.graph.sparse_initializer.append(sparse)
    assert_array_equal(run_model(proto, x=X)[0], X * [[0, 7, 0], [0, 0, 8]])


def make_model_with_functions(body, functions):
    header = '<ir_version: 10, opset_import: ["": 21, "my": 1]>'
    declared = "".join(f'<domain: "my", opset_import: ["": 21, "my": 1]> {f}' for f in functions)
    return onnx.parser.parse_model(
        f"{header} main (float[2, 3] x) => (float[2, 3] y) {{ {body} }} {declared}"
    )


def test_local_functions():
    proto = make_model_with_functions(
        "a = my.Outer<slope = 0.5>(x) b = my.Leak(a) y = my.Leak(b)",
        [
            "Outer <slope> (x) => (y) { y = my.Leak<alpha: float = @slope>(x) }",
            "Leak <alpha: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }",
            "Leak (x, low) => (y) { a = Clip(x, low) y = Neg(a) }",
        ],
    )
    proto.functions[2].overload = proto.graph.node[2].overload = "negating"
    assert_array_equal(run_model(proto, x=X)[0], -np.where(X < 0, X / 8, X))


def test_recursive_and_exponential_functions_are_rejected():
    assert_rejected(
        make_model_with_functions("y = my.F(x)", ["F (x) => (y) { y = my.F(x) }"]), "recursive"
    )
    doubling = [f"F{k} (x) => (y) {{ a = my.F{k + 1}(x) y = my.F{k + 1}(a) }}" for k in range(40)]
    functions = [*doubling, "F40 (x) => (y) { y = Neg(x) }"]
    assert_rejected(make_model_with_functions("y = my.F0(x)", functions), "more than 2000000 nodes")


def save_external(path, location, offset=0):
    weights = TensorProto(name="w", data_type=1, dims=[3], data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value=str(location))
    weights.external_data.add(key="offset", value=str(offset))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(make_model_with_weights(weights).SerializeToString())
    return path


@pytest.mark.parametrize("offset", [0, 3])
def test_external_data(tmp_path, offset):
    path = save_external(tmp_path / "m.onnx", "data/w.bin", offset)
    assert_rejected(path, "cannot open external data")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(bytes(8))
    assert_rejected(path, "needs 12 bytes .* has only 8")
    (tmp_path / "data/w.bin").write_bytes(bytes(offset) + X[1].tobytes())
    assert_array_equal(run_model(path, x=X)[0], X * X[1])
    assert_rejected(path.read_bytes(), "compile the model from its path")


def test_external_data_must_be_inside_the_model_directory(tmp_path):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(X.tobytes())
    path = save_external(tmp_path / "model/m.onnx", "link")
    (path.parent / "link").symlink_to(outside)
    for location in ["link", outside, "../outside.bin", "a/../../outside.bin"]:
        assert_rejected(save_external(path, location), "within the model's directory")


def test_external_data_in_the_hugging_face_cache(tmp_path):
    save_external(tmp_path / "blobs/aa", "model.onnx_data")
    (tmp_path / "blobs/bb").write_bytes(X[1].tobytes())
    snapshot = tmp_path / "snapshots/1234/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert_array_equal(run_model(snapshot / "model.onnx", x=X)[0], X * X[1])
