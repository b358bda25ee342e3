"""Compiles a program with the `lithe` command, and exposes its printed IR and its artifact."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose

import lithe
import onnx_text


def make_normal(*shape, dtype=np.float32):
    """Weights with the variance of a trained layer's."""
    values = np.random.default_rng(shape).standard_normal(shape)
    return (values / np.sqrt(np.prod(shape[1:]))).astype(dtype)


def make_int8(*shape, limit=128):
    return np.random.default_rng(shape).integers(-limit, limit, shape, np.int8)


def make_model(shape, body, /, **weights):
    """An ONNX model with the nodes `body`, from the float32 input `x` to the output `y`."""
    model = onnx_text.parse_graph(f"(float[{shape}] x) => (float y) {{ {body} }}")
    model.graph.output[0].ClearField("type")
    for name, value in weights.items():
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def make_input(model):
    """A random `x`, in which each dynamic extent is 19."""
    dimensions = model.graph.input[0].type.tensor_type.shape.dim
    x = make_normal(*(dimension.dim_value or 19 for dimension in dimensions))
    return x / x.std()


def run_onnxruntime(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


class Compilation:
    """`source` is an ONNX model or a text program. `ir` is the module after the pass `after`."""

    def __init__(self, cli, directory, source, *options, after="import", target="host"):
        directory = Path(tempfile.mkdtemp(dir=directory))
        self.cli, self.source, self.path = cli, source, directory / "program.lithe"
        is_text = isinstance(source, str)
        source_path = directory / ("program.lir" if is_text else "program.onnx")
        source_path.write_bytes(source.encode() if is_text else source.SerializeToString())
        options = [*options, "--target", target, "--print-after", after]
        self.ir = cli("compile", source_path, "-o", self.path, *options).stdout

    def print_ir(self, after):
        return Compilation(self.cli, self.path.parent, self.source, after=after).ir

    def load(self):
        return lithe.load(self.path)

    def assert_matches_onnxruntime(self):
        x = make_input(self.source)
        expected = run_onnxruntime(self.source, x)
        actual = self.load().run({"x": x})["y"]
        assert_allclose(actual, expected, rtol=0, atol=1e-4 * abs(expected).max())
        return self

    @property
    def summary(self):
        return json.loads(self.cli("inspect", self.path, "--json").stdout)

    @property
    def bytecode(self):
        return self.cli("inspect", self.path, "--bytecode").stdout

    @property
    def opcodes(self):
        return set(re.findall(r"^ +\d+  ([A-Z]\w+) ", self.bytecode, re.MULTILINE))

    @property
    def weight_bytes(self):
        parts = self.summary["parts"]
        return sum(part["decoded_bytes"] for part in parts if part["name"] == "weights")

    def list_kernel_calls(self, function="main"):
        """For each kernel that the function calls, the nodes that it computes."""
        code = self.bytecode.partition(f'function "{function}"')[2].split("function ")[0]
        return re.findall(r'Kernel +k\d+ "(.*)"', code)
