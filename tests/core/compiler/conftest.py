import functools

import pytest
from core.compiler.compilation import Compilation, make_model


@pytest.fixture
def compile_program(cli, tmp_path):
    return functools.partial(Compilation, cli, tmp_path)


@pytest.fixture
def compile_nodes(compile_program):
    """Compiles `make_model(...)`, and checks its result against ONNX Runtime's."""

    def compile_and_check(shape, body, /, **weights):
        model = make_model(shape, body, **weights)
        return compile_program(model, "--compress", "none").assert_matches_onnxruntime()

    return compile_and_check
