"""Converts a caller's tensor argument into an array that the runtime can read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lithe.errors import Error
from lithe.lazy_import import import_module
from lithe.lib import _runtime

Array = NDArray[Any]


def get_numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if name in vars(np) or name == "bool":
        return np.dtype(name)
    return np.dtype(getattr(import_module("ml_dtypes"), name))  # type: ignore[no-any-return]


def as_input(value: object, dtype: str, name: str) -> Array:
    """A C-ordered, aligned array of the dtype. For strings, a new array of `bytes` objects."""
    try:
        if dtype == "string":
            return encode_strings(value)
        convert = convert_literal if is_literal(value) else convert_losslessly
        array = convert(as_array(value), get_numpy_dtype(dtype))
        return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"input {name!r}: {error}") from None


def as_array(value: object) -> Array:
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as dlpack_error:
        try:
            bits = _runtime.view_bfloat16(value)
        except TypeError:
            bits = None
        if bits is None:
            raise dlpack_error from None
        return bits.view(get_numpy_dtype("bfloat16"))


def is_literal(value: object) -> bool:
    """Whether the value consists of built-in Python numbers, which have no dtype."""
    while isinstance(value, list | tuple | range):
        if not value:
            return True
        value = value[0]
    return type(value) in (bool, int, float)


def convert_literal(array: Array, dtype: np.dtype[Any]) -> Array:
    """Numbers round to the nearest value of a floating-point type, and must fit any other."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"found values that are not numbers, or don't fit {dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        round_trip = converted.astype(array.dtype)
    if "float" in dtype.name:
        is_unrepresentable = np.isfinite(array) & ~np.isfinite(converted)
    else:
        is_unrepresentable = (round_trip != array) | (
            (converted.astype(np.float64) < 0) != (array < 0)
        )
    if is_unrepresentable.any():
        raise ValueError(f"found {array[is_unrepresentable][0]}, which {dtype} cannot represent")
    return converted


def convert_losslessly(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype.newbyteorder("=") == dtype:
        return array.astype(dtype, copy=False)
    if array.dtype.kind not in "OSU" and np.can_cast(array.dtype, dtype, "safe"):
        converted = array.astype(dtype)
        # NumPy counts int64 to float64 as safe, which is exact only up to 2**53.
        with np.errstate(all="ignore"):
            if array.dtype.kind not in "iu" or (converted.astype(array.dtype) == array).all():
                return converted
    raise ValueError(
        f"found {array.dtype.name}, but the model takes {dtype}, which would lose data"
    )


def encode_strings(value: object) -> Array:
    array = np.array(value, dtype=object, order="C")
    elements = array.reshape(-1)
    for index, element in enumerate(elements):
        if isinstance(element, str):
            elements[index] = element.encode(errors="surrogateescape")
        elif not isinstance(element, bytes):
            raise ValueError(f"found {type(element).__name__}, but the model takes string")
    return array
