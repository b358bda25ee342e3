"""Operators whose cost must not grow faster than their job."""

import numpy as np
import pytest

import lithe
from onnx_text import parse_graph


def make_variadic_model(op, input_count):
    names = [f"x{k}" for k in range(input_count)]
    inputs = ", ".join(f"float[n, 4] {name}" for name in names)
    return parse_graph(f"({inputs}) => (float[?, 4] y) {{ y = {op}({', '.join(names)}) }}")


@pytest.mark.slow
@pytest.mark.parametrize("op", ["Concat <axis = 0>", "Sum"])
def test_ir_size_is_about_linear_in_the_dynamic_input_count(op, cli, tmp_path):
    def measure_ir_size(input_count):
        path = tmp_path / "m.onnx"
        path.write_bytes(make_variadic_model(op, input_count).SerializeToString())
        arguments = "-o", tmp_path / "m.lithe", "--target", "host", "--print-after", "fast-math"
        return len(cli("compile", path, *arguments).stdout)

    assert measure_ir_size(48) < 6 * measure_ir_size(12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("op", "reference"),
    [("Concat <axis = 0>", np.concatenate), ("Sum", sum)],
    ids=["Concat", "Sum"],
)
def test_many_dynamic_inputs_of_different_sizes(op, reference):
    row_counts = [k % 3 for k in range(70)] if op != "Sum" else [1, 1, 5] * 23
    arrays = [np.full((count, 4), k, np.float32) for k, count in enumerate(row_counts)]
    compiled = lithe.jit(make_variadic_model(op, len(arrays)))
    y = compiled.run({f"x{k}": x for k, x in enumerate(arrays)})["y"]
    np.testing.assert_array_equal(y, reference(arrays))


def test_roi_align_samples_each_region_on_its_own_grid():
    """On the grid of the large region, the small ones would need 10^11 samples."""
    compiled = lithe.jit(
        parse_graph("""(float[1, 1, h, w] x, float[r, 4] boxes, int64[r] indices) => (float[] y) {
      y = RoiAlign(x, boxes, indices)
    }""")
    )
    boxes = np.tile(np.float32([3, 3, 4, 4]), (100_000, 1))
    boxes[0] = [0, 0, 1000, 1000]
    feed = {
        "x": np.ones((1, 1, 1000, 1000), np.float32),
        "boxes": boxes,
        "indices": np.zeros(len(boxes), np.int64),
    }
    np.testing.assert_allclose(compiled.run(feed, timeout=30)["y"], 1, rtol=1e-4)


def test_einsum_sums_private_labels_before_the_contraction():
    """One contraction over both i and k would need 10^12 multiplications."""
    compiled = lithe.jit(
        parse_graph("""(float[n, 2] a, float[m, 2] b) => (float[2, 2] y) {
      y = Einsum <equation = "ij,kl->jl"> (a, b)
    }""")
    )
    x = np.tile(np.float32([1, 2]), (1 << 19, 1))
    y = compiled.run({"a": x, "b": x}, timeout=30)["y"]
    np.testing.assert_array_equal(y, np.outer([1, 2], [1, 2]) * 2**38)
