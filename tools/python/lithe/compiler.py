"""Compiling models, to a file or into this process's memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from lithe.errors import Error
from lithe.lib import _compiler
from lithe.model import BytesLike, Model, PathLike, Paths, as_names, as_paths, load


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


Source = PathLike | BytesLike | ModelProto
Format = Literal["onnx", "lir"]
Precision = Literal["highest", "high"]
Shapes = Mapping[str, str | Sequence[int | None]]
Progress = Callable[[str, int, int], object]


@dataclass(frozen=True)
class Settings:
    """The options in the form that the extension module reads. By default, for use on this CPU."""

    targets: list[str] = field(default_factory=lambda: ["host"])
    shapes: dict[str, list[int | None]] = field(default_factory=dict)
    precision: Precision = "high"
    compress: str = "none"
    kernels: str = "embedded"
    plugin_path: list[Path] = field(default_factory=list)
    embed_plugins: bool = False
    key: PathLike | None = None
    progress: Progress | None = None


def as_source(model: Source) -> bytes | Path:
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    return bytes(model) if isinstance(model, BytesLike) else Path(model)


def is_text(format: Format) -> bool:
    if format not in ("onnx", "lir"):
        raise Error(f"format is {format!r}, expected 'onnx' or 'lir'")
    return format == "lir"


def as_shapes(shapes: Shapes | None) -> dict[str, list[int | None]]:
    def format_shape(shape: Sequence[int | None]) -> str:
        return "x".join("?" if extent is None else str(extent) for extent in shape) or "scalar"

    return {
        name: _compiler.parse_shape(shape if isinstance(shape, str) else format_shape(shape))
        for name, shape in (shapes or {}).items()
    }


def compile(
    model: Source,
    output: PathLike,
    *,
    target: str | Iterable[str] | None = None,
    shapes: Shapes | None = None,
    precision: Precision = "high",
    compress: Literal["zstd", "none"] = "zstd",
    kernels: Literal["embedded", "external"] = "embedded",
    plugin_path: Paths = None,
    embed_plugins: bool = False,
    key: PathLike | None = None,
    format: Format = "onnx",
    progress: Progress | None = None,
) -> None:
    """Compiles a model into a signed `.lithe` file, which replaces `output` atomically.

    The options are those of `lithe compile`. `format` applies to bytes; a file's extension
    determines its format. `progress` is called with the stage and its completed and total steps.
    """
    settings = Settings(
        targets=as_names(target),
        shapes=as_shapes(shapes),
        precision=precision,
        compress=compress,
        kernels=kernels,
        plugin_path=as_paths(plugin_path),
        embed_plugins=bool(embed_plugins),
        key=key,
        progress=progress,
    )
    _compiler.compile_file(as_source(model), is_text(format), settings, Path(output))


def compile_and_load(
    source: bytes | Path, format: Format, threads: int | None, settings: Settings
) -> Model:
    artifact = _compiler.compile_bytes(source, is_text(format), settings, False)
    return load(artifact, threads=threads, trust="any", plugin_path=settings.plugin_path)


def jit(
    model: Source,
    *,
    threads: int | None = None,
    shapes: Shapes | None = None,
    precision: Precision = "high",
    plugin_path: Paths = None,
    format: Format = "onnx",
) -> Model:
    """Compiles a model for this CPU and loads it. It writes no file and needs no key."""
    settings = Settings(
        shapes=as_shapes(shapes), precision=precision, plugin_path=as_paths(plugin_path)
    )
    return compile_and_load(as_source(model), format, threads, settings)
