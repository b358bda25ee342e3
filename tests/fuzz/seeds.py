"""Writes each fuzzer's seed corpus, from the tests' own cases: `seeds.py DIRECTORY`."""

import io
import struct
import sys
from pathlib import Path

import numpy as np
import zstandard
from core.compiler.text.language_cases import CASES
from onnx import helper, numpy_helper

from core.compiler.ops import operator_cases, single_node
from differential.generator import generate_case

MAX_SEED_BYTES = 8 << 10
REPOSITORY = Path(__file__).parents[2]


def artifact():
    for path in sorted(REPOSITORY.glob("tests/format/*/*.lithe")):
        data = path.read_bytes()
        compressed, start = struct.unpack_from("<IQ", data, 12)
        yield data[:start] + zstandard.decompress(data[start:]) if compressed else data


def onnx():
    cases = operator_cases.ALL
    models = [
        single_node.build_model(*c.values, dynamic) for c in cases for dynamic in (False, True)
    ]
    models += [generate_case(seed).build_model().SerializeToString() for seed in range(400)]
    return [model for model in models if len(model) <= MAX_SEED_BYTES]


def lir():
    yield from (case.source.encode() for case in CASES.values())
    yield from (path.read_bytes() for path in REPOSITORY.glob("docs/examples/*.lir"))


def tensor_files():
    def saved(save, *arrays):
        save(file := io.BytesIO(), *arrays)
        return file.getvalue()

    for dtype in "?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "U3":
        array = np.arange(6).reshape(2, 3).astype(dtype)
        swapped = np.asfortranarray(array.astype(array.dtype.newbyteorder()))
        yield from (saved(np.save, x) for x in (array, swapped, array[0, 0], array[:0]))
        yield from (saved(save, array, swapped) for save in (np.savez, np.savez_compressed))
        proto = numpy_helper.from_array(array)
        yield proto.SerializeToString()
        yield helper.make_tensor("t", proto.data_type, [6], array.flatten()).SerializeToString()


if __name__ == "__main__":
    for seeds in artifact, onnx, lir, tensor_files:
        directory = Path(sys.argv[1], seeds.__name__)
        directory.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (directory / f"seed-{number}").write_bytes(seed)
