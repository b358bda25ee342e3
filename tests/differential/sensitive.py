"""Generator steps whose results expose error that is large relative to one element's own scale.

The results may be ill-conditioned, so these steps are always last in a graph. Their convolutions
have enough channels and pixels for Winograd's algorithm to be profitable.
"""

import numpy as np
from onnx import TensorProto

from differential.arithmetic import convert_to_float
from differential.builder import RUN_COUNT, make_static_dim
from differential.case import get_static_extent
from differential.structured_data import (
    FILTERS,
    INTEGER_FILTERS,
    NONNEGATIVE_FILTERS,
    add_filter,
    add_mask,
    add_offset,
    add_zero_region,
    generate_mask,
)


def choose_image_dims(g):
    def choose_dim(extents):
        if g.sample_bool(g.dynamic_probability):
            return tuple(g.choices(extents, k=RUN_COUNT))
        return make_static_dim(g.choice(extents))

    rank = g.choice([1, 2, 2, 2])
    planes = [choose_dim([97, 128, 300] if rank == 1 else [16, 23, 24, 33]) for _ in range(rank)]
    return [choose_dim([1, 1, 2]), make_static_dim(g.choice([32, 48, 64, 64])), *planes]


def add_image_input(g, generate_elements=None):
    """Adds an input with a region of zeros. By default, its other elements are Gaussian."""
    generate_elements = generate_elements or g.numpy_random.standard_normal

    def generate_image(shape, _):
        return generate_elements(shape) * generate_mask(g, shape, len(shape) - 2)

    return g.add_tensor(choose_image_dims(g), "f4", constant_probability=0, fill=generate_image)


def convert_to_masked_image(g, x):
    """Returns `x` with a region of zeros if it is a suitable image, and otherwise a new input."""
    is_image = x.rank in (3, 4) and 16 <= (get_static_extent(x.dims[1]) or 0) <= 128
    if not is_image or x.dtype != np.float32 or not x.is_finite or min(map(min, x.dims)) == 0:
        x = add_image_input(g)
        if g.sample_bool(0.7):
            return x
        x = g.add_movement("Relu", add_filtering(g, x, "learned"))
    return add_zero_region(g, convert_to_float(g, x))


def choose_geometry(g, x):
    """Returns the filter shape and the attributes of a convolution that preserves `x`'s shape."""
    rank, channels = x.rank - 2, x.dims[1][0]
    size, dilation = g.choice([3, 3, 3, 5 if rank == 2 else 7]), g.choice([1, 1, 1, 2])
    attributes = {"pads": [size // 2 * dilation] * 2 * rank, "dilations": [dilation] * rank}
    return (channels, channels, *[size] * rank), attributes


def add_filtering(g, x, kind, geometry=None, **options):
    shape, attributes = geometry or choose_geometry(g, x)
    return g.add_node("Conv", x, add_filter(g, kind, shape), **attributes, **options)


def add_singular_function(g, x, dividend):
    """Applies a function whose slope is unbounded at 0 to `x`, which is nonnegative."""
    op = g.choice(["Sqrt", "Log", "Div", "Reciprocal", "Pow"])
    if op != "Sqrt" or g.sample_bool(0.5):
        x = g.add_node("Add", x, g.add_constant(g.choice([1e-8, 1e-6, 1e-3]), x.dtype))
    if op == "Pow":
        operands = [x, g.add_constant(g.choice([-0.75, 0.5, 0.3]), x.dtype)]
    else:
        operands = [dividend, x] if op == "Div" else [x]
    return g.add_node(op, *operands, is_ill_conditioned=True)


def add_local_energy(g, x):
    """As in local contrast normalization: a weighted mean of squares is nonnegative."""
    x = convert_to_masked_image(g, x)
    energy = add_filtering(g, g.add_node("Mul", x, x), g.choice(NONNEGATIVE_FILTERS))
    return add_singular_function(g, energy, x)


def add_compressed_magnitude(g, x):
    """As in a log spectrogram: a singular function of a learned contraction's magnitude."""
    x = convert_to_masked_image(g, x)
    if g.sample_bool(0.75):
        y = add_filtering(g, x, "learned")
    else:
        x = g.add_movement("Transpose", x, perm=[0, *range(2, x.rank), 1])
        y = g.add_node("MatMul", x, add_filter(g, "learned", (x.dims[-1][0],) * 2))
    magnitude = g.add_node("Mul", y, y) if g.sample_bool(0.5) else g.add_movement("Abs", y)
    return add_singular_function(g, magnitude, x)


def add_partial_convolution(g, x):
    """As in inpainting: a convolution over the valid pixels, divided by their count."""
    x = convert_to_masked_image(g, x)
    mask, geometry = add_mask(g, x.dims, "f4", x.rank - 2), choose_geometry(g, x)
    zero, one, epsilon = (g.add_constant(value, np.float32) for value in (0, 1, 1e-8))
    for _ in range(g.randint(1, 2)):
        valid_count = add_filtering(g, mask, "ones", geometry)
        y = add_filtering(g, g.add_node("Mul", x, mask), "learned", geometry)
        mask = g.add_movement("Clip", valid_count, zero, one)
        divisor = g.add_node("Add", valid_count, epsilon)
        x = g.add_node("Mul", g.add_node("Div", y, divisor, is_ill_conditioned=True), mask)
    return x


def add_integer_filtering(g, _):
    """Convolves integers, whose sums are exact in float32, and may round or compare the result."""
    low, high = g.choice([(0, 2), (0, 256), (1000, 1004)])
    x = add_image_input(g, lambda shape: g.numpy_random.integers(low, high, shape))
    y = add_filtering(g, x, g.choice(INTEGER_FILTERS), exact=True, is_ill_conditioned=True)
    match g.randrange(4):
        case 0:
            return g.add_node(g.choice(["Equal", "Greater"]), y, g.add_constant(0, y.dtype))
        case 1:
            return g.add_movement(g.choice(["Floor", "Ceil", "Sign"]), y)
        case 2:
            return g.add_movement("Cast", y, to=TensorProto.INT32)
    return y


def add_nonzero_test(g, _):
    """Whether any channel of a convolution is nonzero doesn't depend on rounding."""
    y = add_filtering(g, add_image_input(g), g.choice(["learned", "positive"]))
    y = g.add_node("ReduceSumSquare", y, [1])
    return g.add_node("Greater", y, g.add_constant(0, y.dtype), ignores_rounding=True)


def add_masked_filtering(g, x):
    return add_filtering(g, convert_to_masked_image(g, x), g.choice(FILTERS))


def add_non_finite_filtering(g, _):
    """An isolated NaN or infinity must reach only the outputs whose windows contain it."""

    def generate_image(shape, _):
        image = g.numpy_random.standard_normal(shape)
        for _ in range(g.randint(0, 2)):
            image.flat[g.randrange(image.size)] = g.choice([np.nan, np.inf, -np.inf])
        return image

    x = g.add_tensor(choose_image_dims(g), "f4", constant_probability=0, fill=generate_image)
    y = add_filtering(g, x, "learned")
    match g.randrange(4):
        case 0:
            return g.add_node("Add", y, x)
        case 1:
            return g.add_movement("Relu", y)
    return y


def add_offset_normalization(g, _):
    """A variance computed as E[x^2] - E[x]^2, or an exponential without a shift, fails here."""
    x = add_offset(g, add_image_input(g))
    op = g.choice(["LayerNormalization", "InstanceNormalization", "Softmax", "LogSoftmax"])
    if "Softmax" in op:
        return g.add_node(op, x, axis=g.choose_axis(x))
    dims, attributes = (x.dims[-1:], {"axis": -1}) if "Layer" in op else (x.dims[1:2], {})
    scale, bias = g.add_tensor(dims, "f4"), g.add_tensor(dims, "f4")
    return g.add_node(op, x, scale, bias, epsilon=0.05, is_ill_conditioned=True, **attributes)


STEPS = {
    add_local_energy: 3,
    add_compressed_magnitude: 3,
    add_partial_convolution: 2,
    add_integer_filtering: 2,
    add_nonzero_test: 1,
    add_masked_filtering: 3,
    add_non_finite_filtering: 3,
    add_offset_normalization: 1,
}
