"""lithe.compile, lithe.load and Model."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import lithe
import lithe.backend
import onnx_text

FEED = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "bias": np.ones(3, np.float32)}
ENDLESS_FEED = {"trip_count": 2**62, "x": np.ones(64, np.float32)}


def assert_affine_result(model):
    results = model.run(FEED)
    assert list(results) == ["sum", "doubled"]
    np.testing.assert_array_equal(results["sum"], 2 * FEED["x"] + 1, strict=True)


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "affine.lithe"
    lithe.compile(onnx_text.parse_graph(onnx_text.AFFINE), path, target="host")
    return path


@pytest.fixture(scope="module")
def spin():
    return lithe.jit(onnx_text.parse_graph(onnx_text.SPIN))


def test_artifact_is_independent_of_source_type(artifact, tmp_path):
    contents = onnx_text.parse_graph(onnx_text.AFFINE).SerializeToString()
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(contents)
    for source in path, str(path), contents, memoryview(contents):
        lithe.compile(source, tmp_path / "again.lithe", target=["host"])
        assert (tmp_path / "again.lithe").read_bytes() == artifact.read_bytes()


def test_load_from_path_or_memory(artifact):
    for source in artifact, str(artifact), artifact.read_bytes(), bytearray(artifact.read_bytes()):
        assert_affine_result(lithe.load(source))


def test_signature_and_properties(artifact):
    model = lithe.load(artifact, threads=1)
    x = model.inputs["x"]
    assert (x.kind, x.dtype, x.shape) == (lithe.Kind.TENSOR, "float32", ("batch", 3))
    assert (list(model.inputs), list(model.outputs)) == (["x", "bias"], ["sum", "doubled"])
    assert model.threads == 1
    assert model.signer.startswith("ed25519:")
    assert "float32[batch, 3]" in repr(model)


def test_fixed_shapes_and_progress(tmp_path):
    stages, path = [], tmp_path / "m.lithe"
    source = onnx_text.parse_graph(onnx_text.AFFINE)
    lithe.compile(source, path, shapes={"x": [2, 3]}, progress=lambda *step: stages.append(step))
    assert lithe.load(path).inputs["x"].shape == (2, 3)
    assert stages
    assert all(done <= total for _, done, total in stages)


def test_exception_in_progress_callback_stops_compilation(tmp_path):
    def interrupt(*step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lithe.compile(
            onnx_text.parse_graph(onnx_text.AFFINE), tmp_path / "m.lithe", progress=interrupt
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("corruption", ["missing", "empty", "truncated", "text"])
def test_invalid_file_is_named_and_output_is_unchanged(tmp_path, corruption):
    source, output = tmp_path / "bad.onnx", tmp_path / "old.lithe"
    original = onnx_text.parse_graph(onnx_text.AFFINE).SerializeToString()
    if corruption != "missing":
        source.write_bytes(
            {"empty": b"", "truncated": original[:50], "text": b"hello\n"}[corruption]
        )
    output.write_bytes(b"old")
    for use in lambda p: lithe.compile(p, output), lithe.jit, lithe.InferenceSession, lithe.load:
        with pytest.raises(lithe.Error, match=r"bad\.onnx"):
            use(source)
    assert output.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "z80"}, "z80"),
        ({"precision": "medium"}, "'medium', expected highest or high"),
        ({"precision": None}, "precision"),
        ({"compress": "lz4"}, "lz4"),
        ({"kernels": "inside"}, "inside"),
        ({"shapes": {"nope": "1x3"}}, "nope"),
        ({"shapes": {"x": [-2, 3]}}, "-2"),
        ({"format": "tflite"}, "tflite"),
    ],
)
def test_invalid_option_is_named(tmp_path, options, message):
    with pytest.raises(lithe.Error, match=message):
        lithe.compile(onnx_text.parse_graph(onnx_text.AFFINE), tmp_path / "m.lithe", **options)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"x": FEED["x"]}, "input 'bias' is missing"),
        ({"X": FEED["x"], "bias": FEED["bias"]}, r"no input 'X'; the inputs are \['x', 'bias'\]"),
        (FEED | {"extra": 1}, "no input 'extra'"),
        (FEED | {"x": np.zeros(3, np.float32)}, "'x'"),
        (FEED | {"x": np.zeros((2, 4), np.float32)}, "'x'"),
        ([FEED["x"]], "must be a mapping"),
    ],
)
def test_invalid_input_is_named_and_model_remains_usable(artifact, feed, message):
    model = lithe.load(artifact)
    with pytest.raises(lithe.Error, match=message):
        model.run(feed)
    assert_affine_result(model)


def test_inputs_may_be_any_mapping(artifact, tmp_path):
    np.savez(tmp_path / "feed.npz", **FEED)
    with np.load(tmp_path / "feed.npz") as archive:
        for feed in archive, types.MappingProxyType(FEED):
            assert lithe.load(artifact).run(feed)["doubled"].sum() == 30


def test_only_compiling_loads_llvm(artifact):
    code = """
import sys, lithe
model = lithe.load(sys.argv[1])
model.run({"x": [[1, 2, 3]], "bias": [0, 0, 0]})
def loaded():
    return [name in open("/proc/self/maps").read() for name in ("liblithe_compiler", "protobuf")]
print(*loaded(), "LLVM" in open("/proc/self/maps").read())
lithe.jit(bytes.fromhex(sys.argv[2]))
print(*loaded())
"""
    source = onnx_text.parse_graph(onnx_text.AFFINE).SerializeToString().hex()
    assert run_python(code, artifact, source) == "False False False\nTrue True\n"


def test_another_thread_cancels_run(spin):
    running, stop = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(spin.run, ENDLESS_FEED, cancelled=lambda: running.set() or stop.is_set())
        running.wait()
        stop.set()
        assert isinstance(run.exception(), lithe.CancelledError)


def test_run_releases_gil(spin):
    with ThreadPoolExecutor(1) as pool:
        started = threading.Event()
        run = pool.submit(lambda: started.set() or spin.run(ENDLESS_FEED, timeout=1))
        started.wait()
        wakeup_count = 0
        while not run.done():
            wakeup_count += not threading.Event().wait(0.001)
    assert isinstance(run.exception(), lithe.CancelledError)
    assert wakeup_count > 3  # a held GIL would allow one before the run and one after


def test_sigint_stops_run(spin):
    code = """
import pickle, sys
model, feed = pickle.load(sys.stdin.buffer)
try:
    model.run(feed, cancelled=lambda: print("running", flush=True))
except KeyboardInterrupt:
    print("interrupted", model.run(feed | {"trip_count": 0})["y"].sum())
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe) as child:
        child.stdin.write(pickle.dumps((spin, ENDLESS_FEED)))
        child.stdin.flush()
        assert child.stdout.readline() == b"running\n"
        child.send_signal(signal.SIGINT)
        assert child.stdout.read().endswith(b"interrupted 64.0\n")


def test_signal_stops_run_without_callback(spin):
    code = """
import pickle, signal, sys
model, feed = pickle.loads(bytes.fromhex(sys.stdin.read()))
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    model.run(feed)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(code, input=pickle.dumps((spin, ENDLESS_FEED)).hex()) == "interrupted\n"


def test_memory_limit(artifact):
    model = lithe.load(artifact)
    with pytest.raises(lithe.OutOfMemoryError):
        model.run(FEED | {"x": np.zeros((100_000, 3), np.float32)}, memory_limit=1 << 20)
    assert_affine_result(model)


def test_concurrent_runs_of_one_model(spin):
    feeds = [
        {"trip_count": trip_count, "x": np.full(1000 + trip_count, 0.5, np.float32)}
        for trip_count in range(64)
    ]
    with ThreadPoolExecutor(8) as pool:
        for feed, result in zip(feeds, pool.map(spin.run, feeds), strict=True):
            np.testing.assert_array_equal(result["y"], spin.run(feed)["y"])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_runs_parent_model(artifact):
    model, large = lithe.load(artifact), FEED | {"x": np.ones((1 << 20, 3), np.float32)}

    def check():
        assert (model.run(large)["sum"] == 3).all()

    check()
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_pickle_preserves_model_and_trusted_keys(artifact, tmp_path):
    path = tmp_path / "copy.lithe"
    path.write_bytes(artifact.read_bytes())
    model = lithe.load(path, threads=1)
    path.unlink()
    code = """
import pickle, sys, lithe
try:
    lithe.load(sys.argv[1])
except lithe.Error:
    print("rejected")
model, feed = pickle.loads(bytes.fromhex(sys.stdin.read()))
print(model.signer, model.threads, model.run(feed)["doubled"].sum())
"""
    other_user = os.environ | {"XDG_CONFIG_HOME": str(tmp_path / "other_user")}
    output = run_python(code, artifact, input=pickle.dumps((model, FEED)).hex(), env=other_user)
    assert output == f"rejected\n{model.signer} 1 30.0\n"


@pytest.mark.parametrize("size_factor", [0, 1])
def test_overwritten_file_is_not_pickled(artifact, tmp_path, size_factor):
    path = tmp_path / "copy.lithe"
    path.write_bytes(artifact.read_bytes())
    model = lithe.load(path)
    path.write_bytes(bytes(size_factor * artifact.stat().st_size))
    with pytest.raises(lithe.Error, match="overwritten"):
        pickle.dumps(model)


def test_trust_option_accepts_other_signer(artifact, tmp_path, monkeypatch):
    signer = lithe.load(artifact).signer
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(lithe.Error, match=signer):
        lithe.load(artifact)
    for trust in signer, [signer], "any":
        assert_affine_result(lithe.load(artifact, trust=trust))
    assert_affine_result(lithe.jit(onnx_text.parse_graph(onnx_text.AFFINE)))
    assert not list(tmp_path.iterdir())


def test_loaded_models_use_no_file_descriptors(artifact):
    descriptor_count = len(os.listdir("/proc/self/fd"))
    models = [lithe.load(artifact) for _ in range(20)]
    assert len(os.listdir("/proc/self/fd")) == descriptor_count
    assert_affine_result(pickle.loads(pickle.dumps(models[0])))


@pytest.mark.parametrize(
    "function",
    [
        lithe.load,
        lithe.jit,
        lithe.InferenceSession,
        lambda key: lithe.load(b"artifact", trust=key),
        lambda key: lithe.compile(b"model", "missing/" + key),
        lambda key: lithe.compile(b"model", "m.lithe", key=key),
        lambda key: lithe.compile(b"model", "m.lithe", key=key.encode()),
        lambda key: lithe.compile(b"model", "m.lithe", key=[key]),
        lambda key: lithe.compile(b"model", "m.lithe", key=key * 5),
    ],
)
def test_traceback_does_not_contain_private_key(tmp_path, monkeypatch, function):
    monkeypatch.chdir(tmp_path)
    digits = "5ec2e7" * 10 + "abcd"
    with pytest.raises(lithe.Error) as raised:
        function(f"ed25519-private:{digits}\n")
    assert digits[:12] not in "".join(traceback.format_exception(raised.value))


def test_onnx_backend():
    prepared = lithe.backend.prepare(onnx_text.parse_graph(onnx_text.AFFINE))
    for inputs in FEED, list(FEED.values()):
        outputs = prepared.run(inputs)
        assert (outputs[0].sum(), outputs["doubled"].sum()) == (36, 30)
    (y,) = lithe.backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [FEED["x"]])
    np.testing.assert_array_equal(y, -FEED["x"], strict=True)
    assert lithe.backend.supports_device("CPU")
    assert not lithe.backend.supports_device("CUDA:0")
