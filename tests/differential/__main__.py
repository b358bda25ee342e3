"""Checks the graphs of a range of seeds, and prints each failure with its minimal graph.

PYTHONPATH=tests:build/python python -m differential FIRST COUNT [--jobs N]
"""

import argparse
import functools
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# Before NumPy is imported. Idle BLAS threads spin, and would take CPU time from the other jobs.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def check_seeds(options, seeds):
    """Returns the number of failures."""
    import numpy as np
    import onnx

    from differential.generator import generate_case, generate_guarded_case
    from differential.guarded import run_guarded
    from differential.oracle import find_failure, format_report, shrink_case
    from differential.worker import run_lithe, stop_subprocesses

    runner = functools.partial(run_guarded, options.guarded) if options.guarded else run_lithe
    failure_count = 0
    try:
        for seed in seeds:
            case = generate_guarded_case(seed) if options.guarded else generate_case(seed)
            if not (report := find_failure(case, runner)):
                continue
            failure_count += 1
            if options.shrink:
                case = shrink_case(case, runner)
                report += f"\n{format_report(case, runner)}\n"
            print(f"seed {seed}: {report}", flush=True)
            if options.save:
                onnx.save(case.build_model(), options.save / f"{seed}.onnx")
                np.savez(options.save / f"{seed}.npz", **case.make_feeds()[0])
    finally:
        stop_subprocesses()  # a pool's worker waits for its children before it exits
    return failure_count


parser = argparse.ArgumentParser()
parser.add_argument("first", type=int)
parser.add_argument("count", type=int)
parser.add_argument("-j", "--jobs", type=int, default=1, help="the number of parallel processes")
parser.add_argument("--no-shrink", dest="shrink", action="store_false", help="skip minimization")
parser.add_argument("--save", type=Path, help="where to write each failing model and its inputs")
parser.add_argument("--guarded", metavar="PROGRAM", help="the path of guarded_run, to run under it")
options = parser.parse_args()

seeds = range(options.first, options.first + options.count)
shards = [seeds[index :: options.jobs] for index in range(options.jobs)]
with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
    failure_count = sum(pool.map(functools.partial(check_seeds, options), shards))
print(f"{failure_count} failures in {options.count} graphs")
sys.exit(failure_count > 0)
