"""Steady-state inference on the workloads."""

from bench.plan import Plan
from bench.timing import EngineComparison, add_time_row, create_time_table


def measure_inference(plan: Plan) -> None:
    round_seconds = 0.05 if plan.quick else 0.25
    for threads in plan.threads:
        table = create_time_table(plan, "Inference, ms", threads)
        for name, workload, _ in plan.fetch_workloads():
            cases = {f"{name} {case}": make_job for case, make_job in workload.cases.items()}
            if not (labels := [*filter(plan.is_case_selected, cases)]):
                continue
            with EngineComparison(plan, name, workload.make_reference(), threads) as comparison:
                for label in labels:
                    seconds = comparison.measure_median_seconds(label, cases[label], round_seconds)
                    add_time_row(table, label, seconds, 1e-3)
        table.close()
