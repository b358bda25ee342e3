"""If, Loop, Scan and sequences, in forms that ONNX's node cases omit."""

import numpy as np
import onnxruntime
import pytest

import lithe
import onnx_text


def make_floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def make_scalar(value):
    return np.array(value, np.int64)


def assert_matches_onnxruntime(graph, feeds, opset=21):
    model = onnx_text.parse_graph(graph, opset)
    compiled = lithe.jit(model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for feed in feeds:
        for output in zip(compiled.run(feed).values(), session.run(None, feed), strict=True):
            for pair in zip(*output, strict=True) if isinstance(output[1], list) else [output]:
                np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-6, strict=True)
    return compiled


# As PyTorch exports `x.squeeze(1)`.
SQUEEZE_IF_ONE = """
  one = Constant <value_ints = [1]> ()
  extent = Shape <start = 1, end = 2> (x)
  is_one = Equal(extent, one)
  squeezed = If(is_one) <
    then_branch = yes () => (a) { a = Squeeze(x, one) },
    else_branch = no () => (b) { b = Identity(x) }
  >"""
MATRICES = [{"x": make_floats(3, 1)}, {"x": make_floats(3, 4)}]


def test_nodes_after_branches_of_different_rank_are_specialized():
    graph = f"""(float[n, m] x) => (float[k] y, int64 rank) {{ {SQUEEZE_IF_ONE}
      shape = Shape(squeezed)
      rank = Size(shape)
      last = Softmax(squeezed)
      flat = Constant <value_ints = [-1]> ()
      y = Reshape(last, flat)
    }}"""
    assert_matches_onnxruntime(graph, MATRICES)


def test_rank_conflict_in_a_subgraph_is_specialized_in_the_outer_graph():
    graph = f"""(float[n, m] x, bool c) => (float[k] y) {{
      z = If(c) <
        then_branch = inner () => (squeezed) {{ {SQUEEZE_IF_ONE} }},
        else_branch = other () => (d) {{ d = Neg(x) }}
      >
      last = Softmax(z)
      flat = Constant <value_ints = [-1]> ()
      y = Reshape(last, flat)
    }}"""
    assert_matches_onnxruntime(
        graph, [feed | {"c": np.array(c)} for feed in MATRICES for c in (True, False)]
    )


def test_a_branch_that_cannot_be_typed_fails_only_when_taken():
    graph = f"""(float[n, m] x) => (float[n] y) {{ {SQUEEZE_IF_ONE}
      y = Einsum <equation = "i->i"> (squeezed)
    }}"""
    model = assert_matches_onnxruntime(graph, MATRICES[:1])
    with pytest.raises(lithe.Error, match=r"If.*failed to compile: Einsum"):
        model.run(MATRICES[1])


def test_output_with_data_dependent_rank_is_rejected():
    graph = f"(float[n, m] x) => (float[n] squeezed) {{ {SQUEEZE_IF_ONE} }}"
    with pytest.raises(lithe.Error, match=r"If.*rank 1 or 2.*--shape"):
        lithe.jit(onnx_text.parse_graph(graph))


def test_a_loop_grows_its_state_stacks_rows_and_stops_early():
    graph = """(int64 trip_count, bool go, float[n] x) => (float[k] grown, float[t, n] rows) {
      limit = Constant <value_int = 40> ()
      grown, rows = Loop(trip_count, go, x) <body = body (int64 i, bool c, float[k] a)
          => (bool more, float[l] b, float[n] row) {
        b = Concat <axis = 0> (a, x)
        size = Size(b)
        more = Less(size, limit)
        step = Cast <to = 1> (i)
        row = Mul(x, step)
      }>
    }"""
    feeds = [
        {"trip_count": make_scalar(t), "go": np.array(True), "x": make_floats(3)}
        for t in (1, 2, 500)
    ]
    model = assert_matches_onnxruntime(graph, feeds)
    for no_iterations in {"trip_count": 0}, {"go": False}:
        grown, rows = model.run(feeds[0] | no_iterations).values()
        assert (grown.tolist(), rows.shape) == (make_floats(3).tolist(), (0, 3))


def test_scan_outputs_of_different_shapes_are_an_error():
    graph = """(int64 trip_count) => (int64[t, k] rows) {
      zero = Constant <value_int = 0> ()
      one = Constant <value_int = 1> ()
      rows = Loop(trip_count, "") <body = body (int64 i, bool c) => (bool more, int64[k] row) {
        more = Identity(c)
        end = Add(i, one)
        row = Range(zero, end, one)
      }>
    }"""
    model = lithe.jit(onnx_text.parse_graph(graph))
    assert model.run({"trip_count": 1})["rows"].tolist() == [[0]]
    with pytest.raises(lithe.Error, match=r"Loop.*has extent 2, expected 1"):
        model.run({"trip_count": 2})


def test_loop_accumulates_outputs_in_linear_time():
    """Copying the accumulated outputs in every iteration would take quadratic time."""
    graph = """(int64 trip_count) => (int64[t] joined, int64[t] rows) {
      none = SequenceEmpty <dtype = 7> ()
      zero = Constant <value_int = 0> ()
      all, rows = Loop(trip_count, "", none) <body = body (int64 i, bool c, seq(int64) s)
          => (bool more, seq(int64) longer, int64 row) {
        more = Identity(c)
        row = Identity(i)
        is_positive = Greater(i, zero)
        longer = If(is_positive) <
          then_branch = yes () => (a) { a = SequenceInsert(s, i) },
          else_branch = no () => (b) { b = Identity(s) }
        >
      }>
      joined = ConcatFromSequence <axis = 0, new_axis = 1> (all)
    }"""
    joined, rows = lithe.jit(onnx_text.parse_graph(graph)).run({"trip_count": 500_000}).values()
    np.testing.assert_array_equal(rows, np.arange(500_000))
    np.testing.assert_array_equal(joined, np.arange(1, 500_000))


SCAN_BODY = """body = body (float[d] sum, float[d] p, float[d] q)
    => (float[d] next, float[d] first, float[d] second) {
  first = Mul(p, q)
  next = Add(sum, first)
  second = Neg(next)
}"""


def test_scan_along_any_axis_in_either_direction():
    graph = f"""(float[d] s, float[t, d] a, float[d, t] b)
        => (float[d] last, float[d, t] y, float[t, d] z) {{
      last, y, z = Scan(s, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1],
          scan_input_directions = [1, 0], scan_output_axes = [1, 0],
          scan_output_directions = [0, 1], {SCAN_BODY}>
    }}"""
    assert_matches_onnxruntime(
        graph,
        [{"s": make_floats(3), "a": make_floats(t, 3), "b": make_floats(3, t)} for t in (1, 5)],
    )


def test_scan_8_has_a_batch_axis_and_lengths():
    graph = f"""(int64[n] lengths, float[n, d] s, float[n, t, d] a, float[n, t, d] b)
        => (float[n, d] last, float[n, t, d] y, float[n, t, d] z) {{
      last, y, z = Scan(lengths, s, a, b) <num_scan_inputs = 2, directions = [0, 1], {SCAN_BODY}>
    }}"""
    feed = {"s": make_floats(2, 3), "a": make_floats(2, 4, 3), "b": make_floats(2, 4, 3) + 1}
    assert_matches_onnxruntime(
        graph, [feed | {"lengths": np.int64(n)} for n in ([4, 4], [2, 3])], opset=8
    )


@pytest.mark.parametrize(
    ("declared", "splits"), [("int64", [1, 3, 9]), ("int64[k]", [[7], [2, 1, 4]])]
)
def test_split_map_and_join_sequences_of_unknown_length(declared, splits):
    graph = f"""(float[n, m] x, {declared} split) => (seq(float[n, ?]) parts, float[n, m] y) {{
      parts = SplitToSequence <axis = 1> (x, split)
      mapped = SequenceMap(parts) <body = body (float[n, ?] p) => (float[n, ?] q) {{
        q = Softmax(p)
      }}>
      y = ConcatFromSequence <axis = -1> (mapped)
    }}"""
    assert_matches_onnxruntime(
        graph, [{"x": make_floats(2, 7), "split": make_scalar(split)} for split in splits]
    )


def test_sequence_indices_are_bounds_checked():
    graph = """(float[n, 2] x, int64 at) => (float[2] y, seq(float[2]) others) {
      rows = SplitToSequence <keepdims = 0> (x)
      y = SequenceAt(rows, at)
      others = SequenceErase(rows, at)
    }"""
    model = assert_matches_onnxruntime(
        graph, [{"x": make_floats(3, 2), "at": make_scalar(at)} for at in (-3, -1, 0, 2)]
    )
    for at in -4, 3:
        with pytest.raises(
            lithe.Error, match=f"position {at} is out of range for a sequence of length 3"
        ):
            model.run({"x": make_floats(3, 2), "at": at})


@pytest.mark.parametrize("declared", ["float[3, 2, 4]", "float[t, b, 4]"])
def test_unbind_removes_the_axis(declared):
    graph = f"""({declared} x) => (seq(float[?, 4]) rows) {{
      one = Constant <value_int = 1> ()
      rows = SplitToSequence <keepdims = 0> (x, one)
    }}"""
    assert_matches_onnxruntime(graph, [{"x": make_floats(3, 2, 4)}])


def test_unbind_with_a_run_time_split_size():
    graph = """(float[t, 4] x, int64 size) => (seq(float[4]) rows) {
      rows = SplitToSequence <keepdims = 0> (x, size)
    }"""
    model = assert_matches_onnxruntime(graph, [{"x": make_floats(2, 4), "size": make_scalar(1)}])
    with pytest.raises(lithe.Error, match="split size is 2, expected 1 with keepdims = 0"):
        model.run({"x": make_floats(2, 4), "size": 2})


def make_guarded_if(output, comparison, limit):
    """An If on `comparison`(x.shape[0], limit), whose else branch is ill-typed."""
    return f"""{output}_limit = Constant <value_ints = [{limit}]> ()
      {output}_condition = {comparison}(rows, {output}_limit)
      {output} = If({output}_condition) <
        then_branch = yes () => ({output}_a) {{ {output}_a = Neg(x) }},
        else_branch = no () => ({output}_b) {{ {output}_b = Softmax <axis = 5> (x) }}
      >
    """


def make_conditional_model(body):
    return onnx_text.parse_graph(f"""(float[n, 2] x, bool c) => (float[?, ?] y) {{
      rows = Shape <end = 1> (x)
      w = Constant <value = float[1, 4] {{1, 2, 3, 4}}> ()
      {body}
    }}""")


@pytest.mark.parametrize(
    "body",
    [
        make_guarded_if("a", "Equal", 1) + "y = MatMul(w, a)",
        make_guarded_if("a", "Greater", 6) + "y = MatMul(w, a)",
        make_guarded_if("a", "Greater", 6) + make_guarded_if("y", "Less", 3),
        f"""z = MatMul(w, x)
        y = If(c) <
          then_branch = p () => (a) {{ {make_guarded_if("a", "Less", 3)} }},
          else_branch = q () => (b) {{ {make_guarded_if("b", "Equal", 5)} }}
        >""",
    ],
    ids=["equality", "bound", "two bounds", "nested"],
)
def test_ill_typed_branch_that_every_input_takes_is_a_compile_error(body):
    with pytest.raises(lithe.Error, match=r"fails for every input: If .*Softmax .*axis 5"):
        lithe.jit(make_conditional_model(body))


def test_ill_typed_branches_that_one_shape_avoids_compile():
    body = make_guarded_if("a", "Greater", 3) + make_guarded_if("y", "Less", 5)
    x = make_floats(4, 2)
    y = lithe.jit(make_conditional_model(body)).run({"x": x, "c": True})["y"]
    np.testing.assert_array_equal(y, -x)


def test_slice_bounds_of_dynamic_length_compile_in_a_branch():
    graph = """(float[n, m] x, int64[k] starts, int64[k] ends, bool c) => (float[?, ?] y) {
      y = If(c) <
        then_branch = yes () => (a) { a = Slice(x, starts, ends) },
        else_branch = no () => (b) { b = Identity(x) }
      >
    }"""
    feed = {"x": make_floats(4, 5), "c": np.array(True)}
    bounds = [([1], [-1]), ([0, 2], [3, 99])]
    assert_matches_onnxruntime(
        graph,
        [feed | {"starts": np.int64(starts), "ends": np.int64(ends)} for starts, ends in bounds],
    )
