"""Unmodified models, compiled once and run at many shapes after the ONNX file is deleted."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import lithe
from bench import inputs
from bench.output_comparison import Reference
from bench.sources import UnavailableError
from bench.workloads import WORKLOADS
from models import model_variants, shapes

pytestmark = pytest.mark.slow


@pytest.fixture
def check_model(cli, tmp_path):
    def run(
        model, source, *options, float32_model=None, environment=None, after_compiling=lambda: None
    ):
        copy, artifact, results = (tmp_path / name for name in ("m.onnx", "m.lithe", "results"))
        shutil.copyfile(source, copy)
        cli("compile", copy, "-o", artifact, *options)
        copy.unlink()
        after_compiling()
        command = [sys.executable, shapes.__file__, model, artifact, results]
        subprocess.run(command, check=True, env=os.environ | (environment or {}))
        reference, actual = Reference(source, float32_model), pickle.loads(results.read_bytes())
        mismatches = {
            s: reference.find_mismatch(job, actual[s]) for s, job in shapes.make_jobs(model).items()
        }
        assert mismatches == dict.fromkeys(actual)

    return run


MAIN_MODELS = ["minilm", "silero", "magika", "ocr-det", "ocr-rec"]


@pytest.mark.parametrize("model", MAIN_MODELS)
def test_with_default_options(check_model, model):
    check_model(model, WORKLOADS[model].source.fetch())


@pytest.mark.parametrize("model", MAIN_MODELS)
def test_with_discovered_kernels(check_model, cli, tmp_path, model):
    directory = tmp_path / "plugins"

    def move_kernels():
        (kernels,) = tmp_path.glob("*.so")
        directory.mkdir()
        kernels.rename(directory / kernels.name)

    check_model(
        model,
        WORKLOADS[model].source.fetch(),
        *("--kernels", "external", "--target", "host"),
        environment={"LITHE_PLUGIN_PATH": str(directory)},
        after_compiling=move_kernels,
    )


def test_piper_at_short_lengths(check_model):
    check_model("piper", WORKLOADS["piper"].source.fetch(), "--target", "host")


def find_mismatch(path, job):
    model = lithe.jit(path)
    return Reference(path).find_mismatch(job, job(lambda feed: [*model.run(feed).values()]))


def test_piper_encoder_and_vocoder_match_on_a_sentence(tmp_path):
    model = onnx.load(WORKLOADS["piper"].source.fetch())
    (latent,) = [node.input[0] for node in model.graph.node if node.name == "/dec/conv_pre/Conv"]
    model.graph.value_info.append(
        onnx.helper.make_tensor_value_info(latent, onnx.TensorProto.FLOAT, [1, 192, None])
    )
    encoder, vocoder = tmp_path / "encoder.onnx", tmp_path / "vocoder.onnx"
    extract = onnx.utils.Extractor(model).extract_model
    onnx.save(extract([value.name for value in model.graph.input], [latent]), encoder)
    onnx.save(extract([latent], ["output"]), vocoder)
    assert find_mismatch(encoder, inputs.make_utterance_job()) is None
    (features,) = inputs.make_utterance_job()(Reference(encoder).run)
    assert find_mismatch(vocoder, inputs.make_single_run_job({latent: features})) is None


def test_piper_matches_on_a_sentence():
    reference, job = WORKLOADS["piper"].make_reference(), inputs.make_utterance_job()
    model = lithe.jit(reference.model)
    assert reference.find_mismatch(job, job(lambda feed: [*model.run(feed).values()])) is None


@pytest.mark.parametrize("model", MAIN_MODELS)
def test_float64_run_matches_onnxruntime(model):
    reference = Reference(WORKLOADS[model].source.fetch())
    job = [*shapes.make_jobs(model).values()][1]
    for precise, output in zip(job(reference.float64_run), job(reference.run), strict=True):
        assert precise.dtype == np.float64
        assert abs(precise - output).max() <= 1e-4 * abs(output).max()


@pytest.mark.full
@pytest.mark.parametrize("model", ["resnet18", "distilgpt2"])
def test_pytorch_exports(check_model, model):
    try:
        source = WORKLOADS[model].source.fetch()
    except UnavailableError as error:
        pytest.skip(str(error))
    check_model(model, source)


def test_quantized_minilm(check_model):
    workload = WORKLOADS["minilm-int8"]
    check_model(
        "minilm",
        workload.source.fetch(),
        "--target",
        "host",
        float32_model=workload.float32_model.fetch(),
    )


@pytest.mark.parametrize(
    ("convert", "is_approximate"),
    [
        (model_variants.convert_to_float16, True),
        (model_variants.quantize_to_int4, True),
        (model_variants.fuse_operators, False),
    ],
)
def test_minilm_variants(check_model, tmp_path, convert, is_approximate):
    original = WORKLOADS["minilm"].source.fetch()
    convert(original, tmp_path / "variant.onnx")
    check_model(
        "minilm",
        tmp_path / "variant.onnx",
        "--target",
        "host",
        float32_model=original if is_approximate else None,
    )
