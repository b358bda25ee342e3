"""Compile time and artifact size."""

import hashlib
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import zstandard

from bench.engines import ARTIFACT_NAME, ENGINES
from bench.plan import Plan
from bench.report import Table
from bench.sources import get_cache_directory
from bench.timing import measure_interleaved


def time_compilation(onnx: Path, output: Path, target: str | None) -> list[float]:
    compile_model = ENGINES["lithe"].module.compile
    start = time.perf_counter()
    compile_model(onnx, output, target=target)
    return [time.perf_counter() - start]


def measure_compile(plan: Plan) -> None:
    engines = ["lithe", "baseline"] if plan.baseline else ["lithe"]
    round_count = 3 if plan.baseline and not plan.quick else 1
    with ExitStack() as stack:
        workers = {engine: stack.enter_context(plan.start_worker(engine)) for engine in engines}
        for title, target in ("the host", "host"), ("all default targets", None):
            table = Table(f"Compile for {title}, s", ["Lithe"], has_baseline=bool(plan.baseline))
            for name, _, onnx in plan.fetch_workloads():
                samplers: dict[str, Callable[[], list[float]]] = {}
                for engine, worker in workers.items():
                    file_name = "host.lithe" if target else ARTIFACT_NAME
                    output = plan.get_model_directory(name, engine) / file_name
                    samplers[engine] = partial(worker.call, time_compilation, onnx, output, target)
                try:
                    seconds = measure_interleaved(samplers, round_count)
                except Exception as error:
                    plan.report_failure(" or ".join(engines), name, error)
                    continue
                table.add_row(name, [seconds["lithe"]], baseline=seconds.get("baseline"))
            table.close()


def compute_zstd_19_bytes(path: Path) -> int:
    """Cached by content hash, because level 19 compresses only a few megabytes per second."""
    content = path.read_bytes()
    cache_file = get_cache_directory() / "zstd-19" / hashlib.sha256(content).hexdigest()
    if not cache_file.exists():
        size = len(zstandard.ZstdCompressor(level=19).compress(content))
        cache_file.parent.mkdir(parents=True, exist_ok=True)
        cache_file.write_text(str(size))
    return int(cache_file.read_text())


def measure_size(plan: Plan) -> None:
    table = Table("Size, MB", ["ONNX", "zstd -19", "Lithe"], ["% of ONNX", "% of zstd -19"])
    for name, _, onnx in plan.fetch_workloads():
        others = [onnx.stat().st_size, compute_zstd_19_bytes(onnx)]
        try:
            lithe = plan.save("lithe", name, onnx, threads=1).stat().st_size
        except Exception as error:
            plan.report_failure("lithe", name, error)
            continue
        table.add_row(name, [s / 1e6 for s in (*others, lithe)], [100 * lithe / s for s in others])
    table.close()
