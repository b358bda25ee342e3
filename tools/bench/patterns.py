"""Single operators and small patterns, at small, odd and large sizes, as ONNX models."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from bench.inputs import Array, Feed


@dataclass(frozen=True)
class Operand:
    """A random tensor. `shape` is like "?8x64", where `?` leaves a dimension dynamic."""

    shape: str
    constant: bool = False
    index_limit: int | None = (
        None  # if set, the elements are integers below it, distinct if possible
    )

    def generate_array(self, random: np.random.Generator) -> Array:
        extents = [int(extent.lstrip("?")) for extent in self.shape.split("x")]
        if self.index_limit is not None:
            has_duplicates = bool(np.prod(extents) > self.index_limit)
            return random.choice(self.index_limit, extents, replace=has_duplicates)
        # Scaling by 1/sqrt(fan-in) keeps dot products near 1, so RNNs don't saturate or diverge.
        scale = np.prod(extents[1:]) ** -0.5 if self.constant else 1
        return np.asarray(scale * random.standard_normal(extents, np.float32), np.float32)


@dataclass(frozen=True)
class Pattern:
    """Nodes in ONNX's text syntax. The results of the last node are the outputs."""

    name: str
    nodes: str
    operands: dict[str, Operand] = field(default_factory=dict)

    @property
    def label(self) -> str:
        shapes = ", ".join(operand.shape for operand in self.operands.values())
        return f"{self.name} {shapes.replace('?', '')}"

    def build(self) -> tuple[onnx.ModelProto, Feed]:
        graph = onnx.parser.parse_graph(f"pattern () => () {{ {self.nodes} }}")
        graph.output.extend(map(helper.make_empty_tensor_value_info, graph.node[-1].output))
        random, feed = np.random.default_rng(0), {}
        for name, operand in self.operands.items():
            value = operand.generate_array(random)
            if operand.constant:
                graph.initializer.append(numpy_helper.from_array(value, name))
                continue
            feed[name] = value
            shape = [None if "?" in e else int(e) for e in operand.shape.split("x")]
            dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        opsets = [helper.make_opsetid("", 20)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def make_pattern(name: str, nodes: str, **operands: str | Operand) -> Pattern:
    return Pattern(
        name, nodes, {k: Operand(v) if isinstance(v, str) else v for k, v in operands.items()}
    )


def make_weights(*extents: int) -> Operand:
    return Operand("x".join(map(str, extents)), constant=True)


def format_integer_constant(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints={list(values)}>()\n"


def make_matmul_pattern(m: int, k: int, n: int) -> Pattern:
    return make_pattern("matmul", "y = MatMul(x, w)", x=f"?{m}x{k}", w=make_weights(k, n))


def generate_matmuls() -> Iterator[Pattern]:
    for m, k, n in (1, 256, 256), (1, 2048, 2048), (37, 131, 67), (512, 768, 768):
        yield make_matmul_pattern(m, k, n)
        yield make_pattern(
            "matmul constant lhs", "y = MatMul(w, x)", w=make_weights(n, k), x=f"{k}x?{m}"
        )
        yield make_pattern("matmul dynamic", "y = MatMul(a, b)", a=f"?{m}x?{k}", b=f"?{k}x?{n}")
        gemm = "t = Gemm<transB=1>(x, w, b)\ny = Relu(t)"
        yield make_pattern(
            "gemm relu", gemm, x=f"?{m}x{k}", w=make_weights(n, k), b=make_weights(n)
        )
    for heads, tokens, width in (2, 8, 16), (5, 37, 40), (12, 384, 64):
        q, k_t = f"?{heads}x?{tokens}x{width}", f"?{heads}x{width}x?{tokens}"
        yield make_pattern("matmul batched", "y = MatMul(a, b)", a=q, b=k_t)
        attention = "s = MatMul(q, k)\np = Softmax(s)\ny = MatMul(p, v)"
        yield make_pattern("attention", attention, q=q, k=k_t, v=q)


IMAGE_SIZES = [(8, 8, 8), (19, 37, 29), (64, 112, 112)]  # channels, height, width


def generate_convolutions() -> Iterator[Pattern]:
    for c, h, w in IMAGE_SIZES:
        image = f"?1x{c}x?{h}x?{w}"
        for name, node, x, shape in [
            ("1x1", "Conv", image, (c, c, 1, 1)),
            ("3x3", "Conv<pads=[1,1,1,1]>", image, (c, c, 3, 3)),
            ("strided", "Conv<pads=[1,1,1,1], strides=[2,2]>", image, (c, c, 3, 3)),
            ("dilated", "Conv<pads=[2,2,2,2], dilations=[2,2]>", image, (c, c, 3, 3)),
            (
                "stem",
                "Conv<pads=[3,3,3,3], strides=[2,2]>",
                f"?1x3x?{2 * h}x?{2 * w}",
                (c, 3, 7, 7),
            ),
            ("depthwise", f"Conv<pads=[1,1,1,1], group={c}>", image, (c, 1, 3, 3)),
            ("grouped", "Conv<pads=[1,1,1,1], group=2>", f"?1x{2 * c}x?{h}x?{w}", (2 * c, c, 3, 3)),
            ("transposed", "ConvTranspose<pads=[1,1,1,1], strides=[2,2]>", image, (c, c, 4, 4)),
            ("1-D", "Conv<pads=[2,2]>", f"?1x{c}x?{h * w}", (c, c, 5)),
            ("3-D", "Conv", f"?1x{c}x?4x?{h // 2}x?{w // 2}", (c, c, 3, 3, 3)),
        ]:
            yield make_pattern(f"conv {name}", f"y = {node}(x, w)", x=x, w=make_weights(*shape))


def generate_image_operators() -> Iterator[Pattern]:
    scales = "s = Constant<value_floats=[1.0, 1.0, 2.0, 2.0]>()\n"
    pads = format_integer_constant("p", 0, 0, 1, 2, 0, 0, 1, 2)
    for c, h, w in IMAGE_SIZES:
        x = f"?1x{c}x?{h}x?{w}"
        for name, nodes in {
            "pool max": "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
            "pool average": "y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)",
            "pool global": "y = GlobalAveragePool(x)",
            "resize nearest": scales + 'y = Resize<mode="nearest">(x, , s)',
            "resize linear": scales + 'y = Resize<mode="linear">(x, , s)',
            "resize cubic": scales + 'y = Resize<mode="cubic">(x, , s)',
            "pad constant": pads + "y = Pad(x, p)",
            "pad reflect": pads + 'y = Pad<mode="reflect">(x, p)',
        }.items():
            yield make_pattern(name, nodes, x=x)
        g = make_weights(c)
        yield make_pattern("norm instance", "y = InstanceNormalization(x, g, b)", x=x, g=g, b=g)
        batch_norm = "v = Abs(g)\ny = BatchNormalization(x, g, g, g, v)"
        yield make_pattern("norm batch", batch_norm, x=x, g=g)


def generate_tensor_operators() -> Iterator[Pattern]:
    for a, b, c in (2, 8, 16), (7, 37, 131), (16, 256, 512):
        x = f"?{a}x?{b}x?{c}"
        for order in [0, 2, 1], [1, 0, 2], [2, 1, 0]:
            name = "transpose " + "".join(map(str, order))
            yield make_pattern(name, f"y = Transpose<perm={order}>(x)", x=x)
        for axis in range(3):
            for kind in "Sum", "Max":
                nodes = format_integer_constant("axes", axis) + f"y = Reduce{kind}(x, axes)"
                yield make_pattern(f"reduce {kind.lower()} axis {axis}", nodes, x=x)
            yield make_pattern(f"argmax axis {axis}", f"y = ArgMax<axis={axis}>(x)", x=x)
            yield make_pattern(f"softmax axis {axis}", f"y = Softmax<axis={axis}>(x)", x=x)
            yield make_pattern(f"concat axis {axis}", f"y = Concat<axis={axis}>(a, b)", a=x, b=x)
            extent = (a, b, c)[axis]
            axis_indices = Operand(f"?{extent // 2}", index_limit=extent)
            yield make_pattern(
                f"gather axis {axis}", f"y = Gather<axis={axis}>(x, i)", x=x, i=axis_indices
            )
        yield make_pattern("reduce mean", "t = Abs(x)\ny = ReduceMean(t)", x=x)
        for other in x, f"?{c}", f"?{a}x?{b}x1", f"?{a}x1x?{c}":
            yield make_pattern("broadcast add", "y = Add(a, b)", a=x, b=other)
        for kind in "Relu", "Sigmoid", "Tanh", "Exp", "Gelu":
            yield make_pattern(f"map {kind.lower()}", f"y = {kind}(x)", x=x)
        rows, g = f"?{a}x?{b}x{c}", make_weights(c)
        yield make_pattern("norm layer", "y = LayerNormalization(x, g, b)", x=rows, g=g, b=g)
        yield make_pattern("cumsum", "a = Constant<value_int=2>()\ny = CumSum(x, a)", x=x)
        yield make_pattern("topk", format_integer_constant("k", 5) + "y, i = TopK(x, k)", x=x)
        table, update_count = f"?{a * b}x?{c}", a * b // 2
        indices = Operand(f"?{update_count}x1", index_limit=a * b)
        yield make_pattern(
            "scatter rows", "y = ScatterND(x, i, u)", x=table, i=indices, u=f"?{update_count}x?{c}"
        )
        scatter = "y = ScatterElements(x, i, u)"
        yield make_pattern("scatter elements", scatter, x=table, i=indices, u=f"?{update_count}x1")


def generate_recurrences() -> Iterator[Pattern]:
    for steps, batch, width in (4, 1, 16), (37, 3, 50), (128, 16, 256):
        for kind, gates in ("LSTM", 4), ("GRU", 3):
            nodes, w = (
                f"y = {kind}<hidden_size={width}>(x, w, r)",
                make_weights(1, gates * width, width),
            )
            yield make_pattern(kind.lower(), nodes, x=f"?{steps}x?{batch}x{width}", w=w, r=w)


def generate_sweep() -> Iterator[Pattern]:
    for generate_family in (
        generate_matmuls,
        generate_convolutions,
        generate_image_operators,
        generate_tensor_operators,
        generate_recurrences,
    ):
        yield from generate_family()
