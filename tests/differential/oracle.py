"""Compares Lithe's outputs with the expected values, and minimizes a failing case."""

import functools
from dataclasses import replace

import numpy as np
import onnx.printer

import lithe
from differential.case import find_differences, get_input_names, is_same_type, run_reference
from differential.error_bounds import compute_error_bounds
from differential.winograd import MAX_RELATIVE_RMS_ERROR, compute_winograd_rms_error
from differential.worker import run_lithe


def find_failure(case, runner=run_lithe):
    """Describes Lithe's error or first mismatch on `case`, or returns None."""
    try:
        runs = runner(case)
    except lithe.Error as error:
        return str(error)
    mismatches = (find_mismatch(case, *item) for item in zip(case.runs, runs, strict=True))
    return next(filter(None, mismatches), None)


def find_mismatch(case, run, outputs):
    """Describes the first of `outputs` that matches neither ONNX Runtime nor the reference."""
    get_bounds = functools.cache(lambda: compute_error_bounds(case, run))
    for index, (name, actual) in enumerate(zip(case.outputs, outputs, strict=True)):
        value, label = case.values[name], f"{name} in run {run}"
        expected = value.arrays[run]
        if not is_same_type(actual, expected):
            return (
                f"{label}: {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
            )
        if run in value.unspecified_runs or np.array_equal(actual, expected):
            continue
        tolerance = get_bounds()[name] if value.dtype.kind == "f" else np.zeros(expected.shape)
        mismatched = find_differences(actual, expected, tolerance)
        if mismatched.any() and not matches_reference(
            case, run, index, actual, tolerance, mismatched
        ):
            at = tuple(np.argwhere(mismatched)[0].tolist())
            return (
                f"{label}: {mismatched.sum()} elements of {expected.shape} differ; "
                f"{at} is {actual[at]}, expected {expected[at]} within {tolerance[at]:.3g}"
            )
        if (error := compute_winograd_rms_error(case, run, name, actual)) > MAX_RELATIVE_RMS_ERROR:
            return f"{label}: relative RMS error is {error:.3g}, over {MAX_RELATIVE_RMS_ERROR}"
    return None


def matches_reference(case, run, index, actual, tolerance, mismatched):
    """Returns whether `actual` matches ONNX's reference evaluator at all `mismatched` elements."""
    try:
        reference = run_reference(case.build_model(), replace(case, runs=[run]).make_feeds())[0][
            index
        ]
    except Exception:
        return False
    return not (find_differences(actual, reference, tolerance) & mismatched).any()


def generate_smaller_cases(case):
    """Yields `case` with fewer runs or outputs, or with a node replaced by graph inputs."""
    nodes = case.find_live_nodes()
    if len(case.runs) > 1:
        yield from (replace(case, runs=[run]) for run in case.runs)
    if len(case.outputs) > 1:
        yield from (replace(case, outputs=[name]) for name in case.outputs)
    defined = {name for node in nodes for name in node.output}
    last = get_input_names(nodes[-1]) if nodes else []
    yield from (replace(case, outputs=[name]) for name in last if name in defined)
    for node in reversed(nodes[:-1]):
        yield replace(case, nodes=[other for other in nodes if other is not node])


def shrink_case(case, runner):
    while smaller := next(
        (c for c in generate_smaller_cases(case) if find_failure(c, runner)), None
    ):
        case = smaller
    return case


def format_report(case, runner):
    model = case.build_model()
    graph = onnx.printer.to_text(model.graph).split("{", 1)[0].split("<")[0]
    options = f"{case.target}, {case.threads} threads, precision {case.precision}"
    lines = [f"{find_failure(case, runner)} ({options})", graph.strip()]
    for x in case.find_sources():
        array = x.arrays[case.runs[0]]
        contents = array.tolist() if array.size <= 8 else ""
        lines.append(
            f"  {x.name}{' constant' * x.is_constant}: {array.dtype}{array.shape} {contents}"
        )
    return "\n".join(
        lines + [f"  {onnx.printer.to_text(node).strip()}" for node in model.graph.node]
    )
