"""Writes a new format version's samples: `python samples.py BUILD_DIRECTORY VERSION_DIRECTORY`.

Each artifact's inputs and independently computed outputs are stored next to it as JSON.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from core.compiler.text.language_cases import CASES, Case, make_floats, make_ints
from format.values import encode

# Together these cases cover every opcode.
LANGUAGE = ["constants", "integers", "if", "while", "lists", "composed closures"]
LANGUAGE += ["sequences and optionals", "append leaves its operand alone"]
LANGUAGE += ["mutual tail calls", "relu then a run-time reshape"]


def format_literal(array):
    return f'{array.dtype}{list(array.shape)}(bytes = "{array.tobytes().hex()}")'


def make_codec_case():
    """Each dtype is stored in its own chunk, whose values determine the codec."""
    random = np.random.default_rng(0)
    tables = [random.uniform(1, 1.01, 256).astype(dtype) for dtype in ("f2", "f4", "f8")]
    tables += [np.arange(256).astype("i1") % 3, random.integers(0, 256, 256, "u1")]
    results = ", ".join(f"{table.dtype}[n]" for table in tables)
    items = ", ".join(f"Gather({format_literal(table)}, i)" for table in tables)
    source = f"entry main(i: int64[n]) -> ({results}) {{ ({items}) }}"
    return Case(source, [{"i": np.arange(0, 256, 15)}], lambda i: tuple(t[i] for t in tables))


OPERATORS = """entry main(x: float32[2, 2], s: string[2]) -> (
  float32[2, 1], float32[?], int64[2, ?], float32[], float32[1, 2, 2], int64[?, 3], float32[2],
  bool[2], string[2], string[2, ?], string[?], bool[2], string[2], float32[1],
  float32[1], float32[1], int32[1, 1]
) {
  let boxes = float32[1, 2, 4](0, 0, 1, 1, 0, 0, 1, 1);
  (topk(x, 1).0, unique(x), nonzero(x), Det(x), DFT(reshape(x, [1, 2, 2])),
   non_max_suppression(boxes, reshape(x[0], [1, 1, 2]), 5, 0.5),
   TfIdfVectorizer(int64(x[0]), mode = "TF", min_gram_length = 1, max_gram_length = 1,
     max_skip_count = 0, pool_int64s = [3, 7], ngram_counts = [0], ngram_indexes = [0, 1]),
   s == "a b", StringConcat(s, s), StringSplit(s),
   StringNormalizer(s, case_change_action = "UPPER"),
   RegexFullMatch(s, pattern = "a.*"), Cast(int64(x[0]), to = 8), Cast(string[1]("1.5"), to = 1),
   Floor(RandomUniform(shape = [1], low = 4.0, high = 4.5)),
   Round(RandomNormal(shape = [1], mean = 6.0, scale = 0.001)),
   Multinomial(float32[1, 2](-1000, 0)))
}"""


def compute_operator_outputs(x, s):
    texts = [["a ba b", "cc"], [["a", "b"], ["c", ""]], ["A B", "C"]]
    return (
        *(np.float32([[3], [2]]), np.float32([0, 1, 2, 3]), np.int64([[0, 0, 1], [0, 1, 1]])),
        *(np.float32(6), np.float32([[[3, 3], [3, -1]]])),
        *(make_ints(0, 0, 0)[None], np.float32([1, 0]), s == "a b", *map(np.array, texts)),
        *(s == "a b", np.array(["3", "1"]), np.float32([1.5]), np.float32([4]), np.float32([6])),
        np.int32([[1]]),
    )


def write_samples(build, directory):
    def write_sample(name, case, *options):
        with tempfile.NamedTemporaryFile("w", suffix=".lir") as source:
            print(case.source, file=source, flush=True)
            artifact = directory / f"{name.replace(' ', '-')}.lithe"
            call = ["compile", source.name, "-o", artifact, "--target", "x86-64-v2,aarch64"]
            subprocess.run([build / "bin/lithe", *call, *options], check=True)
        calls = [
            {
                "inputs": {k: encode(v) for k, v in feed.items()},
                "outputs": encode(case.reference(**feed)),
            }
            for feed in case.feeds[:3]
        ]
        artifact.with_suffix(".json").write_text(json.dumps(calls) + "\n")

    for name in LANGUAGE:
        write_sample(name, CASES[name])
    write_sample("codecs", make_codec_case())
    feed = {"x": np.float32([[3, 1], [0, 2]]), "s": np.array(["a b", "c"])}
    write_sample("operators", Case(OPERATORS, [feed], compute_operator_outputs))
    scale = "entry main(x: float32[n]) -> float32[n] { com.example.Scale(x, factor = 3.0) + 1 }"
    plugins = ["--plugin-path", build / "tests/example_plugins", "--embed-plugins"]
    write_sample("plugin", Case(scale, [{"x": make_floats(5)}], lambda x: 3 * x + 1), *plugins)
    mapped = ["--compress", "none", "--kernels", "external"]
    write_sample("mapped with external kernels", CASES["constants"], *mapped)
    (directory / "signer").write_bytes(subprocess.check_output([build / "bin/lithe", "key"]))
    shutil.copy(Path(__file__).parents[2] / "schema/program.fbs", directory)


if __name__ == "__main__":
    # The signing key is temporary.
    with tempfile.TemporaryDirectory() as settings:
        os.environ["XDG_CONFIG_HOME"] = settings
        write_samples(*map(Path, sys.argv[1:]))
