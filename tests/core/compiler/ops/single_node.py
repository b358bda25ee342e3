"""Models of one node, run by Lithe and by ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import lithe

RANDOM = np.random.default_rng(0)
MICROSOFT = "com.microsoft"
F, I32, I64, U8, I8 = np.float32, np.int32, np.int64, np.uint8, np.int8


class GraphInput(np.ndarray):
    """A graph input. A plain array becomes an initializer."""


def as_input(array):
    return np.asarray(array).view(GraphInput)


def make_weights(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def make_input(*shape):
    return as_input(make_weights(*shape))


def make_scales(*shape):
    return RANDOM.uniform(0.01, 0.03, shape).astype(np.float32)


def make_integers(dtype, *shape, limit=None):
    info = np.iinfo(dtype)
    return RANDOM.integers(max(info.min, -(limit or 999)), limit or info.max + 1, shape, dtype)


def make_case(op, *inputs, opset=21, outputs="y", **attributes):
    """`outputs` has a letter for each output, or a dash for an omitted one."""
    domain, _, name = op.replace("ms.", f"{MICROSOFT}.").rpartition(".")
    names = ["" if value is None else f"in{k}" for k, value in enumerate(inputs)]
    results = [letter.strip("-") for letter in outputs]
    node = helper.make_node(name, names, results, domain=domain, **attributes)
    return pytest.param(node, dict(zip(names, inputs, strict=True)), opset, id=f"{op}-{opset}")


def build_model(node, values, opset, dynamic):
    inputs, constants = [], []
    for name, value in values.items():
        if isinstance(value, GraphInput):
            dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
            is_size_list = node.op_type == "Resize" and name == "in3"  # needs a static length
            shape = [None] * value.ndim if dynamic and not is_size_list else value.shape
            inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        elif name:
            constants.append(numpy_helper.from_array(np.asarray(value), name))
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "case", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def get_feed(values):
    return {
        name: np.asarray(value) for name, value in values.items() if isinstance(value, GraphInput)
    }


def run_lithe(node, values, opset, dynamic=True):
    compiled = lithe.jit(build_model(node, values, opset, dynamic), threads=1)
    return list(compiled.run(get_feed(values)).values())


def run_onnxruntime(node, values, opset):
    session = onnxruntime.InferenceSession(build_model(node, values, opset, dynamic=True))
    return session.run(None, get_feed(values))
