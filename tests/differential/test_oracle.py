"""The oracle accepts the error that a precision allows, and rejects error beyond it."""

import numpy as np
import pytest

from differential.builder import Builder, make_static_dim
from differential.case import Case
from differential.oracle import find_failure
from differential.structured_data import add_filter


def make_case(kind, consumer=None, precision="high", corner=1):
    """Convolves an image whose columns from 8 on are zero. `corner` is its first element."""
    g = Builder(0)

    def generate_image(shape, _):
        image = g.numpy_random.standard_normal(shape) * (np.arange(shape[-1]) < 8)
        image.flat[0] = corner
        return image

    dims = list(map(make_static_dim, (1, 16, 12, 32)))
    x = g.add_tensor(dims, "f4", constant_probability=0, fill=generate_image)
    y = g.add_node("Conv", x, add_filter(g, kind, (16, 16, 3, 3)), pads=[1] * 4)
    outputs = [y, g.add_node(consumer, g.add_movement("Abs", y))] if consumer else [y]
    return Case(g.nodes, [value.name for value in outputs], g.values, [0], "host", 1, precision)


def find_failure_with_error(case, column, error):
    """Checks the expected outputs, after adding `error` to a column of the convolution's."""
    outputs = [case.values[name].arrays[0].copy() for name in case.outputs]
    outputs[0][..., column] += error
    return find_failure(case, lambda _: [outputs])


@pytest.mark.parametrize(
    ("options", "column", "is_accepted"),
    [
        (("learned",), 10, True),
        (("learned", "Tanh"), 10, True),
        (("learned",), 20, False),  # no tile that contains this column has a nonzero input
        (("learned", "Sqrt"), 10, False),
        (("learned", None, "highest"), 10, False),
        (("learned", None, "highest"), 3, True),  # the terms are nonzero
        (("positive",), 10, False),
        (("integer",), 10, False),
    ],
)
def test_noise_in_zero_region_is_accepted_only_where_winograd_is_allowed(
    options, column, is_accepted
):
    assert (find_failure_with_error(make_case(*options), column, 1e-6) is None) == is_accepted


def test_winograd_error_is_limited_in_each_element_and_in_rms():
    assert "elements of" in find_failure_with_error(make_case("learned"), 3, 1e-3)
    assert "RMS" in find_failure_with_error(make_case("learned"), slice(8), 1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_element_outside_its_window_is_rejected(value):
    case = make_case("learned", corner=value)
    assert find_failure_with_error(case, 3, 0) is None
    assert "elements of" in find_failure_with_error(case, 3, value)
