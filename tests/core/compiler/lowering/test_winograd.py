"""Every way of splitting a filter into sub-filters, at sizes around the edges of its tiles."""

import math
import re

import numpy as np
import pytest
from core.compiler.compilation import make_model, make_normal, run_onnxruntime
from numpy.testing import assert_allclose

FILTERS = {
    "2-D": ((64, 64, 3, 3), {}),
    "long": ((64, 32, 11), {}),
    "long and dilated": ((32, 32, 7), {"dilations": [3]}),
    "very long and grouped": ((96, 48, 37), {"group": 2}),
    "strided": ((64, 64, 9), {"strides": [2]}),
    "strided by three": ((64, 64, 16), {"strides": [3]}),
    "strided and dilated": ((64, 64, 10), {"strides": [2], "dilations": [3]}),
    "stem": ((64, 3, 7, 7), {"strides": [2, 2]}),
    "large 2-D": ((48, 40, 7, 7), {}),
    "non-square": ((64, 64, 2, 5), {"strides": [2, 1], "dilations": [1, 2]}),
    "3-D": ((32, 32, 3, 3, 3), {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("name", FILTERS)
def test_filter_is_split_and_matches_onnxruntime(compile_program, name, is_padded):
    shape, attributes = FILTERS[name]
    _, channel_count, *taps = shape
    attributes = attributes | {"pads": [size // 2 * is_padded for size in taps * 2]}
    channel_count *= attributes.get("group", 1)
    axes = ", ".join("dhw"[: len(taps)])
    attribute_text = ", ".join(f"{key} = {value}" for key, value in attributes.items())
    random = np.random.default_rng(0)
    weights = random.standard_normal(shape, np.float32)
    model = make_model(
        f"n, {channel_count}, {axes}", f"y = Conv<{attribute_text}>(x, f)", f=weights
    )
    compilation = compile_program(model, after="winograd")
    (k,) = re.findall(r"%contract\(.*\) \|k\d+: (\d+)\|", compilation.ir)
    assert int(k) <= math.prod(shape[1:]) / 2

    loaded = compilation.load()
    spans = (np.array(taps) - 1) * attributes.get("dilations", 1) + 1
    for extra in range(17):
        sizes = spans + np.roll([extra, 2 * extra % 11, extra % 3], extra)[: len(taps)]
        sizes[-1] = spans[-1] + extra
        x = random.standard_normal((1 + extra % 2, channel_count, *sizes), np.float32)
        expected = run_onnxruntime(model, x)
        assert_allclose(
            loaded.run({"x": x})["y"], expected, rtol=0, atol=2e-5 * abs(expected).max()
        )


def test_input_broadcast_over_the_channels(compile_nodes):
    body = "color = Expand(x, shape) y = Conv<strides = [2, 2]>(color, w)"
    compile_nodes("1, 1, 96, 96", body, shape=[1, 3, 96, 96], w=make_normal(64, 3, 7, 7))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["2-D", "long and dilated", "stem"])
def test_non_finite_input_affects_only_its_windows(compile_program, name, value):
    shape, attributes = FILTERS[name]
    axes = ", ".join("hw"[: len(shape) - 2])
    attribute_text = ", ".join(f"{key} = {value}" for key, value in attributes.items())
    body = f"c = Conv<{attribute_text or 'group = 1'}>(x, f) y = Add(c, one)"
    model = make_model(f"1, {shape[1]}, {axes}", body, f=make_normal(*shape), one=1.0)
    x = make_normal(1, shape[1], *(45, 38)[: len(shape) - 2]) * 100
    x.flat[[21, x.size // 2, -1]] = value
    compilation = compile_program(model, after="winograd")
    assert "finite_or(" in compilation.ir
    expected = run_onnxruntime(model, x)
    assert_allclose(compilation.load().run({"x": x})["y"], expected, rtol=0, atol=2e-4)
    assert np.isfinite(expected).mean() > 0.2


def test_working_memory_is_bounded(compile_program):
    model = make_model("1, 256, n", "y = Conv(x, f)", f=make_normal(256, 256, 65))
    compilation = compile_program(model, after="tile-and-fuse")
    assert "%sequential_tiles" in compilation.ir
    x = np.random.default_rng(0).standard_normal((1, 256, 8000), np.float32)
    # The transformed input alone has 25 times the input's size.
    actual = compilation.load().run({"x": x}, memory_limit=8 * x.nbytes)["y"]
    assert_allclose(actual, run_onnxruntime(model, x), rtol=0, atol=1e-4)
