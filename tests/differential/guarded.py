"""Runs a case through guarded_run.cc, which allocates every buffer next to a guard page."""

import io
import math
import subprocess
import tempfile

import numpy as np

import lithe

FRONT, BACK = 0, 1


def read_tensor(stream, value):
    shape = np.frombuffer(stream.read(8 * value.rank), np.int64).tolist()
    contents = stream.read(math.prod(shape) * value.dtype.itemsize)
    return np.frombuffer(contents, value.dtype).reshape(shape)


def run_guarded(program, case):
    """Returns the outputs of each run."""
    words = [
        part
        for feed in case.make_feeds()
        for end in (FRONT, BACK)
        for part in [np.int64(end), *(p for x in feed.values() for p in (np.int64(x.shape), x))]
    ]
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        file.write(case.build_model().SerializeToString())
        file.flush()
        stream = b"".join(part.tobytes() for part in words)
        result = subprocess.run(
            [program, file.name, case.target], input=stream, capture_output=True
        )
    if result.returncode != 0:
        raise lithe.Error(f"status {result.returncode}: {result.stderr.decode()}")
    stream = io.BytesIO(result.stdout)
    outputs = [case.values[name] for name in case.outputs]
    return [[read_tensor(stream, y) for y in outputs] for _ in range(2 * len(case.runs))][BACK::2]
