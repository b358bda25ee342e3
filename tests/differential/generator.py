"""Generates a random graph from a seed."""

import contextlib

import numpy as np
from onnx import helper

from differential import arithmetic, convolution, matmul, movement, sensitive, structured_data
from differential.builder import RUN_COUNT, Builder
from differential.case import Case, get_input_names
from differential.evaluation import RejectedError, require
from differential.targets import TARGET_FEATURES, is_target_supported

# Steps that compile to kernels only, without control flow or plugin calls.
KERNEL_STEPS = (
    arithmetic.STEPS | movement.STEPS | matmul.STEPS | convolution.STEPS | structured_data.STEPS
)


def apply_random_step(g, x, steps, is_acceptable=lambda _: True):
    """Applies one of `steps` that is valid for `x`, and returns its result, or `x` if none is."""
    for _ in range(20):
        (step,) = g.choices(list(steps), list(steps.values()))
        length, pool = len(g.nodes), list(g.pool)
        with contextlib.suppress(RejectedError):
            y = step(g, x)
            require(is_acceptable(y) and (g.empty_probability or all(a.size for a in y.arrays)))
            g.pool.append(y)
            return y
        g.nodes[length:], g.pool = [], pool
    return x


def make_subgraph(g, nodes, inputs, outputs):
    outputs = [g.add_movement("Identity", y) for y in outputs]
    return helper.make_graph(nodes, "body", inputs, [y.make_value_info() for y in outputs])


def inherit_tolerance(y, sources, trip_count=1):
    y.unspecified_runs.update(*(x.unspecified_runs for x in sources))
    y.is_exact = all(x.is_exact for x in sources)
    y.absolute_tolerance = max(x.absolute_tolerance for x in sources) * trip_count
    return y


def add_if(g, x):
    if x.rank > 0 and g.sample_bool(0.5):
        extent = g.add_node(
            "Gather", g.add_node("Shape", x), g.add_constant(g.choose_axis(x), np.int64)
        )
        condition = g.add_node(
            g.choice(["Greater", "Equal"]), extent, g.add_constant(g.choose_extent(17), np.int64)
        )
    else:
        condition = g.add_tensor([], bool, constant_probability=0.1)
    branches, results = {}, []
    for name in ("then_branch", "else_branch"):
        with g.enter_subgraph() as nodes:
            y = x
            for _ in range(g.randint(0, 2)):
                y = apply_random_step(
                    g, y, ALL_STEPS, lambda y: (y.dtype, y.rank) == (x.dtype, x.rank)
                )
            branches[name] = make_subgraph(g, nodes, [], [y])
            results.append(y)
    runs = [[results[0 if taken else 1].arrays[run]] for run, taken in enumerate(condition.arrays)]
    y = g.add_movement("If", condition, runs=runs, **branches)
    require(y.dtype.kind == "f" or all(x.is_exact for x in results))
    return inherit_tolerance(y, results)


def add_loop(g, x):
    x = arithmetic.convert_to_float(g, x)
    with g.enter_subgraph() as nodes:
        iteration, condition = (
            g.define_value([np.int64(0)] * RUN_COUNT),
            g.define_value([np.True_] * RUN_COUNT),
        )
        y = state = g.define_value(
            x.arrays, is_exact=False, absolute_tolerance=x.absolute_tolerance
        )
        for _ in range(g.randint(1, 2)):
            y = apply_random_step(
                g, y, KERNEL_STEPS, lambda y: (y.dtype, y.dims) == (x.dtype, x.dims)
            )
        y = g.add_node("Tanh", g.add_node("Add", y, arithmetic.add_cast(g, iteration, x.dtype)))
        next_condition = (
            g.add_node("Less", iteration, g.add_constant(1, np.int64))
            if g.sample_bool(0.3)
            else condition
        )
        body = make_subgraph(
            g,
            nodes,
            [iteration.make_value_info([]), condition.make_value_info([]), state.make_value_info()],
            [next_condition, y, y],
        )
    trip_count = g.add_integers(
        [g.randint(1, 3) for _ in range(RUN_COUNT)] if g.sample_bool(0.5) else [2] * RUN_COUNT
    )
    results = g.add_node("Loop", trip_count, g.add_constant(True), x, body=body, outputs=2)
    return inherit_tolerance(g.choice(results), [y], trip_count=3)


ALL_STEPS = KERNEL_STEPS | {
    add_if: 2,
    add_loop: 2,
    movement.add_data_dependent_selection: 1,
    matmul.add_rnn: 1,
}


def generate_case(seed, steps=ALL_STEPS, precisions=("high", "high", "high", "highest")):
    g = Builder(seed)
    # Reweighting the steps per graph makes pairs of rare operators more likely.
    steps = {step: weight * g.choice([0.2, 1, 1, 5]) for step, weight in steps.items()}
    dtype = g.choice(["f4"] * 16 + arithmetic.TYPES)
    x = g.add_tensor(
        g.choose_dims(g.choice([1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5])), dtype, constant_probability=0.05
    )
    g.pool.append(x)
    result_names = []
    has_sensitive_step = g.sample_bool(0.25)
    for _ in range(g.randint(0, 3) if has_sensitive_step else g.randint(2, 8)):
        x = apply_random_step(g, x if g.sample_bool(0.85) else g.choice(g.pool), steps)
        result_names.append(x.name)
    if has_sensitive_step:
        result_names.append(apply_random_step(g, x, sensitive.STEPS).name)
    consumed_names = {name for node in g.nodes for name in get_input_names(node)}
    outputs = [
        name for name in result_names if name not in consumed_names or g.sample_bool(0.1)
    ] or result_names[-1:]
    target = next(filter(is_target_supported, g.sample([*TARGET_FEATURES], len(TARGET_FEATURES))))
    threads, precision = g.choice([1, 1, 2, 3]), g.choice(precisions)
    outputs, runs = list(dict.fromkeys(outputs)), list(range(RUN_COUNT))
    return Case(g.nodes, outputs, g.values, runs, target, threads, precision)


def generate_guarded_case(seed):
    """guarded_run supports only kernels, and compiles with the default precision."""
    return generate_case(seed, KERNEL_STEPS, ["high"])
