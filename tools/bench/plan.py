"""The benchmark's configuration: the selected models, cases, engines and thread counts."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.engines import ENGINES
from bench.report import print_warning
from bench.sources import UnavailableError
from bench.worker import Worker
from bench.workloads import WORKLOADS, Workload


@dataclass
class Plan:
    models: list[str]
    cases: str  # a regular expression over the labels of rows
    engines: list[str]
    threads: list[int]
    quick: bool
    directory: Path  # contains each model's serialized files
    baseline: Path | None = None  # the directory that contains another build's `lithe` package
    lithe_failed: bool = field(default=False, init=False)

    @property
    def round_count(self) -> int:
        return 2 if self.quick else 7

    def fetch_workloads(self) -> Iterator[tuple[str, Workload, Path]]:
        for name in self.models:
            try:
                path = WORKLOADS[name].source.fetch()
            except UnavailableError as error:
                print_warning(f"{name} is skipped: {error}")
            else:
                yield name, WORKLOADS[name], path

    def is_case_selected(self, label: str) -> bool:
        return re.search(self.cases, label) is not None

    def is_engine_selected(self, engine: str) -> bool:
        return bool(self.baseline) if engine == "baseline" else engine.split()[0] in self.engines

    def start_worker(self, engine: str) -> Worker:
        return Worker(self.baseline if engine == "baseline" else None)

    def get_model_directory(self, name: str, engine: str = "lithe") -> Path:
        directory = self.directory / re.sub(r"[^\w.+-]+", "_", name)
        if engine == "baseline":
            directory /= f"baseline-{zlib.crc32(str(self.baseline).encode()):08x}"
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def save(self, engine: str, name: str, onnx: Path, threads: int) -> Path:
        save = partial(ENGINES[engine].save, onnx, self.get_model_directory(name, engine), threads)
        if engine != "baseline":
            return save()
        with self.start_worker(engine) as worker:
            return worker.call(save)

    def report_failure(self, engine: str, label: str, cause: object) -> None:
        """Prints the failure. If `engine` is Lithe, the benchmark's exit status becomes 1."""
        print_warning(f"{label}: {engine} failed: {' '.join(str(cause).split())[:400]}")
        self.lithe_failed |= engine.startswith("lithe")
