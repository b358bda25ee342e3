"""What ONNX's node cases omit: old opsets, rare attributes and ONNX Runtime's operators."""

import numpy as np
from core.compiler.ops.attention_cases import ATTENTION, PADDING
from core.compiler.ops.single_node import (
    I8,
    I32,
    I64,
    U8,
    F,
    as_input,
    make_case,
    make_input,
    make_integers,
    make_scales,
    make_weights,
)
from onnx import helper

NO_FLOATS = F([])

OLD_OPSETS = [
    make_case("Slice", make_input(5, 6), opset=9, starts=[1], ends=[3], axes=[1]),
    make_case("Softmax", make_input(2, 3, 4), opset=11),
    make_case("LogSoftmax", make_input(2, 3, 4), opset=11, axis=0),
    make_case("Hardmax", make_input(2, 3, 4), opset=11),
    make_case("Clip", make_input(3, 4), opset=7, min=-0.5),
    make_case("Pad", make_input(3, 4), opset=7, pads=[1, -1, 0, 2], value=3.0),
    make_case("Slice", make_input(5, 6), opset=9, starts=[1, -4], ends=[1000, -1]),
    make_case("Split", make_input(5, 6), opset=11, outputs="ab", axis=-1, split=[2, 4]),
    make_case("Squeeze", make_input(1, 3, 1), opset=11, axes=[-1]),
    make_case("Unsqueeze", make_input(3, 2), opset=11, axes=[3, 0]),
    make_case("ReduceSum", make_input(2, 3, 4), opset=11, axes=[0, -1], keepdims=0),
    make_case("Upsample", make_input(1, 2, 3, 4), opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
    make_case("Upsample", make_input(1, 2, 3, 4), F([1, 1, 2, 3]), opset=9, mode="linear"),
    make_case("Resize", make_input(1, 2, 7, 9), F([1, 1, 0.6, 1.7]), opset=10),
    make_case("Resize", make_input(1, 2, 7, 9), NO_FLOATS, NO_FLOATS, I64([1, 2, 5, 20]), opset=11),
    make_case(
        "BatchNormalization",
        make_input(2, 3, 4),
        *(make_scales(3, 4) for _ in range(4)),
        opset=7,
        spatial=0,
    ),
    make_case(
        "RoiAlign",
        make_input(2, 3, 9, 9),
        as_input(F([[0, 1, 7, 8], [2, 2, 3, 9]])),
        I64([1, 0]),
        opset=10,
    ),
    make_case("Dropout", make_input(3, 4), opset=7),
    make_case("Clip", as_input(F([-np.inf, -1, 2, np.inf])), opset=9, min=0.0),
    make_case("TopK", make_input(3, 4), opset=9, outputs="vi", k=2),
]

REGIONS = F([[0, 0, 9, 9], [2, 2, 3, 4], [4, 1, 4, 6], [5, 5, 14, 12]])


def make_resize_case(coordinate_mode, scales, **attributes):
    region = F([0, 0, 0.1, 0.2, 1, 1, 0.9, 0.7])
    inputs = make_input(2, 2, 9, 7), region, F([1, 1, *scales])
    return make_case(
        "Resize", *inputs, coordinate_transformation_mode=coordinate_mode, **attributes
    )


WINDOW = {"kernel_shape": [2, 2], "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
RARE_ATTRIBUTES = [
    make_case("Einsum", make_input(2, 3), make_input(4, 3, 5), equation="ij,kjl->l"),
    make_case("Conv", make_input(1, 2, 5, 6), make_weights(3, 2, 2, 2), make_weights(3), **WINDOW),
    make_case(
        "ConvTranspose", make_input(1, 2, 5, 6), make_weights(2, 3, 2, 2), make_weights(3), **WINDOW
    ),
    make_case("DFT", make_input(2, 5, 1), I64(4)),
    make_case(
        "Slice", make_input(5, 6), I64([-1, 9]), I64([-(2**63), -9]), I64([0, 1]), I64([-2, -1])
    ),
    make_case("Slice", make_input(5, 6), I64([4]), I64([2]), I64([1])),
    make_case("Reshape", make_input(2, 3, 4), I64([0, -1, 2])),
    make_case("Pad", make_input(4, 5), I64([2, -1, 1, 2]), mode="edge"),
    make_case("Pad", make_input(4, 5), I64([3, 4, 2, 1]), mode="reflect"),
    make_case("Pad", make_input(3, 4, 21), I64([0, 3, 2, 0, 2, 1]), mode="reflect"),
    make_case("Pad", make_input(2, 3, 9), I64([0, 1, 3, 0, 2, 8])),
    make_case("Pad", make_input(4, 35), I64([3, 18, 2, 33]), mode="wrap"),
    make_case(
        "Concat", make_input(2, 0), make_input(2, 17), make_input(2, 1), make_input(2, 3), axis=1
    ),
    make_case("Gather", make_input(4, 5), as_input(I32([[-1, 0], [2, -5]])), axis=1),
    make_case(
        "Einsum", make_input(2, 3), make_input(3, 4), make_input(4, 5), equation="ab,bc,cd->da"
    ),
    make_case(
        "Einsum", make_input(2, 1, 3, 4), make_input(1, 5, 4, 2), equation="...ij,...jk->...ik"
    ),
    make_case("MatMul", make_input(2, 1, 43), make_input(2, 43, 1100)),
    make_case("Conv", make_input(2, 96, 19, 22), make_weights(80, 48, 3, 3), group=2, pads=[1] * 4),
    make_case(
        "ScatterND", make_input(5, 2051), I64([[3], [0], [3]]), make_input(3, 2051), reduction="add"
    ),
    make_case("GlobalLpPool", make_input(2, 3, 4, 5), p=3),
    make_case(
        "MaxPool", make_input(2, 3, 7, 6), outputs="yi", kernel_shape=[3, 2], pads=[1, 0, 1, 1]
    ),
    make_case(
        "AveragePool",
        make_input(1, 2, 8, 7),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
    ),
    make_case(
        "MaxRoiPool",
        make_input(2, 3, 9, 9),
        as_input(F([[1, 0, 1, 7, 8], [0, 6, 2, 14, 3]])),
        pooled_shape=[2, 3],
    ),
    make_case("Resize", make_input(1, 2, 5, 4), None, F([1, 1, 3, 2])),
    make_case("Resize", make_input(1, 2, 5, 4), None, None, I64([1, 2, 12, 3]), mode="linear"),
    make_case("Resize", make_input(1, 2, 9, 8), None, F([1, 1, 0.7, 0.3]), mode="cubic"),
    make_case("CumSum", make_input(3, 4, 5), I64(1), exclusive=1, reverse=1),
    make_case("Pow", as_input(make_scales(9)), F(-1.5)),
    make_case("Mod", as_input(I32([7, -7, 7, -7])), I32([3, 3, -3, -3])),
    make_case("Clip", as_input(F([-np.inf, -1, 2, np.inf])), None, F(1)),
    make_case("Range", as_input(F(0)), F(1), F(0.02)),
    make_case("ReduceMean", as_input(I32([[2**30] * 4, [-7, 0, 0, 0]])), I64([1])),
    make_case("ReduceMean", make_input(2, 0), I64([1])),
    make_case(
        "MaxUnpool",
        make_input(1, 2, 2, 2),
        I64([[[[0, 3], [11, 24]], [[26, 28], [40, 49]]]]),
        I64([1, 2, 5, 5]),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    make_case(
        "RoiAlign",
        make_input(2, 3, 9, 9),
        as_input(REGIONS),
        I64([1, 0, 1, 0]),
        output_height=2,
        output_width=3,
    ),
    make_case("RoiAlign", make_input(2, 3, 9, 9), as_input(REGIONS), I64([1, 0, 1, 0]), mode="max"),
    make_resize_case("align_corners", [0.5, 1.5], mode="cubic"),
    make_resize_case("pytorch_half_pixel", [0.2, 0.25], mode="linear"),
    make_resize_case("tf_crop_and_resize", [0.5, 1.5], mode="linear"),
    make_resize_case("half_pixel", [1.1, 1.1], mode="linear"),
    make_case(
        "Resize",
        make_input(1, 1, 1, 20),
        None,
        None,
        I64([1, 1, 1, 6]),
        nearest_mode="round_prefer_ceil",
    ),
    make_case(
        "Resize",
        as_input(F([1, np.nan, np.inf]).reshape(3, 1, 1, 1)),
        None,
        None,
        as_input(I64([3, 1, 1, 1])),
        mode="linear",
    ),
]


def make_recurrent_case(op, gates, outputs, directions=2, **attributes):
    parameters = make_weights(directions, gates * 5, 4), make_weights(directions, gates * 5, 5)
    states = [make_input(directions, 3, 5) for _ in outputs[1:]]
    peepholes = [make_weights(directions, 15)] if op == "LSTM" else []
    inputs = (
        make_input(6, 3, 4),
        *parameters,
        make_weights(directions, gates * 10),
        as_input(I32([6, 0, 4])),
    )
    direction = "bidirectional" if directions == 2 else "reverse"
    return make_case(
        op,
        *inputs,
        *states,
        *peepholes,
        outputs=outputs,
        hidden_size=5,
        direction=direction,
        **attributes,
    )


RECURRENT = [
    make_recurrent_case("RNN", 1, "yh", activations=["Softsign", "Tanh"]),
    make_recurrent_case("GRU", 3, "yh", activations=["Sigmoid", "Softsign", "Sigmoid", "Tanh"]),
    make_recurrent_case("GRU", 3, "yh", directions=1, linear_before_reset=1, clip=0.7),
    make_recurrent_case("LSTM", 4, "yhc"),
    make_recurrent_case(
        "LSTM", 4, "yhc", directions=1, input_forget=1, activations=["Sigmoid", "Tanh", "Softsign"]
    ),
]

EXTENSIONS = [
    make_case("ms.Trilu", make_input(3, 4), I64(1), upper=0),
    make_case(
        "ms.GridSample", make_input(1, 2, 3, 4), make_input(1, 2, 2, 2), padding_mode="border"
    ),
    make_case(
        "ms.FusedMatMul",
        make_input(3, 2, 4),
        make_input(2, 5, 4),
        alpha=0.5,
        transB=1,
        transBatchA=1,
    ),
    make_case(
        "ms.FusedGemm",
        make_input(3, 4),
        make_weights(4, 5),
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    make_case(
        "ms.FusedConv",
        make_input(1, 2, 5, 5),
        make_weights(3, 2, 2, 2),
        make_weights(3),
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
    make_case("ms.Gelu", make_input(3, 17)),
    make_case("ms.FastGelu", make_input(3, 17), make_weights(17)),
    make_case("ms.BiasGelu", make_input(3, 17), make_weights(17)),
    make_case("ms.QuickGelu", make_input(3, 17), alpha=1.5),
    make_case("SimplifiedLayerNormalization", make_input(2, 3, 17), make_weights(17)),
    make_case(
        "ms.SkipLayerNormalization",
        make_input(2, 3, 9),
        make_input(2, 3, 9),
        *make_weights(3, 9),
        outputs="y--s",
    ),
    make_case(
        "ms.SkipSimplifiedLayerNormalization",
        make_input(2, 3, 9),
        make_input(1, 3, 9),
        *make_weights(2, 9),
        outputs="y--s",
    ),
    make_case(
        "ms.EmbedLayerNormalization",
        *(as_input(I32([[3, 1, 4, 1, 5], [2, 6, 5, 3, 5]])), PADDING),
        *(make_weights(7, 8), make_weights(9, 8), make_weights(2, 8), *make_weights(2, 8), PADDING),
        outputs="yms",
    ),
]


def make_n_bits_case(bits, zero_points, k_extent=80):
    packed = make_integers(U8, 19, 3, 32 * bits // 8)
    attributes = {"K": k_extent, "N": 19, "bits": bits, "block_size": 32}
    return make_case(
        "ms.MatMulNBits",
        make_input(2, 3, k_extent),
        packed,
        make_scales(19 * 3),
        zero_points,
        **attributes,
    )


def make_activation(*shape):
    return as_input(make_integers(U8, *shape)), make_scales(), U8(120)


# ONNX Runtime saturates pairs of products on some CPUs, unless the weights fit in 7 bits.
def make_7_bit_weights(*shape):
    return make_integers(I8, *shape, limit=64)


def make_qlinear_softmax_case(softmax_opset, **attributes):
    case = make_case(
        "ms.QLinearSoftmax", *make_activation(2, 3, 9), F(1 / 256), U8(0), **attributes
    )
    case.values[0].attribute.append(helper.make_attribute("opset", softmax_opset))
    return case


RESULT = F(0.11), U8(131)
QUANTIZED = [
    make_case("ms.QuantizeLinear", make_input(2, 3), make_scales(3), make_integers(U8, 3), axis=1),
    make_case(
        "ms.DequantizeLinear",
        as_input(make_integers(U8, 2, 3)),
        make_scales(2),
        make_integers(U8, 2),
        axis=0,
    ),
    make_case(
        "ConvInteger",
        as_input(make_integers(U8, 1, 2, 5, 6)),
        make_integers(U8, 3, 2, 2, 2),
        **WINDOW,
    ),
    make_n_bits_case(4, None),
    make_n_bits_case(4, make_integers(U8, 19 * 2)),
    make_n_bits_case(4, make_weights(19, 3), k_extent=96),
    make_n_bits_case(8, make_integers(U8, 19, 3)),
    make_case(
        "ms.GatherBlockQuantized",
        make_integers(U8, 9, 32),
        as_input(I64([[8, 0, 3]])),
        make_scales(9, 2),
        block_size=32,
    ),
    make_case(
        "ms.DynamicQuantizeMatMul",
        make_input(2, 3, 20),
        make_7_bit_weights(20, 17),
        make_scales(17),
        None,
        make_weights(17),
    ),
    make_case(
        "ms.MatMulIntegerToFloat",
        as_input(make_integers(U8, 3, 20)),
        make_7_bit_weights(20, 17),
        make_scales(1),
        make_scales(17),
        U8([7]),
    ),
    make_case(
        "QLinearConv",
        *(
            *make_activation(1, 4, 6, 5),
            make_7_bit_weights(6, 2, 3, 3),
            make_scales(6),
            np.zeros(6, I8),
        ),
        *(*RESULT, make_integers(I32, 6, limit=999)),
        group=2,
        pads=[1, 1, 1, 1],
    ),
    make_case(
        "ms.QGemm",
        *make_activation(3, 9),
        make_7_bit_weights(5, 9),
        make_scales(5),
        np.zeros(5, I8),
        make_integers(I32, 5, limit=999),
        *RESULT,
        transB=1,
    ),
    make_case(
        "ms.DynamicQuantizeLSTM",
        *(
            make_input(6, 1, 4),
            make_7_bit_weights(2, 4, 20),
            make_7_bit_weights(2, 5, 20),
            *[None] * 5,
        ),
        *(make_scales(2, 20), np.zeros((2, 20), I8), make_scales(2), np.zeros(2, I8)),
        hidden_size=5,
        direction="bidirectional",
    ),
    make_case(
        "ms.DynamicQuantizeLSTM",
        *(
            make_input(6, 1, 4),
            make_integers(U8, 1, 4, 20),
            make_integers(U8, 1, 5, 20),
            *[None] * 5,
        ),
        *(make_scales(1), U8([131]), make_scales(1), U8([117])),
        hidden_size=5,
    ),
    make_case(
        "ms.QAttention",
        *(
            as_input(make_integers(U8, 2, 5, 8)),
            make_7_bit_weights(8, 24),
            make_weights(24),
            make_scales(),
            make_scales(24),
        ),
        *(PADDING, U8(120), np.zeros(24, I8)),
        num_heads=2,
    ),
    make_case(
        "ms.QEmbedLayerNormalization",
        *(as_input(I32([[3, 1, 4, 1, 5], [2, 6, 5, 3, 5]])), PADDING),
        *(
            make_integers(U8, 7, 8),
            make_integers(U8, 9, 8),
            make_integers(U8, 2, 8),
            *make_integers(U8, 2, 8),
            PADDING,
        ),
        *(*make_scales(5), *make_integers(U8, 5)),
        outputs="ym",
    ),
    make_case(
        "ms.QLinearWhere",
        as_input(make_integers(U8, 3, 1) > 99),
        *make_activation(3, 9),
        *make_activation(9),
        *RESULT,
    ),
    make_case("ms.QLinearAdd", *make_activation(3, 9), *make_activation(9), *RESULT),
    make_case("ms.QLinearMul", *make_activation(3, 9), *make_activation(3, 1), *RESULT),
    make_case("ms.QLinearSigmoid", *make_activation(3, 9), F(1 / 256), U8(0)),
    make_case("ms.QLinearLeakyRelu", *make_activation(3, 9), *RESULT, alpha=0.3),
    make_qlinear_softmax_case(13, axis=1),
    make_qlinear_softmax_case(11),
    make_case(
        "ms.QLinearGlobalAveragePool", *make_activation(2, 3, 4, 5), *RESULT, channels_last=0
    ),
    make_case("ms.QLinearAveragePool", *make_activation(2, 3, 4, 5), *RESULT, kernel_shape=[2, 2]),
    make_case("ms.QLinearConcat", *RESULT, *make_activation(2, 3), *make_activation(2, 4), axis=1),
    make_case(
        "ms.QLinearGlobalAveragePool", *make_activation(2, 3, 4, 5), *RESULT, channels_last=1
    ),
    make_case(
        "ms.QLinearAveragePool",
        *make_activation(2, 5, 4, 3),
        *RESULT,
        kernel_shape=[3, 2],
        pads=[1, 0, 1, 0],
        strides=[2, 1],
        channels_last=1,
    ),
    make_case(
        "ms.GatherBlockQuantized",
        make_integers(U8, 9, 16),
        as_input(I64([9, -1, -10])),
        make_scales(9, 2),
        make_integers(U8, 9, 1),
        block_size=16,
    ),
]

ALL = OLD_OPSETS + RARE_ATTRIBUTES + RECURRENT + EXTENSIONS + ATTENTION + QUANTIZED
