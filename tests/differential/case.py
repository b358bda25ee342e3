"""A test case: a graph with every tensor's value in each run, and the reference engines."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import onnxruntime
from onnx import NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]


@dataclass(eq=False)
class Value:
    name: str
    arrays: list[np.ndarray]  # one for each run
    is_constant: bool = False
    # For an input, the extents that the model declares: integers, names or None.
    declared: list | None = None
    # Whether the value is bitwise reproducible, so that it may be rounded or compared.
    is_exact: bool = True
    # The largest difference that rounding error can explain in any element. See error_bounds.py.
    absolute_tolerance: float = 0
    # The runs in which the elements depend on behavior that ONNX leaves unspecified.
    unspecified_runs: set[int] = field(default_factory=set)

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def dims(self):
        """For each axis, its extent in each run."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def size(self):
        return max(array.size for array in self.arrays)

    @cached_property
    def is_finite(self):
        return all(np.isfinite(array).all() for array in self.arrays)

    @cached_property
    def has_infinity(self):
        return any(np.isinf(array).any() for array in self.arrays)

    @cached_property
    def magnitude(self):
        return max(float(abs(a[np.isfinite(a)].astype(float)).max(initial=0)) for a in self.arrays)

    @property
    def magnitude_bound(self):
        """`magnitude`, at least 1, rounded up to 1.2345 times a power of two.

        Unlike a power of two or an integer, such a boundary is not a typical result of arithmetic,
        so the bound is insensitive to rounding error in `magnitude`.
        """
        return math.ldexp(1.2345, math.frexp(max(self.magnitude, 1) / 1.2345)[1])

    def make_value_info(self, shape=None):
        return helper.make_tensor_value_info(
            self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape
        )


def get_static_extent(dim):
    """Returns the extent if it is equal in all runs, and otherwise None."""
    return dim[0] if len(set(dim)) == 1 else None


def get_input_names(node):
    """Returns the inputs of `node`, including the values that its subgraphs capture."""
    names = [name for name in node.input if name]
    for graph in (a.g for a in node.attribute if a.HasField("g")):
        own = {x.name for x in graph.input} | {name for n in graph.node for name in n.output}
        names += [name for n in graph.node for name in get_input_names(n) if name not in own]
    return list(dict.fromkeys(names))


def get_attributes(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def make_model(nodes, inputs, outputs, constants=()):
    graph = helper.make_graph(nodes, "main", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=OPSETS, ir_version=11)


@lru_cache(64)
def create_session(serialized_model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(serialized_model, options)


def run_onnxruntime(model, feeds):
    session = create_session(model.SerializeToString())
    return [session.run(None, feed) for feed in feeds]


def run_reference(model, feeds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        evaluator = ReferenceEvaluator(model)
        return [[np.asarray(y) for y in evaluator.run(None, feed)] for feed in feeds]


def is_same_type(actual, expected):
    return (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def find_differences(actual, expected, tolerance):
    """Returns a mask of the differing elements, or True if the shape or dtype differs.

    `tolerance` is absolute, and is a number or an array. It applies only to finite elements.
    """
    if not is_same_type(actual, expected):
        return np.True_
    if actual.dtype.kind != "f":
        return actual != expected
    with np.errstate(invalid="ignore"):
        difference = abs(actual.astype(float) - expected)
    is_equal = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return ~(is_equal | (np.isfinite(difference) & (difference <= tolerance)))


@dataclass
class Case:
    """A name that `nodes` consume but don't define is an input or an initializer."""

    nodes: list[NodeProto]
    outputs: list[str]
    values: dict[str, Value] = field(repr=False)
    runs: list[int]
    target: str
    threads: int
    precision: str

    def find_live_nodes(self):
        live_names, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if live_names.intersection(node.output):
                nodes.append(node)
                live_names.update(get_input_names(node))
        return nodes[::-1]

    def find_sources(self):
        nodes = self.find_live_nodes()
        defined = {name for node in nodes for name in node.output}
        names = dict.fromkeys(
            [name for node in nodes for name in get_input_names(node)] + self.outputs
        )
        return [self.values[name] for name in names if name not in defined]

    def build_model(self):
        sources = self.find_sources()
        return make_model(
            self.find_live_nodes(),
            [
                x.make_value_info(x.declared or list(map(get_static_extent, x.dims)))
                for x in sources
                if not x.is_constant
            ],
            [self.values[name].make_value_info() for name in self.outputs],
            [numpy_helper.from_array(x.arrays[0], x.name) for x in sources if x.is_constant],
        )

    def make_feeds(self):
        inputs = [x for x in self.find_sources() if not x.is_constant]
        return [{x.name: x.arrays[run] for x in inputs} for run in self.runs]
