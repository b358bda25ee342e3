"""Generator steps for matmuls, attention and recurrent operators."""

import math

import numpy as np

from differential.arithmetic import add_cast, convert_to_float
from differential.builder import count_elements, make_static_dim
from differential.case import get_static_extent
from differential.evaluation import require
from differential.movement import multiply_dims, replace_dim, reshape_to, reshape_to_rank


def add_weights(g, dims, dtype, k_dim):
    """Adds weights scaled so that dot products over `k_dim` are near 1, some in low precision."""
    scale = 1 / math.sqrt(count_elements(k_dim))
    if dtype == np.float32 and g.sample_bool(0.1):
        return add_cast(g, g.add_tensor(dims, "f2", scale), dtype)
    if dtype == np.float32 and g.sample_bool(0.12):
        return add_dequantize(
            g, g.add_tensor(dims, "i1"), scale / 64, g.choice([None, 0, len(dims) - 1])
        )
    return g.find_or_add_tensor(dims, dtype, scale=scale, constant_probability=0.8)


def add_dequantize(g, quantized, scale, axis=None):
    dims = [] if axis is None else [quantized.dims[axis]]
    scales = g.add_tensor(dims, "f4", fill=lambda s, _: g.numpy_random.uniform(0.5, 1, s) * scale)
    zero_point = g.add_tensor(dims, quantized.dtype) if g.sample_bool(0.5) else None
    return g.add_node("DequantizeLinear", quantized, scales, zero_point, axis=axis or 0)


def quantize(g, x):
    if x.dtype.itemsize == 1 and x.dtype.kind != "b":
        return x
    x = add_cast(g, convert_to_float(g, x), "f4")
    require(x.is_exact and x.is_finite)
    zero_point = g.add_tensor([], g.choice(["u1", "i1"]))
    return g.add_node("QuantizeLinear", x, g.add_constant(1 / 32, np.float32), zero_point)


def choose_column_dim(g, rows, k_dim):
    return g.choose_dim(
        min(g.element_budget * 2 / max(count_elements(rows), count_elements([k_dim])), 600)
    )


def add_matmul(g, x):
    x = x if x.dtype in (np.int32, np.int64) else convert_to_float(g, x)
    require(x.rank > 0)
    k_dim = x.dims[-1]
    if g.sample_bool(0.15) and x.rank > 1:
        k_dim = x.dims[-2]
        rows = choose_column_dim(g, replace_dim(x.dims, -2, make_static_dim(1)), k_dim)
        return g.add_node("MatMul", add_weights(g, [rows, k_dim], x.dtype, [k_dim]), x)
    if g.sample_bool(0.07):
        return g.add_node("MatMul", x, add_weights(g, [k_dim], x.dtype, [k_dim]))
    columns = choose_column_dim(g, x.dims[:-1], k_dim)
    batch = g.choose_broadcast_dims(x.dims[:-2]) if g.sample_bool(0.4) else []
    if g.sample_bool(0.25):
        w = add_weights(g, [*batch, columns, k_dim], x.dtype, [k_dim])
        g.pool.append(w)
        w = g.add_movement("Transpose", w, perm=[*range(len(batch)), len(batch) + 1, len(batch)])
    else:
        w = add_weights(g, [*batch, k_dim, columns], x.dtype, [k_dim])
        g.pool.append(w)
    y = g.add_node("MatMul", x, w)
    return g.add_node("Add", y, g.add_tensor([columns], x.dtype)) if g.sample_bool(0.4) else y


def add_gemm(g, x):
    x = reshape_to_rank(g, convert_to_float(g, x), 2)
    transpose_a, transpose_b = g.sample_bool(0.3), g.sample_bool(0.5)
    rows, k_dim = x.dims[:: -1 if transpose_a else 1]
    columns = choose_column_dim(g, [rows], k_dim)
    w = add_weights(g, [k_dim, columns][:: -1 if transpose_b else 1], x.dtype, [k_dim])
    bias = (
        g.find_or_add_tensor(g.choose_broadcast_dims([rows, columns]), x.dtype)
        if g.sample_bool(0.7)
        else None
    )
    factors = {"alpha": g.choice([1.0, 0.5]), "beta": g.choice([1.0, -2.0])}
    return g.add_node("Gemm", x, w, bias, transA=transpose_a, transB=transpose_b, **factors)


def add_einsum(g, x):
    x = convert_to_float(g, x)
    require(0 < x.rank < 5)
    extents = dict(zip("abcd", x.dims, strict=False))
    lhs = "".join(extents)
    shared = g.sample(lhs, g.randint(1, x.rank))
    extents["z"] = g.choose_dim(g.element_budget / count_elements(x.dims))
    rhs = "".join(g.sample([*shared, "z"], len(shared) + 1))
    kept = [letter for letter in extents if letter not in shared or g.sample_bool(0.3)]
    w = add_weights(g, [extents[c] for c in rhs], x.dtype, [extents[c] for c in shared])
    return g.add_node("Einsum", x, w, equation=f"{lhs},{rhs}->{''.join(g.sample(kept, len(kept)))}")


def add_integer_matmul(g, x):
    require(x.rank > 1)
    a = quantize(g, x)
    k_dim = a.dims[-1]
    b = g.add_tensor([k_dim, choose_column_dim(g, a.dims[:-1], k_dim)], g.choice(["i1", "u1"]))
    if g.sample_bool(0.5):
        scale = 1 / 64 / math.sqrt(count_elements([k_dim]))
        return g.add_node(
            "MatMul", add_dequantize(g, a, 1 / 32), add_dequantize(g, b, scale, g.choice([None, 1]))
        )
    zero_points = [g.add_tensor([], a.dtype), g.add_tensor(g.choice([[], b.dims[1:]]), b.dtype)]
    return g.add_movement("MatMulInteger", a, b, *zero_points[: g.randint(0, 2)])


def add_int4_matmul(g, x):
    x = add_cast(g, convert_to_float(g, x), "f4")
    k_dim = get_static_extent(x.dims[-1]) if x.rank > 1 else None
    require(k_dim)
    columns, block = (
        max(choose_column_dim(g, x.dims[:-1], x.dims[-1])) or 1,
        g.choice([16, 32, 128]),
    )
    blocks = -(-k_dim // block)
    quantized = g.add_tensor(
        [make_static_dim(n) for n in (columns, blocks, block // 2)], "u1", constant_probability=1
    )
    scales = g.add_tensor(
        [make_static_dim(columns * blocks)], "f4", 0.2 / math.sqrt(k_dim), constant_probability=1
    )
    sizes = {"K": k_dim, "N": columns, "bits": 4, "block_size": block}
    return g.add_node("MatMulNBits", x, quantized, scales, domain="com.microsoft", **sizes)


def add_large_k_matmul(g, _):
    """Adds a matmul with several row blocks and K blocks, and weights larger than the cache."""
    rows, k_dim, columns = g.choose_dim(300), g.choice([520, 1030, 1536, 2100]), g.choose_dim(300)
    k_dims = g.choice([make_static_dim(k_dim), make_static_dim(k_dim), (k_dim, 33, k_dim + 517)])
    x = g.add_tensor([rows, k_dims], "f4", constant_probability=0)
    return g.add_node("MatMul", x, add_weights(g, [k_dims, columns], x.dtype, [k_dims]))


def split_heads(g, x, heads, order):
    """Reshapes [batch, sequence, hidden] to [batch, sequence, heads, width], then transposes."""
    width = tuple(n // heads for n in x.dims[2])
    return g.add_movement(
        "Transpose", reshape_to(g, x, [*x.dims[:2], make_static_dim(heads), width]), perm=order
    )


def add_attention(g, x):
    x = convert_to_float(g, x)
    x = x if 2 <= x.rank <= 4 else reshape_to_rank(g, x, 3)
    if x.rank == 3 and g.sample_bool(0.5):
        heads, width = g.randint(1, 3), g.choose_extent(64)
        hidden = [x.dims[2], make_static_dim(heads * width)]
        q, k, v = (
            split_heads(
                g,
                g.add_node("MatMul", x, add_weights(g, hidden, x.dtype, hidden[:1])),
                heads,
                order,
            )
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
    else:
        q = x
        keys = g.choice([q.dims[-2], g.choose_dim(min(300, 200_000 / count_elements(q.dims[:-1])))])
        batch = g.choice([q.dims[:-2], g.choose_broadcast_dims(q.dims[:-2])])
        k = g.find_or_add_tensor([*batch, q.dims[-1], keys], x.dtype)
        v = g.find_or_add_tensor([*batch, keys, g.choice([q.dims[-1], g.choose_dim(65)])], x.dtype)
    require(count_elements([*q.dims[:-1], k.dims[-1]]) < 400_000)
    if q.rank == k.rank == 4 and q.dims[:2] == k.dims[:2] and g.sample_bool(0.3):
        k = g.add_movement("Transpose", k, perm=[0, 1, 3, 2])
        return g.add_node(
            "Attention", q, k, v, is_causal=q.dims[2] == k.dims[2] and g.sample_bool(0.5)
        )
    scores = g.add_node("MatMul", q, k)
    scores = g.add_node(
        "Div", scores, g.add_constant(math.sqrt(count_elements(q.dims[-1:])), x.dtype)
    )
    mask = g.choose_broadcast_dims(scores.dims)
    if g.sample_bool(0.3):
        scores = g.add_node("Add", scores, g.find_or_add_tensor(mask, x.dtype))
    elif g.sample_bool(0.4):
        hidden = g.add_constant(g.choice([-np.inf, -1e4]), x.dtype)
        scores = g.add_movement("Where", g.add_tensor(mask, bool), scores, hidden)
    probabilities = g.add_node("Softmax", scores, axis=-1)
    if g.sample_bool(0.2):
        is_nan = g.add_node("IsNaN", probabilities, ignores_rounding=True)
        probabilities = g.add_movement("Where", is_nan, g.add_constant(0, x.dtype), probabilities)
    y = g.add_node("MatMul", probabilities, v)
    if y.rank == 4 and g.sample_bool(0.5):
        y = g.add_movement("Transpose", y, perm=[0, 2, 1, 3])
        y = reshape_to(g, y, [*y.dims[:2], multiply_dims(y.dims[2:])])
    return y


def add_one_hot_matmul(g, x):
    require(x.is_exact and x.rank < 4)
    quantized = g.add_movement("Unsqueeze", add_cast(g, x, "i8"), [-1])
    k_dim = g.randint(2, 20)
    hot = add_cast(g, g.add_node("Equal", quantized, list(range(k_dim))), "f4")
    return g.add_node(
        "MatMul",
        hot,
        g.add_tensor(
            [make_static_dim(k_dim), g.choose_dim(g.element_budget / count_elements(x.dims))], "f4"
        ),
    )


def add_rnn(g, x):
    x = reshape_to_rank(g, add_cast(g, convert_to_float(g, x), "f4"), 3)
    op, gates = g.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    hidden, directions = g.choose_extent(33), g.randint(1, 2)
    require(hidden > 0 and max(x.dims[0]) < 40 and all(a.size for a in x.arrays) and x.is_finite)
    rows = [make_static_dim(directions), make_static_dim(gates * hidden)]
    w = g.add_tensor([*rows, x.dims[2]], "f4", 1 / math.sqrt(count_elements(x.dims[2:])))
    r = g.add_tensor([*rows, make_static_dim(hidden)], "f4", 0.5 / math.sqrt(hidden))
    direction = "bidirectional" if directions == 2 else g.choice(["forward", "reverse"])
    return g.add_node(op, x, w, r, hidden_size=hidden, direction=direction)


STEPS = {
    add_matmul: 9,
    add_gemm: 2,
    add_einsum: 1,
    add_integer_matmul: 2,
    add_int4_matmul: 1,
    add_large_k_matmul: 1,
    add_attention: 5,
    add_one_hot_matmul: 0.5,
}
