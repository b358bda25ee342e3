"""The wheels install into a clean environment outside the checkout, and compile and run there."""

import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_text

pytestmark = pytest.mark.slow

RUN_FROM_PYTHON = """
import sys, lithe
assert lithe.__file__.startswith(sys.prefix)
model = lithe.load("m.lithe")
for batch in 1, 5:
    print(model.run({"x": [[1, 2, 3]] * batch, "bias": [1, 1, 1]})["sum"].sum())
"""


class Environment:
    def __init__(self, directory):
        venv.create(directory / "venv")
        self.directory, self.bin = directory, directory / "venv" / "bin"
        self.variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        onnx.save(onnx_text.parse_graph(onnx_text.AFFINE), directory / "m.onnx")

    def install(self, requirement):
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        subprocess.run(
            [*pip, "install", "--no-compile", requirement], check=True, env=self.variables
        )

    def run(self, program, *arguments, status=0):
        command = [self.bin / program, *arguments]
        options = {
            "cwd": self.directory,
            "env": self.variables,
            "capture_output": True,
            "text": True,
        }
        result = subprocess.run(command, **options)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    def check_run(self):
        assert self.run("python", "-c", RUN_FROM_PYTHON) == "15.0\n75.0\n"
        inputs = ["--input", "x=[[1,2,3],[4,5,6]]", "--input", "bias=[0,0,1]"]
        self.run("lithe", "run", "m.lithe", *inputs, "-o", "out.npz")
        assert np.load(self.directory / "out.npz")["sum"].tolist() == [[2, 4, 7], [8, 10, 13]]

    def check_compile_and_run(self):
        self.run("lithe", "compile", "m.onnx", "-o", "m.lithe")
        self.check_run()
        self.run("python", "-c", "import lithe; lithe.compile('m.onnx', 'm.lithe')")
        self.check_run()


@pytest.fixture
def build_wheel(repository, tmp_path, user_environment):
    """Runs `pip wheel`. With build/'s compiler, flags and depth, ccache has every object."""
    variables = {"CC": "cc", "CXX": "c++", "CCACHE_BASEDIR": str(repository)}
    variables["CCACHE_SLOPPINESS"] = "locale"

    def build(*defines):
        defines = ["LITHE_WERROR=ON", "CMAKE_CXX_COMPILER_LAUNCHER=ccache", *defines]
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
        command += [f"--config-settings=cmake.define.{define}" for define in defines]
        with tempfile.TemporaryDirectory(prefix="build-", dir=repository) as directory:
            command += [f"--config-settings=build-dir={directory}", "--wheel-dir", tmp_path]
            subprocess.run([*command, repository], check=True, env=user_environment | variables)
        (wheel,) = tmp_path.glob("*.whl")
        return wheel

    return build


def test_full_wheel(build_wheel, tmp_path):
    environment = Environment(tmp_path)
    environment.install(build_wheel())
    environment.check_compile_and_run()
    prefix = Path(
        environment.run("python", "-c", "import lithe; print(lithe.get_prefix())").strip()
    )
    for file in "include/lithe/lithe.h", "include/lithe/plugin.h", "py.typed", "lib/_runtime.pyi":
        assert (prefix / file).is_file()
    assert list(prefix.glob("lib/cmake/lithe/*.cmake"))


def test_runtime_only_wheel(build_wheel, cli, tmp_path):
    absent = [f"CMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("LLVM", "LLD", "Protobuf")]
    wheel, environment = (
        build_wheel("LITHE_COMPILER=OFF", *absent),
        Environment(tmp_path),
    )
    environment.install(wheel)
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            assert not any(word in archive.read(name) for word in (b"libLLVM", b"libprotobuf"))
    cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "m.lithe")
    environment.check_run()
    assert "compiler" in environment.run("lithe", "compile", "m.onnx", "-o", "x.lithe", status=1)
    message = environment.run("python", "-c", "import lithe; lithe.jit('m.onnx')", status=1)
    assert "lithe.errors.Error" in message


@pytest.mark.full
def test_installing_from_git(repository, tmp_path):
    environment = Environment(tmp_path)
    environment.install(f"git+{repository.as_uri()}")
    environment.check_compile_and_run()
