"""Measurements on small generated models: the operator sweep, matmul, a call and a loop."""

import json
import subprocess
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import onnx

from bench import patterns
from bench.engines import ENGINES
from bench.inputs import Feed, make_single_run_job
from bench.output_comparison import Reference
from bench.plan import Plan
from bench.report import Table, compute_ratio
from bench.timing import (
    COLUMNS,
    COMPARED_ENGINES,
    EngineComparison,
    add_time_row,
    create_time_table,
)

RELU = patterns.make_pattern("relu", "y = Relu(x)", x="?4")
SCALAR_LOOP = patterns.make_pattern(
    "10,000 iterations",
    """trip_count = Constant<value_int=10000>()
    start = Squeeze(x)
    condition = Equal(start, start)
    y = Loop(trip_count, condition, start) <body = body (int64 i, bool c, float a)
        => (bool proceed, float b) {
      step = Cast<to=1>(i)
      b = Add(a, step)
      limit = Constant<value_float=1e9>()
      proceed = Less(b, limit)
    }>""",
    x="1",
)


def save_pattern(plan: Plan, pattern: patterns.Pattern) -> tuple[Path, Feed]:
    model, feed = pattern.build()
    path = plan.get_model_directory(pattern.label) / "model.onnx"
    onnx.save(model, path)
    return path, feed


def measure_pattern_seconds(
    plan: Plan, pattern: patterns.Pattern, threads: int
) -> dict[str, float]:
    path, feed = save_pattern(plan, pattern)
    make_job, round_seconds = partial(make_single_run_job, feed), 0.01 if plan.quick else 0.03
    with EngineComparison(plan, pattern.label, Reference(path), threads) as comparison:
        return comparison.measure_median_seconds(pattern.label, make_job, round_seconds)


def measure_patterns(plan: Plan, title: str, selection: Iterable[patterns.Pattern]) -> None:
    selected = [pattern for pattern in selection if plan.is_case_selected(pattern.label)]
    for threads in plan.threads:
        table = create_time_table(plan, f"{title}, µs", threads)
        for pattern in selected:
            add_time_row(
                table, pattern.label, measure_pattern_seconds(plan, pattern, threads), 1e-6
            )
        table.close()


def measure_sweep(plan: Plan) -> None:
    measure_patterns(plan, "Operators", patterns.generate_sweep())


def measure_call(plan: Plan) -> None:
    measure_patterns(plan, "A call from Python", [RELU])


def measure_loop(plan: Plan) -> None:
    measure_patterns(plan, "A scalar Loop", [SCALAR_LOOP])


def measure_fma_peak_gflops(plan: Plan, threads: int) -> float:
    """`lithe profile` measures the FMA peak when it profiles any model."""
    path, _ = save_pattern(plan, RELU)
    command = [ENGINES["lithe"].module.get_prefix() / "bin" / "lithe", "profile", path, "--json"]
    command += ["--input", "x=[1]", "--threads", str(threads)]
    return float(json.loads(subprocess.check_output(command))["peak_gflops"])


def measure_matmul(plan: Plan) -> None:
    table = Table("Matmul, GFLOP/s", ["FMA peak", *COLUMNS], ["Lithe, % of peak"])
    for threads in plan.threads:
        for size in 1024, 2048:
            pattern = patterns.make_matmul_pattern(size, size, size)
            seconds = measure_pattern_seconds(plan, pattern, threads)
            rates = [compute_ratio(2e-9 * size**3, seconds.get(e)) for e in COMPARED_ENGINES]
            peak = measure_fma_peak_gflops(plan, threads)
            label = f"{size}x{size}x{size}, threads: {threads}"
            table.add_row(label, [peak, *rates], [compute_ratio(rates[0], peak / 100)])
    table.close()
