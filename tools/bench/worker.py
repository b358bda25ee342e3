"""Runs functions and objects in a separate process, which can import another build of Lithe."""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# In a worker process, the objects that Worker.create constructed.
OBJECTS: list[object] = []


def select_package_directory(package_directory: Path | None) -> None:
    if package_directory:
        sys.path.insert(0, str(package_directory))


def register_object(construct: Callable[[], object]) -> int:
    OBJECTS.append(construct())
    return len(OBJECTS) - 1


def call_method(index: int, method_name: str, *arguments: object) -> object:
    return getattr(OBJECTS[index], method_name)(*arguments)


class Worker(ProcessPoolExecutor):
    """One new interpreter, which searches `package_directory` first for imports."""

    def __init__(self, package_directory: Path | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        super().__init__(1, context, select_package_directory, (package_directory,))

    def call(
        self,
        function: Callable[Parameters, Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Result:
        return self.submit(function, *arguments, **keywords).result()

    def create(self, construct: Callable[[], Result]) -> Result:
        """Returns a proxy for the methods of the object that `construct` creates in the worker."""
        return cast(Result, Proxy(self, self.call(register_object, construct)))


class Proxy:
    def __init__(self, worker: Worker, index: int) -> None:
        self.worker, self.index = worker, index

    def __getattr__(self, method_name: str) -> Any:
        return partial(self.worker.call, call_method, self.index, method_name)
