"""A scatter updates a loop-carried tensor in place, unless something else refers to it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

SIGNATURE = "entry main(x: float32[n]) -> (y: float32[n], z: float32[n])"
INDEX = "Reshape(i, [1, 1])"


def run_program(compile_program, body):
    compilation = compile_program(f"{SIGNATURE} {{ {body} }}", after="outline")
    assert "in_place" in compilation.ir
    x = np.arange(1, 6, dtype=np.float32)
    outputs = compilation.load().run({"x": x})
    assert_array_equal(x, [1, 2, 3, 4, 5])
    return outputs["y"], outputs["z"]


@pytest.mark.parametrize(("initial", "sign"), [("x", 1), ("Neg(x)", -1)])
def test_initial_value_is_unchanged(compile_program, initial, sign):
    loop = f"for i in 3 with (a = first) {{ ScatterND(a, {INDEX}, [0.0]) }}"
    y, z = run_program(compile_program, f"let first = {initial}; ({loop}, first)")
    assert_array_equal(y * sign, [0, 0, 0, 4, 5])
    assert_array_equal(z * sign, [1, 2, 3, 4, 5])


def test_previous_iteration_is_unchanged(compile_program):
    body = f"for i in 3 with (a = x, previous = x) {{ (ScatterND(a, {INDEX}, [0.0]), a) }}"
    y, z = run_program(compile_program, body)
    assert_array_equal(y, [0, 0, 0, 4, 5])
    assert_array_equal(z, [0, 0, 3, 4, 5])


def test_updates_read_the_old_elements(compile_program):
    rotate = "ScatterND(a, Reshape([1, 2, 3], [3, 1]), Slice(a, [0], [3]))"
    y, _ = run_program(compile_program, f"(for _ in 2 with (a = x) {{ {rotate} }}, x)")
    assert_array_equal(y, [1, 1, 1, 2, 5])


def test_loop_allocates_one_copy(compile_program):
    loop = f"for i in 3 with (a = x) {{ ScatterND(a, {INDEX}, [0.0]) }}"
    model = compile_program(f"entry main(x: float32[n]) -> (y: float32[n]) {{ {loop} }}").load()
    x = np.ones(1 << 22, np.float32)
    assert model.run({"x": x}, memory_limit=x.nbytes * 3 // 2)["y"].sum() == x.size - 3
