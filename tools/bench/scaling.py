"""Finds operators and fused pairs whose CPU time or memory grows faster than their input."""

import ctypes
import multiprocessing
import signal
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import onnx

from bench.cold_start import get_peak_resident_mb, reset_peak_resident_mb
from bench.engines import ENGINES, wrap_lithe_model
from bench.inputs import Feed, Run, make_single_run_job
from bench.output_comparison import Reference
from bench.patterns import Pattern
from bench.plan import Plan
from bench.report import Table
from bench.scaling_patterns import generate_scaling_patterns

SMALL_SIZE, GROWTH = 400, 10
# Linear work slows down by up to this factor when its data outgrows the L2 cache.
CACHE_FACTOR = 3
MAX_SLOWDOWN = 3  # relative to ONNX Runtime, at the larger size
# Memory below this is dominated by allocator granularity: arenas and 2 MiB pages.
MIN_FLAGGED_MB = 12
TIMEOUT_CPU_SECONDS = 10
SAMPLING_CPU_SECONDS = 0.005


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    data_mb: float  # of the inputs and outputs


def measure_cost(run: Run, feed: Feed) -> Cost:
    """Returns the minimum CPU time of a run, and the growth of the peak RSS during the first."""
    ctypes.CDLL(None).malloc_trim(0)  # so that reusing freed heap memory counts as growth
    before_mb = reset_peak_resident_mb()
    start = time.thread_time()
    data_bytes = sum(array.nbytes for array in [*feed.values(), *run(feed)])
    samples = [time.thread_time() - start]
    peak_mb = get_peak_resident_mb() - before_mb
    # The first run includes page faults, which are negligible only if it is long.
    while sum(samples[1:]) < SAMPLING_CPU_SECONDS and samples[0] < 10 * SAMPLING_CPU_SECONDS:
        start = time.thread_time()
        run(feed)
        samples.append(time.thread_time() - start)
    return Cost(min(samples), peak_mb, data_bytes / 1e6)


def measure_pattern(small: Pattern, large: Pattern, path: Path) -> dict[str, list[Cost]]:
    """Returns each engine's cost at both sizes, on one thread. It must run in its own process."""
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_CPU_SECONDS)
    costs: dict[str, list[Cost]] = {"lithe": [], "ort": []}
    previous_model = None
    for pattern in small, large:
        model, feed = pattern.build()
        # Most patterns differ between the sizes only in their dynamic extents.
        if model != previous_model:
            onnx.save(previous_model := model, path)
            run = wrap_lithe_model(ENGINES["lithe"].module.jit(path, threads=1))
            reference = Reference(path)
        costs["lithe"].append(measure_cost(run, feed))
        costs["ort"].append(measure_cost(reference.run, feed))
        job = make_single_run_job(feed)
        if pattern is small and (mismatch := reference.find_mismatch(job, job(run))):
            raise ValueError(mismatch)
    return costs


def find_excess_costs(lithe: list[Cost], ort: list[Cost]) -> list[str]:
    """Describes each of Lithe's costs that is out of proportion to the job or to ONNX Runtime's."""
    (small, large), (ort_small, ort_large) = lithe, ort
    growth, ort_growth = large.seconds / small.seconds, ort_large.seconds / ort_small.seconds
    slowdown = large.seconds / ort_large.seconds
    findings = []
    if growth > CACHE_FACTOR * GROWTH or (growth > 2 * max(ort_growth, GROWTH) and slowdown > 1):
        findings.append(f"time grows {growth:.0f}x, and ORT's {ort_growth:.0f}x")
    if slowdown > MAX_SLOWDOWN:
        findings.append(f"time is {slowdown:.1f}x ORT's")
    if large.peak_mb > max(MIN_FLAGGED_MB, min(GROWTH * large.data_mb, 2 * ort_large.peak_mb)):
        findings.append(
            f"peak memory is {large.peak_mb:.0f} MB, and ORT's {ort_large.peak_mb:.0f} MB, "
            f"for {large.data_mb:.1f} MB of inputs and outputs"
        )
    return findings


def measure_scaling(plan: Plan) -> None:
    table = Table(
        f"Scaling, threads: 1 (CPU time and peak memory at {GROWTH}x the size, and growth to it)",
        ["Lithe, ms", "ORT, ms", "Lithe, MB", "ORT, MB"],
        ["Lithe time growth", "ORT time growth", "ORT / Lithe"],
    )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "lithe", "onnxruntime"])
    flagged = []
    patterns = map(generate_scaling_patterns, [SMALL_SIZE, GROWTH * SMALL_SIZE])
    for small_pattern, large_pattern in zip(*patterns, strict=True):
        if not plan.is_case_selected(name := small_pattern.name):
            continue
        path = plan.get_model_directory(f"scaling {name}") / "model.onnx"
        try:
            with ProcessPoolExecutor(1, context) as process:
                costs = process.submit(measure_pattern, small_pattern, large_pattern, path).result()
        except BrokenExecutor:
            cause = f"the process crashed or exceeded {TIMEOUT_CPU_SECONDS} s of CPU time"
            plan.report_failure("lithe", name, cause)
            continue
        except Exception as error:
            plan.report_failure("lithe", name, error)
            continue
        (_, lithe), (_, ort) = costs.values()
        growths = [large.seconds / small.seconds for small, large in costs.values()]
        measurements = [lithe.seconds * 1e3, ort.seconds * 1e3, lithe.peak_mb, ort.peak_mb]
        table.add_row(name, measurements, [*growths, ort.seconds / lithe.seconds])
        if findings := find_excess_costs(*costs.values()):
            flagged.append(f"- {name}: {'; '.join(findings)}")
    table.close()
    print(f"\nFlagged cases: {len(flagged)}", *flagged, sep="\n")
