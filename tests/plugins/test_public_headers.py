"""The public headers compile on their own in the oldest standards that users may choose."""

import subprocess

import pytest

INCLUDE_DIRECTORIES = ["schema/include", "vm/include"]


@pytest.mark.parametrize(
    ("compiler", "language", "standard", "patterns", "example"),
    [
        ("cc", "c", "c11", ["*.h"], "scale.c"),
        pytest.param("c++", "c++", "c++20", ["*.h", "*.hpp"], "above.cc", marks=pytest.mark.slow),
    ],
)
def test_headers_compile_without_warnings(
    repository, compiler, language, standard, patterns, example
):
    directories = [repository / name for name in INCLUDE_DIRECTORIES]
    headers = [path for d in directories for p in patterns for path in (d / "lithe").glob(p)]
    assert len(headers) == 2 * len(patterns)
    command = [compiler, f"-std={standard}", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    command += ["-fsyntax-only", "-x", language, *(f"-I{path}" for path in directories)]
    for header in headers:
        source = f"#include <lithe/{header.name}>\n"
        subprocess.run([*command, "-"], input=source, text=True, check=True)
    # The example instantiates the templates and expands the macros.
    subprocess.run([*command, repository / "plugins/example" / example], check=True)
