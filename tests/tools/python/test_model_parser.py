"""An ONNX file, which is parsed as a stream, compiles to the same artifact as its bytes."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import lithe
import onnx_text

WEIGHTS = np.random.default_rng(0).standard_normal((4, 20_000), np.float32)


@pytest.fixture(scope="module")
def contents():
    """Large tensors in each encoding. Protobuf merges the two concatenated messages."""
    body = "c = Constant<value_float = 0.0>() s = Sum(a, b, c, d) y = Mul(s, x)"
    model = onnx_text.parse_graph(f"(float x) => (float[20000] y) {{ {body} }}")
    constant = helper.make_attribute("value", numpy_helper.from_array(WEIGHTS[2]))
    model.graph.node[0].attribute[0].CopyFrom(constant)
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS[0], "a"))
    model.graph.initializer.append(helper.make_tensor("b", 1, [20_000], WEIGHTS[1]))
    addition = type(model)()
    addition.graph.initializer.append(numpy_helper.from_array(WEIGHTS[3], "d"))
    addition.graph.initializer[0].doc_string = "serialized after raw_data"
    return addition.SerializeToString() + model.SerializeToString()


def test_file_and_bytes_compile_to_same_artifact(tmp_path, contents):
    (tmp_path / "m.onnx").write_bytes(contents)
    lithe.compile(tmp_path / "m.onnx", tmp_path / "file.lithe", target="host")
    lithe.compile(contents, tmp_path / "bytes.lithe", target="host")
    assert (tmp_path / "file.lithe").read_bytes() == (tmp_path / "bytes.lithe").read_bytes()
    y = lithe.load(tmp_path / "file.lithe").run({"x": 1})["y"]
    np.testing.assert_allclose(y, WEIGHTS.sum(axis=0), atol=2e-6)


def test_truncated_file_is_rejected(tmp_path, contents):
    size = len(contents)
    for length in [*range(1, 40), *range(40, size, 4999), *range(size - 60, size)]:
        (tmp_path / "m.onnx").write_bytes(contents[:length])
        with pytest.raises(lithe.Error, match=r"not an ONNX model|truncated"):
            lithe.jit(tmp_path / "m.onnx")
