"""Steps that move elements: reshapes, slices, concatenation, padding, gathers and scatters."""

import math

import numpy as np
from onnx import numpy_helper

from differential.builder import RUN_COUNT, count_elements, make_static_dim
from differential.case import get_static_extent
from differential.evaluation import require

MAX_INT64 = 2**63 - 1


def replace_dim(dims, axis, dim):
    dims = list(dims)
    dims[axis] = dim
    return dims


def add_shape_operand(g, x, dims):
    """Adds `dims` as an int64 tensor, built from Shape(x) where possible, as exporters do."""
    if all(get_static_extent(dim) is not None for dim in dims) and g.sample_bool(0.8):
        return g.add_constant([dim[0] for dim in dims], np.int64)
    if not dims or g.sample_bool(0.1):
        return g.add_integers([[dim[run] for dim in dims] for run in range(RUN_COUNT)])
    shape = g.add_node("Shape", x)
    parts = [
        g.add_node("Gather", shape, [x.dims.index(dim)])
        if dim in x.dims
        else g.add_integers([[n] for n in dim])
        for dim in dims
    ]
    return g.add_node("Concat", *parts, axis=0)


def reshape_to(g, x, dims):
    unknown = [dim for dim in dims if get_static_extent(dim) is None and dim not in x.dims]
    if len(unknown) == 1 and all(array.size for array in x.arrays):
        return g.add_movement(
            "Reshape",
            x,
            add_shape_operand(g, x, replace_dim(dims, dims.index(*unknown), make_static_dim(-1))),
        )
    return g.add_movement("Reshape", x, add_shape_operand(g, x, dims), allowzero=1)


def multiply_dims(dims):
    return tuple(math.prod(dim[run] for dim in dims) for run in range(RUN_COUNT))


def reshape_to_rank(g, x, rank):
    """Merges leading axes of `x`, or prepends unit axes, to reach `rank`."""
    if x.rank < rank:
        return g.add_movement("Unsqueeze", x, list(range(rank - x.rank)))
    cut = x.rank - rank + 1
    return x if cut == 1 else reshape_to(g, x, [multiply_dims(x.dims[:cut]), *x.dims[cut:]])


def add_reshape(g, x):
    dims = x.dims
    for _ in range(g.randint(1, 3)):
        axis = g.randint(0, len(dims))
        merged = multiply_dims(dims[axis : axis + g.randint(1, 2)])
        taken = len(dims[axis : axis + 1]) if merged == multiply_dims(dims[axis : axis + 1]) else 2
        factor = g.choice([k for k in range(1, 33) if math.gcd(*merged) % k == 0])
        parts = g.sample([make_static_dim(factor), tuple(n // factor for n in merged)], 2)
        dims[axis : axis + taken] = g.choice([[merged], parts])
    return reshape_to(g, x, dims)


def add_squeeze(g, x):
    ones = [axis for axis, dim in enumerate(x.dims) if dim == make_static_dim(1)]
    if ones and g.sample_bool(0.7):
        return g.add_movement("Squeeze", x, [g.choice(ones)])
    if g.sample_bool(0.3):
        return g.add_movement("Flatten", x, axis=g.choose_axis(x))
    return g.add_movement("Unsqueeze", x, [g.randint(0, x.rank)])


def add_transpose(g, x):
    require(x.rank > 1)
    return g.add_movement("Transpose", x, perm=g.sample(range(x.rank), x.rank))


def add_slice(g, x):
    require(x.rank > 0)
    axes = g.sample(range(x.rank), min(x.rank, g.randint(1, 2)))
    steps = [g.choice([1, 1, 1, 1, 2, 3, 4, 5, -1, -1, -2]) for _ in axes]

    def choose_bounds():
        pairs = []
        for axis, step in zip(axes, steps, strict=True):
            n = max(x.dims[axis])
            low = g.choice([0, 1, -n - 1, -(n // 2) - 1, n // 3])
            high = g.choice([MAX_INT64, n, -1, n // 2 + 1, n - 1])
            pairs.append((low, high) if step > 0 else (high, low or -MAX_INT64))
        return pairs

    runs = (
        [choose_bounds() for _ in range(RUN_COUNT)]
        if g.sample_bool(0.15)
        else [choose_bounds()] * RUN_COUNT
    )
    starts, ends = (g.add_integers([[pair[k] for pair in run] for run in runs]) for k in (0, 1))
    return g.add_movement("Slice", x, starts, ends, axes, g.add_integers([steps] * RUN_COUNT))


def add_split(g, x):
    axis = g.choose_axis(x)
    require(min(x.dims[axis]) > 1)
    parts = g.add_movement("Split", x, axis=axis, num_outputs=2, outputs=2)
    g.pool.append(parts[0])
    if parts[0].dims != parts[1].dims:
        return parts[1]
    return (
        g.add_node("Mul", *parts, exact=True)
        if g.sample_bool(0.5)
        else g.add_movement("Concat", *parts[::-1], axis=axis)
    )


def add_concat(g, x):
    axis = g.choose_axis(x)
    others = [
        g.find_or_add_tensor(
            replace_dim(x.dims, axis, g.choice([x.dims[axis], g.choose_dim(33)])), x.dtype
        )
        for _ in range(g.randint(1, 3))
    ]
    return g.add_movement("Concat", *g.sample([x, *others], len(others) + 1), axis=axis)


def add_pad(g, x):
    require(x.rank > 0)
    mode = g.choice(["constant", "constant", "edge", "reflect", "wrap"])
    limit = [min(dim) - 1 if mode != "constant" else 9 for dim in x.dims * 2]
    pads = [min(g.choice([0, 0, 0, 1, 1, 2, 3, 8]), max(limit, 0)) for limit in limit]
    if mode == "constant" and min(x.dims[-1]) > 1 and g.sample_bool(0.2):
        pads[-1] = -1
    fill_value = g.add_tensor([], x.dtype) if g.sample_bool(0.4) else None
    return g.add_movement("Pad", x, g.add_integers([pads] * RUN_COUNT), fill_value, mode=mode)


def add_expand(g, x):
    remaining_budget = g.element_budget / count_elements(x.dims)
    if g.sample_bool(0.5):
        return g.add_movement(
            "Tile", x, g.add_integers([[g.choice([1, 1, 2, 3]) for _ in x.dims]] * RUN_COUNT)
        )
    dims = [
        g.choose_dim(remaining_budget) if dim == make_static_dim(1) else dim
        for dim in [make_static_dim(1)] * g.randint(0, 1) + x.dims
    ]
    return g.add_movement("Expand", x, add_shape_operand(g, x, dims))


def add_indices(g, dims, extent, dtype=np.int64):
    require(min(extent) > 0)
    is_constant = g.sample_bool(0.5)
    limits = make_static_dim(min(extent)) if is_constant else extent
    return g.add_tensor(
        dims,
        dtype,
        constant_probability=is_constant,
        fill=lambda shape, run: g.numpy_random.integers(-limits[run], limits[run], shape),
    )


def add_row_indices(g, dims, extent):
    """For GatherND and ScatterND, whose last index extent determines a rank and must be static."""
    rows = add_indices(g, [*dims, make_static_dim(1)], extent)
    if rows.declared:
        rows.declared[-1] = 1
    return rows


def add_gather(g, x):
    axis = g.choose_axis(x)
    dtype = g.choice([np.int32, np.int64])
    if g.sample_bool(0.3):
        dims = replace_dim(x.dims, axis, g.choose_dim(33))
        return g.add_movement(
            "GatherElements", x, add_indices(g, dims, x.dims[axis], dtype), axis=axis
        )
    dims = g.choose_dims(g.randint(0, 2), other_dims=replace_dim(x.dims, axis, make_static_dim(1)))
    if g.sample_bool(0.2):
        return g.add_movement("GatherND", x, add_row_indices(g, dims, x.dims[0]))
    return g.add_movement("Gather", x, add_indices(g, dims, x.dims[axis], dtype), axis=axis)


def add_scatter(g, x):
    axis = g.choose_axis(x)
    reduction = g.choice(["none", "add", "max"])
    # The order of two updates to one element is unspecified.
    number = make_static_dim(1) if reduction == "none" else g.choose_dim(33)
    if g.sample_bool(0.5):
        dims = replace_dim(x.dims, axis, number)
        where, updates = add_indices(g, dims, x.dims[axis]), g.find_or_add_tensor(dims, x.dtype)
        return g.add_node("ScatterElements", x, where, updates, axis=axis, reduction=reduction)
    where, updates = (
        add_row_indices(g, [number], x.dims[0]),
        g.find_or_add_tensor([number, *x.dims[1:]], x.dtype),
    )
    return g.add_node("ScatterND", x, where, updates, reduction=reduction)


def add_resize(g, x):
    x = reshape_to_rank(g, x, 4)
    scales = g.add_constant([1, 1, *g.choices([1, 2, 2, 4, 0.5], k=2)], np.float32)
    if x.dtype == np.float32 and g.sample_bool(0.4):
        return g.add_node("Resize", x, None, scales, mode="linear")
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return g.add_movement("Resize", x, None, scales, **rule)


def add_pixel_shuffle(g, x):
    op = g.choice(["DepthToSpace", "SpaceToDepth"])
    return g.add_movement(op, reshape_to_rank(g, x, 4), blocksize=2)


def add_trilu(g, x):
    require(x.rank > 1)
    return g.add_movement(
        "Trilu", x, g.add_constant(g.randint(-2, 2), np.int64), upper=g.sample_bool(0.5)
    )


def add_shape_arithmetic(g, x):
    """Combines `x` with a tensor computed from its shape."""
    shape = g.add_node("Shape", x)
    if g.sample_bool(0.3):
        fill_value = numpy_helper.from_array(np.array([3], x.dtype))
        return g.add_node(
            "Add", x, g.add_movement("ConstantOfShape", shape, value=fill_value), exact=True
        )
    last = g.add_node("Gather", shape, g.add_constant(-1, np.int64))
    y = g.add_node("Range", g.add_constant(0, np.int64), last, g.add_constant(1, np.int64))
    for _ in range(g.randint(0, 3)):
        op = g.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        number = g.add_constant(g.choice([-5, -2, 2, 3, 4, 16]), np.int64)
        y = g.add_node(op, y, last if op not in ("Div", "Mod") and g.sample_bool(0.3) else number)
    return g.add_node("Add", x, g.add_node("CastLike", y, x, exact=True), exact=True)


def add_data_dependent_selection(g, x):
    """Adds an operator whose output extent depends on element values."""
    axis = g.choose_axis(x)
    if g.sample_bool(0.5):
        return g.add_movement("Compress", x, g.add_tensor([x.dims[axis]], bool), axis=axis)
    require(x.is_finite)
    k = g.add_integers([[(n + 1) // 2] for n in x.dims[axis]])
    return g.add_movement("TopK", x, k, axis=axis, outputs=2)[0]


STEPS = {
    add_reshape: 7,
    add_squeeze: 2,
    add_transpose: 7,
    add_slice: 5,
    add_split: 2,
    add_concat: 4,
    add_pad: 3,
    add_expand: 2,
    add_gather: 4,
    add_scatter: 2,
    add_resize: 1,
    add_pixel_shuffle: 1,
    add_trilu: 1,
    add_shape_arithmetic: 2,
}
