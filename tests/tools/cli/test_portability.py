"""One artifact on other CPUs, which qemu-user emulates."""

import json
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

import onnx_text

pytestmark = pytest.mark.slow

# Each kind of kernel: convolution, depthwise, integer and float matmul, attention, loop nests.
GRAPH = """(float[n, 3, h, w] image) => (float[n, t, 20] y, int32[n, t, 20] counts) {
  stem = Conv<pads = [1, 1, 1, 1]>(image, stem_weights)
  active = Relu(stem)
  depthwise = Conv<pads = [1, 1, 1, 1], group = 20>(active, depthwise_weights)
  shape = Constant<value_ints = [0, 20, -1]>()
  keys = Reshape(depthwise, shape)
  tokens = Transpose<perm = [0, 2, 1]>(keys)
  queries = MatMul(tokens, projection)
  scores = MatMul(queries, keys)
  attention = Softmax(scores)
  mixed = MatMul(attention, tokens)
  curved = Erf(mixed)
  y = LayerNormalization(curved, gain)
  zero = Constant<value_float = 0.0>()
  positive = Greater(tokens, zero)
  bits = Cast<to = 2>(positive)
  counts = MatMulInteger(bits, integers)
}"""


@pytest.fixture(scope="module")
def case(build, tmp_path_factory):
    """The model, its input arguments, and the arguments that compare it with ONNX Runtime."""
    random, directory = np.random.default_rng(0), tmp_path_factory.mktemp("portability")
    model = onnx_text.parse_graph(GRAPH)
    shapes = {"stem_weights": (20, 3, 3, 3), "depthwise_weights": (20, 1, 3, 3)}
    shapes |= {"projection": (20, 20), "gain": (20,)}
    weights = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}
    weights["integers"] = random.integers(-128, 128, (20, 20), np.int8)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    image = random.normal(size=(2, 3, 5, 7)).astype("f")
    y, counts = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image})
    np.savez(directory / "in.npz", image=image)
    np.savez(directory / "out.npz", y=y, counts=counts)
    return model, ["--inputs", directory / "in.npz"], ["--expected", directory / "out.npz"]


@pytest.fixture(scope="module")
def default_artifact(build, case):
    return build(case[0])


def emulate(emulator, *call, status=0):
    result = subprocess.run([*emulator, *call], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def assert_runs(emulator, artifact, case, target):
    _, inputs, expected = case
    assert emulate(emulator, "run", artifact, *inputs, *expected).stdout.count("matches") == 2
    report = emulate(emulator, "bench", artifact, *inputs, "--runs", "1", "--json").stdout
    assert json.loads(report)["target"] == target


@pytest.fixture
def x86(build_dir):
    return lambda cpu: ["qemu-x86_64", "-cpu", cpu, build_dir / "bin" / "lithe"]


@pytest.mark.parametrize(
    ("cpu", "target"),
    [("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3"), ("Haswell,-xsave", "x86-64-v2")],
)
def test_older_x86_selects_best_supported_target(x86, default_artifact, case, cpu, target):
    assert_runs(x86(cpu), default_artifact, case, target)


def test_host_output_matches_onnxruntime(cli, default_artifact, case):
    assert cli("run", default_artifact, *case[1], *case[2]).stdout.count("matches") == 2


def test_avx512_schedule_lowered_to_avx2(x86, build_dir, default_artifact, case, tmp_path):
    model, artifact = default_artifact.with_suffix(".onnx"), tmp_path / "lowered.lithe"
    subprocess.run([build_dir / "tests" / "compile_lowered", model, artifact], check=True)
    assert_runs(x86("Haswell"), artifact, case, "x86-64-v3")


def test_cpu_without_supported_target_is_an_error(x86, build, default_artifact, case):
    error = emulate(x86("core2duo"), "run", default_artifact, *case[1], status=1).stderr
    assert "this CPU can't run" in error
    artifact = build(onnx_text.parse_graph(onnx_text.AFFINE), "--target", "x86-64-v4,aarch64")
    assert "--target x86-64-v2" in emulate(x86("Nehalem"), "run", artifact, status=1).stderr


def test_runtime_uses_only_baseline_instructions(x86, default_artifact):
    assert "intact" in emulate(x86("Opteron_G1"), "verify", default_artifact).stdout


def test_dot_product_targets_are_emitted_only_for_int8_matmul(cli, build, default_artifact, case):
    def get_targets(artifact):
        return [
            target["name"]
            for target in json.loads(cli("inspect", artifact, "--json").stdout)["targets"]
        ]

    levels = ["x86-64-v4", "x86-64-v3", "x86-64-v2"]
    assert get_targets(build(onnx_text.parse_graph(onnx_text.AFFINE))) == levels
    assert set(get_targets(default_artifact)) == {*levels, "x86-64-v4-vnni", "x86-64-v3-vnni"}
    assert get_targets(build(case[0], "--target", "aarch64,aarch64-dot")) == [
        "aarch64-dot",
        "aarch64",
    ]


@pytest.mark.full
def test_aarch64(build, build_dir, repository, case):
    directory = build_dir / "aarch64"
    subprocess.run([repository / "tools/cross_aarch64.sh", directory], check=True)
    artifact = build(case[0], "--target", "x86-64-v3,aarch64,aarch64-dot")
    for cpu, target in ("cortex-a53", "aarch64"), ("neoverse-n1", "aarch64-dot"):
        emulator = ["qemu-aarch64", "-cpu", cpu, "-L", directory / "sysroot"]
        assert_runs([*emulator, directory / "bin" / "lithe"], artifact, case, target)
