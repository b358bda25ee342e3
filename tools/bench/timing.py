"""Times engines on the same job in interleaved rounds, after comparing their outputs."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.engines import ENGINES
from bench.inputs import Array, Job
from bench.output_comparison import Reference
from bench.plan import Plan
from bench.report import Table, compute_ratio, print_warning

COMPARED_ENGINES = ["lithe", "ort", "openvino"]
COLUMNS = ["Lithe", "ONNX Runtime", "OpenVINO"]
IDLE_SECONDS = 0.05  # for the previous engine's threads to stop spinning
BATCH_SECONDS = 1e-4  # shorter calls are timed in batches, to amortize reading the clock


def sample_seconds(call: Callable[[], object], duration_seconds: float) -> list[float]:
    """Times `call` for about `duration_seconds`, after one warm-up call."""
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    if first > 5 * duration_seconds:
        return [first]
    batch = 1
    samples: list[float] = []
    deadline = time.perf_counter() + duration_seconds
    while (start := time.perf_counter()) < deadline or not samples:
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
        batch = max(1, round(BATCH_SECONDS / samples[-1]))
    return samples


def measure_interleaved(
    samplers: Mapping[str, Callable[[], list[float]]], round_count: int, idle_seconds: float = 0
) -> dict[str, float]:
    """Returns the median of each sampler's values. The order reverses in each round."""
    samples: dict[str, list[float]] = {name: [] for name in samplers}
    for index in range(round_count):
        for name in [*samplers][:: (-1) ** index]:
            time.sleep(idle_seconds)
            samples[name] += samplers[name]()
    return {name: statistics.median(values) for name, values in samples.items()}


class Timer:
    """A model loaded in one engine, and the job to time on it."""

    def __init__(self, engine: str, saved: Path, threads: int) -> None:
        self.run = ENGINES[engine].load(saved, threads)

    def select_job(self, make_job: Callable[[], Job]) -> Sequence[Array]:
        """Runs the job once and returns its outputs."""
        self.call = partial(make_job(), self.run)
        return self.call()

    def sample(self, duration_seconds: float) -> list[float]:
        return sample_seconds(self.call, duration_seconds)


class EngineComparison(ExitStack):
    """One model, loaded in each selected engine."""

    def __init__(self, plan: Plan, name: str, reference: Reference, threads: int) -> None:
        super().__init__()
        self.plan, self.reference, onnx = plan, reference, reference.model
        self.idle_seconds = IDLE_SECONDS if threads > 1 else 0
        self.timers: dict[str, Timer] = {}
        for engine in filter(plan.is_engine_selected, ["baseline", *COMPARED_ENGINES]):
            try:
                construct = partial(Timer, engine, plan.save(engine, name, onnx, threads), threads)
                # One process can import only one build. For a fair ratio, both get a worker.
                if plan.baseline and ENGINES[engine].package == "lithe":
                    worker = self.enter_context(plan.start_worker(engine))
                    self.timers[engine] = worker.create(construct)
                else:
                    self.timers[engine] = construct()
            except Exception as error:
                plan.report_failure(engine, name, error)

    def check_engine(self, engine: str, label: str, make_job: Callable[[], Job]) -> bool:
        """Returns whether `engine` runs the job. A mismatch in Lithe fails the benchmark."""
        try:
            results = self.timers[engine].select_job(make_job)
        except Exception as error:
            self.plan.report_failure(engine, label, error)
            return False
        mismatch = None if engine == "ort" else self.reference.find_mismatch(make_job(), results)
        if mismatch and engine == "lithe":
            self.plan.report_failure(engine, label, f"it is timed although {mismatch}")
        elif mismatch:
            print_warning(f"{label}: {engine} is timed although {mismatch}")
        return True

    def measure_median_seconds(
        self, label: str, make_job: Callable[[], Job], round_seconds: float
    ) -> dict[str, float]:
        """Returns the time of each engine that runs the job. `make_job` must be picklable."""
        samplers: dict[str, Callable[[], list[float]]] = {
            engine: partial(timer.sample, round_seconds)
            for engine, timer in self.timers.items()
            if self.check_engine(engine, label, make_job)
        }
        return measure_interleaved(samplers, self.plan.round_count, self.idle_seconds)


def create_time_table(plan: Plan, title: str, threads: int) -> Table:
    ratios = ["ORT / Lithe", "OpenVINO / Lithe"]
    return Table(f"{title}, threads: {threads}", COLUMNS, ratios, has_baseline=bool(plan.baseline))


def add_time_row(table: Table, label: str, seconds: dict[str, float], unit_seconds: float) -> None:
    times = {engine: value / unit_seconds for engine, value in seconds.items()}
    lithe, *others = columns = [times.get(engine) for engine in COMPARED_ENGINES]
    ratios = [compute_ratio(other, lithe) for other in others]
    table.add_row(label, columns, ratios, baseline=times.get("baseline"))
