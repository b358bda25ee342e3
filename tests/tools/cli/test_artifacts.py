"""Artifacts through the command: trust, corruption, repacking, size and the documented format."""

import ctypes
import ctypes.util
import json
import os
import re
import shutil
import struct
import subprocess
from hashlib import sha256

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnx_text

INPUTS = ["--input", "x=[[1, 2, 3]]", "--input", "bias=[10, 20, 30]"]
RESULT = "[[12, 24, 36]]"


def make_matmul_model(weights):
    rows, columns = weights.shape
    graph = f"(float[n, {rows}] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}"
    model = onnx_text.parse_graph(graph)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model


def sample_normal(*shape):
    return np.random.default_rng(0).normal(0, 0.05, shape).astype(np.float32)


@pytest.fixture
def other_user(cli, tmp_path):
    """Runs the command with another user's configuration directory."""

    def run(*arguments, status=0, **variables):
        environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path / "other_user")} | variables
        return cli(*arguments, status=status, env=environment)

    return run


def test_untrusted_signer_error_contains_working_trust_command(cli, other_user, affine):
    key = cli("key").stdout.strip()
    trust_command = re.search(
        r"lithe (trust \S+)", other_user("run", affine, *INPUTS, status=1).stderr
    )[1]
    assert RESULT in other_user("run", affine, *INPUTS, "--trust", key).stdout
    assert RESULT in other_user("run", affine, *INPUTS, "--trust", "any").stdout
    assert RESULT in cli("run", affine, *INPUTS, env={"LITHE_TRUST": key}).stdout  # and no home
    other_user(*trust_command.split())
    assert other_user("trust").stdout == key + "\n"
    assert RESULT in other_user("run", affine, *INPUTS).stdout
    other_user("trust", "--remove", key)
    other_user("run", affine, *INPUTS, status=1)


def test_signing_key_from_file_or_environment(cli, affine, tmp_path):
    key_file, model = tmp_path / "ci.key", affine.with_suffix(".onnx")
    key = cli("key", "--new", key_file).stdout.strip()
    assert key_file.stat().st_mode & 0o077 == 0
    assert "never replaced" in cli("key", "--new", key_file, status=1).stderr
    call = ["compile", model, "--target", "host", "-o"]
    assert "LITHE_SIGNING_KEY" in cli(*call, tmp_path / "a", env={}, status=1).stderr
    cli(*call, tmp_path / "a", "--key", key_file, env={})
    cli(*call, tmp_path / "b", env={"LITHE_SIGNING_KEY": key_file.read_text()})
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert "have not trusted" in cli("verify", tmp_path / "a", "--signer", key).stdout
    assert f"expected {key}" in cli("verify", affine, "--signer", key, status=1).stderr


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("compile SOURCE -o m.lithe --key KEY", 1),
        ("compile SOURCE -o m.lithe --key=KEY", 1),
        ("compile SOURCE -o m.lithe KEY", 2),
        ("compile SOURCE -o m.lithe --target KEY", 2),
        ("compile KEY -o m.lithe", 1),
        ("repack ARTIFACT -o m.lithe --key KEY", 1),
        ("run ARTIFACT --trust KEY", 1),
        ("run ARTIFACT --input KEY", 1),
        ("run ARTIFACT --threads KEY", 2),
        ("verify ARTIFACT --signer KEY", 1),
        ("key --key KEY", 1),
        ("key --new KEY,KEY,KEY,KEY", 1),
        ("trust KEY", 1),
        ("plugins --plugin-path KEY", 0),
        ("KEY", 2),
    ],
)
def test_output_does_not_contain_private_key(cli, affine, tmp_path, call, status):
    digits = "5ec2e7" * 10 + "abcd"
    paths = {"SOURCE": affine.with_suffix(".onnx"), "ARTIFACT": affine}
    words = [paths.get(w) or w.replace("KEY", f"ed25519-private:{digits}") for w in call.split()]
    result = cli(*words, cwd=tmp_path, status=status)
    assert digits[:12] not in result.stdout + result.stderr


def test_kernels_are_loaded_only_by_trusted_run(other_user, affine):
    def opens_kernels(*arguments, status=0):
        log = other_user(*arguments, status=status, LD_DEBUG="files").stderr
        return "dynamically loaded" in log

    assert opens_kernels("run", affine, *INPUTS, "--trust", "any")
    assert not opens_kernels("run", affine, *INPUTS, status=1)
    assert not opens_kernels("inspect", affine, "--bytecode")
    assert not opens_kernels("verify", affine)


def test_repack_signs_only_trusted_artifacts(cli, other_user, affine, tmp_path):
    output = tmp_path / "m.lithe"
    other_user("repack", affine, "-o", output, status=1)
    assert not output.exists()
    assert "unsigned" in other_user("repack", affine, "-o", output, "--trust", "any").stderr
    assert "is not signed" in other_user("run", output, *INPUTS, status=1).stderr
    other_user("repack", affine, "-o", output, "--trust", cli("key").stdout.strip())
    assert RESULT in other_user("run", output, *INPUTS).stdout


def test_repack_output_equals_compile_output(cli, build, tmp_path):
    model, path = make_matmul_model(sample_normal(300, 500)), tmp_path / "m.lithe"
    small, mapped = (build(model, "--target", "host", "--compress", c) for c in ("zstd", "none"))
    cli("repack", small, "-o", path, "--compress", "none")
    assert path.read_bytes() == mapped.read_bytes()
    cli("repack", path, "-o", path)
    assert path.read_bytes() == small.read_bytes()

    cli("run", small, "-i", "random:2x300", "-o", tmp_path / "y.npy")
    cli("run", mapped, "-i", "random:2x300", "--expect", tmp_path / "y.npy", "--tolerance", 0)


def test_external_kernels_are_discovered_and_rejected_if_stale(cli, build, tmp_path):
    options = ["--target", "host", "--kernels", "external"]
    artifact = build(onnx_text.parse_graph(onnx_text.AFFINE), *options)
    (kernels,) = artifact.parent.glob("*.kernels.so")
    moved = kernels.rename(tmp_path / kernels.name)
    assert "kernels" in cli("run", artifact, *INPUTS, status=1).stderr
    assert RESULT in cli("run", artifact, *INPUTS, "--plugin-path", tmp_path).stdout
    shutil.copy(
        build(make_matmul_model(sample_normal(3, 3)), *options).with_name(kernels.name), moved
    )
    assert "stale" in cli("run", artifact, *INPUTS, "--plugin-path", tmp_path, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_flipped_bytes_and_truncation(cli, build, tmp_path, full, compression):
    original = build(
        make_matmul_model(sample_normal(64, 100)), "--compress", compression
    ).read_bytes()
    path = tmp_path / "m.lithe"
    calls = [["verify"], ["run", "-i", "ones:1x64"], ["run", "-i", "ones:1x64", "--trust", "any"]]
    offsets = [
        0,
        8,
        12,
        100,
        191,
        *np.linspace(192, len(original) - 1, 2000 if full else 60, dtype=int),
    ]
    for index, offset in enumerate(offsets):
        call = calls[index % len(calls)]
        path.write_bytes(
            original[:offset] + bytes([original[offset] ^ 0x10]) + original[offset + 1 :]
        )
        expected = "needs a Lithe that reads format version" if offset == 8 else "corrupted"
        assert expected in cli(*call, path, status=1).stderr
        path.write_bytes(original[:offset])
        assert ("truncated" if offset else "empty") in cli(*call, path, status=1).stderr


@pytest.mark.parametrize(
    ("precision", "limit"), [(np.float32, 0.85), (np.float16, 0.45), (ml_dtypes.bfloat16, 0.35)]
)
def test_compression_ratio(build, precision, limit):
    artifact = build(
        make_matmul_model(sample_normal(2000, 2000).astype(precision).astype(np.float32))
    )
    assert artifact.stat().st_size <= limit * artifact.with_suffix(".onnx").stat().st_size


def load_library_function(library, name, result):
    function = getattr(ctypes.CDLL(ctypes.util.find_library(library)), name)
    function.restype = result
    return function


def test_reader_written_from_format_documentation(build, repository, tmp_path):
    page = {"sha256": sha256}
    exec(re.search("```py\n(.*?)```", (repository / "docs/format.md").read_text(), re.S)[1], page)
    xxh3 = load_library_function("xxhash", "XXH3_64bits", ctypes.c_uint64)
    verify = load_library_function("hogweed", "nettle_ed25519_sha512_verify", ctypes.c_int)

    def check_hashes(data, checksum, digest=None):
        assert xxh3(data, ctypes.c_size_t(len(data))) == checksum
        assert digest is None or page["digest"](data) == bytes(digest)
        return data

    def decompress_zstd(frame):
        return subprocess.run(["zstd", "-d"], input=frame, capture_output=True, check=True).stdout

    def decode(chunk, stored):
        if chunk["codec"] in ("Raw", "Zstd"):
            return stored if chunk["codec"] == "Raw" else decompress_zstd(stored)
        width = int(chunk["codec"][-1])
        count, start, planes = chunk["decoded_bytes"] // width, 4 * width, []
        for size in struct.unpack_from(f"<{width}I", stored):
            plane = stored[start : start + size]
            planes.append(
                np.frombuffer(plane if size == count else decompress_zstd(plane), np.uint8)
            )
            start += size
        words = np.stack(planes, axis=1).view("<u2")
        words[:, -1] = words[:, -1] >> 1 | words[:, -1] << 15
        return words.tobytes()

    def read_segment(segment):
        start, decoded = segment["file_offset"], b""
        for chunk in segment["chunks"]:
            stored = file[start : start + chunk["stored_bytes"]]
            decoded += decode(chunk, check_hashes(stored, chunk["checksum"], chunk["digest"]))
            start += len(stored)
        return decoded

    table = sample_normal(1000, 200)
    model = onnx_text.parse_graph("(int64[n] x) => (float[n, 200] y) { y = Gather(table, x) }")
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    file = build(model, "--target", "aarch64").read_bytes()

    magic, _, compressed, offset, size, _, checksum, digest = struct.unpack_from("<8s2I4Q32s", file)
    assert (magic, compressed, offset + size) == (b"\x89LITHE\r\n", 1, len(file))
    check_hashes(file[:184], int.from_bytes(file[184:192], "little"))
    assert verify(file[88:120], ctypes.c_size_t(120), file[:120], file[120:184]) == 1
    (tmp_path / "program.bin").write_bytes(
        decompress_zstd(check_hashes(file[offset:], checksum, digest))
    )
    schema = repository / "schema/program.fbs"
    flatc = ["flatc", "--json", "--strict-json", "--defaults-json", schema, "--", "program.bin"]
    subprocess.run(flatc, cwd=tmp_path, check=True)
    program = json.loads((tmp_path / "program.json").read_text())

    assert program["entries"][0]["inputs"][0]["name"] == "x"
    assert read_segment(program["kernel_libraries"][0]["image"]).startswith(b"\x7fELF")
    (tensor,) = (
        constant
        for constant in program["constants"]
        if np.prod(constant.get("shape", 1)) == table.size
    )
    assert read_segment(program["weights"])[tensor["offset"] :][: table.nbytes] == table.tobytes()


@pytest.mark.full
def test_model_larger_than_4_gb(cli, build_dir, tmp_path):
    size, layers = 8192, 17
    body = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(layers))
    model = onnx_text.parse_graph(
        f"(float[1, {size}] x0) => (float[1, {size}] x{layers}) {{ {body} }}"
    )
    weights, value = sample_normal(size, size) / np.float32(4.5), sample_normal(1, size)
    np.save(tmp_path / "x.npy", value)
    with (tmp_path / "weights").open("wb") as file:
        for i in range(layers):
            tensor = model.graph.initializer.add(name=f"w{i}", dims=[size, size], data_type=1)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            entries = {"location": "weights", "offset": file.tell(), "length": weights.nbytes}
            for key, text in entries.items():
                tensor.external_data.add(key=key, value=str(text))
            weights = np.roll(weights, 1, axis=0)
            weights.tofile(file)
            value = value @ weights
        model_bytes = file.tell()
    assert model_bytes > 2**32
    np.save(tmp_path / "y.npy", value)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())

    call = [build_dir / "bin" / "lithe", "compile", tmp_path / "m.onnx", "-o", tmp_path / "m.lithe"]
    _, status, usage = os.wait4(os.posix_spawn(call[0], call, os.environ), 0)
    assert status == 0
    assert usage.ru_maxrss * 1024 <= 1.5 * model_bytes
    (tmp_path / "weights").unlink()

    run = ["run", "m.lithe", "--input", "x.npy", "--expect", "y.npy"]
    cli(*run, cwd=tmp_path)
    cli("repack", "m.lithe", "-o", "m.lithe", "--compress", "none", cwd=tmp_path)
    assert (tmp_path / "m.lithe").stat().st_size > 2**32
    cli(*run, cwd=tmp_path)
    (tmp_path / "m.lithe").unlink()
