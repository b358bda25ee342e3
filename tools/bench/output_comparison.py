"""Compares an engine's outputs with ONNX Runtime's, and with a float64 run where they differ."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from bench.engines import OnnxRuntime
from bench.float64_reference import load_float64
from bench.inputs import Array, Job, Run

QUANTIZED_ERROR_FACTOR = 1.25  # times ONNX Runtime's own RMS error against the float32 model


def compute_max_norm(x: Array) -> float:
    return float(np.abs(x).max(initial=0))


def compute_rms(x: Array) -> float:
    return float(np.sqrt(np.square(x).sum() / max(x.size, 1)))


# Each norm of the error has a limit, relative to the same norm of the expected output.
ERROR_LIMITS = {"maximum": (compute_max_norm, 1e-4), "RMS": (compute_rms, 5e-5)}
ALL_NORMS = tuple(ERROR_LIMITS)


def describe_excess(name: str, error: float, limit: float) -> str | None:
    return None if error <= limit else f"{name} {error:.3g}, expected at most {limit:.3g}"


def compare_floats(
    actual: Array, expected: Array, get_float64: Callable[[], Array], norms: Sequence[str]
) -> str | None:
    """Compares `actual` with `expected`, or with the float64 output if that exceeds a limit.

    It must then be within the limit of the float64 output, or nearer to it than `expected` is.
    """
    for name in norms:
        compute_norm, relative_limit = ERROR_LIMITS[name]
        error, limit = compute_norm(actual - expected), relative_limit * compute_norm(expected)
        if error > limit and (precise := get_float64()).shape == expected.shape:
            error = compute_norm(actual - precise)
            limit = max(limit, compute_norm(expected - precise))
        if excess := describe_excess(f"{name} error", error, limit):
            return excess
    return None


class Reference:
    """ONNX Runtime's outputs for `model`, which approximates `float32_model` if that is set."""

    def __init__(
        self, model: Path, float32_model: Path | None = None, norms: Sequence[str] = ALL_NORMS
    ) -> None:
        self.model, self.norms = model, norms
        self.run = OnnxRuntime().load(model, threads=1)
        self.float32_run = OnnxRuntime().load(float32_model, threads=1) if float32_model else None

    @cached_property
    def float64_run(self) -> Run:
        return load_float64(self.model)

    def find_mismatch(self, job: Job, results: Sequence[Array]) -> str | None:
        """Describes the first of `results` that exceeds its error limit, or returns None."""
        references = job(self.run)
        actual_types, expected_types = (
            [f"{a.dtype}{list(a.shape)}" for a in arrays] for arrays in (results, references)
        )
        if actual_types != expected_types:
            return f"output types are {actual_types}, expected {expected_types}"
        float32_outputs = job(self.float32_run) if self.float32_run else None
        compute_float64_outputs = cache(lambda: job(self.float64_run))

        def compare_output(index: int) -> str | None:
            actual, expected = results[index], references[index]
            if expected.dtype.kind != "f":
                return describe_excess("mismatch count", int((actual != expected).sum()), 0)
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
            if float32_outputs is None:
                return compare_floats(
                    actual, expected, lambda: compute_float64_outputs()[index], self.norms
                )
            limit = QUANTIZED_ERROR_FACTOR * compute_rms(expected - float32_outputs[index])
            return describe_excess("RMS error", compute_rms(actual - float32_outputs[index]), limit)

        for index in range(len(results)):
            if excess := compare_output(index):
                return f"output {index} has {excess}"
        return None
