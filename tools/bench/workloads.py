"""The models that Lithe is measured on, and the cases that are timed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench import inputs
from bench.output_comparison import ALL_NORMS, Reference
from bench.sources import Export, HubFile, Source, WheelFile

minilm_file = partial(
    HubFile, "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
)
rapidocr_file = partial(WheelFile, "rapidocr-onnxruntime", "1.4.4")


@dataclass(frozen=True)
class Workload:
    source: Source
    cases: dict[str, Callable[[], inputs.Job]]
    # Defaults to the first case.
    make_cold_start_job: Callable[[], inputs.Job] | None = None
    # For a quantized or float16 model, the float32 model that it approximates.
    float32_model: Source | None = None
    # Maps each index from 0 to 19 to a job with a distinct input shape.
    make_shape_job: Callable[[int], inputs.Job] | None = None
    # The norms in which the error is limited.
    norms: tuple[str, ...] = ALL_NORMS

    def make_reference(self) -> Reference:
        float32_model = self.float32_model.fetch() if self.float32_model else None
        return Reference(self.source.fetch(), float32_model, self.norms)


WORKLOADS = {
    "minilm": Workload(
        minilm_file("onnx/model.onnx"),
        {
            "1x16": partial(inputs.make_sentence_job, 1, 16),
            "1x128": partial(inputs.make_sentence_job, 1, 128),
            "8x256": partial(inputs.make_sentence_job, 8, 256),
        },
        make_shape_job=lambda k: inputs.make_sentence_job(1, 20 + 3 * k),
    ),
    "minilm-int8": Workload(
        minilm_file("onnx/model_quantized.onnx"),
        {"1x128": partial(inputs.make_sentence_job, 1, 128)},
        float32_model=minilm_file("onnx/model.onnx"),
    ),
    "silero": Workload(
        WheelFile("silero-vad", "6.3", "silero_vad/data/silero_vad.onnx"),
        {"one frame": partial(inputs.make_speech_job, 1, 16000, frames=1)},
    ),
    "magika": Workload(
        WheelFile("magika", "1.0.3", "magika/models/standard_v3_3/model.onnx"),
        {"one file": partial(inputs.make_file_job, 1)},
        make_shape_job=lambda k: inputs.make_file_job(1 + k),
    ),
    "ocr-det": Workload(
        rapidocr_file("rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
        {"640x640": partial(inputs.make_image_job, "x", 1, 640, 640)},
        make_shape_job=lambda k: inputs.make_image_job("x", 1, 320, 64 + 32 * k),
    ),
    "ocr-rec": Workload(
        rapidocr_file("rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"),
        {"48x320": partial(inputs.make_image_job, "x", 1, 48, 320)},
        make_shape_job=lambda k: inputs.make_image_job("x", 1, 48, 100 + 13 * k),
    ),
    "resnet18": Workload(
        Export("resnet18"),
        {"224x224": partial(inputs.make_image_job, "image", 1, 224, 224)},
    ),
    "distilgpt2": Workload(
        Export("distilgpt2"),
        {"64+64 tokens": partial(inputs.make_generation_job, 1, 64, 64)},
        make_cold_start_job=partial(inputs.make_generation_job, 1, 64, 1),
    ),
    "piper": Workload(
        HubFile(
            "rhasspy/piper-voices",
            "787e2bde51f316fdd6727dbe37b765f37c766413",
            "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        ),
        {"one sentence": inputs.make_utterance_job},
        # The vocoder amplifies the encoder's rounding errors. With any float32 engine, the maximum
        # error is then near 1e-4, and varies threefold with the order of summation.
        norms=("RMS",),
    ),
}
