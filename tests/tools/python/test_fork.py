"""A child that is forked while another thread holds one of the package's locks does not block."""

import os
import subprocess
import sys

import onnx
import pytest

import onnx_text

# The second thread calls `pause` while it holds the lock, which makes the main thread fork.
PROLOGUE = """
import os, signal, sys, threading, time, lithe
is_paused = threading.Event()
def pause():
    if threading.current_thread() is not threading.main_thread() and not is_paused.is_set():
        is_paused.set()
        time.sleep(0.2)
"""
EPILOGUE = """
threading.Thread(target=work).start()
assert is_paused.wait(60)
if os.fork() == 0:
    signal.alarm(30)
    work()
    os._exit(0)
sys.exit(os.wait()[1] != 0)
"""

CACHE_LOCK = """
compile_bytes = lithe.cache._compiler.compile_bytes
lithe.cache._compiler.compile_bytes = lambda *arguments: pause() or compile_bytes(*arguments)
work = lambda: lithe.InferenceSession("m.onnx")
"""
IMPORT_LOCK = """
model = lithe.jit("m.onnx")
sys.addaudithook(lambda event, data: event == "import" and "ml_dtypes." in data[0] and pause())
work = lambda: model.run({"x": [1]})
"""
SIGNATURE_LOCK = """
model, read_type = lithe.jit("m.onnx"), lithe.signature.read_type
lithe.signature.read_type = lambda description: pause() or read_type(description)
work = lambda: model.inputs
"""


@pytest.mark.parametrize(
    "setup", [CACHE_LOCK, IMPORT_LOCK, SIGNATURE_LOCK], ids=["cache", "import", "signature"]
)
def test_child_does_not_inherit_lock(tmp_path, setup):
    onnx.save(onnx_text.make_identity("bfloat16[n]"), tmp_path / "m.onnx")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-c", PROLOGUE + setup + EPILOGUE]
    assert subprocess.run(command, cwd=tmp_path, env=environment).returncode == 0
