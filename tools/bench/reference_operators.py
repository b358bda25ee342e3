"""Replacements for operators of ONNX's reference evaluator that are slow, inexact or incorrect."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from bench.inputs import Array


class Window:
    """The geometry of a convolution with `kernel_shape`, from its ONNX attributes."""

    def __init__(self, kernel_shape: Sequence[int], attributes: dict[str, Any]) -> None:
        rank = len(kernel_shape)
        self.kernel_shape, self.auto_pad = kernel_shape, attributes["auto_pad"]
        self.strides = np.array(attributes["strides"] or [1] * rank)
        self.dilations = np.array(attributes["dilations"] or [1] * rank)
        self.pads: Array = np.reshape(attributes["pads"] or [0] * 2 * rank, (2, rank))
        self.spans = (np.array(kernel_shape) - 1) * self.dilations + 1

    def split_padding(self, total: Array) -> Array:
        begin = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        return np.stack([begin, total - begin])

    def enumerate_taps(self, extents: Iterable[int]) -> Iterator[tuple[Any, Any]]:
        """Yields each tap's index in the weights, and its slice of the padded image."""
        for tap in np.ndindex(*self.kernel_shape):
            axes = zip(tap * self.dilations, extents, self.strides, strict=True)
            yield (..., *tap), (..., *(slice(a, a + (n - 1) * s + 1, s) for a, n, s in axes))


def add_bias(y: Array, bias: Array | None) -> tuple[Array]:
    return (y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2)),)


# The evaluator's own convolutions are too slow for real models. These use one matmul per tap.
class Conv(OpRun):
    def _run(self, x: Array, w: Array, bias: Array | None = None, **attributes: Any) -> Any:
        window, groups = Window(w.shape[2:], attributes), attributes["group"]
        pads = window.pads
        if window.auto_pad.startswith("SAME"):
            last_offsets = (np.array(x.shape[2:]) - 1) % window.strides
            pads = window.split_padding(np.maximum(window.spans - 1 - last_offsets, 0))
        x = np.pad(x, [(0, 0), (0, 0), *pads.T])
        extents = (x.shape[2:] - window.spans) // window.strides + 1
        y = np.zeros((len(x), groups, len(w) // groups, extents.prod()))
        for tap, pixels in window.enumerate_taps(extents):
            weights = np.ascontiguousarray(w[tap]).reshape(groups, -1, w.shape[1])
            y += weights @ x[pixels].reshape(len(x), groups, w.shape[1], -1)
        return add_bias(y.reshape(len(x), len(w), *extents), bias)


class ConvTranspose(OpRun):
    def _run(self, x: Array, w: Array, bias: Array | None = None, **attributes: Any) -> Any:
        window, groups = Window(w.shape[2:], attributes), attributes["group"]
        extents = (np.array(x.shape[2:]) - 1) * window.strides + window.spans
        extents += attributes["output_padding"] or 0
        pads = window.pads
        if attributes["output_shape"]:
            pads = window.split_padding(extents - attributes["output_shape"])
        elif window.auto_pad.startswith("SAME"):
            pads = window.split_padding(extents - x.shape[2:] * window.strides)
        y = np.zeros((len(x), groups * w.shape[1], *extents))
        columns = x.reshape(len(x), groups, len(w) // groups, -1)
        for tap, pixels in window.enumerate_taps(x.shape[2:]):
            weights = np.ascontiguousarray(w[tap]).reshape(groups, -1, w.shape[1])
            y[pixels] += (weights.swapaxes(1, 2) @ columns).reshape(y[pixels].shape)
        # A negative pad extends the output with zeros.
        y = np.pad(y, [(0, 0), (0, 0), *np.maximum(-pads, 0).T])
        crop: list[Any] = [slice(begin, -end or None) for begin, end in np.maximum(pads, 0).T]
        return add_bias(y[(..., *crop)], bias)


class Erf(OpRun):
    """The evaluator's own Erf rounds to float32."""

    def _run(self, x: Array) -> Any:
        return (np.vectorize(math.erf, otypes=[np.float64])(x),)


class GatherElements(OpRun):
    """The evaluator's own rejects a negative axis, and indices of a smaller shape."""

    def _run(self, x: Array, indices: Array, axis: int) -> Any:
        coordinates: list[Array] = [*np.indices(indices.shape, sparse=True)]
        coordinates[axis] = indices
        return (x[tuple(coordinates)],)


class GlobalMaxPool(OpRun):
    """The evaluator's own supports only two spatial axes."""

    def _run(self, x: Array) -> Any:
        return (x.max(tuple(range(2, x.ndim)), keepdims=True),)


class BatchNormalization(OpRun):
    """Before opset 14, the evaluator's own mixes in the batch's statistics, as in training."""

    def _run(self, x: Array, *parameters: Array, **attributes: Any) -> Any:
        if attributes.get("training_mode"):
            raise NotImplementedError("BatchNormalization: training_mode is 1, expected 0")
        scale, bias, mean, variance = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
        return ((x - mean) / np.sqrt(variance + attributes["epsilon"]) * scale + bias,)


OPERATORS: list[type[OpRun]] = [
    Conv,
    ConvTranspose,
    Erf,
    GatherElements,
    GlobalMaxPool,
    BatchNormalization,
]
