"""A timeout stops a single kernel that would otherwise run for hours."""

import subprocess
import sys

import onnx
import pytest
from core.compiler.compilation import make_model

# `x` is the length of `r`. The largest tensors are fused, so memory does not bound their size.
PROLOGUE = "r = Range(zero, x, one) s = Sin(r)"
COLUMN = "c = Unsqueeze(s, axis_1)"
CASES = {
    "sum": (1e13, "y = ReduceSum(s)"),
    "nested reductions": (3e6, f"{COLUMN} p = Mul(c, s) e = Cos(p) y = ReduceMax(e)"),
    "matmul": (1e6, f"{COLUMN} t = Transpose(c) a = Add(c, t) m = MatMul(a, c) y = ReduceSum(m)"),
}
SCRIPT = """
import sys, lithe
try:
    lithe.jit(sys.argv[1]).run({"x": float(sys.argv[2])}, timeout=0.05)
except lithe.CancelledError:
    print("cancelled")
"""


@pytest.mark.parametrize("name", CASES)
def test_timeout_stops_a_long_kernel(tmp_path, name):
    length, body = CASES[name]
    model = make_model("", f"{PROLOGUE} {body}", zero=0.0, one=1.0, axis_1=[1])
    model.graph.input[0].type.tensor_type.shape.SetInParent()
    onnx.save(model, tmp_path / "m.onnx")
    command = [sys.executable, "-c", SCRIPT, tmp_path / "m.onnx", str(length)]
    assert subprocess.check_output(command, text=True, timeout=120) == "cancelled\n"
