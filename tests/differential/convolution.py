"""Generator steps for convolutions and pooling."""

import math

import numpy as np

from differential.arithmetic import convert_to_float
from differential.builder import count_elements, make_static_dim
from differential.case import get_static_extent
from differential.evaluation import require
from differential.matmul import add_dequantize, add_weights, quantize
from differential.movement import multiply_dims, reshape_to_rank
from differential.structured_data import FILTERS, add_filter, add_zero_region

MAX_MULTIPLICATION_COUNT = 1e8
CHANNELS = [16, 24, 32, 33, 48, 64, 64, 72, 96, 128]


def reshape_to_image(g, x):
    return x if 3 <= x.rank <= 5 else reshape_to_rank(g, x, 4)


def choose_window(g, x, fits=True):
    """Returns a window's attributes. With `fits`, it is no larger than the padded input."""
    rank = x.rank - 2
    if g.sample_bool(0.4):
        size = g.choice([1, 3, 3])
        return {"kernel_shape": [size] * rank, "pads": [size // 2] * (2 * rank)}
    taps = g.choices([1, 2, 3, 3, 4, 5, 7, 9][: 8 if rank < 3 else 4], k=rank)
    strides = g.choices([1, 1, 2, 2, 3, 5], k=rank)
    if g.sample_bool(0.15) and fits:
        strides = list(map(min, strides, taps))
        mode = g.choice(["SAME_UPPER", "SAME_LOWER"])
        return {"kernel_shape": taps, "strides": strides, "auto_pad": mode}
    pads = [g.randrange(size) for size in taps * 2]
    dilations = g.choices([1, 1, 1, 2, 3], k=rank)
    for axis, dim in enumerate(x.dims[2:] if fits else []):
        if (taps[axis] - 1) * dilations[axis] >= min(dim) + pads[axis] + pads[rank + axis]:
            taps[axis], pads[axis], pads[rank + axis] = 1, 0, 0
    return {"kernel_shape": taps, "strides": strides, "pads": pads, "dilations": dilations}


def choose_channels(g, x, attributes):
    """Returns the group count, and the input and output channels per group."""
    channels = get_static_extent(x.dims[1])
    divisors = [k for k in (2, 3, 4) if channels and channels % k == 0]
    groups = g.choice([1, 1, 1, channels or 1, *divisors[:1], *divisors[-1:]])
    inputs = tuple(n // groups for n in x.dims[1])
    remaining_budget = (
        min(128, max(g.element_budget, 3000) * 2 * max(x.dims[1]) / count_elements(x.dims)) / groups
    )
    outputs = g.choice(
        [
            inputs,
            g.choose_dim(remaining_budget),
            make_static_dim(g.choose_extent(remaining_budget)),
            make_static_dim(g.choose_extent(remaining_budget)),
        ]
    )
    require(min(outputs) > 0 and min(inputs) > 0)
    require(
        x.size * max(outputs) * math.prod(attributes["kernel_shape"]) < MAX_MULTIPLICATION_COUNT
    )
    return groups, inputs, outputs


def add_convolution(g, x):
    x = reshape_to_image(g, x)
    attributes = choose_window(g, x)
    groups, inputs, outputs = choose_channels(g, x, attributes)
    filter_dims = [inputs, *map(make_static_dim, attributes["kernel_shape"])]
    dims = [multiply_dims([outputs, make_static_dim(groups)]), *filter_dims]
    if x.is_exact and g.sample_bool(0.15):
        x, w = quantize(g, x), g.add_tensor(dims, g.choice(["u1", "i1"]))
        if g.sample_bool(0.5):
            zero_points = [g.add_tensor([], x.dtype), g.add_tensor([], w.dtype)][: g.randint(0, 2)]
            return g.add_movement("ConvInteger", x, w, *zero_points, group=groups, **attributes)
        x = add_dequantize(g, x, 1 / 32)
        w = add_dequantize(
            g, w, 1 / 64 / math.sqrt(count_elements(filter_dims)), g.choice([None, 0])
        )
    else:
        x = convert_to_float(g, x)
        w = add_weights(g, dims, x.dtype, filter_dims)
    bias = g.add_tensor(dims[:1], x.dtype) if g.sample_bool(0.6) else None
    return g.add_node("Conv", x, w, bias, group=groups, **attributes)


def add_convolution_block(g, x):
    """Adds layers typical of image and audio networks, with enough channels for every schedule."""
    if x.dtype != np.float32 or x.rank not in (3, 4) or (get_static_extent(x.dims[1]) or 0) < 8:
        planes = [g.choose_dim(300)] if g.sample_bool(0.3) else [g.choose_dim(49), g.choose_dim(33)]
        x = g.add_tensor(
            [g.choose_dim(2), make_static_dim(g.choice([3, *CHANNELS])), *planes],
            "f4",
            constant_probability=0,
        )
    x = convert_to_float(g, x)
    x = first = add_zero_region(g, x) if g.sample_bool(0.3) else x
    for _ in range(g.randint(1, 3)):
        channels, rank = x.dims[1][0], x.rank - 2
        groups = channels if g.sample_bool(0.3) else 1
        outputs = channels if groups > 1 else g.choice([channels, *CHANNELS[:: g.randint(1, 9)]])
        longer = [7, 9, 11, 16] if rank == 1 or channels < 8 else []
        size, dilation = g.choice([1, 1, 3, 3, 3, 3, 2, 5, 7, *longer]), g.choice([1, 1, 1, 2, 3])
        span = (size - 1) * dilation
        require(x.size * outputs / groups * size**rank < 2 * MAX_MULTIPLICATION_COUNT)
        kind = g.choice(FILTERS) if g.sample_bool(0.3) else "learned"
        w = add_filter(g, kind, (outputs, channels // groups, *[size] * rank))
        bias = (
            g.add_tensor([make_static_dim(outputs)], "f4", constant_probability=1)
            if g.sample_bool(0.7)
            else None
        )
        pads = (
            [span // 2] * rank + [span - span // 2] * rank if g.sample_bool(0.9) else [0] * 2 * rank
        )
        steps = {
            "strides": [g.choice([1, 1, 1, 1, 1, 2, 2, 3])] * rank,
            "dilations": [dilation] * rank,
        }
        x = g.add_node("Conv", x, w, bias, group=groups, pads=pads, **steps)
        if x.dims == first.dims and g.sample_bool(0.5):
            x = g.add_node("Add", x, first)
        x = g.add_node(g.choice(["Relu", "HardSwish", "LeakyRelu"]), x) if g.sample_bool(0.7) else x
    return x


def add_transposed_convolution(g, x):
    x = reshape_to_image(g, convert_to_float(g, x))
    attributes = choose_window(g, x, fits=False)
    groups, inputs, outputs = choose_channels(g, x, attributes)
    strides = attributes.get("strides", [1] * (x.rank - 2))
    require(x.size * math.prod(strides) * max(outputs) / max(inputs) < 1e6)
    taps = list(map(make_static_dim, attributes["kernel_shape"]))
    w = add_weights(g, [x.dims[1], outputs, *taps], x.dtype, [inputs, *taps])
    bias = (
        g.add_tensor([multiply_dims([outputs, make_static_dim(groups)])], x.dtype)
        if g.sample_bool(0.5)
        else None
    )
    extra = [g.randrange(stride) for stride in strides]
    return g.add_node("ConvTranspose", x, w, bias, group=groups, output_padding=extra, **attributes)


def add_pooling(g, x):
    x = reshape_to_image(g, convert_to_float(g, x))
    if g.sample_bool(0.25):
        return g.add_node(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    attributes = choose_window(g, x)
    # A dilated window can lie entirely in the padding, where the result is unspecified.
    if any(attributes.get("pads", [])):
        attributes.pop("dilations", None)
    attributes["ceil_mode"] = "pads" in attributes and g.sample_bool(0.3)
    # In other engines, MaxPool propagates a NaN or not depending on its index in the window.
    if g.sample_bool(0.5) and not any(np.isnan(array).any() for array in x.arrays):
        return g.add_movement("MaxPool", x, **attributes)
    return g.add_node("AveragePool", x, count_include_pad=g.sample_bool(0.5), **attributes)


STEPS = {
    add_convolution: 9,
    add_convolution_block: 5,
    add_transposed_convolution: 3,
    add_pooling: 4,
}
