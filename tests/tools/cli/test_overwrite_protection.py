"""No command or Python function overwrites a file that it reads."""

import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import lithe

MODEL = """<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
main (float[512] x) => (float[512] y) { a = Add(x, w) y = com.example.Scale<factor = 3.0>(a) }"""
COMPILE = "compile m.onnx --plugin-path plugins --target x86-64-v2"
RUN = "run m.lithe --plugin-path plugins"
PROFILE = "profile --runs 1 --plugin-path plugins"
KERNEL_FILE = "m.x86-64-v2.kernels.so"
OWN_KEY = "config/lithe/signing-key"


@pytest.fixture(scope="module")
def template(cli, build_dir, tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    model, x = onnx.parser.parse_model(MODEL), np.ones(512, np.float32)
    model.graph.initializer.append(numpy_helper.from_array(x, "w"))
    onnx.save(model, directory / "m.onnx", save_as_external_data=True, location="m.data")
    shutil.copytree(build_dir / "tests/example_plugins", directory / "plugins")
    np.save(directory / "x.npy", x)
    np.savez(directory / "x.npz", x=x)
    np.save(directory / "y.npy", x)
    np.savez(directory / "y.npz", y=x)
    options = {"cwd": directory, "env": os.environ | {"XDG_CONFIG_HOME": str(directory / "config")}}
    cli("key", "--new", "ci.key", **options)
    cli(*COMPILE.split(), "--kernels", "external", "-o", "m.lithe", **options)
    return directory


@pytest.fixture(autouse=True)
def _working_copy(template, tmp_path, monkeypatch):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("call", "paths"),
    [
        (f"{COMPILE} -o", ["m.onnx", "m.data", "plugins/libscale.so", OWN_KEY]),
        (f"{COMPILE} --key ci.key -o", ["ci.key"]),
        ("repack m.lithe --key ci.key -o", ["ci.key", OWN_KEY, KERNEL_FILE]),
        (f"{RUN} -i x.npy -o", ["m.lithe", "x.npy", "plugins/libscale.so", OWN_KEY, KERNEL_FILE]),
        (f"{RUN} --inputs x.npz --expect y=y.npy -o", ["x.npz", "y.npy"]),
        (f"{RUN} -i x.npy --expected y.npz -o", ["y.npz"]),
        ("run m.onnx --plugin-path plugins -i x.npy -o", ["m.onnx", "m.data"]),
        (f"{PROFILE} m.lithe -i x=x.npy --trace", ["m.lithe", "x.npy", KERNEL_FILE]),
        (f"{PROFILE} m.onnx --inputs x.npz --trace", ["m.onnx", "m.data", "x.npz"]),
    ],
)
def test_output_that_is_an_input_is_rejected(cli, tmp_path, call, paths):
    for index, path in enumerate(paths):
        os.symlink(path, f"symbolic{index}")
        os.link(path, f"hard{index}")
        original_files = read_tree(tmp_path)
        for output in path, f"symbolic{index}", f"hard{index}":
            error = cli(*call.split(), output, status=1).stderr
            assert f"output '{output}' would overwrite" in error
        assert read_tree(tmp_path) == original_files


@pytest.mark.parametrize("path", ["m.onnx", "m.data", "ci.key", "plugins/libscale.so"])
def test_external_kernel_file_that_is_an_input_is_rejected(cli, tmp_path, path):
    os.symlink(path, "out.x86-64-v2.kernels.so")
    original_files = read_tree(tmp_path)
    call = [*COMPILE.split(), "--kernels", "external", "--key", "ci.key", "-o", "out.lithe"]
    assert "would overwrite" in cli(*call, status=1).stderr
    assert read_tree(tmp_path) == original_files


def test_recompilation_replaces_kernel_file_but_not_plugin_of_same_name(cli):
    call = [*COMPILE.split(), "--kernels", "external", "-o", "plugins/m.lithe"]
    cli(*call)
    cli(*call)
    os.replace("plugins/libscale.so", f"plugins/{KERNEL_FILE}")
    assert "would overwrite a plugin" in cli(*call, status=1).stderr


def test_newly_created_key_is_not_overwritten(cli):
    os.remove(OWN_KEY)
    error = cli(*COMPILE.split(), "-o", OWN_KEY, status=1).stderr
    assert "would overwrite the signing key" in error


@pytest.mark.parametrize("path", ["m.onnx", "m.data", "ci.key", "plugins/libscale.so", OWN_KEY])
def test_python_compile_rejects_output_that_is_an_input(tmp_path, path):
    original_files = read_tree(tmp_path)
    with pytest.raises(lithe.Error, match="would overwrite"):
        lithe.compile("m.onnx", path, plugin_path="plugins", key="ci.key")
    assert read_tree(tmp_path) == original_files
