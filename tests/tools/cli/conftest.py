"""Models and artifacts for the tests of the command."""

import onnx
import pytest

import onnx_text


@pytest.fixture(scope="session")
def build(cli, tmp_path_factory):
    """Saves a model and compiles it. The artifact is `model.lithe`, next to `model.onnx`."""

    def compile_model(model, *options):
        directory = tmp_path_factory.mktemp("model")
        onnx.save(model, directory / "model.onnx")
        cli("compile", directory / "model.onnx", "-o", directory / "model.lithe", *options)
        return directory / "model.lithe"

    return compile_model


@pytest.fixture(scope="session")
def affine(build):
    return build(onnx_text.parse_graph(onnx_text.AFFINE), "--target", "host")
