"""ONNX Runtime's Python interface, so that `import lithe as onnxruntime` ports a program."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lithe.cache import is_in_memory, load_compiled
from lithe.compiler import Precision, Settings, Source, as_source, compile_and_load
from lithe.errors import CancelledError, Error
from lithe.model import PathLike, as_paths, load
from lithe.signature import Kind, Type

CPU_PROVIDER = "CPUExecutionProvider"
MODEL_FIELD_PREFIX = "onnx."  # of the metadata keys that contain a ModelProto's own fields

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """`intra_op_num_threads` and Lithe's own options have an effect. Others tune ONNX Runtime."""

    intra_op_num_threads: int = 0
    plugin_path: list[PathLike] = field(default_factory=list)
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    precision: Precision = "high"
    cache_in_memory_model: bool = False
    """Whether a model without a file may be written, weights included, to the disk cache."""
    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._config_entries[key]


@dataclass
class RunOptions:
    """Setting `terminate`, from any thread, stops the runs that use these options."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def format_onnx_type(value_type: Type) -> str:
    if value_type.kind is Kind.TENSOR:
        renamed = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1"}
        name = renamed.get(value_type.dtype, value_type.dtype).replace("_", "").removesuffix("fnu")
        return f"tensor({name})"
    wrapper = "seq" if value_type.kind is Kind.SEQUENCE else value_type.kind.name.lower()
    return f"{wrapper}({','.join(map(format_onnx_type, value_type.children))})"


def get_onnx_shape(value_type: Type) -> list[int | str | None]:
    # The compiler names an anonymous dimension by its tensor and axis, as in "x.shape[1]".
    return [None if ".shape[" in str(extent) else extent for extent in value_type.shape]


def make_node_arg(name: str, value_type: Type) -> NodeArg:
    return NodeArg(name, format_onnx_type(value_type), get_onnx_shape(value_type))


class InferenceSession:
    """Runs an ONNX model or a `.lithe` file. An ONNX file is compiled once into the cache."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: object,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        self.set_providers(providers)
        source, threads = as_source(path_or_bytes), options.intra_op_num_threads
        settings = Settings(precision=options.precision, plugin_path=as_paths(options.plugin_path))
        if isinstance(source, Path) and source.suffix.lower() == ".lithe":
            self.model = load(source, threads=threads, plugin_path=settings.plugin_path)
        elif options.cache_in_memory_model or not is_in_memory(source):
            self.model = load_compiled(source, threads, settings)
        else:
            self.model = compile_and_load(source, "onnx", threads, settings)
        self._output_names = self.model.output_names

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them."""
        if run_options is None:
            results = self.model.run(input_feed)
        elif run_options.terminate:
            raise CancelledError("the run was cancelled: RunOptions.terminate is set")
        else:
            results = self.model.run(input_feed, cancelled=lambda: run_options.terminate)
        try:
            return [results[name] for name in output_names or self._output_names]
        except KeyError as name:
            raise Error(f"there is no output {name}; the outputs are {[*results]}") from None

    def get_inputs(self) -> list[NodeArg]:
        return [make_node_arg(*port) for port in self.model.inputs.items()]

    def get_outputs(self) -> list[NodeArg]:
        return [make_node_arg(name, self.model.outputs[name]) for name in self._output_names]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: weights are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self.model.metadata

        def pop_field(name: str) -> str:
            return metadata.pop(MODEL_FIELD_PREFIX + name, "")

        return ModelMetadata(
            producer_name=pop_field("producer_name"),
            graph_name=pop_field("graph_name"),
            domain=pop_field("domain"),
            description=pop_field("doc_string"),
            graph_description=pop_field("graph_doc_string"),
            version=int(pop_field("model_version") or 0),
            custom_metadata_map=metadata,
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        for provider in providers or []:
            if (name := provider if isinstance(provider, str) else provider[0]) != CPU_PROVIDER:
                warnings.warn(f"{name} is not available; Lithe runs on the CPU", stacklevel=3)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Lithe has no telemetry."""


def set_default_logger_severity(level: int) -> None:
    """Lithe writes no log."""
