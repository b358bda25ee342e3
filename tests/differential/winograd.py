"""Where the `high` precision may use Winograd's algorithm, and the error that it may then have."""

import numpy as np

from differential.case import get_attributes

CONVOLUTIONS = {"Conv", "ConvTranspose"}
CONTRACTIONS = CONVOLUTIONS | {"MatMul", "Gemm", "Einsum", "MatMulNBits", "Attention"}
# These amplify noise around zero or around a threshold, in any operand but a dividend.
SENSITIVE_OPERATORS = {
    *("Div", "Reciprocal", "Sqrt", "Log", "Pow"),
    *("Less", "LessOrEqual", "Greater", "Equal", "Floor", "Ceil", "Round", "Sign"),
}
MAX_RELATIVE_RMS_ERROR = 5e-5
MIN_RMS_ELEMENT_COUNT = 1000
# Relative to the largest sum of |term| in a tile.
MAX_RELATIVE_TILE_ERROR = 2e-5
# A tile has at most 8 outputs on an axis, spaced by the dilation.
MAX_TILE_RADIUS = 7


def is_integer_valued(array):
    return bool((array == np.rint(array)).all())


def is_learned_filter(weights):
    return weights.min(initial=0) < 0 < weights.max(initial=0) and not is_integer_valued(weights)


def find_winograd_outputs(case):
    """Returns the outputs of convolutions with learned filters that feed no sensitive operator.

    Only the nearest contraction upstream of a sensitive operator counts as feeding it.
    """
    sensitive_names, winograd_outputs = set(), set()
    for node in reversed(case.find_live_nodes() if case.precision == "high" else []):
        is_sensitive, operands = not sensitive_names.isdisjoint(node.output), []
        if node.op_type in CONVOLUTIONS and not is_sensitive:
            if all(map(is_learned_filter, case.values[node.input[1]].arrays)):
                winograd_outputs.update(node.output)
        elif is_sensitive and node.op_type not in CONTRACTIONS:
            operands = node.input
        elif node.op_type in SENSITIVE_OPERATORS:
            operands = node.input[1:] if node.op_type == "Div" else node.input
        sensitive_names.update(x for x in operands if x and case.values[x].dtype.kind == "f")
    return winograd_outputs


def compute_winograd_rms_error(case, run, name, actual):
    """Returns the relative RMS error of output `name`, if it is one such convolution of inputs.

    Returns 0 for any other output, where cancellation may amplify the error of a correct kernel.
    """
    if name not in find_winograd_outputs(case) or actual.dtype != np.float32:
        return 0
    (node,) = [node for node in case.find_live_nodes() if name in node.output]
    if not set(filter(None, node.input)) <= {x.name for x in case.find_sources()}:
        return 0
    expected = case.values[name].arrays[run]
    is_finite = np.isfinite(expected)
    actual, expected = actual[is_finite].astype(float), expected[is_finite].astype(float)
    if np.count_nonzero(expected) < MIN_RMS_ELEMENT_COUNT:
        return 0
    return np.sqrt(np.square(actual - expected).sum() / np.square(expected).sum())


def compute_winograd_bound(node, term_sums):
    """Returns each output's error bound, from `term_sums`, which is each output's sum of |term|."""
    attributes, rank = get_attributes(node), term_sums.ndim - 2
    radii = MAX_TILE_RADIUS * np.array(attributes.get("dilations", [1] * rank))
    if node.op_type == "ConvTranspose":
        radii *= attributes.get("strides", 1)
    maxima = term_sums.copy()
    for axis, radius in enumerate(radii, 2):
        # A sliding maximum, whose radius about doubles in each iteration.
        view, covered = np.moveaxis(maxima, axis, 0), 0
        while shift := min(covered + 1, radius - covered):
            view[shift:] = np.maximum(view[shift:], view[:-shift])
            view[:-shift] = np.maximum(view[:-shift], view[shift:])
            covered += shift
    return MAX_RELATIVE_TILE_ERROR * maxima
