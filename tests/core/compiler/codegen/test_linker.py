"""The compiler needs no writable directory, and leaves no lock held in a forked child."""

import os
import subprocess
import sys

PROLOGUE = """
import os, signal, sys, threading, time, lithe
def compile_and_run():
    model = lithe.jit(b"entry main(x: float32[n]) -> (y: float32[n]) { Neg(x) }", format="lir")
    assert model.run({"x": [1]})["y"] == [-1]
"""
FORK_WHILE_COMPILING = """
stop = threading.Event()
def compile_until_stopped():
    while not stop.is_set():
        compile_and_run()
threading.Thread(target=compile_until_stopped).start()
for _ in range(20):
    time.sleep(0.007)
    if os.fork() == 0:
        signal.alarm(60)
        compile_and_run()
        os._exit(0)
stop.set()
sys.exit(any([os.wait()[1] for _ in range(20)]))
"""


def test_jit_needs_no_temporary_directory(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path / "missing")}
    command = [sys.executable, "-c", PROLOGUE + "compile_and_run()"]
    assert subprocess.run(command, env=environment).returncode == 0


def test_child_compiles_after_a_fork_during_compilation():
    assert subprocess.run([sys.executable, "-c", PROLOGUE + FORK_WHILE_COMPILING]).returncode == 0
