"""The conversion of Model.run's tensor inputs and outputs."""

import ctypes
import functools
import gc
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import lithe
import onnx_text

MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)


@functools.cache
def identity(value_type):
    run = lithe.jit(onnx_text.make_identity(value_type, opset=25)).run
    return lambda x: run({"x": x})["y"]


class DlpackTensor:
    """Another library's tensor: it supports only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class DlpackBfloat16Tensor(DlpackTensor):
    def __dlpack__(self, **options):
        capsule = self.array.view(np.uint16).__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        dtype_offset, bfloat_code = 20, 4  # DLTensor: data, device, ndim, then dtype
        tensor = get_pointer(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + dtype_offset).value = bfloat_code
        return capsule


@pytest.mark.parametrize(
    "layout",
    [
        lambda a: a,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: np.frombuffer(a.tobytes(), np.float32).reshape(a.shape),
        lambda a: np.frombuffer(b"." + a.tobytes(), np.float32, offset=1).reshape(a.shape),
        np.ndarray.tolist,
        list,
        memoryview,
        DlpackTensor,
        lambda a: DlpackTensor(np.asfortranarray(a)),
    ],
    ids=[
        *["plain", "strided", "reversed", "fortran", "big-endian", "read-only", "unaligned"],
        *["nested lists", "list of rows", "buffer", "dlpack", "strided dlpack"],
    ],
)
def test_result_is_independent_of_layout(layout):
    np.testing.assert_array_equal(identity("float[m, n]")(layout(MATRIX)), MATRIX, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, DlpackTensor])
def test_neither_inputs_nor_outputs_are_copied_by_python(wrap):
    run, x = identity("float[m, n]"), wrap(np.ones((1024, 1024), np.float32))
    tracemalloc.start()  # NumPy reports its allocations here, and the runtime doesn't
    y = run(x)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < y.nbytes / 16
    assert np.shares_memory(np.from_dlpack(y), y)


def test_outputs_are_unaliased_and_outlive_model():
    model = lithe.jit(onnx_text.make_identity("float[m, n]"))
    first, second = (model.run({"x": MATRIX})["y"] for _ in range(2))
    del model
    gc.collect()
    second[:] = -1
    np.testing.assert_array_equal(first, np.arange(12).reshape(3, 4))
    np.testing.assert_array_equal(MATRIX, first)


@pytest.mark.parametrize(
    ("onnx_name", "dtype"),
    [
        ("bool", np.bool_),
        ("uint64", np.uint64),
        ("float16", np.float16),
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("int4", ml_dtypes.int4),
    ],
)
def test_dtypes_round_trip(onnx_name, dtype):
    x = np.array([0, 1, 5, 7]).astype(dtype)
    for argument in x, x.tolist():
        y = identity(f"{onnx_name}[n]")(argument)
        assert (y.dtype, y.tolist()) == (x.dtype, x.tolist())


def test_bfloat16_input_through_dlpack():
    x = MATRIX.astype(ml_dtypes.bfloat16).T
    assert identity("bfloat16[m, n]")(DlpackBfloat16Tensor(x)).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("value_type", "argument", "expected"),
    [
        ("int64[n]", np.array([-3], np.int32), np.array([-3], np.int64)),
        ("int64[n]", np.array([-3], np.longlong), np.array([-3], np.int64)),
        ("int64[n]", [True, 2], np.array([1, 2], np.int64)),
        ("float[n]", np.array([0.5], np.float16), np.array([0.5], np.float32)),
        ("float[n]", [0.1, 2, float("inf")], np.array([0.1, 2, np.inf], np.float32)),
        ("float[n]", [], np.zeros(0, np.float32)),
        ("double[n]", np.array([2**53]), np.array([2.0**53])),
        ("int64", 16000, np.array(16000)),
        ("int64", np.int32(7), np.array(7)),
    ],
)
def test_lossless_conversion_is_accepted(value_type, argument, expected):
    np.testing.assert_array_equal(identity(value_type)(argument), expected, strict=True)


@pytest.mark.parametrize(
    ("value_type", "argument", "message"),
    [
        ("float[n]", np.zeros(2), "float64.*float32"),
        ("float[m, n]", [np.zeros(2)], "float64.*float32"),
        ("float[n]", np.zeros(2, np.int32), "int32.*float32"),
        ("float[n]", np.zeros(2, np.complex64), "complex64.*float32"),
        ("int64[n]", np.zeros(2, np.float32), "float32.*int64"),
        ("int64[n]", np.zeros(2, np.uint64), "uint64.*int64"),
        ("double[n]", np.array([2**53 + 1]), "int64.*float64"),
        ("bfloat16[m, n]", np.zeros((1, 1), np.float16), "float16.*bfloat16"),
        ("int64[n]", [1.5], "1.5.*int64"),
        ("int64[n]", [2**63], "9223372036854775808.*int64"),
        ("int64[n]", [2**70], "don't fit int64"),
        ("uint64[n]", [-1], "-1.*uint64"),
        ("bool[n]", [2], "2.*bool"),
        ("float[n]", [1e300], "1e\\+300.*float32"),
        ("float[n]", ["1"], "str.*float32"),
        ("float[n]", None, "object.*float32"),
        ("float[m, n]", [[1.0], [1.0, 2.0]], "inhomogeneous"),
        ("string[n]", [1], "int.*string"),
    ],
)
def test_lossy_conversion_is_rejected(value_type, argument, message):
    with pytest.raises(lithe.Error, match=f"input 'x': .*{message}"):
        identity(value_type)(argument)


def test_strings():
    texts = ["", "naïve 日本語", "a\0b"]
    as_objects = np.array(texts, dtype=object)
    for argument in texts, as_objects, np.array(texts), [text.encode() for text in texts]:
        np.testing.assert_array_equal(identity("string[n]")(argument), as_objects, strict=True)
    assert as_objects.tolist() == texts
    assert identity("string[n]")([b"\xff"])[0].encode(errors="surrogateescape") == b"\xff"


def test_sequences_are_lists():
    run = identity("seq(float[n])")
    assert run([]) == []
    assert [a.tolist() for a in run([MATRIX[0], [7.0]])] == [[0, 1, 2, 3], [7]]
    with pytest.raises(lithe.Error, match=r"input 'x'.*a tuple or a list, not int"):
        run(3)


def test_optional_is_none_or_value_and_may_be_omitted():
    model = lithe.jit(onnx_text.make_identity("optional(float[n])"))
    assert model.run({}) == model.run({"x": None}) == {"y": None}
    assert model.run({"x": [2.0]})["y"].tolist() == [2]
