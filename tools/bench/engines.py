"""A common interface to the inference engines and their serialized model formats.

Each engine's package is imported lazily, so that a cold start loads no other engine.
"""

import importlib
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

from bench.inputs import Run

ARTIFACT_NAME = "model.lithe"


class Engine(ABC):
    package: str

    @property
    def module(self) -> Any:
        return importlib.import_module(self.package)

    def save(self, onnx: Path, directory: Path, threads: int) -> Path:
        """Runs the engine's ahead-of-time step, and returns the path to pass to `load`."""
        return onnx

    @abstractmethod
    def load(self, saved: Path, threads: int) -> Run: ...


def wrap_lithe_model(model: Any) -> Run:
    run = model.run
    return lambda feed: [*run(feed).values()]


class Lithe(Engine):
    package = "lithe"

    def __init__(self, trust: str | None = None) -> None:
        self.trust = trust

    def save(self, onnx: Path, directory: Path, threads: int) -> Path:
        path = directory / ARTIFACT_NAME
        if not path.exists():
            self.module.compile(onnx, path)
        return path

    def load(self, saved: Path, threads: int) -> Run:
        return wrap_lithe_model(self.module.load(saved, threads=threads, trust=self.trust))


class OnnxRuntime(Engine):
    package = "onnxruntime"

    def __init__(self, level: str = "ORT_ENABLE_ALL") -> None:
        self.level = level

    def create_options(self, threads: int, level: str) -> Any:
        options = self.module.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = getattr(self.module.GraphOptimizationLevel, level)
        options.log_severity_level = 3
        return options

    def create_session(self, path: Path, options: Any) -> Any:
        return self.module.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def load(self, saved: Path, threads: int) -> Run:
        return partial(
            self.create_session(saved, self.create_options(threads, self.level)).run, None
        )


class SavedOnnxRuntime(OnnxRuntime):
    """Saves the optimized model, so that loading skips the graph optimizer."""

    def __init__(self, file: str, settings: dict[str, str]) -> None:
        super().__init__("ORT_DISABLE_ALL")
        self.file, self.settings = file, settings

    def save(self, onnx: Path, directory: Path, threads: int) -> Path:
        path = directory / self.file
        if not path.exists():
            options = self.create_options(threads, "ORT_ENABLE_ALL")
            options.optimized_model_filepath = str(path)
            for key, value in self.settings.items():
                options.add_session_config_entry(key, value)
            self.create_session(onnx, options)
        return path


class OpenVino(Engine):
    package = "openvino"

    def get_settings(self, saved: Path, threads: int) -> dict[str, object]:
        return {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            # The defaults compute in bf16 or int8 on CPUs that support it.
            "INFERENCE_PRECISION_HINT": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        }

    def load(self, saved: Path, threads: int) -> Run:
        model = self.module.Core().compile_model(saved, "CPU", self.get_settings(saved, threads))
        infer = model.create_infer_request().infer
        return lambda feed: infer(feed, share_inputs=True).to_tuple()


class CachedOpenVino(OpenVino):
    def get_settings(self, saved: Path, threads: int) -> dict[str, object]:
        return super().get_settings(saved, threads) | {"CACHE_DIR": str(saved.parent / "openvino")}

    def save(self, onnx: Path, directory: Path, threads: int) -> Path:
        path = directory / "openvino.onnx"
        if not path.exists():
            path.symlink_to(onnx)
        self.load(path, threads)
        return path


# A key is an engine's name, followed by its variant unless that is the default.
ENGINES: dict[str, Engine] = {
    "lithe": Lithe(),
    "lithe trust-any": Lithe("any"),
    "baseline": Lithe(),  # used only in a worker that imports the baseline build
    "ort": OnnxRuntime(),
    "ort prepacked": SavedOnnxRuntime(
        "prepacked.onnx",
        {
            "session.optimized_model_external_initializers_file_name": "prepacked.data",
            "session.save_external_prepacked_constant_initializers": "1",
        },
    ),
    "ort flatbuffer": SavedOnnxRuntime("model.ort", {"session.save_model_format": "ORT"}),
    "openvino": OpenVino(),
    "openvino cached": CachedOpenVino(),
}
