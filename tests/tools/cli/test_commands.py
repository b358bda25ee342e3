"""What each subcommand prints, writes and rejects."""

import json
import os
import pty
import re
import resource
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import onnx_text

COMMANDS = [
    "compile",
    "run",
    "inspect",
    "verify",
    "repack",
    "bench",
    "profile",
    "plugins",
    "key",
    "trust",
]
INPUTS = ["--input", "x=[[1, 2, 3]]", "--input", "bias=[10, 20, 30]"]


def get_single_error(result):
    assert result.stdout == ""
    assert result.stderr.startswith("lithe: ")
    assert result.stderr.count("lithe: ") == 1
    return result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(cli, command):
    assert command in cli("--help").stdout
    assert f"Examples:\n  lithe {command}" in cli(command, "--help").stdout


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "Usage"),
        ("compil", "compil"),
        ("compile m.onnx", "--output is required"),
        ("compile m.onnx -o m --target avx9", "x86-64-v3"),
        ("compile m.onnx -o m --compress gzip", "zstd or none"),
        ("compile m.onnx -o m --shape x=1,3", "shape is '1,3', expected"),
        ("compile m.onnx -o m --precision medium", "'medium', expected highest or high"),
        ("compile m.onnx -o m -o n", "--output"),
        ("run a b", "not expected: b"),
        ("run m --threads -1", "--threads"),
        ("bench m --runs 0", "--runs"),
        ("trust --remove", "requires"),
    ],
)
def test_usage_error_has_status_2(cli, call, message):
    assert message in cli(*call.split(), status=2).stderr


def test_run_does_not_load_compiler_libraries(cli, affine):
    loaded = cli("run", affine, *INPUTS, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "libzstd" in loaded
    assert not re.search("LLVM|protobuf|lithe_compiler", loaded)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (None, "No such file"),
        (lambda model: b"", "empty"),
        (lambda model: model[: len(model) // 2], "truncated"),
        (lambda model: b"<!DOCTYPE html><title>Not found</title>", "ONNX"),
    ],
    ids=["missing", "empty", "truncated", "html"],
)
def test_invalid_model_leaves_output_unchanged(cli, affine, tmp_path, corrupt, message):
    if corrupt:
        (tmp_path / "bad.onnx").write_bytes(corrupt(affine.with_suffix(".onnx").read_bytes()))
    (tmp_path / "out.lithe").write_text("old")
    error = get_single_error(cli("compile", "bad.onnx", "-o", "out.lithe", cwd=tmp_path, status=1))
    assert message in error
    assert "bad.onnx" in error
    assert (tmp_path / "out.lithe").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} <= {"bad.onnx", "out.lithe"}


def test_unsupported_operators_are_listed_together(cli, tmp_path):
    graph = "(float[n] x) => (float[n] y) { a = Frobnicate(x) b = Abs(a) y = Twiddle(b) }"
    onnx.save(onnx_text.parse_graph(graph), tmp_path / "m.onnx")
    error = get_single_error(cli("compile", "m.onnx", "-o", "m.lithe", cwd=tmp_path, status=1))
    assert "Frobnicate" in error
    assert "Twiddle" in error


def test_invalid_output_paths_are_rejected(cli, affine, tmp_path):
    model = affine.with_suffix(".onnx")
    for call, message in [
        (["compile", model, "-o", model], "the model itself"),
        (["run", affine, *INPUTS, "-o", affine], "the model itself"),
        (["compile", model, "-o", tmp_path], "not a regular file"),
        (["compile", model, "-o", tmp_path / "no" / "m.lithe"], "No such file"),
        (["compile", affine, "-o", tmp_path / "m.lithe"], "already a compiled artifact"),
        (["run", affine, *INPUTS, "-o", tmp_path / "y.npy"], "write a .npz"),
    ]:
        assert message in get_single_error(cli(*call, status=1))


def test_write_failure_leaves_output_unchanged(cli, affine, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    output = tmp_path / "out"
    output.write_text("old")
    result = cli("repack", affine, "-o", output, status=1, preexec_fn=limit_file_size)
    assert "cannot write" in get_single_error(result)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(output, "old")]


def test_progress_is_printed_only_to_terminal(cli, build_dir, affine, tmp_path):
    call = ["compile", affine.with_suffix(".onnx"), "-o", tmp_path / "m.lithe", "--target", "host"]
    assert cli(*call).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([build_dir / "bin" / "lithe", *call], stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert re.search(r"\[#+ *\] \w+.*\r\x1b\[KWrote ", shown, re.DOTALL)
    assert (tmp_path / "m.lithe").read_bytes() == affine.read_bytes()


def test_fixed_shape_is_enforced(cli, build):
    artifact = build(
        onnx_text.parse_graph(onnx_text.AFFINE), "--target", "host", "--shape", "x=2x3"
    )
    assert "float32[2, 3]" in get_single_error(cli("run", artifact, *INPUTS, status=1))


@pytest.mark.parametrize("option", [("--precision", "high"), ("--shape", "x=1x3")])
def test_compile_option_is_rejected_for_artifact(cli, affine, option):
    assert f"{option[0]} does not apply" in cli("run", affine, *INPUTS, *option, status=1).stderr


def test_print_after_and_disable_pass(cli, affine, tmp_path):
    call = ["compile", affine.with_suffix(".onnx"), "-o", tmp_path / "m.lithe", "--target", "host"]
    assert "entry main" in cli(*call, "--print-after", "import", "--disable-pass", "layout").stdout
    assert "[[12, 24, 36]]" in cli("run", tmp_path / "m.lithe", *INPUTS).stdout
    assert "nonexistent" in cli(*call, "--disable-pass", "nonexistent", status=1).stderr


def test_run_prints_summary(cli, affine):
    expected = "sum: float32[1, 3]\n  [[12, 24, 36]]\ndoubled: float32[1, 3]\n  [[2, 4, 6]]\n"
    assert cli("run", affine, *INPUTS).stdout == expected
    large = cli("run", affine, "-i", "x=ones:100x3", "-i", "bias=[0, 1, 5]").stdout
    assert "2, 3, 7, 2, ..., 7, 2, 3, 7\n  min 2, mean 4, max 7\n" in large


def test_source_model_runs_without_home_directory_or_key(cli, affine):
    result = cli("run", affine.with_suffix(".onnx"), *INPUTS, env={})
    assert "[[12, 24, 36]]" in result.stdout


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"z": np.ones((1, 3), "f")}, ["no input 'z'", "x: float32[batch, 3]"]),
        ({}, ["no value for 'x'"]),
        ({"x": np.ones((1, 3), "d")}, ["'x'", "float64", "float32"]),
        ({"x": np.ones(3, "f")}, ["'x'", "[3]", "[batch, 3]"]),
        ({"x": np.ones((1, 4), "f")}, ["'x'", "[1, 4]", "[batch, 3]"]),
    ],
    ids=["name", "missing", "dtype", "rank", "size"],
)
def test_invalid_input_leaves_output_unchanged(cli, affine, tmp_path, inputs, words):
    np.savez(tmp_path / "in.npz", bias=np.ones(3, "f"), **inputs)
    (tmp_path / "out.npz").write_text("old")
    result = cli("run", affine, "--inputs", "in.npz", "-o", "out.npz", cwd=tmp_path, status=1)
    assert [word for word in words if word not in get_single_error(result)] == []
    assert (tmp_path / "out.npz").read_text() == "old"


def test_expected_outputs(cli, affine, tmp_path):
    def check(*arguments, status):
        return cli("run", affine, *INPUTS, *arguments, status=status)

    check("-o", tmp_path / "y.npz", status=0)
    assert check("--expected", tmp_path / "y.npz", status=0).stdout.count("matches") == 2
    check("--expect", "sum=[[12.003, 24, 36]]", status=0)
    error = check("--expect", "sum=[[12, 24.004, 36]]", status=1).stderr
    assert "element [0, 1] is 24, expected 24.004" in error
    check("--expect", "sum=[[12, 24.004, 36]]", "--tolerance", "1e-3", status=0)
    check("--expect", 'sum=[[12, "nan", 36]]', "--tolerance", "1", status=1)
    assert "expected float32[3]" in check("--expect", "sum=[12, 24, 36]", status=1).stderr
    assert "no output 'total'" in check("--expect", "total=1", status=1).stderr
    np.savez(tmp_path / "none.npz")
    assert "no expected outputs" in check("--expected", tmp_path / "none.npz", status=1).stderr


def test_timeout_stops_run(cli, build):
    artifact = build(onnx_text.parse_graph(onnx_text.SPIN), "--target", "host")
    inputs = ["-i", f"trip_count={2**60}", "-i", "x=ones:4"]
    assert "timeout of 10 ms" in cli("run", artifact, *inputs, "--timeout", 0.01, status=1).stderr


def test_inspect(cli, build):
    model = onnx_text.parse_graph("""(float[batch, 9] x) => (float[batch, 2] y, int64[batch, 2] i) {
      k = Constant<value_ints = [2]>()
      negated = Neg(x)
      y, i = TopK(negated, k)
    }""")
    helper.set_model_props(model, {"author": 'A "B"\n\x1b[2J'})
    artifact = build(model, "--target", "x86-64-v2,aarch64")
    report = json.loads(cli("inspect", artifact, "--json").stdout)
    port = {"name": "x", "type": "float32[batch, 9]", "dtype": "float32", "shape": ["batch", 9]}
    assert report["entries"][0]["inputs"] == [port]
    assert {target["name"] for target in report["targets"]} == {"x86-64-v2", "aarch64"}
    assert [(op["name"], op["built_in"]) for op in report["operators"]] == [("TopK", True)]
    assert (report["signer"], report["trusted"]) == (cli("key").stdout.strip(), True)
    assert report["metadata"]["author"] == 'A "B"\n\x1b[2J'
    assert sum(part["stored_bytes"] for part in report["parts"]) == artifact.stat().st_size

    text = cli("inspect", artifact, "--bytecode").stdout
    for part in ["x: float32[batch, 9]", "aarch64", "TopK", report["signer"], "weights", "ShapeOf"]:
        assert part in text
    assert 'author: A "B"\\x0a\\x1b[2J\n' in text


def test_bench(cli, affine):
    call = ["bench", affine, "-i", "x=ones:1000000x3", "-i", "bias=ones:3", "--runs", 5]
    report = json.loads(cli(*call, "--threads", 1, "--json").stdout)
    assert (report["runs"], report["threads"]) == (5, 1)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert report["loaded_bytes"] < 12e6 * 3 <= report["peak_bytes"]  # an input and two outputs
    assert re.search(r"load .*\nfirst run .*\nmedian .* over 5 runs", cli(*call).stdout)


def test_profile_counts_flops_and_writes_trace(cli, build, tmp_path):
    model = onnx_text.parse_graph(
        "(float[m, 64] a, float[64, 32] b) => (float[m, 32] y) { y = MatMul(a, b) }"
    )
    model.graph.node[0].name = 'the "matmul"'
    call = ["profile", build(model, "--target", "host"), "-i", "a=ones:48x64", "-i", "b=ones:64x32"]
    report = json.loads(cli(*call, "--runs", 3, "--json", "--trace", tmp_path / "t.json").stdout)
    matmul_kernel = max(report["kernels"], key=lambda kernel: kernel["flops"])
    assert 'the "matmul"' in matmul_kernel["nodes"]
    assert matmul_kernel["flops"] == pytest.approx(2 * 48 * 64 * 32, rel=0.05)
    assert min(report["peak_gflops"], report["peak_gbps"]) > 0

    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert {(event["ph"], event["name"]) for event in events} == {
        ("X", kernel["nodes"]) for kernel in report["kernels"]
    }
    assert re.search(r'GFLOP/s.*the "matmul".*limits', cli(*call, "--runs", 1).stdout, re.DOTALL)


def test_plugins_reports_why_file_was_skipped(cli, tmp_path):
    (tmp_path / "junk.so").write_text("junk")
    listing = cli("plugins", "--plugin-path", tmp_path, "--plugin-path", tmp_path / "no").stdout
    assert "TopK" in listing
    assert f"{tmp_path}\n  junk.so: skipped: " in listing
    assert "(no such directory)" in listing


@pytest.mark.slow
def test_documentation_examples_run(repository, build_dir, tmp_path):
    page = (repository / "docs/cli.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    directories = [str(build_dir / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": os.pathsep.join(directories)}}
    printed = subprocess.check_output(["bash", "-ec", script], text=True, **options)
    assert "[[2, 4, 6]]" in printed
    assert "y: matches" in printed
