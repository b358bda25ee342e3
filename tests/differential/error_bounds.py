"""Running error analysis: how far two correct engines may differ, for each element.

An operator's bound is its operands' bounds, propagated through it, plus its own rounding error. A
sum of K terms has the error K * epsilon * sum(|term|) in any order of summation, so a sum of exact
zeros has none. The bounds are worst cases that compound with depth, so each is also limited by its
tensor's `absolute_tolerance`. That is the only limit for operators without a rule: control flow,
fused attention, recurrent operators and a few others.
"""

import math
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, helper

from differential.case import get_attributes, run_onnxruntime
from differential.evaluation import run_node
from differential.winograd import compute_winograd_bound, find_winograd_outputs, is_integer_valued

# Machine epsilon, which covers one rounding in each of the two engines. Operators' float64 results
# depend on float32 attributes and constants, so their epsilon is between the two types'.
EPSILONS = {np.dtype("f2"): 2.0**-10, np.dtype("f4"): 2.0**-23, np.dtype("f8"): 2.0**-30}
# In epsilons: Lithe's elementary functions are within 8, and ONNX Runtime's are allowed as many.
ELEMENTARY_ERROR = 16
# Exponentials may be clamped or flushed to zero below this.
UNDERFLOW_BOUND = 1e-25


def get_magnitudes(array):
    """Non-finite elements count as 0. Non-finite results are compared without a tolerance."""
    return np.abs(np.where(np.isfinite(array), array, 0), dtype=np.float64)


@dataclass
class Operation:
    """A node in one run. The lists have an item for each input, which is None if it's omitted."""

    node: NodeProto
    inputs: list
    bounds: list  # None for an input that is not floating-point
    output: np.ndarray
    output_index: int
    allows_winograd: bool

    @property
    def epsilon(self):
        return EPSILONS[self.output.dtype]

    def apply(self, arrays, op_type=None):
        """Runs the node with `arrays` in place of its leading floating-point inputs, in float32."""
        node = helper.make_node(op_type or self.node.op_type, [], self.node.output)
        for name, value in get_attributes(self.node).items():
            value = abs(value) if name in ("alpha", "beta") else value
            node.attribute.append(helper.make_attribute(name, value))
        replacements, feed = iter(arrays), {}
        for index, (x, bound) in enumerate(zip(self.inputs, self.bounds, strict=True)):
            node.input.append("" if x is None else f"input{index}")
            if x is not None:
                array = x if bound is None else np.asarray(next(replacements, x), np.float32)
                feed[node.input[-1]] = array
        return np.maximum(run_node(run_onnxruntime, node, [feed])[0][self.output_index], 0)

    def get_float_operands(self):
        """Returns the magnitudes and the bound of each floating-point input."""
        pairs = zip(self.inputs, self.bounds, strict=True)
        return [(get_magnitudes(x), bound) for x, bound in pairs if bound is not None]

    def compute_rounding_bound(self, epsilon_count):
        return epsilon_count * self.epsilon * get_magnitudes(self.output)

    def count_terms(self):
        """Returns an upper bound on the number of roundings in one element of a sum."""
        x, w, *_ = *self.inputs, None
        match self.node.op_type:
            case "Conv":
                count = w.size // w.shape[0]
            case "ConvTranspose":
                count = w.size // w.shape[1]
            case "MatMul":
                count = x.shape[-1]
            case "Gemm" | "CumSum":
                count = max(x.shape)
            case "Einsum":
                count = w.size
            case "ScatterElements" | "ScatterND":
                count = max(w.shape)
            case "AveragePool":
                count = math.prod(get_attributes(self.node)["kernel_shape"])
            case _:
                count = x.size // self.output.size
        return count + 8  # for a bias, scale factors and interpolation weights


def bound_exact(op):
    return 0


def bound_unchanged(op):
    """For a 1-Lipschitz function that doesn't round."""
    return op.bounds[0].max() if op.node.op_type == "TopK" else op.bounds[0]


def bound_selection(op):
    """Each output element is one of the input elements, and has at most their largest bound."""
    bounds = [bound for bound in op.bounds if bound is not None]
    if not any(map(np.any, bounds)):
        return 0
    return op.apply(bounds, op.node.op_type.replace("Min", "Max"))


def bound_cast(op):
    return (0 if op.bounds[0] is None else op.bounds[0]) + op.compute_rounding_bound(1)


def bound_dequantization(op):
    """The zero point, up to 255, may be scaled separately."""
    return op.compute_rounding_bound(2) + 255 * op.epsilon * get_magnitudes(op.inputs[1]).max()


def bound_addition(op):
    return sum(bound + op.epsilon * x for x, bound in op.get_float_operands())


def bound_multiplication(op):
    (a, a_bound), (b, b_bound) = op.get_float_operands()
    return a * b_bound + a_bound * (b + b_bound) + op.compute_rounding_bound(2)


def bound_division(op):
    (_, a_bound), (b, b_bound) = op.get_float_operands()
    numerator = a_bound + get_magnitudes(op.output) * b_bound
    return numerator / np.maximum(b - b_bound, 0) + op.compute_rounding_bound(4)


def bound_monotonic(op):
    """For a function that is monotonic in |x|: its range over the interval that may contain x."""
    x, bound = op.get_float_operands()[0]
    function = {
        "Sqrt": np.sqrt,
        "Log": np.log,
        "Reciprocal": np.reciprocal,
        "Pow": lambda base: base ** op.inputs[1].astype(np.float64),
    }[op.node.op_type]
    ends = function(x + bound), function(np.maximum(x - bound, 0))
    propagated = np.maximum(*(abs(end - function(x)) for end in ends))
    return propagated + op.compute_rounding_bound(ELEMENTARY_ERROR)


def bound_exponential(op):
    propagated = get_magnitudes(op.output) * np.expm1(op.bounds[0])
    return propagated + op.compute_rounding_bound(ELEMENTARY_ERROR) + UNDERFLOW_BOUND


def bound_activation(op):
    """The slopes are below 2. Most activations cancel terms of size 1, as in exp(x) - 1."""
    ((x, bound),) = op.get_float_operands()
    term_size = x + (op.node.op_type not in ("LeakyRelu", "HardSwish"))
    return 2 * bound + ELEMENTARY_ERROR * op.epsilon * term_size


def bound_sum(op):
    """For an operator that is a sum of its operands' elements, with nonnegative coefficients."""
    operands = op.get_float_operands()[: 1 if op.node.op_type == "Resize" else None]
    relative_error = op.count_terms() * op.epsilon
    return op.apply([bound + relative_error * (x + bound) for x, bound in operands])


def bound_nonlinear_reduction(op):
    ((x, bound),) = op.get_float_operands()
    rounding_bound = op.compute_rounding_bound(op.count_terms())
    match op.node.op_type:
        case "ReduceSumSquare":
            return op.apply([bound * (2 * x + bound)], "ReduceSum") + rounding_bound
        case "ReduceL2":
            return op.apply([bound], "ReduceSum") + rounding_bound
    log_bound = (op.count_terms() + 2 * ELEMENTARY_ERROR) * op.epsilon
    return op.apply([bound + 2 * op.epsilon * x], "ReduceMax") + log_bound + rounding_bound


def bound_contraction(op):
    (x, x_bound), (w, w_bound), *bias = operands = op.get_float_operands()
    # Integers are summed exactly in any order, up to the width of the significand.
    are_integers = all(not bound.any() and is_integer_valued(array) for array, bound in operands)
    if are_integers and op.apply([array for array, _ in operands]).max() * op.epsilon < 1:
        return 0
    relative_error = op.count_terms() * op.epsilon
    lhs = x_bound + relative_error * x
    bound = op.apply([lhs, w + w_bound, *(e + relative_error * b for b, e in bias)])
    no_bias = [np.zeros_like(b) for b, _ in bias]
    if w_bound.any():
        bound = bound + op.apply([x, w_bound, *no_bias])
    if op.allows_winograd:
        bound = bound + compute_winograd_bound(op.node, op.apply([x, w, *no_bias]))
    return bound


def bound_softmax(op):
    ((x, bound),) = op.get_float_operands()
    axis, is_log = get_attributes(op.node)["axis"], op.node.op_type == "LogSoftmax"
    probabilities = np.exp(op.output, dtype=np.float64) if is_log else op.output.astype(np.float64)
    shift = get_magnitudes(op.inputs[0].max(axis, keepdims=True))
    logit_bound = bound + op.epsilon * (2 * x + shift)
    sum_bound = np.log1p((probabilities * np.expm1(logit_bound)).sum(axis, keepdims=True))
    log_bound = logit_bound + sum_bound + (x.shape[axis] + 2 * ELEMENTARY_ERROR) * op.epsilon
    if is_log:
        return log_bound + op.compute_rounding_bound(2)
    return probabilities * np.expm1(log_bound) + UNDERFLOW_BOUND


def bound_normalization(op):
    """To first order, for a variance that is computed from the centered elements."""
    (x, bound), *parameters = op.get_float_operands()
    attributes = get_attributes(op.node)
    axes = tuple(range(attributes.get("axis", 2) % x.ndim, x.ndim))
    if op.node.op_type == "InstanceNormalization":
        parameters = [[a.reshape(-1, *[1] * len(axes)) for a in pair] for pair in parameters]
    (scale, scale_bound), (bias, bias_bound) = parameters

    def compute_mean(array):
        return array.mean(axes, np.float64, keepdims=True)

    relative_error = (math.prod(x.shape[axes[0] :]) + ELEMENTARY_ERROR) * op.epsilon
    centered = op.inputs[0] - compute_mean(op.inputs[0])
    deviation = np.sqrt(compute_mean(centered**2) + attributes["epsilon"])
    centered_bound = bound + compute_mean(bound + relative_error * x)
    deviation_error = np.sqrt(compute_mean(centered_bound**2)) / deviation + relative_error
    normalized = abs(centered) / deviation
    normalized_bound = centered_bound / deviation + normalized * deviation_error
    return normalized_bound * scale + normalized * scale_bound + bias_bound + 2 * op.epsilon * bias


RULES = {
    op_type: rule
    for rule, op_types in {
        bound_exact: "Floor Ceil Round Sign ConstantOfShape",
        bound_unchanged: "Relu Abs Neg Clip TopK",
        bound_selection: "Identity Reshape Squeeze Unsqueeze Flatten Transpose Slice Split Concat "
        "Pad Tile Expand Gather GatherElements GatherND DepthToSpace SpaceToDepth Trilu Where "
        "Compress Min Max ReduceMin ReduceMax MaxPool GlobalMaxPool",
        bound_cast: "Cast CastLike",
        bound_dequantization: "DequantizeLinear",
        bound_addition: "Add Sub",
        bound_multiplication: "Mul",
        bound_division: "Div",
        bound_monotonic: "Sqrt Log Reciprocal Pow",
        bound_exponential: "Exp",
        bound_activation: "Tanh Sigmoid Erf Gelu Softplus Softsign Elu Selu HardSigmoid HardSwish "
        "LeakyRelu Mish Atan Sin",
        bound_sum: "ReduceSum ReduceMean CumSum AveragePool GlobalAveragePool Resize "
        "ScatterElements ScatterND",
        bound_nonlinear_reduction: "ReduceSumSquare ReduceL2 ReduceLogSumExp",
        bound_contraction: "MatMul Gemm Einsum Conv ConvTranspose",
        bound_softmax: "Softmax LogSoftmax",
        bound_normalization: "LayerNormalization InstanceNormalization",
    }.items()
    for op_type in op_types.split()
}


def compute_error_bounds(case, run):
    """Returns the bounds of each floating-point value of `case` in `run`, by name."""
    winograd_outputs = find_winograd_outputs(case)
    sources = [x for x in case.find_sources() if x.dtype.kind == "f"]
    bounds = {x.name: np.zeros(x.arrays[run].shape) for x in sources}
    for node in case.find_live_nodes():
        inputs = [case.values[name].arrays[run] if name else None for name in node.input]
        input_bounds = [bounds.get(name) for name in node.input]
        # ONNX Runtime, which the rules call, can crash on an empty tensor.
        has_rule = node.op_type in RULES and all(x is None or x.size for x in inputs)
        for index, name in enumerate(node.output):
            value = case.values[name]
            if value.dtype.kind != "f":
                continue
            y, bound = value.arrays[run], np.inf
            if has_rule and y.size:
                op = Operation(node, inputs, input_bounds, y, index, name in winograd_outputs)
                with np.errstate(all="ignore"):
                    bound = RULES[node.op_type](op)
            if y.dtype == np.float16:
                bound = bound + float(np.finfo(y.dtype).smallest_subnormal)
            # fmin also replaces the NaN of inf * 0.
            bound = np.fmin(bound, value.absolute_tolerance, dtype=np.float64)
            bounds[name] = np.where(np.isfinite(y), bound, 0)
    return bounds
