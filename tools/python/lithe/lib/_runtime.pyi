from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

version: str

def view_bfloat16(tensor: object, /) -> NDArray[Any] | None: ...

class RetainedFile:
    def __init__(self, path: Path, /) -> None: ...
    def __bytes__(self) -> bytes: ...

class Model:
    def __init__(
        self, source: bytes | Path, threads: int, trust: list[str], plugin_path: list[Path], /
    ) -> None: ...
    def _describe_entries(self) -> list[Any]: ...
    @property
    def metadata(self) -> dict[str, str]:
        """The metadata of the source model."""
    @property
    def signer(self) -> str:
        """The key whose signature was checked; empty if any file was trusted."""
    @property
    def target(self) -> str:
        """The target of the selected kernel library."""
    @property
    def threads(self) -> int:
        """The maximum thread count of one run."""
    def run(
        self,
        inputs: Mapping[str, object],
        *,
        entry: str | None = None,
        timeout: float | None = None,
        memory_limit: int | None = None,
        cancelled: Callable[[], object] | None = None,
    ) -> dict[str, Any]:
        """Runs an entry function, and returns its outputs by name, in the model's order.

        `timeout` is in seconds and `memory_limit` in bytes. `cancelled` is polled every 20 ms.
        """
