"""The external data of ONNX models: where its tensors may occur, and which files may be read."""

import hashlib
import os

import numpy as np
import onnx
import pytest
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store
from onnx import TensorProto, helper

import lithe
import onnx_text

VALUES = np.arange(8, dtype=np.float32)


def make_external_tensor(name, location, offset=0):
    tensor = TensorProto(name=name, data_type=1, dims=[4], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="offset", value=str(offset))
    return tensor


def make_model(body, *initializers):
    model = onnx_text.parse_graph(f"(float[4] x) => (float[4] y) {{ {body} }}")
    model.graph.initializer.extend(initializers)
    return model


def run_model(path):
    return lithe.jit(path).run({"x": np.zeros(4, np.float32)})["y"].tolist()


def test_overlapping_and_misaligned_ranges(tmp_path):
    data = np.random.default_rng(0).integers(0x3C, 0x40, 64, np.uint8).tobytes()
    (tmp_path / "data").write_bytes(data)
    ranges = [("data", 8), ("./data", 0), ("data", 8), ("data", 13), ("data", 48)]
    tensors = [make_external_tensor(f"w{i}", *entry) for i, entry in enumerate(ranges)]
    model = make_model("y = Sum(x, w0, w1, w2, w3, w4)", *tensors)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    expected = sum(np.frombuffer(data, np.float32, 4, offset) for _, offset in ranges)
    np.testing.assert_allclose(run_model(tmp_path / "m.onnx"), expected, rtol=1e-6)


def test_external_tensors_in_attributes_subgraphs_and_functions(tmp_path):
    VALUES.tofile(tmp_path / "data")
    branch = "g () => (float[4] r) { r = Identity(w) }"
    model = make_model(f"""c = Constant<value = bool {{1}}>()
      a = If(c) <then_branch = {branch}, else_branch = {branch}>
      b = my.F()
      y = Sum(x, a, b)""")
    for attribute in model.graph.node[1].attribute:
        attribute.g.initializer.append(make_external_tensor("w", "data", 4))
    function = onnx.parser.parse_function("""<domain: "my", opset_import: ["": 21]> F () => (r) {
      p = Constant<value: tensor = @default>()
      q = Constant<value_float = 0.0>()
      r = Add(p, q)
    }""")
    function.attribute_proto.append(
        helper.make_attribute("default", make_external_tensor("p", "data", 8))
    )
    function.node[1].attribute[0].CopyFrom(
        helper.make_attribute("value", make_external_tensor("q", "data", 16))
    )
    model.functions.append(function)
    model.opset_import.add(domain="my", version=1)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert run_model(tmp_path / "m.onnx") == (VALUES[1:5] + VALUES[2:6] + VALUES[4:]).tolist()

    # An I/O error within a branch is a compile error, and not a failure of that branch.
    model.graph.node[1].attribute[1].g.initializer[0].external_data[0].value = "missing"
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(lithe.Error, match="tensor 'w': cannot open external data"):
        lithe.jit(tmp_path / "m.onnx")


def add_hub_file(repository, name, contents, is_shared):
    """Stores a file as hf_hub_download does, and returns its path in the snapshot."""
    digest = hashlib.sha256(contents).hexdigest()
    blob, path = repository / "blobs" / digest, repository / "snapshots/0/onnx" / name
    for directory in blob.parent, path.parent:
        directory.mkdir(parents=True, exist_ok=True)
    blob.write_bytes(contents)
    if is_shared:
        options = {"cache_dir": repository.parent, "expected_size": len(contents)}
        assert publish_blob_to_shared_store(blob_path=str(blob), xet_hash=digest, **options)
    path.symlink_to(os.path.relpath(blob, path.parent))
    return path


def add_hub_model(repository, is_shared):
    model = make_model("y = Add(x, w)", make_external_tensor("w", "data"))
    return add_hub_file(repository, "m.onnx", model.SerializeToString(), is_shared)


@pytest.mark.parametrize("is_model_shared", [False, True])
@pytest.mark.parametrize("is_data_shared", [False, True])
def test_hugging_face_cache(tmp_path, is_model_shared, is_data_shared):
    repository, links = tmp_path / "hub/models--a--b", tmp_path / "links"
    path = add_hub_model(repository, is_model_shared)
    data = add_hub_file(repository, "data", VALUES.tobytes(), is_data_shared)
    links.mkdir()
    for file in path, data:
        (links / file.name).symlink_to(file)
    assert run_model(path) == run_model(links / "m.onnx") == [0, 1, 2, 3]


@pytest.mark.parametrize("is_model_shared", [False, True])
def test_link_from_hugging_face_cache_to_unrelated_file_is_rejected(tmp_path, is_model_shared):
    repository = tmp_path / "hub/models--a--b"
    path = add_hub_model(repository, is_model_shared)
    other = add_hub_file(tmp_path / "hub/models--c--d", "data", VALUES.tobytes(), is_shared=True)
    VALUES.tofile(tmp_path / "secret")
    (repository / "blobs/escape").symlink_to(tmp_path / "secret")
    for target in other, other.resolve(), tmp_path / "secret", repository / "blobs/escape":
        path.with_name("data").unlink(missing_ok=True)
        path.with_name("data").symlink_to(target)
        with pytest.raises(lithe.Error, match="expected a path within the model's directory"):
            lithe.jit(path)
