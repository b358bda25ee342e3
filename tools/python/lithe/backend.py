"""Lithe as an `onnx.backend`. A model is compiled, serialized and loaded in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from lithe.compiler import jit
from lithe.errors import Error
from lithe.model import Model

JIT_OPTIONS = ("threads", "shapes", "precision", "plugin_path")
# The newest opset that the compiler supports. The installed onnx may define newer ones.
MAX_OPSET = 27


class BackendRep(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.result_type = base.namedtupledict("Outputs", model.output_names)

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping, a sequence or a single value. Options are those of `Model.run`."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self.model.inputs):
                raise Error(f"the input count is {len(values)}, expected {self.model.inputs}")
            inputs = dict(zip(self.model.inputs, values, strict=False))
        results = self.model.run(inputs, **options)
        return self.result_type(*(results[name] for name in self.model.output_names))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Passes on the options of `jit`, and ignores those that ONNX's test runner adds."""
        if not cls.supports_device(device):
            raise Error(f"device is {device!r}, expected 'CPU'")
        jit_options = {name: options[name] for name in JIT_OPTIONS if name in options}
        return BackendRep(jit(model, **jit_options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph_inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in arrays.items()
        ]
        graph_outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        default_version = 1 if node.domain else min(onnx.defs.onnx_opset_version(), MAX_OPSET)
        opset = helper.make_opsetid(node.domain, options.get("opset_version", default_version))
        graph = helper.make_graph([node], node.op_type, graph_inputs, graph_outputs)
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **options).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
