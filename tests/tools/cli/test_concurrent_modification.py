"""Source files that another process modifies while Lithe reads them."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_text

SIZE = 1 << 19  # 2 MiB of float32, larger than a block of the ONNX parser
GRAPH = "(float[n] x) => (float y) { a = Mul(x, v) b = Mul(a, w) y = ReduceMax<keepdims = 0>(b) }"
PROGRAM = "entry main(x: float32[n]) -> (y: float32[n]) { x }" + " " * 300
MODIFICATIONS = {
    "truncate": "truncate --size 0 {}",
    "rewrite": "printf 1234 | dd of={} bs=1 seek=200 conv=notrunc status=none",
    "restore mtime": "cp -p {0} copy && cat copy > {0} && touch -r copy {0}",
}
REPLACE = "cp {0} copy && mv copy {0}"


def make_model():
    model, weights = onnx_text.parse_graph(GRAPH), np.ones(SIZE, np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(weights, name) for name in "vw")
    return model


@pytest.fixture(autouse=True)
def _source_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(make_model(), "inline.onnx")
    onnx.save(make_model(), "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    (tmp_path / "m.lir").write_text(PROGRAM)
    x = np.ones(SIZE, np.float32)
    np.save("x.npy", x)
    np.savez("x.npz", x=x)
    onnx.save_tensor(numpy_helper.from_array(x), "x.pb")


@pytest.fixture
def on_read(build_dir):
    """Returns an environment in which `command` runs during the first read of `path`."""
    library = str(build_dir / "tests/libmodify_on_read.so")
    return lambda path, command: (
        os.environ | {"LD_PRELOAD": library, "LITHE_TEST_FILE": path, "LITHE_TEST_COMMAND": command}
    )


@pytest.mark.parametrize("modification", MODIFICATIONS)
@pytest.mark.parametrize(
    ("path", "call"),
    [
        ("inline.onnx", "compile inline.onnx -o m.lithe"),
        ("w", "compile m.onnx -o m.lithe"),
        ("m.lir", "compile m.lir -o m.lithe"),
        ("x.npy", "run m.lir --input x.npy"),
        ("x.pb", "run m.lir --input [1] --expect x.pb"),
        ("x.npz", "run m.lir --inputs x.npz"),
    ],
)
def test_modification_during_read_is_an_error(cli, on_read, path, call, modification):
    environment = on_read(path, MODIFICATIONS[modification].format(path))
    error = cli(*call.split(), env=environment, status=1).stderr
    assert f"{path}' was modified while it was being read" in error
    assert not os.path.exists("m.lithe")


@pytest.mark.parametrize("command", [REPLACE, MODIFICATIONS["rewrite"]])
@pytest.mark.parametrize("path", ["m.onnx", "v"])
def test_files_of_one_model_are_read_from_one_version(cli, on_read, path, command):
    environment = on_read("w", command.format(path))
    error = cli("compile", "m.onnx", "-o", "m.lithe", env=environment, status=1).stderr
    assert f"{path}' was modified while it was being read" in error


@pytest.mark.parametrize("path", ["inline.onnx", "x.npy"])
def test_atomic_replacement_of_single_file_is_not_an_error(cli, on_read, path):
    inode = os.stat(path).st_ino
    result = cli("run", "inline.onnx", "-i", "x.npy", env=on_read(path, REPLACE.format(path)))
    assert result.stdout == "y: float32[]\n  1\n"
    assert os.stat(path).st_ino != inode


@pytest.mark.parametrize(("model", "path"), [("inline.onnx", "inline.onnx"), ("m.onnx", "w")])
def test_truncation_during_cache_lookup_raises_error(on_read, model, path):
    code = f"import lithe; lithe.InferenceSession({model!r})"
    environment = on_read(path, MODIFICATIONS["truncate"].format(path))
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert result.returncode == 1
    assert b"lithe.errors.Error" in result.stderr
