"""Compiles neural networks with dynamic shapes into single files, and loads and runs them."""

from pathlib import Path
from types import ModuleType

from lithe import arrays  # noqa: F401 (the extension module uses it)
from lithe.compiler import compile, jit
from lithe.errors import CancelledError, Error, OutOfMemoryError
from lithe.lazy_import import import_module
from lithe.lib._runtime import version as __version__
from lithe.model import Model, load
from lithe.session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    ModelMetadata,
    NodeArg,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from lithe.signature import Kind, Signature, Type

__all__ = [
    "CancelledError",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Kind",
    "Model",
    "ModelMetadata",
    "NodeArg",
    "OutOfMemoryError",
    "RunOptions",
    "SessionOptions",
    "Signature",
    "Type",
    "__version__",
    "compile",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "get_prefix",
    "jit",
    "load",
    "set_default_logger_severity",
]


def get_prefix() -> Path:
    """The directory that contains `include/` and `lib/`, for CMAKE_PREFIX_PATH."""
    return Path(__file__).parent


def __getattr__(name: str) -> ModuleType:
    # Imported on first use, because it needs the onnx package.
    if name == "backend":
        return import_module("lithe.backend")
    raise AttributeError(f"module 'lithe' has no attribute {name!r}")
