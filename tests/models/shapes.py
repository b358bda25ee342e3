"""The shapes at which each workload is tested, including edge cases.

As a program, `shapes.py MODEL ARTIFACT OUT.pickle` runs them all on an artifact.
"""

import pickle
import sys
from pathlib import Path

import lithe
from bench import inputs

SENTENCES = [(1, 1), (1, 16), (3, 37, 11), (2, 17, 1), (1, 128), (2, 200, 150)]

SHAPES = {
    "minilm": (inputs.make_sentence_job, SENTENCES),
    "silero": (
        inputs.make_speech_job,
        [(1, 16000, 12), (1, 8000, 12), (3, 16000, 4), (3, 8000, 4), (17, 16000, 2)],
    ),
    "magika": (inputs.make_file_job, [(1,), (2,), (3,), (5,), (17,)]),
    "ocr-det": (
        lambda *shape: inputs.make_image_job("x", *shape),
        [(1, 32, 32), (1, 64, 352), (3, 96, 160), (1, 416, 32), (1, 640, 640)],
    ),
    "ocr-rec": (
        lambda *shape: inputs.make_image_job("x", *shape),
        [(1, 48, 320), (3, 48, 101), (1, 48, 17), (2, 48, 777), (6, 48, 64)],
    ),
    "resnet18": (
        lambda *shape: inputs.make_image_job("image", *shape),
        [(1, 224, 224), (3, 65, 97), (1, 1, 1), (2, 33, 250)],
    ),
    "distilgpt2": (inputs.make_generation_job, [(1, 1, 4), (1, 64, 16), (3, 7, 5)]),
    "piper": (inputs.make_utterance_job, [(1,), (6,), (12, 1.3), (17,)]),
}


def make_jobs(model):
    make_job, shapes = SHAPES[model]
    return {shape: make_job(*shape) for shape in shapes}


if __name__ == "__main__":
    run = lithe.load(sys.argv[2]).run
    results = {
        shape: job(lambda feed: [*run(feed).values()])
        for shape, job in make_jobs(sys.argv[1]).items()
    }
    Path(sys.argv[3]).write_bytes(pickle.dumps(results))
