"""The `lithe` command of a wheel. It is outside the package, whose import loads NumPy."""

import importlib.util
import os
import sys


def main() -> None:
    package = importlib.util.find_spec("lithe")
    assert package is not None
    assert package.origin is not None
    os.execv(os.path.join(os.path.dirname(package.origin), "bin", "lithe"), sys.argv)
