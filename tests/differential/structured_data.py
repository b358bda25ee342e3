"""Structure that Gaussian noise lacks: masks, offsets, and filters that are not learned."""

import math

import numpy as np

from differential.evaluation import require

NONNEGATIVE_FILTERS = ["positive", "box", "ones"]
INTEGER_FILTERS = ["ones", "integer", "difference"]
FILTERS = ["learned", "positive", "negative", "box", *INTEGER_FILTERS]


def generate_filter(g, kind, shape):
    term_count = math.prod(shape[1:])
    match kind:
        case "learned":
            return g.numpy_random.standard_normal(shape) / math.sqrt(term_count)
        case "positive" | "negative":
            return g.numpy_random.uniform(0.1, 2, shape) / term_count * (-1) ** (kind == "negative")
        case "box" | "ones":
            return np.full(shape, 1 / term_count if kind == "box" else 1)
    weights = g.numpy_random.integers(-2, 3, shape)
    return weights if kind == "integer" else weights - np.roll(weights, 1, axis=-1)


def add_filter(g, kind, shape):
    """Adds a constant float32 filter of one of the kinds in FILTERS."""
    return g.add_constant(generate_filter(g, kind, shape), np.float32)


def generate_mask(g, shape, axis_count):
    """Returns ones, with a box of zeros over at least half of the last `axis_count` axes."""
    box = []
    for extent in shape[len(shape) - axis_count :]:
        length = g.randint(extent // 2, max(extent - 1, extent // 2))
        start = g.randint(0, extent - length)
        box.append(slice(start, start + length))
    mask = np.ones(shape)
    mask[(..., *box)] = 0
    return mask


def add_mask(g, dims, dtype, axis_count):
    return g.add_tensor(dims, dtype, fill=lambda shape, _: generate_mask(g, shape, axis_count))


def add_zero_region(g, x):
    """Sets a box of `x` to exactly zero, in all of its batches and channels."""
    require(x.rank > 0 and x.dtype.kind == "f")
    axis_count = max(x.rank - 2, 1)
    dims = x.dims[-axis_count:]
    if g.sample_bool(0.5):
        return g.add_node("Mul", x, add_mask(g, dims, x.dtype, axis_count), exact=True)
    mask = add_mask(g, dims, bool, axis_count)
    return g.add_movement("Where", mask, x, g.add_constant(0, x.dtype))


def add_offset(g, x):
    """Adds a constant that is much larger than the variation of `x`."""
    require(x.dtype.kind == "f")
    return g.add_node("Add", x, g.add_constant(g.choice([100, -300, 1000]), x.dtype), exact=True)


STEPS = {add_zero_region: 4, add_offset: 1}
