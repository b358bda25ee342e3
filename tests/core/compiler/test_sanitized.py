"""Compiles a sample of programs with the compiler that tools/sanitize.sh builds, under ASan and
UBSan. A report ends the command with a nonzero status."""

import os
import subprocess

import pytest
from core.compiler.compilation import Compilation
from core.compiler.optimization_cases import CASES
from core.compiler.text.language_cases import CASES as PROGRAMS

from differential.generator import generate_case

pytestmark = pytest.mark.sanitized


@pytest.fixture
def compile_sanitized(build_dir, tmp_path):
    # The compiler leaks LLVM's objects on purpose after an exception.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}

    def run(*arguments):
        command = [build_dir / "address/bin/lithe", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, result.stderr
        return result

    return lambda source, **options: Compilation(run, tmp_path, source, **options)


@pytest.mark.parametrize("name", CASES)
def test_optimization_and_its_printed_ir(compile_sanitized, name):
    compilation = compile_sanitized(CASES[name].model, after="outline").assert_matches_onnxruntime()
    assert compile_sanitized(compilation.ir).ir == compilation.ir


@pytest.mark.parametrize("name", PROGRAMS)
def test_text_program(compile_sanitized, name):
    assert compile_sanitized(PROGRAMS[name].source).load().entries


@pytest.mark.parametrize("seed", range(40))
def test_random_graph(compile_sanitized, seed):
    assert compile_sanitized(generate_case(seed).build_model()).load().entries
