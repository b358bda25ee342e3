"""The benchmark runs, and its output comparison detects mismatches."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import lithe
import onnx_text
from bench import inputs, patterns
from bench.__main__ import MEASUREMENTS
from bench.output_comparison import Reference


def run_benchmark(*arguments):
    """Returns the cells of the first row of each table, by column name."""
    output = subprocess.check_output([sys.executable, "-m", "bench", *arguments], text=True)
    tables = [[line.split("|")[2:-1] for line in t.splitlines()] for t in output.split("### ")[1:]]
    return [
        {name.strip(): cell.strip() for name, cell in zip(rows[2], rows[4], strict=True)}
        for rows in tables
    ]


@pytest.mark.slow
def test_every_measurement_fills_its_table():
    options = [
        "--quick",
        "--models",
        "magika",
        "--threads",
        "1",
        "--cases",
        "file|^relu|lstm 4|iterations|^mean -> gather$",
    ]
    rows = run_benchmark(*options)
    # `fetch` prints no table, and `compile` prints two.
    assert len(rows) == len(MEASUREMENTS)
    assert all(float(cell) >= 0 for row in rows for cell in row.values()), rows


# Appended to a copy of the package, to record which of its functions the benchmark calls.
CALL_RECORDER = """
def record_calls(function):
    def call(*arguments, **keywords):
        with (Path(__file__).parents[2] / "calls").open("a") as log:
            print(function.__name__, file=log)
        return function(*arguments, **keywords)
    return call

compile, load = record_calls(compile), record_calls(load)
"""


@pytest.mark.slow
def test_baseline_is_measured_with_its_own_package(build_dir, tmp_path):
    package = tmp_path / "python" / "lithe"
    shutil.copytree(build_dir / "python" / "lithe", package, copy_function=os.symlink)
    source = (package / "__init__.py").read_text()
    (package / "__init__.py").unlink()
    (package / "__init__.py").write_text(source + CALL_RECORDER)
    options = ["-q", "-m", "magika", "-t", "1", "-e", "lithe", "--keep", tmp_path / "artifacts"]
    rows = run_benchmark("compile,load,first-result,inference", *options, "--baseline", tmp_path)
    assert (tmp_path / "calls").read_text().split() == ["compile"] * 2 + ["load"] * 3
    assert len(rows) == 5
    for row in rows:
        expected = float(row["Lithe"]) / float(row["Baseline"])
        assert float(row["Lithe / baseline"]) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("perturb", "mismatch"),
    [
        (lambda y, i: (y + np.float32([6e-4, 0, 0]), i), None),
        (lambda y, i: (y + 5e-4, i), "output 0 has RMS error"),
        (lambda y, i: (y + 2e-3, i), "output 0 has maximum error"),
        (lambda y, i: (y * np.nan, i), "output 0 has maximum error"),
        (lambda y, i: (y, i + 1), "output 1 has mismatch count"),
        (lambda y, i: (y.astype(np.float64), i), "output types are"),
        (lambda y, i: (y[None], i), "output types are"),
    ],
)
def test_output_comparison(tmp_path, perturb, mismatch):
    graph = "(float[n] x) => (float[n] y, int64[1] i) { y = Abs(x)\n i = ArgMax(x) }"
    onnx.save(onnx_text.parse_graph(graph), tmp_path / "m.onnx")
    x = np.array([-1, 10, 8], np.float32)
    results = perturb(np.abs(x), np.array([1]))
    actual = Reference(tmp_path / "m.onnx").find_mismatch(
        inputs.make_single_run_job({"x": x}), results
    )
    assert actual is None if mismatch is None else mismatch in actual


@pytest.mark.slow
@pytest.mark.parametrize("shard", range(4))
def test_sweep_patterns_match_onnxruntime(tmp_path, full, shard):
    sample = list(patterns.generate_sweep())[:: 1 if full else 5]
    for pattern in sample[shard::4]:
        model, feed = pattern.build()
        onnx.save(model, tmp_path / "m.onnx")
        results = [*lithe.jit(model).run(feed).values()]
        mismatch = Reference(tmp_path / "m.onnx").find_mismatch(
            inputs.make_single_run_job(feed), results
        )
        assert mismatch is None, pattern.label
