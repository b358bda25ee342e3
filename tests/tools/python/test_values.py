"""Tuples and data types, as inputs and outputs."""

import numpy as np
import pytest

import lithe

PROGRAM = b"""
type List { Nil, Cons(int64[], List) }

fn move(list: List, onto: List) -> List {
  match list { Nil => onto, Cons(head, tail) => move(tail, Cons(head, onto)) }
}

entry reverse(list: List) -> (reversed: List) { move(list, Nil) }

entry nest(pair: (float32[n], int64[])) -> (nested: (int64[], (float32[n],))) {
  (pair.1, (pair.0,))
}
"""


@pytest.fixture(scope="module")
def model():
    return lithe.jit(PROGRAM, format="lir")


def test_entries(model):
    assert list(model.entries) == ["reverse", "nest"]
    assert model.inputs["list"].kind is lithe.Kind.DATA
    fields = model.entries["nest"].inputs["pair"].children
    assert [(field.dtype, len(field.shape)) for field in fields] == [("float32", 1), ("int64", 0)]
    with pytest.raises(lithe.Error, match=r"other.*reverse.*nest"):
        model.run({}, entry="other")


def test_tuples(model):
    number, (vector,) = model.run({"pair": ([1.5, 2], 7)}, entry="nest")["nested"]
    assert (number, vector.tolist()) == (7, [1.5, 2])
    with pytest.raises(lithe.Error, match=r"input 'pair'.*2 fields, not 1"):
        model.run({"pair": ([1.0],)}, entry="nest")


@pytest.mark.slow
def test_deep_list_does_not_overflow_stack(model):
    length, value = 300_000, ("Nil",)
    for number in np.arange(length)[:, None]:
        value = ("Cons", number.reshape(()), value)
    value, heads = model.run({"list": value})["reversed"], []
    while value[0] == "Cons":
        _, head, value = value
        heads.append(int(head))
    assert (heads, value) == (list(range(length)), ("Nil",))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (("Snoc", 1, ("Nil",)), "starts with one of 'Nil', 'Cons'"),
        ((), "starts with one of"),
        (("\udc80",), "starts with one of"),
        (("Nil\0",), "starts with one of"),
        (("Cons", 1), "2 fields, not 1"),
        (("Cons", 1, "Nil"), "a tuple or a list, not str"),
        (("Cons", 0.5, ("Nil",)), "0.5, which int64"),
        (("Cons", [1], ("Nil",)), "int64"),
    ],
)
def test_malformed_value_is_rejected(model, value, message):
    with pytest.raises(lithe.Error, match=f"'list'.*{message}"):
        model.run({"list": value})


def test_cyclic_value_is_rejected(model):
    cycle = ["Cons", 1]
    cycle.append(cycle)
    with pytest.raises(lithe.Error, match="contain itself"):
        model.run({"list": cycle})
