"""The standard operators against NumPy and ONNX Runtime, at sizes beyond ONNX's own cases."""

import numpy as np
import onnxruntime
import pytest

import lithe
from onnx_text import parse_graph

RANDOM = np.random.default_rng(0)
ONNX_NAMES = {"float32": "float", "float64": "double"}


@pytest.fixture
def build(tmp_path):
    """Compiles a graph into a function from its inputs, in order, to its outputs."""

    def compile_and_load(graph, opset=21, threads=3):
        proto = parse_graph(graph, opset)
        lithe.compile(proto, tmp_path / "m.lithe", target="host")
        loaded = lithe.load(tmp_path / "m.lithe", threads=threads)
        names = [value.name for value in proto.graph.input]
        return lambda *inputs: list(loaded.run(dict(zip(names, inputs, strict=True))).values())

    return compile_and_load


def run_onnxruntime(graph, *inputs):
    session = onnxruntime.InferenceSession(parse_graph(graph).SerializeToString())
    return session.run(None, {v.name: x for v, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_outputs_equal(actual, expected):
    for actual_output, expected_output in zip(actual, expected, strict=True):
        assert actual_output.shape == np.shape(expected_output)
        np.testing.assert_array_equal(actual_output, expected_output)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64", "uint32"])
@pytest.mark.parametrize(("axis", "largest"), [(-1, 1), (-1, 0), (0, 1)])
def test_top_k_is_a_stable_sort(build, dtype, axis, largest):
    t = ONNX_NAMES.get(dtype, dtype)
    top_k = build(f"""({t}[a, b] x, int64[1] k) => ({t}[?, ?] v, int64[?, ?] i) {{
      v, i = TopK<axis = {axis}, largest = {largest}>(x, k) }}""")
    for shape in [(1, 1), (0, 5), (3, 17), (70, 300)]:
        x = RANDOM.integers(0 if dtype[0] == "u" else -50, 50, shape).astype(dtype)
        if dtype[0] == "f":
            special = RANDOM.random(shape) < 0.05
            x[special] = RANDOM.choice([np.nan, np.inf, -np.inf, -0.0], special.sum())
        ranks = np.unique(x, return_inverse=True)[1].reshape(shape)
        order = np.argsort(-ranks if largest else ranks, axis, kind="stable")
        for k in {min(k, shape[axis]) for k in (0, 1, 5, 24, 25, 160, 300)}:
            indices = order.take(range(k), axis)
            assert_outputs_equal(top_k(x, [k]), [np.take_along_axis(x, indices, axis), indices])
    for k, bound in [(301, "at most"), (-1, "at least 0")]:
        with pytest.raises(lithe.Error, match=f"TopK.*k is {k}, expected {bound}"):
            top_k(x, [k])


def test_top_k_and_unique_above_the_partitioning_threshold(build):
    run = build("""(float[n] x, int64[1] k) => (float[?] v, int64[?] i, float[?] distinct) {
      v, i = TopK(x, k)
      distinct = Unique(x) }""")
    noise = RANDOM.integers(0, 150_000, 200_000).astype(np.float32)
    for x in (noise, np.sort(noise), -np.sort(noise), np.zeros_like(noise)):
        order = np.argsort(-x, kind="stable")
        for k in (20_000, 70_000, 200_000):
            assert_outputs_equal(run(x, [k]), [x[order[:k]], order[:k], np.unique(x)])


@pytest.mark.parametrize("t", ["float", "int64", "string"])
@pytest.mark.parametrize(("axis", "is_sorted"), [(None, 1), (None, 0), (1, 1), (-3, 0)])
def test_unique(build, t, axis, is_sorted):
    attributes = f"sorted = {is_sorted}" + ("" if axis is None else f", axis = {axis}")
    unique = build(f"""({t}[a, b, c] x) => ({t}[] y, int64[?] f, int64[?] i, int64[?] n) {{
      y, f, i, n = Unique<{attributes}>(x) }}""")
    for shape in [(1, 1, 1), (0, 0, 1), (2, 40, 1), (60, 2, 1)]:
        x = RANDOM.integers(-2, 2, shape).astype({"float": "float32", "string": "str"}.get(t, t))
        y, first_indices, inverse, counts = np.unique(x, True, True, True, axis)
        order = np.arange(len(first_indices)) if is_sorted else np.argsort(first_indices)
        expected = [
            y.take(order, axis),
            first_indices[order],
            np.argsort(order)[inverse.ravel()],
            counts[order],
        ]
        assert_outputs_equal(unique(x), expected)


def test_unique_sorts_strings_with_common_prefixes(build):
    unique = build("(string[n] x) => (string[?] y) { y = Unique(x) }")
    words = [
        prefix + suffix for prefix in ("", "1234567", "12345678") for suffix in ("é", "b", "", "a")
    ]
    assert_outputs_equal(unique(words * 2), [sorted(words)])


def test_non_zero_and_compress(build):
    select = build("""(float[a, b, c] x, bool[n] keep) => (int64[3, ?] i, float[a, ?, c] y) {
      i = NonZero(x)
      y = Compress<axis = 1>(x, keep) }""")
    for shape in [(0, 3, 2), (1, 1, 1), (2, 4, 40_000), (4, 9, 33)]:
        for density in (0, 0.3, 1):
            x = (RANDOM.random(shape) < density).astype(np.float32)
            keep = RANDOM.random(shape[1] - 1) < density
            assert_outputs_equal(select(x, keep), [np.array(x.nonzero()), x.compress(keep, 1)])
    with pytest.raises(lithe.Error, match="Compress"):
        select(x, [True] * 10)


@pytest.mark.parametrize("center_point_box", [0, 1])
def test_non_max_suppression(build, center_point_box):
    graph = f"""(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] max_count, float[1] iou,
      float[1] score_threshold) => (int64[?, 3] y) {{
      y = NonMaxSuppression<center_point_box = {center_point_box}>(
        boxes, scores, max_count, iou, score_threshold) }}"""
    suppress = build(graph)
    for count, max_count in [(1, 5), (300, 0), (300, 7), (300, 2**63 - 1)]:
        boxes = RANDOM.random((2, count, 4), np.float32)
        scores = RANDOM.integers(0, 50, (2, 3, count)).astype(np.float32)
        inputs = boxes, scores, np.array([max_count]), np.float32([0.3]), np.float32([10])
        assert_outputs_equal(suppress(*inputs), run_onnxruntime(graph, *inputs))


@pytest.mark.parametrize(
    ("inverse", "onesided", "parts", "transform"),
    [
        (0, 0, 2, np.fft.fft),
        (1, 0, 2, np.fft.ifft),
        (0, 1, 1, np.fft.rfft),
        (1, 1, 2, np.fft.irfft),
    ],
)
def test_dft_matches_numpy_at_smooth_and_prime_lengths(build, inverse, onesided, parts, transform):
    dft = build(f"""(double[a, b, {parts}] x, int64 n, int64 axis) => (double[?, ?, ?] y) {{
      y = DFT<inverse = {inverse}, onesided = {onesided}>(x, n, axis) }}""")
    x = RANDOM.normal(size=(37, 300, parts))
    signal = x[..., 0] + 1j * x[..., 1] if parts == 2 else x[..., 0]
    for n in [*range(1, 33), 58, 97, 400, 512, 529, 1009, 4099, 12_288]:
        for axis in (0, 1):
            (y,) = dft(x, n, axis)
            y = y[..., 0] + 1j * y[..., 1] if y.shape[-1] == 2 else y[..., 0]
            np.testing.assert_allclose(y, transform(signal, n, axis), rtol=0, atol=1e-11)


def test_det(build):
    det = build("(float[b, m, n] x) => (float[b] y) { y = Det(x) }")
    for n in (0, 1, 2, 9, 30):
        x = RANDOM.normal(size=(5, n, n)).astype(np.float32)
        x[0, :, :1] = 0
        np.testing.assert_allclose(det(x)[0], np.linalg.det(x.astype(np.float64)), rtol=1e-6)
    with pytest.raises(lithe.Error, match="square"):
        det(x[:, 1:])


def test_random_numbers_follow_their_distributions_and_their_seeds(build):
    graph = """(float[n] p, float[1, 3] logits) => (float[n] u, double[n] g, float[n] b,
      int32[1, ?] m, float[9] fresh, float[9] other) {
      u = RandomUniformLike<low = 2.0, high = 6.0, seed = 1.0>(p)
      g = RandomNormalLike<mean = 1.0, scale = 3.0, seed = 2.0, dtype = 11>(p)
      b = Bernoulli<seed = 3.0>(p)
      m = Multinomial<sample_size = 100001, seed = 4.0>(logits)
      fresh = RandomUniform<shape = [9]>()
      other = RandomUniform<shape = [9]>() }"""
    inputs = np.full(100_001, 0.25, np.float32), np.float32([[0, -np.inf, np.log(3)]])
    draw = build(graph)
    uniform, normal, bernoulli, multinomial, fresh, other = first = draw(*inputs)
    # Each tolerance is about five standard errors.
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.03)
    np.testing.assert_allclose(np.quantile(normal, [0.1587, 0.5, 0.8413]), [-2, 1, 4], atol=0.07)
    assert abs(np.corrcoef(normal[:-1], normal[1:])[0, 1]) < 0.016
    assert bernoulli.mean() == pytest.approx(0.25, abs=0.007)
    np.testing.assert_allclose(np.bincount(multinomial[0]) / 100_001, [0.25, 0, 0.75], atol=0.007)
    assert not np.array_equal(fresh, other)
    assert not np.array_equal(draw(*inputs)[0], uniform)
    reloaded = build(graph, threads=1)(*inputs)
    assert_outputs_equal(reloaded[:4], first[:4])
    assert not np.array_equal(reloaded[4], fresh)


# The last two words have a delimiter at the boundary of a search block.
WORDS = np.array(["  a  b c ", "", "Été, ÉTÉ,,", "the", "THE", "x"], object)
WORDS = np.append(WORDS, np.array(["a" * 16_383 + ", b", " " * 16_384 + "a" * 16_384], object))


@pytest.mark.parametrize(("delimiter", "max_count"), [("", -1), ("", 1), (",", -1), (", ", 1)])
def test_string_split_matches_python(build, delimiter, max_count):
    split = build(f"""(string[n] x) => (string[n, ?] y, int64[n] z) {{
      y, z = StringSplit<delimiter = "{delimiter}", maxsplit = {max_count}>(x) }}""")
    parts = [word.split(delimiter or None, max_count) for word in WORDS]
    width = max(map(len, parts))
    assert_outputs_equal(
        split(WORDS), [[p + [""] * (width - len(p)) for p in parts], list(map(len, parts))]
    )


def test_string_concat_equal_and_normalizer(build):
    run = build("""(string[n] x, string[1] s) => (string[?] y, bool[n] same, string[?] lower) {
      joined = StringConcat(x, s)
      y = Concat<axis = 0>(joined, x)
      same = Equal(s, x)
      lower = StringNormalizer<case_change_action = "LOWER", stopwords = ["The"]>(x) }""")
    lower = [word.lower() for word in WORDS if word.lower() != "the"]
    assert_outputs_equal(run(WORDS, ["x"]), [[*(WORDS + "x"), *WORDS], WORDS == "x", lower])


@pytest.mark.parametrize(
    ("locale", "upper", "lower"),
    [
        ("en_US", "IIIİÉÉ", "ii\u0131iéé"),
        ("C", "II\u0131İéÉ", "ii\u0131İéÉ"),
        ("tr_TR.UTF-8", "İIIİÉÉ", "i\u0131\u0131iéé"),
    ],
)
def test_string_normalizer_follows_its_locale(build, locale, upper, lower):
    run = build(f"""(string[n] x) => (string[?] upper, string[?] lower) {{
      upper = StringNormalizer<case_change_action = "UPPER", locale = "{locale}">(x)
      lower = StringNormalizer<case_change_action = "LOWER", locale = "{locale}">(x) }}""")
    assert_outputs_equal(run(["iI\u0131İéÉ"]), [[upper], [lower]])


def test_casts_to_and_from_strings(build):
    run = build("""(float[n] x, string[m] s) => (string[n] text, float[n] back, int32[m] i) {
      text = Cast<to = 8>(x)
      back = Cast<to = 1>(text)
      i = Cast<to = 6>(s) }""")
    x = np.float32([0.1, -2, np.nan, -np.inf, 1e-45, *RANDOM.normal(size=100)])
    text, back, integers = run(x, ["+7", " -12 ", "100.5", "1e3"])
    assert text[:4].tolist() == ["0.1", "-2", "NaN", "-INF"]
    assert_outputs_equal([back, integers], [x, [7, -12, 100, 1000]])
    with pytest.raises(lithe.Error, match=r"Cast.*'seven' is not a number"):
        run(x, ["seven"])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("columns", [[0, 1, 2, 3, 4], [4, 2, 0, 1, 3]])
def test_tf_idf(build, mode, columns):
    graph = f"""(int64[a, b] x) => (float[a, 5] y) {{
      y = TfIdfVectorizer<mode = "{mode}", min_gram_length = 1, max_gram_length = 3,
        max_skip_count = 2, pool_int64s = [1, 2, 0, 1, 2, 2, 0, 1, 3], ngram_counts = [0, 2, 6],
        ngram_indexes = {columns}, weights = [0.5, 1.0, 2.0, 4.0, 8.0]>(x) }}"""
    x = RANDOM.integers(0, 4, (9, 20))
    assert_outputs_equal(build(graph)(x), run_onnxruntime(graph, x))
