"""The overhead of dynamic shapes: against a fixed-shape build, and on the first run at a shape."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

from bench.engines import ENGINES
from bench.inputs import Array, Feed, Job, Run
from bench.plan import Plan
from bench.report import Table
from bench.timing import measure_interleaved, sample_seconds

LITHE = ENGINES["lithe"]


def record_input_shapes(job: Job, run: Run) -> dict[str, list[int | None]]:
    """Returns each input's extents, with None for an extent that varies during `job`."""
    feeds: list[Feed] = []

    def record_feed(feed: Feed) -> Sequence[Array]:
        feeds.append(feed)
        return run(feed)

    job(record_feed)
    extents = {name: zip(*(feed[name].shape for feed in feeds), strict=True) for name in feeds[0]}
    return {name: [n[0] if len(set(n)) == 1 else None for n in extents[name]] for name in extents}


def measure_fixed_shapes(plan: Plan) -> None:
    threads = min(plan.threads)
    table = Table(f"Shapes, ms, threads: {threads}", ["Dynamic", "Fixed"], ["Dynamic / fixed"])
    for name, workload, onnx in plan.fetch_workloads():
        dynamic = LITHE.load(plan.save("lithe", name, onnx, threads), threads)
        for case, make_job in workload.cases.items():
            if not plan.is_case_selected(label := f"{name} {case}"):
                continue
            job, path = make_job(), plan.get_model_directory(name) / "fixed.lithe"
            LITHE.module.compile(
                onnx, path, target="host", shapes=record_input_shapes(job, dynamic)
            )
            runs = {"dynamic": dynamic, "fixed": LITHE.load(path, threads)}
            samplers: dict[str, Callable[[], list[float]]] = {
                variant: partial(sample_seconds, partial(job, run), 0.1)
                for variant, run in runs.items()
            }
            dynamic_seconds, fixed_seconds = measure_interleaved(
                samplers, plan.round_count
            ).values()
            table.add_row(
                label,
                [dynamic_seconds * 1e3, fixed_seconds * 1e3],
                [dynamic_seconds / fixed_seconds],
            )
    table.close()


def measure_job_seconds(job: Job, run: Run) -> float:
    start = time.perf_counter()
    job(run)
    return time.perf_counter() - start


def measure_new_shapes(plan: Plan) -> None:
    threads = min(plan.threads)
    table = Table(
        f"The first run at each of 19 shapes, over the later ones, threads: {threads}",
        [],
        ["Median", "Worst"],
    )
    for name, workload, onnx in plan.fetch_workloads():
        if workload.make_shape_job is None:
            continue
        run = LITHE.load(plan.save("lithe", name, onnx, threads), threads)
        warm_up, *jobs = map(workload.make_shape_job, random.Random(0).sample(range(20), 20))
        warm_up(run)
        times = [[measure_job_seconds(job, run) for _ in range(4)] for job in jobs]
        ratios = [first / statistics.median(later) for first, *later in times]
        table.add_row(name, [], [statistics.median(ratios), max(ratios)])
    table.close()
