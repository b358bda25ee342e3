"""Converts values of the Python interface to and from JSON."""

import numpy as np


def encode(value):
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, tuple | list):
        return {type(value).__name__: [encode(item) for item in value]}
    array = np.asarray(value)
    dtype = "object" if array.dtype.kind == "U" else array.dtype.name
    return {"dtype": dtype, "shape": array.shape, "elements": array.flatten().tolist()}


def decode(value):
    match value:
        case {"tuple": items}:
            return tuple(map(decode, items))
        case {"list": items}:
            return list(map(decode, items))
        case {"dtype": dtype, "shape": shape, "elements": elements}:
            return np.array(elements, dtype).reshape(shape)
    return value
