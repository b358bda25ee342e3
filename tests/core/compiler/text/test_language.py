"""Text programs, through compile, save, load and run."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from core.compiler.text.language_cases import CASES, make_floats, make_ints

import lithe
import onnx_text


def assert_equal_values(actual, expected):
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_equal_values(*pair)
    elif isinstance(expected, str):
        assert actual == expected
    elif expected.dtype.kind == "f":
        scale = np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, atol=1e-5 * scale, rtol=0, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_outputs(model, feed, expected):
    outputs = tuple(model.run(feed).values())
    assert_equal_values(outputs, expected if isinstance(expected, tuple) else (expected,))


def jit_text(source):
    return lithe.jit(source.encode(), format="lir")


@pytest.mark.parametrize("name", CASES)
def test_round_trip(cli, compile_program, tmp_path, name):
    case = CASES[name]
    original = compile_program(case.source)
    reprinted = compile_program(original.ir)
    assert reprinted.ir == original.ir
    cli("repack", original.path, "-o", tmp_path / "again.lithe", "--compress", "zstd")
    assert (tmp_path / "again.lithe").read_bytes() == original.path.read_bytes()
    for program in original, reprinted:
        model = lithe.load(program.path)
        for feed in case.feeds:
            assert_outputs(model, feed, case.reference(**feed))


def test_every_opcode_has_a_case(compile_program, repository):
    table = set(re.findall(r"X\((\w+),", (repository / "schema/opcodes.h").read_text()))
    assert set().union(*(compile_program(case.source).opcodes for case in CASES.values())) == table


@pytest.mark.parametrize("after", ["import", "pack", "encode-weights", "outline"])
def test_an_onnx_model_prints_as_a_program(compile_program, after):
    model = onnx_text.parse_graph("""(float[N, 2, H, H] x, float[3, 2, 3, 3] w)
        => (float[N, 3, A, B] y) {
      c = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
      p = MaxPool <kernel_shape = [2, 2], ceil_mode = 1, strides = [2, 2]> (c)
      y = Softmax <axis = 1> (p)
    }""")
    original = compile_program(model, after=after)
    reprinted = compile_program(original.ir)
    assert reprinted.ir == original.ir
    feed = {"x": make_floats(2, 2, 9, 14), "w": make_floats(3, 2, 3, 3)}
    assert_outputs(lithe.load(reprinted.path), feed, lithe.load(original.path).run(feed)["y"])


SHAPE_PROGRAM = """entry main(x: float32[{extents}]) -> (int64[{rank}], int32[], float32[{any}]) {{
  let y = Exp(x);
  (shape_of(y), ndarray_size(y, int32), tile(ones(shape_of(y)), [2]))
}}"""


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0), (2, 5)])
def test_folded_and_unfolded_programs_match(compile_program, shape):
    x = make_floats(*shape)
    for extents in list(map(str, shape)), ["?"] * len(shape):
        free = ", ".join("?" * max(len(shape), 1))
        source = SHAPE_PROGRAM.format(extents=", ".join(extents), rank=len(shape), any=free)
        program = compile_program(source)
        assert ("ShapeOf" in program.opcodes) == ("?" in extents)
        expected = make_ints(*shape), np.int32(x.size), np.tile(np.ones_like(x), 2)
        assert_outputs(lithe.load(program.path), {"x": x}, expected)


def test_shapes_need_no_kernel_and_static_extents_no_instruction(compile_program):
    source = "entry main(x: float32[n, 7]) -> int64[] {{ shape_of(Tanh(x))[{}] }}"
    assert compile_program(source.format(1)).opcodes == {"Return"}
    assert compile_program(source.format(0)).opcodes == {"ShapeOf", "FromInts", "Return"}
    assert compile_program(source.format(0), "--shape", "x=2x7").opcodes == {"Return"}


def test_only_a_run_time_k_makes_the_shape_depend_on_data(compile_program):
    source = "entry main(x: float32[3, 5], k: int64[]) -> float32[3, ?] {{ topk(x, {}).0 * 2 }}"
    constant, run_time = compile_program(source.format(2)), compile_program(source.format("k"))
    assert not constant.opcodes & {"ShapeOf", "ReadInt"}
    assert run_time.opcodes & {"ShapeOf", "ReadInt"}


@pytest.mark.parametrize("dims", ["1, 4, 2", "a, b, c"])
def test_mxnet_shape_array(dims):
    """MXNet's exporter writes `shape_array` as one Shape node."""
    model = onnx_text.parse_graph(
        f"(float[{dims}] data) => (int64[3] s) {{ s = Shape(data) }}", opset=12
    )
    onnx.checker.check_model(model)
    assert_outputs(lithe.jit(model), {"data": make_floats(1, 4, 2)}, make_ints(1, 4, 2))


def test_entries_have_names_and_signatures():
    model = jit_text("""entry b(x: float32[n, 2]) -> (y: float32[n, 2]) { a(x) + 1 }
                   entry a(x: float32[n, 2]) -> float32[n, 2] { -x }""")
    x = make_floats(3, 2)
    assert list(model.entries) == ["b", "a"]
    assert_equal_values(model.run({"x": x})["y"], 1 - x)
    assert_equal_values(model.run({"x": x}, entry="a")["output"], -x)


PEAK_GROWTH = """
import re, sys, lithe
model = lithe.load(sys.argv[1])
def measure_peak_kilobytes(call_count):
    feed = {"n": call_count, "x": [0.0] * 64, "step": [1.0] * 64}
    assert model.run(feed)["output"].tolist() == [call_count] * 64
    return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
before = measure_peak_kilobytes(1000)
print(measure_peak_kilobytes(1_000_000) - before)
"""


def test_a_million_tail_calls_take_constant_memory(compile_program):
    program = compile_program("""entry count(n: int64[], x: float32[m], step: float32[m])
        -> float32[m] {
      if n == 0 { x } else { count(n - 1, x + step, step) }
    }""")
    # Keeping even one pointer for each turn would take 8 MB.
    assert int(subprocess.check_output([sys.executable, "-c", PEAK_GROWTH, program.path])) < 1024


def test_unbounded_recursion_is_an_error_and_the_model_still_works():
    model = jit_text("entry f(n: int64[]) -> int64[] { if n == 0 { 0 } else { 1 + f(n - 1) } }")
    with pytest.raises(lithe.Error, match="call depth"):
        model.run({"n": -1})
    assert model.run({"n": 1000})["output"] == 1000


def test_tree_lstm(repository, tmp_path):
    rng = np.random.default_rng(0)

    def make_tree(depth, max_child_count):
        forest = ("Nil",)
        for _ in range(rng.integers(1, max_child_count + 1) if depth else 0):
            forest = ("Cons", make_tree(depth - 1, max_child_count), forest)
        return ("Node", rng.standard_normal(w.shape[2]).astype("f"), forest)

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def encode(tree):
        _, x, forest = tree
        children = []
        while forest[0] == "Cons":
            children.append(encode(forest[1]))
            forest = forest[2]
        i, o, update, _ = w @ x + b + u @ sum((h for h, _ in children), np.zeros_like(b[0]))
        retained = sum(sigmoid(w[3] @ x + b[3] + u[3] @ h) * c for h, c in children)
        c = sigmoid(i) * np.tanh(update) + retained
        return sigmoid(o) * np.tanh(c), c

    lithe.compile(repository / "docs/examples/tree_lstm.lir", tmp_path / "t.lithe", target="host")
    model = lithe.load(tmp_path / "t.lithe")
    for hidden, features, depth, max_child_count in (
        (1, 1, 0, 1),
        (8, 5, 4, 3),
        (17, 3, 200, 1),
        (4, 9, 1, 99),
    ):
        w, u = make_floats(4, hidden, features), make_floats(4, hidden, hidden) / hidden
        b, tree = make_floats(4, hidden), make_tree(depth, max_child_count)
        assert_outputs(model, {"tree": tree, "w": w, "u": u, "b": b}, encode(tree))


def test_the_programs_in_the_docs_run(repository, tmp_path):
    page = (repository / "docs/language.md").read_text()
    first, primitives = re.findall(r"```lir\n(.*?)```", page, re.DOTALL)
    (tmp_path / "program.lir").write_text(first)
    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    x = make_floats(3, 4)
    assert_outputs(jit_text(primitives), {"x": x}, np.maximum(x, 0).mean(1))


@pytest.mark.parametrize(
    ("body", "feed", "message"),
    [
        ("float32([ndarray_size(x, int8)])", {}, "200 does not fit in int8"),
        ("float32(shape_of(x, int8))", {}, "200 does not fit in int8"),
        ('float32(topk(x, 1, dtype = int8, returns = "indices"))', {}, "200 elements.*int8"),
        ("topk(x, k).0", {"k": 201}, "TopK 'line 2'.*201"),
        ("zeros([k])", {"k": -1}, "zeros 'line 2'.*-1"),
        ("reshape(x, [k])", {"k": 7}, "Reshape 'line 2'"),
        ("broadcast_to(x, [k])", {"k": 1}, "broadcast_to 'line 2'"),
        ("let y: float32[3] = x; y", {}, "line 2: axis 0 has extent 200, expected 3"),
        ('require(k > 5, "k is {}", k); x', {"k": 2}, "line 2: k is 2"),
        ('if k < 5 { require(false, "small"); }; x', {"k": 2}, "line 2: small"),
        ("zeros([n // k])", {"k": 0}, "line 2: division by zero"),
    ],
)
def test_run_time_errors(body, feed, message):
    model = jit_text(f"entry main(x: float32[n], k: int64[]) -> float32[?] {{\n{body}\n}}")
    with pytest.raises(lithe.Error, match=message):
        model.run({"x": make_floats(200), "k": 0} | feed)


# The error is expected at the ‸.
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x + ‸y", "'y' is not defined"),
        ("let y = x ‸y", "expected ';', but found 'y'"),
        ('let s = "é"; ‸$', "unexpected character '$'"),
        ('‸"open', "unterminated quote"),
        ("‸Frobnicate(x)", "'Frobnicate' is not a function, a constructor or an operator"),
        ("x ‸+ [1.0, 2.0]", "Add 'line 3': sizes 3 and 2"),
        ("‸int32(x)", "expected float32[3], but found int32[3]"),
        ("let (a, b, c) = ‸(x, x); x", "expected 3 values, but found 2"),
        ("‸main(x)", "expected 2 arguments, but found 1"),
        ("‸x(1)", "expected a function, but found float32[3]"),
        ("‸(x, x).2", "has no field 2"),
        ("‸match t { A => x }", "no arm matches B"),
        ("match t { A => x, ‸B => x }", "B has 1 fields, but the pattern has 0"),
        ("match t { _ => x, ‸A => x }", "an earlier arm already matches A"),
        ("let y = ‸if x[0] > 0 { x } else { 1 }; x", "one branch returns float32[3], but another"),
        ("if ‸x { x } else { x }", "expected bool[], but found float32[3]"),
        ("for i in 2 with (y = x) { ‸[y] }", "expected float32[?], but found float32[1, 3]"),
        ("topk(x, 1, ‸axes = 0)", "the arguments of topk are: x, k, axis"),
        ("‸topk(x, 4).0", "TopK"),
        ("uint8(‸256)", "256 does not fit in uint8"),
        ("‸float32[3](1, 2)", "element count is 2, expected 3"),
        ("let y: ‸float[3] = x; y", "expected a type"),
        ("let y: float32[3] = %map |i: 3| { ‸x[i, i] }; y", "read with 2 indices, expected 1"),
        ("let y: float32[3] = ‸%field(x); y", "malformed statement"),
        ("(" * 255 + "(‸" + "(" * 100_000, "nested more than 256 deep"),
    ],
    ids=lambda text: text[:40],
)
def test_compile_errors_have_line_and_column(cli, tmp_path, body, message):
    path = tmp_path / "p.lir"
    head = "type T { A, B(T) }\nentry main(x: float32[3], t: T) -> float32[3] {\n"
    path.write_text(head + body.replace("‸", "") + "\n}")
    error = cli("compile", path, "-o", tmp_path / "p.lithe", status=1).stderr
    assert f"{path}:3:{body.index('‸') + 1}: " in error
    assert message in error


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "1:1: the program has no entry"),
        ("fn f() {}\nfn f() {}", "2:1: 'f' is declared twice"),
        ("entry f(x) -> int64[] { 1 }", "1:9: a parameter is written as 'name: type'"),
        ("const a = 1; fn f() {" + "let a = (a, a);" * 99 + "}", "more than 4096 parts"),
        ("entry f() -> int64[] {", "1:23: expected an expression, but found the end of the file"),
    ],
)
def test_invalid_declarations(source, message):
    with pytest.raises(lithe.Error, match=message):
        jit_text(source)


def test_utf8_with_bom_compiles_and_utf16_is_rejected():
    source = "# é\r\nentry f() -> int64[] {\r\n 1 }\r\n"
    assert lithe.jit(source.encode("utf-8-sig"), format="lir").run({})["output"] == 1
    with pytest.raises(lithe.Error, match="UTF-16"):
        lithe.jit(source.encode("utf-16"), format="lir")
