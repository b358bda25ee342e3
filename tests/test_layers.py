"""Each directory includes only what the tables of docs/architecture.md allow."""

import re

import pytest

BASE = {"schema", "core/base"}


def in_compiler(*names):
    return BASE | {f"core/compiler/{name}" for name in names}


ALLOWED_INCLUDES = {
    "schema": set(),
    "core/base": {"schema"},
    "core/plugin_host": BASE,
    "core/compiler/options.h": BASE,
    "core/compiler/ir": BASE,
    "core/compiler/target": in_compiler("ir"),
    "core/compiler/ops": in_compiler("ir", "options.h") | {"core/plugin_host"},
    "core/compiler/onnx": in_compiler("ir", "options.h", "ops"),
    "core/compiler/text": in_compiler("ir", "options.h", "ops"),
    "core/compiler/passes": in_compiler("ir", "options.h"),
    "core/compiler/lowering": in_compiler("ir", "options.h", "passes", "target"),
    "core/compiler/codegen": in_compiler("ir", "target"),
    "core/compiler/emit": in_compiler("ir", "target"),
    "serializer": BASE,
    "plugins": set(),
    "vm": BASE | {"core/plugin_host", "serializer", "plugins/standard"},
}
LIBRARY_USERS = {
    "llvm": "core/compiler/codegen",
    "lld": "core/compiler/codegen",
    "onnx": "core/compiler/onnx",
    "google/protobuf": "core/compiler/onnx",
    "boost": "core/plugin_host",
}


def is_within(path, parent):
    return path == parent or path.startswith(parent + "/")


def list_includes(root):
    """Each source file under `root`, with each header that it includes."""
    paths = [root] if root.is_file() else root.rglob("*")
    sources = [path for path in paths if path.suffix in (".c", ".cc", ".h")]
    assert sources
    for source in sources:
        for header in re.findall(r'^#include [<"](.+)[>"]', source.read_text(), re.MULTILINE):
            yield source, header


@pytest.mark.parametrize("layer", ALLOWED_INCLUDES)
def test_includes_stay_within_the_layers(repository, layer):
    for source, header in list_includes(repository / layer):
        if (repository / header).exists():
            allowed = ALLOWED_INCLUDES[layer] | {layer}
            assert any(is_within(header, parent) for parent in allowed), (source, header)
        for library, user in LIBRARY_USERS.items():
            assert layer == user or not is_within(header, library), (source, header)


def test_every_compiler_directory_is_a_layer(repository):
    directories = [path for path in (repository / "core/compiler").iterdir() if path.is_dir()]
    assert {f"core/compiler/{path.name}" for path in directories} <= set(ALLOWED_INCLUDES)


def test_only_the_pass_list_includes_the_compiler_header(repository):
    includes = list_includes(repository / "core/compiler")
    users = [source.name for source, header in includes if header == "core/compiler/compiler.h"]
    assert users == ["compiler.cc"]
