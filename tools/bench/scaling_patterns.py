"""The models of the scaling sweep. The work that each one needs is linear in its size, `n`.

Fusion can make a pair quadratic: some producers need O(n) work for one element, and some consumers
load one element O(n) times.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from bench.patterns import Operand, Pattern, format_integer_constant, make_pattern, make_weights

# Constants that the patterns use by name. `one` and `zero` are scalars, and the others are lists.
CONSTANTS = (
    "".join(format_integer_constant(f"axis{axis}", axis) for axis in range(3))
    + format_integer_constant("ones", 1)
    + format_integer_constant("minus_ones", -1)
    + "one = Constant<value_int=1>()\nzero = Constant<value_float=0.0>()\n"
)
TRANSPOSE = "Transpose<perm=[0,2,1]>"


@dataclass(frozen=True)
class Producer:
    """A pattern whose result is `p`, of shape [2, row_count, 64]."""

    pattern: Pattern
    row_count: int


def make_indices(shape: str, limit: int) -> Operand:
    return Operand(shape, index_limit=limit)


def generate_producers(n: int) -> Iterator[Producer]:
    x, scale = f"?2x?{n}x64", make_weights(64)
    attention = f"kt = {TRANSPOSE}(k)\ns = MatMul(q, kt)\ne = Softmax(s)\np = MatMul(e, v)"
    segment_sum = 'p = ScatterElements<axis=1, reduction="add">(a, segments, x)'

    def make_channels_first(name: str, node: str, **operands: Operand) -> Pattern:
        nodes = f"xt = {TRANSPOSE}(x)\npt = {node}\np = {TRANSPOSE}(pt)"
        return make_pattern(name, nodes, x=x, **operands)

    for pattern in [
        make_pattern("mean", "p = ReduceMean(x, axis1)", x=x),
        make_pattern("dynamic mean", "p = ReduceMean<keepdims=0>(x, axis2)", x=f"?2x?1x?{n}x64"),
        make_pattern("logsumexp", "p = ReduceLogSumExp(x, axis1)", x=x),
        make_pattern("argmax", "m = ArgMax<axis=1>(x)\nc = CastLike(m, x)\np = Sin(c)", x=x),
        make_channels_first("global pool", "GlobalMaxPool(xt)"),
        make_pattern("gemv", "p = MatMul(a, x)", a=f"?2x?1x?{n}", x=x),
        make_pattern("decode attention", attention, q="?2x?1x64", k=x, v=x),
        make_pattern("topk", "p, unused = TopK<axis=1>(x, ones)", x=x),
        make_pattern("segment sum", segment_sum, a="?2x?1x64", segments=make_indices(x, 1), x=x),
    ]:
        yield Producer(pattern, 1)
    for pattern in [
        make_pattern("softmax", "p = Softmax<axis=1>(x)", x=x),
        make_pattern("layer norm", "p = LayerNormalization(x, g, g)", x=x, g=scale),
        make_channels_first("instance norm", "InstanceNormalization(xt, g, g)", g=scale),
        make_pattern("cumsum", "p = CumSum(x, one)", x=x),
        make_pattern("matmul", "p = MatMul(x, w)", x=x, w=make_weights(64, 64)),
        make_pattern("attention", attention, q=x, k="?2x?16x64", v="?2x?16x64"),
        make_channels_first("conv", "Conv<pads=[1,1]>(xt, w)", w=make_weights(64, 64, 3)),
        make_channels_first("pool", "MaxPool<kernel_shape=[9], pads=[4,4]>(xt)"),
        make_pattern("gather", "p = Gather<axis=1>(x, m)", x=x, m=make_indices(f"?{n}", n)),
        make_pattern("gelu", "p = Gelu(x)", x=x),
    ]:
        yield Producer(pattern, n)


def generate_consumers(n: int, row_count: int) -> Iterator[Pattern]:
    """Patterns that consume `p`, of shape [2, row_count, 64], where row_count is 1 or n."""
    z, indices = f"?2x?{n}x64", make_indices(f"?{n}", row_count)
    length = "length = Shape<start=1, end=2>(z)\n"
    resize = f"t = {TRANSPOSE}(p)\n{length}sizes = Concat<axis=0>(leading, length)\n"
    resize = "leading = Constant<value_ints=[2,64]>()\n" + resize
    pad = 'pads = Concat<axis=0>(length, ones)\ny = Pad<mode="edge">(p, pads, , axis1)'
    for name, nodes in {
        "broadcast": "y = Mul(p, z)",
        "where": "mask = Less(z, zero)\ny = Where(mask, p, z)",
        "where condition": "mask = Less(p, zero)\nr = Neg(z)\ny = Where(mask, z, r)",
        "expand": "shape = Shape(z)\ny = Expand(p, shape)",
        "tile": "to = Shape(z)\nfrom = Shape(p)\nrepeats = Div(to, from)\ny = Tile(p, repeats)",
        "concat": "y = Concat<axis=1>(z, p)",
        "pad": length + pad,
        "resize nearest": resize + 'y = Resize<mode="nearest">(t, , , sizes)',
        "resize linear": resize + 'y = Resize<mode="linear">(t, , , sizes)',
        "dot product": "r = Mul(p, z)\ny = ReduceSum(r, axis2)",
        "softmax": "r = Add(p, z)\ny = Softmax<axis=1>(r)",
        "cumsum": "r = Mul(p, z)\ny = CumSum(r, one)",
        "pool": f"r = Add(p, z)\nt = {TRANSPOSE}(r)\ny = AveragePool<kernel_shape=[9]>(t)",
    }.items():
        yield make_pattern(name, nodes, z=z)
    yield make_pattern("gather", "y = Gather<axis=1>(p, i)", i=indices)
    elements = make_indices(z, row_count)
    yield make_pattern("gather elements", "y = GatherElements<axis=1>(p, i)", i=elements)
    rows = make_indices(f"?2x?{n}x1", row_count)
    yield make_pattern("gather nd", "y = GatherND<batch_dims=1>(p, i)", i=rows)
    scatter = 'y = ScatterElements<axis=1, reduction="add">(p, i, z)'
    yield make_pattern("scatter data", scatter, i=elements, z=z)
    scatter = 'r = Mul(p, z)\ny = ScatterElements<axis=1, reduction="add">(z, i, r)'
    yield make_pattern("scatter updates", scatter, i=make_indices(z, n), z=z)
    yield make_pattern("matmul lhs", "y = MatMul(p, z)", z=f"?2x64x?{8 * n // row_count}")
    yield make_pattern("matmul rhs", "y = MatMul(z, p)", z=f"?2x?{n // row_count}x?{row_count}")
    epilogue = "r = MatMul(z, u)\ny = Add(r, p)"
    yield make_pattern("matmul epilogue", epilogue, z=z, u=make_weights(64, 64))
    convolution = f"r = Mul(p, z)\nt = {TRANSPOSE}(r)\ny = Conv(t, u)"
    yield make_pattern("conv", convolution, z=z, u=make_weights(16, 64, 3))
    scan = """y = Scan<num_scan_inputs=1, body=body (int64 j) => (float[?,64] row) {
      row = Gather<axis=1>(p, j)
    }>(i)"""
    yield make_pattern("scan", scan, i=indices)


def generate_pairs(n: int) -> Iterator[Pattern]:
    for producer in generate_producers(n):
        first = producer.pattern
        yield first
        for second in generate_consumers(n, producer.row_count):
            name, nodes = f"{first.name} -> {second.name}", f"{first.nodes}\n{second.nodes}"
            yield Pattern(name, nodes, first.operands | second.operands)


def generate_axis_operators(n: int) -> Iterator[Pattern]:
    """Operators along one axis of a matrix, when that axis grows and when the other does."""
    half = "extent = Shape<start=1>(x)\ntwo = Add(ones, ones)\nhalf = Div(extent, two)\n"
    pad = 'pads = Concat<axis=0>(half, half)\ny = Pad<mode="reflect">(x, pads, , axis1)'
    for name, nodes in {
        "reduce sum": "y = ReduceSum(x, axis1)",
        "reduce sum outer": "y = ReduceSum(x, axis0)",
        "reduce l2": "y = ReduceL2(x, axis1)",
        "argmax": "y = ArgMax<axis=1>(x)",
        "hardmax": "y = Hardmax(x)",
        "softmax": "y = Softmax(x)",
        "log softmax": "y = LogSoftmax(x)",
        "lp norm": "y = LpNormalization(x)",
        "mean variance norm": "y = MeanVarianceNormalization<axes=[1]>(x)",
        "cumsum": "y = CumSum<reverse=1, exclusive=1>(x, one)",
        "topk half": half + "y, i = TopK(x, half)",
        "unique": "y, i, j, counts = Unique(x)",
        "unique rows": "y, i, j, counts = Unique<axis=0>(x)",
        "nonzero": "r = Relu(x)\ny = NonZero(r)",
        "compress": "r = Reshape(x, minus_ones)\nmask = Less(r, zero)\ny = Compress(x, mask)",
        "transpose": "y = Transpose(x)",
        "trilu": "y = Trilu(x)",
        "split": "a, b = Split<axis=1, num_outputs=2>(x)",
        "pad reflect": half + pad,
        "dynamic quantize": "y, scale, zero_point = DynamicQuantizeLinear(x)",
        "sequence": "s = SplitToSequence(x)\ny = ConcatFromSequence<axis=0>(s)",
        "dft": "r = Unsqueeze(x, axis2)\ny = DFT(r, , one)",
    }.items():
        yield make_pattern(f"{name}, columns", nodes, x=f"?8x?{2 * n}")
        yield make_pattern(f"{name}, rows", nodes, x=f"?{n}x?16")


def generate_image_operators(n: int) -> Iterator[Pattern]:
    x, g = f"?1x16x?{n // 10}x?64", make_weights(16)
    for name, nodes in {
        "max pool indices": "y, i = MaxPool<kernel_shape=[3,3]>(x)",
        "max unpool": "p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)\n"
        "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i)",
        "lp pool": "y = LpPool<kernel_shape=[3,3]>(x)",
        "lrn": "y = LRN<size=5>(x)",
        "depth to space": "y = DepthToSpace<blocksize=2>(x)",
    }.items():
        yield make_pattern(name, nodes, x=x)
    yield make_pattern("batch norm", "v = Abs(g)\ny = BatchNormalization(x, g, g, g, v)", x=x, g=g)
    for name, node, weights in [
        ("conv 3x3", "Conv", make_weights(16, 16, 3, 3)),
        ("conv 7x7", "Conv", make_weights(16, 16, 7, 7)),
        ("conv depthwise", "Conv<group=16>", make_weights(16, 1, 5, 5)),
        ("conv transposed", "ConvTranspose<strides=[2,2]>", make_weights(16, 16, 4, 4)),
    ]:
        yield make_pattern(name, f"y = {node}(x, w)", x=x, w=weights)
    for mode in "linear", "cubic":
        resize = f'shape = Shape(z)\ny = Resize<mode="{mode}", antialias=1>(x, , , shape)'
        yield make_pattern(f"resize {mode} down", resize, x=x, z="?1x16x?4x?64")
        yield make_pattern(f"resize {mode} up", resize, x="?1x16x?4x?64", z=x)
        sample = f'y = GridSample<mode="{mode}">(x, grid)'
        yield make_pattern(f"grid sample {mode}", sample, x=x, grid=f"?1x?{n // 10}x?16x2")
    col2im = "size = Shape<start=2>(z)\nblock = Constant<value_ints=[3,3]>()\n"
    col2im += "y = Col2Im<pads=[1,1,1,1]>(x, size, block)"
    yield make_pattern("col2im", col2im, x=f"?1x36x?{n // 10 * 64}", z=x)


def generate_window_operators(n: int) -> Iterator[Pattern]:
    """Operators whose window grows, on an input of a fixed size."""
    x, size = "?1x32x?4000", n // 50
    for kind in "MaxPool", "AveragePool":
        yield make_pattern(f"{kind} window", f"y = {kind}<kernel_shape=[{size}]>(x)", x=x)
    for name, node, weights in [
        ("conv filter", "Conv", make_weights(32, 32, size)),
        ("conv dilation", f"Conv<dilations=[{size}]>", make_weights(32, 32, 3)),
        (
            "conv transposed stride",
            f"ConvTranspose<strides=[{size}]>",
            make_weights(32, 4, 2 * size),
        ),
    ]:
        yield make_pattern(name, f"y = {node}(x, w)", x=x, w=weights)


def generate_other_operators(n: int) -> Iterator[Pattern]:
    table, rows = f"?{n}x?64", make_indices(f"?{n}x1", n)
    yield make_pattern("scatter nd", "y = ScatterND(x, i, u)", x=table, i=rows, u=table)
    one_hot = "depth = Shape<end=1>(x)\nvalues = Constant<value_floats=[0.0, 1.0]>()\n"
    one_hot += "h = OneHot(i, depth, values)\ny = MatMul(h, x)"
    yield make_pattern("one-hot matmul", one_hot, i=make_indices("?16", n), x=table)
    for equation in "ij,ij->i", "ij,kl->jl", "ij,ik->jk":
        einsum = f'y = Einsum<equation="{equation}">(a, b)'
        yield make_pattern(f"einsum {equation}", einsum, a=table, b=table)
    einsum = 'y = Einsum<equation="ij,ik,lk->lj">(a, b, c)'
    yield make_pattern("einsum of three", einsum, a=table, b=table, c=table)
    for kind, gates in ("LSTM", 4), ("GRU", 3):
        nodes, w = f"y = {kind}<hidden_size=16>(x, w, w)", make_weights(1, gates * 16, 16)
        yield make_pattern(f"{kind} steps", nodes, x=f"?{n}x?1x16", w=w)
        yield make_pattern(f"{kind} batch", nodes, x=f"?4x?{n}x16", w=w)
    yield make_pattern("det", "y = Det(x)", x=f"?{n}x?4x?4")
    lengths = make_indices("?8", n)
    yield make_pattern("reverse sequence", "y = ReverseSequence(x, i)", x=f"?{n}x?8x?16", i=lengths)
    suppress = "count = Constant<value_ints=[20]>()\niou = Constant<value_floats=[0.5]>()\n"
    suppress += "y = NonMaxSuppression(boxes, scores, count, iou)"
    yield make_pattern("nms boxes", suppress, boxes=f"?1x?{n}x4", scores=f"?1x?4x?{n}")
    yield make_pattern("nms classes", suppress, boxes="?1x?40x4", scores=f"?1x?{n // 10}x?40")
    # One region covers the entire image, and the others cover about one pixel.
    align = "image = Constant<value=float[1,4] {0, 0, 199, 199}>()\ncorner = Abs(r)\n"
    align += "end = Add(corner, corner)\nsmall = Concat<axis=1>(corner, end)\n"
    align += "regions = Concat<axis=0>(image, small)\ny = RoiAlign(x, regions, i)"
    batch = make_indices(f"?{n // 10 + 1}", 1)
    yield make_pattern("roi align", align, x="?1x4x?200x?200", r=f"?{n // 10}x2", i=batch)
    stft = "step = Constant<value_int=32>()\ny = STFT(x, step, w)"
    yield make_pattern("stft", stft, x=f"?1x?{8 * n}x1", w=make_weights(128))
    loss = 'y = SoftmaxCrossEntropyLoss<reduction="none">(x, i)'
    yield make_pattern("cross entropy", loss, x=f"?64x?{n}", i=make_indices("?64", n))


def generate_loops(n: int) -> Iterator[Pattern]:
    """Each iteration updates one row of a loop-carried tensor, or appends one to a sequence."""

    def format_loop(initial_state: str, state_type: str, body: str) -> str:
        return f"""count = Size(i)
        condition = Equal(count, count)
        s = Loop(count, condition, {initial_state}) <
          body = body (int64 j, bool c, {state_type} a) => (bool d, {state_type} b) {{
            d = Identity(c)
            index = Gather(i, j)
            row = GatherND(x, index)
            {body}
          }}>"""

    operands: dict[str, str | Operand] = {"x": f"?{n}x?16", "i": make_indices(f"?{n}x1x1", n)}
    update = format_loop("x", "float[?,?]", "new = Neg(row)\nb = ScatterND(a, index, new)")
    yield make_pattern("loop update", update, **operands)
    append = format_loop("empty", "seq(float[?,?])", "b = SequenceInsert(a, row)")
    append = f"empty = SequenceEmpty()\n{append}\ny = ConcatFromSequence<axis=0>(s)"
    yield make_pattern("loop append", append, **operands)


def generate_scaling_patterns(n: int) -> Iterator[Pattern]:
    for generate_family in (
        generate_axis_operators,
        generate_image_operators,
        generate_window_operators,
        generate_other_operators,
        generate_loops,
        generate_pairs,
    ):
        for pattern in generate_family(n):
            yield Pattern(pattern.name, CONSTANTS + pattern.nodes, pattern.operands)
