"""Runs an engine in a subprocess, so that a crash or a hang is reported as a failure."""

import faulthandler
import multiprocessing
import signal
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import lithe

MAX_CPU_SECONDS = 10


def compile_and_run(model, target, precision, threads, feeds):
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.lithe")
        lithe.compile(model, path, target=target, precision=precision, compress="none")
        loaded = lithe.load(path.read_bytes(), threads=threads)
    return [list(loaded.run(feed).values()) for feed in feeds]


PROCESSES = {}


def run_in_subprocess(function, *arguments):
    """Each function has its own process, so that it can't corrupt another's memory."""
    if function not in PROCESSES:
        # ONNX Runtime crashes on some generated nodes, which needs no traceback.
        context = multiprocessing.get_context("fork")
        PROCESSES[function] = ProcessPoolExecutor(1, context, faulthandler.disable)
    try:
        return PROCESSES[function].submit(function, *arguments).result()
    except BrokenExecutor:
        del PROCESSES[function]
        raise lithe.Error("the process died") from None


def stop_subprocesses():
    while PROCESSES:
        PROCESSES.popitem()[1].shutdown()


def run_lithe(case):
    """Returns the outputs of each run."""
    model = case.build_model().SerializeToString()
    return run_in_subprocess(
        compile_and_run, model, case.target, case.precision, case.threads, case.make_feeds()
    )
