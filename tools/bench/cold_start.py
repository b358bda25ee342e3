"""One cold start, to be called in a new process. It excludes imports and input generation."""

import re
import time
from pathlib import Path
from typing import NamedTuple

from bench.engines import ENGINES
from bench.workloads import WORKLOADS


class ColdStart(NamedTuple):
    load_ms: float
    first_result_ms: float  # including the load
    peak_mb: float


def get_peak_resident_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024e-6


def reset_peak_resident_mb() -> float:
    """Resets the peak to the current RSS, and returns it."""
    Path("/proc/self/clear_refs").write_text("5")
    return get_peak_resident_mb()


def measure_cold_start(engine: str, model: str, saved: Path, threads: int) -> ColdStart:
    workload = WORKLOADS[model]
    job = (workload.make_cold_start_job or next(iter(workload.cases.values())))()
    __import__(ENGINES[engine].package)
    before_mb = reset_peak_resident_mb()
    start = time.perf_counter()
    run = ENGINES[engine].load(saved, threads)
    loaded = time.perf_counter()
    job(run)
    finished = time.perf_counter()
    job(run)  # some engines plan their memory from the first run, and allocate it in the second
    peak_mb = get_peak_resident_mb() - before_mb
    return ColdStart((loaded - start) * 1e3, (finished - start) * 1e3, peak_mb)
