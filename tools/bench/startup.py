"""Load time, time to the first result and peak memory, each in new processes."""

import statistics
from pathlib import Path

from bench.cold_start import measure_cold_start
from bench.plan import Plan
from bench.report import Measurement, Table, compute_ratio, find_minimum


def measure_cold_starts(
    plan: Plan, name: str, onnx: Path, engines: list[str], field: str
) -> list[Measurement]:
    """Returns each engine's median of a ColdStart `field`, at the plan's largest thread count."""
    threads = max(plan.threads)
    samples: dict[str, list[float]] = {e: [] for e in engines if plan.is_engine_selected(e)}
    saved: dict[str, Path] = {}
    for index in range(1 if plan.quick else plan.round_count):
        for engine in [*samples][:: (-1) ** index]:
            try:
                if engine not in saved:
                    saved[engine] = plan.save(engine, name, onnx, threads)
                with plan.start_worker(engine) as worker:
                    start = worker.call(measure_cold_start, engine, name, saved[engine], threads)
                samples[engine].append(getattr(start, field))
            except Exception as error:
                plan.report_failure(engine, name, error)
                del samples[engine]
    return [statistics.median(samples[e]) if e in samples else None for e in engines]


def measure_load(plan: Plan) -> None:
    table = Table(
        "Load, ms",
        ["Lithe", "Lithe, trust any", "ONNX Runtime"],
        ["ORT / Lithe", "ORT / Lithe, trust any"],
        has_baseline=bool(plan.baseline),
    )
    engines = ["baseline", "lithe", "lithe trust-any", "ort"]
    for name, _, onnx in plan.fetch_workloads():
        baseline, *times = measure_cold_starts(plan, name, onnx, engines, "load_ms")
        signed, unsigned, ort = times
        ratios = [compute_ratio(ort, signed), compute_ratio(ort, unsigned)]
        table.add_row(name, times, ratios, baseline=baseline)
    table.close()


def measure_first_result(plan: Plan) -> None:
    table = Table(
        "Load and first result, ms",
        ["Lithe", "ONNX Runtime", "ORT, pre-packed", "ORT, .ort", "OpenVINO, cached"],
        ["Fastest other / Lithe"],
        has_baseline=bool(plan.baseline),
    )
    engines = ["baseline", "lithe", "ort", "ort prepacked", "ort flatbuffer", "openvino cached"]
    for name, _, onnx in plan.fetch_workloads():
        baseline, *times = measure_cold_starts(plan, name, onnx, engines, "first_result_ms")
        ratio = compute_ratio(find_minimum(times[1:]), times[0])
        table.add_row(name, times, [ratio], baseline=baseline)
    table.close()


def measure_memory(plan: Plan) -> None:
    table = Table(
        "Peak memory, MB (working memory is the peak less the size of the ONNX file)",
        ["ONNX file", "Lithe", "ONNX Runtime", "OpenVINO"],
        ["Lithe / ORT", "Lithe / ORT, working"],
    )
    for name, _, onnx in plan.fetch_workloads():
        weights_mb = onnx.stat().st_size / 1e6
        peaks = measure_cold_starts(plan, name, onnx, ["lithe", "ort", "openvino"], "peak_mb")
        working = [peak and peak - weights_mb for peak in peaks]
        ratios = [compute_ratio(*peaks[:2]), compute_ratio(*working[:2])]
        table.add_row(name, [weights_mb, *peaks], ratios)
    table.close()
