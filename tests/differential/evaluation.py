"""Computes the expected outputs of a single node, with the same result on every CPU.

"The same" means bitwise for exact values, and within rounding error for the others. In particular
the shapes, and the indices of NaN and infinite elements, don't depend on the CPU.
"""

from functools import partial

import numpy as np
from onnx import helper

from differential.case import (
    find_differences,
    is_same_type,
    make_model,
    run_onnxruntime,
    run_reference,
)
from differential.worker import run_in_subprocess

# The reference evaluator takes seconds for a windowed operator on a larger input.
MAX_REFERENCE_WINDOW_INPUT_SIZE = 2000


class RejectedError(Exception):
    """The step is invalid for its operand."""


def require(condition):
    if not condition:
        raise RejectedError


def run_node(run_model, node, feeds):
    """Returns the outputs of `node` for each of `feeds`."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in feeds[0].items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    try:
        return run_model(make_model([node], inputs, outputs), feeds)
    except Exception as error:
        raise RejectedError from error


def convert_to_unsigned(node, feeds):
    """Shifts ConvInteger's int8 operands and zero points to uint8, which preserves the result."""
    names = ["x", "w", "x_zero_point", "w_zero_point"]
    unsigned_node = helper.make_node(node.op_type, names, node.output)
    unsigned_node.attribute.extend(node.attribute)
    unsigned_feeds = []
    for feed in feeds:
        arrays = [feed[name] for name in node.input]
        arrays += [np.zeros((), array.dtype) for array in arrays[len(arrays) - 2 : 2]]
        shifted = [np.asarray(a.astype(np.int16) - np.iinfo(a.dtype).min, np.uint8) for a in arrays]
        unsigned_feeds.append(dict(zip(names, shifted, strict=True)))
    return unsigned_node, unsigned_feeds


def evaluate_node(node, feeds):
    """Returns the outputs for each of `feeds`, and the runs whose outputs are unspecified.

    ONNX leaves many results on NaN, infinity and empty tensors unspecified. They count as specified
    if ONNX Runtime and the reference evaluator match.
    """
    # Without VNNI, ONNX Runtime's uint8 x int8 GEMM saturates. Its uint8 x uint8 GEMM is exact.
    if node.op_type == "MatMulInteger":
        return run_node(run_reference, node, feeds), set()
    if node.op_type == "ConvInteger":
        node, feeds = convert_to_unsigned(node, feeds)
    # Some of ONNX Runtime's operators crash on empty tensors.
    is_empty = not all(array.size for feed in feeds for array in feed.values())
    run_model = partial(run_in_subprocess, run_onnxruntime) if is_empty else run_onnxruntime
    non_finite_names = {name for f in feeds for name in f if not np.isfinite(f[name]).all()}
    # IEEE 754 determines the result of a convolution unless a non-finite weight meets padding.
    if node.op_type == "Conv":
        non_finite_names &= {node.input[1]}
    if not is_empty and not non_finite_names:
        return run_node(run_model, node, feeds), set()

    if any(attribute.name == "kernel_shape" for attribute in node.attribute):
        require(all(a.size < MAX_REFERENCE_WINDOW_INPUT_SIZE for f in feeds for a in f.values()))
    reference_runs, runs = run_node(run_reference, node, feeds), run_node(run_model, node, feeds)
    unspecified_runs = set()
    for run, reference_outputs in enumerate(reference_runs):
        for reference, output in zip(reference_outputs, runs[run], strict=True):
            require(is_same_type(output, reference))
            if find_differences(output, reference, 0.05).any():
                # ONNX Runtime's handling of NaN depends on the instruction set, so a mismatch on
                # non-finite operands must change neither the graph nor the values that follow.
                require(non_finite_names)
                unspecified_runs.add(run)
    for run in unspecified_runs:
        runs[run] = reference_runs[run]
    return runs, unspecified_runs
