"""For each optimization pass, a model and a property of the IR that only the pass establishes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from core.compiler.compilation import make_int8, make_model, make_normal


@dataclass
class Case:
    model: onnx.ModelProto
    is_optimized: Callable[[str], bool]  # of the IR after the pass


def contains(pattern):
    return lambda ir: re.search(pattern, ir) is not None


def lacks(pattern):
    return lambda ir: re.search(pattern, ir) is None


def has_map_count(count):
    return lambda ir: ir.count("%map") == count


QUANTIZED_MATMUL = make_model(
    "n, 64",
    """q = QuantizeLinear(x, x_scale, zero_point) a = DequantizeLinear(q, x_scale, zero_point)
    b = DequantizeLinear(w, w_scale) y = MatMul(a, b)""",
    x_scale=0.05,
    zero_point=np.uint8(120),
    w=make_int8(64, 48, limit=64),
    w_scale=abs(make_normal(48)),
)
ATTENTION = """q = Transpose<perm = [0, 2, 1, 3]>(x) k = Transpose<perm = [0, 2, 3, 1]>(x)
    s = MatMul(q, k) scaled = Mul(s, scale) p = Softmax<axis = -1>(scaled) y = MatMul(p, q)"""
DENSE_LAYER = make_model(
    "n, 64", "p = MatMul(x, w) h = Add(p, b) y = Relu(h)", w=make_normal(64, 40), b=make_normal(40)
)
CONVOLUTION = make_model(
    "1, 64, 28, 28", "y = Conv<pads = [1, 1, 1, 1]>(x, w)", w=make_normal(64, 64, 3, 3)
)

CASES = {
    "fuse-dequantize": Case(QUANTIZED_MATMUL, contains(r"int32\[n, 48\] = %map.*\n.*%contract")),
    "promote-to-float32": Case(
        make_model("n, 8", "r = Round(x) h = Cast<to = 10>(r) a = Add(h, h) y = Cast<to = 1>(a)"),
        lacks(r": float16\["),
    ),
    "attention": Case(make_model("b, n, 2, 16", ATTENTION, scale=0.25), contains("%attention")),
    "layout": Case(
        make_model("n, 8", "t = Transpose(x) e = Exp(t) y = Transpose(e)"), lacks(r"\[8, n\]")
    ),
    "one-hot": Case(
        make_model(
            "n, 1",
            "i = Cast<to = 7>(x) e = Equal(i, iota) h = Cast<to = 1>(e) y = MatMul(h, w)",
            iota=np.arange(256),
            w=make_normal(256, 8),
        ),
        lacks("%contract"),
    ),
    "lower-int8-matmul": Case(
        QUANTIZED_MATMUL, contains(r"%contract\(lhs = uint8, rhs = int8, saturation = none\)")
    ),
    "split-reductions": Case(
        make_model("65536", "a = Abs(x) y = ReduceSum(a)"),
        lambda ir: ir.count("%reduce") == 2,
    ),
    "fuse-elementwise": Case(
        make_model("n, 8", "a = Exp(x) b = Add(a, x) y = Tanh(b)"), has_map_count(1)
    ),
    "fuse-epilogues": Case(DENSE_LAYER, contains(r"max\(t\d+ \+ c\d+\[i1\], 0.0\)")),
    "assign-precision": Case(CONVOLUTION, contains("precision = high")),
    "lower-gemv": Case(
        make_model("1, 300", "t = Transpose(x) m = Mul(t, x) y = MatMul(x, m)"), lacks("%contract")
    ),
    "winograd": Case(CONVOLUTION, contains(r"%contract\S* ?.*\|k0: 64\|")),
    "fuse-with-recompute": Case(
        make_model("n, 64", "a = Neg(x) y = Concat<axis = 1>(a, a)"),
        has_map_count(1),
    ),
    "fast-math": Case(
        make_model("n", "q = Div(x, d) y = Add(q, one)", d=3.0, one=1.0), contains(r"mul_add\(")
    ),
    "encode-weights": Case(DENSE_LAYER, contains(r"const c\d+ = float32\[3, 64, 16\]")),
    "tile-and-fuse": Case(
        make_model(
            "1, 32, h, w_",
            "r = Conv(x, p) d = Conv<pads = [1, 1, 1, 1], group = 32>(r, w) y = Conv(d, p)",
            w=make_normal(32, 1, 3, 3),
            p=make_normal(32, 32, 1, 1),
        ),
        contains("%parallel_tiles"),
    ),
}
