"""Input that exceeds a limit is rejected in bounded memory and time. Out of memory is an error."""

import io
import resource
import struct
import subprocess

import numpy as np
import onnx
import pytest

import onnx_text

MEGABYTE = 1 << 20


def limit_resources(memory_bytes):
    def apply():
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return apply


def make_nested_graphs(depth):
    """Serialized by hand, since protobuf's own parser would reject it."""

    def encode_field(number, data):
        size, length = len(data), bytearray()
        while size:
            size, low = divmod(size, 128)
            length.append(low + 128 * (size > 0))
        return bytes([number << 3 | 2, *(length or [0])]) + data

    graph = b""
    for _ in range(depth):
        attribute = encode_field(1, b"then_branch") + encode_field(6, graph)
        graph = encode_field(1, encode_field(4, b"If") + encode_field(5, attribute))
    return onnx_text.make_identity("float").SerializeToString() + encode_field(7, graph)


def make_doubling_functions(depth):
    header = '<domain: "my", opset_import: ["": 21, "my": 1]>'
    bodies = [f"a = my.F{k + 1}(x) y = my.F{k + 1}(a)" for k in range(depth)] + ["y = Neg(x)"]
    model = onnx_text.parse_graph("(float x) => (float y) { y = my.F0(x) }")
    for k, body in enumerate(bodies):
        model.functions.append(onnx.parser.parse_function(f"{header} F{k} (x) => (y) {{ {body} }}"))
    return model.SerializeToString()


MODELS = {
    "expressions.lir": (b"entry main() -> int64[] { " + b"(" * 1_000_000, "nested more than 256"),
    "graphs.onnx": (make_nested_graphs(65), "nesting depth exceeds 64"),
    "many graphs.onnx": (make_nested_graphs(5000), "nests graphs more than 64 deep"),
    "rank.onnx": (onnx_text.make_identity(f"float{[1] * 33}").SerializeToString(), "rank"),
    "list.lir": (
        b"entry main(x: float32[2], s: int64[65536]) -> float32[?] { Reshape(x, s) }",
        "at most 64",
    ),
    "nodes.onnx": (make_doubling_functions(50), "more than 2000000 nodes"),
    "calls.lir": (b"entry main() -> int64[] { main() + 1 }", "call depth"),
    "size.lir": (b"entry main() -> float32[?] { arange(1e12) }", "out of memory"),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_exceeding_limit_is_rejected(cli, tmp_path, name):
    contents, cause = MODELS[name]
    (tmp_path / name).write_bytes(contents)
    options = {"cwd": tmp_path, "status": 1, "preexec_fn": limit_resources(512 * MEGABYTE)}
    assert cause in cli("run", name, "--threads", "2", **options).stderr.replace(name, "")


def test_archive_with_overstated_size_is_rejected(cli, affine, tmp_path):
    np.savez_compressed(archive := io.BytesIO(), x=np.zeros((1, 3), "f"))
    data = bytearray(archive.getvalue())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 4_000_000_000)
    (tmp_path / "in.npz").write_bytes(data)
    call = ["run", affine, "--inputs", tmp_path / "in.npz", "--threads", "1"]
    assert "corrupted" in cli(*call, status=1, preexec_fn=limit_resources(64 * MEGABYTE)).stderr


@pytest.mark.slow
def test_allocation_failure_is_an_error_in_every_stage(build_dir, repository, tmp_path):
    """Increasing limits fail in the libraries, the compiler, LLVM, the writer and then the run."""
    call = [build_dir / "bin/lithe", "run", repository / "docs/examples/attention.lir"]
    call += ["--input", "ids=random:20000x2", "--threads", "2"]
    failure_count = 0
    for memory_bytes in range(2 * MEGABYTE, 1000 * MEGABYTE, MEGABYTE // 2):
        result = subprocess.run(call, capture_output=True, preexec_fn=limit_resources(memory_bytes))
        if result.returncode == 0:
            break
        assert (result.returncode, result.stderr[:7]) == (1, b"lithe: "), result.stderr
        failure_count += 1
    assert failure_count > 10
    assert result.returncode == 0
