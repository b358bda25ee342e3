"""Loading a compiled model, and sending it to other processes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lithe.errors import Error
from lithe.lib import _runtime
from lithe.signature import Signature, Type, read_signature

PathLike = str | os.PathLike[str]
BytesLike = bytes | bytearray | memoryview
Paths = PathLike | Iterable[PathLike] | None


def as_paths(paths: Paths) -> list[Path]:
    path_list = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    return [Path(path).absolute() for path in path_list]


def as_names(names: str | Iterable[str] | None) -> list[str]:
    return names.split(",") if isinstance(names, str) and names else list(names or [])


class Model(_runtime.Model):
    """A loaded model, created by `load`. It is immutable, and many threads may run it at once."""

    def __init__(
        self, artifact: bytes | Path, threads: int, trust: list[str], plugin_path: list[Path]
    ) -> None:
        self._artifact = (
            artifact if isinstance(artifact, bytes) else _runtime.RetainedFile(artifact)
        )
        self._requested_threads, self._plugin_path = threads, plugin_path
        self._entries: dict[str, Signature] | None = None
        super().__init__(artifact, threads, trust, plugin_path)

    @property
    def entries(self) -> dict[str, Signature]:
        """The functions that `run` can call. The first is the default."""
        # Before Python 3.12, cached_property has a lock, which a forked child may inherit locked.
        if self._entries is None:
            self._entries = {
                name: read_signature(inputs, outputs)
                for name, inputs, outputs in self._describe_entries()
            }
        return self._entries

    @property
    def inputs(self) -> dict[str, Type]:
        return next(iter(self.entries.values())).inputs

    @property
    def outputs(self) -> dict[str, Type]:
        return next(iter(self.entries.values())).outputs

    @property
    def output_names(self) -> tuple[str, ...]:
        return next(iter(self.entries.values())).output_names

    def __repr__(self) -> str:
        return f"<lithe.Model {self.inputs} -> {self.outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle contains the artifact, and trusts the key that was accepted here."""
        trust = [self.signer or "any"]
        return Model, (bytes(self._artifact), self._requested_threads, trust, self._plugin_path)


def load(
    artifact: PathLike | BytesLike,
    *,
    threads: int | None = None,
    trust: str | Iterable[str] | None = None,
    plugin_path: Paths = None,
) -> Model:
    """Verifies and loads a `.lithe` file, or its bytes.

    `threads` defaults to the CPUs that this process may use. `trust` names public keys to accept
    in addition to the user's own and trusted keys, or is "any". `plugin_path` is searched first.
    """
    if threads is not None and not 0 <= threads < 2**31:
        raise Error(f"threads is {threads}, expected a positive count, or 0 for the default")
    source = bytes(artifact) if isinstance(artifact, BytesLike) else Path(artifact)
    return Model(source, threads or 0, as_names(trust), as_paths(plugin_path))
