"""lithe.InferenceSession, against ONNX Runtime's, and its compile cache."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest

import lithe
import onnx_text
from lithe import cache_key
from lithe.compiler import Settings

FEED = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "bias": np.ones(3, np.float32)}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "lithe" / "models"


def list_entries(cache):
    """Maps each cache entry to its modification time."""
    return {path: path.stat().st_mtime_ns for path in cache.glob("*.lithe")}


def make_scale_model(factor):
    model = onnx_text.parse_graph("(float[n, 300] x) => (float[n, 300] y) { y = Mul(x, w) }")
    weights = np.full(300, factor, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def run_scale_model(source):
    options = lithe.SessionOptions(cache_in_memory_model=True)
    (y,) = lithe.InferenceSession(source, options).run(None, {"x": np.ones((1, 300), np.float32)})
    return y[0, 0]


def test_session_interface_matches_onnxruntime(tmp_path):
    model = onnx_text.parse_graph(onnx_text.AFFINE)
    model.producer_name, model.domain, model.model_version = "maker", "example.org", 7
    model.doc_string, model.graph.doc_string = "about the model", "about the graph"
    onnx.helper.set_model_props(model, {"character": "a\nb", "ключ": ""})
    onnx.save(model, tmp_path / "m.onnx")

    def program(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [("CPUExecutionProvider", {})]
        session = ort.InferenceSession(tmp_path / "m.onnx", options, providers=providers)
        meta = session.get_modelmeta()
        fields = "producer_name graph_name domain description graph_description version"
        return (
            [(a.name, a.type, a.shape) for a in session.get_inputs() + session.get_outputs()],
            [getattr(meta, name) for name in [*fields.split(), "custom_metadata_map"]],
            [a.tolist() for a in session.run(None, FEED)],
            [a.tolist() for a in session.run(["doubled"], input_feed=FEED)],
            session.get_providers(),
            ort.get_device(),
        )

    assert program(lithe) == program(onnxruntime)


@pytest.mark.parametrize(
    "value_type",
    ["double[2, ?]", "string", "float8e4m3fn[n]", "seq(int64[n])", "optional(seq(float[n]))"],
)
def test_type_names_match_onnxruntime(value_type):
    source = onnx_text.make_identity(value_type).SerializeToString()
    actual, expected = (m.InferenceSession(source).get_inputs()[0] for m in (lithe, onnxruntime))
    assert (actual.type, actual.shape) == (expected.type, expected.shape)


def test_unavailable_provider_falls_back_with_warning():
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = lithe.InferenceSession(make_scale_model(2), providers=["CUDAExecutionProvider"])
    assert session.get_providers() == lithe.get_available_providers()


def test_duplicate_outputs_keep_their_indices():
    graph = """(float[n] x) => (float[n] a, float[n] a, float[n] b, float[n] a) {
      a = Neg(x)
      b = Add(x, x)
    }"""
    model, feed = onnx_text.parse_graph(graph), {"x": np.ones(1, np.float32)}

    def describe_session(module):
        session = module.InferenceSession(model.SerializeToString())
        results = [np.concatenate(session.run(names, feed)) for names in (None, ["b", "a", "b"])]
        return [port.name for port in session.get_outputs()], [r.tolist() for r in results]

    expected = (["a", "a", "b", "a"], [[-1, -1, 2, -1], [2, -1, 2]])
    assert describe_session(lithe) == describe_session(onnxruntime) == expected
    assert list(lithe.jit(model).run(feed).items()) == [("a", -1), ("b", 2)]
    outputs = lithe.backend.prepare(model).run(feed)
    assert (np.concatenate(outputs).tolist(), outputs["b"]) == ([-1, -1, 2, -1], 2)


def test_unknown_output_is_named():
    with pytest.raises(lithe.Error, match=r"no output 'z'.*'sum', 'doubled'"):
        lithe.InferenceSession(onnx_text.parse_graph(onnx_text.AFFINE)).run(["z"], FEED)


def test_terminate():
    session, options = (
        lithe.InferenceSession(onnx_text.parse_graph(onnx_text.SPIN)),
        lithe.RunOptions(),
    )
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(lithe.CancelledError):
        session.run(None, {"trip_count": 2**62, "x": [1.0]}, options)


@pytest.mark.parametrize("name", ["m.lithe", "M.LITHE"])
def test_artifact_session_bypasses_cache_and_pickles(tmp_path, cache, name):
    lithe.compile(onnx_text.parse_graph(onnx_text.AFFINE), tmp_path / name, target="host")
    session = pickle.loads(pickle.dumps(lithe.InferenceSession(tmp_path / name)))
    assert session.run(["sum"], FEED)[0].sum() == 36
    assert not cache.exists()


def test_in_memory_model_is_cached_only_on_request(tmp_path, cache):
    model = make_scale_model(2)
    contents = model.SerializeToString()
    with open(os.memfd_create("model"), "wb", buffering=0) as file:
        file.write(contents)
        memfd_path = f"/proc/self/fd/{file.fileno()}"
        for source in model, contents, bytearray(contents), memoryview(contents), memfd_path:
            assert lithe.InferenceSession(source).run(None, {"x": [[1] * 300]})[0][0, 0] == 2
    assert not list(tmp_path.iterdir())
    assert run_scale_model(contents) == 2
    assert len(list_entries(cache)) == 1


def test_cache_is_keyed_by_content(tmp_path, cache):
    onnx.save(make_scale_model(2), tmp_path / "m.onnx")
    assert run_scale_model(tmp_path / "m.onnx") == 2
    first = list_entries(cache)
    assert len(first) == 1
    assert run_scale_model(make_scale_model(2).SerializeToString()) == 2
    assert list_entries(cache) == first
    onnx.save(make_scale_model(3), tmp_path / "m.onnx")
    assert run_scale_model(tmp_path / "m.onnx") == 3


@pytest.mark.parametrize("location", ["weights.bin", "w" * 200])
def test_cache_key_includes_external_data(tmp_path, location):
    onnx.save(
        make_scale_model(2), tmp_path / "m.onnx", save_as_external_data=True, location=location
    )
    assert run_scale_model(tmp_path / "m.onnx") == 2
    np.full(300, 5, np.float32).tofile(tmp_path / location)
    assert run_scale_model(tmp_path / "m.onnx") == 5


@pytest.mark.parametrize("offset", range(-24, 4, 3))
def test_external_data_location_is_found_across_chunk_boundary(tmp_path, offset):
    location = b"\x0a\x08location\x12\x0bweights.bin"
    (tmp_path / "m.onnx").write_bytes(bytes(cache_key.CHUNK_BYTES + offset) + location)
    (tmp_path / "weights.bin").touch()
    key = cache_key.compute_cache_key(tmp_path / "m.onnx", Settings())
    assert tmp_path / "weights.bin" in key.file_versions


def test_model_modified_during_compilation_is_not_cached(tmp_path, monkeypatch):
    path, compile_bytes = tmp_path / "m.onnx", lithe.cache._compiler.compile_bytes

    def compile_temporary_version(*arguments):
        onnx.save(make_scale_model(3), path)
        artifact = compile_bytes(*arguments)
        onnx.save(make_scale_model(2), path)
        return artifact

    onnx.save(make_scale_model(2), path)
    with monkeypatch.context() as patch:
        patch.setattr(lithe.cache._compiler, "compile_bytes", compile_temporary_version)
        assert run_scale_model(path) == 3
    assert run_scale_model(path) == 2


def test_cache_key_includes_precision(tmp_path, cache):
    onnx.save(make_scale_model(2), tmp_path / "m.onnx")
    for precision, entry_count in ("high", 1), ("highest", 2), ("high", 2):
        lithe.InferenceSession(tmp_path / "m.onnx", lithe.SessionOptions(precision=precision))
        assert len(list_entries(cache)) == entry_count


def test_corrupted_entry_is_replaced(cache):
    run_scale_model(make_scale_model(2))
    (entry,) = list_entries(cache)
    original = entry.read_bytes()
    entry.write_bytes(original[:-1])
    assert run_scale_model(make_scale_model(2)) == 2
    assert entry.read_bytes() == original


def test_least_recently_used_entry_is_evicted(cache, monkeypatch):
    run_scale_model(make_scale_model(2))
    (kept,) = list_entries(cache)
    monkeypatch.setenv("LITHE_CACHE_BYTES", str(kept.stat().st_size * 5 // 2))
    run_scale_model(make_scale_model(3))
    (evicted,) = list_entries(cache).keys() - {kept}
    run_scale_model(make_scale_model(2))
    run_scale_model(make_scale_model(4))
    assert (len(list_entries(cache)), kept.exists(), evicted.exists()) == (2, True, False)


@pytest.mark.parametrize("directory", ["XDG_CACHE_HOME", "XDG_CONFIG_HOME"])
def test_unwritable_directory_is_not_an_error(tmp_path, monkeypatch, directory):
    (tmp_path / "file").touch()
    monkeypatch.setenv(directory, str(tmp_path / "file" / "directory"))
    assert run_scale_model(make_scale_model(2)) == 2


def test_concurrent_threads_compile_once(tmp_path, monkeypatch):
    onnx.save(make_scale_model(2), tmp_path / "m.onnx")
    compile_bytes = mock.Mock(wraps=lithe.cache._compiler.compile_bytes)
    monkeypatch.setattr(lithe.cache._compiler, "compile_bytes", compile_bytes)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_scale_model, [tmp_path / "m.onnx"] * 4)) == [2] * 4
    assert compile_bytes.call_count == 1


def test_concurrent_processes_compile_once(tmp_path, cache):
    onnx.save(make_scale_model(2), tmp_path / "m.onnx")
    code = """
import sys, lithe
(y,) = lithe.InferenceSession(sys.argv[1]).run(None, {"x": [[1] * 300]})
print(y[0, 0], "liblithe_compiler" in open("/proc/self/maps").read())
"""
    command = [sys.executable, "-c", code, tmp_path / "m.onnx"]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    outputs = sorted(child.communicate()[0] for child in children)
    assert outputs == ["2.0 False\n"] * 3 + ["2.0 True\n"]
    assert len(list_entries(cache)) == 1
