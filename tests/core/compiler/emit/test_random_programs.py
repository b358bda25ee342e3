"""Random nests of branches, loops and calls, in which a register or a buffer that is reused too
early causes a wrong result. Each is built as text and as a Python function at once."""

import random

import numpy as np
import pytest

import lithe

VECTOR = "int64[?]"
# Sums and reversals keep kernels from fusing, and slices have extents that depend on data.
EXPRESSIONS = [
    ("{0}", lambda a, b: a),
    ("CumSum({0}, 0) % 97", lambda a, b: a.cumsum() % 97),
    ("({0} + ReduceSum({1})) % 89", lambda a, b: (a + b.sum()) % 89),
    ("slice(Concat({0}, {1}, axis = 0), [-9], [99])", lambda a, b: np.append(a, b)[-9:]),
    ("slice(append({0}, {1}), [-7], [99])", lambda a, b: np.append(a, b)[-7:]),
    ("append({0}, [5])", lambda a, b: np.append(a, 5)),
    ("slice({0}, ReduceSum({1}) % 3, [99])", lambda a, b: a[b.sum() % 3 :]),
    ("compress({0}, {0} % 3 != 0)", lambda a, b: a[a % 3 != 0]),
    ("reshape(reshape({0} * 2 % 83, [1, -1]), [-1])", lambda a, b: a * 2 % 83),
    ("({0}, {1}).1", lambda a, b: b),
]


class Generator:
    """Each method returns an expression's text, and a function from variables to its values."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def make_names(self):
        self.count += 2
        return f"a{self.count}", f"b{self.count}"

    def choose_names(self, names):
        return self.random.choices(names, [1 + i * i for i in range(len(names))], k=2)

    def make_expressions(self, names):
        (first, f), (second, g) = self.random.choices(EXPRESSIONS, k=2)
        (a, b), (c, d) = self.choose_names(names), self.choose_names(names)
        text = f"({first.format(a, b)}, {second.format(c, d)})"
        return text, lambda v: (f(v[a], v[b]), g(v[c], v[d]))

    def make_block(self, names, depth):
        lines, steps = [], []
        for _ in range(self.random.randint(0, 2) + depth):
            forms = [self.make_expressions] * 3 + [
                self.make_branch,
                self.make_loop,
                self.make_call,
            ] * (depth > 0)
            form = self.random.choice(forms)
            text, run = form(names) if form == self.make_expressions else form(names, depth - 1)
            pair = self.make_names()
            names = [*names, *pair]
            lines.append(f"let ({pair[0]}, {pair[1]}) = {text};")
            steps.append((pair, run))
        a, b = self.choose_names(names)

        def run_block(v):
            for pair, run in steps:
                v = v | dict(zip(pair, run(v), strict=True))
            return v[a], v[b]

        return "{\n" + "\n".join(lines) + f"\n({a}, {b}) }}", run_block

    def make_branch(self, names, depth):
        a, _ = self.choose_names(names)
        (yes, f), (no, g) = self.make_block(names, depth), self.make_block(names, depth)
        text = f"if ReduceSum({a})[0] % 2 == 0 {yes} else {no}"
        return text, lambda v: g(v) if v[a].sum() % 2 else f(v)

    def make_loop(self, names, depth):
        (a, b), (p, q) = self.choose_names(names), self.make_names()
        body, run_body = self.make_block([*names, p, q], depth)

        def run(v):
            state = v[a], v[b]
            for _ in range(v[b].sum() % 4):
                state = run_body(v | {p: state[0], q: state[1]})
            return state

        return f"for _ in ReduceSum({b})[0] % 4 with ({p} = {a}, {q} = {b}) {body}", run

    def make_call(self, names, depth):
        (a, b), (p, q) = self.choose_names(names), self.make_names()
        body, run = self.make_block([*names, p, q], depth)
        text = f"fn({p}: {VECTOR}, {q}: {VECTOR}) -> ({VECTOR}, {VECTOR}) {body}({a}, {b})"
        return text, lambda v: run(v | {p: v[a], q: v[b]})


@pytest.mark.slow
def test_random_programs_match_numpy(full):
    for seed in range(300 if full else 12):
        body, run = Generator(seed).make_block(["x", "y"], 3)
        source = f"entry main(x: {VECTOR}, y: {VECTOR}) -> ({VECTOR}, {VECTOR}) {body}"
        model, rng = lithe.jit(source.encode(), format="lir"), np.random.default_rng(seed)
        for _ in range(20):
            feed = {name: rng.integers(0, 50, rng.integers(0, 20)) for name in "xy"}
            actual = [output.tolist() for output in model.run(feed).values()]
            assert actual == [output.tolist() for output in run(feed)], (seed, feed, source)
