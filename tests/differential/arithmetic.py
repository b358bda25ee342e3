"""Generator steps for elementwise operators, reductions and normalizations."""

import numpy as np
from onnx import helper

from differential.builder import count_elements, make_static_dim
from differential.evaluation import require

TYPES = ["f4", "f4", "f4", "f2", "f8", "i4", "i8", "i1", "u1", "i2", "u4", "?"]
SMOOTH_ACTIVATIONS = (
    "Tanh Sigmoid Erf Gelu Softplus Softsign Elu Selu HardSigmoid HardSwish LeakyRelu Mish Atan"
)


def add_cast(g, x, dtype):
    dtype = np.dtype(dtype)
    if x.dtype.kind == "f" and dtype.kind in "iu":
        # An out-of-range conversion is undefined.
        require(x.is_exact and x.is_finite and x.magnitude < 127)
        x = g.add_movement("Abs", x) if dtype.kind == "u" else x
    to = helper.np_dtype_to_tensor_dtype(dtype)
    return x if x.dtype == dtype else g.add_node("Cast", x, to=to, exact=True)


def convert_to_float(g, x):
    """Casts `x` to floating point, and scales it down if its magnitude is large."""
    x = x if x.dtype.kind == "f" else add_cast(g, x, "f4")
    if x.magnitude_bound > 20:
        x = g.add_node("Mul", x, g.add_constant(4 / x.magnitude_bound, x.dtype), exact=True)
    return x


def choose_second_operand(g, x):
    return g.find_or_add_tensor(g.choose_broadcast_dims(x.dims), x.dtype)


def add_random_cast(g, x):
    return add_cast(g, x, g.choice(TYPES))


def add_activation(g, x):
    x = convert_to_float(g, x)
    match g.randrange(7):
        case 0 | 1:
            return g.add_movement(g.choice(["Relu", "Relu", "Abs", "Neg"]), x)
        case 2:
            return g.add_movement(
                "Clip", x, g.add_constant(-0.5, x.dtype), g.add_constant(6, x.dtype)
            )
        case 3:
            positive = g.add_node(
                "Add", g.add_movement("Abs", x), g.add_constant(0.5, x.dtype), exact=True
            )
            return g.add_node(g.choice(["Sqrt", "Log", "Reciprocal"]), positive)
        case 4:
            return g.add_node("Mul", x, g.add_node(g.choice(["Sigmoid", "Exp", "Sin"]), x))
    return g.add_node(g.choice(SMOOTH_ACTIVATIONS.split()), x)


def add_rounding(g, x):
    require(x.is_exact)
    return g.add_movement(g.choice(["Floor", "Ceil", "Round", "Sign", "IsNaN", "IsInf"]), x)


def add_binary(g, x):
    y = choose_second_operand(g, x)
    if x.dtype.kind == "b":
        return g.add_node(g.choice(["And", "Or", "Xor"]), x, y)
    operators = ["Add", "Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"]
    operators += [] if x.dtype.kind == "f" else ["BitwiseAnd", "BitwiseXor"]
    return g.add_node(g.choice(operators), *g.sample([x, y], 2), exact=True)


def add_outer_broadcast(g, x):
    """Broadcasts `x` itself."""
    dims = [
        g.choose_dim(g.element_budget / count_elements(x.dims))
        if dim == make_static_dim(1)
        else dim
        for dim in [make_static_dim(1), *x.dims]
    ]
    return g.add_node(
        g.choice(["Add", "Mul"]),
        x,
        g.find_or_add_tensor(g.choose_broadcast_dims(dims), x.dtype),
        exact=True,
    )


def add_division(g, x):
    choices = [1, 2, 3, 7] if x.dtype.kind == "u" else [-3, -2, 1, 2, 6, 7]
    y = g.add_tensor(
        g.choose_broadcast_dims(x.dims),
        x.dtype,
        fill=lambda s, _: g.numpy_random.choice(choices, s),
    )
    return g.add_node("Div" if x.dtype.kind == "f" else g.choice(["Div", "Mod"]), x, y, exact=True)


def add_where(g, x):
    if x.is_exact and g.sample_bool(0.6):
        test = g.choice(["Less", "Greater", "Equal", "LessOrEqual"])
        condition = g.add_node(test, x, choose_second_operand(g, x))
    else:
        condition = g.find_or_add_tensor(g.choose_broadcast_dims(x.dims), bool)
    return g.add_movement("Where", condition, *g.sample([x, choose_second_operand(g, x)], 2))


def add_reduction(g, x):
    require(x.rank > 0)
    axes = g.sample(range(x.rank), g.choice([1, 1, g.randint(1, x.rank)]))
    op = g.choice(["Sum", "Sum", "Mean", "Mean", "Max", "Min", "L2", "SumSquare", "LogSumExp"])
    if op in ("Mean", "L2", "LogSumExp"):
        x = convert_to_float(g, x)
    keepdims = g.sample_bool(0.6)
    y = g.add_node(f"Reduce{op}", x, axes, keepdims=keepdims, rounds=op not in ("Max", "Min"))
    return g.add_node("Sub", x, y, exact=True) if keepdims and g.sample_bool(0.5) else y


def add_arg_reduction(g, x):
    require(x.is_finite)
    op = g.choice(["ArgMax", "ArgMin"])
    return g.add_node(
        op,
        x,
        axis=g.choose_axis(x),
        keepdims=g.sample_bool(0.5),
        select_last_index=g.sample_bool(0.3),
    )


def add_cumulative_sum(g, x):
    axis = g.add_constant(g.choose_axis(x), np.int64)
    return g.add_node("CumSum", x, axis, exclusive=g.sample_bool(0.3), reverse=g.sample_bool(0.3))


def add_softmax(g, x):
    return g.add_node(
        g.choice(["Softmax", "Softmax", "LogSoftmax"]),
        convert_to_float(g, x),
        axis=g.choose_axis(x),
    )


def add_normalization(g, x):
    x = convert_to_float(g, x)
    require(x.rank > 0)
    # A large epsilon bounds the amplification of rounding error when the variance is near zero.
    epsilon = 0.05

    def add_weights(dims):
        return g.add_tensor(dims, x.dtype)

    match g.randrange(5 if x.rank > 2 else 3):
        case 0:
            axis = g.choice([-1, -1, g.choose_axis(x)])
            scale, bias = add_weights(x.dims[axis:]), add_weights(x.dims[axis:])
            return g.add_node("LayerNormalization", x, scale, bias, axis=axis, epsilon=epsilon)
        case 1:
            return g.add_node("RMSNormalization", x, add_weights(x.dims[-1:]), epsilon=epsilon)
        case 2:
            axes = [g.choice([-1, g.choose_axis(x)])]
            centered = g.add_node("Sub", x, g.add_node("ReduceMean", x, axes))
            variance = g.add_node(
                "ReduceMean", g.add_node("Pow", centered, g.add_constant(2, x.dtype)), axes
            )
            deviation = g.add_node(
                "Sqrt", g.add_node("Add", variance, g.add_constant(epsilon, x.dtype))
            )
            return g.add_node("Div", centered, deviation)
    scale, bias, mean = (add_weights(x.dims[1:2]) for _ in range(3))
    if g.sample_bool(0.4):
        return g.add_node("InstanceNormalization", x, scale, bias, epsilon=epsilon)
    variance = g.add_tensor(
        x.dims[1:2], x.dtype, fill=lambda s, _: g.numpy_random.uniform(0.5, 2, s)
    )
    return g.add_node("BatchNormalization", x, scale, bias, mean, variance)


STEPS = {
    add_random_cast: 3,
    add_activation: 8,
    add_rounding: 1,
    add_binary: 10,
    add_outer_broadcast: 1,
    add_division: 2,
    add_where: 3,
    add_reduction: 6,
    add_arg_reduction: 1,
    add_cumulative_sum: 1,
    add_softmax: 2,
    add_normalization: 4,
}
