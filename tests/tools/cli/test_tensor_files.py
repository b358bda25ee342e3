"""The tensor files of `lithe run` are compatible with NumPy's and ONNX's."""

import functools
import io
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_text

NATIVE = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
LOW_PRECISION = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
LOW_PRECISION += ["float8_e8m0fnu", "float4_e2m1fn", "int4", "uint4", "int2"]
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def get_onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@pytest.fixture(scope="module")
def identity(build):
    @functools.cache
    def artifact(dtype, rank, names=("x", "y")):
        x, y = (
            helper.make_tensor_value_info(n, get_onnx_type(dtype), [None] * rank) for n in names
        )
        graph = helper.make_graph([helper.make_node("Identity", [x.name], [y.name])], "g", [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 27)])
        return build(model, "--target", "host")

    return artifact


@pytest.fixture
def echo(cli, identity, tmp_path):
    """Runs an identity model with these arguments, and returns its output."""

    def run(dtype, rank, *arguments):
        cli("run", identity(dtype, rank), *arguments, "-o", tmp_path / "out.npz")
        return np.load(tmp_path / "out.npz")["y"]

    return run


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", NATIVE)
def test_every_layout_of_npy_and_npz(echo, tmp_path, dtype):
    array = CUBE.astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    for version, saved in [((1, 0), swapped), ((2, 0), np.asfortranarray(array))]:
        with (tmp_path / "x.npy").open("wb") as file:
            np.lib.format.write_array(file, saved, version)
        assert_same(echo(dtype, 3, "--input", tmp_path / "x.npy"), array)
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "x.npz", x=np.asfortranarray(swapped))
        assert_same(echo(dtype, 3, "--inputs", tmp_path / "x.npz"), array)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 0, 3)])
def test_scalars_and_empty_tensors(cli, identity, tmp_path, shape):
    array = np.full(shape, 7, np.float32)
    with (tmp_path / "x").open("wb") as file:
        np.lib.format.write_array(file, array, (3, 0))
    cli("run", identity("float32", len(shape)), "-i", tmp_path / "x", "-o", tmp_path / "y.npy")
    assert_same(np.load(tmp_path / "y.npy"), array)


@pytest.mark.parametrize("dtype", NATIVE + LOW_PRECISION)
def test_onnx_tensors_raw_and_typed(echo, tmp_path, dtype):
    array = np.array([1, 1, 1 if dtype in ("int2", "bool") else 2, 1, -2]).astype(dtype)
    array[-1] = array[0] if dtype == "float8_e8m0fnu" else array[-1]
    typed = helper.make_tensor("x", get_onnx_type(dtype), array.shape, array)
    for tensor in (numpy_helper.from_array(array), typed):
        onnx.save_tensor(tensor, tmp_path / "x.pb")
        assert_same(echo(dtype, 1, "--input", f"x={tmp_path / 'x.pb'}").view(dtype), array)


@pytest.mark.parametrize("dtype", ["float16", *LOW_PRECISION])
def test_low_precision_conversion_matches_ml_dtypes(cli, identity, echo, tmp_path, dtype):
    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    bits = (ml_dtypes.iinfo if "int" in dtype else ml_dtypes.finfo)(kind).bits
    encodings = np.arange(0, 1 << bits, 1 if bits <= 8 else 97).astype(f"u{kind.itemsize}")
    with np.errstate(invalid="ignore"):
        values = np.unique(encodings.view(kind).astype(np.float64))
    values = values[np.isfinite(values)]
    if "int" not in dtype and dtype != "float8_e8m0fnu":
        values = np.concatenate([values, (values[1:] + values[:-1]) / 2])  # the ties
    array = values.astype(kind)
    assert_same(echo(dtype, 1, "-i", values.astype(float).tolist()).view(kind), array)

    np.save(tmp_path / "x.npy", array[-5:])
    printed = cli("run", identity(dtype, 1), "-i", tmp_path / "x.npy").stdout.splitlines()[1]
    shown = [float(item) for item in printed.strip(" []").split(",")]
    np.testing.assert_allclose(shown, array[-5:].astype(np.float64), rtol=1e-5)


def test_strings(echo, tmp_path):
    array = np.array([["naïve", ""], ["日本語 🙂", "a/b//c"]])
    for saved in (array, np.asfortranarray(array.astype(">U9")), np.char.encode(array, "utf-8")):
        np.save(tmp_path / "x.npy", saved)
        assert_same(echo("object", 2, "-i", tmp_path / "x.npy"), array)
    onnx.save_tensor(numpy_helper.from_array(array.astype(object)), tmp_path / "x.pb")
    assert_same(echo("object", 2, "-i", tmp_path / "x.pb"), array)
    assert echo("object", 0, "-i", "x=two words, [a=1]") == "two words, [a=1]"
    assert echo("object", 0, "-i", "x=12") == "12"
    assert echo("object", 1, "-i", '["a", "\\u00e9"]').tolist() == ["a", "é"]


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        ("int64", "-9223372036854775808", -(2**63)),
        ("uint64", "[18446744073709551615]", [2**64 - 1]),
        ("int32", "[[1, 2], [3, 4e2]]", [[1, 2], [3, 400]]),
        ("bool", "[true, false, 1]", [True, False, True]),
        ("float32", "-inf", -np.inf),
        ("float32", ".5", 0.5),
        ("float32", '[0.1, "nan"]', [0.1, np.nan]),
        ("float32", "[]", []),
        ("float32", "ones:2x1", [[1], [1]]),
        ("int32", "zeros:1x2", [[0, 0]]),
    ],
)
def test_literals(echo, dtype, text, value):
    expected = np.array(value, dtype)
    assert_same(echo(dtype, expected.ndim, "--input", f"x={text}"), expected)


def test_random_inputs_span_their_range_and_are_deterministic(echo):
    first = echo("float32", 1, "-i", "random:1000")
    assert -1 <= first.min() < -0.9 < 0.9 < first.max() < 1
    assert_same(echo("float32", 1, "-i", "random:1000"), first)


@pytest.mark.parametrize(
    ("dtype", "text", "message"),
    [
        ("int8", "[128]", "int8 cannot represent 128"),
        ("int32", "[1.5]", "int32 cannot represent 1.5"),
        ("float16", "[70000]", "float16 cannot represent 70000"),
        ("float32", "[[1], [2, 3]]", "lists differ"),
        ("float32", "[1, [2]]", "lists differ"),
        ("float32", "[" * 5000 + "]" * 5000, "more than 32 dimensions"),
        ("float32", "1,2", "is not a file, a number, or a list"),
        ("float32", "missing.npy", "cannot open 'missing.npy'"),
        ("float32", "ones:?", "expected static extents"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_literal_is_rejected(cli, identity, dtype, text, message):
    assert message in cli("run", identity(dtype, 1), "-i", f"x={text}", status=1).stderr


def serialize_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("x.npy", b"", "the file is empty"),
        ("x.npy", b"1,2,3\n", "not a NumPy .npy file"),
        ("x.npy", serialize_npy(CUBE)[:40], "truncated"),
        ("x.npy", serialize_npy(CUBE)[:-1], "has 95 bytes of data"),
        ("x.npy", serialize_npy(CUBE.astype(np.complex64)), "'c8', expected float32"),
        ("x.npy", serialize_npy(CUBE.astype(object)), "pickled"),
        ("x.npy", serialize_npy(np.zeros(1, "f4,i4")), "structured"),
        ("x.pb", numpy_helper.from_array(CUBE).SerializeToString()[:-1], "nor an ONNX tensor"),
        ("x.csv", b"1,2,3\n", "nor an ONNX tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_named_in_error(cli, identity, tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    error = cli("run", identity("float32", 3), "-i", tmp_path / name, status=1).stderr
    assert message in error
    assert name in error


def test_corrupted_archive_is_rejected(cli, identity, tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, x=CUBE)
    original = path.read_bytes()
    for corrupted in (original[:-30], original.replace(CUBE.tobytes(), (CUBE + 1).tobytes())):
        path.write_bytes(corrupted)
        assert "corrupted" in cli("run", identity("float32", 3), "--inputs", path, status=1).stderr


def test_tensor_names_are_escaped_and_preserved(cli, identity, tmp_path):
    names = ("a=b/é", "../out\x1b[2J\n")
    artifact = identity("float32", 0, names)
    assert cli("run", artifact, "-i", "a=b/é=2").stdout == "../out\\x1b[2J\\x0a: float32[]\n  2\n"
    np.savez(tmp_path / "in put.npz", **{names[0]: np.float32(3)})
    cli("run", artifact, "--inputs", tmp_path / "in put.npz", "-o", tmp_path / "out put.npz")
    assert zipfile.ZipFile(tmp_path / "out put.npz").testzip() is None
    assert dict(np.load(tmp_path / "out put.npz")) == {names[1]: 3}


def test_sequences_and_optionals_are_flattened(cli, build, tmp_path):
    sequence = build(onnx_text.make_identity("seq(float[n])"), "--target", "host")
    cli("run", sequence, "-i", "x.1=[2, 3]", "-i", "x.0=[1]", "-o", tmp_path / "y.npz")
    saved = {name: array.tolist() for name, array in np.load(tmp_path / "y.npz").items()}
    assert saved == {"y.0": [1], "y.1": [2, 3]}
    assert "no input 'x.2'" in cli("run", sequence, "-i", "x.2=[1]", status=1).stderr

    optional = build(onnx_text.make_identity("optional(float[n])"), "--target", "host")
    assert cli("run", optional, "-i", "x=[4]").stdout == "y: float32[1]\n  [4]\n"
    assert cli("run", optional).stdout == ""


def test_extensions_are_case_insensitive(cli, identity, tmp_path):
    (tmp_path / "M.LIR").write_text("entry main(x: float32[a, b, c]) -> (y: float32[a, b, c]) {x}")
    (tmp_path / "X.NPY").write_bytes(serialize_npy(CUBE))
    cli("compile", "M.LIR", "-o", "M.LITHE", "--target", "host", cwd=tmp_path)
    cli("run", "M.LITHE", "-i", "X.NPY", "-o", "Y.Npy", cwd=tmp_path)
    assert_same(np.load(tmp_path / "Y.Npy"), CUBE)
    (tmp_path / "M.LITHE").write_text("not an artifact")
    assert "ONNX" not in cli("run", "M.LITHE", cwd=tmp_path, status=1).stderr
    # For a string input, a path that is not recognized as one would be a valid literal.
    for name in "MISSING.NPY", "MISSING.PB", "MISSING.NPZ":
        assert "cannot open" in cli("run", identity("object", 0), "-i", name, status=1).stderr


@pytest.mark.parametrize("path", ["lr=0.1.npy", "./lr=0.1.npy", "x=1.npy", "x=1/a=b.npy", "a=b"])
def test_input_path_contains_equals_sign(cli, identity, tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_bytes(serialize_npy(CUBE))
    for value in path, f"x={path}", tmp_path / path:
        call = ["run", identity("float32", 3), "-i", value, "--expect", path]
        assert "y: matches" in cli(*call, cwd=tmp_path).stdout


def test_equals_sign_after_port_name_separates_name_from_value(cli, identity, echo, tmp_path):
    np.save(tmp_path / "x=1.npy", np.float32(3))
    np.save(tmp_path / "1.npy", np.float32(2))
    (tmp_path / "x=1").write_bytes(serialize_npy(np.float32(4)))
    for value, expected in ("x=1", 1), ("x=1.npy", 2), ("./x=1.npy", 3):
        result = cli("run", identity("float32", 0), "-i", value, cwd=tmp_path)
        assert result.stdout == f"y: float32[]\n  {expected}\n"
    assert "no input 'z'" in cli("run", identity("float32", 0), "-i", "z=1.npy", status=1).stderr
    assert echo("object", 1, "-i", '["a=b"]').tolist() == ["a=b"]


def test_duplicate_output_is_written_once(cli, build, tmp_path):
    model = onnx_text.parse_graph("(float[n] x) => (float[n] y, float[n] y) { y = Neg(x) }")
    call = ["run", build(model, "--target", "host"), "-i", "[1]"]
    assert cli(*call).stdout == "y: float32[1]\n  [-1]\n"
    cli(*call, "-o", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz").files == ["y"]
    cli(*call, "-o", tmp_path / "y.npy")
    assert cli(*call, "--expect", tmp_path / "y.npy").stdout.count("matches") == 1


def test_distinct_outputs_with_equal_flattened_names_are_rejected(cli, build, tmp_path):
    graph = "(float[n] x) => (seq(float[n]) s, float[n] y) { s = SequenceConstruct(x) y = Neg(x) }"
    model = onnx_text.parse_graph(graph)
    model.graph.output[1].name = model.graph.node[1].output[0] = "s.0"
    call = ["run", build(model, "--target", "host"), "-i", "[1]", "-o", tmp_path / "y.npz"]
    assert "two different tensors are named 's.0'" in cli(*call, status=1).stderr
