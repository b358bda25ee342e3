"""A seed gives the same graph on every CPU, and every supported target is tested."""

import re

import numpy as np
import pytest

import lithe
import onnx_text
from differential import evaluation, targets
from differential.case import run_onnxruntime
from differential.generator import generate_case

# Operators whose ONNX Runtime kernels depend on the instruction set.
DISPATCHED_OPERATORS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Softmax", "Tanh", "Sigmoid"}


def run_as_on_another_cpu(model, feeds):
    """Changes the low bits of the dispatched operators' results."""
    runs = run_onnxruntime(model, feeds)
    if model.graph.node[0].op_type not in DISPATCHED_OPERATORS:
        return runs
    return [[y * np.float32(1 + 5e-7) if y.dtype == np.float32 else y for y in run] for run in runs]


@pytest.mark.slow
def test_graph_is_independent_of_cpu_features_and_rounding(monkeypatch):
    seeds = range(40)
    expected = [generate_case(seed).build_model() for seed in seeds]
    monkeypatch.setattr(evaluation, "run_onnxruntime", run_as_on_another_cpu)
    monkeypatch.setattr(targets, "read_cpu_features", lambda: {"aarch64"})
    for seed, model in zip(seeds, expected, strict=True):
        case = generate_case(seed)
        assert case.target == "aarch64"
        assert case.build_model() == model, f"seed {seed}"


def test_target_table_lists_all_of_lithes_targets(repository):
    header = (repository / "core" / "base" / "cpu.h").read_text()
    assert re.findall(r'"((?:x86-64|aarch64)[\w-]*)"', header) == [*targets.TARGET_FEATURES]


def test_best_supported_target_is_the_one_that_lithe_selects():
    model = lithe.jit(onnx_text.parse_graph("(float[n] x) => (float[n] y) { y = Abs(x) }"))
    assert model.target == next(filter(targets.is_target_supported, targets.TARGET_FEATURES))
