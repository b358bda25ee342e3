"""Builds a graph one node at a time.

Each node is evaluated when it is added. That yields the expected values, replaces shape inference,
and lets a generator step inspect its operands.

A seed must give the same graph on every CPU, so a step may not depend on the low bits of an inexact
value. It may inspect shapes, which elements are finite, and `magnitude_bound`.
"""

import contextlib
import math
import random
from itertools import permutations

import numpy as np
from onnx import helper

from differential.case import Value, get_input_names, get_static_extent
from differential.evaluation import evaluate_node, require

RUN_COUNT = 3
MAX_ELEMENT_COUNT = 400_000
# Extents around each target's vector width, and above the row, key and K block sizes.
SMALL = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9]
MEDIUM = [12, 15, 16, 16, 17, 24, 31, 32, 32, 33, 47, 48, 49, 63, 64, 65]
LARGE = [96, 127, 128, 129, 145, 256, 257, 300, 520, 1030, 2100, 32768, 40001]
# Relative to a tensor's largest magnitude.
RELATIVE_TOLERANCES = {np.dtype("f2"): 1e-2, np.dtype("f4"): 1e-4, np.dtype("f8"): 1e-6}


def make_static_dim(extent):
    return (extent,) * RUN_COUNT


def count_elements(dims):
    """Returns the largest element count over the runs, counting an empty axis as 1."""
    return max(math.prod(max(dim[run], 1) for dim in dims) for run in range(RUN_COUNT))


class Builder(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy_random = np.random.default_rng(seed)
        self.nodes = []
        self.values = {}
        self.pool = []  # the values that later steps may consume
        self.dynamic_probability = self.choice([0, 0.3, 0.6, 0.9])
        self.empty_probability = self.choice([0, 0, 0, 0.15])
        self.non_finite_probability = self.choice([0, 0, 0, 0, 0.5])
        self.element_budget = self.choice([300, 3000, 30_000, 200_000])

    def sample_bool(self, probability):
        return self.random() < probability

    def choose_extent(self, limit):
        if self.sample_bool(self.empty_probability):
            return 0
        sizes = self.choice([SMALL, SMALL + MEDIUM, MEDIUM, MEDIUM + LARGE])
        return self.choice([size for size in sizes if size <= limit] or [1, 2, 3])

    def choose_dim(self, limit):
        if self.sample_bool(self.dynamic_probability):
            return tuple(self.choose_extent(limit) for _ in range(RUN_COUNT))
        return make_static_dim(self.choose_extent(limit))

    def choose_dims(self, rank, other_dims=()):
        """Returns `rank` dimensions that, together with `other_dims`, fit element_budget."""
        dims = []
        for remaining in range(rank, 0, -1):
            budget = self.element_budget / count_elements([*dims, *other_dims])
            dims.append(self.choose_dim(budget ** min(1, 1.5 / remaining)))
        self.shuffle(dims)
        return dims

    def choose_axis(self, x):
        require(x.rank > 0)
        return self.randrange(-x.rank, x.rank)

    def define_value(self, arrays, **traits):
        value = Value(f"v{len(self.values)}", [np.asarray(a) for a in arrays], **traits)
        self.values[value.name] = value
        return value

    def add_constant(self, array, dtype=None):
        return self.define_value([np.asarray(array, dtype)] * RUN_COUNT, is_constant=True)

    def add_input(self, arrays, dynamic_probability=0):
        value = self.define_value(arrays)
        value.declared = [
            self.choice([None, "n", "n" + "_".join(map(str, dim))])
            if get_static_extent(dim) is None or self.sample_bool(dynamic_probability)
            else dim[0]
            for dim in value.dims
        ]
        return value

    def add_integers(self, lists):
        """Adds an int64 operand whose value in each run is the corresponding item of `lists`."""
        if all(x == lists[0] for x in lists) and self.sample_bool(0.85):
            return self.add_constant(lists[0], np.int64)
        return self.add_input([np.array(x, np.int64) for x in lists])

    def generate_random_array(self, shape, dtype, scale):
        if dtype.kind == "b":
            return self.numpy_random.random(shape) < 0.6
        if dtype.kind == "f":
            return np.asarray(self.numpy_random.standard_normal(shape) * scale, dtype)
        low, high = (-128, 128) if dtype.itemsize == 1 else (-20, 21)
        return np.asarray(self.numpy_random.integers(low, high, shape)).astype(dtype)

    def add_tensor(self, dims, dtype, scale=1, constant_probability=0.7, fill=None):
        """Adds an initializer or an input. `fill(shape, run)` returns its elements."""
        require(count_elements(dims) <= MAX_ELEMENT_COUNT)
        dtype = np.dtype(dtype)
        shapes = [tuple(dim[run] for dim in dims) for run in range(RUN_COUNT)]
        make = fill or (lambda shape, _: self.generate_random_array(shape, dtype, scale))
        if len(set(shapes)) == 1 and self.sample_bool(constant_probability):
            return self.add_constant(make(shapes[0], 0), dtype)
        arrays = [np.array(make(shape, run), dtype) for run, shape in enumerate(shapes)]
        if dtype.kind == "f" and fill is None and self.sample_bool(self.non_finite_probability):
            for array in (a for a in arrays if a.size):
                array.flat[self.randrange(array.size)] = self.choice([np.nan, np.inf, -np.inf])
        return self.add_input(arrays, self.dynamic_probability / 4)

    def find_or_add_tensor(self, dims, dtype, **options):
        """Returns a new or existing value with `dims` and `dtype`."""
        known = [x for x in self.pool if x.dims == list(dims) and x.dtype == dtype]
        if known and self.sample_bool(0.5):
            return self.choice(known)
        return self.add_tensor(dims, dtype, **options)

    def choose_broadcast_dims(self, dims):
        """Returns a shape that broadcasts to `dims`. An axis may broadcast in some runs only."""
        dims = dims[self.choice([0, 0, self.randint(0, len(dims))]) :]
        per_run_dims = [tuple(self.choice([1, n]) for n in dim) for dim in dims]
        weights = [self.choice([1, 4, 100]), 2, self.dynamic_probability]
        return [
            self.choices([dim, make_static_dim(1), other], weights)[0]
            for dim, other in zip(dims, per_run_dims, strict=True)
        ]

    def add_node(
        self,
        op,
        *inputs,
        outputs=1,
        exact=False,
        rounds=True,
        ignores_rounding=False,
        is_ill_conditioned=False,
        runs=None,
        **attributes,
    ):
        """Appends a node. A list among the inputs is an int64 constant.

        `exact`: the operator is correctly rounded, so its result is bitwise reproducible.
        `rounds=False`: the operator only moves or selects elements.
        `ignores_rounding`: the result is exact even if the operands are not.
        `is_ill_conditioned`: the error isn't proportional to the result's magnitude, so only the
        per-element bounds apply to the result and to its consumers.
        `runs`: the outputs in each run, if they are known without evaluating the node.
        """
        inputs = [self.add_constant(x, np.int64) if isinstance(x, list) else x for x in inputs]
        names = [f"v{len(self.values) + k}" for k in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, **attributes)
        operands = [self.values[name] for name in get_input_names(node)]
        # inf * x is -inf, NaN or inf if x is within rounding error of zero.
        if rounds and op not in ("Add", "Sub", "Min", "Max"):
            require(all(a.is_exact or not b.has_infinity for a, b in permutations(operands, 2)))
        feeds = [{x.name: x.arrays[run] for x in operands} for run in range(RUN_COUNT)]
        runs, unspecified_runs = (runs, set()) if runs else evaluate_node(node, feeds)
        results = [self.define_value(arrays) for arrays in zip(*runs, strict=True)]
        for y in results:
            require(len({array.ndim for array in y.arrays}) == 1)
            y.unspecified_runs = unspecified_runs.union(*(x.unspecified_runs for x in operands))
            is_float = y.dtype.kind == "f"
            keeps_bits = not is_float or not rounds or (exact and y.dtype.itemsize > 2)
            y.is_exact = ignores_rounding or (keeps_bits and all(x.is_exact for x in operands))
            require(y.size <= MAX_ELEMENT_COUNT and y.rank <= 6 and (is_float or y.is_exact))
            if y.dtype == np.float16 and rounds:
                # Lithe keeps intermediates in float32, where they don't overflow.
                for run, array in enumerate(y.arrays):
                    finite = all(np.isfinite(x.arrays[run]).all() for x in operands)
                    require(not finite or np.isfinite(array).all())
            if is_float:
                own = RELATIVE_TOLERANCES[y.dtype] * max(y.magnitude, 1) if rounds else 0
                y.absolute_tolerance = max(
                    [own] + [x.absolute_tolerance * self.estimate_gain(x, y) for x in operands]
                )
            if is_ill_conditioned:
                y.absolute_tolerance = math.inf
            if rounds and y.absolute_tolerance < math.inf:
                require(y.magnitude_bound < (1e3 if y.dtype == np.float16 else 1e6))
        self.nodes.append(node)
        return results[0] if outputs == 1 else results

    def add_movement(self, op, *inputs, **attributes):
        return self.add_node(op, *inputs, rounds=False, **attributes)

    @staticmethod
    def estimate_gain(x, y):
        return max(max(y.magnitude, 1) / max(x.magnitude, 1), 1) if x.absolute_tolerance else 0

    @contextlib.contextmanager
    def enter_subgraph(self):
        """Collects the nodes of a subgraph, whose values are not visible outside it."""
        outer = self.nodes, self.pool
        self.nodes, self.pool = [], list(self.pool)
        try:
            yield self.nodes
        finally:
            self.nodes, self.pool = outer
