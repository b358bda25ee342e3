"""Realistic, deterministic inputs for the workloads, at any shape.

A job runs a model one or more times, and returns the arrays by which engines are compared.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Array = NDArray[Any]
Feed = dict[str, Array]
Run = Callable[[Feed], Sequence[Array]]
Job = Callable[[Run], Sequence[Array]]

TEXT = "The quick brown fox jumps over 13 lazy dogs, and the river runs on to the sea. "


def make_single_run_job(feed: Feed) -> Job:
    return lambda run: run(feed)


def make_sentence_job(batch: int, tokens: int, padding: int = 0) -> Job:
    """BERT token ids. The last row ends in `padding` masked tokens."""
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, tokens))
    mask = np.ones_like(ids)
    ids[:, 0] = 101  # [CLS]
    ids[-1, tokens - padding :] = mask[-1, tokens - padding :] = 0
    return make_single_run_job(
        {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )


def make_speech_job(batch: int, rate_hz: int, frames: int) -> Job:
    """A synthetic vowel in Silero's 32 ms frames with 4 ms of overlap. State is fed back."""
    step, overlap = rate_hz * 32 // 1000, rate_hz * 4 // 1000
    seconds = np.arange(frames * step + overlap) / rate_hz
    pitch_hz = 110.0 + 35 * np.arange(batch)[:, None]
    phase = 2 * np.pi * pitch_hz * seconds + 3 * np.sin(2 * np.pi * 5 * seconds)
    audio = np.sum([0.2 / k * np.sin(k * phase) for k in range(1, 20)], axis=0).astype(np.float32)
    chunks = [audio[:, i * step : (i + 1) * step + overlap].copy() for i in range(frames)]
    initial_state, rate = np.zeros((2, batch, 128), np.float32), np.array(rate_hz)

    def run_job(run: Run) -> Sequence[Array]:
        results: list[Array] = [initial_state]
        for chunk in chunks:
            results += run({"input": chunk, "state": results[-1], "sr": rate})
        return results[1:]

    return run_job


def make_file_job(batch: int) -> Job:
    """Magika's features for several file types: the first and last kilobyte, padded with 256."""
    samples = [
        b"def area(width, height):\n    return width * height\n\n\n" * 60,
        b'{"name": "fox", "legs": 4, "tags": ["quick", "brown"]}',
        TEXT.encode() * 9,
        np.random.default_rng(0).bytes(4096),
    ]
    features = np.full((batch, 2048), 256, np.int32)
    for index, row in enumerate(features):
        content = np.frombuffer(samples[index % len(samples)], np.uint8)
        size = min(len(content), 1024)
        row[:size], row[-size:] = content[:size], content[-size:]
    return make_single_run_job({"bytes": features})


def draw_text(height: int, width: int, skip: int = 0) -> Image.Image:
    """Lines of black text on white, starting `skip` characters into TEXT."""
    image = Image.new("RGB", (width, height), "white")
    font = ImageFont.load_default(28)
    for line, top in enumerate(range(6, height, 64)):
        ImageDraw.Draw(image).text((6, top), (TEXT * 9)[skip + 7 * line :][:150], "black", font)
    return image


def make_image_job(name: str, batch: int, height: int, width: int) -> Job:
    """Images of text in NCHW layout, scaled to [-1, 1]."""
    pixels = np.stack([np.asarray(draw_text(height, width, 4 * i)) for i in range(batch)])
    return make_single_run_job(
        {name: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 127.5 - 1, np.float32)}
    )


def make_generation_job(batch: int, prompt_tokens: int, new_tokens: int) -> Job:
    """Greedy decoding with DistilGPT2 from an empty cache. Returns the tokens and last logits."""
    prompt = np.random.default_rng(0).integers(256, 10000, (batch, prompt_tokens))
    cache_names = [
        f"past_key_values.{layer}.{kind}" for layer in range(6) for kind in ("key", "value")
    ]
    total = prompt_tokens + new_tokens
    positions = np.tile(np.arange(total), (batch, 1))

    def run_job(run: Run) -> Sequence[Array]:
        cache = [np.zeros((batch, 12, 0, 64), np.float32)] * len(cache_names)
        ids, generated = prompt, []
        for length in range(prompt_tokens, total):
            feed = {
                "input_ids": ids,
                "attention_mask": np.ones((batch, length), np.int64),
                "position_ids": positions[:, length - ids.shape[1] : length].copy(),
            }
            logits, *cache = run(feed | dict(zip(cache_names, cache, strict=True)))
            ids = logits[:, -1:].argmax(axis=-1)
            generated.append(ids)
        return [np.concatenate(generated, axis=1), logits]

    return run_job


# "The quick brown fox jumps over the lazy dog.", as the ids of its eSpeak phonemes in Piper.
PHONEMES = [
    *(41, 59, 3, 23, 35, 120, 74, 23, 3, 15, 88, 120, 14, 100, 26, 3, 19, 120, 51, 122, 23, 31, 3),
    *(17, 108, 120, 102, 25, 28, 31, 3, 121, 27, 100, 34, 60, 3, 41, 59, 3, 24, 120, 18, 74, 38),
    *(21, 3, 17, 120, 51, 122, 66, 10),
]


def make_utterance_job(phonemes: int = len(PHONEMES), length_scale: float = 1) -> Job:
    """The start of a sentence for Piper, with both noise scales 0 for determinism."""
    pad, begin, end = 0, 1, 2
    ids = [begin, pad, *(i for phoneme in PHONEMES[:phonemes] for i in (phoneme, pad)), end]
    scales = np.array([0, length_scale, 0], np.float32)
    return make_single_run_job(
        {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
    )
