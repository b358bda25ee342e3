"""The command and the Python package, installed with failing_compiler.cc as their compiler."""

import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installation") / "lithe"
    ignore = shutil.ignore_patterns("liblithe_compiler.so", "__pycache__")
    shutil.copytree(build_dir / "python/lithe", prefix, ignore=ignore)
    shutil.copy(build_dir / "tests/libfailing_compiler.so", prefix / "lib/liblithe_compiler.so")
    (prefix.parent / "m.onnx").write_text("not read")
    return prefix


def run_python(prefix, code, **variables):
    environment = os.environ | {"PYTHONPATH": str(prefix.parent)} | variables
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=prefix.parent, env=environment, text=True)


def run_failing_command(prefix, arguments):
    command = [prefix / "bin/lithe", *arguments.split()]
    result = subprocess.run(command, cwd=prefix.parent, capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr


def test_command_reports_internal_error(prefix):
    expected = "lithe: internal error: simulated at precision high\nThis is a bug in Lithe.\n"
    assert run_failing_command(prefix, "compile m.onnx -o m.lithe") == expected


def test_python_raises_internal_error_as_lithe_error(prefix):
    code = """
import lithe
for function in lambda path: lithe.compile(path, "m.lithe"), lithe.jit, lithe.InferenceSession:
    try:
        function("m.onnx")
    except lithe.Error as error:
        print(error)
"""
    assert run_python(prefix, code) == "internal error: simulated at precision high\n" * 3


@pytest.mark.parametrize("command", ["compile -o m.lithe", "run", "bench", "profile"])
@pytest.mark.parametrize("precision", ["highest", "high"])
def test_command_passes_precision_to_compiler(prefix, command, precision):
    error = run_failing_command(prefix, f"{command} m.onnx --precision {precision}")
    assert f"at precision {precision}\n" in error


def test_python_passes_precision_to_compiler(prefix):
    code = """
import onnx, lithe
for function in (
    lambda: lithe.compile("m.onnx", "m.lithe", precision="highest"),
    lambda: lithe.jit("m.onnx", precision="highest"),
    lambda: lithe.InferenceSession("m.onnx", lithe.SessionOptions(precision="highest")),
    lambda: lithe.InferenceSession(b"model", lithe.SessionOptions(precision="highest")),
    lambda: lithe.backend.prepare(onnx.ModelProto(), precision="highest"),
):
    try:
        function()
    except lithe.Error as error:
        print(str(error).split()[-1])
"""
    assert run_python(prefix, code) == "highest\n" * 5


def test_child_forked_while_compiler_is_loading_can_compile(prefix, tmp_path):
    code = """
import os, signal, threading, time, lithe
def compile_model():
    try:
        lithe.jit("m.onnx")
    except lithe.Error as error:
        return "simulated" in str(error)
thread = threading.Thread(target=compile_model)
thread.start()
while thread.is_alive() and not os.path.exists(os.environ["LITHE_TEST_LOADING_MARKER"]):
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(0 if compile_model() else 1)
print(os.wait()[1])
"""
    assert run_python(prefix, code, LITHE_TEST_LOADING_MARKER=str(tmp_path / "marker")) == "0\n"
    assert (tmp_path / "marker").exists()
