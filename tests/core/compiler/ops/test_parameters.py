"""No operator ignores an attribute or an input, and each reads all that its schemas define.

The audit adds the attribute PROBE to a valid node. Compilation then stops right after lowering the
node, with an error that lists every unread parameter.
"""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
from core.compiler.onnx.node_cases import CASES, MAX_OPSET
from core.compiler.ops.single_node import I8, I32, I64, MICROSOFT, U8, F, build_model, make_case
from onnx import AttributeProto, helper
from onnx.numpy_helper import from_array
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import lithe
from core.compiler.ops import attention_cases, operator_cases
from onnx_text import parse_graph

PROBE = "probe"
# For attributes whose schemas have no default, values that leave a valid node valid.
SAMPLE_VALUES = {
    "activation_alpha": [0.5],
    "activation_beta": [0.5],
    "clip": 9.0,
    "consumed_inputs": [0],
    "do_rotary": 0,
    "ignore_index": -1,
    "interleaved": 0,
    "is_packed_batching": 0,
    "k_norm_epsilon": 0.5,
    "kv_cache_bit_width": 8,
    "locale": "en_US",
    "mask_filter_value": -1e4,
    "mask_index_type": 1,
    "past_present_share_buffer": 0,
    "q_norm_epsilon": 0.5,
    "rotary_embedding_dim": 0,
    "rotary_interleaved": 0,
    "scale": 0.5,
    "seed": 1.0,
    "softcap": 0.0,
    "softmax_precision": 1,
}


def ones(*shape, dtype=F):
    return np.ones(shape, dtype)


# Nodes with the parameters that neither ONNX's node cases nor the differential cases have.
SCALE, ZERO_POINT = F(1), U8(0)
OTHER_SEEDS = [
    *(
        make_case(f"Reduce{name}", ones(2), axes=[0])
        for name in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]
    ),
    *(
        make_case("Constant", **{f"value_{kind}{plural}": [value] if plural else value})
        for kind, value in [("int", 1), ("float", 1.0), ("string", "a")]
        for plural in ["", "s"]
    ),
    make_case(
        "Constant",
        sparse_value=helper.make_sparse_tensor(from_array(ones(1)), from_array(I64([0])), [2]),
    ),
    make_case("RandomNormal", shape=[2]),
    make_case("RandomUniform", shape=[2]),
    make_case("RandomNormalLike", ones(2), dtype=1),
    make_case("RandomUniformLike", ones(2), dtype=1),
    make_case("Multinomial", ones(1, 2)),
    make_case("SequenceConstruct", ones(2)),
    make_case("SequenceEmpty", dtype=1),
    make_case("Optional", ones(2), type=helper.make_tensor_type_proto(1, [2])),
    make_case("MaxUnpool", ones(1, 1, 3), I64([[[0, 1, 2]]]), kernel_shape=[2], pads=[1, 0]),
    make_case(
        "TfIdfVectorizer",
        np.array(["a"], object),
        mode="TFIDF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=[0],
        pool_strings=["a"],
        weights=[2.0],
    ),
    make_case(
        "DeformConv", ones(1, 1, 5, 6), ones(1, 1, 2, 2), ones(1, 8, 3, 5), **operator_cases.WINDOW
    ),
    make_case(
        "QLinearConv",
        *(ones(1, 1, 5, 6, dtype=U8), SCALE, ZERO_POINT),
        *(ones(1, 1, 2, 2, dtype=U8), SCALE, ZERO_POINT, SCALE, ZERO_POINT),
        **operator_cases.WINDOW,
    ),
    make_case(
        "ms.FusedConv",
        *(ones(1, 1, 5, 6), ones(1, 1, 2, 2), ones(1), ones(1, 1, 3, 5)),
        **operator_cases.WINDOW,
    ),
    make_case(
        "ms.FusedGemm",
        *(ones(2, 2), ones(2, 2), ones(2)),
        activation="Selu",
        activation_alpha=1.0,
        activation_beta=1.0,
        activation_gamma=1.0,
    ),
    make_case("ms.DynamicQuantizeMatMul", ones(2, 2), ones(2, 2, dtype=U8), SCALE, ZERO_POINT),
    make_case(
        "ms.MatMulIntegerToFloat",
        *ones(2, 2, 2, dtype=U8),
        *(SCALE, SCALE, ZERO_POINT, ZERO_POINT, ones(2)),
    ),
    make_case(
        "ms.MatMulNBits",
        *(ones(1, 16), ones(2, 1, 8, dtype=U8), ones(2), None, np.zeros(16, I32), ones(2)),
        K=16,
        N=2,
        block_size=16,
    ),
    make_case(
        "ms.EmbedLayerNormalization",
        *(I32([[0]]), None, ones(1, 2), ones(1, 2), None, ones(2), ones(2), None, I32([[0]])),
    ),
    make_case(
        "ms.QAttention",
        *(ones(1, 1, 2, dtype=U8), ones(2, 6, dtype=I8), ones(6), SCALE, SCALE),
        *(None, None, None, ones(2, 1, 1, 3, 2)),
        num_heads=1,
    ),
    make_case(
        "ms.DynamicQuantizeLSTM",
        *(ones(1, 1, 1), ones(1, 1, 4, dtype=U8), ones(1, 1, 4, dtype=U8), ones(1, 8), I32([1])),
        *(ones(1, 1, 1), ones(1, 1, 1), ones(1, 3), ones(1), U8([0]), ones(1), U8([0])),
        activations=["Sigmoid", "Tanh", "Tanh"],
    ),
]
SCAN_BODY = "num_scan_inputs = 1, body = g (float[2] a) => (float[2] b) { b = Neg(a) }"
TEXT_SEEDS = [
    ("seq(float[2]) s", "SequenceLength(s)"),
    ("seq(float[2]) s, int64 i", "SequenceAt(s, i)"),
    ("seq(float[2]) s, int64 i", "SequenceErase(s, i)"),
    ("seq(float[2]) s", "ConcatFromSequence <axis = 0> (s)"),
    ("float[1, 3, 2] x", f'Scan <directions = [1], {SCAN_BODY}> ("", x)'),
    (
        "float[3, 2] x",
        f"""Scan <scan_input_axes = [0], scan_input_directions = [1], scan_output_axes = [1],
            scan_output_directions = [1], {SCAN_BODY}> (x)""",
    ),
]


def get_default(attribute):
    if isinstance(attribute, onnx.defs.OpSchema.Attribute):
        proto = attribute.default_value
    else:
        proto = AttributeProto.FromString(attribute._default_value)
    return helper.get_attribute_value(proto) if proto.type else None


@pytest.fixture(scope="module")
def schemas(repository):
    """For each (domain, name) in the docs' table, its schemas by the first opset that uses them."""
    _, *tables = (repository / "docs/operators.md").read_text().split("### ")
    min_opsets = {
        (domain, name): int(opset)
        for domain, table in zip(["", MICROSOFT], tables, strict=True)
        for name, opset in re.findall(r"`(\w+)` (\d+)", table)
    }
    extensions = [
        schema
        for schema in get_all_operator_schema()
        if schema.domain == MICROSOFT or schema.name == "SimplifiedLayerNormalization"
    ]
    found = defaultdict(dict)
    all_schemas = onnx.defs.get_all_schemas_with_history() + extensions
    for schema in sorted(all_schemas, key=lambda schema: schema.since_version):
        key = schema.domain, schema.name
        if key in min_opsets and schema.since_version <= MAX_OPSET:
            found[key][max(schema.since_version, min_opsets[key])] = schema
    return found


def list_seed_models():
    for case in CASES.values():
        if len(case.model.graph.node) == 1:
            yield case.model
    for signature, node in TEXT_SEEDS:
        yield parse_graph(f"({signature}) => (y) {{ y = {node} }}")
    for case in [
        *operator_cases.ALL,
        *OTHER_SEEDS,
        attention_cases.PADDED_CHUNK,
        attention_cases.NORMALIZED_GQA,
        attention_cases.SHARED_BUFFER,
    ]:
        yield onnx.load_from_string(build_model(*case.values, dynamic=False))


def make_probe(seed, opset, schema):
    """`seed` at `opset`, with all attributes that have a default or a sample value. None if the
    node does not fit `schema`."""
    (node,) = seed.graph.node
    present = {attribute.name for attribute in node.attribute}
    has_valid_arity = schema.min_input <= len(node.input) <= schema.max_input
    if present - set(schema.attributes) or not has_valid_arity:
        return None
    probe = onnx.ModelProto()
    probe.CopyFrom(seed)
    next(entry for entry in probe.opset_import if entry.domain == node.domain).version = opset
    attributes = probe.graph.node[0].attribute
    for name, attribute in schema.attributes.items():
        default = get_default(attribute)
        value = SAMPLE_VALUES.get(name) if default is None else default
        if name not in present and value is not None:
            attributes.append(helper.make_attribute(name, value))
    attributes.append(helper.make_attribute(PROBE, 1))
    return probe


def list_parameters(schema):
    return {*schema.attributes, *range(len(schema.inputs))}


@pytest.mark.slow
def test_operators_read_every_parameter_of_their_schemas(schemas):
    accepted, unread = defaultdict(set), set()
    for seed in list_seed_models():
        key = seed.graph.node[0].domain, seed.graph.node[0].op_type
        for opset, schema in schemas.get(key, {}).items():
            if not (probe := make_probe(seed, opset, schema)):
                continue
            with pytest.raises(lithe.Error) as error:
                lithe.jit(probe)
            # Any other error means that the seed is invalid in this opset.
            _, is_lowered, names = str(error.value).partition("the operator does not support ")
            if not is_lowered:
                continue
            unread |= {(*key, opset, name) for name in names.split(", ") if PROBE not in name}
            (node,) = probe.graph.node
            accepted[key] |= {attribute.name for attribute in node.attribute}
            accepted[key] |= {index for index, name in enumerate(node.input) if name}
    assert unread == set()
    unaudited = {
        key: set().union(*map(list_parameters, versions.values())) - accepted[key]
        for key, versions in schemas.items()
    }
    assert {key: parameters for key, parameters in unaudited.items() if parameters} == {}


BRANCHES = """then_branch = yes () => (a) { a = Relu <alpha = 0.5> (x) },
    else_branch = no () => (b) { b = Neg(x) }"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu <alpha = 0.5> (x)", "Relu 'y': in opset 21, .* not support attribute 'alpha'$"),
        ("y = Abs <a = 1, b = 2> (x, x)", "attribute 'a', attribute 'b', input 1$"),
        ("y = Where(c, x, x, x)", "input 3$"),
        ("y = Clip <min = 0.0> (x, x)", "input 1$"),
        ("y = Neg <body = g () => (a) { a = Neg(x) }> (x)", "attribute 'body'$"),
        ("y = NonZero <sorted = 1> (x)", "attribute 'sorted'$"),
        ("y = com.microsoft.FusedGemm <gamma = 2.0> (x, x)", "attribute 'gamma'$"),
        pytest.param(f"y = If(c) <{BRANCHES}>", "Relu 'a': .* attribute 'alpha'$", id="branch"),
    ],
)
def test_unread_parameter_is_a_compile_error(body, message):
    with pytest.raises(lithe.Error, match=message):
        lithe.jit(parse_graph(f"(float[2, 2] x, bool c) => (float[2, 2] y) {{ {body} }}"))


def test_unread_attribute_is_a_compile_error_in_the_text_language():
    source = b"entry main(x: float32[2]) -> float32[2] { Softmax(x, axes = 0) }"
    with pytest.raises(lithe.Error, match="does not support attribute 'axes'"):
        lithe.jit(source, format="lir")


def test_tool_annotations_are_accepted():
    proto = parse_graph("(float[2] x) => (float[2] y) { y = Neg <__origin = 1> (x) }")
    assert lithe.jit(proto).run({"x": np.float32([1, 2])})["y"].tolist() == [-1, -2]
