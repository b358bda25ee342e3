"""The runtime's threading and memory guarantees, on generated kernels."""

from pathlib import Path

import numpy as np
import pytest

import lithe
from onnx_text import parse_graph

BLOCK = """(float[n, 96] x, float[96, 96] w)
  => (float[n, 96] y, float[1, 96] columns, float total) {
  h = MatMul(x, w)
  t = Transpose(h)
  scores = MatMul(x, t)
  weights = Softmax(scores)
  y = MatMul(weights, h)
  first = Constant<value_ints = [0]>()
  columns = ReduceMean(y, first)
  total = ReduceSum<keepdims = 0>(scores)
}"""
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700, 96)).astype(np.float32)
W = RANDOM.normal(size=(96, 96)).astype(np.float32) / 96


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("block") / "block.lithe"
    lithe.compile(parse_graph(BLOCK), path, target="host")
    return path


def read_resident_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


@pytest.mark.parametrize("rows", [1, 37, 700])
def test_results_do_not_depend_on_the_thread_count(artifact, rows):
    feed = {"x": X[:rows], "w": W}
    single_threaded = lithe.load(artifact, threads=1).run(feed)
    for threads in (2, 3, 7):
        for name, result in lithe.load(artifact, threads=threads).run(feed).items():
            assert result.tobytes() == single_threaded[name].tobytes(), (name, threads)


def test_memory_is_flat_over_random_shapes_and_after_an_outlier(artifact):
    loaded = lithe.load(artifact, threads=1)

    def run_random_shapes(run_count):
        for rows in RANDOM.integers(1, 100, run_count):
            loaded.run({"x": X[:rows], "w": W})
        return read_resident_megabytes()

    warm = run_random_shapes(500)
    assert run_random_shapes(10_000) < warm + 2
    loaded.run({"x": np.tile(X, (8, 1)), "w": W})  # its scores take 125 MB
    assert read_resident_megabytes() < warm + 40
