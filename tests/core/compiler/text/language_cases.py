"""Programs that together use every feature of the language, with NumPy's results."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Case:
    source: str
    feeds: list[dict]
    reference: object  # from the inputs, by name, to the output or a tuple of outputs


def make_floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def make_ints(*values):
    return np.array(values, np.int64)


def make_feeds(name, *values, **others):
    return [{name: value, **others} for value in values]


def to_linked_list(values):
    result = ("Nil",)
    for value in reversed(values):
        result = ("Cons", np.float32(value), result)
    return result


def from_linked_list(items):
    return [] if items[0] == "Nil" else [items[1], *from_linked_list(items[2])]


def compute_top_k(x, k, largest=True, axis=-1):
    order = np.argsort(-x if largest else x, axis=axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order


def count_collatz_steps(n):
    return 0 if n == 1 else 1 + count_collatz_steps(n // 2 if n % 2 == 0 else 3 * n + 1)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


LIST = "type List { Nil, Cons(float32[], List) }\n"
MATRICES = make_feeds(
    "x", make_floats(3, 5), make_floats(1, 1), make_floats(0, 2), make_floats(17, 9)
)
TIES = np.array([[1, 3, 3, 2, 3], [0, 0, 0, 0, 0]], np.float32)
BOXES = np.array([[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 5, 1, 6]]], np.float32)
SCORES = np.array([[[0.8, 0.9, 0.5]]], np.float32)

CASES = {
    "constants": Case(
        """const half = 0.5;
        const w = float32[2, 2](1, 2, 3, -4.5);
        const table = Transpose(reshape(arange(200.0), [2, 100]));
        metadata "author" = "a \\"b\\"";
        entry main(x: float32[2]) -> (float32[2], float32[100], uint8[2], float32[2, 2], bool[]) {
          (MatMul(w, x) * half, MatMul(table, x), uint8[2](bytes = "01ff"), [[1, 2], [3, 4]], true)
        }""",
        make_feeds("x", make_floats(2)),
        lambda x: (
            np.float32([[1, 2], [3, -4.5]]) @ x / 2,
            np.arange(200, dtype=np.float32).reshape(2, 100).T @ x,
            np.uint8([1, 255]),
            np.float32([[1, 2], [3, 4]]),
            np.True_,
        ),
    ),
    "symbols": Case(
        """entry main(a: int32[n], b: int32[n]) -> (int32[n], int32[n], bool[n], bool[n]) {
          (-a + b * 2 - 1, a % b + b / 2, a < b or not a != 3, a >= b and (a > 0 == (b <= 2)))
        }""",
        [{"a": np.int32([-7, 3, 5, 2]), "b": np.int32([2, 3, 4, 9])}],
        lambda a, b: (
            -a + b * 2 - 1,
            a % b + b // 2,
            (a < b) | (a == 3),
            (a >= b) & ((a > 0) == (b <= 2)),
        ),
    ),
    "integers": Case(
        """entry main(x: float32[n, m]) -> int64[5] {
          [n * m + 1, (n - 4) // 3, int(min(n, m)), int(max(n, m)), int(n % 2)]
        }""",
        MATRICES,
        lambda x: make_ints(x.size + 1, (len(x) - 4) // 3, min(x.shape), max(x.shape), len(x) % 2),
    ),
    "operators": Case(
        """entry main(x: float32[n, 6]) -> (float32[n, n], float32[n, 6], float32[n, 3]) {
          let (a, b) = Split(x, axis = 1, num_outputs = 2);
          (Gemm(a, b, transB = 1, alpha = 2), CumSum(Clip(x, _, 0.5), 1), Softmax(a, opset = 11))
        }""",
        make_feeds("x", make_floats(1, 6), make_floats(9, 6)),
        lambda x: (
            2 * x[:, :3] @ x[:, 3:].T,
            np.minimum(x, 0.5).cumsum(1),
            np.exp(x[:, :3]) / np.exp(x[:, :3]).sum(1, keepdims=True),
        ),
    ),
    "gather and scatter": Case(
        """entry main(x: float32[n], i: int64[k]) -> float32[n] {
          ScatterElements(x, i, x[i] * 2, reduction = "add")
        }""",
        [{"x": make_floats(5), "i": make_ints(4, 0, -1)}],
        lambda x, i: x + 2 * x * np.bincount(i % len(x)).astype(np.float32),
    ),
    "strings and odd names": Case(
        """entry main(`a b`: string[n]) -> (`y:0`: string[?]) {
          Concat(`a b`, ["é\\n"], axis = 0)
        }""",
        [{"a b": np.array(["x", ""], object)}],
        lambda **feed: np.array([*feed["a b"], "é\n"], object),
    ),
    "if": Case(
        """entry main(x: float32[n], mode: int64[]) -> float32[?] {
          if mode == 0 { x + 1 } else if mode == 1 { Concat(x, x, axis = 0) } else { x }
        }""",
        make_feeds("mode", 0, 1, 2, x=make_floats(3)),
        lambda x, mode: [x + 1, np.tile(x, 2), x][mode],
    ),
    "if within": Case(
        """entry main(x: float32[n]) -> float32[n] {
          let y = Exp(x);
          let (a, b) = if n > 2 { (y * 2, x) } else { (x, y) };
          a - b + y
        }""",
        make_feeds("x", make_floats(2), make_floats(3)),
        lambda x: 3 * np.exp(x) - x if len(x) > 2 else x,
    ),
    "for": Case(
        """entry main(x: float32[n], trip_count: int64[]) -> (float32[n], int64[]) {
          for i in trip_count with (y = x, total = 0) { (y * 0.5 + x, total + i) }
        }""",
        make_feeds("trip_count", 0, 1, 1000, -3, x=make_floats(5)),
        lambda x, trip_count: (
            x * (2 - 0.5 ** max(trip_count, 0)),
            np.int64(sum(range(trip_count))),
        ),
    ),
    "state that swaps": Case(
        """entry main(a: float32[?], b: float32[?], trip_count: int64[])
            -> (float32[?], float32[?]) {
          for _ in trip_count with (p = a, q = b) { (q, p) }
        }""",
        make_feeds("trip_count", 0, 1, 6, a=make_floats(2), b=make_floats(3)),
        lambda a, b, trip_count: (b, a) if trip_count % 2 else (a, b),
    ),
    "nested loops": Case(
        """entry main(n: int64[]) -> int64[?, 2] {
          for i in n with (rows = zeros([0, 2], int64)) {
            for j in i with (rows = rows) { append(rows, [[i, j]]) }
          }
        }""",
        make_feeds("n", 0, 1, 2, 30),
        lambda n: make_ints(*[(i, j) for i in range(n) for j in range(i)]).reshape(-1, 2),
    ),
    "append leaves its operand alone": Case(
        """entry main(x: float32[?]) -> (float32[?], float32[?], float32[?]) {
          let base = append(append(x, x), x);
          (append(base, [1.0]), append(base, [2.0]), base)
        }""",
        make_feeds("x", make_floats(1), make_floats(3)),
        lambda x: tuple(np.float32([*x, *x, *x, *last]) for last in ([1], [2], [])),
    ),
    "while": Case(
        """entry main(start: int64[]) -> int64[] {
          while n != 1 with (n = start, steps = 0) {
            (if n % 2 == 0 { n / 2 } else { 3 * n + 1 }, steps + 1)
          }.1
        }""",
        make_feeds("start", 1, 2, 27),
        lambda start: np.int64(count_collatz_steps(start)),
    ),
    "recursion": Case(
        """entry fib(n: int32[]) -> int32[] { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }""",
        make_feeds("n", 0, 1, 15),
        lambda n: np.int32(fibonacci(n)),
    ),
    "mutual tail calls": Case(
        """entry even(n: int64[]) -> bool[] { if n == 0 { true } else { odd(n - 1) } }
        fn odd(n: int64[]) -> bool[] { if n == 0 { false } else { even(n - 1) } }""",
        make_feeds("n", 0, 7, 10),
        lambda n: np.bool_(n % 2 == 0),
    ),
    "tuples": Case(
        """fn swap(pair: (float32[?], int64[])) -> (int64[], float32[?]) { (pair.1, pair.0) }
        entry main(t: ((float32[?], int64[]), bool[]))
            -> (out: (bool[], (int64[], float32[?]), ())) {
          let (pair, flag) = t;
          (not flag, swap(pair), ())
        }""",
        make_feeds("t", ((make_floats(3), np.int64(4)), np.True_)),
        lambda t: ((~t[1], t[0][::-1], ()),),
    ),
    "lists": Case(
        LIST
        + """entry main(items: List) -> (List, float32[]) { (reverse(items, Nil), sum(items)) }
        fn reverse(items: List, done: List) -> List {
          match items { Cons(head, tail) => reverse(tail, Cons(head, done)), _ => done }
        }
        fn sum(items: List) -> float32[] {
          match items { Nil => 0, Cons(x, rest) => x + sum(rest) }
        }""",
        make_feeds("items", to_linked_list([]), to_linked_list([1]), to_linked_list(range(20))),
        lambda items: (
            to_linked_list(from_linked_list(items)[::-1]),
            np.float32(sum(from_linked_list(items))),
        ),
    ),
    "three constructors": Case(
        """type Term { Number(int64[]), Sum(Term, Term), Minus(Term) }
        entry value(term: Term) -> int64[] {
          match term { Minus(a) => -value(a), Number(n) => n, Sum(a, b) => value(a) + value(b) }
        }""",
        make_feeds("term", ("Sum", ("Minus", ("Number", 4)), ("Number", 9))),
        lambda term: np.int64(9 - 4),
    ),
    "composed closures": Case(
        """fn compose(f: fn(float32[?]) -> float32[?], g: fn(float32[?]) -> float32[?])
            -> fn(float32[?]) -> float32[?] {
          fn(x: float32[?]) { f(g(x)) }
        }
        fn square(x: float32[n]) -> float32[n] { x * x }
        entry main(x: float32[n], scale: float32[], trip_count: int64[]) -> float32[n] {
          let affine = fn(y: float32[?]) { fn() { y * scale + n }() };
          let all = for _ in trip_count with (f = compose(affine, square)) { compose(affine, f) };
          all(x)
        }""",
        make_feeds("trip_count", 0, 3, x=make_floats(4), scale=np.float32(0.5)),
        lambda x, scale, trip_count: (
            x * x * 0.5 ** (trip_count + 1) + len(x) * (2 - 0.5**trip_count)
        ),
    ),
    "sequences and optionals": Case(
        """entry main(s: sequence[float32[?]], extra: optional[float32[?]])
            -> (sequence[float32[?]], float32[?], int64[]) {
          let all = if OptionalHasElement(extra) {
            SequenceInsert(s, OptionalGetElement(extra), 0)
          } else { s };
          (SequenceErase(all), all[0], SequenceLength(all))
        }""",
        make_feeds("extra", None, make_floats(4), s=[make_floats(1), make_floats(2)]),
        lambda s, extra: (
            (s[:1], s[0], np.int64(2)) if extra is None else ([extra, s[0]], extra, np.int64(3))
        ),
    ),
    "relu then a run-time reshape": Case(
        """entry main(x: float32[?, ?], shape: int64[3]) -> float32[?, ?, ?] {
          reshape(Relu(x), shape)
        }""",
        [
            *make_feeds("shape", make_ints(2, 3, 4), make_ints(-1, 1, 2), x=make_floats(4, 6)),
            {"x": make_floats(4, 0), "shape": make_ints(0, 7, 2)},
        ],
        lambda x, shape: np.maximum(x, 0).reshape(shape),
    ),
    "one tensor in two shapes": Case(
        """entry main(x: float32[n, m]) -> (float32[n, m], float32[?]) {
          let y = MatMul(MatMul(x, Transpose(x)), x);
          (y, reshape(y, [n * m]))
        }""",
        MATRICES,
        lambda x: (x @ x.T @ x, (x @ x.T @ x).ravel()),
    ),
    "shape_of and ndarray_size": Case(
        """entry main(x: float32[?, ?])
            -> (int64[2], int32[2], int64[], uint8[], int64[0], int64[]) {
          (shape_of(x), shape_of(Transpose(x), int32), ndarray_size(x),
           ndarray_size(x, dtype = uint8), shape_of(1.5), ndarray_size(1.5))
        }""",
        MATRICES,
        lambda x: (
            make_ints(*x.shape),
            np.int32(x.T.shape),
            np.int64(x.size),
            np.uint8(x.size),
            make_ints(),
            np.int64(1),
        ),
    ),
    "topk of a constant k": Case(
        """entry main(x: float32[n, m])
            -> (float32[n, 2], int64[n, 2], int32[1, m], float32[n, 0]) {
          let (values, indices) = topk(x, 2);
          (values, indices, topk(x, 1, 0, false, true, int32, "indices"),
           topk(x, 0, returns = "values"))
        }""",
        make_feeds("x", make_floats(3, 5), TIES),
        lambda x: (
            *compute_top_k(x, 2),
            compute_top_k(x, 1, False, 0)[1].astype(np.int32),
            x[:, :0],
        ),
    ),
    "topk of a run-time k": Case(
        "entry main(x: float32[n, m], k: int64[]) -> (float32[n, ?], int64[n, ?]) { topk(x, k) }",
        make_feeds("k", 0, 1, 5, x=TIES),
        compute_top_k,
    ),
    "filled tensors": Case(
        """entry main(shape: int64[2], value: int16[]) -> (float32[?, ?], bool[?, ?], int16[?, ?]) {
          (zeros(shape), ones(shape, bool), full(shape, value))
        }""",
        make_feeds("shape", make_ints(2, 3), make_ints(0, 4), value=np.int16(-7)),
        lambda shape, value: (np.zeros(shape, "f"), np.ones(shape, bool), np.full(shape, value)),
    ),
    "broadcast_to": Case(
        """entry main(x: float32[?, ?], shape: int32[3]) -> float32[?, ?, ?] {
          broadcast_to(x, shape)
        }""",
        [
            *make_feeds(
                "x",
                make_floats(1, 4),
                make_floats(3, 1),
                make_floats(3, 4),
                shape=np.int32([2, 3, 4]),
            ),
            {"x": make_floats(1, 1), "shape": np.int32([1, 0, 2])},
        ],
        lambda x, shape: np.broadcast_to(x, shape),
    ),
    "tile": Case(
        """entry main(x: float32[n, m], r: int64[3])
            -> (float32[2 * n, 3 * m], float32[n, ?], float32[?, ?, ?]) {
          (tile(x, [2, 3]), tile(x, [r[0]]), tile(x, r))
        }""",
        [feed | {"r": r} for feed in MATRICES for r in (make_ints(2, 1, 3), make_ints(0, 2, 1))],
        lambda x, r: (np.tile(x, (2, 3)), np.tile(x, r[0]), np.tile(x, r)),
    ),
    "arange and slice": Case(
        """entry main(x: float32[?], r: int64[3]) -> (int64[?], float32[?], float32[?]) {
          (arange(r[0], r[1], r[2]), arange(float32(r[1])),
           slice(x, [r[0]], [r[1]], steps = [r[2]]))
        }""",
        make_feeds(
            "r", make_ints(1, 8, 3), make_ints(7, -20, -2), make_ints(4, 4, 1), x=make_floats(9)
        ),
        lambda x, r: (np.arange(*r), np.arange(r[1], dtype="f"), x[slice(*r)]),
    ),
    "sizes that depend on data": Case(
        """entry main(x: int32[n]) -> (int64[1, ?], int32[?], int64[?], int32[?]) {
          let (values, _, _, counts) = unique(x);
          (nonzero(x) * 2, values + 1, counts, compress(x, x > 1) * 3)
        }""",
        make_feeds("x", np.int32([2, 0, 5, 2, 1]), np.int32([0, 0]), np.int32([])),
        lambda x: (
            np.array(np.nonzero(x)) * 2,
            np.unique(x) + 1,
            np.unique(x, return_counts=True)[1],
            x[x > 1] * 3,
        ),
    ),
    "non-max suppression": Case(
        """entry main(boxes: float32[1, n, 4], scores: float32[1, 1, n], iou: float32[])
            -> int64[?] {
          Transpose(non_max_suppression(boxes, scores, 10, iou))[2]
        }""",
        make_feeds("iou", np.float32(0.5), np.float32(0.9), boxes=BOXES, scores=SCORES),
        # The first two boxes overlap by 0.9 / 1.1.
        lambda boxes, scores, iou: make_ints(1, 2) if iou < 0.9 / 1.1 else make_ints(1, 0, 2),
    ),
}
