"""Models outside the benchmark: speech recognition, vision and translation."""

import numpy as np
import pytest

import lithe
from bench import inputs
from bench.output_comparison import Reference
from bench.sources import Export, UnavailableError

RANDOM = np.random.default_rng(0)


def make_tokens(batch, token_count):
    return RANDOM.integers(10, 30000, (batch, token_count))


def make_audio_job(batch, token_count):
    features = RANDOM.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)
    return inputs.make_single_run_job(
        {"input_features": features, "decoder_input_ids": make_tokens(batch, token_count)}
    )


def make_translation_job(batch, source, target):
    mask = np.ones((batch, source), np.int64)
    mask[-1, (source + 1) // 2 :] = 0
    feed = {
        "input_ids": make_tokens(batch, source),
        "decoder_input_ids": make_tokens(batch, target),
    }
    return inputs.make_single_run_job(feed | {"attention_mask": mask})


JOBS = {
    "whisper": lambda: [make_audio_job(1, 1), make_audio_job(2, 13)],
    "dinov2": lambda: [
        inputs.make_image_job("pixel_values", *size)
        for size in [(1, 224, 224), (3, 98, 182), (1, 14, 14)]
    ],
    "t5": lambda: [
        make_translation_job(1, 1, 1),
        make_translation_job(3, 37, 11),
        make_translation_job(1, 150, 40),
    ],
}


@pytest.mark.full
@pytest.mark.parametrize("name", JOBS)
def test_matches_onnxruntime(name):
    try:
        path = Export(name).fetch()
    except UnavailableError as error:
        pytest.skip(str(error))
    model, reference = lithe.jit(path), Reference(path)
    for job in JOBS[name]():
        assert (
            reference.find_mismatch(job, job(lambda feed: list(model.run(feed).values()))) is None
        )
