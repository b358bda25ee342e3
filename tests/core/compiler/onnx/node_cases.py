"""ONNX's node cases, which `collect_testcases` generates."""

import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

MAX_OPSET = 27


@dataclass
class NodeCase:
    model: onnx.ModelProto
    inputs: dict
    outputs: list
    rtol: float
    atol: float

    @property
    def opset(self):
        return next((entry.version for entry in self.model.opset_import if not entry.domain), 1)

    def copy_model(self):
        """A copy of the model, relabeled as MAX_OPSET if it is newer."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        for entry in model.opset_import:
            if not entry.domain:
                entry.version = min(entry.version, MAX_OPSET)
        return model


def to_numpy(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [to_numpy(element) for element in value]
    if value is None:
        return None
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def generate_cases():
    cases = {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        generated = collect_testcases()
    for case in generated:
        ((inputs, outputs),) = case.data_sets
        names = [value.name for value in case.model.graph.input]
        feed = dict(zip(names, to_numpy(list(inputs)), strict=True))
        cases[case.name] = (case.model, feed, to_numpy(list(outputs)), case.rtol, case.atol)
    return cases


def load_cases(cache_directory):
    """Generating the cases takes 10 s, so they are cached for each version of onnx."""
    path = cache_directory / f"node-cases-{onnx.__version__}.pickle"
    if not path.exists():
        with NamedTemporaryFile(dir=cache_directory, delete=False) as file:
            pickle.dump(generate_cases(), file)
        Path(file.name).replace(path)
    return {name: NodeCase(*fields) for name, fields in pickle.loads(path.read_bytes()).items()}


CASES = load_cases(Path(os.environ.get("LITHE_BUILD_DIR", Path(__file__).parents[4] / "build")))
