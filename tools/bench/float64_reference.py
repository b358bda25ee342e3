"""Runs an ONNX model in float64 with ONNX's NumPy reference evaluator, independently of Lithe."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from bench.inputs import Array, Feed, Run
from bench.reference_operators import OPERATORS

FLOAT_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16}
TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype"}


def convert_tensor(tensor: TensorProto) -> None:
    if tensor.data_type in FLOAT_TYPES:
        array = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def make_value_attribute(value: object) -> AttributeProto:
    return helper.make_attribute("value", numpy_helper.from_array(np.array(value, np.float64)))


def convert_nodes(nodes: Iterable[onnx.NodeProto]) -> None:
    for node in nodes:
        if node.op_type == "ConstantOfShape" and not node.attribute:
            node.attribute.append(make_value_attribute([0]))
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                continue
            if attribute.name in ("value_float", "value_floats"):
                attribute.CopyFrom(make_value_attribute(helper.get_attribute_value(attribute)))
            elif attribute.name in TYPE_ATTRIBUTES and attribute.i in FLOAT_TYPES:
                attribute.i = TensorProto.DOUBLE
            elif attribute.type == AttributeProto.TENSOR:
                convert_tensor(attribute.t)
            elif attribute.type == AttributeProto.GRAPH:
                convert_graph(attribute.g)


def convert_graph(graph: onnx.GraphProto) -> None:
    """Converts floating-point tensors to float64. The evaluator ignores declared types."""
    for tensor in graph.initializer:
        convert_tensor(tensor)
    convert_nodes(graph.node)


class Float64Evaluator(ReferenceEvaluator):
    """A subclass, so that subgraphs and function bodies also use OPERATORS."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords["new_ops"] = OPERATORS
        super().__init__(*arguments, **keywords)


def load_float64(path: Path) -> Run:
    """Returns a function that runs the model, with floating-point outputs in float64."""
    model = onnx.load(path)
    convert_graph(model.graph)
    for function in model.functions:
        convert_nodes(function.node)
    evaluator = Float64Evaluator(model)

    def run(feed: Feed) -> Sequence[Array]:
        floats = {name: x.astype(np.float64) for name, x in feed.items() if x.dtype.kind == "f"}
        with np.errstate(all="ignore"):
            return [np.asarray(y) for y in evaluator.run(None, feed | floats)]

    return run
